//! Counting, and the tests that stop at the first offset found.

use std::ops::RangeBounds;
use std::sync::Arc;

use crate::base::bounds;
use crate::bitmap::Span;
use crate::bitmap::entry::Entry;
use crate::bitmap::page::Operator;
use crate::query::expr::Kind;
use crate::query::{KeyPair, MAX_RANGE_BITS, Plan, Walker};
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
            _ => self.count_between(&expr, 0, u64::MAX),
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
        self.count_between(&expr.into(), first, last)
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
        Ok(!self.is_empty(Operator::All, [a.into(), b.into()])?)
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
        self.is_empty(Operator::Minus, [a.into(), b.into()])
    }

    fn is_empty(&self, operator: Operator, inputs: [Expr; 2]) -> Result<bool> {
        let plan = Plan::combination(self, operator, &inputs.map(Expr::into_operand))?;
        Walker::new(&plan, Span::ALL).finds_nothing(&plan)
    }

    fn count_between(&self, expr: &Expr, first: u64, last: u64) -> Result<u64> {
        match &expr.kind {
            Kind::Key(key) => {
                let count = |it: Arc<Entry>| it.count_between(&self.state.settled, first, last);
                return self.bits_entry(key)?.map_or(Ok(0), count);
            }
            Kind::Combine(operator, inputs) if inputs.len() == 2 => {
                if let Some(pair) = &KeyPair::of(self, expr)? {
                    return pair.count_between(None, first, last);
                }
                if let Some(count) = self.count_with_range(*operator, inputs, first, last)? {
                    return Ok(count);
                }
            }
            _ => {}
        }
        Plan::within(self, std::slice::from_ref(expr), (first, last))?
            .count_between(None, first, last)
    }

    /// Counts an operator on a key and a range from the key's slot list, where it can.
    fn count_with_range(
        &self,
        operator: Operator,
        inputs: &[Expr],
        first: u64,
        last: u64,
    ) -> Result<Option<u64>> {
        let (a, b) = (&inputs[0], &inputs[1]);
        let count_in = |expr: &Expr, from: &u64, to: &u64| match (first.max(*from), last.min(*to)) {
            (first, last) if first <= last => self.count_between(expr, first, last),
            _ => Ok(0),
        };
        Ok(Some(match (operator, &a.kind, &b.kind) {
            (Operator::All, Kind::Key(_), Kind::Range(from, to)) => count_in(a, from, to)?,
            (Operator::All, Kind::Range(from, to), Kind::Key(_)) => count_in(b, from, to)?,
            (Operator::Minus, Kind::Key(_), Kind::Range(from, to)) => {
                self.count_between(a, first, last)? - count_in(a, from, to)?
            }
            (Operator::Minus, Kind::Range(from, to), Kind::Key(_))
                if to - from < MAX_RANGE_BITS =>
            {
                let span = last.min(*to).checked_sub(first.max(*from));
                span.map_or(0, |gap| gap + 1) - count_in(b, from, to)?
            }
            _ => return Ok(None),
        }))
    }
}
