//! Lookups in a dictionary that is far larger than the cache, which read only passages of its chunks.

use bitshelf::{Db, Error, Result};

use crate::support::Rig;

const IDS: u64 = 120_000;
/// About half of what the index takes in memory, and a quarter of what the cells do.
const CACHE_BYTES: u64 = 512 << 10;

fn id(number: u64) -> String {
    format!("{:032x}", fastrand::Rng::with_seed(number).fork().u128(..))
}

fn filled() -> Result<Rig> {
    let rig = Rig::default();
    let db = rig.open()?;
    db.transaction(|tx| tx.allot(&Vec::from_iter((0..IDS).map(id))))?;
    db.close()?;
    Ok(Rig {
        cache_size: CACHE_BYTES,
        ..rig
    })
}

/// Asks for 200 ids, some of which were never allotted, and then for the ids of their offsets. Those
/// below `first_kept` are forgotten.
fn look_up(db: &Db, seed: u64, first_kept: u64) -> Result<()> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let numbers = Vec::from_iter((0..200).map(|_| rng.u64(..IDS + IDS / 8)));
    let found = (db.snapshot()?).offsets_of(&Vec::from_iter(numbers.iter().copied().map(id)))?;
    let kept = |number: &u64| (first_kept..IDS).contains(number).then_some(*number);
    assert_eq!(found, Vec::from_iter(numbers.iter().map(kept)));
    let ids = (numbers.iter()).map(|number| kept(number).map(|it| id(it).into_bytes()));
    assert_eq!(db.snapshot()?.ids_of(&numbers)?, Vec::from_iter(ids));
    Ok(())
}

#[test]
fn no_chunk_is_read_whole_twice_and_answers_stay_right_as_blobs_move() -> Result<()> {
    let db = filled()?.open()?;
    (0..5).try_for_each(|seed| look_up(&db, seed, 0))?;
    let misses = db.stats()?.cache_misses;
    (5..30).try_for_each(|seed| look_up(&db, seed, 0))?;
    assert!(db.stats()?.cache_misses < misses + 25);

    db.compact(|_| {})?;
    (30..35).try_for_each(|seed| look_up(&db, seed, 0))?;
    db.transaction(|tx| tx.forget_many(Vec::from_iter((0..3000).map(id))))?;
    (35..40).try_for_each(|seed| look_up(&db, seed, 3000))?;
    db.checkpoint()?;
    (40..45).try_for_each(|seed| look_up(&db, seed, 3000))
}

#[test]
fn damage_after_a_chunk_was_outlined_is_an_error() -> Result<()> {
    let rig = filled()?;
    let db = rig.open_read_only()?;
    (0..5).try_for_each(|seed| look_up(&db, seed, 0))?;
    let name = rig.page_file();
    let mut bytes = rig.files().remove(&name).unwrap();
    // These places miss the headers of redb's pages, and hit most passages.
    for byte in bytes.iter_mut().skip(8192 + 300).step_by(512) {
        *byte ^= 0x10;
    }
    rig.put_file(&name, Some(&bytes));
    assert!(matches!(look_up(&db, 1, 0), Err(Error::Damaged { .. })));
    Ok(())
}
