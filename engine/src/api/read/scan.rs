//! Counting across many expressions in one pass.

use smallvec::SmallVec;

use crate::base::error::check_limit;
use crate::bitmap::page::{Change, Operator, PAGE_BYTES, Page, Tally, Words, first_offset, zeros};
use crate::bitmap::{Span, sorted};
use crate::query::Plan;
use crate::{Expr, Result, View};

const MAX_INPUTS: u64 = 1 << 24;
/// The most scattered offsets in one block.
const SCATTERED_PER_BLOCK: usize = 1 << 14;

/// Up to 65,536 positions of every input of a [`View::scan`], as plain bitsets.
///
/// A position stands for the same offset in every input. Where offsets are scattered, only those
/// that some input holds get a position.
#[derive(Debug)]
pub struct Block<'a> {
    inputs: &'a [Option<&'a [u64]>],
    words: usize,
    positions: Positions<'a>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Positions<'a> {
    Page(u64),
    Scattered(&'a [u64]),
}

impl Block<'_> {
    /// The length of every input: a multiple of 8, at most 1,024.
    pub fn words(&self) -> usize {
        self.words
    }

    /// One input's bits. Bit `b` of word `w` is position `64 * w + b`.
    pub fn input(&self, index: usize) -> &[u64] {
        self.inputs[index].unwrap_or(&zeros()[..self.words])
    }

    /// Whether an input is known to have nothing here, and can be skipped.
    pub fn is_empty(&self, index: usize) -> bool {
        self.inputs[index].is_none()
    }

    /// The offset at a position that some input holds.
    pub fn offset(&self, position: usize) -> u64 {
        match self.positions {
            Positions::Page(number) => first_offset(number) + position as u64,
            Positions::Scattered(offsets) => offsets[position],
        }
    }
}

impl View {
    /// Shows `visit` all `inputs` side by side, a [`Block`] at a time, for counts that no expression
    /// gives. Blocks come in no promised order, on several threads when that pays. Each thread has
    /// its own accumulator, and all are returned.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// # for (day, users) in [("mon", &[1, 2, 3][..]), ("tue", &[2, 3, 4]), ("wed", &[3, 9])] { db.set_many(day, users)?; }
    /// let lapsed = db.snapshot()?.scan(&["mon".into(), "tue".into()], || 0, |lapsed, block| {
    ///     let days = block.input(0).iter().zip(block.input(1));
    ///     *lapsed += days.map(|(mon, tue)| (mon & !tue).count_ones()).sum::<u32>();
    /// })?;
    /// assert_eq!(lapsed.iter().sum::<u32>(), 1);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn scan<A: Send>(
        &self,
        inputs: &[Expr],
        init: impl Fn() -> A + Sync,
        visit: impl Fn(&mut A, &Block<'_>) + Sync,
    ) -> Result<Vec<A>> {
        let init = || (init(), Words::default());
        let mut plan = Plan::new(self, inputs)?;
        plan.reserve(room_to_expand(&plan, inputs.len()))?;
        let results = scan_pages(&plan, init, |(accumulator, room), pages, positions| {
            expand(pages, positions, room, |block| visit(accumulator, block));
        })?;
        Ok(results
            .into_iter()
            .map(|(accumulator, _)| accumulator)
            .collect())
    }

    /// At index `k`, how many offsets are in exactly `k` inputs. Index 0 holds 0.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// # for (day, users) in [("mon", &[1, 2, 3][..]), ("tue", &[2, 3, 4]), ("wed", &[3, 9])] { db.set_many(day, users)?; }
    /// let days = ["mon", "tue", "wed"].map(Into::into); // {1, 2, 3}, {2, 3, 4}, {3, 9}
    /// assert_eq!(db.snapshot()?.histogram(&days)?, [0, 3, 1, 1]);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn histogram(&self, inputs: &[Expr]) -> Result<Vec<u64>> {
        histogram(&Plan::new(self, inputs)?, inputs.len())
    }

    /// Like [`histogram`](Self::histogram), but each key that a glob stands for is an input of its
    /// own. There may be up to 2²⁴ of them.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// db.set_many("day:1", &[1, 2])?;
    /// db.set_many("day:2", &[2, 3])?;
    /// let days = [bitshelf::Expr::glob("day:*")];
    /// assert_eq!(db.snapshot()?.histogram_of_keys(&days)?, [0, 2, 1]);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn histogram_of_keys(&self, inputs: &[Expr]) -> Result<Vec<u64>> {
        let (plan, inputs) = Plan::spread(self, inputs)?;
        check_limit("the number of inputs of a histogram", inputs, MAX_INPUTS)?;
        // Zeros that are never written to take no memory.
        let mut totals = vec![0; inputs as usize + 1];
        let Some(counts) = plan.counts() else {
            let walked = histogram(&plan, plan.results().min(inputs as usize))?;
            totals[..walked.len()].copy_from_slice(&walked);
            return Ok(totals);
        };
        let mut offsets = Vec::new();
        for slot in counts.slots() {
            for (piece, _) in counts.chunk(&plan.settled, slot)?.pieces() {
                offsets.clear();
                piece.append_between(0, u64::MAX, &mut offsets);
                for count in counts
                    .values_at(&plan.settled, &offsets)?
                    .into_iter()
                    .flatten()
                {
                    totals[count as usize] += 1;
                }
            }
        }
        Ok(totals)
    }
}

fn histogram(plan: &Plan, inputs: usize) -> Result<Vec<u64>> {
    let init = || (vec![0; inputs + 1], Tally::default());
    let totals = scan_pages(plan, init, |(totals, tally), pages, _| {
        let present: SmallVec<[_; 32]> = pages.iter().flatten().copied().collect();
        tally.count(&present);
        tally.histogram(totals);
    })?;
    Ok(add_up(totals.into_iter().map(|(totals, _)| totals)))
}

/// Shows `visit` the plan's results as pages. Scattered offsets are numbered, to make pages of them
/// too.
pub(super) fn scan_pages<A: Send>(
    plan: &Plan,
    init: impl Fn() -> A + Sync,
    visit: impl Fn(&mut A, &[Option<Page<'_>>], Positions<'_>) + Sync,
) -> Result<SmallVec<[A; 1]>> {
    plan.fold(Span::ALL, init, |accumulator, stop| match stop.number {
        Some(number) => {
            let mut pages = SmallVec::<[_; 32]>::new();
            stop.pages(number).for_each(|page| pages.push(page));
            visit(accumulator, &pages, Positions::Page(number));
        }
        None => lists_as_pages(stop.lists().collect(), |pages, offsets| {
            visit(accumulator, pages, Positions::Scattered(offsets))
        }),
    })
}

/// The most memory that [`expand`] takes for this many results of `plan`.
pub(super) fn room_to_expand(plan: &Plan, results: usize) -> u64 {
    results as u64 * plan.byte_len.min(PAGE_BYTES)
}

/// Shows `visit` the pages as bitsets of one length, using `room` for those that are not.
pub(super) fn expand(
    pages: &[Option<Page<'_>>],
    positions: Positions<'_>,
    room: &mut Words,
    visit: impl FnOnce(&Block<'_>),
) {
    let Some(words @ 1..) = pages.iter().flatten().map(|page| page.extent()).max() else {
        return;
    };
    let is_ready = |page: &&Page<'_>| matches!(page, Page::Bits(bits) if bits.len() == words);
    let needed = words
        * pages
            .iter()
            .flatten()
            .filter(|page| !is_ready(page))
            .count();
    if room.len() < needed {
        room.grow(needed - room.len());
    }
    let mut room = room.chunks_exact_mut(words);
    let inputs = pages.iter().map(|page| match (*page)? {
        Page::Bits(bits) if bits.len() == words => Some(bits),
        other => {
            let bits = room.next()?;
            bits.fill(0);
            other.paint(bits, Change::Set);
            Some(&*bits)
        }
    });
    let inputs: SmallVec<[_; 32]> = inputs.collect();
    visit(&Block {
        inputs: &inputs,
        words,
        positions,
    });
}

/// Gives each offset in `lists` a position, and shows `visit` the lists as pages of positions.
fn lists_as_pages(mut lists: Vec<&[u64]>, mut visit: impl FnMut(&[Option<Page<'_>>], &[u64])) {
    let (mut all, mut positions, mut ends) = (Vec::new(), Vec::new(), Vec::new());
    sorted::combine(Operator::Any, &mut lists, &mut all);
    for offsets in all.chunks(SCATTERED_PER_BLOCK) {
        positions.clear();
        ends.clear();
        ends.push(0);
        for list in &mut lists {
            let (part, rest) =
                list.split_at(list.partition_point(|offset| Some(offset) <= offsets.last()));
            *list = rest;
            let mut at = 0;
            positions.extend(part.iter().map(|offset| {
                at += sorted::gallop(&offsets[at..], |held| held < offset);
                at as u16
            }));
            ends.push(positions.len());
        }
        let pages = ends
            .array_windows()
            .map(|[start, end]| (start < end).then(|| Page::Array(&positions[*start..*end])));
        visit(&pages.collect::<Vec<_>>(), offsets);
    }
}

pub(super) fn add_up(parts: impl IntoIterator<Item = Vec<u64>>) -> Vec<u64> {
    let sum = parts.into_iter().reduce(|mut sum, part| {
        sum.iter_mut()
            .zip(part)
            .for_each(|(sum, part)| *sum += part);
        sum
    });
    sum.unwrap_or_default()
}
