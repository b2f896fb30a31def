//! One short story for each thing that the engine does to its files.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use bitshelf::testing::{Action, Fault};
use bitshelf::{Db, Durability, Key, Result};

use crate::model::{Scale, Terrain};
use crate::support::Rig;
use crate::workload::Workload;

pub struct Scenario {
    prepare: fn(&mut Workload) -> Result<()>,
    /// The part under test.
    pub act: fn(&mut Workload) -> Result<()>,
    /// A step that shows the story to be about what its name says, and the start of the file's name.
    pub hallmark: (Action, &'static str),
}

impl Scenario {
    pub fn prepare(&self, seed: u64) -> Result<Workload> {
        fastrand::seed(seed);
        let mut work = Workload::new(Rig::default(), Terrain::new(seed, Scale::TINY));
        (self.prepare)(&mut work).map(|()| work)
    }
}

pub const CREATION: Scenario = Scenario {
    prepare: |_| Ok(()),
    act: |work| work.set_many("first", &[1]),
    hallmark: (Action::Rename, "FORMAT.new"),
};

pub const COMMITS: Scenario = Scenario {
    prepare: |work| work.db().map(drop),
    act: |work| (0..7).try_for_each(|_| log_bytes(work, 3_000)),
    hallmark: (Action::Rename, "log.new"),
};

/// Records that were not synced one by one are still in the old segment when the next begins.
pub const UNSYNCED_COMMITS: Scenario = Scenario {
    prepare: |work| {
        work.rig.durability = Durability::ProcessCrash;
        work.db().map(drop)
    },
    act: |work| {
        (0..7).try_for_each(|_| log_bytes(work, 3_000))?;
        work.durably(Db::checkpoint)?;
        log_bytes(work, 3_000)?;
        work.durably(Db::flush)
    },
    hallmark: (Action::Rename, "log.new"),
};

pub const LOG_RECYCLING: Scenario = Scenario {
    prepare: |work| {
        // Only segments of the full 4 MiB are recycled. This leaves one spare and one nearly full.
        for len in [1 << 20, 3 << 20, 3 << 20, (1 << 20) - 5_000] {
            log_bytes(work, len)?;
        }
        work.durably(Db::checkpoint)
    },
    act: |work| {
        (0..3).try_for_each(|_| log_bytes(work, 3_000))?;
        work.durably(Db::checkpoint)
    },
    hallmark: (Action::Rename, "log.0"),
};

pub const CHECKPOINT: Scenario = Scenario {
    prepare: |work| {
        fill(work)?;
        work.durably(Db::checkpoint)?;
        fill(work)?;
        log_bytes(work, 70_000)
    },
    act: |work| {
        work.durably(Db::checkpoint)?;
        work.commit()?;
        work.durably(Db::checkpoint)
    },
    hallmark: (Action::Remove, "log.0"),
};

pub const STAGED_COMMIT: Scenario = Scenario {
    prepare: |work| {
        work.rig.cache_size = 0;
        fill(work)?;
        work.durably(Db::checkpoint)
    },
    act: |work| {
        let (db, mut model) = (work.db()?, work.model.clone());
        // This one is rolled back, and leaves staged pages for the next to clear away.
        db.begin()?.set_many("wide", &scattered(work, 2_200))?;
        let mut tx = db.begin()?;
        for key in ["wide", "second"] {
            let offsets = scattered(work, 2_200);
            tx.set_many(key, &offsets)?;
            model.set(&key.into(), offsets);
        }
        work.commit_as(model, || tx.commit())?;
        work.commit()
    },
    hallmark: (Action::Sync, "pages.redb"),
};

pub const COMPACTION: Scenario = Scenario {
    prepare: fill,
    act: |work| {
        work.durably(|db| db.compact(|_| {}))?;
        work.commit()?;
        work.close()
    },
    hallmark: (Action::Rename, "pages.new"),
};

/// Expiry, compression and a rewrite, step by step as the background does them, between writes.
pub const UPKEEP: Scenario = Scenario {
    prepare: |work| {
        // Too small for the next transaction, which therefore skips the log.
        work.rig.cache_size = 4 << 20;
        fill(work)?;
        let (db, expiry) = (work.db()?, work.model.now + Duration::from_secs(1));
        db.transaction(|tx| {
            tx.write_bytes("doomed", 0, &noise(2_300_000))?;
            tx.expire_at("doomed", Some(expiry))
        })?;
        work.rig.clock.advance(60);
        work.model.advance_to(work.rig.clock.now());
        Ok(())
    },
    act: |work| {
        let db = work.db()?;
        for offset in 0..6 {
            db.maintain_step()?;
            work.set_many("meanwhile", &[offset])?;
        }
        Ok(())
    },
    hallmark: (Action::Rename, "pages.new"),
};

pub const CLOSE: Scenario = Scenario {
    prepare: |work| {
        fill(work)?;
        log_bytes(work, 20_000)
    },
    act: Workload::close,
    hallmark: (Action::Remove, "log.0"),
};

pub const RECOVERY: Scenario = Scenario {
    prepare: |work| {
        work.rig.durability = Durability::ProcessCrash;
        fill(work)?;
        work.durably(Db::checkpoint)?;
        (0..4).try_for_each(|_| work.commit())?;
        work.kill();
        work.rig.durability = Durability::PowerLoss;
        Ok(())
    },
    act: |work| {
        work.recover()?;
        work.commit()
    },
    hallmark: (Action::Sync, "log.0"),
};

/// The last process died with the database just made, and its name not yet durable.
pub const RECOVERY_OF_A_NEW_DATABASE: Scenario = Scenario {
    prepare: |work| {
        let renamed = AtomicBool::new(false);
        work.rig.disk.intercept(move |_, step| {
            let is_last = step.action == Action::Rename && step.path.ends_with("FORMAT.new");
            renamed.fetch_or(is_last, SeqCst).then_some(Fault::Io)
        });
        assert!(work.db().is_err());
        work.kill();
        Ok(())
    },
    act: CREATION.act,
    hallmark: (Action::SyncDir, "db"),
};

/// The log holds more than the new cache does, so replay has to stage it.
pub const RECOVERY_IN_LITTLE_MEMORY: Scenario = Scenario {
    prepare: |work| {
        for key in ["a", "b"] {
            let offsets = scattered(work, 2_200);
            work.set_many(key, &offsets)?;
        }
        work.kill();
        work.rig.cache_size = 0;
        Ok(())
    },
    act: RECOVERY.act,
    hallmark: (Action::Sync, "pages.redb"),
};

/// Lists the scenarios in `ALL`, and declares a test of each kind for each.
macro_rules! scenarios {
    ($($module:ident: $scenario:ident,)*) => {
        pub const ALL: &[(&str, &Scenario)] = &[$((stringify!($module), &$scenario)),*];
        $(mod $module {
            #[test]
            fn crashes_at_every_step() {
                crate::crash::power_loss::crash_at_every_step(&super::$scenario);
            }

            #[test]
            fn fails_at_every_step() {
                crate::crash::failures::fail_at_every_step(&super::$scenario);
            }
        })*
    };
}

scenarios! {
    creation: CREATION,
    commits: COMMITS,
    unsynced_commits: UNSYNCED_COMMITS,
    log_recycling: LOG_RECYCLING,
    checkpoint: CHECKPOINT,
    staged_commit: STAGED_COMMIT,
    compaction: COMPACTION,
    upkeep: UPKEEP,
    close: CLOSE,
    recovery: RECOVERY,
    recovery_of_a_new_database: RECOVERY_OF_A_NEW_DATABASE,
    recovery_in_little_memory: RECOVERY_IN_LITTLE_MEMORY,
}

pub fn noise(len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::fill(&mut bytes);
    bytes
}

/// Keys of each form, and some random ones.
pub fn fill(work: &mut Workload) -> Result<()> {
    let wide = scattered(work, 300);
    work.set_many("wide", &wide)?;
    let paged: Vec<_> = wide
        .iter()
        .flat_map(|offset| [offset % 2_000, 70_000 + (offset >> 48)])
        .collect();
    work.set_many("paged", &paged)?;
    (0..4).try_for_each(|_| work.commit())
}

fn scattered(work: &mut Workload, count: usize) -> Vec<u64> {
    (0..count).map(|_| work.terrain.rng.u64(..)).collect()
}

/// A commit that takes about `len` bytes of log, and leaves only one new bit to show for it.
fn log_bytes(work: &mut Workload, len: usize) -> Result<()> {
    let (db, mut model, key) = (work.db()?, work.model.clone(), &Key::new("commits"));
    let mut tx = db.begin()?;
    tx.write_bytes("scratch", 0, &noise(len))?;
    tx.delete("scratch")?;
    let count = tx.count(key)?;
    tx.set(key, count)?;
    model.set(key, [count]);
    work.commit_as(model, || tx.commit())
}
