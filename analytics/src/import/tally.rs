//! The part of an import that every thread works on: known ids, and the bits gathered so far.

use parking_lot::{Mutex, RwLock};

use super::bits::Gathered;
use super::ids::Ids;
use super::known::Known;
use super::roster::Roster;
use super::targets::{NO_TARGET, Targets};
use crate::IdMode;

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

    #[inline(always)]
    pub fn push_from(&mut self, other: &Coded, row: usize, targets: usize) {
        self.ids.push_from(&other.ids, row);
        match targets {
            1 => self.targets.push(other.targets[row]),
            _ => self
                .targets
                .extend(&other.targets[row * targets..][..targets]),
        }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.ids.values[..]) + self.ids.text_bytes() + size_of_val(&self.targets[..])
    }

    pub fn clear(&mut self) {
        self.ids.clear();
        self.targets.clear();
    }
}

pub(super) struct Tally {
    pub targets: Targets,
    /// Integer ids from this one on are kept as text.
    pub numbers_end: u64,
    /// Absent with direct ids.
    known: Option<RwLock<Known>>,
    memory: usize,
    /// Direct ids, or the numbers of mapped ones.
    bits: Mutex<Gathered>,
}

impl Tally {
    /// `memory` is for remembering ids.
    pub fn new(targets: Targets, mode: IdMode, memory: usize) -> Tally {
        let known = (mode == IdMode::Mapped).then(|| Known::new(memory, targets.hasher.clone()));
        Tally {
            numbers_end: known.as_ref().map_or(u64::MAX, Known::integers_end),
            known: known.map(RwLock::new),
            memory,
            bits: Mutex::default(),
            targets,
        }
    }

    /// Sets the bits of the rows whose users have a number, and adds the others to `unknown`.
    pub fn place(&self, rows: &Coded, unknown: &mut Coded) {
        let Some(known) = &self.known else {
            return self.gather(rows, rows.ids.values.iter().copied().map(Some));
        };
        let found = known.read().recall(&rows.ids);
        self.gather(
            rows,
            found
                .iter()
                .map(|found| found.checked_sub(1).map(u64::from)),
        );
        let left = found.iter().filter(|found| **found == 0).count();
        unknown.ids.values.reserve_exact(left);
        unknown.targets.reserve_exact(left * self.targets.per_row);
        for (row, _) in found.iter().enumerate().filter(|(_, found)| **found == 0) {
            unknown.push_from(rows, row, self.targets.per_row);
        }
    }

    /// Numbers the rows' users and sets their bits.
    pub fn enrol(&self, rows: &Coded, roster: &mut Roster) {
        if let Some(known) = self.known.as_ref().filter(|_| rows.rows() > 0) {
            let numbers = roster.enrol(&rows.ids, &mut known.write());
            self.gather(rows, numbers.into_iter().map(|number| Some(number.into())));
        }
    }

    /// Whether it can remember no more users.
    pub fn is_full(&self) -> bool {
        (self.known.as_ref()).is_some_and(|known| known.read().is_full())
    }

    /// Forgets every id, and takes the bits gathered under their numbers. No worker may be running.
    pub fn start_over(&self) -> Gathered {
        let mut known = self.known.as_ref().map(RwLock::write);
        if let Some(known) = &mut known {
            **known = Known::new(self.memory, self.targets.hasher.clone());
        }
        std::mem::take(&mut *self.bits.lock())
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
