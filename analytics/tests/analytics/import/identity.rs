//! Anonymous ids and their users.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use bitshelf_analytics::{IdMode, Policy, alias, forget};

use super::{some, with};
use crate::shelf::{Shelf, assert_fails};

const HEADER: &str = "user,anonymous_id,time,event\n";

fn join(shelf: &Shelf, pairs: &[(&str, &str)]) -> bitshelf_analytics::Result<[u64; 3]> {
    let done = shelf.db.transaction(|tx| alias(tx, pairs))?;
    Ok([done.joined, done.known, done.shared])
}

#[test]
fn a_device_counts_for_its_first_user_before_and_after() {
    let shelf = Shelf::new();
    shelf.load(format!("{HEADER},d,2025-01-01,e\nd,,2025-01-01,e"));
    assert_eq!(shelf.contents(), ["e:2025-01-01=anonymous:d,d"]);
    let summary = shelf.load(format!(
        "{HEADER}bo,d,2025-01-03,e\n,d,2025-01-04,e\nada,d,2025-01-02,e"
    ));
    assert_eq!((summary.users, summary.joined), (2, 1));
    shelf.load(format!("{HEADER}bo,d,2024-01-01,e\n,d,2025-01-05,e"));
    let days = [
        "2024-01-01=bo",
        "2025-01-01=ada,d",
        "2025-01-02=ada",
        "2025-01-03=bo",
        "2025-01-04=ada",
        "2025-01-05=ada",
    ];
    assert_eq!(shelf.contents(), days.map(|day| format!("e:{day}")));
}

#[test]
fn aliases_reach_segments_roll_ups_and_dropped_days() {
    let shelf = Shelf::new();
    shelf.keep(
        "e",
        Policy {
            keep_days: Some(400),
            totals: true,
            buckets: None,
        },
    );
    let mut log =
        "user,device,time,event,plan\n,d,2020-01-01,e,free\nada,,2020-01-02,e,\n".to_owned();
    for day in 1..=28 {
        writeln!(log, ",d,2029-02-{day:02},e,\nada,,2029-02-{day:02},e,").unwrap();
    }
    shelf
        .import(
            &with(|it| (it.anonymous, it.segments) = (some("device"), vec!["plan".into()])),
            log,
        )
        .unwrap();
    let users = || shelf.users("e");
    assert_eq!(users(), 2);
    assert_eq!(
        join(&shelf, &[("d", "ada"), ("anonymous:d", "ada"), ("d", "bo")]).unwrap(),
        [1, 1, 1]
    );
    assert_eq!(
        (users(), shelf.contents().pop().unwrap()),
        (1, "plan:free=ada".into())
    );
    assert_eq!(
        join(&shelf, &[("d", "bo"), ("d", "ada")]).unwrap(),
        [0, 1, 1]
    );
    assert_fails(
        join(&shelf, &[("x", "ada"), ("undefined", "ada")]),
        &["undefined"],
    );
}

#[test]
fn forgetting_a_user_forgets_their_devices() {
    let shelf = Shelf::new();
    shelf.load(format!(
        "{HEADER},d1,2025-01-01,e\nada,d1,2025-01-02,e\nada,d2,2025-01-02,e\nbo,d3,2025-01-02,e"
    ));
    assert_eq!(shelf.db.snapshot().unwrap().id_count().unwrap(), 2);
    assert_eq!(
        shelf
            .db
            .transaction(|tx| forget(tx, ["ada"]))
            .unwrap()
            .known,
        1
    );
    let view = shelf.db.snapshot().unwrap();
    let left = view
        .ids_of(&Vec::from_iter(0..10))
        .unwrap()
        .into_iter()
        .flatten();
    assert_eq!(
        BTreeSet::from_iter(left),
        [b"anonymous:d3".to_vec(), b"bo".to_vec()].into()
    );
    assert_eq!(view.id_count().unwrap(), 1);
    shelf.wait_until("2030-01-03T00:00Z");
    shelf.load(format!(
        "{HEADER},d1,2025-01-03,e\n,d3,2025-01-03,e\n,d1,2030-01-02,e"
    ));
    assert_eq!(
        shelf.contents(),
        [
            "e:2025-01-02=bo",
            "e:2025-01-03=bo",
            "e:2030-01-02=anonymous:d1"
        ]
    );
}

#[test]
fn direct_ids_have_no_anonymous_ones() {
    let (shelf, log) = (Shelf::new(), format!("{HEADER}7,d,2025-01-01,e"));
    shelf
        .import(&with(|it| it.setup.ids = Some(IdMode::Direct)), &log)
        .unwrap();
    assert_eq!(shelf.contents(), ["e:2025-01-01=7"]);
    assert_fails(
        shelf.import(&with(|it| it.anonymous = some("anonymous_id")), &log),
        &["mapped"],
    );
    assert_fails(join(&shelf, &[("d", "7")]), &["mapped"]);
}

#[test]
fn shuffled_rows_agree_with_a_plain_map_whatever_the_memory() {
    let mut rng = fastrand::Rng::with_seed(21);
    let mut rows: Vec<_> = (0..40_000u32)
        .map(|index| {
            let device = rng.u32(..9000);
            let user = rng.bool().then(|| device / 2 + rng.u32(..20) / 19);
            (1_735_689_600 + index * 10, user, device)
        })
        .collect();
    let mut owners = BTreeMap::new();
    for &(_, user, device) in &rows {
        user.map(|user| owners.entry(device).or_insert(user));
    }
    let mut days: BTreeMap<u32, BTreeSet<String>> = BTreeMap::new();
    for &(time, user, device) in &rows {
        let user = user.or(owners.get(&device).copied());
        let id = user.map_or(format!("anonymous:{device}"), |user| user.to_string());
        days.entry((time - 1_735_689_600) / 86_400 + 1)
            .or_default()
            .insert(id);
    }
    let key = |(day, ids)| format!("e:2025-01-0{day}={}", Vec::from_iter(ids).join(","));
    let expected: Vec<String> = days.into_iter().map(key).collect();

    rng.shuffle(&mut rows);
    let mut log = HEADER.to_owned();
    for (time, user, device) in rows {
        writeln!(
            log,
            "{},{device},{time},e",
            user.map(|user| user.to_string()).unwrap_or_default()
        )
        .unwrap();
    }
    for memory in [0, 1 << 26] {
        let shelf = Shelf::new();
        let summary = shelf.import(&with(|it| it.memory = memory), &log).unwrap();
        assert_eq!(summary.joined, owners.len() as u64);
        assert!(shelf.contents() == expected, "with {memory} bytes");
        assert_eq!(shelf.hidden("import:*"), []);
    }
}
