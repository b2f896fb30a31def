//! Seeded fuzzing of the parsers, behind the checksums that keep damage from reaching them. Each
//! must refuse its input or return something that the rest of the engine can use.

use std::sync::Arc;
use std::time::Duration;

use bitshelf_wal::Contents;
use fastrand::Rng;

use crate::apply::{Editor, replay};
use crate::bitmap::ChunkSource;
use crate::bitmap::chunk::{Chunk, Piece};
use crate::bitmap::rows::Gatherer;
use crate::catalog::{Root, Section};
use crate::testing::SimDisk;
use crate::{Cells, Db, Error, Expr, KeyKind, Options, Rows, Space, View};

fn rounds(count: u64) -> impl Iterator<Item = Rng> {
    let effort = std::env::var("BITSHELF_TEST_EFFORT").map_or(1, |effort| effort.parse().unwrap());
    (0..count * effort).map(Rng::with_seed)
}

fn mutated(rng: &mut Rng, samples: &[Vec<u8>]) -> Vec<u8> {
    let mut bytes = rng.choice(samples).unwrap().clone();
    for _ in 0..rng.usize(1..4) {
        // Lengths and counts come first.
        let at = rng.usize(..=bytes.len()) >> rng.u32(..6);
        let end = bytes.len().min(at + rng.usize(..3));
        let other = rng.choice(samples).unwrap();
        let patch = match rng.u8(..8) {
            0 if at < bytes.len() => {
                bytes[at] ^= 1 << rng.u8(..8);
                continue;
            }
            1 if rng.bool() => {
                bytes.truncate(at);
                continue;
            }
            2 => [&[0xff; 9][..rng.usize(..=9)], &[1]].concat(),
            3 => other[rng.usize(..other.len())..]
                .iter()
                .take(12)
                .copied()
                .collect(),
            4 => vec![rng.u8(..12); end - at],
            _ => (at..end).map(|_| rng.u8(..)).collect(),
        };
        bytes.splice(at..end, patch);
    }
    bytes
}

/// A database with every kind of chunk in its page file, and every kind of operation in its log.
fn specimen() -> crate::Result<(Db, SimDisk)> {
    let disk = SimDisk::new();
    let options = Options::new()
        .background(false)
        .clock(|| std::time::UNIX_EPOCH);
    let db = options.file_system(Arc::new(disk.clone())).open("db")?;
    for in_log in [false, true] {
        let salt = u64::from(in_log);
        let offsets =
            |count: u64, step: u64| (0..count).map(|n| n * step + salt).collect::<Vec<_>>();
        db.set_many("inline", &[salt, 9, u64::MAX])?;
        db.set_many("list", &offsets(80, u64::MAX / 99))?;
        db.set_many("arrays", &offsets(300, 777))?;
        db.transaction(|tx| tx.set_words("bits", salt, &[0x5555_5555_1234_5555; 80]))?;
        db.transaction(|tx| tx.flip_range("runs", salt..1_500_000 >> salt))?;
        db.transaction(|tx| tx.write_bytes("bytes", salt, &[7; 70]))?;
        db.transaction(|tx| tx.write_bytes("bytes", 99 + salt, b"short"))?;
        db.transaction(|tx| {
            let cells = |cell: fn(i64) -> i64, texts| Cells {
                values: (0..90).map(cell).collect(),
                texts,
            };
            let texts = Arc::new(["", "é", "web"].map(String::from).to_vec());
            let amounts = cells(|row| [row * 10, Cells::MISSING][row as usize % 2], None);
            let devices = cells(|row| row % 3, Some(texts));
            let rows = Rows {
                offsets: offsets(30, 7).repeat(3),
                times: (0..90).collect(),
                columns: [("amount".into(), amounts), ("device".into(), devices)].into(),
            };
            tx.add_rows("rows", &rows)?;
            tx.clear_rows("rows", &[7])
        })?;
        db.store(
            "settled",
            Expr::parse("exactly(1, arrays, bits) | (list - range(5..9)) ^ inline & runs")?,
        )?;
        db.transaction(|tx| {
            tx.clear_many("arrays", &[0, 778])?;
            tx.copy("inline", "copy")?;
            tx.rename("copy", "renamed")?;
            tx.expire_at("renamed", Some(tx.now() + Duration::from_secs(9)))?;
            tx.grow("blank", 9 + salt)?;
            tx.use_ids(format!("ids{salt}"))?;
            tx.delete("blank")
        })?;
        if !in_log {
            db.checkpoint()?;
        }
    }
    Ok((db, disk))
}

fn offsets_of(chunk: &Chunk) -> Vec<u64> {
    let mut offsets = Vec::new();
    for (piece, _) in chunk.pieces() {
        match piece {
            Piece::Page(number, page) => page.append_offsets(number, &mut offsets),
            Piece::List(list) => offsets.extend(list),
        }
    }
    offsets
}

/// Panics unless enough mutations got through to test what lies past the first check.
fn assert_some_accepted(outcomes: impl Iterator<Item = bool>) {
    let (accepted, refused): (Vec<_>, Vec<_>) = outcomes.partition(|accepted| *accepted);
    assert!(accepted.len() > refused.len() / 100 && !refused.is_empty());
}

#[test]
fn chunks() {
    let view = specimen().unwrap().0.snapshot().unwrap();
    let mut samples = Vec::new();
    for entry in view.all_entries() {
        for slot in entry
            .unwrap()
            .slots()
            .iter()
            .filter(|slot| slot.count < 10_000)
        {
            for encode in [Chunk::encode, Chunk::encode_cold] {
                samples.push(Vec::new());
                encode(
                    &view.state.settled.chunk(slot).unwrap(),
                    samples.last_mut().unwrap(),
                );
            }
        }
    }
    // Few runs, so that a mutation can be spelled out.
    samples.push(vec![1, 1, 0, 4 << 2 | 1, 1, 0, 9, 0, 20, 0, 99, 0]);
    assert!(samples.iter().all(|sample| Chunk::decode(sample).is_ok()));
    assert_some_accepted(rounds(40_000).map(|mut rng| {
        let Ok(chunk) = Chunk::decode(&mutated(&mut rng, &samples)) else {
            return false;
        };
        let (offsets, mut bytes) = (offsets_of(&chunk), Vec::new());
        assert!(offsets.is_sorted_by(|a, b| a < b));
        if let Chunk::Rows(rows) = &chunk {
            let unpacked = Gatherer::rows_of(rows, &rows.among(&offsets)).unwrap();
            assert!(unpacked.check().is_ok() && unpacked.len() == rows.len());
        } else {
            assert_eq!(offsets.len() as u64, chunk.count());
        }
        assert!(chunk.contains(*rng.choice(&offsets).unwrap()));
        chunk.encode(&mut bytes);
        assert_eq!(offsets_of(&Chunk::decode(&bytes).unwrap()), offsets);
        true
    }));
}

#[test]
fn catalog_sections_and_roots() {
    let view = specimen().unwrap().0.snapshot().unwrap();
    let checkpoint = &view.state.settled.checkpoint;
    let sections = [checkpoint
        .blobs
        .get(checkpoint.root.sections[0].id)
        .unwrap()];
    assert_some_accepted(rounds(30_000).map(|mut rng| {
        let entries =
            Section::decode(mutated(&mut rng, &sections)).and_then(|section| section.entries());
        let Ok(entries) = entries else { return false };
        assert!(entries.is_sorted_by(|a, b| a.key < b.key));
        assert!(
            entries
                .iter()
                .filter(|entry| entry.kind != KeyKind::Rows)
                .all(|entry| entry.slots().is_sorted_by(|a, b| a.last < b.first))
        );
        true
    }));
    let roots = [checkpoint.root.encode()];
    assert_some_accepted(rounds(30_000).map(|mut rng| {
        let Ok(root) = Root::decode(&mutated(&mut rng, &roots)) else {
            return false;
        };
        assert_eq!(Root::decode(&root.encode()), Ok(root));
        true
    }));
}

#[test]
fn log_records() {
    let (db, disk) = specimen().unwrap();
    let view = db.snapshot().unwrap();
    let root = &view.state.settled.checkpoint.root;
    let log = Contents::read(&disk.dir("db"), root.database_id, root.log_position);
    let samples: Vec<_> = log
        .records
        .into_iter()
        .map(|record| record.payload)
        .collect();
    assert_some_accepted(rounds(15_000).map(|mut rng| {
        let record = bitshelf_wal::Record {
            payload: mutated(&mut rng, &samples),
            end: log.end,
        };
        let mut editor = Editor::new(view.duplicate(), None);
        match replay(&mut editor, &record, "db".as_ref()) {
            Ok(()) => assert_counts_agree(&editor.view),
            Err(Error::Damaged { .. }) => return false,
            Err(error) => panic!("{error}"),
        }
        true
    }));
}

fn assert_counts_agree(view: &View) {
    for (key, info) in view.keys(Space::MAIN, "*").map(Result::unwrap) {
        if info.kind == KeyKind::Rows {
            let rows = view.rows(&key).unwrap().read(0..=u64::MAX).unwrap();
            assert_eq!(rows.len() as u64, info.count);
            continue;
        }
        assert_eq!(
            view.count(Expr::at_least(2, [&key, &key])).unwrap(),
            info.count
        );
        assert!(
            view.max(&key)
                .unwrap()
                .is_none_or(|last| last / 8 < info.byte_len)
        );
    }
}

#[test]
fn expressions() {
    let samples = [
        r#"(inline | "a \"b\" é") - list & bits ^ arrays"#,
        "atleast(2, b*, [a-c^]rr?ys, exactly(1, list, inline), all(i\\*))",
        "any(range(0..100), range(18446744073709551614..18446744073709551616)) - runs",
    ]
    .map(Vec::from);
    let view = specimen().unwrap().0.snapshot().unwrap();
    assert_some_accepted(rounds(40_000).map(|mut rng| {
        let text = String::from_utf8_lossy(&mutated(&mut rng, &samples)).into_owned();
        match Expr::parse(&text).and_then(|expr| view.min(expr)) {
            Ok(_) | Err(Error::TooLarge { .. }) => return true,
            Err(Error::Invalid { reason }) if reason.contains("outside the quotes") => {}
            Err(Error::WrongKind { .. }) => {}
            Err(Error::Syntax { column, .. }) => assert!(column <= text.chars().count() + 1),
            Err(error) => panic!("{text}: {error}"),
        }
        false
    }));
}
