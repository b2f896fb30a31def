//! The cards of one event.

use jiff::civil::Date;
use maud::{Markup, html};

use super::chart::{self, Bar, Column, Style};
use super::{Page, Width, card, overview, retention, text};
use crate::{Active, Distribution, Lifecycle, Period, Reports, Result};

/// Charts show the latest periods, as many as a reader can still point at.
const MOST_POINTS: usize = 731;
const MOST_BARS: usize = 120;
const MOST_SEGMENTS: usize = 12;
/// The first number of days in each bar of stickiness and streaks.
const BINS: [u32; 11] = [1, 2, 3, 4, 6, 8, 15, 31, 61, 121, 366];

pub fn panel(page: &Page, reports: &Reports, event: &str) -> Result<Markup> {
    let (first, last) = reports.range(&[event])?;
    let by = page
        .period
        .unwrap_or(match last.duration_since(first).as_hours() / 24 {
            ..35 => Period::Day,
            35..200 => page.week,
            _ => Period::Month,
        });
    let active = |by| reports.clone().by(by).active(event);
    let (daily, weekly, monthly) = (
        active(Period::Day),
        active(page.week),
        active(Period::Month),
    );
    let periodic = reports.clone().by(by);
    let cohorts = periodic.retention(event, &retention::options());
    let total = reports.distinct_users(event).ok();
    let series = [&daily, &weekly, &monthly].map(|rows| rows.as_deref().unwrap_or_default());
    let figures = overview::figures(total, series, cohorts.as_ref().ok(), by);

    let noun = by.noun();
    let mut cards = vec![
        actives("Daily active users", daily, Period::Day)?,
        actives("Weekly active users", weekly, page.week)?,
        actives("Monthly active users", monthly, Period::Month)?,
        retention::cards(cohorts, by)?,
        card(
            "Lifecycle",
            &format!("Where each {noun}’s users came from, and how many stayed away"),
            Width::Half,
            periodic
                .lifecycle(event)
                .map(|rows| lifecycle(latest(&rows, MOST_BARS), by)),
        )?,
        card(
            "Stickiness",
            "Users by the number of days on which they were active",
            Width::Half,
            reports.stickiness(event).map(|days| distribution(&days)),
        )?,
        card(
            "Streaks",
            "Users by their longest run of consecutive days",
            Width::Half,
            reports.streaks(event).map(|days| distribution(&days)),
        )?,
    ];
    for column in &page.split {
        let about = "Users who were seen with each value; one user may have several";
        cards.push(card(
            &format!("By {column}"),
            about,
            Width::Full,
            split(reports, event, column),
        )?);
    }
    Ok(html! { (figures) div.cards { @for card in cards { (card) } } })
}

fn latest<T>(rows: &[T], most: usize) -> &[T] {
    &rows[rows.len().saturating_sub(most)..]
}

/// A column for a period, on an axis from the first to the second of `axis`.
fn column(
    by: Period,
    axis: (Date, Date),
    (period, whole): (Date, bool),
    tip: String,
    values: Vec<(&'static str, f64)>,
) -> Column {
    let partial = if whole { "" } else { " (partial)" };
    Column {
        label: text::tick(period, by, axis),
        tip: format!("{}{partial}\n{tip}", text::period(period, by)),
        partial: !whole,
        values,
    }
}

fn actives(title: &str, rows: Result<Vec<Active>>, by: Period) -> Result<Markup> {
    let (style, width, most) = match by {
        Period::Day => (Style::Line, Width::Full, MOST_POINTS),
        _ => (Style::Bars, Width::Half, MOST_BARS),
    };
    let about = match &rows {
        Ok(rows) if rows.len() > most => {
            format!("Distinct users in each of the last {most} {}s", by.noun())
        }
        _ => format!("Distinct users in each {}", by.noun()),
    };
    let chart = rows.map(|rows| {
        let rows = latest(&rows, most);
        let axis = (rows[0].period, rows[rows.len() - 1].period);
        let columns = rows.iter().map(|row| {
            let values = vec![("main", row.users as f64)];
            column(
                by,
                axis,
                (row.period, row.whole),
                text::count(row.users, "user"),
                values,
            )
        });
        chart::columns(&columns.collect::<Vec<_>>(), style)
    });
    card(title, &about, width, chart)
}

fn lifecycle(rows: &[Lifecycle], by: Period) -> Markup {
    let stages = [
        ("main", "Returning"),
        ("back", "Resurrected"),
        ("new", "New"),
        ("gone", "Dormant"),
    ];
    let axis = (rows[0].period, rows[rows.len() - 1].period);
    let columns = rows.iter().map(|row| {
        let users = stages
            .iter()
            .zip([row.returning, row.resurrected, row.new, row.dormant]);
        let lines = users
            .clone()
            .map(|((_, name), users)| format!("{name}: {}", text::grouped(users)));
        let sign = |class| if class == "gone" { -1.0 } else { 1.0 };
        let values = users.map(|(&(class, _), users)| (class, sign(class) * users as f64));
        column(
            by,
            axis,
            (row.period, row.whole),
            lines.collect::<Vec<_>>().join("\n"),
            values.collect(),
        )
    });
    html! { (chart::legend(&stages)) (chart::columns(&columns.collect::<Vec<_>>(), Style::Bars)) }
}

fn distribution(days: &Distribution) -> Markup {
    let most = days
        .rows()
        .rfind(|&(_, users)| users > 0)
        .map_or(1, |(days, _)| days);
    let ends = BINS.iter().skip(1).map(|next| next - 1).chain([u32::MAX]);
    let bins = BINS
        .into_iter()
        .zip(ends)
        .filter(|&(first, _)| first <= most);
    let bars = bins.map(|(first, last)| Bar {
        label: match last.min(most) {
            last if last == first => text::count(first.into(), "day"),
            last => format!("{first}–{last} days"),
        },
        value: days.at_least(first) - days.at_least(last.saturating_add(1)),
        sure: None,
    });
    let bars: Vec<Bar> = bars.collect();
    let longest = bars.iter().map(|bar| bar.value).max().unwrap_or(0);
    chart::bars(&bars, longest, days.at_least(1))
}

fn split(reports: &Reports, event: &str, column: &str) -> Result<Markup> {
    let mut bars = Vec::new();
    for (label, segment) in reports.split(column)? {
        bars.push(Bar {
            label,
            value: segment.distinct_users(event)?,
            sure: None,
        });
    }
    bars.sort_by_key(|bar| std::cmp::Reverse(bar.value));
    let hidden = bars.len().saturating_sub(MOST_SEGMENTS);
    bars.truncate(MOST_SEGMENTS);
    Ok(html! {
        (chart::bars(&bars, bars[0].value, reports.distinct_users(event)?))
        @if hidden > 0 { p.about { "And " (text::count(hidden as u64, "smaller value")) "." } }
    })
}
