//! How often and how much, for events that keep counts or sums.

use std::collections::VecDeque;

use maud::Markup;

use super::chart::{self, Style};
use super::cohorts::{FIRST_SEEN, Layout, MOST_COHORTS};
use super::retention::LAST_OFFSET;
use super::series::Axis;
use super::{Cards, Width, text};
use crate::{Decimal, Error, Measure, Period, Reports, Result, RetentionOptions, Total};

const MOST_MEASURES: usize = 4;

/// Adds the totals of each period, and of each cohort for sums. `reports` group days by `by`.
pub fn add(cards: &mut Cards, reports: &Reports, event: &str, by: Period) -> Result<()> {
    let noun = by.noun();
    let mut shown = 0;
    for measure in reports.measures(event)? {
        let (title, about) = match &measure {
            Measure::Count => (
                "Events".to_owned(),
                format!("How often it happened in each {noun}"),
            ),
            Measure::Sum(column) => (format!("Total {column}"), format!("The sum in each {noun}")),
        };
        let totals = reports.totals(event, &measure);
        match &totals {
            // Some days of the range were loaded without it, or its amounts are in several currencies.
            Err(Error::NotKept { .. } | Error::Currencies { .. }) => continue,
            // Another event of the same log has these amounts.
            Ok(rows) if rows.iter().all(|row| row.total.units() == 0) => continue,
            _ if shown == MOST_MEASURES => break,
            _ => shown += 1,
        }
        let all = totals.as_ref().ok().map(|rows| {
            let units = rows.iter().map(|row| row.total.units());
            Decimal::new(units.sum(), rows[0].total.places())
        });
        let chart = totals.map(|rows| by_period(&title, &rows, by));
        cards.add(&title, &about, Width::Full, chart)?;
        if let (Measure::Sum(_), Some(all)) = (&measure, all) {
            let title = format!("{title} by cohort");
            let about = format!(
                "The sum for the users first seen in a {noun}, in that one and each later one"
            );
            let table = by_cohort(&reports.clone().summing(measure), event, &title, by, all);
            cards.add(&title, &about, Width::Full, table)?;
        }
    }
    Ok(())
}

fn by_period(title: &str, rows: &[Total], by: Period) -> Markup {
    let axis = Axis::new(by, rows, |row| row.period);
    let columns = rows.iter().map(|row| {
        let tip = format!(
            "{} from {}",
            text::amount(row.total),
            text::count(row.users, "user")
        );
        axis.column(
            (row.period, row.whole),
            &tip,
            vec![("new", row.total.to_f64())],
        )
    });
    chart::columns(title, &columns.collect::<Vec<_>>(), Style::Bars)
}

fn by_cohort(
    reports: &Reports,
    event: &str,
    name: &str,
    by: Period,
    all: Decimal,
) -> Result<Markup> {
    let mut rows = VecDeque::new();
    reports.for_each_cohort(event, &RetentionOptions::default(), |mut cohort| {
        let later = cohort
            .cells
            .drain(cohort.cells.len().min(LAST_OFFSET + 1)..);
        let later = (later.filter_map(|cell| cell.total).map(Decimal::units)).reduce(|a, b| a + b);
        cohort.cells.shrink_to_fit();
        rows.push_back((cohort, later));
        if rows.len() > MOST_COHORTS {
            rows.pop_front();
        }
        Ok::<_, Error>(())
    })?;
    let (cohorts, later): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
    let layout = Layout {
        offsets: &Vec::from_iter(0..cohorts.first().map_or(0, |it| it.cells.len())),
        heading: FIRST_SEEN,
        name,
        by,
    };
    Ok(layout.sums_that_add_up(&cohorts, &later, all))
}
