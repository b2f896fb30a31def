//! Thousands of small keys against a `BTreeMap`: enough for many catalog blocks and many packs.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use bitshelf::{Key, Result, Space, Transaction, View};
use fastrand::Rng;

use crate::support::{Rig, for_seeds, verify};

type Model = BTreeMap<Key, (BTreeSet<u64>, Option<SystemTime>)>;

fn name(rng: &mut Rng) -> String {
    let start = ["", "u:", "user:with:a:long:shared:start:"][rng.usize(..3)];
    format!("{start}{}", rng.u32(..900))
}

fn write(tx: &mut Transaction, model: &mut Model, rng: &mut Rng) -> Result<()> {
    let key = Key::in_space(Space(rng.u8(..2)), name(rng));
    match rng.u8(..20) {
        0..3 => assert_eq!(tx.delete(&key)?, model.remove(&key).is_some()),
        3 => {
            let time = tx.now() + Duration::from_secs(rng.u64(..3) * 1_000_000);
            assert_eq!(tx.expire_at(&key, Some(time))?, model.contains_key(&key));
            model.entry(key.clone()).and_modify(|it| it.1 = Some(time));
            if time == tx.now() {
                model.remove(&key);
            }
        }
        4 => {
            // Too large to stay in the catalog.
            let offsets: Vec<_> = (0..100).map(|_| rng.u64(..)).collect();
            tx.set_many(&key, &offsets)?;
            model.entry(key).or_default().0.extend(offsets);
        }
        _ => {
            let offset = rng.u64(..400);
            let is_new = tx.set(&key, offset)?;
            assert_eq!(is_new, model.entry(key).or_default().0.insert(offset));
        }
    }
    Ok(())
}

fn check(view: &View, model: &Model, rng: &mut Rng) -> Result<()> {
    let space = Space(rng.u8(..2));
    let keys = || model.iter().filter(|(key, _)| key.space() == space);
    let census = view.census(space)?;
    let left = keys().filter_map(|(_, it)| it.1?.duration_since(view.now()).ok());
    let left: Vec<_> = left.map(|time| time.as_millis()).collect();
    assert_eq!(census.keys as usize, keys().count());
    assert_eq!(census.expiring as usize, left.len());
    let mean = left.iter().sum::<u128>() / left.len().max(1) as u128;
    assert_eq!(census.mean_time_left.as_millis(), mean);

    for _ in 0..8 {
        let (mut start, after) = (name(rng), name(rng));
        start.truncate(rng.usize(..=start.len()));
        let listed = view.keys(space, format!("{start}*")).after(&after);
        let listed = listed.map(|it| it.map(|(key, info)| (key, info.count, info.expires_at)));
        let expected = keys()
            .filter(|(key, _)| key.name().starts_with(start.as_bytes()))
            .filter(|(key, _)| key.name() > after.as_bytes())
            .map(|(key, it)| (key.clone(), it.0.len() as u64, it.1));
        assert!(listed.collect::<Result<Vec<_>>>()? == expected.collect::<Vec<_>>());
    }
    for (key, (offsets, _)) in keys().step_by(7) {
        assert_eq!(view.iter(key)?.collect::<Result<BTreeSet<_>>>()?, *offsets);
    }
    Ok(())
}

#[test]
fn many_small_keys_agree_with_the_model() {
    for_seeds(4, |seed| {
        let rig = Rig {
            cache_size: [1 << 20, 64 << 20][seed as usize % 2],
            ..Rig::default()
        };
        let (mut rng, mut model, mut db) = (Rng::with_seed(seed), Model::new(), rig.open()?);
        for _ in 0..25 {
            let (before, mut after) = (db.snapshot()?, model.clone());
            let mut tx = db.begin()?;
            (0..rng.usize(..1500)).try_for_each(|_| write(&mut tx, &mut after, &mut rng))?;
            check(&tx, &after, &mut rng)?;
            check(&before, &model, &mut rng)?;
            drop(before);
            if rng.u8(..5) == 0 {
                drop(tx);
            } else {
                tx.commit()?;
                model = after;
            }
            match rng.u8(..8) {
                0 | 1 => db.checkpoint()?,
                2 => check(&*rig.open_read_only()?.snapshot()?, &model, &mut rng)?,
                3 => db = db.close().and_then(|()| rig.open())?,
                _ => {}
            }
        }
        verify(&db)?;
        check(&*db.snapshot()?, &model, &mut rng)
    });
}

#[test]
fn a_large_catalog_is_prefetched_and_counted_as_its_keys_expire() -> Result<()> {
    const KEYS: u64 = 60_000;
    let rig = Rig {
        cache_size: 64 << 20,
        ..Rig::default()
    };
    let (mut db, name) = (rig.open()?, |user: u64| {
        format!("sign-in:2025-04:{user:05}")
    });
    db.transaction(|tx| -> Result<()> {
        for user in 0..KEYS {
            tx.set_range(name(user), 0..=user % 40)?;
            let time = tx.now() + Duration::from_secs(1 + user / 1000);
            tx.expire_at(name(user), Some(time))?;
        }
        Ok(())
    })?;
    db = db.close().and_then(|()| rig.open())?;
    for gone in [0, 7_000, 14_000] {
        let (view, users) = (db.snapshot()?, (0..KEYS + 500).step_by(97));
        assert_eq!(view.census(Space::MAIN)?.keys, KEYS - gone);
        view.prefetch(users.clone().map(name));
        for user in users {
            let count = view.bitmap(name(user))?.info().map(|info| info.count);
            assert_eq!(count, (gone..KEYS).contains(&user).then_some(user % 40 + 1));
        }
        rig.clock.advance(7);
    }
    Ok(())
}

#[test]
fn long_names_do_not_fill_the_root_or_keep_upkeep_busy() -> Result<()> {
    let db = Rig::default().open()?;
    let name = |number: u32| format!("{number:04}{}", "x".repeat(10_000));
    db.transaction(|tx| (0..600).try_for_each(|number| tx.set(name(number * 2), 1).map(drop)))?;
    db.checkpoint()?;
    db.set(name(601), 1)?;
    assert!((0..1_000).any(|_| !db.maintain_step().unwrap()));
    db.compact(|_| {})?;
    let stats = db.stats()?;
    assert!(
        stats.page_file_bytes < stats.live_bytes * 3 / 2,
        "{stats:?}"
    );
    let found = (0..1_200).filter(|number| db.get(name(*number), 1).unwrap());
    assert_eq!(found.count(), 601);
    crate::support::verify(&db)
}

#[test]
fn keys_that_are_found_together_are_those_found_one_by_one() -> Result<()> {
    let db = Rig::default().open()?;
    // Half of the names are alike in more bytes than a search for a section first looks at.
    let key = |n: u64| {
        bitshelf::Key::new(format!(
            "{}{n}",
            ["u", "a long shared prefix:"][n as usize % 2]
        ))
    };
    db.transaction(|tx| {
        (0..60_000)
            .step_by(3)
            .try_for_each(|n| tx.write_bytes(key(n), 0, &[n as u8 | 1; 30]))
    })?;
    db.checkpoint()?;
    db.delete(key(3))?;
    db.set(key(4), 7)?;
    let (view, keys) = (db.snapshot()?, Vec::from_iter((0..60_010).map(key)));
    for ((n, key), found) in (0..).zip(&keys).zip(view.find_each(&keys)) {
        let found = found?;
        assert_eq!(
            found.is_some(),
            n == 4 || (n % 3 == 0 && n != 3 && n < 60_000),
            "{key}"
        );
        assert_eq!(found.as_ref().map(|it| it.info()), view.info(key)?);
        assert!(found.map_or(Ok(true), |it| it.get(7))?);
    }
    Ok(())
}
