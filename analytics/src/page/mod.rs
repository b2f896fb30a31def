//! The reports as one HTML file that needs no network.

mod chart;
mod cohorts;
mod event;
mod funnel;
mod notebook;
mod options;
mod overview;
mod paths;
mod retention;
mod series;
mod shares;
mod text;
mod totals;

use jiff::civil::Date;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::request::options::DEFAULT_WINDOW;
use crate::{Error, Period, Reports, Result, Window};

pub use options::PageRequest;

/// Without a choice of events, the page has those with the most users.
const MOST_EVENTS: usize = 12;
/// Every day of every tab is in the file. This is 50 years for the default tabs.
const MOST_DAYS: u64 = 240_000;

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
    /// The events, each on a tab. By default, all together and then the twelve with the most users.
    pub events: Vec<String>,
    /// The period of retention and lifecycle. By default it suits the length of the range.
    pub period: Option<Period>,
    /// Weeks, with the day on which they start.
    pub week: Period,
    /// The steps of a funnel, if one is wanted.
    pub funnel: Vec<String>,
    /// The steps of further funnels.
    pub more_funnels: Vec<Vec<String>>,
    /// The funnels' window.
    pub window: Window,
    /// Segment columns to break each event and each funnel down by.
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
            more_funnels: Vec::new(),
            window: DEFAULT_WINDOW,
            split: Vec::new(),
        }
    }
}

/// A part of the page that is shown by itself.
struct Tab {
    name: String,
    /// Its selector, which also names it in a link.
    events: String,
}

impl Tab {
    fn of(events: String) -> Tab {
        let name = if events == "*" { "All events" } else { &events };
        Tab {
            name: name.to_owned(),
            events,
        }
    }
}

impl Page {
    /// The page's HTML, for the range and the users of `reports`.
    pub fn render(&self, reports: &Reports) -> Result<String> {
        let (tabs, left_out) = self.tabs(reports)?;
        let funnels = std::iter::once(&self.funnel).chain(&self.more_funnels);
        let funnels = funnels.filter(|steps| !steps.is_empty());
        let events = tabs
            .iter()
            .map(|tab| &tab.events)
            .chain(funnels.clone().flatten());
        let (first, last) = reports.range(&events.collect::<Vec<_>>())?;
        if (last.duration_since(first).as_hours() / 24 + 1) as u64 * tabs.len() as u64 > MOST_DAYS {
            let what = "the number of days on all tabs of a page";
            return Err(Error::TooLarge {
                what,
                limit: MOST_DAYS,
            });
        }
        // An event that stopped early shows its quiet days, like the others.
        let reports = &reports.clone().to(last);

        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (self.title) }
                    link rel="icon" href="data:,";
                    style { (PreEscaped(include_str!("charts.css"))) (PreEscaped(include_str!("page.css"))) }
                }
                body {
                    header {
                        h1 { (self.title) }
                        p {
                            (text::day(first)) " – " (text::day(last)) " · " (reports.zone())
                            @if let Some(audience) = &self.audience { " · users in " code { (audience) } }
                        }
                    }
                    main {
                        @for steps in funnels.clone() { (funnel::section(self, reports, steps)?) }
                        nav hidden aria-label="Events" {
                            @for tab in &tabs { button value=(tab.events) { (tab.name) } }
                        }
                        @for tab in &tabs {
                            article { h2 { (tab.name) } (event::panel(self, reports, tab)?) }
                        }
                        @for steps in funnels { (funnel::splits(self, reports, steps)?) }
                    }
                    footer {
                        "Exact counts of distinct users, made by bitshelf on " (text::day(reports.today())) "."
                        @if left_out > 0 { " Events with fewer users, without a tab: " (left_out) "." }
                    }
                    div #tip hidden aria-hidden="true" {}
                    script { (PreEscaped(include_str!("page.js"))) }
                }
            }
        };
        Ok(page.into_string())
    }

    /// The period for the reports on a range.
    fn period_for(&self, (first, last): (Date, Date)) -> Period {
        self.period
            .unwrap_or(match last.duration_since(first).as_hours() / 24 {
                ..35 => Period::Day,
                35..200 => self.week,
                _ => Period::Month,
            })
    }

    /// The tabs, and the number of events that have none.
    fn tabs(&self, reports: &Reports) -> Result<(Vec<Tab>, usize)> {
        if !self.events.is_empty() {
            return Ok((self.events.iter().cloned().map(Tab::of).collect(), 0));
        }
        let mut all = reports.until_today().events()?;
        if all.is_empty() {
            return Err(Error::Invalid("there are no events to report on".into()));
        }
        all.sort_by_key(|event| std::cmp::Reverse((event.users, event.user_days)));
        let left_out = all.len().saturating_sub(MOST_EVENTS);
        let together = match reports.range(&["*"]) {
            // Events with different kinds of ids, or very many, still have their own tabs.
            Err(Error::Mismatch(_) | Error::TooLarge { .. }) => None,
            range => range.map(|_| (all.len() > 1).then(|| "*".to_owned()))?,
        };
        let largest = all.into_iter().take(MOST_EVENTS).map(|event| event.name);
        Ok((
            together.into_iter().chain(largest).map(Tab::of).collect(),
            left_out,
        ))
    }
}

#[derive(PartialEq)]
enum Width {
    Half,
    Full,
}

/// A grid of reports, each under its title.
struct Cards<'a> {
    /// What they are about. In print each card says so, since a page may start with any of them.
    subject: &'a str,
    html: String,
}

impl<'a> Cards<'a> {
    fn new(subject: &'a str) -> Self {
        Cards {
            subject,
            html: String::new(),
        }
    }

    /// If a report needs dropped days, its card says so and the page goes on.
    fn add(&mut self, title: &str, about: &str, width: Width, body: Result<Markup>) -> Result<()> {
        let body = match body {
            Err(Error::Dropped { last, .. }) => html! {
                p.empty { "Not available: days up to " (text::day(last)) " are no longer kept." }
            },
            body => body?,
        };
        let card = html! {
            section.card.full[width == Width::Full] {
                h3 { (title) span.subject { " · " (self.subject) } }
                @if !about.is_empty() { p.about { (about) } }
                (body)
            }
        };
        self.html += &card.0;
        Ok(())
    }

    /// Adds a line of text between cards.
    fn note(&mut self, note: Markup) {
        self.html += &note.0;
    }

    fn finish(self) -> Markup {
        html! { div.cards { (PreEscaped(self.html)) } }
    }
}
