//! What remains of a user who has been forgotten.

use bitshelf::{Expr, Space};
use bitshelf_analytics::{
    BucketWidth, IdMode, Import, Merge, MergeSource, Policy, Setup, alias, delete_keys, forget,
    forget_without_trace, upkeep,
};

use crate::shelf::{Shelf, assert_fails};

/// The names of all keys, hidden ones too, that hold `offset` as a user.
fn holders(shelf: &Shelf, offset: u64) -> Vec<String> {
    let view = shelf.db.snapshot().unwrap();
    let globs = [(0, "*"), (128, "rollup:*"), (128, "dropped:*")];
    let keys = globs
        .into_iter()
        .flat_map(|(space, glob)| view.keys(Space(space), glob));
    let keys = keys.map(|listed| listed.unwrap().0);
    keys.filter(|key| view.get(key, offset).unwrap())
        .map(|key| key.to_string())
        .collect()
}

fn a_month_of_an_application(shelf: &Shelf, event: &str, users: &[u64]) {
    for day in 1..=31 {
        shelf
            .db
            .set_many(format!("{event}:2029-12-{day:02}"), users)
            .unwrap();
    }
    upkeep(&shelf.db).unwrap();
}

#[test]
fn every_record_loses_the_user_in_both_modes() {
    for ids in [IdMode::Mapped, IdMode::Direct] {
        let shelf = Shelf::new();
        shelf
            .set_up(Setup {
                zone: None,
                ids: Some(ids),
            })
            .unwrap();
        let buckets = Some(BucketWidth::Hour);
        shelf.keep(
            "login",
            Policy {
                keep_days: Some(25),
                totals: true,
                buckets,
            },
        );
        for day in 1..=31 {
            let at = format!("2029-12-{day:02} 10:00");
            // Offset 0 in either mode, among enough others for roll-ups to pay.
            let users = (0..6_000).filter(|user| user % (day % 3 + 2) == 0);
            let rows: String = users.map(|user| format!("{user},login,{at}\n")).collect();
            shelf.track("login", "0", &at);
            shelf
                .import(&Import::default(), format!("user,event,time\n{rows}"))
                .unwrap();
            shelf.track("/users/ada", "0", &at);
        }
        upkeep(&shelf.db).unwrap();
        // Deleting an event's oldest day leaves a record of the day, under the event's name.
        let oldest = ["/users/ada:2029-12-01".into()];
        shelf.db.transaction(|tx| delete_keys(tx, &oldest)).unwrap();
        assert!(!shelf.hidden("lost:*ada").is_empty());
        let before = holders(&shelf, 0);
        for kind in ["login:", "login@", "rollup:", "dropped:"] {
            assert!(before.iter().any(|key| key.starts_with(kind)), "{kind}");
        }

        let forgotten = shelf.db.transaction(|tx| forget(tx, [" 0"])).unwrap();
        assert_eq!((forgotten.known, forgotten.keys.undeclared_keys), (1, 0));
        assert_eq!(holders(&shelf, 0), [""; 0]);
        assert_eq!(shelf.hidden("*ada*"), []);
        assert!(!shelf.contents().concat().contains("ada"));
        assert_eq!(
            shelf.report(|it| it.distinct_users("login")).unwrap(),
            3_999
        );
    }
}

#[test]
fn days_that_an_application_wrote_are_erased_once_their_event_is_known() {
    let shelf = Shelf::new();
    a_month_of_an_application(&shelf, "visit", &Vec::from_iter((0..9_000).step_by(3)));
    assert!(!shelf.hidden("rollup:*").is_empty());
    let forget_42 = || shelf.db.transaction(|tx| forget(tx, ["42"])).unwrap();
    let left = forget_42();
    assert_eq!((left.known, left.keys.undeclared_keys), (0, 31));

    let declare = |tx: &mut bitshelf::Transaction| tx.declare_users("visit:2029-12-09", None, None);
    shelf.db.transaction(declare).unwrap();
    assert_eq!(forget_42().known, 1);
    assert_eq!(holders(&shelf, 42), [""; 0]);
    assert_eq!(
        shelf.report(|it| it.distinct_users("visit")).unwrap(),
        2_999
    );
}

#[test]
fn an_erasure_reaches_the_database_that_merges_its_source_once() {
    for ids in [IdMode::Mapped, IdMode::Direct] {
        let (till, office) = (Shelf::new(), Shelf::new());
        let merge = || Merge::default().run(&office.db, [MergeSource::open(&till.db, "till")]);
        for shelf in [&till, &office] {
            let (zone, ids) = (None, Some(ids));
            shelf.set_up(Setup { zone, ids }).unwrap();
            shelf.track("buy", "7", "2029-12-01");
            shelf.track("buy", "8", "2029-12-01");
        }
        office.track("call", "7", "2029-12-02");
        merge().unwrap();
        till.db.transaction(|tx| forget(tx, ["7.0"])).unwrap();
        merge().unwrap();
        assert_eq!(office.contents(), ["buy:2029-12-01=8"]);

        // What the id does afterwards is a new user's, whom the same erasure does not concern.
        office.set_clock("2030-01-02T12:00Z");
        office.track("call", "7", "2030-01-02");
        merge().unwrap();
        assert_eq!(office.contents(), ["buy:2029-12-01=8", "call:2030-01-02=7"]);
    }
}

#[test]
fn a_hash_is_kept_of_each_of_a_users_ids_unless_no_trace_is_wanted() {
    let shelf = Shelf::new();
    let hashes = || {
        let (view, lists) = (shelf.db.snapshot().unwrap(), shelf.hidden("forgotten:*"));
        let count = |list| view.info(list).unwrap().unwrap().count;
        lists.iter().map(count).sum::<u64>()
    };
    shelf.track("buy", "ada", "2029-12-01");
    shelf.track("buy", "bo", "2029-12-01");
    shelf
        .db
        .transaction(|tx| alias(tx, &[("phone", "ada")]))
        .unwrap();
    shelf
        .db
        .transaction(|tx| forget_without_trace(tx, ["bo"]))
        .unwrap();
    assert_eq!(hashes(), 0);
    shelf.db.transaction(|tx| forget(tx, ["ada"])).unwrap();
    assert_eq!(hashes(), 2);
    shelf
        .db
        .transaction(|tx| forget_without_trace(tx, ["ada", "anonymous:phone"]))
        .unwrap();
    assert_eq!(hashes(), 0);
}

#[test]
fn beside_a_dictionary_such_days_are_only_named() {
    let shelf = Shelf::new();
    shelf.track("login", "1", "2029-12-01");
    a_month_of_an_application(&shelf, "visit", &[0, 1]);
    let forgotten = shelf.db.transaction(|tx| forget(tx, ["1"])).unwrap();
    assert_eq!(forgotten.keys.undeclared_keys, 31);
    assert_eq!(shelf.db.count("visit:2029-12-01").unwrap(), 2);
}

#[test]
fn no_write_of_many_bits_brings_back_a_vacant_offset() -> bitshelf_analytics::Result<()> {
    let shelf = Shelf::new();
    let mut tx = shelf.db.begin()?;
    tx.allot(&["ada", "bo", "cy", "anonymous:phone", "di"])?;
    tx.set_ids("staff", &["ada"])?;
    forget(&mut tx, &["bo"])?;
    tx.join_ids(&[("anonymous:phone", "cy")])?;
    for refused in [
        tx.set_range("staff", 0..3).map(drop),
        tx.flip_range("staff", 1..2).map(drop),
        tx.set_words("staff", 0, &[0b110]).map(drop),
        tx.write_bytes("staff", 0, &[0b0110_0000]),
    ] {
        assert_fails(refused.map_err(Into::into), &["no id has the offset 1"]);
    }
    tx.store("others", Expr::range(..1000) - "staff")?;
    assert_eq!(tx.iter("others")?.collect::<Result<Vec<_>, _>>()?, [2, 4]);
    tx.write_bytes("staff", 0, &[0b1010_0000])?;
    assert_eq!(tx.set_words("staff", 0, &[0b1_0101])?, 1);
    Ok(tx.commit()?)
}
