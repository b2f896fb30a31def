//! Each report on rows, of the database and of the rows.

use std::collections::{BTreeMap, BTreeSet};

use bitshelf_analytics::jiff::ToSpan;
use bitshelf_analytics::jiff::civil::Date;
use bitshelf_analytics::{CohortRule, Decimal, Entry, Measure, Period, Reports, RetentionOptions};
use fastrand::Rng;

use super::{DAYS, FIRST_DAY, Row};
use crate::shelf::{Shelf, assert_fails, ids};

type Picks = fn(&Row) -> bool;

const SELECTORS: [(&str, Picks); 7] = [
    ("buy", |row| row.event == "buy"),
    ("*", |_| true),
    ("buy[country=DE]|buy", |row| row.event == "buy"),
    ("*[country=DE,AT]", |row| {
        ["DE", "AT"].contains(&row.country)
    }),
    ("buy[platform=ios]", |row| {
        row.event == "buy" && row.platform == "ios"
    }),
    ("*[country=(none)]", |row| row.country.is_empty()),
    ("*[platform=web][country=AT]", |row| {
        (row.platform, row.country) == ("web", "AT")
    }),
];

fn start(by: Period, day: Date) -> Date {
    match by {
        Period::Day => day,
        Period::Month => day.first_of_month(),
        Period::Week(_) => day - i32::from(day.weekday().to_monday_zero_offset()).days(),
        Period::Total => FIRST_DAY,
    }
}

/// In thousandths.
fn total<'a>(measure: &Measure, rows: impl IntoIterator<Item = &'a Row>) -> i64 {
    let adds = |row: &Row| match measure {
        Measure::Count => 1000,
        Measure::Sum(_) => row.amount.unwrap_or(0),
    };
    rows.into_iter().map(adds).sum()
}

fn decimal(thousandths: i64) -> Decimal {
    Decimal::new(thousandths.into(), 3)
}

fn measure(rng: &mut Rng) -> Measure {
    if rng.bool() {
        Measure::Count
    } else {
        Measure::Sum("amount".into())
    }
}

fn check_totals(reports: &Reports, (event, measure, by): (&str, &Measure, Period), rows: &[&Row]) {
    let periods = reports.clone().by(by).totals(event, measure).unwrap();
    let mut seen = 0;
    for found in &periods {
        let rows = rows
            .iter()
            .copied()
            .filter(|row| by == Period::Total || start(by, row.day) == found.period);
        let users: BTreeSet<u64> = rows.clone().map(|row| row.user).collect();
        seen += rows.clone().count();
        let expected = (users.len() as u64, decimal(total(measure, rows)));
        assert_eq!(
            (found.users, found.total),
            expected,
            "{event} {measure:?} {by:?} {}",
            found.period
        );
    }
    assert_eq!(seen, rows.len());
}

pub fn ask(shelf: &Shelf, rng: &mut Rng, all: &[Row]) {
    let view = shelf.db.snapshot().unwrap();
    for (event, picks) in SELECTORS {
        let (from, to) = (
            FIRST_DAY + rng.i32(0..30).days(),
            FIRST_DAY + rng.i32(60..DAYS).days(),
        );
        let reports = Reports::new(&view).unwrap().from(from).to(to);
        let in_range = || all.iter().filter(|row| (from..=to).contains(&row.day));
        let rows: Vec<&Row> = in_range().filter(|row| picks(row)).collect();
        let measure = measure(rng);
        let by = rng
            .choice([Period::Day, Period::WEEK, Period::Month])
            .unwrap();
        check_totals(&reports, (event, &measure, by), &rows);
        check_totals(&reports, (event, &measure, Period::Total), &rows);

        let of_user = |user: u64| {
            total(
                &measure,
                rows.iter().copied().filter(|row| row.user == user),
            )
        };
        let top = reports.top(event, &measure, 1000).unwrap();
        assert!(top.is_sorted_by(|a, b| a.1.units() >= b.1.units()));
        for (id, found) in &top {
            assert_eq!(
                *found,
                decimal(of_user(str::from_utf8(id).unwrap().parse().unwrap()))
            );
        }
        let listed: i128 = top
            .iter()
            .map(|(_, total)| total.units() * 10i128.pow(3 - u32::from(total.places())))
            .sum();
        assert_eq!(listed, total(&measure, rows.iter().copied()).into());

        let everyone: BTreeSet<u64> = in_range().map(|row| row.user).collect();
        let number =
            of_user(rng.choice(&everyone).copied().unwrap()) * rng.i64(0..=1) + rng.i64(-1..=1);
        let symbol = rng.choice(["<", "<=", "=", "!=", ">=", ">"]).unwrap();
        let passes = |user: u64| match of_user(user).cmp(&number) {
            std::cmp::Ordering::Less => symbol.starts_with(['<', '!']),
            std::cmp::Ordering::Equal => symbol.ends_with('=') && symbol != "!=",
            std::cmp::Ordering::Greater => symbol.starts_with(['>', '!']),
        };
        let function = if measure == Measure::Count {
            format!("times({event})")
        } else {
            format!("sum({event}, amount)")
        };
        let text = format!("{function} {symbol} {}", decimal(number));
        let audience = reports.clone().matching(&text).unwrap();
        let passing = everyone
            .iter()
            .filter(|user| passes(**user))
            .map(u64::to_string);
        let found = ids(&view, &audience.active_users("*", None).unwrap());
        assert_eq!(
            found,
            Vec::from_iter(passing.collect::<BTreeSet<_>>()),
            "{text}"
        );
        let narrowed: Vec<&Row> = in_range().filter(|row| passes(row.user)).collect();
        check_totals(&audience, ("*", &measure, by), &narrowed);

        let earlier = all.iter().filter(|row| picks(row) && row.day <= to);
        let cohort = [CohortRule::First, CohortRule::Any][rng.usize(..2)];
        let mut members: BTreeMap<Date, BTreeSet<u64>> = BTreeMap::new();
        for row in &rows {
            let is_first = !earlier
                .clone()
                .any(|other| other.user == row.user && other.day < row.day);
            if is_first || cohort == CohortRule::Any {
                members
                    .entry(start(by, row.day))
                    .or_default()
                    .insert(row.user);
            }
        }
        let options = RetentionOptions {
            returning: Some("buy".into()),
            cohort,
            periods: Some(rng.u32(..40)),
            ..Default::default()
        };
        let periods = reports.clone().by(by).active("*").unwrap();
        let triangle = reports
            .clone()
            .by(by)
            .summing(measure.clone())
            .retention(event, &options)
            .unwrap();
        assert_eq!(triangle.cohorts.len(), members.len());
        for cohort in triangle.cohorts {
            let later = periods.iter().skip_while(|it| it.period < cohort.period);
            for (cell, period) in cohort.cells.iter().zip(later) {
                let counts = |row: &&Row| {
                    row.event == "buy"
                        && start(by, row.day) == period.period
                        && members[&cohort.period].contains(&row.user)
                };
                assert_eq!(
                    cell.total,
                    Some(decimal(total(&measure, in_range().filter(counts))))
                );
            }
        }
    }

    let (reports, measure) = (Reports::new(&view).unwrap(), measure(rng));
    let countries = reports.split_users_of(&["*"], "country").unwrap();
    assert_eq!(
        Vec::from_iter(countries.iter().map(|it| &it.0)),
        ["AT", "DE", "{1..2}*\"", "(none)"]
    );
    for (country, reports) in countries {
        let picks =
            |row: &&Row| row.country == country.replace("(none)", "") && row.platform == "ios";
        let rows: Vec<&Row> = all.iter().filter(picks).collect();
        check_totals(
            &reports,
            ("*[platform=ios]", &measure, Period::Month),
            &rows,
        );
    }
}

/// How many steps a user takes from an entry, each on the earliest day that fits. A step may share
/// its day with the one before unless `gap` is 1, or both are the same event.
fn steps_taken(
    steps: &[BTreeSet<Date>],
    events: &[&str],
    entry: Date,
    (window, gap): (i32, i32),
) -> usize {
    let mut taken = vec![entry];
    for (step, days) in steps.iter().enumerate().skip(1) {
        let is_free =
            |day: &&Date| !(0..step).any(|it| events[it] == events[step] && taken[it] == **day);
        let next = days.range(taken[step - 1] + gap.days()..).find(is_free);
        match next.filter(|day| **day <= entry + window.days()) {
            Some(day) => taken.push(*day),
            None => break,
        }
    }
    taken.len()
}

pub fn ask_funnels(shelf: &Shelf, rng: &mut Rng, all: &[Row]) {
    let steps: [(&str, Picks); 4] = [
        ("buy[country=DE]", |row| {
            row.event == "buy" && row.country == "DE"
        }),
        ("buy[country=AT,(none)]", |row| {
            row.event == "buy" && ["AT", ""].contains(&row.country)
        }),
        ("buy[country=DE]", |row| {
            row.event == "buy" && row.country == "DE"
        }),
        ("see*[platform=ios][country=AT]", |row| {
            row.event != "buy" && (row.platform, row.country) == ("ios", "AT")
        }),
    ];
    let (view, users) = (
        shelf.db.snapshot().unwrap(),
        BTreeSet::from_iter(all.iter().map(|row| row.user)),
    );
    for entry in [Entry::First, Entry::Any] {
        let (mut steps, window) = (steps, rng.i32(5..60));
        rng.shuffle(&mut steps);
        let (events, mut expected) = (steps.map(|(event, _)| event), [[0; 2]; 4]);
        for &user in &users {
            let rows = || all.iter().filter(move |row| row.user == user);
            let days = steps.map(|(_, picks)| {
                BTreeSet::from_iter(rows().filter(|row| picks(row)).map(|row| row.day))
            });
            for gap in [0, 1] {
                let entries =
                    days[0]
                        .iter()
                        .take(if entry == Entry::First { 1 } else { usize::MAX });
                let best = entries
                    .map(|day| steps_taken(&days, &events, *day, (window, gap)))
                    .max();
                (expected[..best.unwrap_or(0)].iter_mut()).for_each(|step| step[gap as usize] += 1);
            }
        }
        let reports = Reports::new(&view).unwrap().entry(entry);
        let found = reports.funnel(&events, window as u32).unwrap();
        let found = Vec::from_iter(
            found
                .iter()
                .map(|step| [step.same_day_or_later, step.later_day]),
        );
        assert_eq!(found, expected, "{events:?} {window} {entry:?}");
        assert!(expected[0][0] > 0);
    }
}

pub fn ask_of_archive(shelf: &Shelf, rng: &mut Rng, all: &[Row], has_totals: bool) {
    let view = shelf.db.snapshot().unwrap();
    let reports = Reports::new(&view).unwrap().from(FIRST_DAY);
    for (event, picks) in SELECTORS {
        let (rows, measure): (Vec<&Row>, _) =
            (all.iter().filter(|row| picks(row)).collect(), measure(rng));
        check_totals(&reports, (event, &measure, Period::Total), &rows);
        for by in [Period::Day, Period::WEEK, Period::Month] {
            if has_totals && by != Period::Day {
                check_totals(&reports, (event, &measure, by), &rows);
            } else {
                assert_fails(reports.clone().by(by).totals(event, &measure), &["dropped"]);
            }
        }
    }
}
