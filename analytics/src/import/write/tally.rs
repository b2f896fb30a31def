//! The part of writing that every thread works on: known ids, and what has been gathered so far.

use std::path::Path;

use parking_lot::{Mutex, RwLock};

use super::bits::Gathered;
use super::known::Known;
use super::roster::Roster;
use crate::import::map::{NO_TARGET, Rows, Rules};
use crate::import::relay::lock_soon;
use crate::import::rows;
use crate::{IdMode, Result};

pub struct Tally<'a> {
    rules: &'a Rules<'a>,
    /// Absent with direct ids.
    known: Option<RwLock<Known>>,
    /// Direct ids, or the numbers of mapped ones.
    bits: Mutex<Gathered>,
    /// For both together.
    budget: usize,
    pub rows: Option<rows::Gathered<'a>>,
}

impl<'a> Tally<'a> {
    /// Rows that outgrow memory wait in `folder`.
    pub fn new(rules: &'a Rules<'a>, folder: &Path) -> Self {
        let budget = rules.import.memory / 4 * 3;
        let known = || RwLock::new(Known::new(budget / 4 * 3, rules.seed));
        let rows = |plan| rows::Gathered::new(rules, plan, folder);
        Tally {
            known: (rules.settings.ids == IdMode::Mapped).then(known),
            bits: Mutex::default(),
            rows: rules.plan.as_ref().map(rows),
            budget,
            rules,
        }
    }

    /// Direct ids need none.
    pub(super) fn new_roster(&self) -> Option<Roster> {
        let (known, budget) = (self.known.as_ref()?, self.rules.import.memory / 8);
        Some(Roster::new(&known.read(), budget))
    }

    /// Gathers the rows whose users have a number, and returns the other rows.
    pub fn place(&self, rows: &Rows) -> Result<Rows> {
        let mut unknown = Rows::new(rows.width, rows.kept_words);
        let Some(known) = &self.known else {
            self.gather(rows, rows.ids.codes.iter().copied().enumerate())?;
            return Ok(unknown);
        };
        let found = known.read().recall(&rows.ids);
        let number = |row: usize| (row, u64::from(found[row] - 1));
        if !found.contains(&0) {
            self.gather(rows, (0..found.len()).map(number))?;
            return Ok(unknown);
        }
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
        self.gather(rows, known.iter().map(|&row| number(row as usize)))?;
        unknown.ids.reserve_for(&rows.ids, others.len());
        unknown.targets.reserve_exact(others.len() * rows.width);
        others
            .iter()
            .rev()
            .for_each(|&row| unknown.push_from(rows, row as usize));
        Ok(unknown)
    }

    /// Gathers rows that have no user, given as so many words each.
    pub fn place_guests(&self, words: &[u32], width: usize) -> Result<()> {
        let kept = self.rows.as_ref().filter(|_| !words.is_empty());
        kept.map_or(Ok(()), |kept| kept.insert_guests(words.chunks(width)))
    }

    /// Numbers the rows' users and gathers them.
    pub(super) fn enrol(&self, rows: &Rows, roster: &mut Roster) -> Result<()> {
        let Some(known) = self.known.as_ref().filter(|_| rows.ids.len() > 0) else {
            return Ok(());
        };
        let numbers = roster.enrol(&rows.ids, &mut known.write());
        self.gather(rows, numbers.iter().copied().map(u64::from).enumerate())
    }

    /// Puts some rows, each with its user's number, into their targets and their pile.
    fn gather(
        &self,
        rows: &Rows,
        numbered: impl Iterator<Item = (usize, u64)> + Clone,
    ) -> Result<()> {
        let targets = rows.width - rows.kept_words;
        // A direct id takes all 64 bits, and has no lane.
        let lane_bits = u64::from(self.known.is_some());
        let mut bits = lock_soon(&self.bits);
        bits.expect(self.rules.targets.count());
        for column in 0..targets {
            for (row, number) in numbered.clone() {
                let target = rows.targets[row * rows.width + column];
                if target != NO_TARGET {
                    bits.insert(target, (number & lane_bits) as usize, number >> lane_bits);
                }
            }
        }
        drop(bits);
        (self.rows.as_ref().filter(|_| rows.kept_words > 0)).map_or(Ok(()), |kept| {
            kept.insert(numbered.map(|(row, number)| (number, &rows.targets_of(row)[targets..])))
        })
    }

    /// Whether it can remember no more users.
    pub(super) fn is_full(&self) -> bool {
        (self.known.as_ref()).is_some_and(|known| known.read().is_full())
    }

    /// Takes the gathered bits if they fill what the ids and targets leave of the budget.
    pub(super) fn take_bits_if_full(&self) -> Option<Gathered> {
        let ids = self.known.as_ref().map_or(0, |known| known.read().bytes());
        let room = self.budget.saturating_sub(self.rules.targets.bytes() + ids);
        let mut bits = lock_soon(&self.bits);
        (bits.bytes() >= room.max(self.budget / 4)).then(|| std::mem::take(&mut *bits))
    }

    /// Forgets every id, and takes the bits gathered under their numbers. No worker may be running.
    pub(super) fn start_over(&self) -> Gathered {
        self.known.iter().for_each(|known| known.write().clear());
        std::mem::take(&mut *self.bits.lock())
    }
}
