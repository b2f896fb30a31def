//! The headline figures of an event.

use maud::{Markup, html};

use super::text;
use crate::{Active, Period, Reports, Result, Retention};

/// Four whole weeks, so that no weekday counts more than another.
const DAYS_AVERAGED: usize = 28;
/// The days of the month in "daily over monthly".
const DAYS_OF_A_MONTH: usize = 30;

pub struct Overview<'a> {
    pub reports: &'a Reports<'a>,
    pub event: &'a str,
    /// By day, week and month. Those that need dropped days are empty.
    pub actives: [&'a [Active]; 3],
    pub retention: Option<(&'a Retention, Period)>,
    /// Whether anyone was active on more than one day.
    pub repeats: bool,
}

impl Overview<'_> {
    pub fn figures(&self) -> Result<Markup> {
        let [daily, weekly, monthly] = self.actives;
        let days: Vec<&Active> = finished(daily).take(2 * DAYS_AVERAGED).collect();
        let (recent, before) = days.split_at(days.len().min(DAYS_AVERAGED));
        let came_back = self
            .retention
            .and_then(|(cohorts, by)| Some((cohorts.pooled(1)?, by)));
        Ok(html! {
            div.figures {
                @if let Ok(total) = self.reports.distinct_users(self.event) {
                    (figure("Users", text::grouped(total), None, "in the whole range"))
                }
                @if !recent.is_empty() {
                    @let value = text::mean(mean(recent));
                    @let change = (before.len() == DAYS_AVERAGED).then(|| (mean(before), mean(recent)));
                    (figure("Daily active", value, change, &format!("latest {}-day average", recent.len())))
                }
                @for (name, rows, by) in [("Weekly active", weekly, Period::WEEK), ("Monthly active", monthly, Period::Month)] {
                    @if let Some(last) = finished(rows).next() {
                        @let change = finished(rows).nth(1).map(|row| (row.users as f64, last.users as f64));
                        (figure(name, text::grouped(last.users), change, &text::period(last.period, by)))
                    }
                }
                (self.daily_over_monthly(&days[..days.len().min(DAYS_OF_A_MONTH)])?)
                @if let Some(((back, size), by)) = came_back {
                    (figure("Came back", text::percent(back, size), None, &format!("new users, a {} later", by.noun())))
                }
            }
        })
    }

    /// The users of an average one of `days`, latest first, as a share of the users of all of them.
    fn daily_over_monthly(&self, days: &[&Active]) -> Result<Markup> {
        let ([last, .., first], true) = (days, self.repeats) else {
            return Ok(html! {});
        };
        let month = self.reports.clone().from(first.period).to(last.period);
        let possible = month.distinct_users(self.event)? * days.len() as u64;
        let share = text::percent(days.iter().map(|day| day.users).sum(), possible);
        let about = format!("DAU/MAU, latest {} days", days.len());
        Ok(html! { @if possible > 0 { (figure("Daily over monthly", share, None, &about)) } })
    }
}

fn mean(days: &[&Active]) -> f64 {
    days.iter().map(|day| day.users).sum::<u64>() as f64 / days.len() as f64
}

/// The whole periods, latest first.
fn finished(rows: &[Active]) -> impl Iterator<Item = &Active> {
    rows.iter().rev().filter(|row| row.whole)
}

/// `change` is the figure for the period before, and the present one.
fn figure(name: &str, value: String, change: Option<(f64, f64)>, about: &str) -> Markup {
    let change = change.filter(|(before, now)| before != now);
    html! {
        div.card {
            h3 { (name) }
            strong { (value) }
            @if let Some((before, now)) = change {
                @let (sign, word) = if now < before { ("▼", "Down") } else { ("▲", "Up") };
                @let share = (before > 0.0).then(|| format!("{:.1}% ", 100.0 * (now / before - 1.0).abs()));
                @let tip = format!("{word} {}from {} in the period before", share.as_deref().unwrap_or(""), text::mean(before));
                @let by = share.as_deref().map_or("from 0", str::trim_end);
                " "
                span.change.down[now < before] role="img" tabindex="0" aria-label=(tip) data-tip=(tip) { (sign) " " (by) }
            }
            p.about { (about) }
        }
    }
}
