//! Counting, and the tests that stop at the first offset found.

use std::ops::RangeBounds;
use std::sync::Arc;

use crate::base::bounds;
use crate::bitmap::Span;
use crate::bitmap::entry::Entry;
use crate::bitmap::page::Operator;
use crate::query::expr::Kind;
use crate::query::{MAX_RANGE_BITS, Plan, Walker};
use crate::{Expr, Result, View};

impl View {
    /// The number of offsets in `expr`. For a single key it takes constant time.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// # for (day, users) in [("mon", &[1, 2, 3][..]), ("tue", &[2, 3, 4]), ("wed", &[3, 9])] { db.set_many(day, users)?; }
    /// let view = db.snapshot()?; // mon is {1, 2, 3}, tue {2, 3, 4}, wed {3, 9}
    /// assert_eq!(view.count("mon")?, 3);
    /// assert_eq!(view.count(bitshelf::Expr::any(["mon", "tue", "wed"]))?, 5);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn count(&self, expr: impl Into<Expr>) -> Result<u64> {
        let expr = expr.into();
        match &expr.kind {
            Kind::Key(key) => Ok(self.bits_entry(key)?.map_or(0, |entry| entry.count())),
            _ => self.count_range(expr, ..),
        }
    }

    /// The number of offsets of `expr` in a range.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// # for (day, users) in [("mon", &[1, 2, 3][..]), ("tue", &[2, 3, 4]), ("wed", &[3, 9])] { db.set_many(day, users)?; }
    /// assert_eq!(db.snapshot()?.count_range("mon", 2..)?, 2); // of {1, 2, 3}
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn count_range(&self, expr: impl Into<Expr>, range: impl RangeBounds<u64>) -> Result<u64> {
        let Some((first, last)) = bounds(range) else {
            return Ok(0);
        };
        let expr = expr.into();
        if let Kind::Key(key) = &expr.kind {
            let count = |entry: Arc<Entry>| entry.count_between(&self.state.settled, first, last);
            return self.bits_entry(key)?.map_or(Ok(0), count);
        }
        if let Some(count) = self.count_indirectly(&expr, first, last)? {
            return Ok(count);
        }
        Plan::within(self, &[expr], (first, last))?.count_between(None, first, last)
    }

    /// How many offsets of `expr` are at most `offset`.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// # for (day, users) in [("mon", &[1, 2, 3][..]), ("tue", &[2, 3, 4]), ("wed", &[3, 9])] { db.set_many(day, users)?; }
    /// assert_eq!(db.snapshot()?.rank("tue", 3)?, 2); // of {2, 3, 4}
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn rank(&self, expr: impl Into<Expr>, offset: u64) -> Result<u64> {
        self.count_range(expr, ..=offset)
    }

    /// Whether some offset is in both. It stops at the first.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// # for (day, users) in [("mon", &[1, 2, 3][..]), ("tue", &[2, 3, 4]), ("wed", &[3, 9])] { db.set_many(day, users)?; }
    /// assert!(db.snapshot()?.overlaps("mon", "wed")?);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn overlaps(&self, a: impl Into<Expr>, b: impl Into<Expr>) -> Result<bool> {
        Ok(!self.is_empty(a.into() & b)?)
    }

    /// Whether every offset of `a` is in `b`. It stops at the first that is not.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// # for (day, users) in [("mon", &[1, 2, 3][..]), ("tue", &[2, 3, 4]), ("wed", &[3, 9])] { db.set_many(day, users)?; }
    /// assert!(db.snapshot()?.is_subset("mon", bitshelf::Expr::range(..4))?);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn is_subset(&self, a: impl Into<Expr>, b: impl Into<Expr>) -> Result<bool> {
        self.is_empty(a.into() - b)
    }

    fn is_empty(&self, expr: Expr) -> Result<bool> {
        let plan = Plan::new(self, &[expr])?;
        Walker::new(&plan, Span::ALL).finds_nothing(&plan)
    }

    /// Counts an expression of two inputs from the count of each and of their intersection, where
    /// it can. The first two are in the slot lists, and an intersection is the cheapest walk.
    fn count_indirectly(&self, expr: &Expr, first: u64, last: u64) -> Result<Option<u64>> {
        let Kind::Combine(operator, inputs) = &expr.kind else {
            return Ok(None);
        };
        let [a, b] = &inputs[..] else { return Ok(None) };
        let count = |expr: &Expr| self.count_range(expr, first..=last);
        let both = || count(&(a.clone() & b));
        Ok(Some(match (operator, &a.kind, &b.kind) {
            (Operator::Minus, Kind::Key(_), Kind::Key(_) | Kind::Range(..)) => count(a)? - both()?,
            (Operator::Minus, Kind::Range(from, to), Kind::Key(_))
                if to - from < MAX_RANGE_BITS =>
            {
                last.min(*to)
                    .checked_sub(first.max(*from))
                    .map_or(0, |gap| gap + 1)
                    - both()?
            }
            (Operator::Odd, Kind::Key(_), Kind::Key(_)) => count(a)? + count(b)? - 2 * both()?,
            (Operator::Any, Kind::Key(_), Kind::Key(_)) => count(a)? + count(b)? - both()?,
            (Operator::All, Kind::Key(key), Kind::Range(from, to))
            | (Operator::All, Kind::Range(from, to), Kind::Key(key)) => {
                self.count_range(key, first.max(*from)..=last.min(*to))?
            }
            _ => return Ok(None),
        }))
    }
}
