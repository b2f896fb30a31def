//! The retention heat map and curve.

use maud::{Markup, html};

use super::chart::{self, Column, Style};
use super::{Width, card, text};
use crate::{Cohort, Period, Result, Retention, RetentionOptions};

const OFFSETS: u32 = 12;
const MOST_COHORTS: usize = 36;

pub fn options() -> RetentionOptions {
    RetentionOptions {
        periods: Some(OFFSETS),
        ..RetentionOptions::default()
    }
}

pub fn cards(retention: Result<Retention>, by: Period) -> Result<Markup> {
    let noun = by.noun();
    let about = format!("Of the users first seen in a {noun}, the share active in each later one");
    let retention = match retention {
        Ok(retention) => retention,
        Err(error) => return card("Retention", &about, Width::Half, Err(error)),
    };
    let pooled =
        format!("The share of new users active each {noun} later, over all finished {noun}s");
    Ok(html! {
        (card("Retention", &about, Width::Full, Ok(heat_map(&retention, by)))?)
        (card("Retention curve", &pooled, Width::Half, Ok(curve(&retention, by)))?)
    })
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
    chart::columns(&columns.collect::<Vec<_>>(), Style::Curve)
}

fn of(back: u64, size: u64) -> String {
    format!(
        "{}: {} of {}",
        text::percent(back, size),
        text::grouped(back),
        text::count(size, "user")
    )
}

fn heat_map(retention: &Retention, by: Period) -> Markup {
    if retention.cohorts.is_empty() {
        return html! { p.empty { "Nobody was first seen in this range." } };
    }
    let noun = text::capitalised(by.noun());
    let hidden = retention.cohorts.len().saturating_sub(MOST_COHORTS);
    // Offset 0 is always everyone, and would leave no contrast for the rest.
    let offsets = 1..retention.width();
    let shares = |cohort: &Cohort| {
        let cells = cohort.cells.iter().skip(1);
        cells
            .map(|cell| text::share(cell.users, cohort.size))
            .fold(0.0, f64::max)
    };
    let darkest = retention.cohorts[hidden..]
        .iter()
        .map(shares)
        .fold(1.0, f64::max);
    let cell = |title: String, back: u64, size: u64, complete: bool| {
        let share = text::share(back, size);
        let (heat, unfinished) = (
            (share / darkest).min(1.0),
            if complete { "" } else { " (unfinished)" },
        );
        html! {
            td.heat.hot[heat > 0.7].partial[!complete] style=(format!("--heat:{:.0}%", 4.0 + heat * 96.0))
                data-tip=(format!("{title}{unfinished}\n{}", of(back, size))) {
                (format!("{share:.0}%"))
            }
        }
    };
    html! {
        div.scroll { table.cohorts {
            thead { tr {
                th { "First seen" } th { "Users" }
                @for offset in offsets.clone() { th { (noun) " " (offset) } }
            } }
            tr.all {
                th { "All cohorts" }
                td { (text::grouped(retention.cohorts.iter().map(|cohort| cohort.size).sum())) }
                @for offset in offsets {
                    @if let Some((back, size)) = retention.pooled(offset) {
                        (cell(format!("All cohorts, {} {offset}", by.noun()), back, size, true))
                    }
                }
            }
            @for cohort in &retention.cohorts[hidden..] {
                @let name = text::period(cohort.period, by);
                tr {
                    th { (name.trim_start_matches("Week of ")) }
                    td { (text::grouped(cohort.size)) }
                    @for (offset, found) in cohort.cells.iter().enumerate().skip(1) {
                        (cell(format!("{name}, {} {offset}", by.noun()), found.users, cohort.size, found.complete))
                    }
                }
            }
        } }
        @if hidden > 0 { p.about { "The first row includes " (text::count(hidden as u64, "earlier cohort")) "." } }
    }
}
