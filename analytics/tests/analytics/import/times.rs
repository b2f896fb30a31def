//! Times as people write them.

use bitshelf_analytics::jiff::tz::Offset;
use bitshelf_analytics::{DateOrder, Import, Time};

use crate::shelf::{Shelf, assert_fails, day};

#[track_caller]
fn assert_all(expected: Time, spellings: &[&str]) {
    for text in spellings {
        assert_eq!(
            text.parse::<Time>().map_err(|e| e.to_string()),
            Ok(expected),
            "{text}"
        );
    }
}

#[test]
#[rustfmt::skip]
fn spellings_of_one_time_agree() {
    assert_all(Time::Day(day("2025-02-17")), &[
        "2025-02-17", "20250217", "2025/2/17", "2025.02.17", "17/2/2025", "2/17/2025", "17.02.25",
        "17-02-2025", "17 Feb 2025", "17-FEB-25", "February 17, 2025", "Feb. 17th 2025",
        "Monday, 17 February 2025", "2025-Feb-17", "17FEB2025", " 2025-02-17\u{a0}",
    ]);
    assert_all(Time::Local(day("2025-02-17").at(15, 4, 0, 0)), &[
        "2025-02-17T15:04:00", "2025-02-17 15:04", "2025-02-17 15:04:00.000", "20250217T150400",
        "20250217150400", "202502171504", "2/17/2025 3:04 PM", "Feb 17, 2025 at 3:04\u{202f}pm",
        "17.02.2025, 15:04:00", "2025-02-17\u{a0}15:04",
    ]);
    assert_all(Time::Instant("2025-02-17T23:30:00Z".parse().unwrap()), &[
        "2025-02-17T23:30:00Z", "2025-02-17 23:30:00.000000 UTC", "2025-02-18T05:00+05:30",
        "2025-02-17 18:30:00-05", "2025-02-18T00:30:00+01:00[Europe/Paris]", "20250217T233000Z",
        "Mon, 17 Feb 2025 23:30:00 GMT", "17/Feb/2025:16:30:00 -0700",
        "Tue Feb 18 2025 00:30:00 GMT+0100 (CET)", "2025-02-18 00:30:00 +0100 CET",
        "1739835000", "1739835000000",
    ]);
    assert_all(Time::Instant("2025-02-17T23:30:00.25Z".parse().unwrap()), &[
        "2025-02-17 23:30:00,25 UTC", "2025-02-17T23:30:00.250000999Z", "1739835000.25",
        "1739835000250", "1739835000250.0", "1739835000250000", "1739835000250000999",
    ]);
    assert_all(Time::Local(day("2025-02-17").at(0, 30, 0, 0)), &["2/17/2025 12:30 AM"]);
    assert_all(Time::Local(day("2025-02-17").at(12, 0, 0, 0)), &["2/17/2025 12 p.m."]);
}

#[test]
#[rustfmt::skip]
fn what_is_not_one_time_is_refused() {
    for text in [
        "", "yesterday", "2025", "2025-02", "2025-02-30", "20251340", "31/31/2025", "01/02/2025",
        "25-02-17", "45705", "Feb 17 09:30:00", "2025-02-17 24:30", "2025-02-17 13:00 PM",
        "2025-02-17 09:30 EST", "2025-02-17x", "1.7398E+09", "17398350001", "2025-02-171",
    ] {
        assert!(text.parse::<Time>().is_err(), "{text}");
    }
    assert_fails(Shelf::new().try_track("login", "a", "0001-01-01"), &["1900 to 2199"]);
}

/// An import has a shortcut for ISO times, which `Time` does not take.
#[test]
fn imports_read_mangled_times_as_single_times_are_read() {
    let (mut log, mut expected) = (
        "user;time;event\n".to_owned(),
        std::collections::BTreeSet::new(),
    );
    let mut rng = fastrand::Rng::with_seed(7);
    let seeds = [
        "2025-02-17T23:30:00.5+01:00",
        "Mon, 17th Feb 25 3:04 PM GMT-7",
        "1739835000123456789",
        "2024-02-29 19:59:59 UTC",
        "1999-12-31",
    ];
    for row in 0..20_000 {
        let mut text = seeds[rng.usize(..seeds.len())].as_bytes().to_vec();
        for _ in 0..rng.usize(1..4) {
            let at = rng.usize(..text.len());
            text.splice(
                at..at + rng.usize(..2),
                rng.choice(*b"0199 -/.:TZ+a").filter(|_| rng.bool()),
            );
        }
        let text = String::from_utf8(text).unwrap();
        let day = match text.parse() {
            Ok(Time::Day(day)) => Some(day),
            Ok(Time::Local(time)) => Some(time.date()),
            Ok(Time::Instant(time)) => Some(Offset::UTC.to_datetime(time).date()),
            _ => None,
        };
        // Dates that end with their year would need one order.
        if !text
            .trim()
            .get(..4)
            .is_some_and(|start| start[1..].contains(['-', '/', '.', ' ']))
        {
            log += &format!("{row};{text};e\n");
            expected.extend(
                day.filter(|day| (1900..2200).contains(&day.year()))
                    .map(|day| (format!("e:{day}"), row.to_string())),
            );
        }
    }
    let shelf = Shelf::new();
    shelf
        .import(
            &Import {
                skip_bad_rows: true,
                allow_future: true,
                allow_epoch: true,
                ..Import::default()
            },
            log,
        )
        .unwrap();
    let mut found = std::collections::BTreeSet::new();
    for line in shelf.contents() {
        let (key, rows) = line.split_once('=').unwrap();
        found.extend(rows.split(',').map(|row| (key.to_owned(), row.to_owned())));
    }
    assert!(expected.len() > 2000);
    assert_eq!(found.symmetric_difference(&expected).next(), None);
}

fn import(
    dates: &[&str],
    date_order: Option<DateOrder>,
) -> bitshelf_analytics::Result<Vec<String>> {
    let shelf = Shelf::new();
    // So little memory that each batch is written before the next is seen.
    let import = Import {
        date_order,
        memory: 0,
        ..Import::default()
    };
    let logs: Vec<String> = dates
        .iter()
        .map(|date| format!("user,date,event\na,{date},e\n"))
        .collect();
    let inputs = logs
        .iter()
        .map(|log| bitshelf_analytics::Input::reader("log", log.as_bytes()));
    import.run(&shelf.db, inputs, |_| {})?;
    assert_eq!(shelf.hidden("import:*"), []);
    Ok(shelf.contents())
}

#[test]
fn the_last_date_can_settle_the_order_of_all() {
    assert_eq!(
        import(&["1/2/2025", "13/2/2025"], None).unwrap(),
        ["e:2025-02-01=a", "e:2025-02-13=a"]
    );
    assert_eq!(
        import(&["1/2/2025", "2/13/2025"], None).unwrap(),
        ["e:2025-01-02=a", "e:2025-02-13=a"]
    );
    assert_eq!(
        import(&["1/2/2025 23:00 -02", "2/13/2025"], None).unwrap()[0],
        "e:2025-01-03=a"
    );
    assert_eq!(import(&["3/3/2025"], None).unwrap(), ["e:2025-03-03=a"]);
}

#[test]
fn an_unsettled_or_contradicted_order_is_an_error() {
    assert_fails(
        import(&["1/2/2025", "3/3/2025"], None),
        &["1/2/2025", "line 2"],
    );
    assert_fails(
        import(&["13/2/2025", "2/13/2025"], None),
        &["13/2/2025", "2/13/2025"],
    );
    assert_eq!(
        import(&["1/2/2025"], Some(DateOrder::MonthFirst)).unwrap(),
        ["e:2025-01-02=a"]
    );
    assert_fails(
        import(&["13/2/2025"], Some(DateOrder::MonthFirst)),
        &["when the month comes first"],
    );
}
