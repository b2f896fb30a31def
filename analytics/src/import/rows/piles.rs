//! Numbered piles of words, of any size, in bounded memory.

use std::path::Path;

use crate::Result;
use crate::import::scratch::Scratch;

/// A little-endian `u32`.
pub type Word = [u8; 4];

/// Each block in the file starts with the [`Block`] before it in its pile, so that a pile takes the
/// same memory however many blocks it has.
const LINK_WORDS: usize = 4;

pub struct Piles {
    piles: Vec<Pile>,
    /// The words that are in memory, and how many there may be.
    held: usize,
    most_held: usize,
    file: Scratch,
}

#[derive(Default)]
struct Pile {
    held: Vec<Word>,
    written: u64,
    last: Block,
}

/// A place in the file. One without words ends a pile.
#[derive(Clone, Copy, Default)]
struct Block {
    start: u64,
    words: u64,
}

impl Piles {
    /// It holds about `bytes`, and the room that their vectors have to spare.
    pub fn new(folder: &Path, bytes: usize) -> Piles {
        Piles {
            piles: Vec::new(),
            held: 0,
            most_held: bytes.max(4 << 10) / size_of::<Word>(),
            file: Scratch::new(folder),
        }
    }

    /// Takes all its piles, and leaves it empty.
    pub fn take(&mut self) -> Piles {
        let empty = Piles::new(self.file.folder(), self.most_held * size_of::<Word>());
        std::mem::replace(self, empty)
    }

    /// Adds the words that `write` appends. They stay together. Call [`relieve`](Self::relieve)
    /// after every few thousand.
    #[inline(always)]
    pub fn push(&mut self, pile: usize, write: impl FnOnce(&mut Vec<Word>)) {
        if self.piles.len() <= pile {
            self.piles.resize_with(pile + 1, Pile::default);
        }
        let held = &mut self.piles[pile].held;
        let before = held.len();
        write(held);
        self.held += held.len() - before;
    }

    /// Empties memory into the file if it is full.
    pub fn relieve(&mut self) -> Result<()> {
        match self.held > self.most_held {
            true => self.write(),
            false => Ok(()),
        }
    }

    fn write(&mut self) -> Result<()> {
        let mut start = self.file.end();
        self.held = 0;
        self.file.append(|out| {
            for pile in &mut self.piles {
                let words = pile.held.len();
                if words > 0 {
                    let link = [pile.last.start, pile.last.words].map(u64::to_le_bytes);
                    out.write_all(link.as_flattened())?;
                    out.write_all(pile.held.as_flattened())?;
                    (pile.last.start, pile.last.words) = (start, words as u64);
                    pile.written += words as u64;
                    start += ((LINK_WORDS + words) * size_of::<Word>()) as u64;
                }
                // It will most likely get about as many words again.
                pile.held.clear();
                pile.held.shrink_to(words + words / 4);
            }
            Ok(())
        })
    }

    /// One more than the number of the last pile.
    pub fn count(&self) -> usize {
        self.piles.len()
    }

    pub fn words(&self, pile: usize) -> u64 {
        (self.piles.get(pile)).map_or(0, |pile| pile.held.len() as u64 + pile.written)
    }

    /// Shows `visit` a copy of a pile's words, a block at a time and in no promised order.
    pub fn read(
        &self,
        pile: usize,
        visit: &mut dyn FnMut(&mut [Word]) -> Result<()>,
    ) -> Result<()> {
        let Some(pile) = self.piles.get(pile) else {
            return Ok(());
        };
        let (mut words, mut block) = (pile.held.clone(), pile.last);
        visit(&mut words)?;
        while block.words > 0 {
            words.resize(LINK_WORDS + block.words as usize, Word::default());
            self.file.read(block.start, words.as_flattened_mut())?;
            [block.start, block.words] = [0, 2].map(|at| wide(&words[at..]));
            visit(&mut words[LINK_WORDS..])?;
        }
        Ok(())
    }
}

/// The `u64` in the first two words.
#[inline(always)]
pub fn wide(words: &[Word]) -> u64 {
    u64::from(u32::from_le_bytes(words[0])) | u64::from(u32::from_le_bytes(words[1])) << 32
}
