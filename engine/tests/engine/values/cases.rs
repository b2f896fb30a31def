//! A key of values as one key among others.

use std::time::Duration;

use bitshelf::{Error, Expr, Field, IdMode, KeyKind, Overflow, Remap, Result, Values};

use crate::support::Rig;

fn is_wrong_kind<T>(outcome: Result<T>) -> bool {
    matches!(outcome, Err(Error::WrongKind { .. }))
}

#[test]
fn the_wrong_kind_is_refused_and_changes_nothing() -> Result<()> {
    let db = Rig::default().open()?;
    let mut tx = db.begin()?;
    tx.set_value("v", 3, 9)?;
    tx.set("b", 3)?;
    let byte = Field::unsigned(8)?;
    let as_bits = [
        is_wrong_kind(tx.get("v", 3)),
        is_wrong_kind(tx.get_many("v", &[3])),
        is_wrong_kind(tx.count("v")),
        is_wrong_kind(tx.count_range("v", 1..)),
        is_wrong_kind(tx.count(Expr::glob("*"))),
        is_wrong_kind(tx.iter(Expr::key("b") & "v")),
        is_wrong_kind(tx.read_bytes("v", 0, &mut [0])),
        is_wrong_kind(tx.set("v", 3)),
        is_wrong_kind(tx.put("v", 99, false)),
        is_wrong_kind(tx.clear("v", 3)),
        is_wrong_kind(tx.set_range("v", 0..9)),
        is_wrong_kind(tx.set_words("v", 0, &[1])),
        is_wrong_kind(tx.write_bytes("v", 0, &[1])),
        is_wrong_kind(tx.write_bytes("v", 0, &[1; 100])),
        is_wrong_kind(tx.set_field("v", byte, 0, 1, Overflow::Wrap)),
        is_wrong_kind(tx.set_ids("v", &["ada"])),
    ];
    let as_values = [
        is_wrong_kind(tx.value("b", 3)),
        is_wrong_kind(tx.sum_values(Values::glob("*"))),
        is_wrong_kind(tx.count(Expr::parse("value(b) > 0")?)),
        is_wrong_kind(tx.set_values("b", &[(3, 1)])),
        is_wrong_kind(tx.add_values("b", &[(3, 1)])),
        is_wrong_kind(tx.clear_values("b", &[3])),
        is_wrong_kind(tx.create_values("b")),
    ];
    assert_eq!((as_bits, as_values), ([true; _], [true; _]));
    tx.commit()?;
    assert_eq!(
        (db.snapshot()?.value("v", 3)?, db.count("b")?),
        (Some(9), 1)
    );
    let message = db.count("v").unwrap_err().to_string();
    assert_eq!(message, "the key v holds values, not a bitmap");
    Ok(())
}

#[test]
fn an_expired_key_may_become_another_kind() -> Result<()> {
    let rig = Rig::default();
    let db = rig.open()?;
    let soon = Some(rig.clock.now() + Duration::from_secs(1));
    db.transaction(|tx| {
        tx.set_value("a", 1, 5)?;
        tx.set("b", 1)?;
        tx.expire_at("a", soon).and(tx.expire_at("b", soon))
    })?;
    rig.clock.advance(1);
    db.transaction(|tx| tx.set("a", 2).and(tx.add_value("b", 1, 4)))?;
    let view = rig.on(rig.disk.after_power_loss(0)).open()?.snapshot()?;
    assert_eq!((view.count("a")?, view.value("b", 1)?), (1, Some(4)));
    Ok(())
}

#[test]
fn salvage_keeps_the_kind() -> Result<()> {
    let rig = Rig::default();
    let db = rig.open()?;
    db.transaction(|tx| tx.create_values("empty").and(tx.set_value("v", 1, -5)))?;
    db.close()?;
    rig.options().salvage(rig.path, "/saved")?;
    let view = rig.options().open("/saved")?.snapshot()?;
    assert_eq!(
        view.info("empty")?.map(|info| info.kind),
        Some(KeyKind::Values)
    );
    assert_eq!(view.value("v", 1)?, Some(-5));
    Ok(())
}

#[test]
fn comparisons_parse_with_and_without_spaces() {
    let (a, parse) = (Values::from("a"), |text| Expr::parse(text).unwrap());
    assert_eq!(parse("VALUE(a)>=-3&b"), a.within(-3..) & "b");
    assert_eq!(
        parse("b - value(a) < 3 - c"),
        Expr::key("b") - a.within(..3) - "c"
    );
    for (text, place) in [
        ("value(a)", 9),
        ("value(a) > 1.5", 12),
        ("value(a | b) > 1", 7),
    ] {
        let error = Expr::parse(text).unwrap_err();
        assert!(
            matches!(error, Error::Syntax { column, .. } if column == place),
            "{error}"
        );
    }
}

#[test]
fn joining_adds_up_only_what_was_added_and_forgetting_clears() -> Result<()> {
    let rig = Rig::default();
    let db = rig.open()?;
    let mut tx = db.begin()?;
    let ids: Vec<_> = (0..5_000).map(|id| id.to_string()).collect();
    let rows: Vec<_> = tx.allot(&ids)?.into_iter().zip(100..).collect();
    for (key, copy) in [("spent", "spent copy"), ("age", "age copy")] {
        tx.create_values(key)?;
        tx.use_ids(key)?;
        tx.add_values(key, &rows)?;
        // Setting counts even if it changes no value.
        tx.set_values(key, &rows[..usize::from(key == "age")])?;
        tx.store_values(copy, key)?;
    }
    tx.commit()?;
    let rig = rig.on(rig.disk.after_power_loss(0));
    let db = rig.open()?;
    let mut tx = db.begin()?;
    tx.remap(
        IdMode::Mapped,
        Remap::Move(&[(1, 0), (2, 0), (3, 4), (4, 4_999), (6, 3), (7, 3)]),
    )?;
    tx.forget("5")?;
    tx.commit()?;
    let view = rig.on(rig.disk.after_power_loss(0)).open()?.snapshot()?;
    for key in ["spent", "spent copy", "age", "age copy"] {
        let adds_up = key.starts_with("spent");
        let expected = if adds_up {
            [303, 213, 103, 5_203]
        } else {
            [100, 106, 103, 5_099]
        };
        assert_eq!(view.info(key)?.unwrap().adds_up, adds_up);
        assert_eq!(view.values_at(key, &[0, 3, 4, 4_999])?, expected.map(Some));
        assert_eq!(view.values_at(key, &[1, 2, 5])?, [None; 3]);
    }
    Ok(())
}
