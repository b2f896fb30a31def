//! A funnel: whole, by period of entry, and for each value of a column.

use jiff::civil::Date;
use maud::{Markup, html};

use super::chart::{self, Style};
use super::series::Axis;
use super::shares::{Largest, bar};
use super::{Cards, Page, Width, text};
use crate::{ExactStep, FunnelPeriod, FunnelStep, Period, Reports, Result, Window, elapsed_time};

const MOST_SEGMENTS: usize = 30;
const READINGS: [(&str, &str); 2] = [
    ("main", "On a later day than the step before"),
    ("soft", "On the same day or later"),
];

/// One step as it is drawn.
pub struct Step {
    pub event: String,
    /// Its users if each step needs a later day, and if steps may share one. In an exact funnel both
    /// are the users who took the steps in order.
    pub users: [u64; 2],
    pub open: u64,
    pub median_seconds: Option<f64>,
    pub is_exact: bool,
}

impl From<ExactStep> for Step {
    fn from(step: ExactStep) -> Step {
        Step {
            median_seconds: step.durations.median_seconds(),
            event: step.event,
            users: [step.users; 2],
            open: step.open,
            is_exact: true,
        }
    }
}

impl From<FunnelStep> for Step {
    fn from(step: FunnelStep) -> Step {
        Step {
            event: step.event,
            users: [step.later_day, step.same_day_or_later],
            open: step.open,
            median_seconds: None,
            is_exact: false,
        }
    }
}

/// The steps of those who entered in one period.
pub struct Entrants {
    pub period: Date,
    pub complete: bool,
    pub steps: Vec<Step>,
}

impl<S: Into<Step>> From<FunnelPeriod<S>> for Entrants {
    fn from(found: FunnelPeriod<S>) -> Entrants {
        Entrants {
            period: found.period,
            complete: found.complete,
            steps: converted(found.steps),
        }
    }
}

fn converted<T>(items: Vec<impl Into<T>>) -> Vec<T> {
    items.into_iter().map(Into::into).collect()
}

/// The exact result, or where events have no times the one by days.
fn exact_or_by_days<T, E: Into<T>, D: Into<T>>(
    window: Window,
    exact: Result<Vec<E>>,
    by_days: impl FnOnce(u32) -> Result<Vec<D>>,
) -> Result<Vec<T>> {
    match window.unless_only_days(exact)? {
        Some(exact) => Ok(converted(exact)),
        None => by_days(window.days().unwrap_or_default()).map(converted),
    }
}

fn count(reports: &Reports, steps: &[String], window: Window) -> Result<Vec<Step>> {
    let exact = reports.exact_funnel(steps, window);
    exact_or_by_days(window, exact, |days| reports.funnel(steps, days))
}

pub fn within(window: Window) -> String {
    let window = match window {
        Window::Days(days) => text::count(days.into(), "day"),
        Window::Elapsed(time) => elapsed_time(time.as_secs_f64()),
    };
    format!("within {window}")
}

pub fn about(window: Window) -> String {
    format!(
        "Users who took the steps in order, {} of the first",
        within(window)
    )
}

/// The funnel of all users, and its trend.
pub fn section(page: &Page, reports: &Reports, steps: &[String]) -> Result<Markup> {
    let (name, window) = (steps.join(" → "), page.window);
    let mut cards = Cards::new(&name);
    let about = about(window) + &text::shortened(reports, steps);
    let whole = count(reports, steps, window).map(|steps| explained(&steps));
    cards.add("Funnel", &about, Width::Half, whole)?;

    let by = page.period_for(reports.range(steps)?);
    let periodic = reports.clone().by(by);
    let exact = periodic.exact_funnel_trend(steps, window);
    let periods = exact_or_by_days(window, exact, |days| periodic.funnel_trend(steps, days));
    let about = format!(
        "The share who finished, by the {} in which they entered",
        by.noun()
    );
    cards.add(
        "Conversion",
        &about,
        Width::Half,
        periods.map(|it| trend(&it, by)),
    )?;
    Ok(html! { section.funnels { h2 { (name) } (cards.finish()) } })
}

/// The funnel for the largest values of each column that the page is split by.
pub fn splits(page: &Page, reports: &Reports, steps: &[String]) -> Result<Markup> {
    let name = steps.join(" → ");
    let (mut cards, range) = (Cards::new(&name), text::shortened(reports, steps));
    for column in &page.split {
        let largest = match Largest::of(reports, &steps[0], column, MOST_SEGMENTS) {
            Ok(largest) => largest,
            Err(error) => {
                cards.add(&format!("Funnel by {column}"), "", Width::Full, Err(error))?;
                continue;
            }
        };
        for (value, _, segment) in &largest.segments {
            let body = count(segment, steps, page.window).map(|steps| table(&steps));
            let title = format!("Funnel by {column}: {value}");
            cards.add(&title, range.trim_start_matches(". "), Width::Half, body)?;
        }
        cards.note(largest.note());
    }
    Ok(
        html! { @if !page.split.is_empty() { section.funnels.splits { h2 { (name) } (cards.finish()) } } },
    )
}

/// The table of steps, with its legend.
pub fn explained(steps: &[Step]) -> Markup {
    let is_exact = steps.iter().all(|step| step.is_exact);
    let mut legend = if is_exact {
        Vec::new()
    } else {
        READINGS.into()
    };
    if steps.iter().any(|step| step.open > 0) {
        legend.push(("open", "Still open: the window has not closed"));
    }
    html! {
        (chart::legend(&legend))
        (table(steps))
        @if !is_exact {
            p.about { "Some of these events have only days, which cannot order the events within them. So each step has two readings." }
        }
    }
}

/// The share of each period's entrants who finished.
pub fn trend(periods: &[Entrants], by: Period) -> Markup {
    let axis = Axis::new(by, periods, |it| it.period);
    let columns = periods.iter().map(|it| {
        let (entered, last) = (it.steps[0].users[1], &it.steps[it.steps.len() - 1]);
        let shares = text::between(last.users.map(|users| text::percent(users, entered)));
        let (finished, users) = (
            text::between(last.users.map(text::grouped)),
            text::count(entered, "user"),
        );
        let tip = match entered {
            0 => "Nobody entered".into(),
            _ => format!("{shares}: {finished} of {users}"),
        };
        let [low, high] = last.users.map(|users| text::share(users, entered));
        axis.column(
            (it.period, it.complete),
            &tip,
            vec![("main", low), ("soft", high - low)],
        )
    });
    chart::columns("Conversion", &Vec::from_iter(columns), Style::Rates)
}

fn table(steps: &[Step]) -> Markup {
    let entered = steps[0].users[1];
    let worst_of = |reading: usize| {
        let users = |step: usize| steps[step].users[reading];
        let rate = |step: usize| text::share(users(step), users(step - 1));
        let lossy = (1..steps.len()).filter(|&step| users(step) < users(step - 1));
        lossy.min_by(|&a, &b| rate(a).total_cmp(&rate(b)))
    };
    let worst = [0, 1].map(|reading| worst_of(reading).filter(|_| steps.len() > 2));
    let mark = |step: usize| match worst.map(|it| it == Some(step)) {
        [true, true] => Some("Worst step"),
        [true, false] => Some("Worst step on later days"),
        [false, true] => Some("Worst step on the same day or later"),
        [false, false] => None,
    };
    let both = |[low, high]: [String; 2]| {
        html! { @if low != high { span { (low) " –" } " " } span { (high) } }
    };
    html! {
        table.funnel {
            thead { tr {
                th scope="col" { "Step" } th scope="col" { "Users" }
                th scope="col" { "Of step 1" } th scope="col" { "Of previous" }
            } }
            @for (index, step) in steps.iter().enumerate() {
                tr.worst[mark(index).is_some()] {
                    th scope="row" {
                        (index + 1) ". " (step.event)
                        @if let Some(mark) = mark(index) { " " b { (mark) } }
                        @if let Some(seconds) = step.median_seconds.filter(|_| index > 0) {
                            " " small { "median " (elapsed_time(seconds)) " after entry" }
                        }
                        @if step.open > 0 { " " small { (text::grouped(step.open)) " still open" } }
                        div.track {
                            @if step.open > 0 { (bar("open", step.users[1] + step.open, entered)) }
                            (bar("soft", step.users[1], entered))
                            (bar("main", step.users[0], entered))
                        }
                    }
                    td { (both(step.users.map(text::grouped))) }
                    td.muted { (both(step.users.map(|users| text::percent(users, entered)))) }
                    td { @if let Some(before) = steps[..index].last().filter(|it| it.users[1] > 0) {
                        (both([0, 1].map(|reading| text::percent(step.users[reading], before.users[reading]))))
                    } }
                }
            }
        }
    }
}
