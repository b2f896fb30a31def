//! What one database should hold, as plain lists.

use std::collections::{BTreeMap, BTreeSet};

use super::happenings::{Happening, Who};

pub type EventDay = (&'static str, i64);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    Imported,
    Tracked,
    /// Only a bit was set, so it is no row.
    Bit,
}

/// What one site recorded of an event on a day, and when it last changed that.
#[derive(Clone, Debug, Default)]
pub struct Page {
    pub written: u64,
    /// The older state that has last replaced a newer one.
    reverted_to: Option<u64>,
    pub rows: Vec<(Happening, Way)>,
}

#[derive(Clone, Debug, Default)]
pub struct Books {
    pub pages: BTreeMap<(EventDay, usize), Page>,
    /// Users who may still count although a source has taken them back. A day that has been dropped
    /// cannot give them up, and one without rows cannot tell which of two sources is newer.
    pub leftovers: BTreeSet<(EventDay, Who)>,
    /// The persons whose devices are joined to them.
    pub joined: BTreeSet<u64>,
    pub forgotten: BTreeSet<Who>,
    /// The paying persons, by the site that said so.
    pub pros: BTreeMap<usize, BTreeSet<u64>>,
    /// The sources that were put back from a backup.
    pub put_back: BTreeSet<usize>,
}

impl Books {
    pub fn user(&self, who: Who) -> Who {
        match who {
            Who::Device(person) if self.joined.contains(&person) => Who::User(person),
            other => other,
        }
    }

    pub fn rows(&self) -> impl Iterator<Item = &(Happening, Way)> + Clone {
        self.pages.values().flat_map(|page| &page.rows)
    }

    pub fn has(&self, happening: &Happening) -> bool {
        self.rows().any(|(it, _)| it.serial == happening.serial)
    }

    pub fn is_pro(&self, who: Who) -> bool {
        matches!(who, Who::User(person) if self.pros.values().any(|pros| pros.contains(&person)))
    }

    pub fn add(&mut self, (site, now): (usize, u64), happening: Happening, way: Way) {
        let page = self
            .pages
            .entry(((happening.event, happening.day()), site))
            .or_default();
        page.written = now;
        page.rows.push((happening, way));
    }

    /// Empties a day, so that only a later state of a source brings its rows back.
    pub fn overrule(&mut self, day: EventDay) {
        for (_, page) in self.pages.iter_mut().filter(|(key, _)| key.0 == day) {
            page.rows.clear();
            // It is now newer than its origin's state, and older than that of any later step.
            page.written = page.written.max(page.written / 1000 * 1000 + 500);
        }
        self.leftovers.retain(|(it, _)| *it != day);
    }

    pub fn delete(&mut self, is_gone: impl Fn(EventDay) -> bool) {
        self.pages.retain(|(day, _), _| !is_gone(*day));
        self.leftovers.retain(|(day, _)| !is_gone(*day));
    }

    pub fn forget(&mut self, who: Who) {
        let mut ids = vec![who];
        if let Who::User(person) | Who::Device(person) = who
            && self.joined.remove(&person)
        {
            ids = vec![Who::User(person), Who::Device(person)];
        }
        for page in self.pages.values_mut() {
            page.rows.retain(|(it, _)| !ids.contains(&it.who));
        }
        for pros in self.pros.values_mut() {
            pros.retain(|person| !ids.contains(&Who::User(*person)));
        }
        self.leftovers.retain(|(_, who)| !ids.contains(who));
        self.forgotten.extend(ids);
        // A day that has lost everyone is as if it had been deleted.
        let left = BTreeSet::from_iter(self.rows().map(|(it, _)| (it.event, it.day())));
        self.pages.retain(|(day, _), _| left.contains(day));
    }

    /// Takes in the newer pages of a source. `is_exact` says whether a day has all its rows in both.
    pub fn merge(
        &mut self,
        site: usize,
        (number, source): (usize, &Books),
        is_exact: impl Fn(EventDay) -> bool,
    ) {
        for who in &source.forgotten - &self.forgotten {
            self.forget(who);
        }
        let forgotten = self.forgotten.clone();
        let is_welcome = |who| !forgotten.contains(&source.user(who));
        self.joined.extend(
            source
                .joined
                .iter()
                .filter(|it| is_welcome(Who::User(**it))),
        );
        let pros = source.pros.values().flatten().copied();
        self.pros.insert(
            number,
            pros.filter(|it| is_welcome(Who::User(*it))).collect(),
        );
        self.leftovers
            .extend(source.leftovers.iter().filter(|(_, who)| is_welcome(*who)));

        for (&(day, origin), theirs) in &source.pages {
            let mut rows = Vec::from_iter(
                theirs
                    .rows
                    .iter()
                    .copied()
                    .filter(|(it, _)| is_welcome(it.who)),
            );
            let ours = self.pages.entry((day, origin)).or_default();
            let goes_back = origin == number
                && self.put_back.contains(&number)
                && theirs.written / 1000 < ours.written / 1000
                && ours.reverted_to != Some(theirs.written);
            if theirs.written > ours.written || goes_back {
                ours.reverted_to = goes_back.then_some(theirs.written);
                ours.written = theirs.written.max(ours.written + 1);
                let arrived = BTreeSet::from_iter(rows.iter().map(|(it, _)| it.serial));
                std::mem::swap(&mut rows, &mut ours.rows);
                // A row that was imported here too is now the source's.
                if let Some(own) = self.pages.get_mut(&(day, site)) {
                    let same = own.rows.extract_if(.., |(it, way)| {
                        *way == Way::Imported && arrived.contains(&it.serial)
                    });
                    rows.extend(same);
                }
            }
            // A device's earlier rows go once the source shows whose they were.
            if let Some(ours) = self.pages.get_mut(&(day, origin))
                && origin != site
                && ours.written == theirs.written
            {
                let strays = ours.rows.extract_if(.., |(it, _)| !is_welcome(it.who));
                rows.extend(strays);
            }
            if !is_exact(day) {
                self.leftovers
                    .extend(rows.iter().map(|(it, _)| (day, it.who)));
            }
        }
    }
}
