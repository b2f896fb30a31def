//! Inputs that other bitmap stores got wrong, and the edges of the API's promises.

use std::time::Duration;

use bitshelf::{Db, Error, Expr, Field, Key, Overflow, Result, Space};

use crate::model::listed;
use crate::support::Rig;

fn db_with(keys: &[(&str, &[u64])]) -> Result<Db> {
    let rig = Rig::default();
    let db = rig.open()?;
    for (key, offsets) in keys {
        db.set_many(*key, offsets)?;
    }
    db.close()?;
    rig.open()
}

fn list(db: &Db, expr: &str) -> Result<Vec<u64>> {
    listed(db.snapshot()?.iter(Expr::parse(expr)?)?)
}

#[test]
fn wide_ids_read_back_unchanged() -> Result<()> {
    let ids = [10_204_510_554_222_024, 33_383_002_443_812_481, u64::MAX];
    let db = db_with(&[("ids", &ids)])?;
    assert_eq!((list(&db, "ids")?, db.count("ids")?), (ids.into(), 3));
    assert_eq!(
        db.snapshot()?
            .get_many("ids", &[ids[0], ids[0] + 1, u64::MAX])?,
        [true, false, true]
    );
    Ok(())
}

#[test]
fn one_far_bit_takes_a_few_bytes() -> Result<()> {
    let db = db_with(&[("far", &[4_000_000_000])])?;
    assert!(db.stats()?.live_bytes < 64);
    Ok(())
}

#[test]
fn a_missing_key_takes_nothing_away() -> Result<()> {
    assert_eq!(
        list(&db_with(&[("a", &[1, 100])])?, "a - missing")?,
        [1, 100]
    );
    Ok(())
}

#[test]
fn a_complement_stays_within_its_bounds() -> Result<()> {
    let db = db_with(&[("a", &[1, 3, 5])])?;
    assert_eq!(list(&db, "range(0..3) - a")?, [0, 2]);
    db.transaction(|tx| tx.flip_range("a", 0..3))?;
    assert_eq!(list(&db, "a & range(0..3)")?, [0, 2]);
    Ok(())
}

#[test]
fn a_sparse_listing_costs_what_it_lists() -> Result<()> {
    let offsets = [7_000, 560_000, 730_000, 5_600_000];
    let db = db_with(&[("a", &offsets), ("vast", &[0, u64::MAX])])?;
    assert_eq!(list(&db, "a")?, offsets);
    // This would never end if the pages in between were visited.
    assert_eq!(list(&db, "vast ^ a")?.len(), 6);
    Ok(())
}

#[test]
fn a_result_may_replace_an_input() -> Result<()> {
    let db = db_with(&[("a", &[1, 1 << 20]), ("b", &[2, 1 << 30])])?;
    db.store("a", Expr::parse("a | b")?)?;
    assert_eq!(list(&db, "a")?, [1, 2, 1 << 20, 1 << 30]);
    Ok(())
}

#[test]
fn exactly_one_is_not_xor() -> Result<()> {
    let db = db_with(&[("a", &[1]), ("b", &[1]), ("c", &[1, 2])])?;
    assert_eq!(list(&db, "exactly(1, a, b, c)")?, [2]);
    assert_eq!(list(&db, "a ^ b ^ c")?, [1, 2]);
    Ok(())
}

#[test]
fn bytes_and_fields_are_in_redis_order() -> Result<()> {
    let (view, mut byte) = (db_with(&[("k", &[1, 3, 4])])?.snapshot()?, [0]);
    view.read_bytes("k", 0, &mut byte)?;
    assert_eq!(
        (&byte, view.field("k", Field::unsigned(7)?, 0)?),
        (b"X", 44)
    );
    Ok(())
}

#[test]
fn a_field_across_pages_saturates_and_spares_its_neighbours() -> Result<()> {
    let (db, field) = (db_with(&[("k", &[65_531, 65_540])])?, Field::unsigned(6)?);
    db.transaction(|tx| tx.set_field("k", field, 65_533, 63, Overflow::Fail))?;
    assert_eq!(
        db.transaction(|tx| tx.increment_field("k", field, 65_533, 1, Overflow::Saturate))?,
        Some(63)
    );
    assert_eq!(list(&db, "k - range(65533..65539)")?, [65_531, 65_540]);
    assert_eq!(db.count("k")?, 8);
    Ok(())
}

#[test]
fn looking_up_a_stranger_allots_nothing() -> Result<()> {
    let db = db_with(&[])?;
    db.transaction(|tx| tx.allot(&["known"]))?;
    assert_eq!(db.transaction(|tx| tx.offset_of("stranger"))?, None);
    assert_eq!(db.transaction(|tx| tx.allot(&["next"]))?, [1]);
    Ok(())
}

#[test]
fn racing_threads_get_one_offset() -> Result<()> {
    let (db, start) = (db_with(&[])?, std::sync::Barrier::new(16));
    let record = || {
        start.wait();
        db.transaction(|tx| tx.set_ids("seen", &["new"])).unwrap()
    };
    let first_sights: u64 = std::thread::scope(|scope| {
        let threads = [(); 16].map(|()| scope.spawn(record));
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .sum()
    });
    assert_eq!((first_sights, db.snapshot()?.id_count()?), (1, 1));
    Ok(())
}

/// The index keeps 32 bits of each hash, so this many ids hold about 18 colliding pairs.
#[test]
fn colliding_ids_stay_apart() -> Result<()> {
    let (db, ids): (_, Vec<_>) = (
        db_with(&[])?,
        (0..400_000).map(|n| format!("u{n}")).collect(),
    );
    for (half, first) in ids.chunks(200_000).zip([0, 200_000]) {
        assert!(
            db.transaction(|tx| tx.allot(half))?
                .into_iter()
                .eq(first..first + 200_000)
        );
    }
    assert!(
        db.snapshot()?
            .offsets_of(&ids)?
            .into_iter()
            .eq((0..400_000).map(Some))
    );
    Ok(())
}

#[test]
fn a_key_expires_at_its_moment_and_a_snapshot_keeps_it() -> Result<()> {
    let rig = Rig::default();
    let db = rig.open()?;
    db.set("day", 1)?;
    db.transaction(|tx| tx.expire_at("day", Some(tx.now() + Duration::from_secs(10))))?;
    rig.clock.advance(9);
    let snapshot = db.snapshot()?;
    rig.clock.advance(1);
    assert_eq!(db.count("day")?, 0);
    db.compact(|_| {})?;
    // The one key that stays is the engine's list of epochs.
    assert_eq!((snapshot.count("day")?, db.verify()?.keys), (1, 1));
    Ok(())
}

#[test]
fn vast_ranges_are_masks_or_runs_or_refused() -> Result<()> {
    let db = db_with(&[("a", &[5, u64::MAX])])?;
    let mut tx = db.begin()?;
    assert_eq!(tx.count(Expr::key("a") & Expr::range(..))?, 2);
    assert!(matches!(
        tx.count(Expr::range(..) - "a"),
        Err(Error::TooLarge { .. })
    ));
    assert!(matches!(tx.set_range("a", ..), Err(Error::TooLarge { .. })));
    assert!(matches!(
        tx.flip_range("a", 1..),
        Err(Error::TooLarge { .. })
    ));
    assert_eq!(tx.store("new", Expr::range(0..1 << 35))?, 1 << 35);
    assert_eq!(tx.set_range("a", 0..1 << 32)?, (1 << 32) - 1);
    assert_eq!(tx.first_clear("a", 0)?, Some(1 << 32));
    assert_eq!(tx.clear_range("a", ..)?, (1 << 32) + 1);
    tx.commit()
}

#[test]
fn a_refused_call_changes_nothing_and_the_transaction_goes_on() -> Result<()> {
    let db = db_with(&[("raw", &[1])])?;
    let mut tx = db.begin()?;
    let (long, field) = (vec![b'x'; (64 << 10) + 1], Field::signed(64)?);
    let deep = (0..200).fold(Expr::key("raw"), |expr, _| Expr::all([Expr::any([expr])]));
    let refusals = [
        tx.set(&long, 1).map(drop),
        tx.set(Key::in_space(Space(255), "index"), 1).map(drop),
        tx.set_ids("new", &[&b"short"[..], &long]).map(drop),
        tx.set_ids("raw", &["id"]).map(drop),
        tx.write_bytes("new", (1 << 61) - 1, b"ab"),
        tx.set_words("new", (1 << 58) - 1, &[1, 1]).map(drop),
        tx.grow("new", u64::MAX),
        tx.set_field("new", field, u64::MAX - 62, 1, Overflow::Wrap)
            .map(drop),
        tx.store("raw", deep).map(drop),
        tx.store("raw", Expr::at_least(0, ["raw"])).map(drop),
        db.set("from the same thread", 1).map(drop),
    ];
    for (index, refusal) in refusals.into_iter().enumerate() {
        assert!(
            matches!(refusal, Err(Error::Invalid { .. } | Error::TooLarge { .. })),
            "{index}: {refusal:?}"
        );
    }
    tx.set("raw", 2)?;
    tx.commit()?;
    let view = db.snapshot()?;
    assert_eq!(
        (view.keys(Space::MAIN, "*").count(), view.id_count()?),
        (1, 0)
    );
    assert_eq!(list(&db, "raw")?, [1, 2]);
    Ok(())
}

#[test]
fn readers_do_not_wait_for_an_open_transaction() -> Result<()> {
    let db = db_with(&[("a", &[1])])?;
    let mut tx = db.begin()?;
    tx.set("a", 2)?;
    assert_eq!(
        std::thread::scope(|scope| scope.spawn(|| db.count("a")).join().unwrap())?,
        1
    );
    tx.commit()
}

#[test]
fn an_idle_database_does_no_io() -> Result<()> {
    let rig = Rig::default();
    rig.open()?.set("a", 1)?;
    let _db = rig.options().background(true).open(rig.path)?;
    let (keep, steps) = std::sync::mpsc::channel();
    rig.disk.intercept(move |_, step| {
        // On a real disk the board is read from memory.
        if step.action.changes_disk() || !step.path.ends_with("turn") {
            keep.send(format!("{step:?}")).ok();
        }
        None
    });
    std::thread::sleep(Duration::from_millis(1_200));
    assert_eq!(steps.try_iter().collect::<Vec<_>>(), [""; 0]);
    Ok(())
}

#[test]
fn a_glob_is_one_side_of_overlaps_and_is_subset() -> bitshelf::Result<()> {
    let dir = tempfile::tempdir().unwrap();
    let db = bitshelf::Db::open(&dir)?;
    for (key, offset) in [("day:1", 1), ("day:2", 2), ("one", 1)] {
        db.set(key, offset)?;
    }
    let (view, days) = (db.snapshot()?, bitshelf::Expr::glob("day:*"));
    assert!(view.overlaps(&days, "one")? && view.is_subset("one", &days)?);
    assert!(!view.is_subset(&days, "one")?);
    Ok(())
}

/// Counting takes whole stretches of bitsets at once, so here they begin, end and break off anywhere.
#[test]
fn dense_keys_count_right_where_their_chunks_and_gaps_do_not_line_up() -> Result<()> {
    const WORDS: usize = 40 * 1024;
    let (db, mut rng) = (Rig::default().open()?, fastrand::Rng::with_seed(1));
    let keys = ["a", "b", "c"];
    let sets = [(0, 13), (3, 22), (5, 35)].map(|(first_page, missing_page)| {
        let is_used = |at: usize| at / 1024 >= first_page && at / 1024 != missing_page;
        Vec::from_iter((0..WORDS).map(|at| rng.u64(..) * u64::from(is_used(at))))
    });
    for (key, words) in keys.iter().zip(&sets) {
        db.transaction(|tx| tx.set_words(*key, 0, words))?;
    }
    let view = db.snapshot()?;
    for round in 0..30 {
        let first = if round == 0 { 0 } else { rng.usize(..WORDS) };
        let end = if round < 2 {
            WORDS
        } else {
            rng.usize(first..WORDS)
        };
        let count = |combine: fn([u64; 3]) -> u64| -> u64 {
            let words = (first..end).map(|at| combine(sets.each_ref().map(|set| set[at])));
            words.map(|word| u64::from(word.count_ones())).sum()
        };
        let range = first as u64 * 64..end as u64 * 64;
        let [any, all] = [Expr::any(keys), Expr::all(keys)];
        assert_eq!(
            view.count_range(any, range.clone())?,
            count(|[a, b, c]| a | b | c)
        );
        assert_eq!(view.count_range(all, range)?, count(|[a, b, c]| a & b & c));
    }
    Ok(())
}
