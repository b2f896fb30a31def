//! Takes each step in a database and in its books.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bitshelf::{Key, Options, Space};
use bitshelf_analytics::{
    Copies, Decimal, Error, IdMode, Import, ImportMode, Input, Measure, Merge, MergeSource, Policy,
    Result, Setup, Tracker, User, alias, delete_keys, forget,
};
use bitshelf_wal::sim::SimDisk;
use parking_lot::Mutex;

use super::ask::{SURELY_KEPT, Tally, ask};
use super::books::{Books, EventDay, Way};
use super::happenings::{self, DAY, DAYS, EVENTS, Happening, Who, date_of};
use super::step::{Action, Flag, Load, Mix, SITES, Step};
use crate::shelf::Shelf;

struct Site {
    shelf: Shelf,
    path: String,
    books: Books,
    happenings: Vec<Happening>,
    backup: Option<(SimDisk, String, Books)>,
}

pub struct World {
    sites: Vec<Site>,
    mix: Mix,
    has_devices: bool,
    /// Each step takes a second. The books count thousandths of it.
    now: u64,
    has_policies: bool,
    pub tally: Tally,
}

impl Site {
    fn report_on(&self, (event, day): EventDay) -> Result<()> {
        let day = date_of(day);
        self.shelf.report(|it| {
            it.from(day)
                .to(day)
                .totals(event, &Measure::Count)
                .map(drop)
        })
    }

    /// Which days are dropped has tests of its own, so the books take the database's word for it.
    fn has_dropped(&self, (event, day): EventDay) -> bool {
        let (key, mut record) = (
            Key::in_space(Space(128), format!("lost:{event}")),
            [0; 1000],
        );
        self.shelf
            .db
            .snapshot()
            .unwrap()
            .read_bytes(key, 0, &mut record)
            .unwrap();
        String::from_utf8_lossy(&record).contains(&date_of(day).to_string())
    }
}

impl World {
    pub fn new(seed: u64, mix: Mix) -> World {
        let (mut rng, has_devices) = (fastrand::Rng::with_seed(seed), !seed.is_multiple_of(4));
        let site = |site| {
            let shelf = Shelf::new();
            let ids = Some(if has_devices {
                IdMode::Mapped
            } else {
                IdMode::Direct
            });
            shelf.set_up(Setup { zone: None, ids }).unwrap();
            Site {
                happenings: happenings::at_site(&mut rng, site, has_devices),
                path: "/db".into(),
                books: Books::default(),
                backup: None,
                shelf,
            }
        };
        World {
            sites: (0..SITES).map(site).collect(),
            now: 0,
            has_policies: false,
            tally: Tally::default(),
            mix,
            has_devices,
        }
    }

    fn open(&self, disk: SimDisk, path: &str) -> Shelf {
        let shelf = Shelf::at(disk, Options::new(), path);
        self.set_clock(&shelf);
        shelf
    }

    fn set_clock(&self, shelf: &Shelf) {
        shelf.set_clock(&format!("2030-01-01T00:00:{:02}Z", self.now / 1000));
    }

    pub fn take(&mut self, step: &Step) -> std::result::Result<(), String> {
        self.now += 1000;
        self.sites
            .iter()
            .for_each(|site| self.set_clock(&site.shelf));
        let (site, crashed) = (&self.sites[step.site], Arc::new(Mutex::new(None)));
        let (before, disk, path) = (
            site.books.clone(),
            site.shelf.disk.clone(),
            site.path.clone(),
        );
        if let Some(crash_at) = step.crash_at {
            let (crashed, changes) = (crashed.clone(), AtomicU64::new(0));
            disk.intercept(move |disk, access| {
                if (access.action.changes_disk() || access.action.is_sync())
                    && changes.fetch_add(1, Ordering::Relaxed) == crash_at
                {
                    *crashed.lock() = Some(disk.after_power_loss(access.number));
                }
                None
            });
        }
        let outcome = self.act(step.site, &step.action);
        disk.stop_intercepting();
        let is_late = self.mix == Mix::Ordinary && self.has_policies;
        match outcome {
            Ok(()) => self.tally.written += 1,
            // Only a dropped day cannot tell whether it has a row.
            Err(Error::Overlap { .. }) if is_late => {}
            Err(
                error @ (Error::PartlyThere { .. }
                | Error::ReplacesMore { .. }
                | Error::Overlap { .. }
                | Error::Dropped { .. }),
            ) => {
                self.tally.refuse("write", &error);
            }
            Err(error) if error.to_string().contains("other dropped days") => {
                self.tally.refuse("write", &error)
            }
            Err(error) => return Err(error.to_string()),
        }
        let (site, first) = (
            &self.sites[step.site],
            if is_late { SURELY_KEPT } else { 0 },
        );
        let tally = ask(&site.shelf, &site.books, (self.mix, first), step.luck)?;

        self.tally.add(&tally);
        if let Some(disk) = crashed.lock().take() {
            let shelf = self.open(disk, &path);
            ask(&shelf, &site.books, (self.mix, first), step.luck)
                .or_else(|_| ask(&shelf, &before, (self.mix, first), step.luck))?;
        }
        Ok(())
    }

    /// Whether a person is still known everywhere. What forgotten ones do later has tests of its own.
    fn is_remembered(&self, who: Who) -> bool {
        let (Who::User(person) | Who::Device(person)) = who else {
            return false;
        };
        (self.sites.iter()).all(|site| !site.books.forgotten.contains(&Who::User(person)))
    }

    fn act(&mut self, number: usize, action: &Action) -> Result<()> {
        if let Action::TrackPlain { person, .. }
        | Action::SetBit { person, .. }
        | Action::Alias(person)
        | Action::ImportUsers { person, .. } = *action
            && !self.is_remembered(Who::User(person))
        {
            return Ok(());
        }
        let (site, stamp) = (&mut self.sites[number], (number, self.now));
        let plain = |event, person, day: i64| Happening {
            serial: 1_000_000 + stamp.1,
            who: Who::User(person),
            second: (day + 1) * DAY - stamp.1 as i64 / 1000,
            country: "",
            cents: None,
            has_twin: false,
            event,
        };
        match *action {
            Action::Import(ref load) => self.import(number, load)?,
            Action::Track { ref seconds } => self.track(number, seconds)?,
            Action::Merge(source) => self.merge(number, source)?,
            Action::TrackPlain { event, person, day } => {
                let happening = plain(event, person, day);
                site.shelf
                    .try_track(event, &person.to_string(), &happening.time().to_string())?;
                site.books.add(stamp, happening, Way::Tracked);
            }
            Action::SetBit { event, person, day } => {
                let (key, view) = (
                    format!("{event}:{}", date_of(day)),
                    site.shelf.db.snapshot()?,
                );
                let offset = match self.has_devices {
                    true => view.offset_of(person.to_string())?,
                    false => Some(person),
                };
                if let Some(offset) = offset
                    && view.count(&*key)? > 0
                    && site.shelf.db.set(&*key, offset)?
                {
                    site.books.add(stamp, plain(event, person, day), Way::Bit);
                }
            }
            Action::Alias(person) if self.has_devices => {
                let link = [(format!("d{person}"), person.to_string())];
                site.shelf.db.transaction(|tx| alias(tx, &link))?;
                site.books.joined.insert(person);
            }
            Action::Alias(_) => {}
            Action::ImportUsers { person, is_pro } => {
                let table = format!(
                    "user,plan\n{person},{}\n",
                    if is_pro { "pro" } else { "free" }
                );
                Import::default().run_users(
                    &site.shelf.db,
                    [Input::reader("users", table.as_bytes())],
                    |_| {},
                )?;
                site.books
                    .pros
                    .values_mut()
                    .for_each(|pros| _ = pros.remove(&person));
                site.books
                    .pros
                    .entry(number)
                    .or_default()
                    .extend(is_pro.then_some(person));
            }
            Action::Forget(person) => {
                site.shelf
                    .db
                    .transaction(|tx| forget(tx, [person.to_string()]))?;
                site.books.forget(Who::User(person));
            }
            Action::Keep {
                event,
                days,
                totals,
            } => {
                let policy = Policy {
                    keep_days: days,
                    totals: totals && days.is_some(),
                    buckets: None,
                };
                site.shelf.db.transaction(|tx| policy.apply(tx, event))?;
                self.has_policies = true;
            }
            Action::Delete { event, day } => {
                let key = format!("{event}:{}", date_of(day));
                site.shelf
                    .db
                    .transaction(|tx| delete_keys(tx, &[key.into()]))?;
                // The oldest day is dropped, a later one is taken back, and the only one takes its event along.
                if matches!(
                    site.report_on((event, day)),
                    Err(Error::UnknownEvent { .. })
                ) {
                    site.books.delete(|(it, _)| it == event);
                } else if !site.has_dropped((event, day)) {
                    site.books.delete(|it| it == (event, day));
                }
            }
            // A copy from before the first row counts as another device.
            Action::Backup if site.shelf.hidden("own-origin").is_empty() => {}
            Action::Backup => {
                let path = format!("/backup{}", self.now);
                site.shelf.db.backup(&path)?;
                site.backup = Some((site.shelf.disk.after_kill(), path, site.books.clone()));
            }
            Action::Restore => {
                if let Some((disk, path, books)) = site.backup.clone() {
                    let shelf = self.open(disk.after_kill(), &path);
                    let site = &mut self.sites[number];
                    (site.shelf, site.path, site.books) = (shelf, path, books);
                }
            }
            Action::PowerLoss => {
                let (disk, path) = (
                    site.shelf.disk.after_power_loss(self.now),
                    site.path.clone(),
                );
                self.sites[number].shelf = self.open(disk, &path);
            }
            Action::Compact => site.shelf.db.compact(drop)?,
        }
        Ok(())
    }

    fn track(&mut self, number: usize, seconds: &std::ops::Range<i64>) -> Result<()> {
        let site = &self.sites[number];
        let new = site.happenings.iter().filter(|it| {
            seconds.contains(&it.second)
                && !it.has_twin
                && !it.has_bare_date()
                && !site.books.has(it)
                && self.is_remembered(it.who)
        });
        let new = Vec::from_iter(new.copied().step_by(2));
        let events = new.iter().map(|it| {
            let user = match it.who {
                Who::Device(person) => User::id(format!("anonymous:d{person}")),
                Who::User(person) => User::id(person),
                Who::Guest => unreachable!(),
            };
            let event = user
                .did(it.event)
                .at(it.time())
                .property("country", it.country);
            event.amount("amount", Decimal::new(it.cents.unwrap_or(0).into(), 2))
        });
        let events = events.zip(&new).filter(|(_, it)| it.cents.is_some());
        Tracker::new(site.shelf.db.clone()).track_all(events.map(|(event, _)| event))?;
        for happening in new.into_iter().filter(|it| it.cents.is_some()) {
            self.sites[number]
                .books
                .add((number, self.now), happening, Way::Tracked);
        }
        Ok(())
    }

    fn import(&mut self, number: usize, load: &Load) -> Result<()> {
        let file = |seconds: &std::ops::Range<i64>| {
            let rows = self.sites[load.of].happenings.iter().filter(|it| {
                seconds.contains(&it.second)
                    && it.has_bare_date() == load.has(Flag::BareDates)
                    && (it.who != Who::Guest || load.has(Flag::Guests))
                    && !(load.has(Flag::Replace)
                        && (it.serial / 2 + seconds.end as u64).is_multiple_of(7))
            });
            Vec::from_iter(rows.copied())
        };
        let files = Vec::from_iter(load.files.iter().map(file).filter(|file| !file.is_empty()));
        let logs = Vec::from_iter(files.iter().map(|rows| {
            let again = rows.iter().step_by(5).filter(|_| load.has(Flag::EventId));
            let rows = Vec::from_iter(rows.iter().chain(again).copied());
            happenings::log(&rows, !load.has(Flag::LacksCountry), self.has_devices)
        }));
        let (site, stamp) = (&mut self.sites[number], (number, self.now));
        let has_dropped = |it: &Happening| site.has_dropped((it.event, it.day()));
        // There, the flag would be a false promise that the rows are new.
        let appends = load.has(Flag::Append)
            && !files
                .iter()
                .flatten()
                .any(|it| site.books.has(it) && (has_dropped(it) || load.has(Flag::BareDates)));
        let named = |flag, name: &str| load.has(flag).then(|| name.to_owned());
        let import = Import {
            properties: Vec::from_iter(named(Flag::Country, "country")),
            sums: Vec::from_iter(named(Flag::Amount, "amount")),
            event_id: named(Flag::EventId, "serial"),
            count: load.has(Flag::Count),
            days_only: load.has(Flag::DaysOnly),
            guests: load.has(Flag::Guests),
            memory: if load.has(Flag::LittleMemory) {
                1 << 10
            } else {
                1 << 24
            },
            mode: match load.has(Flag::Replace) {
                true => ImportMode::Replace {
                    force: load.has(Flag::Force),
                },
                false if appends => ImportMode::Append,
                false => ImportMode::Add,
            },
            ..Import::default()
        };
        if logs.is_empty() {
            return Ok(());
        }
        import.run(
            &site.shelf.db,
            logs.iter().map(|log| Input::reader("log", log.as_bytes())),
            |_| {},
        )?;

        let books = &mut site.books;
        let rows = Vec::from_iter(
            files
                .into_iter()
                .flatten()
                .filter(|it| !books.forgotten.contains(&it.who)),
        );
        for row in rows.iter().filter(|_| load.has(Flag::Replace)) {
            books.overrule((row.event, row.day()));
        }
        for row in rows {
            if !books.has(&row) {
                books.add(stamp, row, Way::Imported);
            }
        }
        Ok(())
    }

    fn merge(&mut self, number: usize, source: usize) -> Result<()> {
        let (ours, theirs) = (&self.sites[number], &self.sites[source]);
        let days = EVENTS
            .into_iter()
            .flat_map(|event| (0..DAYS).map(move |day| (event, day)));
        let days =
            Vec::from_iter(days.filter(|day| theirs.books.pages.keys().any(|(it, _)| it == day)));
        let mut inexact = BTreeSet::from_iter(
            days.iter()
                .copied()
                .filter(|day| theirs.report_on(*day).is_err()),
        );
        let run = |copies| {
            let sources = [MergeSource::open(&theirs.shelf.db, source.to_string())];
            Merge {
                copies,
                ..Merge::default()
            }
            .run(&ours.shelf.db, sources)
        };
        let is_restored = |site: usize| self.sites[site].path != "/db";
        // The rows of a restored database also raise the question when they come through another.
        let has_restored_rows = (theirs.books.pages.keys()).any(|(_, origin)| is_restored(*origin));
        let was_put_back = match run(None) {
            Err(Error::Copied { .. }) if is_restored(source) || has_restored_rows => {
                run(Some(Copies::Same)).map(|_| is_restored(source))?
            }
            merged => merged.map(|_| false)?,
        };
        inexact.extend(days.into_iter().filter(|day| ours.report_on(*day).is_err()));
        // A day that was deleted here cannot come back once its source has dropped it.
        let mut books = theirs.books.clone();
        let is_gone = |key: &(EventDay, usize), _: &mut _| {
            !ours.books.pages.contains_key(key)
                && theirs.has_dropped(key.0)
                && !ours.has_dropped(key.0)
        };
        for ((day, _), page) in books.pages.extract_if(.., is_gone) {
            books
                .leftovers
                .extend(page.rows.iter().map(|(it, _)| (day, it.who)));
        }
        let (theirs, books) = (books, &mut self.sites[number].books);
        books.put_back.extend(was_put_back.then_some(source));
        books.merge(number, (source, &theirs), |day| !inexact.contains(&day));
        Ok(())
    }
}
