//! Charts over time. Shapes are stretched SVG and all text is HTML, so that it keeps its size on any
//! screen.

use std::collections::BTreeMap;
use std::fmt::Write;

use maud::{Markup, html};

use super::text;

/// With more columns than this, they get no dots, and the chart gets buttons to step through them.
const FEW_COLUMNS: usize = 40;
/// With more columns than this, bars are too thin to have gaps between them.
const MANY_COLUMNS: usize = 120;

/// The legend's entry for hatching.
pub const UNFINISHED: (&str, &str) = ("partial", "Unfinished, or cut by the range");

/// One position on the horizontal axis.
pub struct Column {
    pub label: String,
    /// Its period and values in words. It holds no `|`, which separates them in the page.
    pub tip: String,
    pub partial: bool,
    /// Stacked from the axis outwards, each with its CSS class. Negative ones hang below it.
    pub values: Vec<(&'static str, f64)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Bars,
    Line,
    /// A line of percentages.
    Curve,
    /// Bars of percentages.
    Rates,
}

/// The vertical axis, from `low` to `high` steps.
struct Scale {
    step: f64,
    low: i32,
    high: i32,
}

impl Scale {
    fn fit(columns: &[Column]) -> Scale {
        let extent = |sign: f64| {
            let stack =
                |column: &Column| column.values.iter().map(|(_, v)| (v * sign).max(0.0)).sum();
            columns.iter().map(stack).fold(0.0, f64::max)
        };
        let (up, down) = match (extent(1.0), extent(-1.0)) {
            (0.0, 0.0) => (1.0, 0.0),
            both => both,
        };
        let mut values = columns.iter().flat_map(|column| &column.values);
        let are_whole = values.all(|(_, value)| value.fract() == 0.0);
        let rough = ((up + down) / 5.0).max(if are_whole { 1.0 } else { 0.0 });
        let power = 10f64.powf(rough.log10().floor());
        let step = [1.0, 2.0, 5.0]
            .map(|m| m * power)
            .into_iter()
            .find(|&step| step >= rough);
        let step = step.unwrap_or(10.0 * power);
        Scale {
            step,
            low: -(down / step).ceil() as i32,
            high: (up / step).ceil() as i32,
        }
    }

    /// The depth of a value below the top, in percent.
    fn depth(&self, value: f64) -> f64 {
        100.0 * (f64::from(self.high) - value / self.step) / f64::from(self.high - self.low)
    }
}

/// A chart that is also a slider over its columns, so that keys and screen readers reach each value.
pub fn columns(name: &str, columns: &[Column], style: Style) -> Markup {
    let Some(last) = columns.last() else {
        return html! { p.empty { "Not enough finished periods yet." } };
    };
    let (scale, count) = (Scale::fit(columns), columns.len());
    let unit = if matches!(style, Style::Curve | Style::Rates) {
        "%"
    } else {
        ""
    };
    let has_bars = matches!(style, Style::Bars | Style::Rates);
    let across = |columns: f64| 100.0 * columns / count as f64;
    let labelled = labelled(columns, if style == Style::Curve { 13 } else { 6 });
    let tips: Vec<&str> = columns.iter().map(|column| column.tip.as_str()).collect();
    html! {
        div.chart {
            div.plot role="slider" tabindex="0" aria-label=(name) aria-valuemin="1" aria-valuemax=(count)
                aria-valuenow=(count) aria-valuetext=(last.tip) data-tips=(tips.join("|")) {
                @for line in scale.low..=scale.high {
                    @let value = f64::from(line) * scale.step;
                    div.grid.zero[line == 0] style=(format!("top:{:.2}%", scale.depth(value))) {
                        span { @if line < 0 { "−" } (text::short(value.abs())) (unit) }
                    }
                }
                svg.thin[count > 1000] viewBox=(format!("0 0 {count} 100")) preserveAspectRatio="none" aria-hidden="true" {
                    @if has_bars { (bars(columns, &scale)) } @else { (line(columns, &scale)) }
                }
                @if has_bars {
                    @for (start, length) in partial_runs(columns) {
                        div.partial style=(format!("left:{:.3}%;width:{:.3}%", across(start as f64), across(length as f64))) {}
                    }
                } @else if count <= FEW_COLUMNS {
                    @for (index, column) in columns.iter().enumerate() {
                        @let (left, top) = (across(index as f64 + 0.5), scale.depth(column.values[0].1));
                        u.hollow[column.partial] style=(format!("left:{left:.2}%;top:{top:.2}%")) {}
                    }
                }
                div.cursor hidden {}
            }
            div.ticks.many[style == Style::Curve] aria-hidden="true" {
                @for index in labelled {
                    span style=(format!("left:{:.2}%", across(index as f64 + 0.5))) { (columns[index].label) }
                }
            }
            @if count > FEW_COLUMNS {
                div.stepper hidden {
                    button data-step="-1" aria-label=(format!("{name}: earlier")) { "‹" }
                    button data-step="1" aria-label=(format!("{name}: later")) { "›" }
                    output {}
                }
            }
        }
        @if columns.iter().any(|column| column.partial) {
            (legend(&[if has_bars { UNFINISHED } else { ("dashes", UNFINISHED.1) }]))
        }
    }
}

/// At most `most` evenly spaced columns to show the labels of. Where columns share a label, as the
/// days of a year do, it stands at the first of them.
fn labelled(columns: &[Column], most: usize) -> Vec<usize> {
    let differs = |a: usize| {
        columns
            .get(a + 1)
            .is_none_or(|b| b.label != columns[a].label)
    };
    // A label at the very end would run off the chart.
    let room = columns.len() - columns.len() / 25;
    let starts = Vec::from_iter((0..room).filter(|&index| differs(index.saturating_sub(1))));
    let every = starts.len().div_ceil(most).max(1);
    starts
        .into_iter()
        .skip((every - 1) / 2)
        .step_by(every)
        .collect()
}

/// The start and length of each run of partial columns.
fn partial_runs(columns: &[Column]) -> Vec<(usize, usize)> {
    let (mut runs, mut start) = (Vec::new(), 0);
    for run in columns.chunk_by(|a, b| a.partial == b.partial) {
        runs.extend(run[0].partial.then_some((start, run.len())));
        start += run.len();
    }
    runs
}

/// One path for each class, however many bars it has.
fn bars(columns: &[Column], scale: &Scale) -> Markup {
    let width = match columns.len() {
        count @ ..=MANY_COLUMNS => f64::min(0.72, count as f64 * 0.12),
        _ => 1.0,
    };
    let mut paths: BTreeMap<&str, String> = BTreeMap::new();
    for (index, column) in columns.iter().enumerate() {
        let (mut top, mut bottom) = (0.0, 0.0);
        for &(class, value) in column.values.iter().filter(|(_, value)| *value != 0.0) {
            let edge = if value > 0.0 { &mut top } else { &mut bottom };
            let (from, to) = (scale.depth(*edge), scale.depth(*edge + value));
            *edge += value;
            let (path, left) = (
                paths.entry(class).or_default(),
                index as f64 + (1.0 - width) / 2.0,
            );
            _ = write!(path, "M{left:.2} {from:.2}V{to:.2}h{width:.2}V{from:.2}z");
        }
    }
    html! { @for (class, path) in paths { path class=(class) d=(path) {} } }
}

fn line(columns: &[Column], scale: &Scale) -> Markup {
    let point = |index: usize| format!("{index}.5,{:.1} ", scale.depth(columns[index].values[0].1));
    let finished = columns
        .iter()
        .rposition(|column| !column.partial)
        .unwrap_or(0);
    let solid: String = (0..=finished).map(point).collect();
    let dashed: String = (finished..columns.len()).map(point).collect();
    let axis = scale.depth(0.0);
    html! {
        polygon points=(format!("0.5,{axis:.1} {solid}{finished}.5,{axis:.1}")) {}
        polyline points=(solid) {}
        polyline.dashed points=(dashed) {}
    }
}

pub fn legend(entries: &[(&str, &str)]) -> Markup {
    html! { @if !entries.is_empty() { p.legend { @for (class, name) in entries { span { i class=(class) {} (name) } } } } }
}
