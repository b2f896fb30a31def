//! Exact funnels, paths and splits by the value at entry, against a plain list of rows.

mod cases;
mod funnels;
mod paths;

use std::collections::BTreeMap;
use std::time::Duration;

use bitshelf::Options;
use bitshelf_analytics::jiff::civil::{Date, date};
use bitshelf_analytics::jiff::tz::TimeZone;
use bitshelf_analytics::jiff::{Timestamp, ToSpan};
use bitshelf_analytics::{IdMode, Import, Reports, Setup, alias};
use bitshelf_wal::sim::SimDisk;
use fastrand::Rng;

use crate::shelf::Shelf;

const EVENTS: [&str; 3] = ["buy", "cart", "view"];
const PAGES: [&str; 4] = ["docs", "home", "pay", ""];
const DAYS: i32 = 6;
/// Each with a day on which its clock changes: forwards, back, by half an hour, and at midnight.
const ZONES: [(&str, Date); 5] = [
    ("UTC", date(2029, 2, 28)),
    ("America/New_York", date(2029, 3, 11)),
    ("Europe/Berlin", date(2029, 10, 28)),
    ("Australia/Lord_Howe", date(2029, 4, 1)),
    ("America/Havana", date(2029, 3, 11)),
];

#[derive(Clone, Copy, Debug)]
struct Row {
    time: Timestamp,
    day: Date,
    event: &'static str,
    page: &'static str,
}

/// A selector, and what it means.
type Step = (&'static str, fn(&Row) -> bool);

/// The first three share no row.
const STEPS: [Step; 7] = [
    ("view", |row| row.event == "view"),
    ("cart", |row| row.event == "cart"),
    ("buy[page!=docs]", |row| {
        row.event == "buy" && row.page != "docs"
    }),
    ("view[page=pay]", |row| {
        row.event == "view" && row.page == "pay"
    }),
    ("view[page=home,pay]", |row| {
        row.event == "view" && ["home", "pay"].contains(&row.page)
    }),
    ("buy|cart", |row| row.event != "view"),
    ("*", |_| true),
];

/// A database, and the same rows by user, in order of time and event.
struct World {
    shelf: Shelf,
    zone: TimeZone,
    users: BTreeMap<String, Vec<Row>>,
    /// The first and last day with rows.
    days: (Date, Date),
}

/// The days and users of a report.
#[derive(Clone, Copy, Debug)]
struct Scope {
    from: Date,
    to: Date,
    /// Only the users who ever bought.
    only_buyers: bool,
}

impl World {
    fn random(seed: u64, users: u64, most_rows: usize) -> World {
        let mut rng = Rng::with_seed(seed);
        let options = Options::new().cache_size([1 << 20, 64 << 20][rng.usize(..2)]);
        let shelf = Shelf::on(SimDisk::new(), options);
        let (name, change) = ZONES[seed as usize % ZONES.len()];
        let (zone, ids) = (
            TimeZone::get(name).unwrap(),
            [IdMode::Mapped, IdMode::Direct][seed as usize % 2],
        );
        let setup = Setup {
            zone: Some(name.into()),
            ids: Some(ids),
        };
        shelf.set_up(setup).unwrap();

        let start = zone.to_timestamp((change - 2.days()).into()).unwrap();
        let stride = if ids == IdMode::Direct {
            [1, 1_000_003][rng.usize(..2)]
        } else {
            1
        };
        let header = "user,anonymous_id,time,event,page,serial\n";
        let (mut logs, mut all) = ([(); 3].map(|()| header.to_owned()), BTreeMap::new());
        let (mut devices, mut serial) = (Vec::new(), 0);
        for user in (1..=users).map(|user| (user * stride + 10).to_string()) {
            let (mut rows, mut half_hours) = (Vec::new(), 0);
            let has_device = ids == IdMode::Mapped && rng.u8(..4) == 0;
            for index in 0..rng.usize(1..=most_rows) {
                // Rows come in visits, on a grid, so that many tie or lie on the border of a window.
                half_hours = match rng.u8(..4) {
                    _ if index == 0 => rng.i32(0..48 * DAYS),
                    0 => rng.i32(0..48 * DAYS),
                    1 => half_hours,
                    _ => half_hours + rng.i32(0..3),
                };
                let nudge = [0, 0, 0, 0, 1, -1, 2_500_000][rng.usize(..7)];
                let time = start + (30 * half_hours).minutes() + nudge.microseconds();
                let (event, page) = (EVENTS[rng.usize(..4).min(2)], PAGES[rng.usize(..4)]);
                let day = zone.to_datetime(time).date();
                rows.push(Row {
                    time,
                    day,
                    event,
                    page,
                });
                let who = match has_device && rng.bool() {
                    true => format!(",device-{user}"),
                    false => format!("{user},"),
                };
                serial += 1;
                logs[rng.usize(..3)] += &format!("{who},{time},{event},{page},{serial}\n");
            }
            devices.extend(has_device.then(|| (format!("device-{user}"), user.clone())));
            rows.sort_by_key(|row| (row.time, row.event));
            all.insert(user, rows);
        }
        let import = Import {
            properties: vec!["page".into()],
            event_id: Some("serial".into()),
            anonymous: (ids == IdMode::Mapped).then(|| "anonymous_id".into()),
            ..Import::default()
        };
        logs.iter()
            .for_each(|log| drop(shelf.import(&import, log).unwrap()));
        if !devices.is_empty() {
            shelf.db.transaction(|tx| alias(tx, &devices)).unwrap();
        }
        let days = || all.values().flatten().map(|row: &Row| row.day);
        World {
            days: (days().min().unwrap(), days().max().unwrap()),
            users: all,
            shelf,
            zone,
        }
    }

    fn scope(&self, rng: &mut Rng) -> Scope {
        Scope {
            from: self.days.0 + rng.i32(0..3).days(),
            to: self.days.1 - rng.i32(0..3).days(),
            only_buyers: rng.u8(..4) == 0,
        }
    }

    fn users_in(&self, scope: Scope) -> impl Iterator<Item = (&String, &Vec<Row>)> {
        let has_bought = |rows: &[Row]| rows.iter().any(|row| row.event == "buy");
        (self.users.iter()).filter(move |(_, rows)| !scope.only_buyers || has_bought(rows))
    }
}

impl Scope {
    fn holds(self, row: &Row) -> bool {
        (self.from..=self.to).contains(&row.day)
    }

    fn narrow(self, reports: Reports<'_>) -> Reports<'_> {
        let reports = reports.from(self.from).to(self.to);
        match self.only_buyers {
            true => reports.only(bitshelf::Expr::glob("buy:*")),
            false => reports,
        }
    }
}

fn length(rng: &mut Rng) -> Duration {
    Duration::from_mins([0, 30, 60, 24 * 60, 49 * 60][rng.usize(..5)])
}

/// The name in a split of the page of the earliest rows: the first by name, and no page last.
fn first_page<'a>(rows: impl Iterator<Item = &'a Row>) -> Option<&'static str> {
    let first = rows.min_by_key(|row| (row.time, row.page.is_empty(), row.page));
    first.map(Row::segment)
}

impl Row {
    fn segment(&self) -> &'static str {
        if self.page.is_empty() {
            "(none)"
        } else {
            self.page
        }
    }
}

fn ask(seed: u64, users: u64, most_rows: usize, questions: usize) {
    println!("seed {seed}");
    let (world, mut rng) = (World::random(seed, users, most_rows), Rng::with_seed(seed));
    for _ in 0..questions {
        funnels::check(&world, &mut rng);
        paths::check(&world, &mut rng);
    }
    funnels::check_cohorts(&world, &mut rng);
}

#[test]
fn a_few_users() {
    let effort = std::env::var("BITSHELF_TEST_EFFORT").map_or(1, |it| it.parse().unwrap());
    (0..30 * effort).for_each(|seed| ask(seed, 60, 16, 8));
}

#[test]
fn several_rosters() {
    [1, 3].into_iter().for_each(|seed| ask(seed, 150_000, 4, 1));
}
