//! Conditions on the cells of a row, as in `buy[amount>100][device!=web]`.

use std::cmp::Ordering;

use bitshelf::{Relation, RowChunk, RowMask};

use super::{Kept, amount, column};
use crate::decimal::MOST_PLACES;
use crate::{Decimal, Error, Result};

/// A row passes if it meets every condition.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Filter(pub Vec<Condition>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Condition {
    pub column: String,
    pub test: Test,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Test {
    Among(Vec<Text>),
    Outside(Vec<Text>),
    /// Passes a cell that compares with the bound in one of these ways.
    Ordered(Vec<Ordering>, String),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Text {
    /// The empty text stands for no value.
    Exact(String),
    /// Two or more pieces, with any text between them, as in `/docs/*`.
    Pieces(Vec<String>),
}

impl Text {
    fn matches(&self, text: &str) -> bool {
        match self {
            Text::Exact(exact) => exact == text,
            Text::Pieces(pieces) => !text.is_empty() && has_pieces(text, pieces).is_some(),
        }
    }

    pub fn exact(&self) -> Option<&str> {
        match self {
            Text::Exact(exact) => Some(exact),
            Text::Pieces(_) => None,
        }
    }
}

fn has_pieces(text: &str, pieces: &[String]) -> Option<()> {
    let [first, middle @ .., last] = pieces else {
        return None;
    };
    let rest = text.strip_prefix(first)?.strip_suffix(last)?;
    let after = |rest: &'_ str, piece: &String| Some(rest.find(piece)? + piece.len());
    let mut start = 0;
    for piece in middle {
        start += after(&rest[start..], piece)?;
    }
    Some(())
}

impl Condition {
    pub fn equals(column: &str, value: &str) -> Condition {
        Condition {
            column: column.to_owned(),
            test: Test::Among(vec![Text::Exact(value.to_owned())]),
        }
    }

    /// The value that it asks for, if it asks for exactly one of a property.
    pub fn only_value(&self, kept: &Kept) -> Option<&str> {
        match &self.test {
            Test::Among(texts) if texts.len() == 1 && !self.is_on_amount(kept) => texts[0].exact(),
            _ => None,
        }
    }

    /// Whether it is about an amount. Of a property and an amount with one name, `<` and `>` take the amount.
    pub fn is_on_amount(&self, kept: &Kept) -> bool {
        let is_ordered = matches!(self.test, Test::Ordered(..));
        kept.amounts.contains_key(&self.column)
            && (is_ordered || !kept.properties.contains_key(&self.column))
    }
}

impl Filter {
    /// Its columns, if it asks for exactly one value in each. Two such filters with the same columns
    /// and other values share no row.
    pub fn pinned_columns(&self, kept: &Kept) -> Option<Vec<&str>> {
        let columns = self
            .0
            .iter()
            .map(|it| it.only_value(kept).map(|_| &*it.column));
        columns.collect()
    }
}

/// A condition that is ready to run on chunks.
pub(super) enum Check {
    Property {
        stored: String,
        test: Test,
        /// The bound of an ordering, if it is a number. Texts are then compared as numbers.
        number: Option<Decimal>,
    },
    Amount {
        name: String,
        /// An amount passes if it meets any of these, or with `is_negated` none.
        comparisons: Vec<(Relation, Decimal)>,
        is_negated: bool,
    },
}

impl Check {
    pub fn new(condition: &Condition, kept: &Kept) -> Result<Check> {
        let Condition { column: name, test } = condition.clone();
        if !condition.is_on_amount(kept) {
            let number = match &test {
                Test::Ordered(_, bound) => bound.parse().ok(),
                _ => None,
            };
            let stored = column::property(&name);
            return Ok(Check::Property {
                stored,
                test,
                number,
            });
        }
        let number = |text: Option<&str>| {
            text.and_then(|text| text.parse().ok()).ok_or_else(|| {
                Error::Invalid(format!(
                    "{name:?} holds amounts, so compare it with a number"
                ))
            })
        };
        let comparisons: Result<Vec<_>> = match &test {
            Test::Among(texts) | Test::Outside(texts) => {
                let equal = |text: &Text| Ok((Relation::Equal, number(text.exact())?));
                texts.iter().map(equal).collect()
            }
            Test::Ordered(orderings, bound) => {
                let compare = |it: &Ordering| Ok((relation(*it), number(Some(bound))?));
                orderings.iter().map(compare).collect()
            }
        };
        Ok(Check::Amount {
            comparisons: comparisons?,
            is_negated: matches!(test, Test::Outside(_)),
            name,
        })
    }

    /// The stored column that a row must have.
    pub fn stored_column(&self) -> String {
        match self {
            Check::Property { stored, .. } => stored.clone(),
            Check::Amount { name, .. } => column::units(name),
        }
    }

    /// Takes the rows that fail out of `mask`.
    pub fn keep(&self, chunk: &RowChunk, mask: &mut RowMask) {
        let Some(cells) = chunk.column(&self.stored_column()) else {
            return mask.clear();
        };
        match self {
            Check::Property { test, number, .. } => {
                let values = match test {
                    Test::Among(texts) if let [Text::Exact(text)] = &texts[..] => {
                        Vec::from_iter(cells.value_of(text))
                    }
                    _ => {
                        let texts = cells.texts().zip(0..);
                        let passing = texts.filter(|(text, _)| passes(test, *number, text));
                        passing.map(|(_, value)| value).collect()
                    }
                };
                cells.keep_among(&values, mask);
            }
            Check::Amount {
                name,
                comparisons,
                is_negated,
            } => {
                let groups = amount::by_places(chunk, name, mask);
                mask.clear();
                for (places, rows) in groups {
                    let mut failing = rows.clone();
                    for (relation, number) in comparisons {
                        let (low, high) = amount::passing(*relation, *number, places).into_inner();
                        let low = i64::try_from(low.max(i64::MIN.into()));
                        let high = i64::try_from(high.min(i64::MAX.into()));
                        if let (Ok(low), Ok(high)) = (low, high) {
                            let mut passing = failing.clone();
                            cells.keep_within(low..=high, &mut passing);
                            failing -= &passing;
                        }
                    }
                    if *is_negated {
                        *mask |= &failing;
                    } else {
                        *mask |= &rows;
                        *mask -= &failing;
                    }
                }
            }
        }
    }
}

fn relation(ordering: Ordering) -> Relation {
    match ordering {
        Ordering::Less => Relation::Less,
        Ordering::Equal => Relation::Equal,
        Ordering::Greater => Relation::Greater,
    }
}

fn passes(test: &Test, number: Option<Decimal>, text: &str) -> bool {
    match (test, number) {
        (Test::Among(texts), _) => texts.iter().any(|it| it.matches(text)),
        (Test::Outside(texts), _) => !texts.iter().any(|it| it.matches(text)),
        (Test::Ordered(orderings, _), Some(bound)) => text.parse().is_ok_and(|own: Decimal| {
            let ordering = own.units_at(MOST_PLACES).cmp(&bound.units_at(MOST_PLACES));
            orderings.contains(&ordering)
        }),
        (Test::Ordered(orderings, bound), None) => {
            !text.is_empty() && orderings.contains(&text.cmp(bound))
        }
    }
}
