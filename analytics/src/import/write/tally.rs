//! The part of writing that every thread works on: known ids, and the bits gathered so far.

use parking_lot::{Mutex, RwLock};

use super::bits::Gathered;
use super::known::Known;
use super::roster::Roster;
use crate::IdMode;
use crate::import::details::Wanted;
use crate::import::map::{NO_TARGET, Rows, Rules};

pub struct Tally {
    /// Absent with direct ids.
    known: Option<RwLock<Known>>,
    /// Direct ids, or the numbers of mapped ones.
    bits: Mutex<Gathered>,
    /// For both together.
    budget: usize,
    /// The numbers of cells and of amounts at the end of each row, if details are kept.
    details: Option<(usize, usize)>,
}

impl Tally {
    pub fn new(rules: &Rules) -> Tally {
        let budget = rules.import.memory / 4 * 3;
        let known = || RwLock::new(Known::new(budget / 4 * 3, rules.seed));
        Tally {
            known: (rules.settings.ids == IdMode::Mapped).then(known),
            bits: Mutex::default(),
            details: rules.details.as_ref().map(Wanted::shape),
            budget,
        }
    }

    /// Sets the bits of the rows whose users have a number, and returns the other rows.
    pub fn place(&self, rows: &Rows) -> Rows {
        let mut unknown = Rows::new(rows.width);
        let Some(known) = &self.known else {
            self.gather(rows, rows.ids.codes.iter().copied().enumerate());
            return unknown;
        };
        let found = known.read().recall(&rows.ids);
        // Whether a user is known is anyone's guess, so the rows are parted without a branch.
        let (mut order, mut known, mut end) = (vec![0u32; found.len()], 0, found.len());
        for (row, &found) in found.iter().enumerate() {
            (order[known], order[end - 1]) = (row as u32, row as u32);
            (known, end) = (
                known + usize::from(found != 0),
                end - usize::from(found == 0),
            );
        }
        let (known, others) = order.split_at(known);
        let number = |&row: &u32| (row as usize, u64::from(found[row as usize] - 1));
        self.gather(rows, known.iter().map(number));
        unknown.ids.codes.reserve_exact(others.len());
        unknown.targets.reserve_exact(others.len() * rows.width);
        others
            .iter()
            .rev()
            .for_each(|&row| unknown.push_from(rows, row as usize));
        unknown
    }

    /// Numbers the rows' users and sets their bits.
    pub(super) fn enrol(&self, rows: &Rows, roster: &mut Roster) {
        if let Some(known) = self.known.as_ref().filter(|_| rows.ids.len() > 0) {
            let numbers = roster.enrol(&rows.ids, &mut known.write());
            self.gather(rows, numbers.into_iter().map(u64::from).enumerate());
        }
    }

    /// Puts some rows, each with its user's number, into their targets.
    fn gather(&self, rows: &Rows, numbered: impl Iterator<Item = (usize, u64)>) {
        let mut bits = self.bits.lock();
        if let Some((cells, amounts)) = self.details {
            return numbered.for_each(|(row, number)| {
                let (targets, details) = rows
                    .targets_of(row)
                    .split_at(rows.width - cells - 2 * amounts);
                for &target in targets.iter().filter(|target| **target != NO_TARGET) {
                    if bits.targets.len() <= target as usize {
                        bits.expect(target as usize + 1);
                    }
                    bits.insert(target, number);
                }
                bits.details
                    .insert(&details[..cells], number, &details[cells..]);
            });
        }
        // This makes `NO_TARGET` zero.
        let needed = rows
            .targets
            .iter()
            .map(|target| target.wrapping_add(1))
            .max();
        bits.expect(needed.unwrap_or(0) as usize);
        let mut insert = |target, number| {
            if target != NO_TARGET {
                bits.insert(target, number);
            }
        };
        match rows.width {
            1 => numbered.for_each(|(row, number)| insert(rows.targets[row], number)),
            _ => numbered.for_each(|(row, number)| {
                rows.targets_of(row)
                    .iter()
                    .for_each(|&target| insert(target, number));
            }),
        }
    }

    /// Whether it can remember no more users.
    pub(super) fn is_full(&self) -> bool {
        (self.known.as_ref()).is_some_and(|known| known.read().is_full())
    }

    /// Takes the gathered bits if they fill what the ids and `other_bytes` leave of the budget.
    pub(super) fn take_bits_if_full(&self, other_bytes: usize) -> Option<Gathered> {
        let taken = other_bytes + self.known.as_ref().map_or(0, |known| known.read().bytes());
        let room = self.budget.saturating_sub(taken).max(self.budget / 4);
        let mut bits = self.bits.lock();
        (bits.bytes() >= room).then(|| std::mem::take(&mut *bits))
    }

    /// Forgets every id, and takes the bits gathered under their numbers. No worker may be running.
    pub(super) fn start_over(&self) -> Gathered {
        if let Some(mut known) = self.known.as_ref().map(RwLock::write) {
            *known = known.emptied();
        }
        std::mem::take(&mut *self.bits.lock())
    }
}
