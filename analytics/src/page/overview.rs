//! The headline figures of an event.

use maud::{Markup, html};

use super::text;
use crate::{Active, Period, Retention};

/// Four whole weeks, so that no weekday counts more than another.
const DAYS_AVERAGED: usize = 28;

pub fn figures(
    total: Option<u64>,
    [daily, weekly, monthly]: [&[Active]; 3],
    retention: Option<&Retention>,
    by: Period,
) -> Markup {
    let days: Vec<u64> = finished(daily).map(|day| day.users).collect();
    let mut spells = days.chunks(DAYS_AVERAGED);
    let (recent, before) = (
        spells.next(),
        spells.next().filter(|days| days.len() == DAYS_AVERAGED),
    );
    let mean = |days: &[u64]| days.iter().sum::<u64>() as f64 / days.len() as f64;
    html! {
        div.figures {
            @if let Some(total) = total {
                (figure("Users", text::grouped(total), None, "in the whole range"))
            }
            @if let Some(recent) = recent {
                @let value = match mean(recent) {
                    mean @ ..10.0 => format!("{mean:.1}"),
                    mean => text::grouped(mean.round() as u64),
                };
                @let about = format!("latest {}-day average", recent.len());
                (figure("Daily active", value, before.map(|before| (mean(before), mean(recent))), &about))
            }
            @for (name, rows, by) in [("Weekly active", weekly, Period::WEEK), ("Monthly active", monthly, Period::Month)] {
                @if let Some(last) = finished(rows).next() {
                    @let change = finished(rows).nth(1).map(|row| (row.users as f64, last.users as f64));
                    (figure(name, text::grouped(last.users), change, &text::period(last.period, by)))
                }
            }
            @if let Some((back, size)) = retention.and_then(|retention| retention.pooled(1)) {
                @let about = format!("new users, a {} later", by.noun());
                (figure("Came back", text::percent(back, size), None, &about))
            }
        }
    }
}

/// The whole periods, latest first.
fn finished(rows: &[Active]) -> impl Iterator<Item = &Active> {
    rows.iter().rev().filter(|row| row.whole)
}

/// `change` is the figure for the period before, and the present one.
fn figure(name: &str, value: String, change: Option<(f64, f64)>, about: &str) -> Markup {
    let change = change.filter(|(before, now)| *before > 0.0 && before != now);
    html! {
        div.card {
            h3 { (name) }
            strong { (value) }
            @if let Some((before, now)) = change {
                " "
                span.change.down[now < before] data-tip=(format!("The period before: {}", text::grouped(before.round() as u64))) {
                    (if now < before { "▼" } else { "▲" }) (format!(" {:.1}%", 100.0 * (now / before - 1.0).abs()))
                }
            }
            p.about { (about) }
        }
    }
}
