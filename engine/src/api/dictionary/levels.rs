//! An index as a few keys, its levels, each an eighth the size of the one before.
//!
//! New ids are scattered over the index. In one long list, every few of them would change another
//! chunk, and each checkpoint would write the whole index. So they go to the smallest level that can
//! take them, and a level that is too full passes a stretch of neighbours down to the next larger.
//! Each id is then copied about five times for each level, however large the dictionary is.
//!
//! Any bit may be in any level, and a lookup tries them all, the largest first. So there is no
//! state besides the levels, and no long merge that a write would have to wait for.

use std::ops::Range;

use smallvec::SmallVec;

use super::index::LOW;
use super::{IDS_PER_STEP, key};
use crate::apply::Op;
use crate::bitmap::entry::{Entry, Slot};
use crate::bitmap::page::{Change, first_offset, last_offset, page_of};
use crate::{Key, Result, Transaction, View};

/// Each level may hold `1 << GROWTH_BITS` times fewer ids than the one before.
const GROWTH_BITS: u32 = 3;
/// There is no level with room for fewer ids than this.
const SMALLEST_LEVEL: u64 = if cfg!(test) { 1 << 4 } else { 1 << 11 };

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Index {
    /// Of the ids that are numbers below 2³², by their value.
    Numbers,
    /// Of all others, by 32 bits of their hash.
    Hashes,
}

impl Index {
    pub const BOTH: [Self; 2] = [Self::Numbers, Self::Hashes];

    /// The levels that it may have once so many offsets are allotted, the largest first.
    pub fn levels(self, allotted: u64) -> impl Iterator<Item = Key> {
        (0..=last_level(allotted)).map(move |level| self.level(level))
    }

    pub fn level(self, level: u32) -> Key {
        let mut name = SmallVec::<[u8; 16]>::from_slice(match self {
            Self::Numbers => b"numbers",
            Self::Hashes => b"index",
        });
        if level > 0 {
            name.extend([b':', b'0' + level as u8]);
        }
        key(name)
    }

    /// How many ids both indexes hold.
    pub fn count_all(view: &View) -> Result<u64> {
        Ok(Self::Numbers.count(view)? + Self::Hashes.count(view)?)
    }

    fn count(self, view: &View) -> Result<u64> {
        let levels = self.levels(view.allotted()?);
        levels.map(|level| view.count(level)).sum()
    }

    /// Adds ascending bits, whose offsets have been allotted.
    pub fn add(self, tx: &mut Transaction, bits: &[u64]) -> Result<()> {
        let Some(first) = bits.first() else {
            return Ok(());
        };
        let largest = tx.entry(&self.level(0))?;
        // Numbers that ascend only ever change its last chunk.
        if largest.is_none_or(|it| it.slot_from(page_of(*first)) == it.slot_count()) {
            return tx
                .run(&self.level(0), Op::Bits(Change::Set, bits.into()))
                .map(drop);
        }
        let total = self.count(tx)? + bits.len() as u64;
        let room = |level: u32| total >> (GROWTH_BITS * level);
        let smallest = (1..=last_level(total)).rfind(|level| room(*level) >= bits.len() as u64);
        let smallest = smallest.unwrap_or(0);
        tx.run(&self.level(smallest), Op::Bits(Change::Set, bits.into()))?;
        for level in (1..=smallest).rev() {
            match tx.count(self.level(level))?.saturating_sub(room(level)) {
                0 => break,
                excess => self.pass_down(tx, level, excess.min(IDS_PER_STEP as u64))?,
            }
        }
        Ok(())
    }

    /// Removes ascending bits from whichever levels have them.
    pub fn remove(self, tx: &mut Transaction, bits: &[u64]) -> Result<()> {
        for level in self.levels(tx.allotted()?).filter(|_| !bits.is_empty()) {
            if tx.entry(&level)?.is_some() {
                tx.run(&level, Op::Bits(Change::Clear, bits.into()))?;
                // A bit spells its number, so the length of any level that it was in would too.
                tx.rearrange(|editor| editor.close_up(&level, bits))?;
            }
        }
        Ok(())
    }

    /// The bits that lead to any of some ascending offsets. It reads the whole index.
    pub fn bits_to(self, view: &View, offsets: &[u64]) -> Result<Vec<u64>> {
        let mut bits = Vec::new();
        for level in self
            .levels(view.allotted()?)
            .filter(|_| !offsets.is_empty())
        {
            let mut held = view.iter(level)?;
            while let Some(batch) = held.next_batch()? {
                bits.extend(
                    batch
                        .iter()
                        .filter(|bit| offsets.binary_search(&(*bit & LOW)).is_ok()),
                );
            }
        }
        bits.sort_unstable();
        Ok(bits)
    }

    /// Moves whole chunks with at least `wanted` bits from a level to the next larger.
    fn pass_down(self, tx: &mut Transaction, level: u32, wanted: u64) -> Result<()> {
        let (from, to) = (self.level(level), self.level(level - 1));
        let source = Entry::or_empty(tx.entry(&from)?, &from);
        let target = Entry::or_empty(tx.entry(&to)?, &to);
        let slots = &source.slots()[cheapest_stretch(source.slots(), &target, wanted)];
        let (Some(first), Some(last)) = (slots.first(), slots.last()) else {
            return Ok(());
        };
        let moved = Op::Range(
            Change::Clear,
            first_offset(first.first),
            last_offset(last.last),
        );
        let mut bits = Vec::with_capacity(slots.iter().map(|slot| slot.count as usize).sum());
        for slot in slots {
            for (piece, _) in source.chunk(&tx.state.settled, slot)?.pieces() {
                piece.append_between(0, u64::MAX, &mut bits);
            }
        }
        // Otherwise they would keep each chunk in memory that is replaced below.
        drop((source, target));
        tx.run(&from, moved)?;
        tx.run(&to, Op::Bits(Change::Set, bits.into())).map(drop)
    }
}

/// The number of the smallest level that so many ids call for.
fn last_level(ids: u64) -> u32 {
    let doublings = (ids / SMALLEST_LEVEL).checked_ilog2().unwrap_or(0);
    (doublings / GROWTH_BITS).min(9)
}

/// The neighbouring slots with `wanted` bits that change the fewest chunks of `target` for each bit.
/// With hashes those are the ones that have gathered for longest.
fn cheapest_stretch(slots: &[Slot], target: &Entry, wanted: u64) -> Range<usize> {
    let (mut best, mut lowest_cost) = (0..slots.len(), f64::MAX);
    let (mut end, mut count) = (0, 0);
    for (start, first) in slots.iter().enumerate() {
        while count < wanted && end < slots.len() {
            (count, end) = (count + slots[end].count, end + 1);
        }
        if count < wanted {
            break;
        }
        let changed = target.slots_within(first.first, slots[end - 1].last).len() + 1;
        let cost = changed as f64 / count as f64;
        if cost < lowest_cost {
            (best, lowest_cost) = (start..end, cost);
        }
        count -= first.count;
    }
    best
}
