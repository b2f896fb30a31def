//! Pages of 65,536 offsets in their three encodings, and the kernels over them. No I/O.
//!
//! An offset's top 48 bits are the number of its page, and its low 16 bits are its *suffix*. A page
//! holds suffixes. A *line* is a cache line of a bitset: eight words.

mod array;
pub mod bits;
mod combine;
mod filter;
mod fold;
mod join;
mod matrix;
#[cfg(target_arch = "x86_64")]
mod nibbles;
mod positions;
mod runs;
pub(super) mod simd;
mod tally;
#[cfg(test)]
mod tests;
mod words;

pub use combine::{Operator, PageBuf, count_bitsets};
pub use filter::skip_disjoint;
pub use fold::STREAMS;
pub use join::Join;
pub use matrix::{each_intersection, intersections, pairwise, words_per_nano};
pub use runs::Run;
pub use simd::prefetch;
pub use tally::Tally;
pub use words::{Words, zeros};

pub const PAGE_BITS: u32 = 16;
pub const PAGE_WORDS: usize = 1024;
pub const PAGE_BYTES: u64 = PAGE_WORDS as u64 * 8;
/// This many runs take as much room as a bitset, so nothing needs to know of more.
pub const MANY_RUNS: usize = PAGE_BYTES as usize / size_of::<Run>();
pub const LAST_PAGE: u64 = u64::MAX >> PAGE_BITS;

#[inline]
pub fn page_of(offset: u64) -> u64 {
    offset >> PAGE_BITS
}

#[inline]
pub fn first_offset(page: u64) -> u64 {
    page << PAGE_BITS
}

#[inline]
pub fn last_offset(page: u64) -> u64 {
    first_offset(page) | u64::from(u16::MAX)
}

/// Splits ascending offsets into the groups that share a page.
pub fn by_page(mut offsets: &[u64]) -> impl Iterator<Item = (u64, &[u64])> {
    std::iter::from_fn(move || {
        let number = page_of(*offsets.first()?);
        let len = super::sorted::gallop(offsets, |offset| page_of(*offset) == number);
        Some((number, offsets.split_off(..len)?))
    })
}

/// What a write does to each bit that it names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Set,
    Clear,
    Flip,
}

impl Change {
    /// The bit's value afterwards.
    #[inline(always)]
    pub fn apply(self, was_set: bool) -> bool {
        (self == Self::Set) | ((self == Self::Flip) & !was_set)
    }
}

/// The suffixes of the offsets in one page.
#[derive(Clone, Copy, Debug)]
pub enum Page<'a> {
    /// Ascending suffixes.
    Array(&'a [u16]),
    /// Ascending runs that do not touch.
    Runs(&'a [Run]),
    /// Whole cache lines of bits. Lines past the end are zero, which keeps small bitmaps small.
    Bits(&'a [u64]),
}

impl Page<'_> {
    pub const EMPTY: Self = Self::Array(&[]);

    pub fn count(self) -> u32 {
        match self {
            Self::Array(suffixes) => suffixes.len() as u32,
            Self::Runs(runs) => runs.iter().map(Run::count).sum(),
            Self::Bits(words) => bits::count(words) as u32,
        }
    }

    /// How many runs the page would take, up to [`MANY_RUNS`].
    pub fn count_runs(self) -> usize {
        MANY_RUNS.min(match self {
            Self::Array(suffixes) => array::count_runs(suffixes),
            Self::Runs(runs) => runs.len(),
            Self::Bits(words) => bits::count_runs(words, MANY_RUNS),
        })
    }

    /// How many suffixes, runs or words the page is made of. If that is zero the page is empty, but
    /// a bitset can also be empty and have words.
    pub fn encoded_len(self) -> usize {
        match self {
            Self::Array(suffixes) => suffixes.len(),
            Self::Runs(runs) => runs.len(),
            Self::Bits(words) => words.len(),
        }
    }

    /// A number of words, in whole lines, that would hold the page as a bitset.
    pub fn extent(self) -> usize {
        match self {
            Self::Bits(words) => words.len(),
            _ => self.last().map_or(0, bits::extent_for),
        }
    }

    #[inline]
    pub fn contains(self, suffix: u16) -> bool {
        match self {
            Self::Array(suffixes) => array::contains(suffixes, suffix),
            Self::Runs(runs) => runs::contains(runs, suffix),
            Self::Bits(words) => bits::contains(words, suffix),
        }
    }

    /// How many suffixes lie in `range`.
    pub fn count_between(self, range: Run) -> u32 {
        match self {
            Self::Array(suffixes) => array::between(suffixes, range).len() as u32,
            Self::Runs(runs) => runs::between(runs, range).map(|run| run.count()).sum(),
            Self::Bits(words) => bits::count_between(words, range),
        }
    }

    /// The first suffix that is at least `from`.
    pub fn first_from(self, from: u16) -> Option<u16> {
        let later = Run {
            first: from,
            ..Run::FULL
        };
        match self {
            Self::Array(suffixes) => array::between(suffixes, later).first().copied(),
            Self::Runs(runs) => runs::between(runs, later).next().map(|run| run.first),
            Self::Bits(words) => bits::first_from(words, from),
        }
    }

    pub fn last(self) -> Option<u16> {
        match self {
            Self::Array(suffixes) => suffixes.last().copied(),
            Self::Runs(runs) => runs.last().map(|run| run.last),
            Self::Bits(words) => bits::last(words),
        }
    }

    /// The suffix with `n` smaller ones.
    pub fn select(self, n: u32) -> Option<u16> {
        match self {
            Self::Array(suffixes) => suffixes.get(n as usize).copied(),
            Self::Runs(runs) => runs::select(runs, n),
            Self::Bits(words) => bits::select(words, n),
        }
    }

    /// The first suffix from `from` on that the page lacks, or 65,536.
    pub fn first_absent(self, from: u16) -> u32 {
        let present = match self {
            Self::Array(suffixes) => {
                let later = suffixes[suffixes.partition_point(|suffix| *suffix < from)..].iter();
                later
                    .zip(from..=u16::MAX)
                    .take_while(|(suffix, expected)| *suffix == expected)
                    .count() as u32
            }
            Self::Runs(runs) => {
                let run = runs
                    .iter()
                    .find(|run| (run.first..=run.last).contains(&from));
                run.map_or(0, |run| u32::from(run.last - from) + 1)
            }
            Self::Bits(words) => bits::ones_from(words, from),
        };
        u32::from(from) + present
    }

    /// Appends the suffixes, ascending, each passed through `widen`.
    #[inline]
    pub fn append_to<T: Copy + Default>(self, out: &mut Vec<T>, widen: impl Fn(u16) -> T + Copy) {
        self.append_between(Run::FULL, out, widen);
    }

    /// Like [`append_to`](Self::append_to), for the suffixes in `range`.
    #[inline]
    pub fn append_between<T: Copy + Default>(
        self,
        range: Run,
        out: &mut Vec<T>,
        widen: impl Fn(u16) -> T + Copy,
    ) {
        match self {
            Self::Array(suffixes) => {
                out.extend(
                    array::between(suffixes, range)
                        .iter()
                        .map(|suffix| widen(*suffix)),
                );
            }
            Self::Runs(runs) => {
                for run in runs::between(runs, range) {
                    let suffixes = u32::from(run.first)..u32::from(run.last) + 1;
                    out.extend(suffixes.map(|suffix| widen(suffix as u16)));
                }
            }
            Self::Bits(words) => bits::append_between(words, range, out, widen),
        }
    }

    pub fn append_offsets(self, number: u64, out: &mut Vec<u64>) {
        self.append_to(out, move |suffix| first_offset(number) | u64::from(suffix));
    }

    pub fn append_runs(self, out: &mut Vec<Run>) {
        match self {
            Self::Array(suffixes) => runs::from_suffixes(suffixes, out),
            Self::Runs(runs) => out.extend_from_slice(runs),
            Self::Bits(words) => runs::from_words(words, out),
        }
    }

    /// Applies `change` to this page's bits in `words`. Bits past the end of `words` are left out.
    pub fn paint(self, words: &mut [u64], change: Change) {
        match self {
            Self::Array(suffixes) => array::paint(suffixes, words, change),
            Self::Runs(runs) => runs::paint(runs, words, change),
            Self::Bits(source) => fold::paint(&[source], words, change),
        }
    }

    /// Copies the words from `first` on into `out`, which must be zero.
    pub fn read_words(self, first: usize, out: &mut [u64]) {
        match self {
            Self::Array(suffixes) => array::read_words(suffixes, first, out),
            Self::Runs(runs) => runs::read_words(runs, first, out),
            Self::Bits(words) => {
                let words = words.get(first..).unwrap_or_default();
                let len = words.len().min(out.len());
                out[..len].copy_from_slice(&words[..len]);
            }
        }
    }
}
