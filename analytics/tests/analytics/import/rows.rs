//! Cells that would give a wrong number if they were taken as they stand.

use bitshelf_analytics::{Error, IdMode, Import, Policy, Quoting, Setting, forget};

use super::{assert_asks, contents, some, with};
use crate::shelf::{Shelf, assert_fails};

const HEADER: &str = "user,time,event\n";

fn log(rows: &[&str]) -> String {
    format!("{HEADER}{}", rows.join("\n"))
}

#[test]
fn ids_that_became_floats_are_their_integers() {
    let rows = [
        "1,2025-01-01,e",
        "2,2025-01-01,e",
        "1.0,2025-01-02,e",
        "2.00,2025-01-02,e",
    ];
    let both_days = ["e:2025-01-01=1,2", "e:2025-01-02=1,2"];
    assert_eq!(contents(&Import::default(), log(&rows)), both_days);
    let direct = with(|it| it.setup.ids = Some(IdMode::Direct));
    assert_eq!(contents(&direct, log(&rows)), both_days);

    let others =
        ["007", "7", "1.5", "1.50", "07.0", "1.", "1"].map(|id| format!("{id},2025-01-01,e\n"));
    let shelf = Shelf::new();
    assert_eq!(shelf.load(HEADER.to_owned() + &others.concat()).users, 7);
    assert!(!shelf.try_track("e", "7.0", "2025-01-01").unwrap());
    shelf.db.transaction(|tx| forget(tx, ["7.0"])).unwrap();
    assert_eq!(shelf.users("e"), 6);
}

#[test]
fn a_user_stored_as_a_float_keeps_their_history() {
    // Version 0.2 wrote it, with `set e:2025-01-01 --ids 1.0 2.0 3.0 3`.
    let fixture = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/fixtures/ids-with-fractions"
    );
    let (mut shelf, copy) = (Shelf::new(), tempfile::tempdir().unwrap());
    for file in std::fs::read_dir(fixture)
        .unwrap()
        .map(|file| file.unwrap())
    {
        std::fs::copy(file.path(), copy.path().join(file.file_name())).unwrap();
    }
    shelf.db = bitshelf::Db::open(&copy).unwrap();
    shelf.load(log(&[
        "1.0,2025-01-02,e",
        "2,2025-01-02,e",
        "3.0,2025-01-02,e",
        "3,2025-01-03,e",
    ]));
    assert_eq!(
        shelf.contents(),
        [
            "e:2025-01-01=1.0,2.0,3,3.0",
            "e:2025-01-02=1.0,2.0,3.0",
            "e:2025-01-03=3"
        ]
    );
}

#[test]
fn ids_that_were_stored_undecoded_or_trimmed_keep_their_history() {
    let (shelf, whole) = (Shelf::new(), b"\xff0123456789abcd\t");
    let stored = [&b"Jos\xe9"[..], &whole[..15], b"\xfe0123456789abcde"];
    let earlier = |tx: &mut bitshelf::Transaction| tx.set_ids("e:2025-01-01", &stored);
    shelf.db.transaction(earlier).unwrap();
    let latin = with(|it| it.encoding = Some("latin1".into()));
    let log = [HEADER.as_bytes(), b"Jos\xe9,2025-01-02,e"].concat();
    shelf.import(&latin, log).unwrap();
    assert_eq!(shelf.users("e"), 3);
    assert_eq!(
        shelf.db.snapshot().unwrap().offset_of(whole).unwrap(),
        Some(1)
    );
}

#[test]
fn placeholders_are_no_users() {
    let zeros = "00000000-0000-0000-0000-000000000000";
    for id in [
        "undefined",
        "None",
        "nan",
        "<NA>",
        "(not set)",
        "-",
        zeros,
        "NULL",
    ] {
        let (shelf, row) = (Shelf::new(), format!("{id},2025-01-01,e"));
        assert_asks(
            shelf.import(&Import::default(), log(&[&row])),
            Setting::AllowId,
            &[id, "line 2"],
        );
        assert_fails(shelf.try_track("e", id, "2025-01-01"), &["missing user id"]);
        assert_eq!(
            contents(&Import::default(), format!("anonymous_id,{HEADER}d1,{row}")),
            ["e:2025-01-01=anonymous:d1"]
        );

        // Once the database holds it, it is a name like any other.
        shelf
            .import(&with(|it| it.allow_ids = vec![id.into()]), log(&[&row]))
            .unwrap();
        shelf.load(log(&[&row.replace("-01,", "-02,")]));
        shelf.track("e", id, "2025-01-03");
        assert_eq!(shelf.users("e"), 1);
    }
}

#[test]
fn a_stray_quote_swallows_no_rows() {
    let tsv = |notes: [&str; 4]| {
        let rows = notes
            .iter()
            .zip(1..)
            .map(|(note, user)| format!("{user}\t2025-01-01\te\t{note}\n"));
        "user\tday\tevent\tnote\n".to_owned() + &rows.collect::<String>()
    };
    for last in ["\"blue\" hat", "size 5\"", "hat"] {
        let log = tsv(["\"red shoes", "boots", last, "socks"]);
        let skipping = with(|it| it.skip_bad_rows = true);
        assert_asks(
            Shelf::new().import(&skipping, &log),
            Setting::Quoting,
            &["line 2", "quote"],
        );
        let unquoted = with(|it| it.quoting = Some(Quoting::None));
        assert_eq!(contents(&unquoted, &log), ["e:2025-01-01=1,2,3,4"]);
    }
    let meant = with(|it| it.quoting = Some(Quoting::Rfc));
    assert_eq!(
        contents(&meant, tsv(["\"a", "b", "c\"", "d"])),
        ["e:2025-01-01=1,4"]
    );
}

#[test]
fn backslashes_escape_when_asked_to() {
    let text = log(&[
        r#""a\",b",2025-01-01,e"#,
        "c\\,d\\\ne,2025-01-01,e",
        r"f\\,2025-01-01,e",
    ]);
    let escaped = with(|it| it.quoting = Some(Quoting::Backslash));
    assert_eq!(contents(&escaped, &text), ["e:2025-01-01=a\",b,c,d\ne,f\\"]);
    assert_asks(
        Shelf::new().import(&Import::default(), &text),
        Setting::Quoting,
        &["line 2"],
    );
}

#[test]
fn another_encoding_is_never_guessed() {
    let gbk = [HEADER.as_bytes(), b"\xd5\xc5\xc8\xfd,2025-01-01,e\n"].concat();
    let (shelf, named) = (Shelf::new(), with(|it| it.encoding = some("GBK")));
    assert_asks(
        shelf.import(&Import::default(), &gbk),
        Setting::Encoding,
        &["UTF-8"],
    );
    shelf.import(&named, &gbk).unwrap();
    shelf.load(log(&["张三,2025-01-02,e"]));
    assert_eq!(shelf.contents(), ["e:2025-01-01=张三", "e:2025-01-02=张三"]);

    let broken = [HEADER.as_bytes(), b"a\xff,2025-01-01,e\n"].concat();
    assert_asks(
        shelf.import(&named, broken),
        Setting::Encoding,
        &["given encoding"],
    );
    assert_fails(
        shelf.import(&with(|it| it.encoding = some("klingon")), ""),
        &["klingon"],
    );

    // An earlier version stored the bytes as they were.
    let shelf = Shelf::new();
    shelf
        .db
        .transaction(|tx| tx.set_ids("e:2024-12-31", &[b"\xd5\xc5\xc8\xfd"]))
        .unwrap();
    shelf.import(&named, &gbk).unwrap();
    assert_eq!(shelf.users("e"), 1);
}

#[test]
fn stray_dates_are_bad_rows() {
    let import = |import: &Import, time: &str| {
        Shelf::new().import(import, log(&["a,2025-01-01,e", &format!("b,{time},e")]))
    };
    let future = with(|it| it.allow_future = true);
    for time in ["2085-01-01", "2030-01-04T00:00:00Z", "3629145600"] {
        assert_asks(
            import(&Import::default(), time),
            Setting::AllowFuture,
            &["line 3"],
        );
        assert_eq!(import(&future, time).unwrap().rows, 2);
    }
    for time in [
        "1970-01-01T00:00:00Z",
        "1969-12-31 16:00:00",
        "1970-01-21",
        "1900-01-01",
    ] {
        assert_asks(import(&future, time), Setting::AllowEpoch, &["line 3"]);
        assert_eq!(
            import(&with(|it| it.allow_epoch = true), time)
                .unwrap()
                .rows,
            2
        );
    }
    assert_fails(import(&Import::default(), "0"), &["line 3"]);
    assert_eq!(import(&Import::default(), "2030-01-02").unwrap().rows, 2);
    let settled_late = log(&["a,01/12/2030,e", "a,31/12/2029,e"]);
    let shelf = Shelf::new();
    shelf.wait_until("2030-02-01T00:00Z");
    assert_fails(
        shelf.import(&Import::default(), settled_late),
        &["2030-12-01", "future"],
    );
}

#[test]
fn skipped_rows_are_totalled_and_skipping_all_fails() {
    let (shelf, skipping) = (Shelf::new(), with(|it| it.skip_bad_rows = true));
    let bad = log(&["a,soon,e", "b,later,e", ",2025-01-01,e"]);
    let error = shelf.import(&skipping, &bad).unwrap_err();
    assert!(matches!(error, Error::NothingRead { .. }));
    assert_fails::<()>(
        Err(error),
        &["2 rows", "known form", "1 row ", "missing user"],
    );
    assert_eq!(shelf.hidden("*"), []);

    let summary = shelf.import(&skipping, bad + "\nc,2025-01-01,e").unwrap();
    let totals = summary.skipped_by_reason.iter().map(|skipped| skipped.rows);
    assert_eq!((summary.skipped, totals.collect()), (3, vec![2, 1]));
}

#[test]
fn rows_too_old_to_keep_are_counted() {
    let shelf = Shelf::new();
    shelf.keep(
        "e",
        Policy {
            keep_days: Some(90),
            ..Policy::default()
        },
    );
    let summary = shelf.load(log(&[
        "a,2029-01-01,e",
        "b,2029-01-02,e",
        "c,2029-12-01,e",
        "a,2029-01-01,f",
    ]));
    assert_eq!(summary.too_old, [("e".to_owned(), 2)]);
    assert_eq!(shelf.contents(), ["e:2029-12-01=c", "f:2029-01-01=a"]);
}

#[test]
fn a_segment_of_dates_is_no_event() {
    let (shelf, import) = (
        Shelf::new(),
        with(|it| it.segments = vec!["signup_date".into()]),
    );
    let log =
        "user,created_at,event,signup_date\na,2025-01-05,e,2024-03-01\nb,2025-01-05,e,2024-03-02";
    shelf.import(&import, log).unwrap();
    shelf.report(|reports| {
        assert!(reports.distinct_users("signup_date").is_err());
        assert_eq!(reports.active("*").unwrap().len(), 1);
    });
    assert_eq!(shelf.db.count("signup_date:2024-03-01").unwrap(), 1);
    assert_fails(
        shelf.try_track("signup_date", "a", "2025-01-01"),
        &["segment"],
    );

    let clash = with(|it| it.segments = vec!["e".into()]);
    assert_fails(
        shelf.import(&clash, "user,time,event,e\nc,2025-01-05,f,2025-01-05"),
        &["is an event"],
    );
}

#[test]
fn times_follow_their_format_and_their_zone() {
    let shelf = Shelf::new();
    shelf.set_zone("America/Los_Angeles");
    let tokyo = with(|it| it.source_zone = some("Asia/Tokyo"));
    let rows = [
        "a,2025-03-02 16:59:59,e",
        "b,2025-03-02 17:00:00,e",
        "c,2025-03-02,e",
        "d,2025-03-02T08:00Z,e",
    ];
    shelf.import(&tokyo, log(&rows)).unwrap();
    assert_eq!(shelf.contents(), ["e:2025-03-01=a", "e:2025-03-02=b,c,d"]);

    for (format, time) in [
        ("%d%m%y %H.%M", "170225 23.30"),
        ("%Y/%j", "2025/048"),
        ("%y%m%d%H%z", "25021801+0200"),
    ] {
        let (import, log) = (
            with(|it| it.time_format = some(format)),
            log(&[&format!("a,{time},e")]),
        );
        assert_eq!(contents(&import, &log), ["e:2025-02-17=a"]);
        assert_asks(
            Shelf::new().import(&Import::default(), &log),
            Setting::TimeFormat,
            &[time],
        );
    }
    assert_fails(
        shelf.import(&with(|it| it.time_format = some("%H:%M")), ""),
        &["year"],
    );
}

#[test]
fn filters_go_before_every_check() {
    let log = "user,time,event,env\na,2025-01-01,e,prod\n,never,,test\nb,2025-01-01,e,beta\nc,2025-01-01,ping,prod";
    let import = |filters: &[&str]| {
        with(|it| it.filters = filters.iter().map(|it| it.parse().unwrap()).collect())
    };
    assert_eq!(
        contents(&import(&["env=prod", "ENV=beta", "event!=ping"]), log),
        ["e:2025-01-01=a,b"]
    );
    let summary = Shelf::new().import(&import(&["env=prod"]), log).unwrap();
    assert_eq!((summary.rows, summary.filtered, summary.skipped), (2, 2, 0));
    assert_asks(
        Shelf::new().import(&import(&["stage=prod"]), log),
        Setting::Filter,
        &["stage"],
    );
}
