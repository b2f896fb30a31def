//! Drives a database and its model through random work, comparing them all along.

use std::collections::BTreeMap;

use bitshelf::{Db, Durability, Key, Result, Snapshot, Transaction};

use crate::model::{Formula, Model, Scale, Terrain, ask_anything, trace, write_anything};
use crate::promises::Promises;
use crate::support::{Rig, verify};

pub struct Workload {
    pub rig: Rig,
    pub model: Model,
    pub terrain: Terrain,
    pub promises: Promises,
    db: Option<Db>,
    snapshots: Vec<(Snapshot, Model)>,
}

impl Workload {
    /// Touches no file until the first step.
    pub fn new(rig: Rig, terrain: Terrain) -> Self {
        let model = Model::new(rig.clock.now());
        Self {
            promises: Promises::new(&model),
            rig,
            model,
            terrain,
            db: None,
            snapshots: Vec::new(),
        }
    }

    /// With settings of its own for each seed. The small caches force transactions to be staged.
    pub fn random(seed: u64, scale: Scale) -> Self {
        use Durability::{Close, PowerLoss, ProcessCrash};
        let mut terrain = Terrain::new(seed, scale);
        let rig = Rig {
            cache_size: [0, 200 << 10, 2 << 20, 64 << 20][terrain.rng.usize(..4)],
            durability: [PowerLoss, PowerLoss, PowerLoss, ProcessCrash, Close]
                [terrain.rng.usize(..5)],
            threads: terrain.rng.usize(1..=3),
            ..Rig::default()
        };
        trace!("{rig:?}");
        Self::new(rig, terrain)
    }

    pub fn db(&mut self) -> Result<Db> {
        if self.db.is_none() {
            self.db = Some(self.rig.open()?);
        }
        Ok(self.db.clone().unwrap())
    }

    pub fn step(&mut self) -> Result<()> {
        let (db, choice) = (self.db()?, self.terrain.rng.u8(..100));
        trace!("step of kind {choice}");
        match choice {
            0..45 => self.commit(),
            45..50 => self.write(&mut db.begin()?).map(drop),
            50..54 => self.commit_two_with_one_wait(),
            54..58 => self.store_prepared_earlier(),
            58..66 => self.commit_in_one_call(),
            66..72 => {
                self.snapshots.push((db.snapshot()?, self.model.clone()));
                let excess = self.snapshots.len().saturating_sub(3);
                let mut retired = self.snapshots.drain(..excess);
                retired.try_for_each(|(snapshot, model)| model.assert_matches(&snapshot))
            }
            72..79 => {
                self.rig.clock.advance(self.terrain.rng.u64(1..4));
                self.model.advance_to(self.rig.clock.now());
                Ok(())
            }
            79..85 => self.durably(Db::checkpoint),
            85..91 => db.maintain_step().map(drop),
            91..93 => self.durably(|db| db.compact(|_| {})),
            93..96 => self.durably(Db::flush),
            _ => self.reopen(),
        }
    }

    /// A step that changes the files, and reads them only as much as that takes.
    pub fn write_or_tidy(&mut self) -> Result<()> {
        match self.terrain.rng.u8(..12) {
            0..6 => self.commit(),
            6 | 7 => {
                // Large enough to be staged under a small cache, and soon to fill a log segment.
                let offsets: Vec<_> = (0..2_200).map(|_| self.terrain.rng.u64(..)).collect();
                self.set_many("k0", &offsets)
            }
            8..11 => self.durably(Db::checkpoint),
            _ => self.durably(|db| db.compact(|_| {})),
        }
    }

    /// Goes on with another handle on the same files, and returns the one that it had.
    pub fn switch_to(&mut self, db: Db) -> Option<Db> {
        self.db.replace(db)
    }

    /// Asks the database, or one of its old snapshots, a random question.
    pub fn ask(&mut self) -> Result<()> {
        let latest = (self.db()?.snapshot()?, self.model.clone());
        let (snapshot, model) = self
            .snapshots
            .get(self.terrain.rng.usize(..8))
            .unwrap_or(&latest);
        ask_anything(snapshot, model, &mut self.terrain)
    }

    pub fn check(&mut self) -> Result<()> {
        let db = self.db()?;
        self.model.assert_matches(&*db.snapshot()?)?;
        verify(&db)
    }

    pub fn commit(&mut self) -> Result<()> {
        let db = self.db()?;
        let (before, mut tx) = (self.versions()?, db.begin()?);
        let model = self.write(&mut tx)?;
        for (key, _) in model
            .keys
            .iter()
            .filter(|(key, entry)| self.model.keys.get(*key) != Some(*entry))
        {
            let version = tx.info(key)?.map(|info| info.version);
            assert!(
                version > before.values().max().copied(),
                "{key} changed, but not its version"
            );
        }
        self.commit_as(model, || tx.commit())
    }

    /// Has `commit` bring the database to the state of `model`.
    pub fn commit_as(&mut self, model: Model, commit: impl FnOnce() -> Result<()>) -> Result<()> {
        self.promises.about_to_commit(&model);
        commit()?;
        self.promises.acknowledged(self.rig.durability);
        self.model = model;
        Ok(())
    }

    pub fn set_many(&mut self, key: &str, offsets: &[u64]) -> Result<()> {
        let (db, mut model) = (self.db()?, self.model.clone());
        model.set(&key.into(), offsets.iter().copied());
        self.commit_as(model, || db.set_many(key, offsets).map(drop))
    }

    /// Runs a call that leaves every earlier commit synced.
    pub fn durably(&mut self, call: impl FnOnce(&Db) -> Result<()>) -> Result<()> {
        call(&self.db()?)?;
        self.promises.acknowledged(Durability::PowerLoss);
        Ok(())
    }

    pub fn close(&mut self) -> Result<()> {
        self.snapshots.clear();
        self.db.take().map_or(Ok(()), Db::close)?;
        self.promises.acknowledged(Durability::PowerLoss);
        Ok(())
    }

    /// Kills the process. The next step starts a new one.
    pub fn kill(&mut self) {
        self.rig.disk = self.rig.disk.after_kill();
        self.snapshots.clear();
        self.db = None;
    }

    /// Goes on from the same files after a failure, at whichever allowed state they hold.
    pub fn recover(&mut self) -> Result<()> {
        self.snapshots.clear();
        self.db = None;
        self.heal()
    }

    /// The same, with the handle that has met the failure.
    pub fn heal(&mut self) -> Result<()> {
        self.snapshots.clear();
        let db = self.db()?;
        let allotted = db.begin()?.allot(&["a probe, rolled back"])?[0];
        // This may report a loss of commits that were never promised to survive.
        db.flush().or_else(|_| db.flush())?;
        let matches = self
            .promises
            .now()
            .after_kill
            .matching(&*db.snapshot()?)?
            .unwrap();
        self.model = matches
            .into_iter()
            .find(|model| model.allotted == allotted)
            .unwrap();
        // What recovery has shown must not be taken back by a later crash.
        self.promises.about_to_commit(&self.model);
        self.promises.acknowledged(Durability::PowerLoss);
        Ok(())
    }

    fn reopen(&mut self) -> Result<()> {
        let before = self.versions()?;
        if self.terrain.rng.bool() {
            self.close()?;
        } else {
            // Unlike closing, this leaves the log to be replayed.
            self.durably(Db::flush)?;
            let killed = self.rig.on(self.rig.disk.after_kill());
            let replayed = if self.terrain.rng.bool() {
                killed.open()?
            } else {
                killed.open_read_only()?
            };
            self.model.assert_matches(&*replayed.snapshot()?)?;
            assert_eq!(versions(&replayed, &self.model)?, before);
        }
        assert_eq!(self.versions()?, before);
        Ok(())
    }

    fn versions(&mut self) -> Result<BTreeMap<Key, u64>> {
        versions(&self.db()?, &self.model)
    }

    /// Returns the state that the transaction would commit.
    fn write(&mut self, tx: &mut Transaction) -> Result<Model> {
        let mut model = self.model.clone();
        for _ in 0..=self.terrain.size(4) {
            write_anything(tx, &mut model, &mut self.terrain)?;
            if self.terrain.one_in(10) {
                ask_anything(tx, &model, &mut self.terrain)?;
            }
        }
        Ok(model)
    }

    fn commit_two_with_one_wait(&mut self) -> Result<()> {
        let db = self.db()?;
        let mut tx = db.begin()?;
        self.model = self.write(&mut tx)?;
        self.promises.about_to_commit(&self.model);
        let _first = tx.submit()?;
        let mut tx = db.begin()?;
        let model = self.write(&mut tx)?;
        self.commit_as(model, || tx.submit()?.wait())
    }

    fn store_prepared_earlier(&mut self) -> Result<()> {
        let (db, key, formula) = (
            self.db()?,
            self.terrain.key(),
            Formula::random(&mut self.terrain),
        );
        let snapshot = self
            .snapshots
            .first()
            .map_or(db.snapshot(), |(old, _)| Ok(old.clone()))?;
        let prepared = snapshot.prepare(formula.expr())?;
        let mut tx = db.begin()?;
        let mut model = self.write(&mut tx)?;
        trace!("store {key} = {formula:?}, prepared earlier");
        assert_eq!(
            tx.store_prepared(&key, prepared)?,
            model.store(&key, &formula)
        );
        self.commit_as(model, || tx.commit())
    }

    fn commit_in_one_call(&mut self) -> Result<()> {
        let (db, mut model) = (self.db()?, self.model.clone());
        let (key, offset) = (&self.terrain.key(), self.terrain.offset());
        let formula = Formula::random(&mut self.terrain);
        let (truth, call): (_, &dyn Fn() -> _) = match self.terrain.rng.u8(..6) {
            0..3 => (model.set(key, [offset]), &|| {
                db.set(key, offset).map(u64::from)
            }),
            3 => (model.clear(key, [offset]), &|| {
                db.clear(key, offset).map(u64::from)
            }),
            4 => (model.keys.remove(key).is_some().into(), &|| {
                db.delete(key).map(u64::from)
            }),
            _ => (model.store(key, &formula), &|| {
                db.store(key, formula.expr())
            }),
        };
        self.commit_as(model, || {
            call().map(|found| assert_eq!(found, truth, "{key}"))
        })
    }
}

fn versions(db: &Db, model: &Model) -> Result<BTreeMap<Key, u64>> {
    let snapshot = db.snapshot()?;
    let version = |key: &Key| {
        Ok((
            key.clone(),
            snapshot.info(key)?.map_or(0, |info| info.version),
        ))
    };
    model.keys.keys().map(version).collect()
}
