//! The page's options. Its flags and keywords derive from this file.

use bitshelf::View;

use super::Page;
use crate::options::{Given, Options, Place, flag};
use crate::request::options::{By, ByOrTotal, attempts, week};
use crate::{Entry, Reports, Result, Scope, split_events};

/// A page with its days and users, as a caller names it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PageRequest {
    /// What to put on it.
    pub page: Page,
    /// Which days and which users.
    pub scope: Scope,
    /// When users enter its funnels.
    pub entry: Entry,
}

impl PageRequest {
    /// Its options by name.
    pub const OPTIONS: Options<PageRequest> = Options::new("report", PageRequest::read);

    /// The page's HTML.
    pub fn render(&self, view: &View) -> Result<String> {
        let all = Reports::new(view)?.by(self.page.period.unwrap_or_default());
        (self.page).render(&self.scope.narrow_by_days(all)?.entry(self.entry))
    }

    fn read(given: &mut Given) -> Result<PageRequest> {
        let help = "Events or key patterns, each on a tab. By default all together, and then the 12 \
                    with the most users.";
        let events = given.many(flag("events", "EVENT").place(Place::Positional).help(help))?;
        let help = "Add a funnel with these steps. Repeat it for several.";
        let funnels: Vec<String> = given.many(flag("funnel", "EVENT,...").help(help))?;
        let steps =
            |text: &String| Vec::from_iter(split_events(text, ',').into_iter().map(Into::into));
        let mut funnels = funnels.iter().map(steps);
        let first = attempts(given, funnels.next().unwrap_or_default())?;
        let help = "Break events and funnels down by a segment, or by a column that the rows keep.";
        let split = given.many(flag("split", "COL").help(help))?;
        let help = "The period of retention, lifecycle and totals. By default it suits the range.";
        let by: Option<By> = given.one(flag("by", "PERIOD").help(help))?;
        let week = week(given)?;
        let title = given.one(flag("title", "TEXT").help("The page's heading."))?;
        let scope = Scope::read(given)?;
        given.refuse(scope.conflict())?;
        let page = Page {
            title: title.unwrap_or(Page::default().title),
            audience: scope.filter.clone(),
            period: by.map(|by| ByOrTotal::from(by).period(week)),
            funnel: first.steps,
            more_funnels: funnels.collect(),
            window: first.window,
            events,
            week,
            split,
        };
        let entry = first.entry;
        Ok(PageRequest { page, scope, entry })
    }
}
