//! Keeps the rows of each pile until every file has been read.

use std::path::{Path, PathBuf};

use bitshelf::IdMode;
use parking_lot::RwLock;

use super::Plan;
use super::piles::{Piles, Word};
use crate::Result;
use crate::import::map::{NO_TARGET, Rules};

/// Turns the number that a mapped id has during the import into its offset, in the first word of each
/// row. It is given the rows and the words in one.
pub type Renumber<'a> = dyn Fn(&mut [Word], usize) + Sync + 'a;

pub(in crate::import) struct Gathered<'a> {
    pub(super) plan: &'a Plan,
    has_direct_ids: bool,
    /// Where rows wait that memory has no room for.
    pub(super) folder: PathBuf,
    /// Rows with their users' numbers. There are as many sets as workers, so that none waits.
    numbered: Vec<RwLock<Piles>>,
    /// Rows with their users' offsets, and those of guests.
    renumbered: RwLock<Piles>,
}

impl<'a> Gathered<'a> {
    pub fn new(rules: &Rules, plan: &'a Plan, folder: &Path) -> Gathered<'a> {
        let workers = rules.import.workers();
        let piles = || RwLock::new(Piles::new(folder, rules.import.memory / 8 / workers));
        Gathered {
            has_direct_ids: rules.settings.ids == IdMode::Direct,
            numbered: (0..workers).map(|_| piles()).collect(),
            renumbered: piles(),
            folder: folder.to_owned(),
            plan,
        }
    }

    /// Takes each user's number with the words that travelled with their row: its pile, and then all
    /// that is kept of it.
    #[inline]
    pub fn insert<'b>(&self, rows: impl Iterator<Item = (u64, &'b [u32])>) -> Result<()> {
        let free = self.numbered.iter().find_map(RwLock::try_write);
        self.push(&mut free.unwrap_or_else(|| self.numbered[0].write()), rows)
    }

    pub fn insert_guests<'b>(&self, rows: impl Iterator<Item = &'b [u32]>) -> Result<()> {
        self.push(&mut self.renumbered.write(), rows.map(|words| (0, words)))
    }

    #[inline(always)]
    fn push<'b>(
        &self,
        piles: &mut Piles,
        rows: impl Iterator<Item = (u64, &'b [u32])>,
    ) -> Result<()> {
        for (user, words) in rows.filter(|(_, words)| words[0] != NO_TARGET) {
            piles.push(words[0] as usize, |row| {
                if self.has_direct_ids {
                    row.push((user as u32).to_le_bytes());
                }
                // The last word of the user takes the place of the pile's number.
                let (place, last) = (row.len(), user >> (32 * u32::from(self.has_direct_ids)));
                row.extend(words.iter().map(|word| word.to_le_bytes()));
                row[place] = (last as u32).to_le_bytes();
            });
        }
        piles.relieve()
    }

    /// The words in each row of a pile.
    fn width(&self, pile: usize) -> usize {
        let found = self.plan.found.lock();
        found.files[found.piles[pile].file].shape.words()
    }

    /// Gives all rows their offsets, before the numbers are used anew. No worker may be running.
    pub fn renumber_all(&self, renumber: &Renumber) -> Result<()> {
        let mut renumbered = self.renumbered.write();
        for piles in self.numbered.iter().map(|piles| piles.write().take()) {
            for pile in 0..piles.count() {
                let width = self.width(pile);
                piles.read(pile, &mut |rows| {
                    renumber(rows, width);
                    renumbered.push(pile, |held| held.extend_from_slice(rows));
                    renumbered.relieve()
                })?;
            }
        }
        Ok(())
    }

    pub(super) fn rows(&self, pile: usize) -> u64 {
        let all = self.numbered.iter().chain([&self.renumbered]);
        all.map(|piles| piles.read().words(pile)).sum::<u64>() / self.width(pile) as u64
    }

    /// Shows `visit` the rows of a pile, with their users' offsets, some at a time.
    pub(super) fn read(
        &self,
        pile: usize,
        renumber: &Renumber,
        visit: &mut dyn FnMut(&mut [Word]) -> Result<()>,
    ) -> Result<()> {
        let width = self.width(pile);
        for piles in &self.numbered {
            piles.read().read(pile, &mut |rows| {
                renumber(rows, width);
                visit(rows)
            })?;
        }
        self.renumbered.read().read(pile, visit)
    }
}
