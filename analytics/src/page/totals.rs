//! How often and how much, for events that keep counts or sums.

use maud::{Markup, html};

use super::chart::{self, Style};
use super::series::Axis;
use super::{Cards, Width, retention, text};
use crate::{Error, Measure, Period, Reports, Result, Retention, Total};

const MOST_MEASURES: usize = 4;

/// Adds the totals of each period, and of each cohort for sums. `reports` group days by `by`.
pub fn add(cards: &mut Cards, reports: &Reports, event: &str, by: Period) -> Result<()> {
    let noun = by.noun();
    for measure in reports.measures(event)?.into_iter().take(MOST_MEASURES) {
        let (title, about) = match &measure {
            Measure::Count => (
                "Events".to_owned(),
                format!("How often it happened in each {noun}"),
            ),
            Measure::Sum(column) => (format!("Total {column}"), format!("The sum in each {noun}")),
        };
        let totals = reports.totals(event, &measure);
        // Some days of the range were loaded without it, so any total would be too low, or its
        // amounts are in several currencies.
        if matches!(
            totals,
            Err(Error::NotKept { .. } | Error::Currencies { .. })
        ) {
            continue;
        }
        cards.add(
            &title,
            &about,
            Width::Full,
            totals.map(|rows| by_period(&title, &rows, by)),
        )?;
        if measure != Measure::Count {
            let cohorts = reports
                .clone()
                .summing(measure)
                .retention(event, &retention::options());
            let title = format!("{title} by cohort");
            let about = format!(
                "The sum for the users first seen in a {noun}, in that one and each later one"
            );
            cards.add(
                &title,
                &about,
                Width::Full,
                cohorts.map(|cohorts| by_cohort(&title, &cohorts, by)),
            )?;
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

fn by_cohort(title: &str, retention: &Retention, by: Period) -> Markup {
    let hidden = retention
        .cohorts
        .len()
        .saturating_sub(retention::MOST_COHORTS);
    let shown = &retention.cohorts[hidden..];
    let Some(first) = shown.first() else {
        return html! { p.empty { "Nobody was first seen in this range." } };
    };
    let totals = shown
        .iter()
        .flat_map(|cohort| &cohort.cells)
        .filter_map(|cell| cell.total);
    let highest = totals
        .map(|total| total.to_f64())
        .fold(f64::MIN_POSITIVE, f64::max);
    html! {
        (retention::table([title, retention::FIRST_SEEN], (shown, by), 0..first.cells.len(), html! {}, |title, cohort, offset| {
            let cell = &cohort.cells[offset];
            let total = cell.total.unwrap_or(0.into());
            let detail = format!("{} from {}", text::amount(total), text::count(cell.users, "user"));
            retention::cell(title, cell.complete, total.to_f64() / highest, (text::rounded(total.to_f64()), detail))
        }))
        @if hidden > 0 { p.about { "And " (text::count(hidden as u64, "earlier cohort")) "." } }
    }
}
