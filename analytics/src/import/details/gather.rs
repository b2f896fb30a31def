//! Keeps the rows of each pile until every file has been read.

use std::path::{Path, PathBuf};

use parking_lot::RwLock;

use super::Wanted;
use super::map::Packed;
use super::piles::{Piles, Word, wide};
use crate::import::map::{NO_TARGET, Rules};
use crate::{IdMode, Result};

/// The words of a row: its user, the number of its values in each property, and two for each amount.
#[derive(Clone, Copy)]
pub struct Shape {
    /// One with mapped ids, and two with direct ones.
    user_words: usize,
    properties: usize,
    pub words: usize,
}

impl Shape {
    #[inline(always)]
    pub fn user(self, row: &[Word]) -> u64 {
        match self.user_words {
            1 => u32::from_le_bytes(row[0]).into(),
            _ => wide(row),
        }
    }

    #[inline(always)]
    pub fn values(self, row: &[Word], property: usize) -> u32 {
        u32::from_le_bytes(row[self.user_words + property])
    }

    #[inline(always)]
    pub(super) fn amount(self, row: &[Word], sum: usize) -> Packed {
        Packed(wide(&row[self.user_words + self.properties + 2 * sum..]))
    }
}

/// Turns the number that a mapped id has during the import into its offset, in the first word of each
/// row. It is given the rows and the words in one.
pub type Renumber<'a> = dyn Fn(&mut [Word], usize) + Sync + 'a;

pub struct Gathered {
    pub(super) shape: Shape,
    /// Where rows wait that memory has no room for.
    pub(super) folder: PathBuf,
    /// Rows with their users' numbers. There are as many sets as workers, so that none waits.
    numbered: Vec<RwLock<Piles>>,
    /// Rows with their users' offsets.
    renumbered: RwLock<Piles>,
}

impl Gathered {
    pub fn new(rules: &Rules, wanted: &Wanted, folder: &Path) -> Gathered {
        let user_words = 1 + usize::from(rules.settings.ids == IdMode::Direct);
        let (properties, workers) = (wanted.properties.len(), rules.import.workers());
        let piles = || RwLock::new(Piles::new(folder, rules.import.memory / 8 / workers));
        Gathered {
            shape: Shape {
                user_words,
                properties,
                words: user_words + properties + 2 * wanted.sums().count(),
            },
            numbered: (0..workers).map(|_| piles()).collect(),
            renumbered: piles(),
            folder: folder.to_owned(),
        }
    }

    /// How many words travel with each mapped row: its pile, and all that is kept but its user.
    pub fn width(&self) -> usize {
        1 + self.shape.words - self.shape.user_words
    }

    /// Takes each user's number with the words that travelled with their row.
    #[inline]
    pub fn insert<'a>(&self, rows: impl Iterator<Item = (u64, &'a [u32])>) -> Result<()> {
        let free = self.numbered.iter().find_map(RwLock::try_write);
        let mut piles = free.unwrap_or_else(|| self.numbered[0].write());
        for (user, words) in rows.filter(|(_, words)| words[0] != NO_TARGET) {
            piles.push(words[0] as usize, |row| {
                if self.shape.user_words == 2 {
                    row.push((user as u32).to_le_bytes());
                }
                // The last word of the user takes the place of the pile's number.
                let (place, last) = (row.len(), user >> (32 * (self.shape.user_words - 1)));
                row.extend(words.iter().map(|word| word.to_le_bytes()));
                row[place] = (last as u32).to_le_bytes();
            });
        }
        piles.relieve()
    }

    /// Gives all rows their offsets, before the numbers are used anew. No worker may be running.
    pub fn renumber_all(&self, renumber: &Renumber) -> Result<()> {
        let mut renumbered = self.renumbered.write();
        for piles in self.numbered.iter().map(|piles| piles.write().take()) {
            for pile in 0..piles.count() {
                piles.read(pile, &mut |rows| {
                    renumber(rows, self.shape.words);
                    renumbered.push(pile, |held| held.extend_from_slice(rows));
                    renumbered.relieve()
                })?;
            }
        }
        Ok(())
    }

    pub(super) fn rows(&self, pile: usize) -> u64 {
        let all = self.numbered.iter().chain([&self.renumbered]);
        all.map(|piles| piles.read().words(pile)).sum::<u64>() / self.shape.words as u64
    }

    /// Shows `visit` the rows of a pile, with their users' offsets, some at a time.
    pub(super) fn read(
        &self,
        pile: usize,
        renumber: &Renumber,
        visit: &mut dyn FnMut(&mut [Word]) -> Result<()>,
    ) -> Result<()> {
        for piles in &self.numbered {
            piles.read().read(pile, &mut |rows| {
                renumber(rows, self.shape.words);
                visit(rows)
            })?;
        }
        self.renumbered.read().read(pile, visit)
    }
}
