//! Which values to read, before any key is looked up.

use std::ops::{Bound, RangeBounds, RangeInclusive};
use std::str::FromStr;

use crate::query::expr::Expr;
use crate::{Error, Key, Result, Space};

/// The values of one key, or for each offset the total of its values in several keys.
///
/// An offset that has a value in none of the keys has no total, and a missing key has no values.
/// Calls that take `Values` also take a key.
///
/// ```
/// # let dir = tempfile::tempdir().unwrap();
/// # let db = bitshelf::Db::open(&dir)?;
/// use bitshelf::Values;
/// db.transaction(|tx| {
///     tx.set_values("spent:mon", &[(1, 70), (2, 20)])?;
///     tx.set_values("spent:tue", &[(1, 50), (3, 90)])?;
///     tx.set_many("pro", &[2, 3])
/// })?;
/// let view = db.snapshot()?;
/// assert_eq!(view.sum_values(Values::glob("spent:*").only("pro"))?, 110);
/// assert_eq!(view.count(Values::glob("spent:*").within(100..))?, 1);
/// # Ok::<(), bitshelf::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Values {
    /// A union of keys and globs, which only serves to list them.
    pub(crate) keys: Expr,
    pub(crate) filter: Option<Expr>,
}

/// The offsets whose totals over some keys lie in a range.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Comparison {
    /// As in [`Values`].
    pub keys: Expr,
    pub range: RangeInclusive<i128>,
}

/// How a value stands to a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    /// `<`
    Less,
    /// `<=`
    AtMost,
    /// `=`
    Equal,
    /// `!=`
    Unequal,
    /// `>=`
    AtLeast,
    /// `>`
    Greater,
}

impl Values {
    /// The totals over these keys. One that is named twice counts twice.
    pub fn keys(keys: impl IntoIterator<Item = impl Into<Key>>) -> Self {
        Self::of(Expr::any(keys.into_iter().map(Expr::key)))
    }

    /// The totals over the keys of [`Space::MAIN`] that match a [`Glob`](crate::Glob).
    pub fn glob(pattern: impl AsRef<[u8]>) -> Self {
        Self::of(Expr::any([Expr::glob(pattern)]))
    }

    /// Reads what `value(...)` takes in an expression: keys and globs, with commas between them.
    pub fn parse(text: &str) -> Result<Self> {
        crate::query::expr::parse_values(text)
    }

    pub(crate) fn of(keys: Expr) -> Self {
        Self { keys, filter: None }
    }

    /// Those of these offsets alone. A second call narrows the first.
    #[must_use]
    pub fn only(self, offsets: impl Into<Expr>) -> Self {
        let filter = Some(self.narrow(offsets.into()));
        Self { filter, ..self }
    }

    /// The same, with its keys and globs looked up in `space`.
    #[must_use]
    pub fn in_space(self, space: Space) -> Self {
        Self {
            keys: self.keys.in_space(space),
            filter: self.filter.map(|filter| filter.in_space(space)),
        }
    }

    /// The offsets whose values lie in `range`. With `..`, all that have a value. The comparison is
    /// exact even for a total that is no `i64`.
    pub fn within(&self, range: impl RangeBounds<i128>) -> Expr {
        // No total comes near the ends of an `i128`, so saturating changes no result.
        let low = match range.start_bound() {
            Bound::Included(low) => *low,
            Bound::Excluded(below) => below.saturating_add(1),
            Bound::Unbounded => i128::MIN,
        };
        let high = match range.end_bound() {
            Bound::Included(high) => *high,
            Bound::Excluded(above) => above.saturating_sub(1),
            Bound::Unbounded => i128::MAX,
        };
        let (keys, range) = (self.keys.clone(), low..=high);
        self.narrow(Expr::compare(Comparison { keys, range }))
    }

    /// The offsets whose values stand in `relation` to `number`.
    pub fn compare(&self, relation: Relation, number: i128) -> Expr {
        match relation {
            Relation::Less => self.within(..number),
            Relation::AtMost => self.within(..=number),
            Relation::Equal => self.within(number..=number),
            Relation::Unequal => self.within(..) - self.within(number..=number),
            Relation::AtLeast => self.within(number..),
            Relation::Greater => self.within((Bound::Excluded(number), Bound::Unbounded)),
        }
    }

    fn narrow(&self, offsets: Expr) -> Expr {
        self.filter
            .iter()
            .fold(offsets, |offsets, filter| offsets & filter)
    }
}

impl<K: Into<Key>> From<K> for Values {
    fn from(key: K) -> Self {
        Self::keys([key])
    }
}

impl From<&Values> for Values {
    fn from(values: &Values) -> Self {
        values.clone()
    }
}

impl FromStr for Values {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text)
    }
}
