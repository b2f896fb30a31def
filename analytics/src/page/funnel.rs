//! A funnel, whole and for each value of a column.

use maud::{Markup, html};

use super::shares::{Largest, bar};
use super::{Cards, Page, Width, chart, text};
use crate::{FunnelStep, Reports, Result, StepOrder};

const MOST_SEGMENTS: usize = 30;

pub fn section(page: &Page, reports: &Reports, steps: &[String]) -> Result<Markup> {
    let name = steps.join(" → ");
    let mut cards = Cards::new(&name);
    let window = text::count(page.window.into(), "day");
    let range = text::shortened(reports, steps);
    let about = format!("Users who reached each step within {window} of the first{range}");
    cards.add("Funnel", &about, Width::Full, whole(page, reports, steps))?;
    for column in &page.split {
        let largest = match Largest::of(reports, &steps[0], column, MOST_SEGMENTS) {
            Ok(largest) => largest,
            Err(error) => {
                cards.add(&format!("Funnel by {column}"), "", Width::Full, Err(error))?;
                continue;
            }
        };
        for (value, _, segment) in &largest.segments {
            let body = segment
                .funnel(steps, page.window)
                .map(|steps| table(&steps));
            cards.add(
                &format!("Funnel by {column}: {value}"),
                range.trim_start_matches(". "),
                Width::Half,
                body,
            )?;
        }
        cards.note(largest.note());
    }
    Ok(html! { section.funnels { h2 { (name) } (cards.finish()) } })
}

fn whole(page: &Page, reports: &Reports, steps: &[String]) -> Result<Markup> {
    let found = reports.funnel(steps, page.window)?;
    let order = StepOrder::SameDayOrLater;
    let durations = reports.days_to_convert(steps, page.window, steps.len(), order)?;
    let mut legend = vec![
        ("main", "On a later day than the step before"),
        ("soft", "On the same day or later"),
    ];
    if found.iter().any(|step| step.open > 0) {
        legend.push(("open", "Still open: the window has not closed"));
    }
    Ok(html! {
        (chart::legend(&legend))
        (table(&found))
        @if let Some(days) = median(&durations).filter(|_| steps.len() > 1) {
            p.about { "Half of those who finished did so " @match days {
                0 => "on the day they entered.",
                _ => { "within " (text::count(days, "day")) "." }
            } }
        }
    })
}

/// The least index up to which half of all counts lie.
fn median(counts: &[u64]) -> Option<u64> {
    let (all, mut so_far) = (counts.iter().sum::<u64>(), 0);
    let middle = counts.iter().position(|count| {
        so_far += count;
        so_far > 0 && so_far * 2 >= all
    });
    middle.map(|index| index as u64)
}

fn table(steps: &[FunnelStep]) -> Markup {
    let entered = steps[0].same_day_or_later;
    let users = |step: usize| steps[step].same_day_or_later;
    let rate = |step: usize| text::share(users(step), users(step - 1));
    let lossy = (1..steps.len()).filter(|&step| users(step) < users(step - 1));
    let worst = lossy.min_by(|&a, &b| rate(a).total_cmp(&rate(b)));
    let worst = worst.filter(|_| steps.len() > 2);
    let both = |step: &FunnelStep, spell: &dyn Fn(u64) -> String| {
        html! {
            @if step.later_day != step.same_day_or_later { span { (spell(step.later_day)) " –" } " " }
            span { (spell(step.same_day_or_later)) }
        }
    };
    html! {
        table.funnel {
            thead { tr {
                th scope="col" { "Step" } th scope="col" { "Users" }
                th scope="col" { "Of step 1" } th scope="col" { "Of previous" }
            } }
            @for (index, step) in steps.iter().enumerate() {
                tr.worst[worst == Some(index)] {
                    th scope="row" {
                        (index + 1) ". " (step.event)
                        @if worst == Some(index) { " " b { "Worst step" } }
                        @if step.open > 0 { " " small { (text::grouped(step.open)) " still open" } }
                        div.track {
                            @if step.open > 0 { (bar("open", step.same_day_or_later + step.open, entered)) }
                            (bar("soft", step.same_day_or_later, entered))
                            (bar("main", step.later_day, entered))
                        }
                    }
                    td { (both(step, &text::grouped)) }
                    td.muted { (both(step, &|users| text::percent(users, entered))) }
                    td { @if index > 0 && users(index - 1) > 0 { (text::percent(users(index), users(index - 1))) } }
                }
            }
        }
    }
}
