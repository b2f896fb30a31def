//! The pages of a chunk, packed end to end so that a scan reads memory in order.

use super::SMALL_BYTES;
use crate::bitmap::page::{Change, PAGE_WORDS, Page, Run, Words, bits};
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
    /// On disk the smallest encoding is best. In memory a bitset is so much quicker that it is
    /// chosen even at twice the size of the array, or four times that of the runs.
    fn best_encoding(self, page: Page<'_>, count: u32, runs: usize) -> Encoding {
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
            (runs * size_of::<Run>() * runs_weight, Encoding::Runs),
        ];
        let cheapest = costs.into_iter().min_by_key(|(cost, _)| *cost);
        cheapest.map_or(Encoding::Bits, |(_, encoding)| encoding)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct PageHeader {
    pub number: u64,
    pub count: u32,
    /// What [`Page::count_runs`] gives, or 0 if that is not known.
    pub runs: u16,
    /// Where the page lies in `words` or in `suffixes`, as its encoding has it.
    pub start: u32,
    pub len: u32,
    pub encoding: Encoding,
}

/// Pages in ascending order, none empty.
#[derive(Debug, Default)]
pub struct Pages {
    pub(super) headers: Vec<PageHeader>,
    pub(super) words: Words,
    /// Array suffixes, and the first and last suffix of each run.
    pub(super) suffixes: Vec<u16>,
}

impl Pages {
    pub fn len(&self) -> usize {
        self.headers.len()
    }

    pub fn count(&self) -> u64 {
        self.headers
            .iter()
            .map(|header| u64::from(header.count))
            .sum()
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.headers) + size_of_val(&*self.words) + size_of_val(&*self.suffixes)
    }

    #[inline]
    pub fn number(&self, index: usize) -> u64 {
        self.headers[index].number
    }

    /// The memory that one page takes.
    pub fn bytes_of(&self, index: usize) -> usize {
        size_of::<PageHeader>()
            + match self.page(index) {
                Page::Array(suffixes) => size_of_val(suffixes),
                Page::Runs(runs) => size_of_val(runs),
                Page::Bits(words) => size_of_val(words),
            }
    }

    #[inline]
    pub fn count_of(&self, index: usize) -> u32 {
        self.headers[index].count
    }

    /// See [`Page::count_runs`]. It seldom has to read the page.
    #[inline]
    pub fn runs_of(&self, index: usize) -> usize {
        match self.headers[index].runs {
            0 => self.page(index).count_runs(),
            known => known.into(),
        }
    }

    #[inline]
    pub fn page(&self, index: usize) -> Page<'_> {
        let header = &self.headers[index];
        let range = header.start as usize..(header.start + header.len) as usize;
        match header.encoding {
            Encoding::Array => Page::Array(&self.suffixes[range]),
            Encoding::Runs => Page::Runs(bytemuck::cast_slice(&self.suffixes[range])),
            Encoding::Bits => Page::Bits(&self.words[range]),
        }
    }

    /// The words of all its pages, if each is a bitset of full length.
    pub fn full_bitsets(&self) -> Option<&[u64]> {
        (self.words.len() == self.len() * PAGE_WORDS).then_some(&self.words)
    }

    /// The index of the first page numbered at least `number`.
    pub fn position(&self, number: u64) -> usize {
        self.headers
            .partition_point(|header| header.number < number)
    }

    /// The index, `from` or later, of the first page numbered at least `number`.
    #[inline]
    pub fn seek(&self, from: usize, number: u64) -> usize {
        from + gallop(&self.headers[from..], |header| header.number < number)
    }

    #[inline]
    pub fn find(&self, number: u64) -> Option<Page<'_>> {
        self.index_of(number).map(|index| self.page(index))
    }

    #[inline]
    fn index_of(&self, number: u64) -> Option<usize> {
        // Page numbers are often consecutive, and then the index follows from the number.
        let guess = number.wrapping_sub(self.headers.first()?.number) as usize;
        match self.headers.get(guess) {
            Some(header) if header.number == number => Some(guess),
            _ => (self.headers)
                .binary_search_by_key(&number, |header| header.number)
                .ok(),
        }
    }

    /// See [`Chunk::flip`](super::Chunk::flip).
    pub(super) fn flip(&mut self, number: u64, suffix: u16) -> bool {
        let Some(index) = self.index_of(number) else {
            return false;
        };
        let (page, header) = (self.page(index), self.headers[index]);
        let step = if page.contains(suffix) { -1 } else { 1 };
        let count = header.count.wrapping_add_signed(step);
        match page {
            _ if count == 0 => return false,
            Page::Bits(words) if usize::from(suffix) / 64 < words.len() => {
                self.words[header.start as usize + usize::from(suffix) / 64] ^= 1 << (suffix % 64);
            }
            Page::Array(suffixes)
                if self.bytes() < SMALL_BYTES && (count as usize) < page.extent() * 2 =>
            {
                let at = header.start as usize + suffixes.partition_point(|held| *held < suffix);
                match step {
                    1 => self.suffixes.insert(at, suffix),
                    _ => drop(self.suffixes.remove(at)),
                }
                self.headers[index].len = count;
                let later = self.headers[index + 1..].iter_mut();
                for header in later.filter(|header| header.encoding != Encoding::Bits) {
                    header.start = header.start.wrapping_add_signed(step);
                }
            }
            _ => return false,
        }
        (self.headers[index].count, self.headers[index].runs) = (count, 0);
        true
    }

    /// Appends a page of `count` suffixes in the encoding that suits memory.
    pub(super) fn push_best(&mut self, number: u64, count: u32, page: Page<'_>) {
        let page = match page {
            Page::Bits(words) => Page::Bits(bits::trim(words)),
            other => other,
        };
        let runs = page.count_runs();
        let header = PageHeader {
            number,
            count,
            runs: runs as u16,
            start: 0,
            len: 0,
            encoding: Medium::Memory.best_encoding(page, count, runs),
        };
        self.push(header, page);
    }

    /// Gives pages that were read from disk the encodings that suit memory.
    pub(super) fn for_memory(mut self) -> Self {
        for index in 0..self.len() {
            self.headers[index].runs = self.runs_of(index) as u16;
        }
        self.recoded(Medium::Memory).unwrap_or(self)
    }

    /// The same pages in the encodings that suit `medium`, unless they have them already.
    pub(super) fn recoded(&self, medium: Medium) -> Option<Self> {
        let best = |at| medium.best_encoding(self.page(at), self.count_of(at), self.runs_of(at));
        (0..self.len()).find(|index| best(*index) != self.headers[*index].encoding)?;
        let mut recoded = Self::default();
        for (index, header) in self.headers.iter().enumerate() {
            let encoding = best(index);
            recoded.push(
                PageHeader {
                    encoding,
                    ..*header
                },
                self.page(index),
            );
        }
        recoded.shrink();
        Some(recoded)
    }

    /// Appends a page as `header` describes it, apart from where it lies.
    pub(super) fn push(&mut self, header: PageHeader, page: Page<'_>) {
        let encoding = header.encoding;
        let used = |pages: &Self| match encoding {
            Encoding::Bits => pages.words.len() as u32,
            _ => pages.suffixes.len() as u32,
        };
        let start = used(self);
        match (encoding, page) {
            (Encoding::Bits, Page::Bits(words)) => self.words.extend(bytemuck::cast_slice(words)),
            (Encoding::Bits, _) => page.paint(self.words.grow(page.extent()), Change::Set),
            (Encoding::Array, _) => page.append_to(&mut self.suffixes, |suffix| suffix),
            (Encoding::Runs, Page::Runs(runs)) => self.suffixes.extend(bytemuck::cast_slice(runs)),
            (Encoding::Runs, _) => {
                let mut runs = Vec::new();
                page.append_runs(&mut runs);
                self.suffixes.extend(bytemuck::cast_slice(&runs));
            }
        }
        let len = used(self) - start;
        self.headers.push(PageHeader {
            start,
            len,
            ..header
        });
    }

    /// Gives back spare capacity, since the cache's budget counts contents only.
    pub(super) fn shrink(&mut self) {
        self.headers.shrink_to_fit();
        self.suffixes.shrink_to_fit();
        // Aligned memory can only shrink by being copied, so a little spare capacity is left alone.
        if self.words.capacity() > self.words.len() + self.words.len() / 32 {
            self.words.shrink_to_fit();
        }
    }
}
