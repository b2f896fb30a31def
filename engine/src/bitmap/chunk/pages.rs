//! The pages of a chunk, packed end to end so that a scan reads memory in order.

use super::SMALL_BYTES;
use crate::bitmap::page::{Change, Page, Run, Words, bits};
use crate::bitmap::sorted::gallop;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Encoding {
    Array = 0,
    Runs = 1,
    Bits = 2,
}

#[derive(Clone, Copy)]
pub(super) enum Medium {
    Disk,
    Memory,
}

impl Medium {
    /// On disk, the smallest. In memory, a bitset is so much quicker that it may be twice the size
    /// of the array, or four times that of the runs.
    fn best_encoding(self, page: Page<'_>, count: u32) -> Encoding {
        let (array_weight, runs_weight) = match self {
            Self::Disk => (1, 1),
            Self::Memory => (2, 4),
        };
        let costs = [
            (page.extent() * size_of::<u64>(), Encoding::Bits),
            (
                count as usize * size_of::<u16>() * array_weight,
                Encoding::Array,
            ),
            (
                page.count_runs() * size_of::<Run>() * runs_weight,
                Encoding::Runs,
            ),
        ];
        let cheapest = costs.into_iter().min_by_key(|(cost, _)| *cost);
        cheapest.map_or(Encoding::Bits, |(_, encoding)| encoding)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Head {
    pub number: u64,
    pub count: u32,
    /// Where the page lies in `words` or in `values`, as its encoding has it.
    pub start: u32,
    pub len: u32,
    pub encoding: Encoding,
}

/// Pages in ascending order, none empty.
#[derive(Debug, Default)]
pub struct Pages {
    pub(super) heads: Vec<Head>,
    pub(super) words: Words,
    /// Array values, and the first and last value of each run.
    pub(super) values: Vec<u16>,
}

impl Pages {
    pub fn len(&self) -> usize {
        self.heads.len()
    }

    pub fn count(&self) -> u64 {
        self.heads.iter().map(|head| u64::from(head.count)).sum()
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.heads) + size_of_val(&*self.words) + size_of_val(&*self.values)
    }

    #[inline]
    pub fn number(&self, index: usize) -> u64 {
        self.heads[index].number
    }

    /// The memory that one page takes.
    pub fn bytes_of(&self, index: usize) -> usize {
        size_of::<Head>()
            + match self.page(index) {
                Page::Array(values) => size_of_val(values),
                Page::Runs(runs) => size_of_val(runs),
                Page::Bits(words) => size_of_val(words),
            }
    }

    #[inline]
    pub fn count_of(&self, index: usize) -> u32 {
        self.heads[index].count
    }

    #[inline]
    pub fn page(&self, index: usize) -> Page<'_> {
        let head = &self.heads[index];
        let range = head.start as usize..(head.start + head.len) as usize;
        match head.encoding {
            Encoding::Array => Page::Array(&self.values[range]),
            Encoding::Runs => Page::Runs(bytemuck::cast_slice(&self.values[range])),
            Encoding::Bits => Page::Bits(&self.words[range]),
        }
    }

    /// The index of the first page numbered at least `number`.
    pub fn position(&self, number: u64) -> usize {
        self.heads.partition_point(|head| head.number < number)
    }

    /// The index, `from` or later, of the first page numbered at least `number`.
    #[inline]
    pub fn seek(&self, from: usize, number: u64) -> usize {
        from + gallop(&self.heads[from..], |head| head.number < number)
    }

    #[inline]
    pub fn find(&self, number: u64) -> Option<Page<'_>> {
        self.index_of(number).map(|index| self.page(index))
    }

    #[inline]
    fn index_of(&self, number: u64) -> Option<usize> {
        // Page numbers are often consecutive.
        let guess = number.wrapping_sub(self.heads.first()?.number) as usize;
        match self.heads.get(guess) {
            Some(head) if head.number == number => Some(guess),
            _ => (self.heads)
                .binary_search_by_key(&number, |head| head.number)
                .ok(),
        }
    }

    /// See [`Chunk::flip`](super::Chunk::flip).
    pub(super) fn flip(&mut self, number: u64, value: u16) -> bool {
        let Some(index) = self.index_of(number) else {
            return false;
        };
        let (page, head) = (self.page(index), self.heads[index]);
        let step = if page.contains(value) { -1 } else { 1 };
        let count = head.count.wrapping_add_signed(step);
        match page {
            _ if count == 0 => return false,
            Page::Bits(words) if usize::from(value) / 64 < words.len() => {
                self.words[head.start as usize + usize::from(value) / 64] ^= 1 << (value % 64);
            }
            Page::Array(values)
                if self.bytes() < SMALL_BYTES && (count as usize) < page.extent() * 2 =>
            {
                let at = head.start as usize + values.partition_point(|held| *held < value);
                match step {
                    1 => self.values.insert(at, value),
                    _ => drop(self.values.remove(at)),
                }
                self.heads[index].len = count;
                let later = self.heads[index + 1..].iter_mut();
                for head in later.filter(|head| head.encoding != Encoding::Bits) {
                    head.start = head.start.wrapping_add_signed(step);
                }
            }
            _ => return false,
        }
        self.heads[index].count = count;
        true
    }

    /// Appends a page of `count` values in the encoding that suits memory.
    pub(super) fn push_best(&mut self, number: u64, count: u32, page: Page<'_>) {
        let page = match page {
            Page::Bits(words) => Page::Bits(bits::trim(words)),
            other => other,
        };
        self.push(
            number,
            count,
            page,
            Medium::Memory.best_encoding(page, count),
        );
    }

    /// The same pages in the encodings that suit `medium`, unless they have them already.
    pub(super) fn recoded(&self, medium: Medium) -> Option<Self> {
        let best = |index: usize| medium.best_encoding(self.page(index), self.count_of(index));
        let first = (0..self.len()).find(|index| best(*index) != self.heads[*index].encoding)?;
        let mut recoded = Self::default();
        for (index, head) in self.heads.iter().enumerate() {
            let encoding = if index < first {
                head.encoding
            } else {
                best(index)
            };
            recoded.push(head.number, head.count, self.page(index), encoding);
        }
        recoded.shrink();
        Some(recoded)
    }

    pub(super) fn push(&mut self, number: u64, count: u32, page: Page<'_>, encoding: Encoding) {
        let used = |pages: &Self| match encoding {
            Encoding::Bits => pages.words.len() as u32,
            _ => pages.values.len() as u32,
        };
        let start = used(self);
        match (encoding, page) {
            (Encoding::Bits, Page::Bits(words)) => self.words.extend(bytemuck::cast_slice(words)),
            (Encoding::Bits, _) => page.paint(self.words.grow(page.extent()), Change::Set),
            (Encoding::Array, _) => page.append_to(&mut self.values, |value| value),
            (Encoding::Runs, Page::Runs(runs)) => self.values.extend(bytemuck::cast_slice(runs)),
            (Encoding::Runs, _) => {
                let mut runs = Vec::new();
                page.append_runs(&mut runs);
                self.values.extend(bytemuck::cast_slice(&runs));
            }
        }
        let len = used(self) - start;
        self.heads.push(Head {
            number,
            count,
            start,
            len,
            encoding,
        });
    }

    /// Gives back spare capacity, since the cache's budget counts contents only.
    pub(super) fn shrink(&mut self) {
        self.heads.shrink_to_fit();
        self.values.shrink_to_fit();
        // Aligned memory shrinks by copying, which a little slack is not worth.
        if self.words.capacity() > self.words.len() + self.words.len() / 32 {
            self.words.shrink_to_fit();
        }
    }
}
