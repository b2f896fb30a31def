//! Finding offsets by their place in the order.

use crate::bitmap::Span;
use crate::bitmap::page::{first_offset, last_offset};
use crate::query::expr::Kind;
use crate::query::{Direction, Plan, Walker};
use crate::{Expr, Result, View};

impl View {
    /// The smallest offset of `expr`.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// # for (day, users) in [("mon", &[1, 2, 3][..]), ("tue", &[2, 3, 4]), ("wed", &[3, 9])] { db.set_many(day, users)?; }
    /// assert_eq!(db.snapshot()?.min("wed")?, Some(3)); // of {3, 9}
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn min(&self, expr: impl Into<Expr>) -> Result<Option<u64>> {
        self.first_set(expr, 0)
    }

    /// The largest offset of `expr`.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// # for (day, users) in [("mon", &[1, 2, 3][..]), ("tue", &[2, 3, 4]), ("wed", &[3, 9])] { db.set_many(day, users)?; }
    /// assert_eq!(db.snapshot()?.max("wed")?, Some(9)); // of {3, 9}
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn max(&self, expr: impl Into<Expr>) -> Result<Option<u64>> {
        let mut slots = self.slots(expr.into(), (0, u64::MAX), Direction::Descending)?;
        let Some(slot) = slots.next()? else {
            return Ok(None);
        };
        Ok(slots.load(&slot)?.last())
    }

    /// The first offset of `expr` that is at least `from`.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// # for (day, users) in [("mon", &[1, 2, 3][..]), ("tue", &[2, 3, 4]), ("wed", &[3, 9])] { db.set_many(day, users)?; }
    /// assert_eq!(db.snapshot()?.first_set("wed", 4)?, Some(9)); // of {3, 9}
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn first_set(&self, expr: impl Into<Expr>, from: u64) -> Result<Option<u64>> {
        let expr = expr.into();
        if !matches!(expr.kind, Kind::Key(_)) {
            let plan = Plan::within(self, &[expr], (from, u64::MAX))?;
            return Walker::new(&plan, Span::ALL).first_from(&plan, from);
        }
        let mut slots = self.slots(expr, (from, u64::MAX), Direction::Ascending)?;
        while let Some(slot) = slots.next()? {
            let chunk = slots.load(&slot)?;
            let mut pieces = chunk.pieces_within(from, u64::MAX);
            if let Some(found) = pieces.find_map(|index| chunk.piece(index).first_from(from)) {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// The first offset from `from` on that is not in `expr`.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// # for (day, users) in [("mon", &[1, 2, 3][..]), ("tue", &[2, 3, 4]), ("wed", &[3, 9])] { db.set_many(day, users)?; }
    /// assert_eq!(db.snapshot()?.first_clear("mon", 1)?, Some(4)); // of {1, 2, 3}
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn first_clear(&self, expr: impl Into<Expr>, mut from: u64) -> Result<Option<u64>> {
        let mut slots = self.slots(expr.into(), (from, u64::MAX), Direction::Ascending)?;
        while let Some(slot) = slots
            .next()?
            .filter(|slot| first_offset(slot.first) <= from)
        {
            let last = last_offset(slot.last);
            let end = if slot.count - 1 == last - first_offset(slot.first) {
                last.checked_add(1)
            } else {
                let chunk = slots.load(&slot)?;
                let mut pieces = chunk.pieces_within(from, u64::MAX);
                pieces.try_fold(from, |from, index| chunk.piece(index).end_of_run(from))
            };
            match end {
                Some(end) if end > last => from = end,
                end => return Ok(end),
            }
        }
        Ok(Some(from))
    }
}
