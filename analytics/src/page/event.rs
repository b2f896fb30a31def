//! The tab of one event, or of several together.

use maud::{Markup, html};

use super::overview::Overview;
use super::{Cards, Page, Tab, Width, paths, retention, series, shares, text, totals};
use crate::{Period, Reports, Result};

pub fn panel(page: &Page, reports: &Reports, tab: &Tab) -> Result<Markup> {
    let event = tab.events.as_str();
    let by = page.period_for(reports.range(&[event])?);
    let periods = [Period::Day, page.week, Period::Month];
    let actives = periods.map(|by| reports.clone().by(by).active(event));
    let periodic = reports.clone().by(by);
    let cohorts = periodic.retention(event, &retention::options());
    let stickiness = reports.stickiness(event);
    // Of an event that happens once, such as signing up, these would be all zeros.
    let has_returns = cohorts.as_ref().map_or(true, retention::has_returns);
    let repeats = has_returns
        || stickiness
            .as_ref()
            .map_or(true, |days| days.at_least(2) > 0);

    let overview = Overview {
        reports,
        event,
        actives: actives
            .each_ref()
            .map(|rows| rows.as_deref().unwrap_or_default()),
        retention: cohorts
            .as_ref()
            .ok()
            .filter(|_| has_returns)
            .map(|cohorts| (cohorts, by)),
        repeats,
    };
    let figures = overview.figures()?;
    let mut cards = Cards::new(&tab.name);
    for (rows, by) in actives.into_iter().zip(periods) {
        series::actives(&mut cards, rows, by)?;
    }
    totals::add(&mut cards, &periodic, event, by)?;
    if has_returns {
        retention::add(&mut cards, cohorts, by)?;
    }
    if repeats {
        series::lifecycle(&mut cards, periodic.lifecycle(event), by)?;
        let range = text::shortened(reports, &[event]);
        let about = &format!("Users by the number of days on which they were active{range}");
        cards.add(
            "Stickiness",
            about,
            Width::Half,
            stickiness.map(|days| shares::distribution(&days)),
        )?;
        let about = &format!("Users by their longest run of consecutive days{range}");
        let streaks = reports
            .streaks(event)
            .map(|days| shares::distribution(&days));
        cards.add("Streaks", about, Width::Half, streaks)?;
    }
    if event != "*" {
        paths::add(&mut cards, reports, event)?;
    }
    for column in &page.split {
        let about = "Users who were seen with each value; one user may have several";
        cards.add(
            &format!("By {column}"),
            about,
            Width::Full,
            shares::split(reports, event, column),
        )?;
    }
    if !repeats {
        cards.note(html! { p.about { "No user did this on more than one day of the range." } });
    }
    Ok(html! { (figures) (cards.finish()) })
}
