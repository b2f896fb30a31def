//! Hashes against a `BTreeMap`. In these tests the index's levels and the heap's slack are tiny.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::header::Header;
use super::long::Long;
use super::*;
use crate::{Db, Options};

type Model = BTreeMap<Vec<u8>, Vec<u8>>;

fn text(rng: &mut Rng, n: u64) -> Vec<u8> {
    let wide = u128::from(n).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835);
    let hex = format!("{wide:032x}");
    let dashed = [
        &hex[..8],
        &hex[8..12],
        &hex[12..16],
        &hex[16..20],
        &hex[20..],
    ]
    .join("-");
    match n % 11 {
        0 => n.to_string().into(),
        1 => (u64::MAX - n + 1).to_string().into(),
        2 => format!("0{n}").into(),
        3 => wide.to_string().into(),
        4 => dashed.to_uppercase().into(),
        5 => dashed.into(),
        6 => hex.into(),
        7 => vec![0; n as usize % 90],
        8 if rng.u8(..50) == 0 => hex.repeat(rng.usize(..900)).into(),
        _ => format!("user:{n}").into(),
    }
}

fn any_text(rng: &mut Rng, among: u64) -> Vec<u8> {
    let n = rng.u64(..among);
    text(rng, n)
}

fn scan_some(view: &View, cursor: u64, count: usize, met: &mut Vec<(Vec<u8>, Vec<u8>)>) -> u64 {
    let take = |field: &[u8], value: &[u8]| {
        met.push((field.to_vec(), value.to_vec()));
        Ok::<_, Error>(())
    };
    view.hash("h").unwrap().scan(cursor, count, take).unwrap()
}

fn assert_equal(view: &View, model: &Model) {
    let (mut hash, mut met) = (view.hash("h").unwrap(), Vec::new());
    assert_eq!(hash.len(), model.len() as u64);
    assert_eq!(view.info("h").unwrap().is_some(), !model.is_empty());
    assert_eq!(scan_some(view, 0, usize::MAX, &mut met), 0);
    let mut numbered: Vec<_> = (0..).map_while(|n| hash.nth(n).unwrap()).collect();
    for pairs in [&mut met, &mut numbered] {
        pairs.sort();
        assert!(pairs.iter().map(|(field, value)| (field, value)).eq(model));
    }
}

fn header(view: &View) -> Header {
    Long::reopen(view, &Key::new("h")).unwrap().header
}

#[test]
fn a_hash_agrees_with_a_map_across_commits_and_restarts() -> Result<()> {
    for (seed, among) in [(1, 6), (2, 60), (3, 400), (4, 6000)] {
        let (dir, mut rng) = (tempfile::tempdir().unwrap(), Rng::with_seed(seed));
        let mut model = Model::new();
        for session in 0..4 {
            let db = Options::new().cache_size(8 << 20).open(&dir)?;
            assert_equal(&*db.snapshot()?, &model);
            for _ in 0..10 {
                let mut tx = db.begin()?;
                for _ in 0..12 {
                    change_at_random(&mut tx, &mut model, &mut rng, among, session == 2)?;
                }
                tx.commit()?;
            }
            // Another handle replays the log.
            assert_equal(&*Db::open_read_only(&dir)?.snapshot()?, &model);
            if session == 1 {
                db.compact(|_| {})?;
            }
            db.close()?;
        }
    }
    Ok(())
}

fn change_at_random(
    tx: &mut Transaction,
    model: &mut Model,
    rng: &mut Rng,
    among: u64,
    shrinking: bool,
) -> Result<()> {
    let count = rng.u64(..=among / 10 + 1) >> rng.u8(..5);
    let fields: Vec<_> = (0..=count).map(|_| any_text(rng, among)).collect();
    let mut asked = fields.iter();
    tx.hash("h")?.get_each(&fields, |value| {
        assert_eq!(value, model.get(asked.next().unwrap()).map(Vec::as_slice));
        Ok::<_, Error>(())
    })?;
    if shrinking == (rng.u8(..4) > 0) {
        let removed = fields
            .iter()
            .filter_map(|field| model.remove(field))
            .count();
        assert_eq!(tx.hash_remove("h", &fields)?, removed as u64);
    } else {
        let pairs: Vec<_> = (fields.into_iter().map(|field| (field, any_text(rng, 999)))).collect();
        let insert = |(field, value)| model.insert(field, value).is_none();
        let added: Vec<bool> = pairs.iter().cloned().map(insert).collect();
        assert_eq!(tx.hash_set("h", &pairs)?, added);
    }
    Ok(())
}

#[test]
fn a_scan_meets_every_lasting_field_while_the_heap_turns_over() -> Result<()> {
    let (dir, mut rng) = (tempfile::tempdir().unwrap(), Rng::with_seed(1));
    let db = Db::open(&dir)?;
    let mut tx = db.begin()?;
    let lasting: Vec<_> = (0..300).map(|n| (format!("lasting {n}"), "v")).collect();
    tx.hash_set("h", &lasting)?;
    for _ in 0..20 {
        let (mut cursor, mut met) = (0, Vec::new());
        while {
            cursor = scan_some(&tx, cursor, 40, &mut met);
            cursor != 0
        } {
            let value = "x".repeat(rng.usize(..200));
            tx.hash_set(
                "h",
                &[(&lasting[rng.usize(..300)].0, &value[..9.min(value.len())])],
            )?;
            tx.hash_set("h", &[("passing", &value)])?;
            tx.hash_remove("h", &["passing"])?;
        }
        let met: BTreeSet<_> = met.into_iter().map(|(field, _)| field).collect();
        assert_eq!(met.len(), lasting.len());
    }
    let header = header(&tx);
    assert!(header.front > 0 && header.tail - header.front < 4 * header.live_bytes);
    Ok(())
}

#[test]
fn no_cursor_makes_up_a_field() -> Result<()> {
    let dir = tempfile::tempdir().unwrap();
    let db = Db::open(&dir)?;
    let mut tx = db.begin()?;
    // Each value looks like many items.
    let pairs: Vec<_> = (0..20)
        .map(|n| (format!("field {n}"), [0x11; 200]))
        .collect();
    tx.hash_set("h", &pairs)?;
    for cursor in (0..5000).chain([u64::MAX]) {
        let mut met = Vec::new();
        scan_some(&tx, cursor, 2, &mut met);
        assert!(met.iter().all(|(field, _)| field.starts_with(b"field ")));
    }
    Ok(())
}

#[test]
fn fields_with_one_hash_stay_apart() -> Result<()> {
    let dir = tempfile::tempdir().unwrap();
    let db = Db::open(&dir)?;
    let mut tx = db.begin()?;
    tx.hash_set("h", &[("long", [1; 5000])])?;
    let (header, mut seen) = (header(&tx), std::collections::HashMap::new());
    let mut fields = (0..).map(|n: u64| format!("field {n}"));
    let twins = fields.find_map(|field| {
        let twin = seen.insert(index::hash(&header, field.as_bytes()), field.clone())?;
        Some([twin, field])
    });
    let [a, b] = twins.unwrap();
    assert_eq!(
        tx.hash_set("h", &[(&a, "1"), (&b, "2"), (&a, "3")])?,
        [true, true, false]
    );
    assert_eq!(tx.hash_remove("h", &[&b, &b])?, 1);
    assert_eq!(
        (tx.hash("h")?.get(&a)?, tx.hash("h")?.get(&b)?),
        (Some(b"3".into()), None)
    );
    Ok(())
}

#[test]
fn a_refused_call_changes_nothing() -> Result<()> {
    let dir = tempfile::tempdir().unwrap();
    let db = Db::open(&dir)?;
    let mut tx = db.begin()?;
    tx.set("bits", 1)?;
    let too_long = [("a".to_owned(), ""), ("f".repeat(65_537), "")];
    assert!(matches!(
        tx.hash_set("h", &too_long),
        Err(Error::TooLarge { .. })
    ));
    assert!(matches!(
        tx.hash_set("bits", &too_long[..1]),
        Err(Error::WrongKind { .. })
    ));
    assert_eq!(tx.hash_remove("h", &["a"])?, 0);
    assert!(tx.info("h")?.is_none());
    tx.commit()
}
