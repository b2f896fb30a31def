//! Expressions: what to compute, before any key is looked up.

mod condition;
mod encoding;
mod parse;
mod sequence;

use std::ops::{BitAnd, BitOr, BitXor, RangeBounds, Sub};
use std::str::FromStr;
use std::sync::Arc;

use crate::base::bounds;
pub use condition::Condition;
pub use parse::parse_values;
pub use sequence::Spellings;

use super::computed::Computed;
use super::values::Comparison;
use crate::bitmap::page::Operator;
use crate::{Error, Glob, Key, Result, Space};

/// Evaluating recurses, so depth is bounded. Chains such as `a | b | c` stay flat.
pub(crate) const MAX_DEPTH: u32 = 128;

/// A set of offsets, described in terms of keys. A missing key is the empty set.
///
/// Calls that take an expression also take a key, so a string passed to them is a key's name. To
/// have it read as an expression, use [`Expr::parse`].
///
/// ```
/// # let dir = tempfile::tempdir().unwrap();
/// # let db = bitshelf::Db::open(&dir)?;
/// use bitshelf::Expr;
/// db.set_many("mon", &[1, 2, 3])?;
/// db.set_many("tue", &[2, 3, 4])?;
/// db.set("banned", 3)?;
///
/// assert_eq!(db.count(Expr::all(["mon", "tue"]) - "banned")?, 1);
/// assert_eq!(db.count(Expr::parse("(mon | tue) - banned")?)?, 3);
/// # Ok::<(), bitshelf::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Expr {
    pub(crate) kind: Kind,
    depth: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Key(Key),
    Glob(Space, Glob),
    /// The first and last offset.
    Range(u64, u64),
    /// Shared, since every call that is given `&Expr` clones it.
    Combine(Operator, Arc<Vec<Expr>>),
    Compare(Arc<Comparison>),
    Computed(Computed),
    /// Stands for an expression past [`MAX_DEPTH`], so that building one cannot fail and dropping
    /// one cannot overflow the stack. Using it is an error.
    TooDeep,
}

impl Expr {
    /// Reads an expression from text.
    ///
    /// It is made of keys, parentheses and, from tightest to loosest, ` - `, `&`, `^` and `|`.
    /// Difference needs spaces around it, since keys contain dashes. Double quotes hold any other
    /// key, with `\"` and `\\` inside. `any(...)`, `all(...)`, `atleast(N, ...)` and
    /// `exactly(N, ...)` take expressions and globs; `range(A..B)` is the offsets from A up to B.
    /// `value(KEY) >= 100` is the offsets with such a [value](crate::Values), or such a total over the
    /// keys of a glob; it also takes `<`, `<=`, `=`, `!=` and `>`.
    /// Quoted text is plain in a glob, as in `any("Order Completed:"*)`.
    /// Nesting is limited to 128 levels.
    ///
    /// ```
    /// use bitshelf::Expr;
    /// let parsed = Expr::parse(r#"all(login:2025-01-0[1-7]) - "on leave""#)?;
    /// assert_eq!(parsed, Expr::all([Expr::glob("login:2025-01-0[1-7]")]) - "on leave");
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn parse(text: &str) -> Result<Self> {
        parse::parse(text)
    }

    /// Like [`parse`](Self::parse), for one argument of a function, which may be a glob.
    ///
    /// ```
    /// use bitshelf::Expr;
    /// assert_eq!(Expr::parse_input(r#""on leave:"*"#)?, Expr::glob("on leave:*"));
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn parse_input(text: &str) -> Result<Self> {
        parse::parse_input(text)
    }

    /// The text that names exactly this key in an expression, whatever its bytes. In Rust,
    /// [`Expr::key`] needs no text at all.
    ///
    /// ```
    /// use bitshelf::Expr;
    /// let text = format!("{} - hidden", Expr::quote(b"tag:\"a & b\"\xff"));
    /// assert_eq!(Expr::parse(&text)?, Expr::key(b"tag:\"a & b\"\xff") - "hidden");
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn quote(name: impl AsRef<[u8]>) -> String {
        parse::quote(name.as_ref())
    }

    /// Like [`parse`](Self::parse), with further `functions` that are compared with a number.
    /// `evaluate` says what each such [`Condition`] stands for.
    ///
    /// ```
    /// use bitshelf::{Expr, Values};
    /// let parsed = Expr::parse_with("pro & Age(years) < 30", &["age"], |condition| {
    ///     let ages = Values::from(format!("age in {}", condition.arguments));
    ///     Ok(ages.compare(condition.relation, condition.number.parse().unwrap()))
    /// })?;
    /// assert_eq!(parsed, Expr::parse(r#"pro & value("age in years") < 30"#)?);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn parse_with(
        text: &str,
        functions: &[&str],
        mut evaluate: impl FnMut(Condition<'_>) -> Result<Self>,
    ) -> Result<Self> {
        let (names, evaluate) = (functions, &mut evaluate);
        parse::parse_with(text, condition::Functions { names, evaluate })
    }

    /// The offsets of one key.
    pub fn key(key: impl Into<Key>) -> Self {
        Self::leaf(Kind::Key(key.into()))
    }

    /// The keys of [`Space::MAIN`] that match a [`Glob`].
    ///
    /// Given to a function such as [`all`](Self::all), each match is an input of its own, and no
    /// match is like one missing key. Anywhere else it is their union.
    ///
    /// A pattern without `*`, `?` or `[^...]` names its keys, whether or not they exist, so a
    /// missing day makes an intersection empty. `{1..7}`, `{01..12}` and `{2025-01-28..2025-02-03}`
    /// stand for each number or date from the first to the last.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// use bitshelf::Expr;
    /// db.set("day:1", 7)?;
    /// db.set("day:3", 7)?;
    /// assert_eq!(db.count(Expr::all([Expr::glob("day:*")]))?, 1);
    /// assert_eq!(db.count(Expr::all([Expr::glob("day:{1..3}")]))?, 0);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn glob(pattern: impl AsRef<[u8]>) -> Self {
        Self::leaf(Kind::Glob(Space::MAIN, Glob::new(pattern)))
    }

    /// Every offset in a range. `Expr::range(..n) - key` is the complement within it.
    ///
    /// A range that is only a mask, as in `key & Expr::range(a..)`, may be of any size. Those whose
    /// offsets can reach the result are limited to 2³⁶ in all.
    pub fn range(range: impl RangeBounds<u64>) -> Self {
        bounds(range).map_or_else(Self::empty, |(first, last)| {
            Self::leaf(Kind::Range(first, last))
        })
    }

    /// The offsets in any input: their union.
    pub fn any(inputs: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        Self::combine(Operator::Any, inputs)
    }

    /// The offsets in every input: their intersection. With no input, it is empty.
    pub fn all(inputs: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        Self::combine(Operator::All, inputs)
    }

    /// The offsets in an odd number of inputs: their XOR.
    pub fn odd(inputs: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        Self::combine(Operator::Odd, inputs)
    }

    /// The offsets in `n` inputs or more. Using it with an `n` of 0 is an error.
    pub fn at_least(n: usize, inputs: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        let min = n.try_into().unwrap_or(u32::MAX);
        Self::combine(Operator::Between { min, max: u32::MAX }, inputs)
    }

    /// The offsets in exactly `n` inputs. Using it with an `n` of 0 is an error.
    pub fn exactly(n: usize, inputs: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        let n = n.try_into().unwrap_or(u32::MAX);
        Self::combine(Operator::Between { min: n, max: n }, inputs)
    }

    /// The same expression, with its keys and globs looked up in `space`.
    ///
    /// ```
    /// use bitshelf::{Expr, Key, Space};
    /// assert_eq!(Expr::parse("seen")?.in_space(Space(3)), Expr::key(Key::in_space(Space(3), "seen")));
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    #[must_use]
    pub fn in_space(self, space: Space) -> Self {
        let kind = match self.kind {
            Kind::Key(key) => Kind::Key(Key::in_space(space, key.name())),
            Kind::Glob(_, glob) => Kind::Glob(space, glob),
            Kind::Combine(operator, inputs) => Kind::Combine(
                operator,
                Arc::new(
                    inputs
                        .iter()
                        .map(|input| input.clone().in_space(space))
                        .collect(),
                ),
            ),
            Kind::Compare(comparison) => {
                let (keys, range) = (
                    comparison.keys.clone().in_space(space),
                    comparison.range.clone(),
                );
                Kind::Compare(Arc::new(Comparison { keys, range }))
            }
            other => other,
        };
        Self { kind, ..self }
    }

    /// Its keys, globs and ranges, from left to right.
    pub(crate) fn leaves(&self) -> impl Iterator<Item = &Kind> {
        let mut pending = vec![self];
        std::iter::from_fn(move || {
            loop {
                match &pending.pop()?.kind {
                    Kind::Combine(_, inputs) => pending.extend(inputs.iter().rev()),
                    Kind::Compare(comparison) => pending.push(&comparison.keys),
                    leaf => return Some(leaf),
                }
            }
        })
    }

    /// No offsets.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// db.set("seen", 7)?;
    /// assert_eq!(db.store("seen", bitshelf::Expr::empty())?, 0);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn empty() -> Self {
        Self::leaf(Kind::Combine(Operator::Any, Arc::default()))
    }

    pub(crate) fn combine(
        operator: Operator,
        inputs: impl IntoIterator<Item = impl Into<Self>>,
    ) -> Self {
        let inputs: Vec<Self> = inputs.into_iter().map(Into::into).collect();
        let depth = inputs
            .iter()
            .map(|input| input.depth + 1)
            .max()
            .unwrap_or(0);
        Self::at_depth(Kind::Combine(operator, Arc::new(inputs)), depth)
    }

    pub(crate) fn compare(comparison: Comparison) -> Self {
        let depth = comparison.keys.depth + 1;
        Self::at_depth(Kind::Compare(Arc::new(comparison)), depth)
    }

    /// Whether the log can hold it, which takes inputs that replay will find again.
    pub(crate) fn can_be_logged(&self) -> bool {
        !self.leaves().any(|leaf| matches!(leaf, Kind::Computed(_)))
    }

    pub(crate) fn is_name(&self) -> bool {
        matches!(self.kind, Kind::Key(_) | Kind::Glob(..))
    }

    /// This as one side of an operator, among whose inputs each key of a glob would count as one.
    #[inline]
    pub(crate) fn into_operand(self) -> Self {
        match self.kind {
            Kind::Glob(..) => Self::any([self]),
            _ => self,
        }
    }

    pub(crate) fn leaf(kind: Kind) -> Self {
        Self { kind, depth: 0 }
    }

    fn at_depth(kind: Kind, depth: u32) -> Self {
        match depth {
            ..=MAX_DEPTH => Self { kind, depth },
            _ => Self {
                kind: Kind::TooDeep,
                depth: MAX_DEPTH,
            },
        }
    }

    /// `self` and `right` under `operator`, joining a chain of the same operator.
    fn join(self, operator: Operator, right: Self) -> Self {
        let right = right.into_operand();
        match self.kind {
            Kind::Combine(own, mut inputs) if own == operator && !inputs.is_empty() => {
                let depth = self.depth.max(right.depth + 1);
                Arc::make_mut(&mut inputs).push(right);
                Self::at_depth(Kind::Combine(operator, inputs), depth)
            }
            _ => Self::combine(operator, [self.into_operand(), right]),
        }
    }
}

impl<K: Into<Key>> From<K> for Expr {
    fn from(key: K) -> Self {
        Self::key(key)
    }
}

impl From<&Expr> for Expr {
    fn from(expr: &Expr) -> Self {
        expr.clone()
    }
}

impl FromStr for Expr {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text)
    }
}

macro_rules! operator {
    ($name:ident, $method:ident, $operator:ident) => {
        impl<T: Into<Expr>> $name<T> for Expr {
            type Output = Self;

            fn $method(self, right: T) -> Self {
                self.join(Operator::$operator, right.into())
            }
        }
    };
}

operator!(BitAnd, bitand, All);
operator!(BitOr, bitor, Any);
operator!(BitXor, bitxor, Odd);
operator!(Sub, sub, Minus);
