//! Keys of values against a plain map, through crashes, reopening and a tiny cache.

mod cases;
mod questions;
mod writes;

use std::collections::{BTreeMap, BTreeSet};

use bitshelf::{Db, Error, Result, Values, View};
use fastrand::Rng;

use crate::support::{Rig, for_seeds, verify};

const KEYS: [&str; 4] = ["v:0", "v:1", "v:2", "w"];
const FILTER: &str = "filter";

#[derive(Clone, Debug, Default, PartialEq)]
struct Model {
    values: BTreeMap<&'static str, BTreeMap<u64, i64>>,
    filter: BTreeSet<u64>,
}

impl Model {
    fn read(view: &View) -> Result<Self> {
        let mut model = Self {
            filter: view.iter(FILTER)?.collect::<Result<_>>()?,
            ..Self::default()
        };
        for key in KEYS {
            if let Some(info) = view.info(key)? {
                let rows = list(view, key.into())?;
                assert_eq!(info.count, rows.len() as u64);
                model.values.insert(key, rows.into_iter().collect());
            }
        }
        Ok(model)
    }
}

fn list(view: &View, values: Values) -> Result<Vec<(u64, i64)>> {
    let mut rows = Vec::new();
    view.for_each_value(values, |offsets, values| {
        rows.extend(offsets.iter().copied().zip(values.iter().copied()));
        Ok::<_, Error>(())
    })?;
    Ok(rows)
}

/// Draws offsets and values in the shapes that get different encodings.
struct Dice {
    rng: Rng,
    most_rows: usize,
    /// Values have up to this many binary digits.
    digits: u32,
}

impl Dice {
    fn key(&mut self) -> &'static str {
        KEYS[self.rng.usize(..KEYS.len())]
    }

    fn offsets(&mut self) -> Vec<u64> {
        let rng = &mut self.rng;
        let most = [3, 40, self.most_rows, self.most_rows][rng.usize(..4)];
        let len = rng.usize(1..=most);
        let room = self.most_rows as u64;
        match rng.u8(..6) {
            0 => (rng.u64(..2) * rng.u64(..room)..).take(len).collect(),
            1 => (0..len).map(|_| rng.u64(..room * 2)).collect(),
            2 | 3 => (0..len).map(|_| rng.u64(..room * 50)).collect(),
            // Scattered, yet drawn from few enough that keys share some.
            4 => (0..len)
                .map(|_| rng.u64(..room).wrapping_mul(0x9e37_79b9_7f4a_7c15))
                .collect(),
            _ => (0..len).map(|_| u64::MAX - rng.u64(..room)).collect(),
        }
    }

    fn rows(&mut self) -> Vec<(u64, i64)> {
        let (digits, form) = (self.rng.u32(1..=self.digits), self.rng.u8(..4));
        let offsets = self.offsets().into_iter();
        let mut value = || match (form, self.rng.i64(..) >> (64 - digits)) {
            (0, _) => 1,
            (1, value) => value.saturating_abs(),
            (2, _) if digits > 56 => [i64::MIN, i64::MAX, -1, 0][self.rng.usize(..4)],
            (_, value) => value,
        };
        offsets.map(|offset| (offset, value())).collect()
    }
}

/// Commits some writes while the power may fail, and checks what each failure would leave.
fn commit(rig: &Rig, db: &Db, dice: &mut Dice, model: &mut Model) -> Result<()> {
    let (before, luck) = (model.clone(), (dice.rng.fork(), dice.most_rows < 10_000));
    let commit = || {
        db.transaction(|tx| {
            (0..dice.rng.usize(1..6)).try_for_each(|_| writes::write(tx, dice, model))?;
            questions::ask(tx, dice, model)
        })
    };
    for recovered in rig.commit_amid_power_losses(db, luck, commit)? {
        let found = Model::read(&*recovered.snapshot()?)?;
        assert!(found == before || found == *model, "a crash tore a commit");
    }
    Ok(())
}

fn run(seed: u64, most_rows: usize, commits: u32) -> Result<()> {
    let mut rng = Rng::with_seed(seed);
    let mut rig = Rig {
        cache_size: [0, 1 << 20, 64 << 20][seed as usize % 3],
        threads: rng.usize(1..4),
        ..Rig::default()
    };
    let digits = [4, 20, 40, 64][seed as usize % 4];
    let mut dice = Dice {
        rng,
        most_rows,
        digits,
    };
    let (mut db, mut model) = (rig.open()?, Model::default());
    for _ in 0..commits {
        commit(&rig, &db, &mut dice, &mut model)?;
        rig.clock.advance(2);
        match dice.rng.u8(..6) {
            0 => db = db.close().and_then(|()| rig.open())?,
            1 => {
                rig = rig.on(rig.disk.after_power_loss(dice.rng.u64(..)));
                db = rig.open()?;
            }
            _ => {}
        }
        let snapshot = rig.open_read_only()?.snapshot()?;
        assert!(Model::read(&snapshot)? == model);
        questions::ask(&*db.snapshot()?, &mut dice, &model)?;
    }
    db.backup("/backup")?;
    let backup = Rig {
        path: "/backup",
        ..rig
    }
    .open()?;
    assert!(Model::read(&*backup.snapshot()?)? == model);
    verify(&db).and(verify(&backup))
}

#[test]
fn a_few_rows() {
    for_seeds(24, |seed| run(seed, 60, 20));
}

#[test]
fn a_few_blocks() {
    for_seeds(12, |seed| run(seed, 3_000, 12));
}

#[test]
fn many_chunks() {
    for_seeds(4, |seed| run(seed, 140_000, 6));
}
