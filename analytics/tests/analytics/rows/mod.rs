//! Properties, counts and sums against a plain list of rows.

mod breakdowns;
mod cases;
mod counting_once;
mod large;
mod merged;
mod questions;

use bitshelf_analytics::jiff::ToSpan;
use bitshelf_analytics::jiff::civil::{Date, date};
use bitshelf_analytics::{Decimal, IdMode, Import, ImportMode, Policy, Setup, Tracker, User};
use fastrand::Rng;

use crate::shelf::Shelf;

const FIRST_DAY: Date = date(2029, 9, 20);
const DAYS: i32 = 100;
const EVENTS: [&str; 2] = ["buy", "see [it]"];
const COUNTRIES: [&str; 4] = ["DE", "AT", "{1..2}*\"", ""];
const PLATFORMS: [&str; 2] = ["ios", "web"];

#[derive(Clone, Debug)]
struct Row {
    event: &'static str,
    user: u64,
    day: Date,
    country: &'static str,
    platform: &'static str,
    /// In thousandths.
    amount: Option<i64>,
}

impl Row {
    /// Amounts are multiples of `unit`, so that later rows can bring further decimal places.
    fn random(rng: &mut Rng, days: std::ops::Range<i32>, unit: i64) -> Row {
        Row {
            event: EVENTS[rng.usize(..2)],
            user: rng.u64(..6).pow(3) * 100_003 + rng.u64(..4),
            day: FIRST_DAY + rng.i32(days).days(),
            country: COUNTRIES[rng.usize(..4)],
            platform: PLATFORMS[rng.usize(..2)],
            amount: (rng.u8(..5) > 0).then(|| rng.i64(-20..90) * unit),
        }
    }

    fn amount(&self) -> Option<Decimal> {
        self.amount.map(|it| Decimal::new(it.into(), 3))
    }
}

fn track(shelf: &Shelf, rows: &[Row]) {
    let events = rows.iter().map(|row| {
        let event = User::id(row.user).did(row.event).at(row.day).counted();
        let event = event
            .property("country", row.country)
            .property("platform", row.platform);

        row.amount()
            .into_iter()
            .fold(event, |event, it| event.amount("amount", it))
    });
    Tracker::new(shelf.db.clone()).track_all(events).unwrap();
}

fn with_columns() -> Import {
    Import {
        properties: vec!["country".into(), "platform+country".into()],
        count: true,
        sums: vec!["amount".into()],
        ..Import::default()
    }
}

fn log(rows: &[Row]) -> String {
    let line = |row: &Row| {
        let amount = row.amount().map(|it| it.to_string()).unwrap_or_default();
        let country = row.country.replace('"', "\"\"");
        format!(
            "{},{},{},\"{country}\",{},{amount}\n",
            row.user, row.day, row.event, row.platform
        )
    };
    "user,time,event,country,platform,amount\n".to_owned()
        + &rows.iter().map(line).collect::<String>()
}

fn run(seed: u64) {
    let (shelf, mut rng) = (Shelf::new(), Rng::with_seed(seed));
    let ids = Some([IdMode::Mapped, IdMode::Direct][seed as usize % 2]);
    shelf.set_up(Setup { zone: None, ids }).unwrap();
    let import = Import {
        memory: [1 << 10, 1 << 26][seed as usize / 2 % 2],
        ..with_columns()
    };
    let mut all: Vec<Row> = (0..400)
        .map(|_| Row::random(&mut rng, 0..DAYS, 1000))
        .collect();
    shelf.import(&import, log(&all)).unwrap();
    let mut forgotten = Vec::new();
    for step in 0..6 {
        let (first, unit) = (rng.i32(0..DAYS - 9), [1000, 10, 1][step / 2]);
        let rows: Vec<Row> = (0..40)
            .map(|_| Row::random(&mut rng, first..first + 9, unit))
            .filter(|row| !forgotten.contains(&row.user))
            .collect();
        match rng.u8(..4) {
            0 => track(&shelf, &rows),
            1 => {
                let append = Import {
                    mode: ImportMode::Append,
                    ..import.clone()
                };
                shelf.import(&append, log(&rows)).unwrap();
                shelf.import(&append, log(&rows)).unwrap();
                shelf.import(&import, log(&rows)).unwrap();
            }
            2 => {
                let replace = Import {
                    mode: ImportMode::Replace { force: true },
                    ..import.clone()
                };
                shelf.import(&replace, log(&rows)).unwrap();
                all.retain(|old| {
                    !rows
                        .iter()
                        .any(|new| (new.event, new.day) == (old.event, old.day))
                });
            }
            _ => {
                let user = rows[0].user;
                shelf
                    .db
                    .transaction(|tx| bitshelf_analytics::forget(tx, [user.to_string()]))
                    .unwrap();
                all.retain(|row| row.user != user);
                forgotten.push(user);
                continue;
            }
        }
        all.extend(rows);
        questions::ask(&shelf, &mut rng, &all);
        questions::ask_funnels(&shelf, &mut rng, &all);
    }

    // Dropped days, and late events on them, are still in the totals of weeks and months.
    let keep = |totals| Policy {
        keep_days: Some(40),
        totals,
        buckets: None,
    };
    EVENTS
        .iter()
        .for_each(|event| shelf.keep(event, keep(true)));
    let late: Vec<Row> = (0..20).map(|_| Row::random(&mut rng, 0..DAYS, 1)).collect();
    track(&shelf, &late);
    all.extend(late);
    questions::ask_of_archive(&shelf, &mut rng, &all, true);
    EVENTS
        .iter()
        .for_each(|event| shelf.keep(event, keep(false)));
    questions::ask_of_archive(&shelf, &mut rng, &all, false);
    assert!(shelf.hidden("rows:*:2029-10-0?").is_empty());
}

#[test]
fn reports_equal_the_rows() {
    (0..4).for_each(run);
}
