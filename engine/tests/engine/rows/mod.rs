//! Keys of rows against a plain list, through crashes, reopening, erasure and a tiny cache.

mod cases;
mod computed;
mod questions;
mod writes;

use std::collections::BTreeMap;
use std::sync::Arc;

use bitshelf::{Cells, Db, Result, Rows, View};
use fastrand::Rng;

use crate::support::{Rig, for_seeds, verify};

const KEYS: [&str; 3] = ["r:0", "r:1", "r:2"];
/// The first two hold texts.
const COLUMNS: [&str; 4] = ["device", "page", "amount", "size"];
const TEXT_COLUMNS: usize = 2;

/// A text is kept as the number that [`text`] spells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Row {
    offset: u64,
    time: i64,
    cells: [Option<i64>; COLUMNS.len()],
}

fn text(number: i64) -> String {
    match number {
        0 => String::new(),
        _ => format!("é{number}"),
    }
}

fn number(text: &str) -> i64 {
    (text.strip_prefix('é')).map_or(0, |digits| digits.parse().unwrap())
}

fn batch(rows: &[Row]) -> Rows {
    let mut batch = Rows {
        offsets: rows.iter().map(|row| row.offset).collect(),
        times: rows.iter().map(|row| row.time).collect(),
        ..Rows::default()
    };
    for (index, name) in COLUMNS.into_iter().enumerate() {
        let cells = rows.iter().map(|row| row.cells[index]);
        let values: Vec<_> = cells.map(|cell| cell.unwrap_or(Cells::MISSING)).collect();
        let last = values.iter().copied().max().unwrap_or(0);
        let texts = (index < TEXT_COLUMNS).then(|| Arc::new((0..=last).map(text).collect()));
        batch.columns.insert(name.into(), Cells { values, texts });
    }
    batch
}

fn list(rows: &Rows) -> Vec<Row> {
    let columns = COLUMNS.map(|name| rows.columns.get(name));
    let cell = |cells: &Cells, row: usize| match cells.texts {
        Some(_) => cells.text(row).map(number),
        None => Some(cells.values[row]).filter(|value| *value != Cells::MISSING),
    };
    let row = |row: usize| Row {
        offset: rows.offsets[row],
        time: rows.times[row],
        cells: columns.map(|cells| cell(cells?, row)),
    };
    (0..rows.len()).map(row).collect()
}

/// Each key's rows, sorted by offset and time, and then by age.
type Model = BTreeMap<&'static str, Vec<Row>>;

fn sort(rows: &mut [Row]) {
    rows.sort_by_key(|row| (row.offset, row.time));
}

fn read(view: &View) -> Result<Model> {
    let mut model = Model::new();
    for key in KEYS {
        if let Some(info) = view.info(key)? {
            let rows = list(&view.rows(key)?.read(0..=u64::MAX)?);
            assert_eq!(info.count, rows.len() as u64);
            model.insert(key, rows);
        }
    }
    Ok(model)
}

/// Draws rows in the shapes that get different encodings.
struct Dice {
    rng: Rng,
    most_rows: usize,
}

impl Dice {
    fn key(&mut self) -> &'static str {
        KEYS[self
            .rng
            .usize(..KEYS.len())
            .min(self.rng.usize(..KEYS.len()))]
    }

    fn offsets(&mut self) -> Vec<u64> {
        let (rng, room) = (&mut self.rng, self.most_rows as u64);
        let most = [3, 40, self.most_rows, self.most_rows][rng.usize(..4)];
        let (len, form) = (rng.usize(1..=most), rng.u8(..7));
        let offset = |index| match form {
            0 => index as u64,
            1 => rng.u64(..3),
            2 => rng.u64(..room / 2),
            3 | 4 => rng.u64(..room * 50),
            5 => rng.u64(..room).wrapping_mul(0x9e37_79b9_7f4a_7c15),
            _ => u64::MAX - rng.u64(..room),
        };
        (0..len).map(offset).collect()
    }

    fn integers(&mut self) -> impl FnMut() -> Option<i64> + use<> {
        let mut rng = self.rng.fork();
        let (form, digits) = (rng.u8(..6), rng.u32(1..40));
        let (factor, missing) = ([1, 6, 1000, 1_000_000][rng.usize(..4)], rng.u8(..3));
        move || match form {
            _ if rng.u8(..2) < missing => None,
            0 => Some(factor),
            1 => rng.choice([i64::MIN + 1, i64::MAX, -1, 0]),
            _ => Some((rng.i64(..) >> (64 - digits)) * factor),
        }
    }

    fn rows(&mut self) -> Vec<Row> {
        let (mut time, mut amount, mut size) = (self.integers(), self.integers(), self.integers());
        let (pages, has_device) = (self.rng.choice([1, 300, 5_000]).unwrap(), self.rng.bool());
        let offsets = self.offsets().into_iter();
        let row = |offset| {
            let device = Some(self.rng.i64(-1..4)).filter(|it| has_device && *it >= 0);
            Row {
                offset,
                time: time().unwrap_or(i64::MIN),
                cells: [device, Some(self.rng.i64(0..pages)), amount(), size()],
            }
        };
        offsets.map(row).collect()
    }

    /// Ascending offsets, of which some have these rows.
    fn offsets_near(&mut self, rows: &[Row]) -> Vec<u64> {
        let (mut offsets, step) = (self.offsets(), self.rng.choice([1, 7, 5_000]).unwrap());
        offsets.extend(rows.iter().step_by(step).map(|row| row.offset));
        offsets.sort_unstable();
        offsets.dedup();
        offsets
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
        let found = read(&*recovered.snapshot()?)?;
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
    let (mut db, mut dice, mut model) = (rig.open()?, Dice { rng, most_rows }, Model::new());
    for _ in 0..commits {
        commit(&rig, &db, &mut dice, &mut model)?;
        rig.clock.advance(2);
        match dice.rng.u8(..6) {
            0 => db = db.close().and_then(|()| rig.open())?,
            1 => {
                rig = rig.on(rig.disk.after_power_loss(dice.rng.u64(..)));
                db = rig.open()?;
            }
            2 => {
                // After the first, a backup takes only what has changed, as a standby does.
                db.backup("/backup")?;
                let copy = rig.options().read_only(true).open("/backup")?;
                assert!(read(&*copy.snapshot()?)? == model);
            }
            _ => {}
        }
        assert!(read(&*rig.open_read_only()?.snapshot()?)? == model);
        questions::ask(&*db.snapshot()?, &mut dice, &model)?;
    }
    db.backup("/backup")?;
    assert!(rig.options().salvage(rig.path, "/rescued")?.lost.is_empty());
    for path in ["/backup", "/rescued"] {
        let copy = rig.options().open(path)?;
        assert!(read(&*copy.snapshot()?)? == model);
        verify(&copy)?;
    }
    verify(&db)
}

#[test]
fn a_few_rows() {
    for_seeds(24, |seed| run(seed, 60, 20));
}

#[test]
fn a_few_blocks() {
    for_seeds(9, |seed| run(seed, 3_000, 12));
}

#[test]
fn many_chunks() {
    for_seeds(3, |seed| run(seed, 100_000, 6));
}
