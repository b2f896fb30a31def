//! The reports as one HTML file that needs no network.

mod chart;
mod event;
mod overview;
mod retention;
mod text;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::{Error, Period, Reports, Result};

pub use text::grouped;

/// Without a choice of events, the page has those with the most users.
const MOST_EVENTS: usize = 12;

/// What to put on a page.
///
/// ```
/// use bitshelf_analytics::{Page, Reports};
///
/// # let dir = tempfile::tempdir()?;
/// # let db = bitshelf::Db::open(dir.path())?;
/// db.set_many("login:2025-01-01", &[1, 2, 3])?;
/// let snapshot = db.snapshot()?;
/// let html = Page::default().render(&Reports::new(&snapshot)?)?;
/// assert!(html.contains("Daily active users"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Page {
    /// The heading.
    pub title: String,
    /// Words for the reader on which users are counted, if not all.
    pub audience: Option<String>,
    /// The events, each on a tab. By default, the twelve with the most users.
    pub events: Vec<String>,
    /// The period of retention and lifecycle. By default it suits the length of the range.
    pub period: Option<Period>,
    /// Weeks, with the day on which they start.
    pub week: Period,
    /// The steps of a funnel, if one is wanted.
    pub funnel: Vec<String>,
    /// The funnel's window in days.
    pub window: u32,
    /// Segment columns to break each event down by.
    pub split: Vec<String>,
}

impl Default for Page {
    fn default() -> Page {
        Page {
            title: "Activity report".into(),
            audience: None,
            events: Vec::new(),
            period: None,
            week: Period::WEEK,
            funnel: Vec::new(),
            window: 7,
            split: Vec::new(),
        }
    }
}

impl Page {
    /// The page's HTML, for the range and the users of `reports`.
    pub fn render(&self, reports: &Reports) -> Result<String> {
        let mut events = self.events.clone();
        let mut left_out = 0;
        if events.is_empty() {
            let mut all = reports.events()?;
            all.sort_by_key(|event| std::cmp::Reverse((event.users, event.user_days)));
            left_out = all.len().saturating_sub(MOST_EVENTS);
            events.extend(all.into_iter().take(MOST_EVENTS).map(|event| event.name));
        }
        if events.is_empty() {
            return Err(Error::Invalid("there are no events to report on".into()));
        }
        let (first, last) = reports.range(&[&events[..], &self.funnel[..]].concat())?;
        // An event that stopped early shows its quiet days, like the others.
        let reports = &reports.clone().to(last);
        let panels = events.iter().map(|name| event::panel(self, reports, name));
        let panels = panels.collect::<Result<Vec<_>>>()?;
        let funnel = (!self.funnel.is_empty())
            .then(|| self.funnel(reports))
            .transpose()?;

        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (self.title) }
                    link rel="icon" href="data:,";
                    style { (PreEscaped(include_str!("page.css"))) }
                }
                body {
                    header {
                        h1 { (self.title) }
                        p {
                            (text::day(first)) " – " (text::day(last)) " · " (reports.zone())
                            @if let Some(audience) = &self.audience { " · users in " code { (audience) } }
                        }
                    }
                    nav hidden {
                        @for name in &events { button { (name) } }
                    }
                    main {
                        @for (name, panel) in events.iter().zip(panels) {
                            article { h2 { (name) } (panel) }
                        }
                        @if let Some(funnel) = funnel { div.cards { (funnel) } }
                    }
                    footer {
                        "Exact counts of distinct users, made by bitshelf on " (text::day(reports.today())) ". "
                        "Hatched periods are unfinished, or cut by the range."
                        @if left_out > 0 { " Events with fewer users, not shown: " (left_out) "." }
                    }
                    div #tip hidden {}
                    script { (PreEscaped(include_str!("page.js"))) }
                }
            }
        };
        Ok(page.into_string())
    }

    fn funnel(&self, reports: &Reports) -> Result<Markup> {
        let body = reports.funnel(&self.funnel, self.window).map(|steps| {
            let entered = steps[0].same_day_or_later;
            let bars = steps.iter().enumerate().map(|(index, step)| chart::Bar {
                label: format!("{}. {}", index + 1, step.event),
                value: step.same_day_or_later,
                sure: Some(step.later_day),
            });
            html! {
                (chart::legend(&[("main", "On a later day than the step before"), ("soft", "On the same day or later")]))
                (chart::bars(&bars.collect::<Vec<_>>(), entered, entered))
            }
        });
        let days = text::count(self.window.into(), "day");
        card(
            "Funnel",
            &format!("Users who reached each step within {days} of the first"),
            Width::Full,
            body,
        )
    }
}

#[derive(PartialEq)]
enum Width {
    Half,
    Full,
}

/// One report under its title. If it needs dropped days, the card says so and the page goes on.
fn card(title: &str, about: &str, width: Width, body: Result<Markup>) -> Result<Markup> {
    let body = match body {
        Err(Error::Dropped { last, .. }) => html! {
            p.empty { "Not available: days up to " (text::day(last)) " are no longer kept." }
        },
        body => body?,
    };
    Ok(html! {
        section.card.full[width == Width::Full] { h3 { (title) } p.about { (about) } (body) }
    })
}
