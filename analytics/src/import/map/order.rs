//! Settles whether days or months come first, from all the dates of an import.

use crate::calendar::Day;
use crate::id::Reason;
use crate::{DateOrder, Error, Result};

/// For each kind of date that bears on the order, where the first one stands.
#[derive(Default)]
pub struct Evidence(pub [Option<String>; 3]);

/// Positions in [`Evidence`].
const ONLY_DAY_FIRST: usize = 0;
const ONLY_MONTH_FIRST: usize = 1;
const EITHER: usize = 2;

/// The date under each order that is still possible, and its position in [`Evidence`] if it has one.
#[inline]
pub fn readings(
    days: [Option<Day>; 2],
    given: Option<DateOrder>,
) -> Result<([Day; 2], Option<usize>), Reason> {
    if let [Some(a), Some(b)] = days
        && a == b
    {
        return Ok(([a, b], None));
    }
    let Some(order) = given else {
        return Ok(match days {
            [Some(a), Some(b)] => ([a, b], Some(EITHER)),
            [Some(day), None] => ([day; 2], Some(ONLY_DAY_FIRST)),
            [None, day] => ([day.ok_or("is not a date")?; 2], Some(ONLY_MONTH_FIRST)),
        });
    };
    let day = days[order as usize].ok_or(match order {
        DateOrder::DayFirst => "is not a date when the day comes first",
        DateOrder::MonthFirst => "is not a date when the month comes first",
    })?;
    Ok(([day; 2], None))
}

impl Evidence {
    /// Adds what later rows showed.
    pub fn merge(&mut self, later: Evidence) -> Result<()> {
        for (known, later) in self.0.iter_mut().zip(later.0) {
            *known = known.take().or(later);
        }
        match &self.0 {
            [Some(day_first), Some(month_first), _] => Err(Error::DateOrder(format!(
                "the day comes first in {day_first}, but the month in {month_first}"
            ))),
            _ => Ok(()),
        }
    }

    pub fn order(&self) -> Option<DateOrder> {
        match &self.0 {
            [Some(_), ..] => Some(DateOrder::DayFirst),
            [_, Some(_), _] => Some(DateOrder::MonthFirst),
            _ => None,
        }
    }

    /// Whether some date could be read in both orders.
    pub fn has_ambiguous(&self) -> bool {
        self.0[EITHER].is_some()
    }

    /// Fails if the order matters and no date has shown it.
    pub fn check_settled(&self) -> Result<()> {
        match &self.0 {
            [None, None, Some(either)] => Err(Error::DateOrder(format!(
                "the day and the month could be either way round in {either}, and in all other dates"
            ))),
            _ => Ok(()),
        }
    }
}
