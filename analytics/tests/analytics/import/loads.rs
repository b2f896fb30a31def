//! The record of loads, replacing one, dry runs, and tables of users.

use bitshelf_analytics::{
    BucketWidth, Import, ImportMode, Input, Load, LoadKind, Policy, forget, loads,
};

use super::{some, with};
use crate::shelf::Shelf;

fn record(shelf: &Shelf) -> Vec<Load> {
    loads(&shelf.db.snapshot().unwrap())
        .map(Result::unwrap)
        .collect()
}

#[test]
fn the_same_rows_are_one_load_in_any_order_and_format() {
    let shelf = Shelf::new();
    let csv = "user,time,event\n7,2025-01-01 09:00,e\nbo,2025-01-02 10:30,e\nbo,2025-01-03,f";
    assert!(!shelf.load(csv).is_repeat);
    let json = r#"[{"uid":"bo","ts":"3 Jan 2025","action":"f"},{"uid":"bo","ts":1735813800,"action":"e"},
        {"uid":7,"ts":"2025-01-01T10:00:00+01:00","action":"e"}]"#;
    assert!(shelf.load(json).is_repeat);
    let [load] = &record(&shelf)[..] else {
        panic!()
    };
    assert_eq!(
        (load.number, load.kind, load.at.to_string()),
        (1, LoadKind::Add, "2030-01-01T00:00:00Z".into())
    );
    let spans = load.files[0]
        .events
        .iter()
        .map(|it| format!("{} {} {} {}", it.event, it.rows, it.first, it.last));
    assert_eq!(
        spans.collect::<Vec<_>>(),
        [
            "e 2 2025-01-01T09:00:00 2025-01-02T10:30:00",
            "f 1 2025-01-03T00:00:00 2025-01-03T23:59:59"
        ]
    );
    for (from, to) in [
        ("7,", "8,"),
        ("09:00", "09:01"),
        ("01-03", "01-04"),
        (",f", ",g"),
        (",f", ",f\nbo,2025-01-03,f"),
    ] {
        assert!(!shelf.load(csv.replace(from, to)).is_repeat, "{to}");
    }
}

#[test]
fn replacing_takes_back_the_days_that_the_files_have_rows_for() {
    let shelf = Shelf::new();
    shelf.keep(
        "e",
        Policy {
            buckets: Some(BucketWidth::Hour),
            ..Policy::default()
        },
    );
    let wrong = "user,time,event\nbot,2025-01-01 03:00,e\na,2025-01-01 09:00,e\nb,2025-01-02,e\nc,2025-01-01,f";
    shelf.load(wrong);
    for memory in [0, 1 << 26] {
        let replacing =
            with(|it| (it.mode, it.memory) = (ImportMode::Replace { force: true }, memory));
        let parts = [
            "user,time,event\na,2025-01-01 09:00,e",
            "user,time,event\nd,2025-01-01 09:10,e",
        ];
        let inputs = parts.map(|log| Input::reader("right", log.as_bytes()));
        replacing.run(&shelf.db, inputs, |_| {}).unwrap();
        assert_eq!(
            shelf.contents(),
            [
                "e:2025-01-01=a,d",
                "e:2025-01-02=b",
                "e@2025-01-01T09:00Z=a,d",
                "f:2025-01-01=c"
            ]
        );
    }
    let replaced = record(&shelf)
        .into_iter()
        .map(|load| load.files[0].is_replaced);
    assert_eq!(replaced.collect::<Vec<_>>(), [true, true, false]);
    assert!(!shelf.load(wrong).is_repeat);
}

#[test]
fn a_dry_run_tells_all_and_keeps_nothing() {
    let (shelf, log) = (
        Shelf::new(),
        "user,date,event\na,01/02/2025,e\nb,13/02/2025,e",
    );
    let summary = shelf.import(&with(|it| it.dry_run = true), log).unwrap();
    let sample = &summary.samples[0];
    assert_eq!(
        (summary.users, &*sample.user, sample.day.to_string()),
        (2, "a", "2025-02-01".into())
    );
    assert_eq!((shelf.contents(), shelf.hidden("*")), (vec![], vec![]));
    assert_eq!(shelf.db.snapshot().unwrap().id_count().unwrap(), 0);
}

#[test]
fn users_get_their_present_values_and_lose_the_old() {
    for memory in [0, 1 << 26] {
        let shelf = Shelf::new();
        let run = |import: Import, table: &str| {
            let import = Import { memory, ..import };
            import
                .run_users(
                    &shelf.db,
                    [Input::reader("users", table.as_bytes())],
                    |_| {},
                )
                .unwrap()
        };
        shelf.track("plan", "a", "2025-01-01");
        run(
            Import::default(),
            "id,email,plan\na,a@x,free\nb,b@x,free\nc,c@x,trial",
        );
        let only_plan = with(|it| (it.user, it.segments) = (some("who"), vec!["plan".into()]));
        let summary = run(only_plan, "who,plan,email\na,team,new@x\nc,,\na,pro,");
        assert_eq!((summary.rows, summary.users), (3, 2));
        assert_eq!(
            shelf.contents(),
            [
                "email:a@x=a",
                "email:b@x=b",
                "email:c@x=c",
                "plan:2025-01-01=a",
                "plan:free=b",
                "plan:pro=a"
            ]
        );
    }
}

#[test]
fn no_record_keeps_a_forgotten_user() {
    let shelf = Shelf::new();
    let log = r#"{"user":"ada@x.org","ts":"2025-01-01","event":"/ada@x.org","ada@x.org":1}
        {"user":"bo","ts":"2025-01-01","event":"e"}"#;
    let import = with(|it| it.filters = vec!["user!=ada@x.org.uk".parse().unwrap()]);
    let inputs = [
        "who=ada@x.org/1.json",
        "export-ada@x.org.json",
        "nevada@x.org",
    ];
    import
        .run(
            &shelf.db,
            inputs.map(|name| Input::reader(name, log.as_bytes())),
            |_| {},
        )
        .unwrap();
    shelf
        .db
        .transaction(|tx| forget(tx, ["ada@x.org"]))
        .unwrap();

    let names = record(&shelf)
        .remove(0)
        .files
        .into_iter()
        .map(|file| file.name);
    assert_eq!(
        names.collect::<Vec<_>>(),
        ["1.json", "(erased)", "nevada@x.org"]
    );
    let view = shelf.db.snapshot().unwrap();
    let hashes = shelf.hidden("forgotten:*");
    for key in shelf
        .hidden("*")
        .into_iter()
        .filter(|key| !hashes.contains(key))
    {
        let mut bytes = vec![0; 4096];
        view.read_bytes(&key, 0, &mut bytes).unwrap();
        let text = String::from_utf8_lossy(&bytes).replace("nevada", "");
        assert!(!text.contains("ada@"), "{key}");
    }
}
