//! The part of an import that every thread works on: known ids, and the bits gathered so far.

use bitshelf::Transaction;
use parking_lot::{Mutex, RwLock};

use super::bits::Gathered;
use super::ids::Ids;
use super::offsets::Offsets;
use super::targets::{NO_TARGET, Targets};
use crate::{IdMode, Result};

/// Rows as numbers.
#[derive(Default)]
pub(super) struct Coded {
    pub ids: Ids,
    /// The numbers of the bitmaps that the rows go into, [`Targets::per_row`] for each.
    pub targets: Vec<u32>,
}

impl Coded {
    pub fn rows(&self) -> usize {
        self.ids.values.len()
    }

    #[inline]
    pub fn push_from(&mut self, other: &Coded, row: usize, targets: usize) {
        self.ids.push_from(&other.ids, row);
        for &target in &other.targets[row * targets..][..targets] {
            self.targets.push(target);
        }
    }

    pub fn clear(&mut self) {
        self.ids.clear();
        self.targets.clear();
    }
}

pub(super) struct Tally {
    pub targets: Targets,
    /// Numbers from this one on are kept as text.
    pub numbers_end: u64,
    /// Absent with direct ids.
    offsets: Option<RwLock<Offsets>>,
    bits: Mutex<Gathered>,
}

impl Tally {
    /// `memory` is for remembering ids.
    pub fn new(targets: Targets, mode: IdMode, memory: usize) -> Tally {
        let offsets =
            (mode == IdMode::Mapped).then(|| Offsets::new(memory, targets.hasher.clone()));
        Tally {
            numbers_end: offsets.as_ref().map_or(u64::MAX, Offsets::numbers_end),
            offsets: offsets.map(RwLock::new),
            bits: Mutex::default(),
            targets,
        }
    }

    /// Sets the bits of the rows whose offsets are known, and adds the others to `unknown`.
    pub fn place(&self, rows: &Coded, unknown: &mut Coded) {
        let Some(offsets) = &self.offsets else {
            return self.gather(rows, rows.ids.values.iter().copied().map(Some));
        };
        let found = offsets.read().recall(&rows.ids);
        self.gather(
            rows,
            found
                .iter()
                .map(|found| found.checked_sub(1).map(u64::from)),
        );
        for (row, _) in found.iter().enumerate().filter(|(_, found)| **found == 0) {
            unknown.push_from(rows, row, self.targets.per_row);
        }
    }

    /// Asks the dictionary for the offsets of the rows, remembers them, and sets the rows' bits.
    pub fn allot(&self, tx: &mut Transaction, rows: &Coded) -> Result<()> {
        if let Some(offsets) = &self.offsets
            && rows.rows() > 0
        {
            let found = tx.allot(&rows.ids.names())?;
            offsets.write().remember(&rows.ids, &found);
            self.gather(rows, found.into_iter().map(Some));
        }
        Ok(())
    }

    fn gather(&self, rows: &Coded, offsets: impl Iterator<Item = Option<u64>>) {
        let mut bits = self.bits.lock();
        bits.expect(self.targets.count());
        if self.targets.per_row == 1 {
            for (&target, offset) in rows.targets.iter().zip(offsets) {
                offset
                    .into_iter()
                    .for_each(|offset| bits.insert(target, offset));
            }
            return;
        }
        for (targets, offset) in rows.targets.chunks_exact(self.targets.per_row).zip(offsets) {
            for &target in targets.iter().filter(|&&target| target != NO_TARGET) {
                offset
                    .into_iter()
                    .for_each(|offset| bits.insert(target, offset));
            }
        }
    }

    /// Takes the gathered bits, if they have at least this many bytes.
    pub fn take_bits(&self, least: usize) -> Option<Gathered> {
        let mut bits = self.bits.lock();
        (bits.bytes() >= least).then(|| std::mem::take(&mut *bits))
    }
}
