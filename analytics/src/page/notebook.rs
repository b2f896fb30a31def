//! A report's table as a chart that can stand inside another page, such as a notebook.

use jiff::civil::Date;
use maud::{Markup, PreEscaped, html};

use super::chart::{self, Column, Style};
use super::cohorts::{FIRST_SEEN, Layout};
use super::funnel::{self, Entrants, Step};
use super::paths::{self, Path};
use super::series::{self, Axis};
use super::{shares, text};
use crate::{
    Cell, Cohort, CohortRule, Decimal, Lifecycle, Measure, Period, Report, Request, Retention,
    RetentionCell, RetentionOptions, Table,
};

const MOST_SEGMENTS: usize = 12;
const MOST_BARS: usize = 30;
/// A segment with more rows would make the notebook slow to open.
const MOST_ROWS: usize = 20_000;

/// One row of a table, whose cells are read by their column's name.
#[derive(Clone, Copy)]
struct Row<'a> {
    table: &'a Table,
    cells: &'a [Cell],
}

impl<'a> Row<'a> {
    fn cell(self, name: &str) -> &'a Cell {
        let place = self.table.columns.iter().position(|it| it.name == name);
        place
            .and_then(|it| self.cells.get(it))
            .unwrap_or(&Cell::Empty)
    }

    fn count(self, name: &str) -> u64 {
        self.cell(name).integer().unwrap_or(0)
    }

    fn amount(self, name: &str) -> Decimal {
        match self.cell(name) {
            Cell::Amount(amount) => *amount,
            _ => Decimal::new(self.count(name).into(), 0),
        }
    }

    fn real(self, name: &str) -> Option<f64> {
        match self.cell(name) {
            Cell::Share(number) | Cell::Seconds(number) => Some(*number),
            _ => None,
        }
    }

    fn text(self, name: &str) -> String {
        match self.cell(name) {
            Cell::Text(text) => String::from_utf8_lossy(text).into_owned(),
            _ => String::new(),
        }
    }

    fn day(self, name: &str) -> Date {
        match self.cell(name) {
            Cell::Day(day) => *day,
            _ => Date::ZERO,
        }
    }

    fn is_complete(self) -> bool {
        *self.cell("complete") == Cell::Flag(true)
    }
}

impl Request {
    /// HTML that draws this request's `table`, with its own styles and no script. A report of one
    /// number, or on one user, has no chart.
    pub fn chart(&self, table: &Table) -> Option<String> {
        let rows = Vec::from_iter(table.rows.iter().map(|cells| Row { table, cells }));
        let segments = Vec::from_iter(rows.chunk_by(|a, b| a.cell("segment") == b.cell("segment")));
        let charts = segments
            .iter()
            .take(MOST_SEGMENTS)
            .map(|rows| match rows.len() {
                ..=MOST_ROWS => self.draw(rows),
                _ => Some(
                    html! { p.empty { "Too many rows to draw. Choose longer periods, or fewer." } },
                ),
            });
        let charts = charts
            .collect::<Option<Vec<_>>>()
            .filter(|it| !it.is_empty())?;
        let left_out = (segments.len() - charts.len()) as u64;
        let css = [include_str!("charts.css"), include_str!("notebook.css")].concat();
        let markup = html! {
            div.bitshelf {
                // Nesting scopes every rule, since the page around the chart is someone else's.
                style { ".bitshelf {" (PreEscaped(css)) "}" }
                p.title { (self.title().replace(" of * ", " of any event ")) @if let Some(filter) = &self.scope.filter { ", among " (filter) } }
                @for (rows, chart) in segments.iter().zip(charts) {
                    @if let Some(column) = &self.split { p.segment { (column) ": " (rows[0].text("segment")) } }
                    (chart)
                }
                @if left_out > 0 { p.about { "And " (text::count(left_out, "more value")) " in the table." } }
            }
        };
        Some(markup.into_string())
    }

    /// [`chart`](Self::chart), if the report is one of retention.
    #[deprecated = "use `chart`, which draws every report"]
    pub fn heat_map(&self, table: &Table) -> Option<String> {
        matches!(self.report, Report::Retention { .. }).then(|| self.chart(table))?
    }

    fn title(&self) -> String {
        let each = match self.by {
            Period::Total => "in the whole range".into(),
            by => format!("in each {}", by.noun()),
        };
        let measured = |event: &str, measure: &Measure| match measure {
            Measure::Count => format!("Events of {event}"),
            Measure::Sum(column) => format!("Total {column} of {event}"),
        };
        match &self.report {
            Report::Events => "Users of each event".into(),
            Report::Active {
                event,
                buckets,
                window,
                ..
            } => match (buckets, window) {
                (Some(_), _) => format!("Users of {event} in each bucket"),
                (_, Some(days)) => format!("Users of {event} in the {days} days up to each day"),
                _ => format!("Users of {event} {each}"),
            },
            Report::Retention { event, options, .. } => {
                let back = options.returning.as_ref().unwrap_or(event);
                let later = if options.unbounded { " or later" } else { "" };
                format!("Cohorts of {event}, and the share with {back} {each}{later}")
            }
            Report::Lifecycle { event, .. } => format!("Lifecycle of {event} {each}"),
            Report::Stickiness(days) => format!("Users by their days with {}", days.event),
            Report::Streaks(days) => format!("Users by their longest streak of {}", days.event),
            Report::Funnel {
                days_to_convert: true,
                ..
            } => "Users by their days to convert".into(),
            Report::Funnel {
                funnel,
                trend: true,
                ..
            } => format!(
                "{}: the share who finished {}, by the {} in which they entered",
                funnel.steps.join(" → "),
                funnel::within(funnel.window),
                self.by.noun()
            ),
            Report::Funnel { funnel, .. } => funnel::about(funnel.window),
            Report::Paths { event, options, .. } => {
                let side = if options.before { "before" } else { "after" };
                format!("What users did {side} {event}")
            }
            Report::Total { event, measure } => format!("{} {each}", measured(event, measure)),
            Report::Top { event, measure, .. } => format!("{}, by user", measured(event, measure)),
            Report::Compare { funnel, .. } => format!("Conversion: {}", funnel.steps.join(" → ")),
            Report::CompareMeans { event, measure, .. } => {
                format!("{}, for each user", measured(event, measure))
            }
            Report::User { .. } => String::new(),
        }
    }

    /// The chart of one segment's rows, of which there is at least one.
    fn draw(&self, rows: &[Row]) -> Option<Markup> {
        let days = |row: &Row| text::count(row.count("days"), "day");
        Some(match &self.report {
            Report::Events => bars(rows, |row| row.text("event"), "users"),
            Report::Active { .. } => self.by_period(rows, "users")?,
            Report::Total { .. } => self.by_period(rows, "total")?,
            Report::Retention { options, sum, .. } => self.retention(rows, options, sum.as_deref()),
            Report::Lifecycle { .. } => {
                series::lifecycle_chart(&Vec::from_iter(rows.iter().map(stages)), self.by)
            }
            Report::Stickiness(options) | Report::Streaks(options) if options.is_one_number() => {
                return None;
            }
            Report::Stickiness(_)
            | Report::Streaks(_)
            | Report::Funnel {
                days_to_convert: true,
                ..
            } => {
                let last = rows.iter().rposition(|row| row.count("users") > 0);
                let columns = rows[..=last.unwrap_or(0)].iter().map(|row| Column {
                    label: row.count("days").to_string(),
                    tip: format!("{}\n{}", days(row), text::count(row.count("users"), "user")),
                    partial: false,
                    values: vec![("main", row.count("users") as f64)],
                });
                chart::columns(&self.title(), &Vec::from_iter(columns), Style::Bars)
            }
            Report::Funnel {
                funnel,
                trend: true,
                ..
            } => {
                let periods = rows.chunks(funnel.steps.len()).map(|rows| Entrants {
                    period: rows[0].day("period"),
                    complete: rows[0].is_complete(),
                    steps: rows.iter().map(step).collect(),
                });
                funnel::trend(&Vec::from_iter(periods), self.by)
            }
            Report::Funnel { .. } => funnel::explained(&Vec::from_iter(rows.iter().map(step))),
            Report::Paths { event, options, .. } => {
                let texts = Vec::from_iter(rows.iter().map(|row| row.text("path")));
                let found = texts.iter().zip(rows).map(|(text, row)| {
                    let mut events = Vec::from_iter(text.splitn(options.steps, " > "));
                    if options.before {
                        events.reverse();
                    }
                    let times = row.count("times");
                    Path { events, times }
                });
                let picture = paths::picture(&Vec::from_iter(found), event, options.before);
                html! { p.about { (paths::about(options)) } (picture) }
            }
            Report::Top { .. } => bars(rows, |row| row.text("user"), "total"),
            Report::Compare {
                control, variant, ..
            }
            | Report::CompareMeans {
                control, variant, ..
            } => comparison(rows[0], [control, variant])?,
            Report::User { .. } => return None,
        })
    }

    fn by_period(&self, rows: &[Row], column: &str) -> Option<Markup> {
        let axis = Axis::new(self.by, rows, |row| row.day("period"));
        let columns = rows.iter().map(|row| {
            let (amount, time) = (row.amount(column), row.text("period"));
            let (tip, values) = (text::amount(amount), vec![("main", amount.to_f64())]);
            // A bucket's period is a time such as 2025-02-17T09:30+01:00.
            match time.get(5..16) {
                None => axis.column((row.day("period"), row.is_complete()), &tip, values),
                Some(label) => Column {
                    label: label.replace('T', " "),
                    tip: format!("{time}\n{tip}"),
                    partial: !row.is_complete(),
                    values,
                },
            }
        });
        let is_line = column == "users" && self.by == Period::Day;
        let style = if is_line { Style::Line } else { Style::Bars };
        (rows.len() > 1).then(|| chart::columns(&self.title(), &Vec::from_iter(columns), style))
    }

    fn retention(&self, rows: &[Row], options: &RetentionOptions, sum: Option<&str>) -> Markup {
        let cohorts = rows.chunk_by(|a, b| a.day("cohort") == b.day("cohort"));
        let retention = Retention {
            cohorts: cohorts.map(cohort).collect(),
        };
        let offsets = Vec::from_iter((0..retention.width()).filter(|it| options.wants(*it)));
        let layout = Layout {
            name: "Retention",
            heading: match options.cohort {
                CohortRule::First => FIRST_SEEN,
                CohortRule::Any => "Active in",
            },
            by: self.by,
            offsets: &offsets,
        };
        // With one event, offset 0 is everyone, and would leave no contrast for the rest.
        let skips_zero =
            options.returning.is_none() && options.offsets.is_empty() && offsets.len() > 1;
        let shares = Layout {
            offsets: &offsets[usize::from(skips_zero)..],
            ..layout
        };
        let sums = sum.map(|column| match options.cumulative {
            true => format!("Cumulative {column} for each user of the cohort"),
            false => format!("Total {column}"),
        });
        html! {
            (shares.shares(&retention))
            @if let Some(name) = &sums {
                p.title { (name) }
                (Layout { name, ..layout }.sums(&retention.cohorts, options.cumulative))
            }
        }
    }
}

/// The cohort that some rows are of. Offsets that the table leaves out get a copy of the next cell.
fn cohort(rows: &[Row]) -> Cohort {
    let mut cells = Vec::new();
    for row in rows {
        let cell = RetentionCell {
            users: row.count("users"),
            complete: row.is_complete(),
            total: Some(row.amount("total")),
        };
        cells.resize(row.count("offset") as usize + 1, cell);
    }
    Cohort {
        period: rows[0].day("cohort"),
        size: rows[0].count("size"),
        cells,
    }
}

fn stages(row: &Row) -> Lifecycle {
    Lifecycle {
        period: row.day("period"),
        new: row.count("new"),
        returning: row.count("returning"),
        resurrected: row.count("resurrected"),
        dormant: row.count("dormant"),
        complete: row.is_complete(),
        whole: row.is_complete(),
    }
}

fn step(row: &Row) -> Step {
    let (exact, by_days) = (row.cell("users").integer(), row.cell("later_day").integer());
    Step {
        event: row.text("event"),
        users: exact.map_or(
            ["later_day", "same_day_or_later"].map(|it| row.count(it)),
            |it| [it; 2],
        ),
        // A table with both counts has the open users of the one by days.
        open: exact.xor(by_days).map_or(0, |_| row.count("open")),
        median_seconds: row.real("median_seconds"),
        is_exact: exact.is_some(),
    }
}

fn bars(rows: &[Row], name: impl Fn(&Row) -> String, column: &str) -> Markup {
    let bar = |row: &Row| {
        let amount = row.amount(column);
        (
            name(row),
            amount.to_f64(),
            [text::amount(amount), String::new()],
        )
    };
    let left_out = rows.len().saturating_sub(MOST_BARS) as u64;
    html! {
        (shares::bars(&Vec::from_iter(rows.iter().take(MOST_BARS).map(bar))))
        @if left_out > 0 { p.about { "And " (text::count(left_out, "more row")) " in the table." } }
    }
}

fn comparison(row: Row, names: [&String; 2]) -> Option<Markup> {
    let is_rate = row.real("control_mean").is_none();
    let groups = ["control", "variant"]
        .into_iter()
        .zip(names)
        .map(|(group, name)| {
            let [users, converted] =
                ["users", "converted"].map(|it| row.count(&format!("{group}_{it}")));
            let (value, shown) = match row.real(&format!("{group}_mean")) {
                Some(mean) => (mean, text::significant(mean)),
                None => (
                    text::share(converted, users),
                    text::percent(converted, users),
                ),
            };
            (name.clone(), value, [shown, text::count(users, "user")])
        });
    let (scale, unit) = if is_rate {
        (100.0, " points")
    } else {
        (1.0, "")
    };
    let number = |name| Some(text::significant(scale * row.real(name)?));
    let (difference, low, high) = (number("difference")?, number("low")?, number("high")?);
    Some(html! {
        (shares::bars(&Vec::from_iter(groups)))
        p.about {
            "The difference is " (difference) (unit) ", and its " (row.count("confidence"))
            "% interval runs from " (low) " to " (high) "."
        }
    })
}
