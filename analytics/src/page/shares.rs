//! The cards that divide an event's users into groups, as rows of bars.

use maud::{Markup, html};

use super::text;
use crate::{Distribution, Reports, Result};

const MOST_SEGMENTS: usize = 12;
/// The first number of days in each bar of stickiness and streaks.
const BINS: [u32; 11] = [1, 2, 3, 4, 6, 8, 15, 31, 61, 121, 366];

/// A bar of `class` that takes the share `part` of `whole` of its track's width.
pub fn bar(class: &str, part: u64, whole: u64) -> Markup {
    html! { i class=(class) style=(format!("width:{:.2}%", text::share(part, whole))) {} }
}

/// Named numbers as bars, the longest of which fills the width, each followed by two texts.
pub fn bars(rows: &[(String, f64, [String; 2])]) -> Markup {
    let lengths = rows.iter().map(|(_, number, _)| number.abs());
    let longest = lengths.fold(f64::MIN_POSITIVE, f64::max);
    html! {
        table.bars {
            @for (name, number, [shown, aside]) in rows {
                @let (class, width) = (if *number < 0.0 { "gone" } else { "main" }, 100.0 * number.abs() / longest);
                tr {
                    th scope="row" { span { (name) } }
                    td.wide { div.track { i class=(class) style=(format!("width:{width:.2}%")) {} } }
                    td { (shown) }
                    td.muted { (aside) }
                }
            }
        }
    }
}

/// Bars of users, each with its share of `whole`.
fn shares(rows: impl Iterator<Item = (String, u64)>, whole: u64) -> Markup {
    let texts = |users| [text::grouped(users), text::percent(users, whole)];
    bars(&Vec::from_iter(
        rows.map(|(name, users)| (name, users as f64, texts(users))),
    ))
}

pub fn distribution(days: &Distribution) -> Markup {
    let most = days
        .rows()
        .rfind(|&(_, users)| users > 0)
        .map_or(1, |(days, _)| days);
    let ends = BINS.iter().skip(1).map(|next| next - 1).chain([u32::MAX]);
    let bins = BINS
        .into_iter()
        .zip(ends)
        .filter(|&(first, _)| first <= most);
    let rows = bins.map(|(first, last)| {
        let name = match last.min(most) {
            last if last == first => text::count(first.into(), "day"),
            last => format!("{first}–{last} days"),
        };
        (
            name,
            days.at_least(first) - days.at_least(last.saturating_add(1)),
        )
    });
    html! {
        (shares(rows, days.at_least(1)))
        @if days.is_capped() { p.about { "At least that many: earlier days are no longer kept." } }
    }
}

/// The values of a column that have the most users of an event.
pub struct Largest<'a> {
    /// Each value with its users and its reports, largest first.
    pub segments: Vec<(String, u64, Reports<'a>)>,
    left_out: usize,
}

impl<'a> Largest<'a> {
    pub fn of(reports: &Reports<'a>, event: &str, column: &str, most: usize) -> Result<Self> {
        let all = reports.split_users_of(&[event], column)?;
        let (left_out, mut segments) = (all.len().saturating_sub(most), Vec::new());
        for (name, segment) in all {
            let users = segment.distinct_users(event)?;
            let place = segments.partition_point(|(_, others, _)| *others >= users);
            segments.insert(place, (name, users, segment));
            segments.truncate(most);
        }
        Ok(Largest { segments, left_out })
    }

    pub fn note(&self) -> Markup {
        let left_out = text::count(self.left_out as u64, "smaller value");
        html! { @if self.left_out > 0 { p.about { "And " (left_out) "." } } }
    }
}

pub fn split(reports: &Reports, event: &str, column: &str) -> Result<Markup> {
    let largest = Largest::of(reports, event, column, MOST_SEGMENTS)?;
    let rows = largest
        .segments
        .iter()
        .map(|(name, users, _)| (name.clone(), *users));
    let whole = reports.distinct_users(event)?;
    Ok(html! { (shares(rows, whole)) (largest.note()) })
}
