//! The dictionary against a plain map. In these tests, levels are tiny.

use std::collections::HashMap;

use super::cell::Cell;
use super::*;
use crate::apply::Op;
use crate::bitmap::entry::Entry;
use crate::bitmap::page::Change;
use crate::{Db, Options};

#[test]
fn ids_with_one_hash_stay_apart() -> Result<()> {
    let dir = tempfile::tempdir().unwrap();
    let db = Db::open(&dir)?;
    db.transaction(|tx| tx.allot(&["fixes the seed"]))?;
    let snapshot = db.snapshot()?;
    let dictionary = Dictionary::open(&snapshot)?;
    // Short ids are compared in their cells, and long ones in the heap.
    for prefix in ["u", "an id too long for a cell: "] {
        let mut seen = HashMap::new();
        let mut ids = (0..).map(|n| format!("{prefix}{n}"));
        let twins = ids.find_map(|id| {
            Some([
                seen.insert(dictionary.prefix(Id::new(id.as_bytes())).1, id.clone())?,
                id,
            ])
        });
        let [a, b] = twins.unwrap();

        let mut tx = db.begin()?;
        let together = tx.allot(&[&a, &b, &a])?;
        assert!(together[0] != together[1] && together[0] == together[2]);
        tx.forget(&b)?;
        assert_eq!(tx.offsets_of(&[&a, &b])?, [Some(together[0]), None]);
        assert_eq!(tx.allot(&[&b, &a])?, [together[1] + 1, together[0]]);
    }
    Ok(())
}

/// Ids of one shape, which `shape` picks, or of all of them.
fn some_id(rng: &mut fastrand::Rng, shape: u32, serial: u64) -> Vec<u8> {
    let number = rng.u64(..30_000);
    let scattered = fastrand::Rng::with_seed(number).u128(..);
    match shape {
        0 => number.to_string(),
        1 => (serial * 3).to_string(),
        2 => (scattered as u64).to_string(),
        3 => format!("user-{number}"),
        4 => format!("{scattered:032x}"),
        5 => format!("someone.{number}@example.org"),
        6 => [0, u32::MAX.into(), 1 << 32, 1 << 63, u64::MAX][number as usize % 5].to_string(),
        _ => {
            let shape = rng.u32(..7);
            return some_id(rng, shape, serial);
        }
    }
    .into_bytes()
}

#[test]
fn it_agrees_with_a_map_through_forgetting_and_reopening() -> Result<()> {
    for seed in 0..3 {
        let (dir, mut rng) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(seed));
        let open = || Options::new().cache_size(1 << (18 + 4 * seed)).open(&dir);
        let (mut db, mut offsets, mut ids) = (open()?, HashMap::new(), Vec::new());
        for round in 0..80 {
            let (shape, size) = (rng.u32(..9), 1 << rng.u32(..12));
            let serials = ids.len() as u64..ids.len() as u64 + size;
            let batch = Vec::from_iter(serials.map(|serial| some_id(&mut rng, shape, serial)));
            let known = Vec::from_iter(batch.iter().map(|id| offsets.get(id).copied()));
            assert_eq!(db.snapshot()?.offsets_of(&batch)?, known);
            if round % 9 == 8 {
                let some =
                    Vec::from_iter(ids.iter().flatten().filter(|_| rng.u8(..9) == 0).cloned());
                db.transaction(|tx| tx.forget_many(&some))?;
                for id in some {
                    ids[offsets.remove(&id).unwrap() as usize] = None;
                }
                db.close()?;
                db = open()?;
            }
            let mut allot = |id: &Vec<u8>| {
                *offsets.entry(id.clone()).or_insert_with(|| {
                    ids.push(Some(id.clone()));
                    ids.len() as u64 - 1
                })
            };
            let expected = Vec::from_iter(batch.iter().map(&mut allot));
            assert_eq!(db.transaction(|tx| tx.allot(&batch))?, expected);
        }
        let view = db.snapshot()?;
        ids.push(None);
        assert_eq!(view.ids_of(&Vec::from_iter(0..ids.len() as u64))?, ids);
        assert_eq!(view.id_count()?, offsets.len() as u64);
        let (names, expected): (Vec<_>, Vec<_>) =
            offsets.iter().map(|(k, v)| (k, Some(*v))).unzip();
        assert_eq!(view.offsets_of(&names)?, expected);
    }
    Ok(())
}

#[test]
fn numbers_take_little_room() -> Result<()> {
    const IDS: u64 = 1 << 18;
    let bytes_for_each = |numbers: &[u64]| -> Result<f64> {
        let dir = tempfile::tempdir().unwrap();
        let db = Db::open(&dir)?;
        db.transaction(|tx| tx.allot_numbers(numbers))?;
        db.checkpoint()?;
        Ok(db.verify()?.bytes as f64 / IDS as f64)
    };
    let mut numbers = Vec::from_iter(1_000_000..1_000_000 + IDS);
    assert!(bytes_for_each(&numbers)? < 0.5);
    fastrand::Rng::with_seed(1).shuffle(&mut numbers);
    assert!(bytes_for_each(&numbers)? < 5.2);
    Ok(())
}

#[test]
fn an_old_dictionary_is_read_as_it_is_and_keeps_its_offsets_when_it_grows() -> Result<()> {
    let (dir, mut rng) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(4));
    let mut ids = Vec::from_iter((0..5_000).map(|serial| some_id(&mut rng, 7, serial)));
    let mut seen = std::collections::HashSet::new();
    ids.retain(|id| seen.insert(id.clone()));

    // This is how formats 1 and 2 wrote them, with short numbers as their digits.
    let (mut cells, mut heap, mut index) = (Vec::new(), Vec::new(), Vec::new());
    for (id, offset) in ids.iter().zip(0..) {
        let cell = Cell::pack(Id::Bytes(id)).unwrap_or_else(|id| {
            heap.extend(id);
            Cell::in_heap((heap.len() - id.len()) as u64, id.len() as u64)
        });
        cells.extend(cell.to_bytes());
        index.push(xxhash_rust::xxh3::xxh3_64_with_seed(id, 5) >> 32 << 32 | offset);
    }
    let db = Db::open(&dir)?;
    db.transaction(|tx| {
        tx.run(&key("seed"), Op::Bytes(0, &5u64.to_le_bytes()))?;
        tx.run(&key("cells"), Op::Bytes(0, &cells))?;
        tx.run(&key("heap"), Op::Bytes(0, &heap))?;
        tx.run(
            &key("index"),
            Op::Bits(Change::Set, sorted::distinct(&index)),
        )?;
        tx.forget_many(ids.iter().step_by(7))
    })?;

    let offsets = Vec::from_iter(0..ids.len() as u64);
    let kept = Vec::from_iter(offsets.iter().map(|it| (it % 7 != 0).then_some(*it)));
    let names = Vec::from_iter(kept.iter().map(|it| Some(ids[(*it)? as usize].clone())));
    for is_old in [true, false] {
        let view = db.snapshot()?;
        assert_eq!(Dictionary::open(&view)?.is_old, is_old);
        assert_eq!(view.offsets_of(&ids)?, kept);
        assert_eq!(view.ids_of(&offsets)?, names);
        assert_eq!(db.transaction(|tx| tx.allot(&["new"]))?, [ids.len() as u64]);
    }
    assert_eq!(
        db.snapshot()?.id_count()?,
        kept.iter().flatten().count() as u64 + 1
    );
    Ok(())
}

#[test]
fn no_length_bound_or_header_spells_a_forgotten_number() -> Result<()> {
    let dir = tempfile::tempdir().unwrap();
    let db = Db::open(&dir)?;
    let numbers = Vec::from_iter((0..3072).map(|serial| 123_456_789 + serial * 7));
    for batch in numbers.chunks(256) {
        db.transaction(|tx| tx.allot_numbers(batch))?;
    }
    let erase =
        |numbers: &[u64]| db.transaction(|tx| tx.forget_many(numbers.iter().map(u64::to_string)));
    let ends = [numbers[0], numbers[3071]];
    erase(&ends)?;
    let view = db.snapshot()?;
    for level in Index::Numbers.levels(view.allotted()?) {
        let level = Entry::or_empty(view.entry(&level)?, &level);
        let bounds = level
            .slots()
            .iter()
            .flat_map(|it| [it.first >> 16, it.last >> 16]);
        assert!(
            bounds
                .chain([level.byte_len >> 29])
                .all(|it| !ends.contains(&it))
        );
    }
    erase(&numbers[..2048])?;
    assert!(db.snapshot()?.min(key("blocks"))? >= Some(2 * 512));
    assert_eq!(
        db.snapshot()?.id_of(2048)?,
        Some(numbers[2048].to_string().into())
    );
    Ok(())
}

#[test]
fn a_number_whose_cell_was_lost_can_be_forgotten() -> Result<()> {
    let dir = tempfile::tempdir().unwrap();
    let db = Db::open(&dir)?;
    let mut tx = db.begin()?;
    tx.allot_numbers(&Vec::from_iter(500..2000))?;
    // This is what a salvage leaves of a damaged chunk.
    tx.run(&key("packed"), Op::Range(Change::Clear, 0, u64::MAX))?;
    assert_eq!((tx.id_of(7)?, tx.offset_of("507")?), (None, Some(7)));
    assert!(tx.forget("507")?);
    assert_eq!(tx.offsets_of(&["507", "508"])?, [None, Some(8)]);
    Ok(())
}
