//! An expression bound once to a view, to be asked many times.

use std::fmt;
use std::ops::RangeBounds;

use crate::base::bounds;
use crate::bitmap::Span;
use crate::query::{KeyPair, Plan, Walker};
use crate::{Expr, Result, View};

/// An expression with its keys looked up. It holds on to the chunks and the scratch space of its
/// last call, so on small bitmaps it answers several times sooner than the [`View`] would.
///
/// ```
/// # let dir = tempfile::tempdir().unwrap();
/// # let db = bitshelf::Db::open(&dir)?;
/// db.set_many("seats", &[1, 2, 3, 4])?;
/// db.set_many("taken", &[1, 3])?;
/// let mut free = db.snapshot()?.bind(bitshelf::Expr::key("seats") - "taken")?;
/// assert_eq!((free.count()?, free.count_range(3..)?), (2, 1));
/// assert_eq!((free.first_set(3)?, free.is_empty()?), (Some(4), false));
/// # Ok::<(), bitshelf::Error>(())
/// ```
pub struct Query {
    _keeps_open: View,
    plan: Plan,
    walker: Walker,
    /// The quicker way to count it, if it has one.
    pair: Option<(KeyPair, Walker)>,
}

impl View {
    /// Looks up the keys of `expr` once, for many questions. See [`Query`].
    pub fn bind(&self, expr: impl Into<Expr>) -> Result<Query> {
        let expr = expr.into();
        let with_walker = |pair: KeyPair| {
            let walker = Walker::new(&pair.intersection, Span::ALL);
            (pair, walker)
        };
        let pair = KeyPair::of(self, &expr)?.map(with_walker);
        let plan = Plan::new(self, &[expr])?;
        Ok(Query {
            _keeps_open: self.duplicate(),
            walker: Walker::new(&plan, Span::ALL),
            plan,
            pair,
        })
    }
}

impl Query {
    /// The number of its offsets.
    pub fn count(&mut self) -> Result<u64> {
        self.count_range(..)
    }

    /// The number of its offsets in a range.
    pub fn count_range(&mut self, range: impl RangeBounds<u64>) -> Result<u64> {
        bounds(range).map_or(Ok(0), |(first, last)| match &mut self.pair {
            Some((pair, walker)) => pair.count_between(Some(walker), first, last),
            None => self.plan.count_between(Some(&mut self.walker), first, last),
        })
    }

    /// Its first offset that is at least `from`.
    pub fn first_set(&mut self, from: u64) -> Result<Option<u64>> {
        self.walker.first_from(&self.plan, from)
    }

    /// Whether it has no offset. It stops at the first page that has one.
    pub fn is_empty(&mut self) -> Result<bool> {
        self.walker.finds_nothing(&self.plan)
    }
}

impl fmt::Debug for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Query").finish_non_exhaustive()
    }
}
