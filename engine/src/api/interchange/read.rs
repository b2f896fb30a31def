//! Reads portable Roaring a page at a time, checking all of it.

use std::io::{BufRead, Cursor, ErrorKind, Read};

use bytemuck::Pod;

use super::portable::{BITSET_BYTES, COOKIE, COOKIE_WITH_RUNS, Container, has_positions};
use crate::bitmap::page::{Page, Run};
use crate::{Error, Result};

struct RoaringReader<R> {
    input: R,
    /// How many bytes have been read.
    position: u64,
    kinds: Vec<u8>,
    descriptions: Vec<[u16; 2]>,
    suffixes: Vec<u16>,
    words: Vec<u64>,
    runs: Vec<Run>,
}

/// Takes each page with its number, in ascending order.
pub trait Visit: FnMut(u64, Page<'_>) -> Result<()> {}
impl<F: FnMut(u64, Page<'_>) -> Result<()>> Visit for F {}

/// Reads a whole file of `roaring64` if it `is_wide`, and otherwise of `roaring32`.
pub fn read(mut input: impl BufRead, is_wide: bool, visit: impl Visit) -> Result<()> {
    let mut head = Vec::new();
    let reading = input.by_ref().take(16).read_to_end(&mut head);
    reading.map_err(Error::stream)?;
    let number = |at: usize| Some(u32::from_le_bytes(*head.get(at..)?.first_chunk()?));
    let looks_narrow = number(0).is_some_and(is_cookie);
    // The number of buckets comes first, and then the first one's prefix and cookie.
    let looks_wide = head == [0; 8] || (number(4) == Some(0) && number(12).is_some_and(is_cookie));
    let problem = match (is_wide, looks_narrow, looks_wide) {
        (true, _, true) => return RoaringReader::new(Cursor::new(head).chain(input)).read64(visit),
        (false, true, _) => {
            return RoaringReader::new(Cursor::new(head).chain(input)).read32(visit);
        }
        (true, true, false) => "it starts as roaring32 does, not as roaring64",
        (false, false, true) => "it starts as roaring64 does, not as roaring32",
        _ => "it is neither roaring32 nor roaring64",
    };
    let position = head.len() as u64;
    Err(Error::BadRoaring { position, problem })
}

fn is_cookie(number: u32) -> bool {
    number == COOKIE || number as u16 == COOKIE_WITH_RUNS
}

impl<R: BufRead> RoaringReader<R> {
    fn new(input: R) -> Self {
        Self {
            input,
            position: 0,
            kinds: Vec::new(),
            descriptions: Vec::new(),
            suffixes: Vec::new(),
            words: Vec::new(),
            runs: Vec::new(),
        }
    }

    fn read32(mut self, mut visit: impl Visit) -> Result<()> {
        self.bitmap(None, &mut visit)?;
        self.end()
    }

    fn read64(mut self, mut visit: impl Visit) -> Result<()> {
        let buckets: u64 = self.number()?;
        let mut previous = None;
        for _ in 0..buckets {
            let high = Some(self.number::<u32>()?);
            self.check(previous < high, "buckets are out of order")?;
            self.bitmap(high, &mut visit)?;
            previous = high;
        }
        self.end()
    }

    fn bitmap(&mut self, high: Option<u32>, visit: &mut impl Visit) -> Result<()> {
        let cookie: u32 = self.number()?;
        let has_runs = cookie as u16 == COOKIE_WITH_RUNS;
        self.check(is_cookie(cookie), "a bucket lacks the Roaring cookie")?;
        let containers = if has_runs {
            (cookie >> 16) + 1
        } else {
            self.number()?
        } as usize;
        self.check(
            containers <= 1 << 16,
            "there are more than 65,536 containers",
        )?;

        let kind_bytes = if has_runs { containers.div_ceil(8) } else { 0 };
        self.fill(|it| &mut it.kinds, kind_bytes)?;
        self.fill(|it| &mut it.descriptions, containers)?;
        let is_ordered = self.descriptions.is_sorted_by(|a, b| a[0] < b[0]);
        self.check(is_ordered, "containers are out of order")?;
        if has_positions(containers, has_runs) {
            // Positions serve random access. Reading in order needs none.
            self.fill(|it| &mut it.suffixes, 2 * containers)?;
        }

        for index in 0..containers {
            let [low, count] = self.descriptions[index];
            let count = u32::from(count) + 1;
            let holds_runs = has_runs && self.kinds[index / 8] >> (index % 8) & 1 == 1;
            let page = self.container(Container::of(count, holds_runs), count)?;
            visit(u64::from(high.unwrap_or(0)) << 16 | u64::from(low), page)?;
        }
        Ok(())
    }

    fn container(&mut self, container: Container, count: u32) -> Result<Page<'_>> {
        let page = match container {
            Container::Array => {
                self.fill(|it| &mut it.suffixes, count as usize)?;
                // With no early exit, the comparisons run as vectors.
                let pairs = self.suffixes.iter().zip(&self.suffixes[1..]);
                let ascends = pairs.fold(true, |ascends, (a, b)| ascends & (a < b));
                self.check(ascends, "an array is out of order")?;
                Page::Array(&self.suffixes)
            }
            Container::Bitset => {
                self.fill(|it| &mut it.words, BITSET_BYTES / 8)?;
                Page::Bits(&self.words)
            }
            Container::Runs => {
                self.read_runs()?;
                Page::Runs(&self.runs)
            }
        };
        self.check(
            page.count() == count,
            "a container differs from its stated count",
        )?;
        Ok(page)
    }

    fn read_runs(&mut self) -> Result<()> {
        let runs = usize::from(self.number::<u16>()?);
        self.fill(|it| &mut it.suffixes, 2 * runs)?;
        self.runs.clear();
        for &[first, extra] in self.suffixes.as_chunks().0 {
            let (last, overflows) = first.overflowing_add(extra);
            let follows = self.runs.last().is_none_or(|before| before.last < first);
            self.check(
                follows && !overflows,
                "runs overlap or leave their container",
            )?;
            match self.runs.last_mut() {
                // The format lets runs touch. Pages do not.
                Some(before) if before.last + 1 == first => before.last = last,
                _ => self.runs.push(Run { first, last }),
            }
        }
        Ok(())
    }

    fn end(&mut self) -> Result<()> {
        let is_at_end = self.input.fill_buf().map_err(Error::stream)?.is_empty();
        self.check(is_at_end, "more bytes follow the bitmap")
    }

    fn number<T: Pod>(&mut self) -> Result<T> {
        let mut number = T::zeroed();
        self.read(bytemuck::bytes_of_mut(&mut number))?;
        Ok(number)
    }

    /// Reads `len` elements into one of the reader's own buffers.
    fn fill<T: Pod>(
        &mut self,
        buffer: impl Fn(&mut Self) -> &mut Vec<T>,
        len: usize,
    ) -> Result<()> {
        let mut elements = std::mem::take(buffer(self));
        elements.resize(len, T::zeroed());
        self.read(bytemuck::cast_slice_mut(&mut elements))?;
        *buffer(self) = elements;
        Ok(())
    }

    fn read(&mut self, bytes: &mut [u8]) -> Result<()> {
        match self.input.read_exact(bytes) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                self.check(false, "it ends too soon")
            }
            result => {
                self.position += bytes.len() as u64;
                result.map_err(Error::stream)
            }
        }
    }

    fn check(&self, is_sound: bool, problem: &'static str) -> Result<()> {
        if is_sound {
            return Ok(());
        }
        let position = self.position;
        Err(Error::BadRoaring { position, problem })
    }
}
