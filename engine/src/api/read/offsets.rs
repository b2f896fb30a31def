//! Listing the offsets of an expression.

use std::ops::RangeBounds;
use std::sync::Arc;

use crate::base::bounds;
use crate::bitmap::Span;
use crate::bitmap::chunk::Chunk;
use crate::query::expr::Kind;
use crate::query::{Direction, Plan, ResultSlots};
use crate::{Expr, Result, View};

const FIRST_BATCH_LEN: usize = 64;
const LAST_BATCH_LEN: usize = 4096;

/// The offsets of an expression, computed as they are asked for. It ends after an error.
///
/// ```
/// # let dir = tempfile::tempdir().unwrap();
/// # let db = bitshelf::Db::open(&dir)?;
/// # for (day, users) in [("mon", &[1, 2, 3][..]), ("tue", &[2, 3, 4]), ("wed", &[3, 9])] { db.set_many(day, users)?; }
/// let mut offsets = db.snapshot()?.iter("mon")?;
/// assert_eq!(offsets.next_batch()?, Some(&[1, 2, 3][..]));
/// assert_eq!(offsets.next_batch()?, None);
/// # Ok::<(), bitshelf::Error>(())
/// ```
pub struct Offsets {
    _keeps_open: View,
    slots: Option<ResultSlots>,
    direction: Direction,
    /// The offsets that are yet to come lie within these.
    first: u64,
    last: u64,
    /// The chunk being listed, and which of its pieces are yet to come.
    chunk: Option<Arc<Chunk>>,
    pieces: std::ops::Range<usize>,
    batch: Vec<u64>,
    /// About how many offsets to list next. It grows, since many callers want only the first few.
    wanted: Option<usize>,
    taken: usize,
}

impl View {
    /// The offsets of `expr`, ascending.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// # for (day, users) in [("mon", &[1, 2, 3][..]), ("tue", &[2, 3, 4]), ("wed", &[3, 9])] { db.set_many(day, users)?; }
    /// let both = db.snapshot()?.iter(bitshelf::Expr::all(["mon", "tue"]))?;
    /// assert_eq!(both.collect::<Result<Vec<_>, _>>()?, [2, 3]);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn iter(&self, expr: impl Into<Expr>) -> Result<Offsets> {
        self.iter_range(expr, ..)
    }

    /// The offsets of `expr` in a range, ascending. To page, start after the last offset seen.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// # for (day, users) in [("mon", &[1, 2, 3][..]), ("tue", &[2, 3, 4]), ("wed", &[3, 9])] { db.set_many(day, users)?; }
    /// let page = db.snapshot()?.iter_range("tue", 3..)?.take(10);
    /// assert_eq!(page.collect::<Result<Vec<_>, _>>()?, [3, 4]);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn iter_range(
        &self,
        expr: impl Into<Expr>,
        range: impl RangeBounds<u64>,
    ) -> Result<Offsets> {
        self.offsets(expr.into(), bounds(range), Direction::Ascending)
    }

    /// The offsets of `expr` in a range, descending.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// # for (day, users) in [("mon", &[1, 2, 3][..]), ("tue", &[2, 3, 4]), ("wed", &[3, 9])] { db.set_many(day, users)?; }
    /// let page = db.snapshot()?.iter_range_rev("tue", ..4)?;
    /// assert_eq!(page.collect::<Result<Vec<_>, _>>()?, [3, 2]);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn iter_range_rev(
        &self,
        expr: impl Into<Expr>,
        range: impl RangeBounds<u64>,
    ) -> Result<Offsets> {
        self.offsets(expr.into(), bounds(range), Direction::Descending)
    }

    pub(crate) fn slots(
        &self,
        expr: Expr,
        (first, last): (u64, u64),
        direction: Direction,
    ) -> Result<ResultSlots> {
        let span = Span::of_offsets(first, last);
        if let Kind::Key(key) = &expr.kind
            && let Some(entry) = self.bits_entry(key)?
        {
            return Ok(ResultSlots::of_entry(self, entry, span, direction));
        }
        let plan = Plan::within(self, &[expr], (first, last))?;
        Ok(ResultSlots::new(plan, span, direction))
    }

    fn offsets(
        &self,
        expr: Expr,
        range: Option<(u64, u64)>,
        direction: Direction,
    ) -> Result<Offsets> {
        let (first, last) = range.unwrap_or_default();
        Ok(Offsets {
            _keeps_open: self.duplicate(),
            slots: range
                .map(|range| self.slots(expr, range, direction))
                .transpose()?,
            direction,
            first,
            last,
            chunk: None,
            pieces: 0..0,
            batch: Vec::new(),
            wanted: Some(FIRST_BATCH_LEN),
            taken: 0,
        })
    }
}

impl Offsets {
    /// The next offsets, at least one and up to a page's worth: the fast way through many.
    pub fn next_batch(&mut self) -> Result<Option<&[u64]>> {
        self.wanted = None;
        let more = self.taken < self.batch.len() || self.refill()?;
        let start = std::mem::replace(&mut self.taken, self.batch.len());
        Ok(more.then(|| &self.batch[start..]))
    }

    fn refill(&mut self) -> Result<bool> {
        self.batch.clear();
        self.taken = 0;
        if let Some(Err(error)) = self.slots.as_ref().map(ResultSlots::check_cancelled) {
            (self.slots, self.pieces) = (None, 0..0);
            return Err(error);
        }
        while self.batch.is_empty() {
            if !self.pieces.is_empty() {
                self.list_some();
                continue;
            }
            let Some(mut slots) = self.slots.take() else {
                return Ok(false);
            };
            let Some(slot) = slots.next()? else {
                return Ok(false);
            };
            let chunk = slots.load(&slot)?;
            self.pieces = chunk.pieces_within(self.first, self.last);
            (self.chunk, self.slots) = (Some(chunk), Some(slots));
        }
        if self.direction == Direction::Descending {
            self.batch.reverse();
        }
        Ok(true)
    }

    /// Lists the next piece, or as much of it as `wanted` asks for.
    fn list_some(&mut self) {
        let (Some(chunk), mut later) = (&self.chunk, self.pieces.clone()) else {
            return;
        };
        let Some(index) = self.direction.take(&mut later) else {
            return;
        };
        let (piece, (mut first, mut last)) = (chunk.piece(index), (self.first, self.last));
        let cut = self.wanted.and_then(|n| match self.direction {
            Direction::Ascending => piece.ahead(first, n).filter(|cut| *cut < last),
            Direction::Descending => piece.behind(last, n).filter(|cut| *cut > first),
        });
        match (cut, self.direction) {
            (Some(cut), Direction::Ascending) => (last, self.first) = (cut, cut + 1),
            (Some(cut), Direction::Descending) => (first, self.last) = (cut, cut - 1),
            (None, _) => self.pieces = later,
        }
        piece.append_between(first, last, &mut self.batch);
        self.wanted = self.wanted.filter(|n| *n < LAST_BATCH_LEN).map(|n| n * 4);
    }
}

impl Iterator for Offsets {
    type Item = Result<u64>;

    #[inline]
    fn next(&mut self) -> Option<Result<u64>> {
        if self.taken == self.batch.len()
            && let Err(error) = self.refill()
        {
            return Some(Err(error));
        }
        let offset = *self.batch.get(self.taken)?;
        self.taken += 1;
        Some(Ok(offset))
    }
}
