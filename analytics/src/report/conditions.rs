//! Chooses users by their totals, as in `times(purchase) >= 3 & sum(purchase, amount) > 300`.

use bitshelf::{Condition, Expr, Relation};
use jiff::civil::Date;

use super::frame::Lookback;
use super::part::Audience;
use super::selection::Selection;
use super::{Reports, Shards};
use crate::calendar::Span;
use crate::store::keys;
use crate::store::rows::amount;
use crate::{Decimal, Error, Measure, Result};

const FUNCTIONS: [&str; 2] = ["times", "sum"];
/// So many conditions' users are kept for later reports.
const MOST_REMEMBERED: usize = 8;

/// A condition on totals, with all that its users depend on.
#[derive(PartialEq)]
pub(super) struct Asked {
    event: String,
    measure: Measure,
    relation: Relation,
    number: Decimal,
    range: Span,
    shards: Option<Shards>,
}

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
        let asked = Asked {
            event: unquoted(event).to_owned(),
            range: self.frame(reported, self.by, Lookback::Days(0))?.range,
            number: condition.number.parse()?,
            relation: condition.relation,
            shards: self.shards,
            measure,
        };
        // Those without a total have 0. If that passes, the users who fail are the ones to find.
        let passes_zero = amount::passing(asked.relation, asked.number, 0).contains(&0)
            != (asked.relation == Relation::Unequal);
        let found = self.unlike_zero(asked)?;
        if !passes_zero {
            return Ok(found);
        }
        // Only the report's own users can matter.
        let mut everyone = Vec::new();
        for (events, shard) in reported
            .iter()
            .flat_map(|it| it.shards().map(move |shard| (it, shard)))
        {
            for history in &events.in_shard(shard).0 {
                let users = keys::union(history.unnarrowed_cover(Span::SUPPORTED)?);
                everyone.push(self.whole_offsets(shard.as_deref(), users)?);
            }
        }
        Ok(keys::union(everyone) - found)
    }

    /// The users who pass a condition that a total of 0 fails, or who fail one that it passes.
    fn unlike_zero(&self, asked: Asked) -> Result<Expr> {
        let remembered = &self.shared.conditions;
        if let Some((_, users)) = remembered.lock().iter().find(|it| it.0 == asked) {
            return Ok(users.clone());
        }
        let (counted, mut found) = (self.select(&asked.event)?, Vec::new());
        for shard in counted.shards() {
            let measured = self.measured(&counted, counted.in_shard(shard), &asked.measure)?;
            let totals = measured.over(asked.range)?;
            let passing = amount::passing(asked.relation, asked.number, measured.places);
            let users = match passing.contains(&0) {
                true => {
                    totals.within(..*passing.start())
                        | totals.within(passing.end().saturating_add(1)..)
                }
                false => totals.within(passing),
            };
            found.push(self.whole_offsets(shard.as_deref(), users)?);
        }
        let (users, mut remembered) = (keys::union(found), remembered.lock());
        remembered.truncate(MOST_REMEMBERED - 1);
        remembered.push_front((asked, users.clone()));
        Ok(users)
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
