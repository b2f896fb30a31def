//! What the model of rows does not see: refusals, sizes, traces and damage.

use std::sync::Arc;
use std::time::Duration;

use bitshelf::{Cells, Error, KeyKind, Result, Rows, StoredRows};

use crate::support::{Rig, verify};

fn with_texts(offsets: Vec<u64>, texts: impl IntoIterator<Item = impl Into<String>>) -> Rows {
    let cells = Cells {
        values: (0..offsets.len() as i64).collect(),
        texts: Some(Arc::new(texts.into_iter().map(Into::into).collect())),
    };
    Rows {
        times: vec![0; offsets.len()],
        offsets,
        columns: [("note".into(), cells)].into(),
    }
}

#[test]
fn a_bad_batch_changes_nothing() -> Result<()> {
    let (db, good) = (Rig::default().open()?, with_texts(vec![1, 2], ["a", "b"]));
    let mut tx = db.begin()?;
    tx.add_rows("r", &good)?;
    type Spoil = fn(&mut Rows, &mut Cells);
    let faults: [(&str, Spoil); 5] = [
        ("2 rows have 3 times", |rows, _| rows.times.push(0)),
        ("2 rows have 3 cells", |_, note| note.values.push(0)),
        ("2 is no index", |_, note| note.values[0] = 2),
        ("cannot take integers", |_, note| note.texts = None),
        ("text in bytes", |_, note| {
            note.texts = Some(Arc::new(vec!["x".repeat(2 << 20); 2]));
        }),
    ];
    for (complaint, spoil) in faults {
        let (mut rows, mut note) = (good.clone(), good.columns["note"].clone());
        spoil(&mut rows, &mut note);
        rows.columns.insert("note".into(), note);
        let refusal = tx.add_rows("r", &rows).unwrap_err().to_string();
        assert!(refusal.contains(complaint), "{refusal}");
    }
    tx.set("bits", 1)?;
    let misuses = [
        tx.add_rows("bits", &good).err(),
        tx.rows("bits").err(),
        tx.count("r").err(),
        tx.set("r", 1).err(),
        tx.sum_values("r").err(),
    ];
    assert!((misuses.iter()).all(|it| matches!(it, Some(Error::WrongKind { .. }))));
    tx.commit()?;
    let info = db.snapshot()?.info("r")?.unwrap();
    assert_eq!((info.kind, info.count), (KeyKind::Rows, 2));
    Ok(())
}

#[test]
fn erasing_a_user_leaves_none_of_their_texts() -> Result<()> {
    let rig = Rig::default();
    let is_stored = || (rig.files().values()).any(|it| it.windows(9).any(|it| it == b"of ada's!"));
    let db = rig.open()?;
    db.transaction(|tx| {
        let users = tx.allot(&["ada", "bo"])?;
        tx.create_rows("r")?;
        tx.use_ids("r")?;
        tx.add_rows("r", &with_texts(users, ["of ada's!", "of bo's"]))
    })?;
    assert!(is_stored());
    db.transaction(|tx| tx.forget("ada"))?;
    db.purge()?;
    assert!(!is_stored());
    let left = db.snapshot()?.rows("r")?.read(0..=9)?;
    assert_eq!(
        (left.len(), left.columns["note"].text(0)),
        (1, Some("of bo's"))
    );
    Ok(())
}

#[test]
fn an_expired_key_starts_afresh() -> Result<()> {
    let (rig, mut rows) = (Rig::default(), with_texts(vec![1, 2], ["a", "b"]));
    let db = rig.open()?;
    db.transaction(|tx| {
        tx.add_rows("r", &rows)?;
        tx.expire_at("r", Some(tx.now() + Duration::from_secs(5)))
    })?;
    rig.clock.advance(5);
    assert!(db.snapshot()?.rows("r")?.is_empty());
    rows.columns.values_mut().for_each(|note| note.texts = None);
    db.transaction(|tx| tx.add_rows("r", &rows))?;
    let replayed = rig.open_read_only()?.snapshot()?.rows("r")?.read(0..=9)?;
    assert_eq!(replayed.columns["note"].values, [0, 1]);
    Ok(())
}

#[test]
fn small_writes_leave_few_chunks() -> Result<()> {
    let (db, mut rng) = (Rig::default().open()?, fastrand::Rng::with_seed(1));
    let mut tx = db.begin()?;
    for write in 0..5_000 {
        let random = (0..10).map(|_| rng.u64(..1_000_000)).collect();
        for (key, offsets) in [
            ("random", random),
            ("ascending", vec![write]),
            ("one", vec![7; 10]),
        ] {
            let times = vec![-(write as i64); offsets.len()];
            tx.add_rows(
                key,
                &Rows {
                    offsets,
                    times,
                    ..Rows::default()
                },
            )?;
            assert!(tx.rows(key)?.outline().count() < 30, "{key} after {write}");
        }
    }
    Ok(())
}

#[test]
fn one_long_text_does_not_make_each_write_copy_the_key() -> Result<()> {
    let (db, long) = (
        Rig::default().open()?,
        |row| if row == 9 { 500_000 } else { 1 },
    );
    let rows = with_texts(
        (0..50_000).collect(),
        (0..50_000).map(|row| "x".repeat(long(row))),
    );
    let mut tx = db.begin()?;
    tx.add_rows("r", &rows)?;
    let before = Vec::from_iter(tx.rows("r")?.outline());
    tx.add_rows("r", &rows.pick(&[20_000]))?;
    assert!(
        tx.rows("r")?
            .outline()
            .eq(before.into_iter().chain([(20_000..=20_000, 1)]))
    );
    Ok(())
}

#[test]
fn chunks_of_long_texts_stay_small() -> Result<()> {
    let texts = (0..1_000).map(|number| format!("{number:4000}"));
    for chunk in StoredRows::of(&with_texts(vec![7; 1_000], texts))?.chunks(7..=7) {
        assert!(chunk?.len() * 4_000 <= 256 << 10);
    }
    Ok(())
}

#[test]
fn constant_columns_and_common_factors_take_no_room() -> Result<()> {
    let (db, mut rng) = (Rig::default().open()?, fastrand::Rng::with_seed(1));
    let mut rows = Rows {
        offsets: (0..100_000).collect(),
        times: (0..100_000).map(|_| rng.i64(0..86_400)).collect(),
        ..Rows::default()
    };
    db.transaction(|tx| tx.add_rows("seconds", &rows))?;
    (rows.times.iter_mut()).for_each(|time| *time = (*time + 1_700_000_000) * 1_000_000);
    for (name, value) in [("constant", 123_456_789), ("absent", Cells::MISSING)] {
        let (values, texts) = (vec![value; 100_000], None);
        rows.columns.insert(name.into(), Cells { values, texts });
    }
    db.transaction(|tx| tx.add_rows("microseconds", &rows))?;
    db.checkpoint()?;
    for key in ["seconds", "microseconds"] {
        // A second of a day takes 17 bits.
        assert!(db.snapshot()?.size(key)?.unwrap().disk_bytes < 216_000);
    }
    Ok(())
}

#[test]
fn a_damaged_chunk_costs_only_its_own_rows() -> Result<()> {
    let (rig, offsets) = (Rig::default(), Vec::from_iter(0..40_000));
    let rows = with_texts(
        offsets.clone(),
        offsets.iter().map(|it| format!("note {it:05}")),
    );
    let db = rig.open()?;
    db.transaction(|tx| tx.add_rows("r", &rows))?;
    db.checkpoint().and_then(|()| db.close())?;
    let mut bytes = rig.files().remove(&rig.page_file()).unwrap();
    let at = bytes.windows(10).position(|it| it == b"note 20000");
    bytes[at.unwrap()] ^= 1;
    rig.put_file(&rig.page_file(), Some(&bytes));

    let db = rig.open_read_only()?;
    let stored = db.snapshot()?.rows("r")?;
    assert!(matches!(
        stored.read_at(&[20_000]),
        Err(Error::Damaged { .. })
    ));
    assert_eq!(stored.read_at(&[0, 39_999])?.len(), 2);
    assert!(verify(&db).is_err());
    let (span, count) = stored.outline().find(|it| it.0.contains(&20_000)).unwrap();
    let lost = rig.options().salvage(rig.path, "/rescued")?.lost;
    let loss = format!(
        "{count} rows among the offsets {} to {}",
        span.start(),
        span.end()
    );
    assert!(
        lost.len() == 1 && lost[0].to_string().contains(&loss),
        "{lost:?}"
    );
    let rescued = rig.options().open("/rescued")?.snapshot()?.rows("r")?;
    let kept = offsets.into_iter().filter(|it| !span.contains(it));
    assert!(kept.eq(rescued.read(0..=u64::MAX)?.offsets));
    Ok(())
}

#[test]
fn a_key_stays_in_the_cache_from_its_third_reading() -> Result<()> {
    let rig = Rig::default();
    let db = rig.open()?;
    let mut rng = fastrand::Rng::with_seed(1);
    let rows = Rows {
        offsets: (0..200_000).collect(),
        times: (0..200_000).map(|_| rng.i64(..)).collect(),
        ..Rows::default()
    };
    db.transaction(|tx| tx.add_rows("r", &rows))?;
    db.close()?;

    let db = rig.open()?;
    let stored = db.snapshot()?.rows("r")?;
    let cached_after_reading = || -> Result<u64> {
        let mut found = 0;
        // Most chunks lie in two of these ranges.
        for range in (0..20).map(|n| n * 10_000..=n * 10_000 + 9999) {
            for chunk in stored.chunks(range.clone()) {
                found += chunk?.within(range.clone()).count();
            }
        }
        assert_eq!(found, 200_000);
        Ok(db.stats()?.cache_bytes)
    };
    assert!(cached_after_reading()? < 100_000);
    assert!(cached_after_reading()? < 100_000);
    assert!(cached_after_reading()? > 1_600_000);
    Ok(())
}
