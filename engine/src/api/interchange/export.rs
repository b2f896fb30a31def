//! Writes an expression's result to a file.

use std::io::{self, BufWriter, Read, Write};
use std::sync::Arc;

use super::portable::BITSET_BYTES;
use super::write::{Description, RoaringWriter};
use super::{BUFFER_BYTES, Format};
use crate::bitmap::Span;
use crate::bitmap::chunk::{Chunk, Piece};
use crate::bitmap::page::{Change, PAGE_WORDS, Page, bits, by_page, page_of};
use crate::query::{Direction, Plan, ResultSlots, Walker};
use crate::{Error, Expr, Result, View};

const NARROW_BITS: u64 = 1 << 32;

impl View {
    /// Writes the result of `expr` to `out`, flushes it, and returns the count.
    ///
    /// An offset too wide for the format is an error, raised before anything is written. As Redis
    /// bytes, the result is as long as its longest input, as after `BITOP`. `out` needs no buffer.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// use bitshelf::Format;
    /// db.set_many("ids", &[7, 1 << 40])?;
    /// let mut file = Vec::new();
    /// assert!(db.snapshot()?.export("ids", Format::Roaring32, &mut file).is_err());
    /// assert_eq!(db.snapshot()?.export("ids", Format::Roaring64, &mut file)?, 2);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn export(&self, expr: impl Into<Expr>, format: Format, out: impl Write) -> Result<u64> {
        let expr = expr.into();
        if format != Format::Roaring64
            && let Some(offset) = self.first_set(&expr, NARROW_BITS)?
        {
            let reason = format!("offset {offset} does not fit in 32 bits; use roaring64");
            return Err(Error::invalid(reason));
        }
        let mut out = BufWriter::with_capacity(BUFFER_BYTES, out);
        let count = match format {
            Format::Redis => self.export_redis(&expr, &mut out)?,
            _ => self.export_roaring(&expr, format == Format::Roaring64, &mut out)?,
        };
        out.flush().map_err(Error::stream)?;
        Ok(count)
    }

    /// A header describes the pages of its bucket before they come, so one walk runs a bucket ahead
    /// of the walk that writes.
    fn export_roaring(&self, expr: &Expr, is_wide: bool, out: impl Write) -> Result<u64> {
        let buckets = is_wide.then(|| self.count_buckets(expr)).transpose()?;
        let mut writer = RoaringWriter::new(out, buckets).map_err(Error::stream)?;
        let (mut ahead, mut behind) = (
            ResultPages::new(self.plan_of(expr)?),
            ResultPages::new(self.plan_of(expr)?),
        );
        let (mut next, mut bucket, mut count) = (ahead.describe()?, Vec::new(), 0);
        while let Some(first) = next {
            bucket.clear();
            while let Some(page) = next.filter(|page| page.bucket() == first.bucket()) {
                bucket.push(page);
                next = ahead.describe()?;
            }
            writer.start_bucket(&bucket).map_err(Error::stream)?;
            count += bucket.iter().map(|it| u64::from(it.count)).sum::<u64>();
            let mut left = &bucket[..];
            while let [description, later @ ..] = left {
                if let Some((pages, words)) = behind.take_bitsets(left)? {
                    writer.write_bitsets(words).map_err(Error::stream)?;
                    left = &left[pages..];
                } else {
                    behind.next(|_, page, _| writer.write_page(description, page))?;
                    left = later;
                }
            }
        }
        if count == 0 && !is_wide {
            writer.start_bucket(&[]).map_err(Error::stream)?;
        }
        Ok(count)
    }

    /// How many different top halves the offsets of `expr` have.
    fn count_buckets(&self, expr: &Expr) -> Result<u64> {
        let plan = self.plan_of(expr)?;
        let (mut walker, mut count) = (Walker::new(&plan, Span::ALL), 0);
        let mut last = None;
        while let Some(stop) = walker.next(&plan)? {
            let mut note =
                |offset: u64| count += u64::from(last.replace(offset >> 32) != Some(offset >> 32));
            match stop.piece() {
                Piece::List(list) => list.iter().copied().for_each(note),
                page => {
                    let Some(offset) = page.first_from(0) else {
                        continue;
                    };
                    note(offset);
                    // The rest of this bucket can add nothing.
                    let Some(rest) = Span::ALL.after(page_of(offset | (NARROW_BITS - 1))) else {
                        break;
                    };
                    walker.restart(rest);
                }
            }
        }
        Ok(count)
    }

    fn export_redis(&self, expr: &Expr, mut out: impl Write) -> Result<u64> {
        fn pad(out: &mut impl Write, zeros: u64) -> io::Result<()> {
            io::copy(&mut io::repeat(0).take(zeros), out).map(drop)
        }
        let plan = self.plan_of(expr)?;
        // An input may be longer than Redis allows. Then the result ends with its last set bit.
        let length = match plan.byte_len {
            length if length <= NARROW_BITS / 8 => length,
            _ => self.max(expr)?.map_or(0, |last| last / 8 + 1),
        };
        let (mut written, mut count) = (0, 0);
        let mut pages = ResultPages::new(plan);
        let mut write = |number: u64, page: Page<'_>, held: u32| {
            let mut words = [0; PAGE_WORDS];
            page.paint(&mut words, Change::Set);
            bits::reverse_each_byte(&mut words);
            let start = number * BITSET_BYTES as u64;
            pad(&mut out, start - written)?;
            written = length.min(start + BITSET_BYTES as u64);
            count += u64::from(held);
            out.write_all(&bytemuck::cast_slice(&words)[..(written - start) as usize])
        };
        while pages.next(&mut write)?.is_some() {}
        pad(&mut out, length - written).map_err(Error::stream)?;
        Ok(count)
    }

    fn plan_of(&self, expr: &Expr) -> Result<Plan> {
        Plan::new(self, std::slice::from_ref(expr))
    }
}

/// The pages of a result that are not empty, in order.
struct ResultPages {
    slots: ResultSlots,
    chunk: Arc<Chunk>,
    /// How many of its pages, or of the offsets of its list, have been shown.
    place: usize,
    suffixes: Vec<u16>,
}

impl ResultPages {
    fn new(plan: Plan) -> Self {
        Self {
            slots: ResultSlots::new(plan, Span::ALL, Direction::Ascending),
            chunk: Arc::new(Chunk::EMPTY),
            place: 0,
            suffixes: Vec::new(),
        }
    }

    /// Moves on to the next chunk, if there is one and all of this one has been shown.
    fn refill(&mut self) -> Result<()> {
        loop {
            let len = match &*self.chunk {
                Chunk::Paged(pages) => pages.len(),
                Chunk::List(list) => list.len(),
                Chunk::Values(_) | Chunk::Rows(_) => 0,
            };
            if self.place < len {
                return Ok(());
            }
            let Some(slot) = self.slots.next()? else {
                return Ok(());
            };
            (self.chunk, self.place) = (self.slots.load(&slot)?, 0);
        }
    }

    /// Takes a whole chunk at once if it lies in memory as the file is to have it: full bitsets, end
    /// to end. That is long enough to pass by the buffer. Returns the number of its pages too.
    fn take_bitsets(&mut self, wanted: &[Description]) -> Result<Option<(usize, &[u64])>> {
        self.refill()?;
        let (Chunk::Paged(pages), 0) = (&*self.chunk, self.place) else {
            return Ok(None);
        };
        let wanted = wanted.get(..pages.len());
        let are_wanted = wanted.is_some_and(|it| it.iter().all(Description::is_bitset));
        let words = pages.full_bitsets().filter(|_| are_wanted);
        self.place = words.map_or(0, |_| pages.len());
        Ok(words.map(|words| (pages.len(), words)))
    }

    /// Passes the next page, if there is one, and says how the file is to hold it.
    fn describe(&mut self) -> Result<Option<Description>> {
        self.refill()?;
        let known = match &*self.chunk {
            Chunk::Paged(pages) if self.place < pages.len() => Some(pages.runs_of(self.place)),
            _ => None,
        };
        self.next(|number, page, count| {
            let runs = known.unwrap_or_else(|| page.count_runs());
            Ok(Description::of(number, count, runs))
        })
    }

    /// Shows `visit` the next page with its number and its count, if there is one.
    fn next<T>(
        &mut self,
        visit: impl FnOnce(u64, Page<'_>, u32) -> io::Result<T>,
    ) -> Result<Option<T>> {
        self.refill()?;
        let (number, page, count) = match &*self.chunk {
            Chunk::Paged(pages) if self.place < pages.len() => {
                let at = self.place;
                self.place += 1;
                (pages.number(at), pages.page(at), pages.count_of(at))
            }
            Chunk::List(list)
                if let Some((number, offsets)) = by_page(&list[self.place..]).next() =>
            {
                self.place += offsets.len();
                self.suffixes.clear();
                self.suffixes
                    .extend(offsets.iter().map(|offset| *offset as u16));
                (number, Page::Array(&self.suffixes), offsets.len() as u32)
            }
            _ => return Ok(None),
        };
        visit(number, page, count).map(Some).map_err(Error::stream)
    }
}
