//! Chooses users by their totals, as in `times(purchase) >= 3 & sum(purchase, amount) > 300`.

use bitshelf::{Condition, Expr, Relation};
use jiff::civil::Date;

use super::Reports;
use super::frame::Lookback;
use super::part::Audience;
use super::selection::Selection;
use crate::calendar::Span;
use crate::store::{History, keys};
use crate::{Decimal, Error, Measure, Result};

const FUNCTIONS: [&str; 2] = ["times", "sum"];

/// An expression with conditions on totals, and the range that was asked for when it was given.
#[derive(Clone)]
pub(super) struct Conditions {
    text: String,
    from: Option<Date>,
    to: Option<Date>,
}

impl Reports<'_> {
    /// [`only_known`](Self::only_known) for the text of an expression, in which
    /// `times(EVENT) >= 3` and `sum(EVENT, COLUMN) > 300` choose users by their totals over each
    /// report's range. Give the range first. A user without the event has a total of 0. See
    /// [`Total`](crate::Total).
    pub fn matching(mut self, text: &str) -> Result<Self> {
        let (keys, has_conditions) = without_conditions(text)?;
        let checked = self.clone().only_known(keys)?;
        if !has_conditions {
            return Ok(checked);
        }
        let (text, from, to) = (text.to_owned(), self.from, self.to);
        self.conditions.push(Conditions { text, from, to });
        Ok(self)
    }

    /// Checks the syntax of a text for [`matching`](Self::matching).
    pub fn check_syntax(text: &str) -> Result<()> {
        without_conditions(text).map(drop)
    }

    /// The users whom a report on `events` counts.
    pub(super) fn audience_of(&self, events: &[&Selection]) -> Result<Audience> {
        let mut narrowed = self.clone();
        for Conditions { text, from, to } in &self.conditions {
            let whole = Reports {
                property: None,
                ..self.clone()
            }
            .from(*from)
            .to(*to);
            let mut failure = Ok(());
            let users = Expr::parse_with(text, &FUNCTIONS, |condition| {
                Ok(whole.passing(condition, events).unwrap_or_else(|error| {
                    failure = Err(error);
                    Expr::empty()
                }))
            })?;
            failure?;
            narrowed = narrowed.only(users);
        }
        Ok(narrowed.audience)
    }

    fn passing(&self, condition: Condition<'_>, reported: &[&Selection]) -> Result<Expr> {
        let (event, measure) = match (condition.function, condition.arguments.rsplit_once(',')) {
            ("times", _) => (condition.arguments, Measure::Count),
            (_, Some((event, column))) if !column.contains(']') => {
                (event, Measure::Sum(unquoted(column).into()))
            }
            _ => {
                return Err(Error::Invalid(
                    "sum takes an event and a column, as in sum(purchase, amount)".into(),
                ));
            }
        };
        let counted = self.select(unquoted(event))?;
        let measured = self.measured(&counted, &measure)?;
        let totals = measured.over(self.frame(reported, self.by, Lookback::Days(0))?.range)?;

        let number: Decimal = condition.number.parse()?;
        let (floor, exact) = number.units_at(measured.places).unwrap_or_default();
        // A number with more places than the totals lies between two of them.
        let passing = match (condition.relation, exact) {
            (Relation::Less, true) => i128::MIN..=floor - 1,
            (Relation::Less | Relation::AtMost, _) => i128::MIN..=floor,
            (Relation::AtLeast, true) => floor..=i128::MAX,
            (Relation::AtLeast | Relation::Greater, _) => floor + 1..=i128::MAX,
            (Relation::Equal | Relation::Unequal, _) => floor + i128::from(!exact)..=floor,
        };
        let (low, high) = (*passing.start(), *passing.end());
        let inside = totals.within(passing.clone());
        let outside = totals.within(..low) | totals.within(high.saturating_add(1)..);
        let (chosen, others) = match condition.relation {
            Relation::Unequal => (outside, inside),
            _ => (inside, outside),
        };
        if passing.contains(&0) == (condition.relation == Relation::Unequal) {
            return Ok(chosen);
        }
        // Those without a total pass too, and only the report's own users can matter.
        let mut everyone = Vec::new();
        for history in reported.iter().flat_map(|events| events.histories()) {
            everyone.extend(History::load(self.view, &history.event)?.cover(Span::SUPPORTED)?);
        }
        Ok(keys::union(everyone) - others)
    }
}

/// The expression with each condition standing for nobody, and whether it has any.
fn without_conditions(text: &str) -> Result<(Expr, bool)> {
    let mut has_conditions = false;
    let keys = Expr::parse_with(text, &FUNCTIONS, |_| {
        has_conditions = true;
        Ok(Expr::empty())
    })?;
    Ok((keys, has_conditions))
}

fn unquoted(text: &str) -> &str {
    let text = text.trim();
    text.strip_prefix('"')
        .and_then(|text| text.strip_suffix('"'))
        .unwrap_or(text)
}
