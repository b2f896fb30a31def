//! Algebra over ascending lists, for offsets too scattered to be worth pages.

use std::borrow::Cow;

use parking_lot::Mutex;

use crate::Result;
use crate::base::threads;
use crate::bitmap::page::{Change, Operator, PAGE_BITS, Page, prefetch};

/// Searches that run side by side.
const SEARCH_GROUP: usize = 16;
/// From this many offsets on, a list is sorted in buckets.
const LONG_LIST: usize = 1 << 15;

/// `offsets` in ascending order, each once.
pub fn distinct(offsets: &[u64]) -> Cow<'_, [u64]> {
    if offsets.is_sorted_by(|a, b| a < b) {
        return Cow::Borrowed(offsets);
    }
    let differing = differing_bits(offsets);
    let mut sorted = Vec::new();
    if differing <= PAGE_BITS && offsets.len() << 6 >= 1 << differing {
        // Offsets this close together are sorted quickest by setting them in a bitset and listing
        // it.
        let (base, mask) = (offsets[0] >> differing << differing, (1 << differing) - 1);
        let mut words = vec![0; mask as usize / 64 + 1];
        for offset in offsets {
            words[(offset & mask) as usize / 64] |= 1 << ((offset & mask) % 64);
        }
        Page::Bits(&words).append_to(&mut sorted, move |item| base | u64::from(item));
    } else {
        sorted.extend_from_slice(offsets);
        sort(&mut sorted);
        sorted.dedup();
    }
    Cow::Owned(sorted)
}

/// [`distinct`] for a list that may be long, on as many threads as `setting` allows.
#[inline]
pub fn distinct_on(setting: usize, offsets: &[u64]) -> Result<Cow<'_, [u64]>> {
    if offsets.len() < LONG_LIST {
        return Ok(distinct(offsets));
    }
    if offsets.is_sorted_by(|a, b| a < b) {
        return Ok(Cow::Borrowed(offsets));
    }
    match differing_bits(offsets) {
        differing if differing <= PAGE_BITS || offsets.is_sorted() => Ok(distinct(offsets)),
        differing => {
            let mut sorted = sort_by_buckets(setting, offsets, differing)?;
            sorted.dedup();
            Ok(Cow::Owned(sorted))
        }
    }
}

/// Deals offsets into buckets by their highest bits, and then sorts each bucket where it lies. A
/// bucket fits the processor's cache, and the result is the only large allocation.
fn sort_by_buckets(setting: usize, offsets: &[u64], differing: u32) -> Result<Vec<u64>> {
    const NANOS_PER_OFFSET: u64 = 5;
    const OFFSETS_PER_BUCKET: usize = 1 << 13;
    let threads = threads::useful(setting, offsets.len() as u64 * NANOS_PER_OFFSET);
    let bits = (offsets.len() / OFFSETS_PER_BUCKET).ilog2().min(11);
    let shift = differing - bits;
    let bucket_of = move |offset: &u64| (offset >> shift) as usize & ((1 << bits) - 1);
    let stretches = Vec::from_iter(offsets.chunks(offsets.len().div_ceil(2 * threads)));
    let counts = threads::map(&stretches, threads, |stretch| {
        let mut counts = vec![0; 1 << bits];
        stretch.iter().for_each(|it| counts[bucket_of(it)] += 1);
        Ok(counts)
    })?;

    // Each stretch of the input gets room of its own in each bucket.
    let mut sorted = vec![0; offsets.len()];
    let mut rooms = Vec::from_iter(stretches.iter().map(|it| (*it, Mutex::new(Vec::new()))));
    let mut rest = &mut sorted[..];
    for bucket in 0..1 << bits {
        for ((_, rooms), counts) in rooms.iter_mut().zip(&counts) {
            let room = rest.split_off_mut(..counts[bucket]).unwrap_or_default();
            rooms.get_mut().push(room.iter_mut());
        }
    }
    threads::map(&rooms, threads, |(stretch, rooms)| {
        let rooms = &mut rooms.lock()[..];
        for offset in *stretch {
            if let Some(place) = rooms[bucket_of(offset)].next() {
                *place = *offset;
            }
        }
        Ok(())
    })?;

    let mut rest = &mut sorted[..];
    let buckets = Vec::from_iter((0..1 << bits).map(|bucket| {
        let len: usize = counts.iter().map(|counts| counts[bucket]).sum();
        Mutex::new(rest.split_off_mut(..len).unwrap_or_default())
    }));
    threads::map(&buckets, threads, |bucket| {
        sort(&mut bucket.lock());
        Ok(())
    })?;
    Ok(sorted)
}

/// How many low bits it takes to tell the offsets apart.
fn differing_bits(offsets: &[u64]) -> u32 {
    let differing = offsets.iter().map(|offset| offset ^ offsets[0]);
    u64::BITS - differing.fold(0, |any, bits| any | bits).leading_zeros()
}

/// Sorts by two radix passes over the highest bits in which the offsets differ. Those leave few
/// ties, which are then sorted by their lower bits.
pub fn sort(offsets: &mut [u64]) {
    if !(128..1 << 31).contains(&offsets.len()) {
        return offsets.sort_unstable();
    }
    if offsets.is_sorted() {
        return;
    }
    let digit_bits = (offsets.len().ilog2() / 2 + 4).min(12);
    let shift = differing_bits(offsets).saturating_sub(2 * digit_bits);
    let mut spare = vec![0; offsets.len()];
    radix_pass(offsets, &mut spare, shift, digit_bits);
    radix_pass(&spare, offsets, shift + digit_bits, digit_bits);
    if shift > 0 {
        let ties = offsets.chunk_by_mut(|a, b| a >> shift == b >> shift);
        ties.filter(|ties| ties.len() > 1).for_each(sort);
    }
}

fn radix_pass(from: &[u64], to: &mut [u64], shift: u32, bits: u32) {
    let mut starts = vec![0u32; 1 << bits];
    let digit = |offset: &u64| (offset >> shift) as usize & ((1 << bits) - 1);
    for offset in from {
        starts[digit(offset)] += 1;
    }
    let mut total = 0;
    for start in &mut starts {
        total += std::mem::replace(start, total);
    }
    for offset in from {
        let start = &mut starts[digit(offset)];
        to[*start as usize] = *offset;
        *start += 1;
    }
}

/// The indices of `items` by ascending offset, equal ones in their own order.
pub fn order<T>(items: &[T], offset: impl Fn(&T) -> u64) -> Vec<usize> {
    let index_bits = usize::BITS - items.len().leading_zeros();
    if items
        .iter()
        .any(|item| offset(item).leading_zeros() < index_bits)
    {
        let mut order: Vec<_> = (0..items.len()).collect();
        order.sort_by_key(|index| offset(&items[*index]));
        return order;
    }
    let mut packed: Vec<_> = items
        .iter()
        .zip(0..)
        .map(|(item, index)| offset(item) << index_bits | index)
        .collect();
    sort(&mut packed);
    packed
        .into_iter()
        .map(|packed| (packed & ((1 << index_bits) - 1)) as usize)
        .collect()
}

/// How many items at the start of `items` are `before` the goal. Quick when few are.
#[inline]
pub fn gallop<T>(items: &[T], before: impl Fn(&T) -> bool) -> usize {
    let mut reach = 1;
    while reach <= items.len() && before(&items[reach - 1]) {
        reach *= 2;
    }
    reach / 2 + items[reach / 2..(reach - 1).min(items.len())].partition_point(before)
}

/// `list` from its first offset that is at least `goal`. It reads in order, for goals that ascend.
#[inline]
pub fn skip_below(mut list: &[u64], goal: u64) -> &[u64] {
    const GROUP: usize = 8;
    while list.get(GROUP - 1).is_some_and(|last| *last < goal) {
        list = &list[GROUP..];
    }
    &list[list
        .iter()
        .take(GROUP)
        .filter(|offset| **offset < goal)
        .count()..]
}

/// The index of the first offset that is at least `goal`.
#[inline]
pub fn search(list: &[u64], goal: u64) -> usize {
    let mut found = 0;
    search_group(list, &[goal], &mut |_, index| found = index);
    found
}

/// Tells `found` each goal in turn, and what [`search`] gives for it.
#[inline]
pub fn search_each(list: &[u64], goals: &[u64], mut found: impl FnMut(u64, usize)) {
    for goals in goals.chunks(SEARCH_GROUP) {
        search_group(list, goals, &mut found);
    }
}

/// Scattered ids are spread about evenly, so two guesses in proportion land close, and a long list
/// costs a few cache misses instead of a dozen. Each step is taken for all goals before the next,
/// so that those misses overlap.
#[inline(always)]
fn search_group(list: &[u64], goals: &[u64], found: &mut impl FnMut(u64, usize)) {
    const NEAR: usize = 12;
    if list.len() < 64 * NEAR {
        return goals
            .iter()
            .for_each(|goal| found(*goal, list.partition_point(|offset| offset < goal)));
    }
    let last = list.len() - 1;
    let density = last as f64 / (list[last] - list[0]) as f64;
    let mut guesses = [0; SEARCH_GROUP];
    for _ in 0..2 {
        for (guess, goal) in guesses.iter_mut().zip(goals) {
            let distance = (goal >> 1) as i64 - (list[*guess] >> 1) as i64;
            let moved = (*guess as i64).saturating_add((distance as f64 * 2.0 * density) as i64);
            *guess = moved.clamp(NEAR as i64, (last - NEAR) as i64) as usize;
            for near in [
                *guess - NEAR,
                *guess - NEAR / 3,
                *guess + NEAR / 3,
                *guess + NEAR,
            ] {
                prefetch(&list[near]);
            }
        }
    }
    for (guess, goal) in guesses.into_iter().zip(goals) {
        found(
            *goal,
            search_near(list, NEAR, || guess, |offset| offset < goal),
        );
    }
}

/// What `partition_point` gives. It is quickest if that is within `near` of the guess: those few
/// cache lines are then fetched together, where a binary search waits for one after the other.
#[inline(always)]
pub fn search_near<T>(
    items: &[T],
    near: usize,
    guess: impl FnOnce() -> usize,
    before: impl Fn(&T) -> bool,
) -> usize {
    if items.len() <= 4 * near.max(4) {
        return items.partition_point(before);
    }
    let guess = guess().clamp(near, items.len() - 1 - near);
    prefetch(&items[guess]);
    match (before(&items[guess - near]), before(&items[guess + near])) {
        (false, _) => items[..guess - near].partition_point(before),
        (_, true) => guess + near + items[guess + near..].partition_point(before),
        _ => guess - near + items[guess - near..][..2 * near].partition_point(before),
    }
}

/// Where `goal` would be among `len` numbers spread evenly from `first` to `last`.
#[inline]
pub fn guess(len: usize, (first, last): (u64, u64), goal: u64) -> usize {
    // Signed numbers are converted in one instruction.
    let half = |distance: u64| (distance >> 1) as i64 as f32;
    (len as f32 * half(goal.saturating_sub(first)) / (half(last - first) + 1.0)) as usize
}

/// Keeps one of each item whose number of repeats is `wanted`.
pub fn keep_repeated<T: Copy + Eq>(items: &mut Vec<T>, wanted: impl Fn(usize) -> bool) {
    let (mut kept, mut times) = (0, 0);
    for index in 0..items.len() {
        let item = items[index];
        let is_last = items.get(index + 1) != Some(&item);
        times += 1;
        items[kept] = item;
        kept += usize::from(is_last & wanted(times));
        times *= usize::from(!is_last);
    }
    items.truncate(kept);
}

/// Removes `item` if it is there, and otherwise inserts it.
pub fn flip<T: Ord>(list: &mut Vec<T>, item: T) {
    match list.binary_search(&item) {
        Ok(index) => drop(list.remove(index)),
        Err(index) => list.insert(index, item),
    }
}

/// `list` with `change` applied to each of `offsets`.
pub fn edit(mut list: &[u64], offsets: &[u64], change: Change) -> Vec<u64> {
    const GROUP: usize = 8;
    let mut out = Vec::with_capacity(list.len() + offsets.len());
    for (done, offset) in offsets.iter().enumerate() {
        if list.is_empty() && change != Change::Clear {
            out.extend_from_slice(&offsets[done..]);
            break;
        }
        // Copying a whole group and taking back the excess has no branch for each item.
        while let Some(group) = list.first_chunk::<GROUP>() {
            out.extend_from_slice(group);
            if group[GROUP - 1] >= *offset {
                let below = group.iter().filter(|held| *held < offset).count();
                out.truncate(out.len() - GROUP + below);
                list = &list[below..];
                break;
            }
            list = &list[GROUP..];
        }
        while let [held, rest @ ..] = list
            && held < offset
        {
            out.push(*held);
            list = rest;
        }
        let present = list.first() == Some(offset);
        list = &list[usize::from(present)..];
        if change.apply(present) {
            out.push(*offset);
        }
    }
    out.extend_from_slice(list);
    out
}

/// Makes `out` the combination of at least one list.
pub fn combine(operator: Operator, lists: &mut [&[u64]], out: &mut Vec<u64>) {
    out.clear();
    if operator == Operator::All {
        lists.sort_unstable_by_key(|list| list.len());
    }
    if matches!(operator, Operator::All | Operator::Minus) {
        out.extend_from_slice(lists[0]);
        for other in &lists[1..] {
            if out.is_empty() {
                break;
            }
            retain(out, other, operator == Operator::All);
        }
    } else {
        for list in lists {
            out.extend_from_slice(list);
        }
        // The stable sort finds the ascending lists and merges them.
        out.sort();
        keep_repeated(out, |times| operator.admits(times));
    }
}

/// Keeps the items whose presence in `other` equals `wanted`.
fn retain(items: &mut Vec<u64>, mut other: &[u64], wanted: bool) {
    if other.len() / 8 > items.len() {
        return items.retain(|item| {
            other = &other[gallop(other, |held| held < item)..];
            (other.first() == Some(item)) == wanted
        });
    }
    let (mut read, mut passed, mut kept) = (0, 0, 0);
    while read < items.len() && passed < other.len() {
        let (item, held) = (items[read], other[passed]);
        items[kept] = item;
        kept += usize::from(if wanted { item == held } else { item < held });
        read += usize::from(item <= held);
        passed += usize::from(held <= item);
    }
    items.drain(kept..if wanted { items.len() } else { read });
}

#[test]
fn long_lists_come_out_distinct_however_they_are_spread() {
    let mut rng = fastrand::Rng::with_seed(4);
    for bits in [0, 2, 12, 19, 27, 64] {
        let (base, len) = (rng.u64(..), rng.usize(30_000..70_000));
        let mut spread = || rng.u64(..).unbounded_shr(64 - bits) >> (rng.u8(..2) * 9);
        let offsets = Vec::from_iter((0..len).map(|_| base ^ spread()));
        let expected = std::collections::BTreeSet::from_iter(&offsets);
        assert!(distinct_on(2, &offsets).unwrap().iter().eq(expected));
    }
}
