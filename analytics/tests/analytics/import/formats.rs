//! One log, saved in many ways.

use std::fmt::Write;

use bitshelf_analytics::Import;

use super::with;
use crate::shelf::{Shelf, assert_fails};

const CLEAN: &str =
    "user_id,time,event\nada,2025-02-17 09:30:00,log in\n007,2025-02-18 10:00:00,pay\n";

#[track_caller]
fn assert_reads_as_clean(log: impl AsRef<[u8]>) {
    let (shelf, text) = (Shelf::new(), String::from_utf8_lossy(log.as_ref()));
    let summary = shelf
        .import(&Import::default(), &log)
        .unwrap_or_else(|error| panic!("{text}: {error}"));
    assert_eq!(
        shelf.contents(),
        ["log in:2025-02-17=ada", "pay:2025-02-18=007"],
        "{text}"
    );
    assert_eq!(summary.rows, 2, "{text}");
}

#[test]
fn tables_as_people_save_them() {
    let quoted = CLEAN
        .lines()
        .map(|line| format!("\"{}\"\r\n", line.replace(',', "\",\"")));
    for log in [
        CLEAN.to_owned(),
        CLEAN.trim_end().to_owned(),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', ";"),
        CLEAN.replace(',', " | "),
        CLEAN.replace(',', " ,\u{a0} "),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', "\n\n,,\n  \n"),
        CLEAN.replace('\n', ",,\n"),
        CLEAN.replace("user_id,time,event", "User ID,TIME,Event Name"),
        CLEAN.replace(",pay", ", \"pay\""),
        CLEAN.replace("007", "user_id,time,event\n# a comment\n007"),
        format!("\u{feff}{CLEAN}"),
        format!("User activity by date\nExported, with care\n\n{CLEAN}"),
        format!("[Export]\nsep=;\n{}", CLEAN.replace(',', ";")),
        quoted.collect(),
    ] {
        assert_reads_as_clean(log);
    }
    assert_reads_as_clean(
        format!("\u{feff}{CLEAN}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>(),
    );
}

#[test]
fn aligned_columns() {
    for log in [
        "user id  time                 event\n-------  ----\nada      2025-02-17 09:30:00  log in\n007      2025-02-18           pay",
        "user time                note event\nada  2025-02-17 09:30:00      log in\n007  2025-02-18 10:00:00 hi   pay",
        "   user                time  event\n    ada 2025-02-17 09:30:00 log in\n    007 2025-02-18 10:00:00    pay",
        "user time event\nada 2025-02-17 09:30:00 \"log in\"\n007 2025-02-18 10:00:00 pay",
    ] {
        assert_reads_as_clean(log);
    }
}

#[test]
fn json() {
    let a = r#"{"user":{"id":"ada","tags":["}"]},"ts":1739784600000,"event":"log\u0020in"}"#;
    let b = r#"{"Event":"pay","note":"\"{","user":{"ID":"007"},"ts":"2025-02-18"}"#;
    let spread = |record: &str| record.replace(",\"", ",\n  \"");
    for log in [
        format!("{a}\r\n\r\n{b}"),
        format!("[{a},{b}]"),
        format!("# exported today\n{a}\n{b}"),
        format!("\u{feff}[\n{},\n{}\n]\n", spread(a), spread(b)),
        format!("{}\n{}", spread(a), spread(b)),
    ] {
        assert_reads_as_clean(log);
    }
    let import = |log: String| Shelf::new().import(&Import::default(), log);
    assert_fails(import(format!("[{a},{b}")), &["cut off"]);
    assert_fails(
        import(format!("A title\n{a}\n{b}")),
        &["title", "no column"],
    );
    assert_fails(
        import(format!("[{a},\n{}", &b[..20])),
        &["line 2", "cut off"],
    );
    assert_fails(
        import(format!("{a}\n{}\n{b}", &b[..20])),
        &["line 2", "JSON"],
    );
    assert_fails(
        import(format!("{a}\n{}", b.replace("\"007\"", "null"))),
        &["line 2", "user.id", "missing"],
    );
    assert_eq!(import("[]".into()).unwrap().rows, 0);
}

#[test]
fn compressed() {
    let gzip = |text: &str| super::gzip(text.as_bytes());
    let zstd = zstd::encode_all(CLEAN.as_bytes(), 1).unwrap();
    assert_reads_as_clean([gzip(&CLEAN[..30]), gzip(&CLEAN[30..])].concat());
    assert_reads_as_clean(&zstd);
    for whole in [gzip(CLEAN), zstd] {
        assert_fails(
            Shelf::new().import(&Import::default(), &whole[..whole.len() - 5]),
            &["log: "],
        );
    }
}

/// Large enough for several chunks, whose cuts fall among quoted line ends and stray quotes.
#[test]
fn quotes_survive_the_cuts_between_chunks() {
    let mut rng = fastrand::Rng::with_seed(3);
    let notes = [
        "",
        "plain",
        "5\" disk",
        "\"a,b\"",
        "\"\"",
        "\"\"\"\"",
        "\"say \"\"hi\"\",\nx,2025-01-01,fake,\n\"",
    ];
    let mut log = "user,day,event,note\n".to_owned();
    for user in 0..80_000 {
        let id = if rng.bool() {
            format!("\"{user}\"")
        } else {
            user.to_string()
        };
        write!(
            log,
            "{id},2025-01-01,e,{}{}",
            notes[rng.usize(..notes.len())],
            ["\n", "\r\n"][user % 2]
        )
        .unwrap();
    }
    let summary = Shelf::new().import(&Import::default(), &log).unwrap();
    assert_eq!(
        (summary.rows, summary.users, summary.events),
        (80_000, 80_000, vec!["e".to_owned()])
    );

    let line = format!("line {}", log.lines().count() + 1);
    assert_fails(
        Shelf::new().import(&Import::default(), format!("{log}x,soon,e,")),
        &[&line, "soon"],
    );
    assert_fails(
        Shelf::new().import(&Import::default(), format!("{log}x,\"2025")),
        &[&line, "never closed"],
    );
}

#[test]
fn mangled_logs_fail_whole_and_never_panic() {
    let (shelf, mut rng) = (Shelf::new(), fastrand::Rng::with_seed(5));
    let json = r#"[{"user":{"id":"a\n"},"ts":"2025-01-01","event":"e"},{"user":{"id":1},"ts":20250101,"event":"e"}]"#;
    let seeds = [
        CLEAN.to_owned(),
        CLEAN.replace(',', "  "),
        CLEAN.replace("ada", "\"a\"\"da\""),
        json.to_owned(),
    ];
    let mut failures = 0;
    for _ in 0..600 {
        let mut log = seeds[rng.usize(..4)].as_bytes().to_vec();
        for _ in 0..rng.usize(1..4) {
            let at = rng.usize(..log.len());
            log.splice(
                at..at + rng.usize(..2),
                rng.choice(*b"\"\",\n\r {}[\\.\xff\0"),
            );
        }
        let before = shelf.db.snapshot().unwrap().id_count().unwrap();
        if shelf.import(&Import::default(), log).is_err() {
            assert_eq!(shelf.db.snapshot().unwrap().id_count().unwrap(), before);
            failures += 1;
        }
    }
    assert!((100..600).contains(&failures), "{failures}");
}

#[test]
fn a_table_without_quotes_is_read_like_one_with_them() {
    let mut rng = fastrand::Rng::with_seed(8);
    let import = with(|it| it.skip_bad_rows = true);
    for round in 0..300 {
        let end = ["\n", "\r\n"][round % 2];
        let row = |_| format!("u{},2025-01-0{},e{end}", rng.u8(..9), rng.u8(1..4));
        let mut rows = String::from_iter((0..4).map(row));
        for _ in 0..round % 3 {
            let at = rng.usize(..rows.len());
            let new = ["", ",", "\n", "\r", " ", "#"][rng.usize(..6)];
            rows.replace_range(at..at + rng.usize(..2), new);
        }
        // One quote anywhere rules out the shortcut for plain tables.
        let [plain, quoted] = ["a", "\"a\""].map(|first| {
            let (shelf, log) = (
                Shelf::new(),
                format!("user,day,event{end}{first},2025-01-01,e{end}{rows}"),
            );
            let summary = shelf.import(&import, log).unwrap();
            (shelf.contents(), format!("{:?}", summary.bad_rows))
        });
        assert_eq!(plain, quoted, "{rows:?}");
    }
}
