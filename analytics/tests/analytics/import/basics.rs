//! Columns, bad rows, segments, and importing within little memory.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use bitshelf_analytics::{EventName, IdMode, Import, Input, Setting, Setup};

use super::assert_asks;
use crate::shelf::{Shelf, assert_fails, day};

fn import(log: &str) -> bitshelf_analytics::Result<bitshelf_analytics::ImportSummary> {
    Shelf::new().import(&Import::default(), log)
}

#[test]
fn columns_are_found_or_the_candidates_listed() {
    let found = &import("OrderId,OrderDate,CustomerID,Action\n1,2025-01-01,a,e")
        .unwrap()
        .files[0];
    assert_eq!(
        (&*found.user, &*found.time, found.event.as_deref()),
        ("CustomerID", "OrderDate", Some("Action"))
    );
    assert_asks(
        import("user,uid,day,event\n"),
        Setting::User,
        &["\"user\", \"uid\""],
    );
    assert_asks(
        import("user activity by date\nuser,OrderDate,PickupDate,event\n"),
        Setting::Time,
        &["OrderDate", "PickupDate"],
    );
    assert_asks(import("user,day\n"), Setting::Event, &["event"]);
    assert_asks(
        import("a,b,c\n1,2,3"),
        Setting::User,
        &["\"a\", \"b\", \"c\""],
    );

    let chosen = Import {
        user: Some("WHO_IT_WAS".into()),
        time: Some("b".into()),
        event: Some(EventName::Fixed("order".into())),
        separator: Some(b'~'),
        ..Import::default()
    };
    let shelf = Shelf::new();
    shelf
        .import(&chosen, "user~B~Who it was\nx~2025-01-01~a")
        .unwrap();
    assert_eq!(shelf.contents(), ["order:2025-01-01=a"]);
}

#[test]
fn a_bad_row_names_its_place_and_nothing_is_written() {
    let rows = [
        ("b,soon,e", "column \"day\": \"soon\" is not a date"),
        ("b,2025-02-30,e", "\"2025-02-30\" is not a date that exists"),
        (
            ",2025-01-01,e",
            "column \"user\": \"\" is a missing user id",
        ),
        (
            "7.2389E+15,2025-01-01,e",
            "\"7.2389E+15\" is an id that a spreadsheet has rounded",
        ),
        ("b,2025-01-01, ", "column \"event\""),
        ("b,2025-01-01", "has 2 cells, but the header has 3"),
        ("b,2025-01-01,e,x", "has 4 cells, but the header has 3"),
    ];
    let shelf = Shelf::new();
    let good = "user,day,event\na,2025-01-01,e\n\n";
    for (row, cause) in rows {
        let log = format!("{good}{row}\n");
        let inputs = [
            Input::reader("first.csv", good.as_bytes()),
            Input::reader("second.csv", log.as_bytes()),
        ];
        assert_fails(
            Import::default().run(&shelf.db, inputs, |_| {}),
            &["second.csv, line 4", cause],
        );
    }
    assert_eq!((shelf.contents(), shelf.hidden("*")), (vec![], vec![]));

    let skipping = Import {
        skip_bad_rows: true,
        ..Import::default()
    };
    let summary = shelf
        .import(
            &skipping,
            good.to_owned() + &rows.map(|(row, _)| row).join("\n"),
        )
        .unwrap();
    assert_eq!((summary.rows, summary.skipped, summary.users), (1, 7, 1));
    assert_eq!(
        summary
            .bad_rows
            .iter()
            .map(|row| row.line)
            .collect::<Vec<_>>(),
        [4, 5, 6, 7, 8, 9, 10]
    );
    assert_eq!(shelf.contents(), ["e:2025-01-01=a"]);
    assert_eq!(shelf.db.snapshot().unwrap().id_count().unwrap(), 1);
}

#[test]
fn names_that_look_alike_are_pointed_out() {
    let events = [
        "login",
        "Login.",
        "caf\u{e9}",
        "cafe\u{301}",
        "v1.11",
        "v11.1",
        "pay",
    ];
    let log = events
        .map(|event| format!("a,2025-01-01,{event}\n"))
        .concat();
    let summary = import(&format!("user,day,event\n{log}")).unwrap();
    assert_eq!(
        summary.lookalikes,
        [["cafe\u{301}", "caf\u{e9}"], ["Login.", "login"]]
    );
}

#[test]
fn direct_ids_are_integers() {
    let direct = Import {
        setup: Setup {
            zone: None,
            ids: Some(IdMode::Direct),
        },
        ..Import::default()
    };
    assert_fails(
        Shelf::new().import(&direct, "user,day,event\nada,2025-01-01,e"),
        &["\"ada\" is not an integer"],
    );
}

#[test]
fn segments_narrow_and_split_reports() {
    let shelf = Shelf::new();
    let log = "user,day,event,Plan\na,2025-01-01,e,free\na,2025-01-02,e,pro\nb,2025-01-02,e,free\nc,2025-01-02,e,";
    shelf
        .import(
            &Import {
                segments: vec!["plan".into()],
                ..Import::default()
            },
            log,
        )
        .unwrap();
    assert_eq!(shelf.contents()[2..], ["plan:free=a,b", "plan:pro=a"]);
    let users = shelf.report(|reports| {
        let parts = reports.split("plan").unwrap().into_iter();
        parts
            .map(|(plan, reports)| (plan, reports.distinct_users("e").unwrap()))
            .collect::<Vec<_>>()
    });
    assert_eq!(users, [("free".to_owned(), 2), ("pro".to_owned(), 1)]);
}

#[test]
fn the_result_depends_neither_on_memory_nor_on_repeats() {
    let mut rng = fastrand::Rng::with_seed(11);
    let mut log = "user,day,event\n".to_owned();
    let mut expected: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for _ in 0..90_000 {
        let number = rng.u32(..6000);
        let user = match rng.u8(..9) {
            0 => format!("0{number}"),
            1 => format!("{number}000000000"),
            2 => format!("user-{number}@example.com"),
            3 => format!("{number}0000000000000"),
            4 => format!("0{number}0000000000000"),
            5 => format!(
                "{number:08x}-0000-4000-8000-00000000000{}",
                ["a", "A", "g", ":"][number as usize % 4]
            ),
            6 => format!(
                "{:08x}-0000-4000-8000-00000000000{}",
                number / 16,
                char::from(b"09afAF:`g/@qQ!p1"[number as usize % 16])
            ),
            7 => format!(" {number} "),
            _ => number.to_string(),
        };
        let day = format!("2025-01-0{}", rng.u8(1..8));
        writeln!(log, "{user},{day},e").unwrap();
        expected
            .entry(day)
            .or_default()
            .insert(user.trim().to_owned());
    }
    let users = expected.values().flatten().collect::<BTreeSet<_>>().len() as u64;
    let key = |(day, ids): (String, BTreeSet<String>)| {
        format!("e:{day}={}", Vec::from_iter(ids).join(","))
    };
    let expected: Vec<String> = expected.into_iter().map(key).collect();

    for memory in [0, 100_000, 1 << 28] {
        let shelf = Shelf::new();
        for _ in 0..2 {
            let summary = shelf
                .import(
                    &Import {
                        memory,
                        ..Import::default()
                    },
                    &log,
                )
                .unwrap();
            assert_eq!(
                (summary.rows, summary.users, summary.days),
                (90_000, users, 7)
            );
            assert_eq!(summary.range, Some((day("2025-01-01"), day("2025-01-07"))));
            assert!(shelf.contents() == expected, "with {memory} bytes");
            assert_eq!(shelf.db.snapshot().unwrap().id_count().unwrap(), users);
            assert_eq!(shelf.hidden("import:*"), []);
        }
    }
}

#[test]
fn large_days_written_many_times_keep_their_users_and_their_expiry() {
    let (shelf, mut rng) = (Shelf::new(), fastrand::Rng::with_seed(12));
    shelf.track("e", "early", "2025-01-01");
    let expiry = shelf.db.snapshot().unwrap().now() + std::time::Duration::from_secs(600);
    let expire = |tx: &mut bitshelf::Transaction| tx.expire_at("e:2025-01-01", Some(expiry));
    shelf.db.transaction(expire).unwrap();
    let (mut log, mut days) = (
        "user,day,event\n".to_owned(),
        [(); 2].map(|()| BTreeSet::new()),
    );
    for _ in 0..200_000 {
        let (user, day) = (rng.u32(..60_000).to_string(), rng.usize(..2));
        writeln!(log, "{user},2025-01-0{},e", day + 1).unwrap();
        days[day].insert(user);
    }
    days[0].insert("early".to_owned());
    let import = Import {
        memory: 20_000,
        ..Import::default()
    };
    shelf.import(&import, &log).unwrap();
    let key = |(day, ids)| format!("e:2025-01-0{day}={}", Vec::from_iter(ids).join(","));
    assert!(shelf.contents() == Vec::from_iter((1..).zip(days).map(key)));
    let info = shelf.db.snapshot().unwrap().info("e:2025-01-01").unwrap();
    assert_eq!(info.unwrap().expires_at, Some(expiry));
    assert_eq!(shelf.hidden("import:*"), []);
}
