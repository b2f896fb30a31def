//! What really happened at each site, and the logs that tell of it.

use bitshelf_analytics::jiff::civil::{Date, date};
use bitshelf_analytics::jiff::{Timestamp, ToSpan};
use fastrand::Rng;

/// The days end just before the clock's.
pub const FIRST_DAY: Date = date(2029, 12, 20);
pub const DAYS: i64 = 12;
pub const DAY: i64 = 86_400;
pub const PERSONS: u64 = 8;
/// The logs of the last have bare dates.
pub const EVENTS: [&str; 3] = ["see", "buy", "sale"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Who {
    User(u64),
    /// The device of that person, before a login.
    Device(u64),
    Guest,
}

#[derive(Clone, Copy, Debug)]
pub struct Happening {
    /// No two have the same.
    pub serial: u64,
    pub event: &'static str,
    pub who: Who,
    /// Since the first day began.
    pub second: i64,
    pub country: &'static str,
    pub cents: Option<u64>,
    /// Whether another is just like it.
    pub has_twin: bool,
}

pub fn date_of(day: i64) -> Date {
    FIRST_DAY + day.days()
}

pub fn at_site(rng: &mut Rng, site: usize, has_devices: bool) -> Vec<Happening> {
    let mut all = Vec::new();
    for number in 0..90 {
        let (serial, person) = (site as u64 * 1000 + number * 2, rng.u64(1..=PERSONS));
        let event = EVENTS[rng.usize(..3)];
        let happening = Happening {
            who: match rng.u8(..12) {
                0 => Who::Guest,
                1 | 2 if has_devices => Who::Device(person),
                _ => Who::User(person),
            },
            second: rng.i64(0..DAYS * 20) * (DAY / 20) + serial as i64,
            country: ["DE", "AT", "FR", ""][rng.usize(..4)],
            cents: (event != "see").then_some(serial + 1),
            has_twin: rng.u8(..10) == 0,
            serial,
            event,
        };
        all.push(happening);
        let serial = serial + 1;
        all.extend(happening.has_twin.then_some(Happening {
            serial,
            ..happening
        }));
    }
    all.sort_by_key(|it| it.second);
    all
}

impl Happening {
    pub fn day(&self) -> i64 {
        self.second / DAY
    }

    pub fn time(&self) -> Timestamp {
        FIRST_DAY.in_tz("UTC").unwrap().timestamp() + self.second.seconds()
    }

    pub fn has_bare_date(&self) -> bool {
        self.event == "sale"
    }
}

pub fn log(happenings: &[Happening], has_country: bool, has_devices: bool) -> String {
    let line = |cells: [String; 7]| {
        let is_there = [true, true, true, true, true, has_country, has_devices];
        let cells = cells
            .into_iter()
            .zip(is_there)
            .filter(|(_, is_there)| *is_there);
        Vec::from_iter(cells.map(|(cell, _)| cell)).join(",") + "\n"
    };
    let rows = happenings.iter().map(|it| {
        let (user, device) = match it.who {
            Who::User(person) => (person.to_string(), String::new()),
            Who::Device(person) => (String::new(), format!("d{person}")),
            Who::Guest => Default::default(),
        };
        let time = match it.has_bare_date() {
            true => date_of(it.day()).to_string(),
            false => it.time().to_string(),
        };
        let amount = (it.cents).map_or(String::new(), |it| format!("{}.{:02}", it / 100, it % 100));
        let serial = format!("r{}", it.serial);
        line([
            user,
            time,
            it.event.into(),
            amount,
            serial,
            it.country.into(),
            device,
        ])
    });
    let header = [
        "user",
        "time",
        "event",
        "amount",
        "serial",
        "country",
        "anonymous_id",
    ];
    line(header.map(String::from)) + &rows.collect::<String>()
}
