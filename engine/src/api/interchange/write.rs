//! Writes portable Roaring. Headers describe what follows them, so the pages pass by twice: once
//! to be measured and once to be written. Only the descriptions of one bucket are held in between.

use std::io::{self, Write};

use bytemuck::{bytes_of, cast_slice};

use super::portable::{BITSET_BYTES, COOKIE, COOKIE_WITH_RUNS, Container, has_positions};
use crate::bitmap::page::{Change, PAGE_WORDS, Page, Run};

#[derive(Clone, Copy)]
pub struct Description {
    page: u64,
    pub count: u32,
    bytes: u16,
    container: Container,
}

impl Description {
    /// Chooses the smallest container for a page that is not empty.
    pub fn of(number: u64, count: u32, runs: usize) -> Self {
        let plain_bytes = BITSET_BYTES.min(2 * count as usize);
        let run_bytes = 2 + 4 * runs;
        Self {
            page: number,
            count,
            bytes: plain_bytes.min(run_bytes) as u16,
            container: Container::of(count, run_bytes < plain_bytes),
        }
    }

    pub fn bucket(&self) -> u32 {
        (self.page >> 16) as u32
    }

    pub fn is_bitset(&self) -> bool {
        self.container == Container::Bitset
    }

    fn holds_runs(&self) -> bool {
        self.container == Container::Runs
    }
}

pub struct RoaringWriter<W> {
    out: W,
    is_wide: bool,
    suffixes: Vec<u16>,
    runs: Vec<Run>,
}

impl<W: Write> RoaringWriter<W> {
    /// Starts a `roaring64` file of so many `buckets`, or else a `roaring32` file.
    pub fn new(mut out: W, buckets: Option<u64>) -> io::Result<Self> {
        if let Some(buckets) = buckets {
            out.write_all(bytes_of(&buckets))?;
        }
        Ok(Self {
            out,
            is_wide: buckets.is_some(),
            suffixes: Vec::new(),
            runs: Vec::new(),
        })
    }

    /// Writes the header for the pages of one bucket, which are to be written next.
    pub fn start_bucket(&mut self, pages: &[Description]) -> io::Result<()> {
        if let Some(first) = pages.first().filter(|_| self.is_wide) {
            self.out.write_all(bytes_of(&first.bucket()))?;
        }
        write_header(&mut self.out, pages)
    }

    pub fn write_bitsets(&mut self, words: &[u64]) -> io::Result<()> {
        self.out.write_all(cast_slice(words))
    }

    pub fn write_page(&mut self, description: &Description, page: Page<'_>) -> io::Result<()> {
        self.suffixes.clear();
        match (description.container, page) {
            (Container::Array, Page::Array(suffixes)) => {
                return self.out.write_all(cast_slice(suffixes));
            }
            (Container::Array, _) => page.append_to(&mut self.suffixes, |suffix| suffix),
            (Container::Bitset, Page::Bits(words)) if words.len() == PAGE_WORDS => {
                return self.write_bitsets(words);
            }
            (Container::Bitset, _) => {
                let mut words = [0; PAGE_WORDS];
                page.paint(&mut words, Change::Set);
                return self.write_bitsets(&words);
            }
            (Container::Runs, _) => {
                self.runs.clear();
                page.append_runs(&mut self.runs);
                self.suffixes.push(self.runs.len() as u16);
                let pairs = self
                    .runs
                    .iter()
                    .map(|run| [run.first, run.last - run.first]);
                self.suffixes.extend(pairs.flatten());
            }
        }
        self.out.write_all(cast_slice(&self.suffixes))
    }
}

fn write_header(out: &mut impl Write, pages: &[Description]) -> io::Result<()> {
    let has_runs = pages.iter().any(Description::holds_runs);
    let mut position = 4 + 4 * pages.len();
    if has_runs {
        out.write_all(bytes_of(&[COOKIE_WITH_RUNS, (pages.len() - 1) as u16]))?;
        for eight in pages.chunks(8) {
            let kinds = eight
                .iter()
                .rfold(0, |kinds, it| kinds << 1 | u8::from(it.holds_runs()));
            out.write_all(&[kinds])?;
        }
        position += pages.len().div_ceil(8);
    } else {
        out.write_all(bytes_of(&[COOKIE, pages.len() as u32]))?;
        position += 4;
    }
    for page in pages {
        out.write_all(bytes_of(&[page.page as u16, (page.count - 1) as u16]))?;
    }
    if has_positions(pages.len(), has_runs) {
        position += 4 * pages.len();
        for page in pages {
            out.write_all(bytes_of(&(position as u32)))?;
            position += usize::from(page.bytes);
        }
    }
    Ok(())
}
