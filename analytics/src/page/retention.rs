//! The retention heat map and curve.

use maud::{Markup, html};

use super::chart::{self, Column, Style};
use super::{Cards, Width, text};
use crate::{Cohort, Period, Result, Retention, RetentionOptions};

pub const OFFSETS: u32 = 12;
pub const FIRST_SEEN: &str = "First seen";
pub const MOST_COHORTS: usize = 36;
/// The darkest of the shades in `page.css`, each of which has a text colour that reads on it.
const DARKEST: f64 = 7.0;

pub fn options() -> RetentionOptions {
    RetentionOptions {
        periods: Some(OFFSETS),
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
    cards.add(
        "Retention",
        &about,
        Width::Full,
        Ok(heat_map(&retention, by, FIRST_SEEN, 1)),
    )?;
    let about =
        format!("The share of new users active each {noun} later, over all finished {noun}s");
    cards.add(
        "Retention curve",
        &about,
        Width::Half,
        Ok(curve(&retention, by)),
    )
}

fn curve(retention: &Retention, by: Period) -> Markup {
    let noun = text::capitalised(by.noun());
    let columns = (0..retention.width()).map_while(|offset| {
        let (back, size) = retention.pooled(offset)?;
        Some(Column {
            label: offset.to_string(),
            tip: format!("{noun} {offset}\n{}", of(back, size)),
            partial: false,
            values: vec![("main", text::share(back, size))],
        })
    });
    chart::columns(
        "Retention curve",
        &columns.collect::<Vec<_>>(),
        Style::Curve,
    )
}

fn of(back: u64, size: u64) -> String {
    format!(
        "{}: {} of {}",
        text::percent(back, size),
        text::grouped(back),
        text::count(size, "user")
    )
}

/// A cell of a table of cohorts, whose `heat` is between 0 and 1.
pub fn cell(title: &str, complete: bool, heat: f64, (shown, detail): (String, String)) -> Markup {
    let (class, unfinished) = match complete {
        true => (
            format!("heat h{}", (heat.clamp(0.0, 1.0) * DARKEST).round()),
            "",
        ),
        false => ("heat partial".into(), " (unfinished)"),
    };
    html! { td class=(class) data-tip=(format!("{title}{unfinished}\n{detail}")) { (shown) } }
}

/// A table with a row for each of `cohorts`, after `first_row`, and a column for each of `offsets`.
pub fn table(
    [name, heading]: [&str; 2],
    (cohorts, by): (&[Cohort], Period),
    offsets: std::ops::Range<usize>,
    first_row: Markup,
    cell: impl Fn(&str, &Cohort, usize) -> Markup,
) -> Markup {
    html! {
        div.scroll { table.cohorts role="grid" aria-label=(name) {
            thead { tr {
                th scope="col" { (heading) } th scope="col" { "Users" }
                @for offset in offsets.clone() { th scope="col" { (text::capitalised(by.noun())) " " (offset) } }
            } }
            (first_row)
            @for cohort in cohorts {
                @let name = text::period(cohort.period, by);
                tr {
                    th scope="row" { (name.trim_start_matches("Week of ")) }
                    td { (text::grouped(cohort.size)) }
                    @for offset in offsets.start..cohort.cells.len() {
                        (cell(&format!("{name}, {} {offset}", by.noun()), cohort, offset))
                    }
                }
            }
        } }
    }
}

/// Offset 0 is often everyone, and would then leave no contrast for the rest.
pub fn heat_map(retention: &Retention, by: Period, heading: &str, first_offset: usize) -> Markup {
    let hidden = retention.cohorts.len().saturating_sub(MOST_COHORTS);
    let shown = &retention.cohorts[hidden..];
    let offsets = first_offset..retention.width();
    let shares = shown.iter().flat_map(|cohort| {
        let cells = cohort.cells[first_offset..].iter();
        cells.map(|cell| text::share(cell.users, cohort.size))
    });
    let highest = shares.fold(1.0, f64::max);
    let share_cell = |title: &str, back: u64, size: u64, complete: bool| {
        let share = text::share(back, size);
        cell(
            title,
            complete,
            share / highest,
            (format!("{share:.0}%"), of(back, size)),
        )
    };
    let pooled = html! {
        tr.all {
            th scope="row" { "All cohorts" }
            td { (text::grouped(retention.cohorts.iter().map(|cohort| cohort.size).sum())) }
            @for offset in offsets.clone() {
                @if let Some((back, size)) = retention.pooled(offset) {
                    (share_cell(&format!("All cohorts, {} {offset}", by.noun()), back, size, true))
                }
            }
        }
    };
    html! {
        (table(["Retention", heading], (shown, by), offsets, pooled, |title, cohort, offset| {
            let found = &cohort.cells[offset];
            share_cell(title, found.users, cohort.size, found.complete)
        }))
        @if hidden > 0 { p.about { "The first row includes " (text::count(hidden as u64, "earlier cohort")) "." } }
    }
}
