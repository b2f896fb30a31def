//! What replacing takes back of a wrong load besides its days.

use std::collections::BTreeSet;

use bitshelf_analytics::{Import, ImportMode, Input, Replaced, delete_keys, forget};

use super::with;
use crate::shelf::{Shelf, day};

/// Loads rows of a user, a device, a day in January and a plan.
#[track_caller]
fn load(shelf: &Shelf, replace: bool, rows: &[(&str, &str, u32, &str)]) -> Vec<Replaced> {
    let mut log = "user,anonymous_id,time,event,plan\n".to_owned();
    for (user, device, day, plan) in rows {
        log += &format!("{user},{device},2025-01-{day:02},e,{plan}\n");
    }
    let mode = match replace {
        true => ImportMode::Replace { force: false },
        false => ImportMode::Add,
    };
    let import = with(|it| (it.mode, it.segments) = (mode, vec!["plan".into()]));
    shelf.import(&import, log).unwrap().replaced
}

fn plans(shelf: &Shelf) -> Vec<String> {
    let keys = shelf.contents().into_iter();
    keys.filter(|key| key.starts_with("plan:")).collect()
}

#[test]
fn users_whom_only_the_wrong_load_named_leave_their_segments() {
    let shelf = Shelf::new();
    load(&shelf, false, &[("a", "", 1, "free")]);
    let wrong = [
        ("a", "", 2, "free"),
        ("b", "", 2, "free"),
        ("c", "", 2, "free"),
        ("d", "", 2, "x"),
    ];
    load(&shelf, false, &wrong);
    load(&shelf, false, &wrong);
    load(&shelf, false, &[("b", "", 3, "free")]);
    let [replaced] = &load(&shelf, true, &[("c", "", 2, "pro")])[..] else {
        panic!()
    };
    assert_eq!(
        (
            replaced.load,
            replaced.removed_from_segments,
            replaced.segments_stay
        ),
        (2, 2, false)
    );
    assert_eq!(plans(&shelf), ["plan:free=a,b", "plan:pro=c"]);
    assert_eq!(shelf.hidden("claim:*:plan:x"), []);
}

#[test]
fn segments_stay_until_every_day_of_their_load_is_gone() {
    let shelf = Shelf::new();
    load(
        &shelf,
        false,
        &[("a", "", 1, "x"), ("a", "", 3, "x"), ("a", "", 5, "x")],
    );
    load(&shelf, false, &[("b", "", 2, "")]);
    let left = &load(&shelf, true, &[("b", "", 1, "")])[0];
    assert_eq!((left.days_left, left.segments_stay), (2, true));
    assert_eq!(left.first_left, Some(("e".into(), day("2025-01-03"))));
    assert_eq!(plans(&shelf), ["plan:x=a"]);
    shelf
        .db
        .transaction(|tx| delete_keys(tx, &["e:2025-01-05".into()]))
        .unwrap();
    assert_eq!(load(&shelf, true, &[("b", "", 3, "")])[0].days_left, 0);
    assert_eq!(plans(&shelf), [""; 0]);
}

#[test]
fn a_table_of_users_and_a_direct_write_outlast_a_wrong_load() {
    let shelf = Shelf::new();
    shelf
        .db
        .transaction(|tx| tx.set_ids("plan:pro", &["a"]))
        .unwrap();
    load(
        &shelf,
        false,
        &[
            ("a", "", 1, "pro"),
            ("b", "", 1, "pro"),
            ("c", "", 1, "pro"),
        ],
    );
    let table = Input::reader("users", "user,plan\nb,pro".as_bytes());
    Import::default()
        .run_users(&shelf.db, [table], |_| {})
        .unwrap();
    load(&shelf, true, &[("d", "", 1, "")]);
    assert_eq!(plans(&shelf), ["plan:pro=a,b"]);
}

#[test]
fn segments_equal_those_of_the_loads_that_count() {
    let (shelf, mut rng) = (Shelf::new(), fastrand::Rng::with_seed(3));
    // Each load's day, its rows, and whether they are still in their segments.
    type Load = (u32, Vec<(String, &'static str)>, bool);
    let mut loads: Vec<Load> = Vec::new();
    let mut too_old = 0;
    for number in 0..120usize {
        let (day, replace) = (rng.u32(1..=28), rng.bool());
        let row = |_| {
            (
                format!("u{}", rng.u8(..60)),
                ["free", "pro"][rng.usize(..2)],
            )
        };
        let mut rows = Vec::from_iter((0..3).map(row));
        rows.push((format!("n{number}"), "free"));
        let given = Vec::from_iter(rows.iter().map(|(user, plan)| (&**user, "", day, *plan)));
        for replaced in load(&shelf, replace, &given) {
            let index = replaced.load as usize - 1;
            assert_eq!(
                (loads[index].0, replaced.segments_stay),
                (day, number - index > 30)
            );
            loads[index].2 = replaced.segments_stay;
            too_old += u32::from(replaced.segments_stay);
        }
        loads.push((day, rows, true));
        let segment = |plan: &str| {
            let rows = loads.iter().filter(|load| load.2).flat_map(|load| &load.1);
            let users = BTreeSet::from_iter(rows.filter(|row| row.1 == plan).map(|row| &*row.0));
            (!users.is_empty()).then(|| format!("plan:{plan}={}", Vec::from_iter(users).join(",")))
        };
        assert_eq!(
            plans(&shelf),
            Vec::from_iter(["free", "pro"].into_iter().filter_map(segment))
        );
    }
    assert!(too_old > 0 && shelf.hidden("claim:*").len() <= 2 * 31);
}

#[test]
fn no_claim_outlives_its_segment_or_its_user() {
    let shelf = Shelf::new();
    for day in 1..=2 {
        load(
            &shelf,
            false,
            &[("a", "", day, "a@x"), ("b", "", day, "b@x")],
        );
    }
    shelf.db.transaction(|tx| forget(tx, ["a"])).unwrap();
    shelf
        .db
        .transaction(|tx| delete_keys(tx, &["plan:b@x".into()]))
        .unwrap();
    assert_eq!(shelf.hidden("claim:*"), []);
}

#[test]
fn the_joins_of_the_last_load_are_parted_where_that_is_exact() {
    let shelf = Shelf::new();
    load(&shelf, false, &[("", "old", 1, ""), ("a", "own", 1, "")]);
    load(
        &shelf,
        false,
        &[
            ("a", "old", 2, ""),
            ("a", "new", 2, ""),
            ("", "new", 3, "x"),
        ],
    );
    let replaced = &load(&shelf, true, &[("b", "new", 2, ""), ("", "new", 3, "")])[0];
    assert_eq!((replaced.parted, replaced.joins_left), (1, 1));
    load(&shelf, false, &[("", "own", 4, ""), ("", "old", 4, "")]);
    let days = ["01=a", "02=b", "03=b", "04=a"];
    assert_eq!(shelf.contents(), days.map(|day| format!("e:2025-01-{day}")));
}

#[test]
fn joins_stay_if_their_load_does_or_something_came_after_it() {
    for is_tracked in [false, true] {
        let shelf = Shelf::new();
        load(&shelf, false, &[("a", "d", 1, ""), ("", "d", 2, "")]);
        let mut right = vec![("", "d", 2, "")];
        if is_tracked {
            shelf.track("f", "anonymous:d", "2025-01-09");
            right.push(("b", "d", 1, ""));
        }
        let replaced = &load(&shelf, true, &right)[0];
        assert_eq!((replaced.parted, replaced.joins_left), (0, 1));
        assert_eq!(shelf.contents()[1], "e:2025-01-02=a");
    }
}
