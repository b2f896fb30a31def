//! The cards on retention.

use super::cohorts::{self, FIRST_SEEN, Layout};
use super::{Cards, Width};
use crate::{Period, Result, Retention, RetentionOptions};

/// The largest offset that has a column of its own.
pub const LAST_OFFSET: usize = 12;

pub fn options() -> RetentionOptions {
    RetentionOptions {
        periods: Some(LAST_OFFSET as u32),
        ..RetentionOptions::default()
    }
}

/// Whether anyone came back after their first period.
pub fn has_returns(retention: &Retention) -> bool {
    let mut later = retention
        .cohorts
        .iter()
        .flat_map(|cohort| &cohort.cells[1..]);
    later.any(|cell| cell.users > 0)
}

pub fn add(cards: &mut Cards, retention: Result<Retention>, by: Period) -> Result<()> {
    let noun = by.noun();
    let about = format!("Of the users first seen in a {noun}, the share active in each later one");
    let retention = match retention {
        Ok(retention) => retention,
        Err(error) => return cards.add("Retention", &about, Width::Half, Err(error)),
    };
    let layout = Layout {
        name: "Retention",
        heading: FIRST_SEEN,
        // Offset 0 is everyone, and would leave no contrast for the rest.
        offsets: &Vec::from_iter(1..retention.width()),
        by,
    };
    cards.add(
        "Retention",
        &about,
        Width::Full,
        Ok(layout.shares(&retention)),
    )?;
    let about =
        format!("The share of new users active each {noun} later, over all finished {noun}s");
    let curve = cohorts::curve(&retention, by);
    cards.add("Retention curve", &about, Width::Half, Ok(curve))
}
