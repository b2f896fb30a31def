//! A row as it is counted, before the cells that do not add up over shards are worked out.

use serde::{Deserialize, Serialize};

use super::{Cell, Report, Request};
use crate::{Comparison, Confidence, Conversion, Durations, Error, Means, Result, Sample};

/// The counts and sums of a row, among the cells that name it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Counted {
    pub cells: Vec<Cell>,
    pub spread: Option<Box<Spread>>,
}

/// How a row's users are distributed, for its median or its interval.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Spread {
    Durations(Durations),
    /// The control's, then the variant's.
    Samples([Sample; 2]),
}

impl From<Vec<Cell>> for Counted {
    fn from(cells: Vec<Cell>) -> Counted {
        let spread = None;
        Counted { cells, spread }
    }
}

impl Spread {
    /// Adds the spread of other users. It is unknown if either is.
    pub fn with(self, other: &Spread) -> Option<Spread> {
        match (self, other) {
            (Spread::Durations(mut own), Spread::Durations(other)) => {
                own += other;
                Some(Spread::Durations(own))
            }
            (Spread::Samples(mut own), Spread::Samples(other)) => {
                own[0] += other[0];
                own[1] += other[1];
                Some(Spread::Samples(own))
            }
            _ => None,
        }
    }
}

impl Request {
    /// The table's row for one that was counted over all users, unless it is left out.
    pub(super) fn finish(&self, segment: Option<&str>, row: Counted) -> Result<Option<Vec<Cell>>> {
        let (mut cells, spread) = (row.cells, row.spread.map(|spread| *spread));
        let too_few = |problem: &str| match segment {
            Some(_) => Ok(None),
            None => Err(Error::Invalid(problem.into())),
        };
        match (&self.report, spread) {
            (Report::Retention { options, .. }, _) => match cells[..] {
                [_, Cell::Integer(0), ..] => return Ok(None),
                [_, Cell::Integer(size), .., Cell::Amount(total)] if options.cumulative => {
                    cells.push(Cell::Share(total.to_f64() / size as f64));
                }
                _ => {}
            },
            (Report::Funnel { trend, .. }, Some(Spread::Durations(durations))) => {
                let median = cells.len() - 1 - usize::from(*trend);
                cells[median] = (durations.median_seconds()).map_or(Cell::Empty, Cell::Seconds);
            }
            (Report::Compare { confidence, .. }, _) => {
                let Some(rates) = comparison(&cells) else {
                    return too_few("in one of the groups, nobody could have converted");
                };
                let ends = rates.interval(*confidence);
                cells.splice(
                    4..4,
                    interval(rates.difference(), ends, *confidence, "newcombe"),
                );
            }
            (Report::CompareMeans { confidence, .. }, Some(Spread::Samples(samples))) => {
                let Some(means) = Means::of(samples) else {
                    return too_few("one of the groups has fewer than two users");
                };
                let ends = means.interval(*confidence);
                cells.extend(interval(means.difference(), ends, *confidence, "welch"));
                cells.extend(samples.map(|sample| Cell::Share(sample.mean)));
            }
            _ => {}
        }
        cells.splice(..0, segment.map(Cell::from));
        Ok(Some(cells))
    }
}

/// The comparison whose four counts start a row, if both groups have users.
fn comparison(counts: &[Cell]) -> Option<Comparison> {
    let group = |at: usize| {
        let (users, converted) = counts[at].integer().zip(counts[at + 1].integer())?;
        Some(Conversion { users, converted })
    };
    Comparison::of([group(0)?, group(2)?])
}

fn interval(
    difference: f64,
    (low, high): (f64, f64),
    level: Confidence,
    method: &str,
) -> [Cell; 5] {
    let [difference, low, high] = [difference, low, high].map(Cell::Share);
    [difference, low, high, (level as u32).into(), method.into()]
}
