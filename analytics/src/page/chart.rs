//! Charts of plain HTML boxes, with SVG only for lines, so that their text keeps its size on any
//! screen.

use maud::{Markup, html};

use super::text;

/// One position on the horizontal axis.
pub struct Column {
    pub label: String,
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
        let (up, down) = (extent(1.0).max(1.0), extent(-1.0));
        let rough = ((up + down) / 5.0).max(1.0);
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

    /// The height of a value above the bottom, in percent.
    fn at(&self, value: f64) -> f64 {
        100.0 * (value / self.step - f64::from(self.low)) / f64::from(self.high - self.low)
    }
}

pub fn columns(columns: &[Column], style: Style) -> Markup {
    if columns.is_empty() {
        return html! { p.empty { "Not enough finished periods yet." } };
    }
    let scale = Scale::fit(columns);
    let unit = if style == Style::Curve { "%" } else { "" };
    let centre = |index: usize| 100.0 * (index as f64 + 0.5) / columns.len() as f64;
    let every = columns
        .len()
        .div_ceil(if style == Style::Curve { 13 } else { 6 });
    let dots = columns.len() <= 40;
    html! {
        div.chart {
            div.plot {
                @for line in scale.low..=scale.high {
                    @let value = f64::from(line) * scale.step;
                    div.grid.zero[line == 0] style=(format!("bottom:{:.2}%", scale.at(value))) {
                        span { (text::short(value.abs() as u64)) (unit) }
                    }
                }
                @if style != Style::Bars { (line(columns, &scale, centre)) }
                div.columns.dots[dots] {
                    @for column in columns {
                        div.partial[column.partial] data-tip=(column.tip) {
                            @if style == Style::Bars { (stack(column, &scale)) } @else {
                                u style=(format!("bottom:{:.2}%", scale.at(column.values[0].1))) {}
                            }
                        }
                    }
                }
            }
            div.ticks.many[style == Style::Curve] {
                @for (index, column) in columns.iter().enumerate().skip((every - 1) / 2).step_by(every) {
                    span style=(format!("left:{:.2}%", centre(index))) { (column.label) }
                }
            }
        }
    }
}

fn stack(column: &Column, scale: &Scale) -> Markup {
    let (mut top, mut bottom) = (0.0, 0.0);
    let boxes = column
        .values
        .iter()
        .filter(|(_, value)| *value != 0.0)
        .map(|&(class, value)| {
            let edge = if value > 0.0 { &mut top } else { &mut bottom };
            let (from, to) = (scale.at(*edge), scale.at(*edge + value));
            *edge += value;
            (
                class,
                format!(
                    "bottom:{:.2}%;height:{:.2}%",
                    from.min(to),
                    (to - from).abs()
                ),
            )
        });
    html! { @for (class, style) in boxes { i class=(class) style=(style) {} } }
}

fn line(columns: &[Column], scale: &Scale, centre: impl Fn(usize) -> f64) -> Markup {
    let point = |index: usize| {
        format!(
            "{:.2},{:.2} ",
            centre(index),
            100.0 - scale.at(columns[index].values[0].1)
        )
    };
    let finished = columns
        .iter()
        .rposition(|column| !column.partial)
        .unwrap_or(0);
    let solid: String = (0..=finished).map(point).collect();
    let dashed: String = (finished..columns.len()).map(point).collect();
    html! {
        svg viewBox="0 0 100 100" preserveAspectRatio="none" aria-hidden="true" {
            polygon points=(format!("{:.2},100 {solid}{:.2},100", centre(0), centre(finished))) {}
            polyline points=(solid) {}
            polyline.dashed points=(dashed) {}
        }
    }
}

/// One row of a horizontal bar chart.
pub struct Bar {
    pub label: String,
    pub value: u64,
    /// A lower reading of the same number, drawn over it.
    pub sure: Option<u64>,
}

/// Bars on which `longest` fills the width, each with its share of `whole`.
pub fn bars(bars: &[Bar], longest: u64, whole: u64) -> Markup {
    let width = |value| format!("width:{:.2}%", text::share(value, longest));
    html! {
        table.bars {
            @for bar in bars {
                @let sure = bar.sure.filter(|&sure| sure != bar.value);
                tr {
                    th title=(bar.label) { (bar.label) }
                    td.track { div {
                        @if sure.is_some() { i.soft style=(width(bar.value)) {} }
                        i.main style=(width(sure.unwrap_or(bar.value))) {}
                    } }
                    td {
                        @if let Some(sure) = sure { (text::grouped(sure)) " – " }
                        (text::grouped(bar.value))
                    }
                    td.muted {
                        @if let Some(sure) = sure { (text::percent(sure, whole)) " – " }
                        (text::percent(bar.value, whole))
                    }
                }
            }
        }
    }
}

pub fn legend(entries: &[(&str, &str)]) -> Markup {
    html! { p.legend { @for (class, name) in entries { span { i class=(class) {} (name) } } } }
}
