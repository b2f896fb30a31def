//! Tables of cohorts: who came back, and what they added up to.

use maud::{Markup, html};

use super::chart::{self, Column, Style};
use super::text;
use crate::{Cohort, Decimal, Period, Retention, RetentionCell};

pub const FIRST_SEEN: &str = "First seen";
/// The latest cohorts are in view. Earlier ones are in a second table, which is folded.
const COHORTS_IN_VIEW: usize = 36;
/// Cohorts before this many have no row of their own. It is 19 years of weeks.
pub const MOST_COHORTS: usize = 1000;
/// The darkest of the shades in `charts.css`, each of which has a text colour that reads on it.
const DARKEST: f64 = 7.0;

/// What a table of cohorts is called, and which columns it has.
pub struct Layout<'a> {
    pub name: &'a str,
    /// What makes a user part of a cohort, such as [`FIRST_SEEN`].
    pub heading: &'a str,
    pub by: Period,
    pub offsets: &'a [usize],
}

impl Layout<'_> {
    /// The share of each cohort that came back, under that of all together.
    pub fn shares(&self, retention: &Retention) -> Markup {
        let cohorts = latest(&retention.cohorts);
        let shares = cohorts.iter().flat_map(|cohort| {
            let cells = self.cells(cohort);
            cells.map(|(_, cell)| text::share(cell.users, cohort.size))
        });
        let highest = shares.fold(f64::MIN_POSITIVE, f64::max);
        let share_cell = |title: String, back: u64, size: u64, complete: bool| {
            let share = text::share(back, size);
            let shown = match share {
                0.0 | 1.0.. => format!("{share:.0}%"),
                _ => text::percent(back, size),
            };
            cell(&title, complete, share / highest, &shown, &of(back, size))
        };
        let pooled = html! {
            tr.all {
                th scope="row" { "All cohorts" }
                td { (text::grouped(retention.cohorts.iter().map(|cohort| cohort.size).sum())) }
                @for &offset in self.offsets {
                    @if let Some((back, size)) = retention.pooled(offset) {
                        (share_cell(format!("All cohorts, {} {offset}", self.by.noun()), back, size, true))
                    }
                }
            }
        };
        let table = self.table(cohorts, [&[], &[]], pooled, |_, cohort| {
            html! {
                @for (offset, found) in self.cells(cohort) {
                    (share_cell(self.title(cohort, offset), found.users, cohort.size, found.complete))
                }
            }
        });
        let hidden = (retention.cohorts.len() - cohorts.len()) as u64;
        html! {
            (table)
            @if hidden > 0 { p.about { "The first row includes " (text::count(hidden, "earlier cohort")) "." } }
        }
    }

    /// Each cohort's totals, or those over its size.
    pub fn sums(&self, cohorts: &[Cohort], per_user: bool) -> Markup {
        let shown = latest(cohorts);
        let cells = self.sum_cells(shown, per_user);
        let hidden = (cohorts.len() - shown.len()) as u64;
        html! {
            (self.table(shown, [&[], &[]], html! {}, |_, cohort| cells(cohort)))
            @if hidden > 0 { p.about { "And " (text::count(hidden, "earlier cohort")) "." } }
        }
    }

    /// Each cohort's totals with their sum, in a table that adds up to `all`. `later` has, for each
    /// cohort, its total after the last offset. There are at most [`MOST_COHORTS`].
    pub fn sums_that_add_up(
        &self,
        cohorts: &[Cohort],
        later: &[Option<i128>],
        all: Decimal,
    ) -> Markup {
        let amount = |units: i128| text::amount(Decimal::new(units, all.places()));
        let total = |(cohort, later): (&Cohort, &Option<i128>)| {
            let totals = cohort.cells.iter().filter_map(|cell| cell.total);
            totals.map(Decimal::units).chain(*later).sum()
        };
        let totals: Vec<i128> = cohorts.iter().zip(later).map(total).collect();
        let (best, others) = (
            totals.iter().max(),
            all.units() - totals.iter().sum::<i128>(),
        );
        let top = html! {
            tr.all { th scope="row" { "All users" } td {} td.total { (amount(all.units())) } }
            @if others != 0 {
                tr { th scope="row" { "Seen earlier, or guests" } td {} td.total { (amount(others)) } }
            }
        };
        let after: &[&str] = if later.iter().any(Option::is_some) {
            &["Later"]
        } else {
            &[]
        };
        let cells = self.sum_cells(cohorts, false);
        self.table(cohorts, [&["Total"], after], top, |index, cohort| {
            html! {
                td.total.best[Some(&totals[index]) == best] { (amount(totals[index])) }
                (cells(cohort))
                @if let Some(units) = later[index] {
                    @let title = format!("{}, all later {}s", text::period(cohort.period, self.by), self.by.noun());
                    (cell(&title, true, 0.0, &text::rounded(Decimal::new(units, all.places()).to_f64()), &amount(units)))
                }
            }
        })
    }

    /// What draws the totals of one of `cohorts`, shaded against the largest of them all.
    fn sum_cells(&self, cohorts: &[Cohort], per_user: bool) -> impl Fn(&Cohort) -> Markup {
        let value = move |cohort: &Cohort, cell: &RetentionCell| {
            let total = cell.total.map_or(0.0, Decimal::to_f64);
            total / if per_user { cohort.size as f64 } else { 1.0 }
        };
        let values = cohorts.iter().flat_map(|cohort| {
            let cells = self.cells(cohort);
            cells.map(move |(_, cell)| value(cohort, cell).abs())
        });
        let largest = values.fold(f64::MIN_POSITIVE, f64::max);
        move |cohort| {
            html! {
                @for (offset, found) in self.cells(cohort) {
                    @let (value, total) = (value(cohort, found), text::amount(found.total.unwrap_or(0.into())));
                    @let detail = match per_user {
                        true => format!("{total} over a cohort of {}", text::grouped(cohort.size)),
                        false => format!("{total} from {}", text::count(found.users, "user")),
                    };
                    (cell(&self.title(cohort, offset), found.complete, value / largest, &text::rounded(value), &detail))
                }
            }
        }
    }

    fn cells<'c>(&self, cohort: &'c Cohort) -> impl Iterator<Item = (usize, &'c RetentionCell)> {
        (self.offsets.iter()).map_while(|&offset| Some((offset, cohort.cells.get(offset)?)))
    }

    fn title(&self, cohort: &Cohort, offset: usize) -> String {
        let period = text::period(cohort.period, self.by);
        format!("{period}, {} {offset}", self.by.noun())
    }

    /// `before` and `after` name the columns on either side of the offsets, `top` are rows above the
    /// cohorts', and `cells` draws those of a cohort after its size.
    fn table(
        &self,
        cohorts: &[Cohort],
        [before, after]: [&[&str]; 2],
        top: Markup,
        cells: impl Fn(usize, &Cohort) -> Markup,
    ) -> Markup {
        if cohorts.is_empty() {
            return html! { p.empty { "No cohort starts in this range." } };
        }
        let noun = text::capitalised(self.by.noun());
        let table = |name: &str, top: Markup, rows: std::ops::Range<usize>| {
            html! {
                div.scroll { table.cohorts role="grid" aria-label=(name) {
                    thead { tr {
                        th scope="col" { (self.heading) } th scope="col" { "Users" }
                        @for name in before { th.total scope="col" { (name) } }
                        @for offset in self.offsets { th scope="col" { (noun) " " (offset) } }
                        @for name in after { th scope="col" { (name) } }
                    } }
                    (top)
                    @for index in rows {
                        @let cohort = &cohorts[index];
                        tr {
                            th scope="row" { (text::period(cohort.period, self.by).trim_start_matches("Week of ")) }
                            td { (text::grouped(cohort.size)) }
                            (cells(index, cohort))
                        }
                    }
                } }
            }
        };
        let folded = cohorts.len().saturating_sub(COHORTS_IN_VIEW);
        let mut shown = cohorts.iter().flat_map(|cohort| self.cells(cohort));
        html! {
            @if shown.any(|(_, cell)| !cell.complete) { (chart::legend(&[chart::UNFINISHED])) }
            (table(self.name, top, folded..cohorts.len()))
            @if folded > 0 {
                details {
                    summary { (text::count(folded as u64, "earlier cohort")) }
                    (table(&format!("{}, earlier cohorts", self.name), html! {}, 0..folded))
                }
            }
        }
    }
}

fn latest(cohorts: &[Cohort]) -> &[Cohort] {
    &cohorts[cohorts.len().saturating_sub(MOST_COHORTS)..]
}

/// A cell whose `heat` is between -1 and 1. Only zero has the palest shade.
fn cell(title: &str, complete: bool, heat: f64, shown: &str, detail: &str) -> Markup {
    let (class, unfinished) = match heat {
        _ if !complete => ("partial".into(), " (unfinished)"),
        ..0.0 => ("negative".into(), ""),
        _ => (format!("h{}", (heat.min(1.0) * DARKEST).ceil()), ""),
    };
    html! { td class={ "heat " (class) } data-tip=(format!("{title}{unfinished}\n{detail}")) { (shown) } }
}

fn of(back: u64, size: u64) -> String {
    let (share, users) = (text::percent(back, size), text::count(size, "user"));
    format!("{share}: {} of {users}", text::grouped(back))
}

/// The share of all cohorts that came back at each offset.
pub fn curve(retention: &Retention, by: Period) -> Markup {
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
    chart::columns("Retention curve", &Vec::from_iter(columns), Style::Curve)
}
