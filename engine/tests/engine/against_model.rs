//! Every call of the API, in random order, against the model.

use std::time::Duration;

use bitshelf::{Key, Result, Space};

use crate::model::{Model, Scale};
use crate::support::{Rig, for_seeds, verify};
use crate::workload::Workload;

fn run(seed: u64, scale: Scale, steps: u32) -> Result<()> {
    let mut work = Workload::random(seed, scale);
    for step in 0..steps {
        work.step()?;
        work.ask()?;
        if step % 16 == 15 {
            work.check()?;
        }
    }
    work.db()?.backup("/backup")?;
    let backup = Rig {
        path: "/backup",
        ..work.rig.clone()
    }
    .open()?;
    work.model.assert_matches(&*backup.snapshot()?)?;
    verify(&backup)?;
    work.close()?;
    work.check()
}

#[test]
fn a_few_bits() {
    for_seeds(100, |seed| run(seed, Scale::TINY, 100));
}

#[test]
fn a_few_pages() {
    for_seeds(50, |seed| run(seed, Scale::PAGES, 80));
}

#[test]
fn many_chunks() {
    for_seeds(12, |seed| run(seed, Scale::CHUNKS, 50));
}

/// Enough keys for catalog blocks to split, merge and vanish.
#[test]
fn many_keys() {
    for_seeds(6, |seed| {
        let mut rng = fastrand::Rng::with_seed(seed);
        let rig = Rig {
            cache_size: [0, 64 << 20][rng.usize(..2)],
            ..Rig::default()
        };
        let (mut db, mut model) = (rig.open()?, Model::new(rig.clock.now()));
        let padding = [0, 40, 700][rng.usize(..3)];
        let key = |number: u32| {
            Key::in_space(
                Space(u8::from(number > 2_900)),
                format!("{number:04}{:padding$}", ""),
            )
        };
        for _ in 0..25 {
            let mut tx = db.begin()?;
            let (first, form) = (rng.u32(..3_000), rng.u8(..7));
            for number in (first..first + (1 << rng.u32(..11))).step_by(rng.usize(1..3)) {
                let (key, other) = (key(number), key(rng.u32(..3_000)));
                let offsets: Vec<_> = (0..[1, 3, 400][number as usize % 64 / 31])
                    .map(|_| rng.u64(..99_999))
                    .collect();
                match form {
                    0..4 => assert_eq!(tx.set_many(&key, &offsets)?, model.set(&key, offsets)),
                    4 => assert_eq!(tx.delete(&key)?, model.keys.remove(&key).is_some()),
                    5 => {
                        let entry = model.keys.remove(&key);
                        assert_eq!(tx.rename(&key, &other)?, entry.is_some());
                        model.keys.extend(entry.map(|entry| (other, entry)));
                    }
                    _ => {
                        let time = Some(model.now + Duration::from_secs(rng.u64(1..5)));
                        let entry = model
                            .keys
                            .get_mut(&key)
                            .map(|entry| entry.expires_at = time);
                        assert_eq!(tx.expire_at(&key, time)?, entry.is_some());
                    }
                }
            }
            tx.commit()?;
            rig.clock.advance(1);
            model.advance_to(rig.clock.now());
            match rng.u8(..4) {
                0 => db = db.close().and_then(|()| rig.open())?,
                1 => db.maintain(Duration::MAX)?,
                _ => {}
            }
            model.assert_matches(&*db.snapshot()?)?;
        }
        db.checkpoint()?;
        verify(&db)
    });
}
