//! The cards that show a number for each period of the whole range.

use jiff::civil::Date;
use maud::{Markup, html};

use super::chart::{self, Column, Style};
use super::{Cards, Width, text};
use crate::{Active, Lifecycle, Period, Result};

/// The horizontal axis of a chart by period.
#[derive(Clone, Copy)]
pub struct Axis {
    by: Period,
    ends: (Date, Date),
}

impl Axis {
    pub fn new<T>(by: Period, rows: &[T], period: impl Fn(&T) -> Date) -> Axis {
        let ends = (period(&rows[0]), period(&rows[rows.len() - 1]));
        Axis { by, ends }
    }

    pub fn column(
        self,
        (period, whole): (Date, bool),
        tip: &str,
        values: Vec<(&'static str, f64)>,
    ) -> Column {
        let partial = if whole { "" } else { " (partial)" };
        Column {
            label: text::tick(period, self.by, self.ends),
            tip: format!("{}{partial}\n{tip}", text::period(period, self.by)),
            partial: !whole,
            values,
        }
    }
}

pub fn actives(cards: &mut Cards, rows: Result<Vec<Active>>, by: Period) -> Result<()> {
    let (title, style, width) = match by {
        Period::Day => ("Daily active users", Style::Line, Width::Full),
        Period::Week(_) => ("Weekly active users", Style::Bars, Width::Half),
        _ => ("Monthly active users", Style::Bars, Width::Half),
    };
    let chart = rows.map(|rows| {
        let axis = Axis::new(by, &rows, |row| row.period);
        let columns = rows.iter().map(|row| {
            let values = vec![("main", row.users as f64)];
            axis.column(
                (row.period, row.whole),
                &text::count(row.users, "user"),
                values,
            )
        });
        chart::columns(title, &columns.collect::<Vec<_>>(), style)
    });
    cards.add(
        title,
        &format!("Distinct users in each {}", by.noun()),
        width,
        chart,
    )
}

pub fn lifecycle(cards: &mut Cards, rows: Result<Vec<Lifecycle>>, by: Period) -> Result<()> {
    let chart = rows.map(|rows| lifecycle_chart(&rows, by));
    let about = format!(
        "Where each {}’s users came from, and how many stayed away",
        by.noun()
    );
    cards.add("Lifecycle", &about, Width::Half, chart)
}

pub fn lifecycle_chart(rows: &[Lifecycle], by: Period) -> Markup {
    const STAGES: [(&str, &str); 4] = [
        ("main", "Returning"),
        ("back", "Resurrected"),
        ("new", "New"),
        ("gone", "Dormant"),
    ];
    let axis = Axis::new(by, rows, |row| row.period);
    let columns = rows.iter().map(|row| {
        let users = STAGES
            .iter()
            .zip([row.returning, row.resurrected, row.new, row.dormant]);
        let lines = users
            .clone()
            .map(|((_, name), users)| format!("{name}: {}", text::grouped(users)));
        let sign = |class| if class == "gone" { -1.0 } else { 1.0 };
        let values = users.map(|(&(class, _), users)| (class, sign(class) * users as f64));
        axis.column(
            (row.period, row.whole),
            &lines.collect::<Vec<_>>().join("\n"),
            values.collect(),
        )
    });
    let columns: Vec<Column> = columns.collect();
    html! { (chart::legend(&STAGES)) (chart::columns("Lifecycle", &columns, Style::Bars)) }
}
