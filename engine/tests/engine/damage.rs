//! Damaged files give the right answer, or an error that names the file. `verify` sees whatever a
//! read would, and `salvage` keeps only what is true.

use bitshelf::testing::{Action, Fault};
use bitshelf::{Db, Error, Expr, Result};

use crate::crash::scenarios::{fill, noise};
use crate::model::{Model, Scale, Terrain};
use crate::support::{Rig, for_seeds, verify};
use crate::workload::Workload;

const PAGE_FILE: &str = "pages.redb";
/// What a compaction has made of it.
const REWRITTEN: &str = "pages.1.redb";

/// A database at rest, to damage copies of.
struct Victim {
    rig: Rig,
    model: Model,
    /// The page file at earlier checkpoints.
    stale: Vec<Vec<u8>>,
}

impl Victim {
    /// Odd seeds leave it closed. Even ones leave it killed, with commits in two log segments.
    fn new(seed: u64) -> Result<Self> {
        let mut work = Workload::new(Rig::default(), Terrain::new(seed, Scale::TINY));
        let mut stale = Vec::new();
        for round in 0..3 {
            fill(&mut work)?;
            work.set_many("rounds", &[round])?;
            match round {
                1 => work.durably(|db| db.compact(|_| {}))?,
                _ => work.durably(Db::checkpoint)?,
            }
            stale.push(work.rig.files()[&work.rig.page_file()].clone());
        }
        for _ in 0..4 {
            let offsets: Vec<_> = (0..600).map(|_| work.terrain.rng.u64(..)).collect();
            work.set_many("in the log", &offsets)?;
        }
        if seed % 2 == 1 {
            work.close()?;
        }
        work.kill();
        Ok(Self {
            rig: work.rig,
            model: work.model,
            stale,
        })
    }

    /// Checks a copy in which the file `name` holds `bytes`. Returns whether that was noticed.
    fn with_file(&self, name: &str, bytes: Option<&[u8]>) -> Result<bool> {
        let damaged = self.rig.on(self.rig.disk.after_kill());
        damaged.put_file(name, bytes);
        let mut noticed = false;
        for read_only in [true, false] {
            let rig = damaged.on(damaged.disk.after_kill());
            let outcome = rig
                .options()
                .read_only(read_only)
                .open(rig.path)
                .and_then(|db| {
                    let verified = verify(&db);
                    let read = self.model.assert_matches(&*db.snapshot()?);
                    assert!(read.is_ok() || verified.is_err(), "verify missed {read:?}");
                    let written = if read_only {
                        Ok(())
                    } else {
                        self.write_and_reopen(db, &rig)
                    };
                    read.and(verified).and(written)
                });
            if let Err(error) = &outcome {
                assert_blames(error, name);
            }
            noticed |= outcome.is_err();
        }
        self.salvage(&damaged, name).map(|()| noticed)
    }

    fn write_and_reopen(&self, db: Db, rig: &Rig) -> Result<()> {
        let mut model = self.model.clone();
        model.set(&"wide".into(), [7]);
        db.set("wide", 7)?;
        db.close()?;
        model.assert_matches(&*rig.open()?.snapshot()?)
    }

    fn salvage(&self, damaged: &Rig, name: &str) -> Result<()> {
        let before = damaged.files();
        let outcome = damaged.options().salvage(damaged.path, "/rescued");
        assert!(damaged.files() == before, "salvage changed its source");
        let salvage = match outcome {
            // Without its root, nothing in the page file can be found.
            Err(error) if !name.starts_with("log.") => {
                assert_blames(&error, name);
                return Ok(());
            }
            outcome => outcome?,
        };
        let rescued = Rig {
            path: "/rescued",
            ..damaged.clone()
        }
        .open()?;
        verify(&rescued)?;
        salvage
            .lost
            .iter()
            .for_each(|loss| assert_blames(loss, name));
        let found = Model::read_keys(&*rescued.snapshot()?)?;
        if salvage.lost.is_empty() {
            self.model.assert_matches(&*rescued.snapshot()?)?;
        } else if !salvage
            .lost
            .iter()
            .any(|loss| loss.to_string().contains("commits"))
        {
            // With no commit lost, what is left is a part of the latest state.
            for (key, entry) in found.keys {
                assert!(entry.bits.is_subset(&self.model.keys[&key].bits), "{key}");
            }
        }
        Ok(())
    }
}

#[track_caller]
fn assert_blames(error: &Error, name: &str) {
    let is_damage = matches!(error, Error::Damaged { .. }) || name == "FORMAT";
    // With no page file there, nothing tells which number it had.
    let name = if error.to_string().contains("the file is missing") {
        name.split('.').next().unwrap()
    } else {
        name
    };
    let names_file = error.to_string().contains(name) || matches!(error, Error::NewerFormat { .. });
    // A program that is built to abort on a panic would have ended there.
    let is_from_panic = error.to_string().contains("redb could not follow");
    assert!(
        is_damage && names_file && !is_from_panic,
        "{name} is damaged, but the error is: {error}"
    );
}

#[test]
fn a_flipped_bit() {
    let (mut flips, mut noticed) = (0, 0);
    for_seeds(4, |seed| {
        let (victim, mut rng) = (Victim::new(seed)?, fastrand::Rng::with_seed(seed));
        for (name, bytes) in victim
            .rig
            .files()
            .into_iter()
            .filter(|(_, bytes)| bytes.iter().any(|byte| *byte != 0))
        {
            // Most of a file is empty or payload. Aim at what is in use, and at headers above all.
            let used: Vec<_> = (0..bytes.len())
                .step_by(8)
                .filter(|at| bytes[*at..].iter().take(8).any(|byte| *byte != 0))
                .collect();
            let headers: Vec<_> = used.iter().copied().filter(|at| at % 4096 < 64).collect();
            let first: Vec<_> = (0..bytes.len().min(320)).step_by(8).collect();
            for round in 0..if name == REWRITTEN { 150 } else { 12 } {
                let word = *rng.choice([&used, &headers, &first][round % 3]).unwrap();
                let (mut bytes, at, bit) = (
                    bytes.clone(),
                    (word + rng.usize(..8)).min(bytes.len() - 1),
                    rng.u8(..8),
                );
                crate::model::trace!("bit {bit} of byte {at} of {name}");
                bytes[at] ^= 1 << bit;
                noticed += u64::from(victim.with_file(&name, Some(&bytes))?);
                flips += 1;
            }
        }
        Ok(())
    });
    println!("{noticed} of {flips} flips were reported, and the rest did no harm");
    assert!(noticed > flips / 10);
}

#[test]
fn a_sector_or_page_that_is_blank_garbled_or_misplaced() {
    for_seeds(4, |seed| {
        let (victim, mut rng) = (Victim::new(seed)?, fastrand::Rng::with_seed(seed));
        let pristine = &victim.rig.files()[REWRITTEN];
        let used: Vec<_> = (0..pristine.len())
            .step_by(4096)
            .filter(|at| pristine[*at] != 0)
            .collect();
        for _ in 0..40 {
            let (at, len) = (*rng.choice(&used).unwrap(), [512, 4096][rng.usize(..2)]);
            let (other, form) = (*rng.choice(&used).unwrap(), rng.usize(..3));
            crate::model::trace!("{len} bytes at {at}, form {form}, {other}");
            let mut bytes = pristine.clone();
            bytes[at..at + len]
                .copy_from_slice([&vec![0; len], &noise(len), &pristine[other..other + len]][form]);
            victim.with_file(REWRITTEN, Some(&bytes))?;
        }
        Ok(())
    });
}

#[test]
fn a_cut_or_missing_file() {
    for_seeds(2, |seed| {
        let (victim, mut rng) = (Victim::new(seed)?, fastrand::Rng::with_seed(seed));
        for (name, bytes) in victim.rig.files() {
            let matters = !name.ends_with(".lock") && name != "turn" && name != "reserve";
            assert_eq!(victim.with_file(&name, None)?, matters, "without {name}");
            let cuts = (0..12)
                .map(|round| rng.usize(..=bytes.len()) >> (round / 2) & !(4095 * (round % 2)));
            for len in cuts
                .chain([0, bytes.len().saturating_sub(1)])
                .filter(|len| *len < bytes.len())
            {
                let noticed = victim.with_file(&name, Some(&bytes[..len]))?;
                assert!(noticed || !name.starts_with("log."), "{name} cut to {len}");
            }
        }
        Ok(())
    });
}

#[test]
fn a_stale_page_file() {
    for_seeds(4, |seed| {
        let victim = Victim::new(seed)?;
        let noticed: Result<Vec<_>> = victim
            .stale
            .iter()
            .map(|bytes| victim.with_file(REWRITTEN, Some(bytes)))
            .collect();
        // The last one is stale only if closing made another checkpoint.
        assert_eq!(noticed?, [true, true, seed % 2 == 1]);
        Ok(())
    });
}

#[test]
fn the_log_of_another_database() -> Result<()> {
    let (ours, theirs) = (Rig::default(), Rig::default());
    ours.open()?.set("a", 1)?;
    theirs.open()?.set("a", 2)?;
    let name = "log.000000000001";
    ours.put_file(name, Some(&theirs.files()[name]));
    assert_blames(&ours.open().unwrap_err(), name);
    Ok(())
}

#[test]
fn a_damaged_chunk_costs_only_its_own_offsets() -> Result<()> {
    let (rig, words) = (Rig::default(), noise(400_000));
    let words: Vec<_> = words
        .as_chunks()
        .0
        .iter()
        .map(|word| u64::from_le_bytes(*word))
        .collect();
    let db = rig.open()?;
    let total = db.transaction(|tx| tx.set_words("large", 0, &words))?;
    db.set("small", 1)?;
    db.close()?;
    let mut bytes = rig.files()[PAGE_FILE].clone();
    let at = bytes
        .windows(8)
        .position(|found| found == words[20_000].to_le_bytes())
        .unwrap();
    bytes[at] ^= 1;
    rig.put_file(PAGE_FILE, Some(&bytes));

    let db = rig.open()?;
    let error = db.snapshot()?.get("large", 20_000 * 64).unwrap_err();
    assert!(
        matches!(&error, Error::Damaged { key: Some(key), .. } if key.name() == b"large"),
        "{error}"
    );
    assert_eq!(
        (db.count("small")?, db.get("large", 0)?),
        (1, words[0] & 1 == 1)
    );
    assert_eq!(db.verify()?.problems.len(), 1);
    assert!(db.backup("/backup").is_err());
    db.close()?;

    let salvage = rig.options().salvage(rig.path, "/rescued")?;
    let rescued = Rig {
        path: "/rescued",
        ..rig.clone()
    }
    .open()?;
    let lost = total - rescued.count("large")?;
    assert!(lost > 0 && lost < total / 4);
    assert_eq!((salvage.keys, salvage.lost.len()), (2, 1));
    assert!(
        salvage.lost[0]
            .to_string()
            .contains(&format!("{lost} bits")),
        "{}",
        salvage.lost[0]
    );
    let offsets = crate::model::listed(rescued.snapshot()?.iter("large")?)?;
    assert!(
        offsets
            .iter()
            .all(|at| words[*at as usize / 64] >> (at % 64) & 1 == 1)
    );
    Ok(())
}

/// Where redb puts its pages is its own business, so this tries several layouts.
#[test]
fn salvage_goes_on_past_blobs_that_were_cut_off() -> Result<()> {
    let rescues = [20_000, 60_000, 200_000, 450_000].map(partial_rescues_after_cuts);
    assert!(rescues.into_iter().sum::<Result<usize>>()? > 0);
    Ok(())
}

fn partial_rescues_after_cuts(room: usize) -> Result<usize> {
    let rig = Rig::default();
    let db = rig.open()?;
    // The space of the first key is then free for the records that must survive, near the start.
    db.transaction(|tx| tx.write_bytes("making room", 0, &noise(room)))?;
    db.checkpoint()?;
    db.transaction(|tx| tx.write_bytes("a, cut", 0, &noise(500_000)))?;
    db.checkpoint()?;
    db.delete("making room")?;
    db.close()?;
    let db = rig.open()?;
    db.transaction(|tx| tx.write_bytes("a, cut", 0, &[0xff; 100]))?;
    db.transaction(|tx| tx.set_range("b, whole", 0..5))?;
    let whole = db.count("a, cut")?;
    db.close()?;
    // A cut that takes a branch page takes all below it. So cut at many places: some must cost only
    // part of the large key.
    let (bytes, mut partial_rescues) = (rig.files()[PAGE_FILE].clone(), 0);
    for end in (0..bytes.len()).step_by(20_000) {
        let rig = rig.on(rig.disk.after_kill());
        rig.put_file(PAGE_FILE, Some(&bytes[..end]));
        let salvage = match rig.options().salvage(rig.path, "/rescued") {
            Ok(salvage) => salvage,
            Err(error) => {
                assert_blames(&error, PAGE_FILE);
                continue;
            }
        };
        let rescued = Rig {
            path: "/rescued",
            ..rig
        }
        .open()?;
        let count = rescued.count("a, cut")?;
        assert!(count == whole || !salvage.lost.is_empty());
        partial_rescues +=
            usize::from((1..whole).contains(&count) && rescued.count("b, whole")? == 5);
    }
    Ok(partial_rescues)
}

#[test]
fn salvage_keeps_the_commits_before_a_damaged_one() -> Result<()> {
    let rig = Rig::default();
    let db = rig.open()?;
    for key in ["before", "damaged", "after"] {
        db.set(key, 1)?;
    }
    let (rig, name) = (rig.on(rig.disk.after_kill()), "log.000000000001");
    let mut bytes = rig.files()[name].clone();
    let at = bytes
        .windows(7)
        .position(|found| found == b"damaged")
        .unwrap();
    bytes[at] ^= 1;
    rig.put_file(name, Some(&bytes));
    assert_blames(&rig.open().unwrap_err(), name);

    let salvage = rig.options().salvage(rig.path, "/rescued")?;
    assert_eq!((salvage.keys, salvage.lost.len()), (1, 1));
    assert!(
        Rig {
            path: "/rescued",
            ..rig
        }
        .open()?
        .get("before", 1)?
    );
    Ok(())
}

fn name(number: u64) -> String {
    format!("user:{number:05}")
}

/// 3,000 keys, with the section that holds one of them damaged.
fn with_lost_section(number: u64) -> Result<Rig> {
    let rig = Rig::default();
    let db = rig.open()?;
    db.transaction(|tx| (0..3000).try_for_each(|number| tx.set(name(number), 1).map(drop)))?;
    db.close()?;
    let (mut bytes, lost) = (rig.files()[PAGE_FILE].clone(), name(number));
    let places: Vec<_> = (0..bytes.len())
        .filter(|at| bytes[*at..].starts_with(lost.as_bytes()))
        .collect();
    places.into_iter().for_each(|at| bytes[at] ^= 1);
    rig.put_file(PAGE_FILE, Some(&bytes));
    Ok(rig)
}

#[test]
fn replacing_a_key_in_a_lost_section_is_refused_and_other_writes_go_on() -> Result<()> {
    let (rig, lost) = (with_lost_section(1501)?, name(1501));
    let db = rig.open()?;
    let refusals = [
        db.store(&lost, Expr::empty()).map(drop),
        db.transaction(|tx| tx.store(&lost, name(0))).map(drop),
        db.transaction(|tx| tx.copy(name(0), &lost)).map(drop),
        db.transaction(|tx| tx.rename(name(0), &lost)).map(drop),
    ];
    for refusal in refusals {
        assert_blames(&refusal.unwrap_err(), PAGE_FILE);
    }
    db.set(name(0), 2)?;
    db.checkpoint()
}

#[test]
fn the_neighbours_of_a_lost_section_stay_writable() -> Result<()> {
    for lost in [30, 1501] {
        let db = with_lost_section(lost)?.open()?;
        let sound: Vec<_> = (0..3000)
            .map(name)
            .filter(|key| db.count(key).is_ok())
            .collect();
        // This leaves remnants on both sides of it, and then nothing.
        for kept in [100, usize::MAX] {
            let doomed = sound
                .iter()
                .enumerate()
                .filter(|(index, _)| index % kept != 50);
            db.transaction(|tx| {
                doomed
                    .into_iter()
                    .try_for_each(|(_, key)| tx.delete(key).map(drop))
            })?;
            db.checkpoint()?;
        }
        db.transaction(|tx| sound.iter().try_for_each(|key| tx.set(key, 2).map(drop)))?;
        db.set("a key before all others", 1)?;
        db.checkpoint()?;
        assert!(db.count(name(lost)).is_err());
    }
    Ok(())
}

#[test]
fn a_page_file_of_another_redb_format_is_refused_by_name() -> Result<()> {
    let rig = Rig::default();
    rig.open()?.close()?;
    let mut bytes = rig.files()[PAGE_FILE].clone();
    (bytes[64], bytes[192]) = (4, 4);
    rig.put_file(PAGE_FILE, Some(&bytes));
    for error in [rig.open().unwrap_err(), rig.open_read_only().unwrap_err()] {
        assert!(error.to_string().contains("redb format 4"), "{error}");
    }
    assert!(rig.files()[PAGE_FILE] == bytes);
    Ok(())
}

#[test]
fn salvage_goes_on_past_unreadable_sectors() -> Result<()> {
    let rig = Rig::default();
    let db = rig.open()?;
    db.transaction(|tx| tx.write_bytes("large", 0, &noise(2_000_000)))?;
    let total = db.count("large")?;
    db.close()?;
    let reads = std::sync::atomic::AtomicU64::new(0);
    rig.disk.intercept(move |_, step| {
        let is_read =
            step.action == Action::Read && step.path == std::path::Path::new("/data/db/pages.redb");
        let number = is_read.then(|| reads.fetch_add(1, std::sync::atomic::Ordering::SeqCst))?;
        (30..34).contains(&number).then_some(Fault::Io)
    });
    let salvage = rig.options().salvage(rig.path, "/rescued")?;
    let rescued = rig.options().open("/rescued")?.count("large")?;
    assert!(
        !salvage.lost.is_empty() && (total / 2..total).contains(&rescued),
        "{rescued} of {total}"
    );
    Ok(())
}

/// Enough blobs for trees of several levels, whose branches a writer follows, merges and moves.
#[test]
fn no_damage_to_a_deep_tree_makes_redb_panic() {
    for_seeds(1, |seed| {
        let (rig, mut rng) = (Rig::default(), fastrand::Rng::with_seed(seed));
        let db = rig.open()?;
        let write = |tx: &mut bitshelf::Transaction, key: usize| {
            tx.write_bytes(key.to_string(), 0, &noise(500 + key * 37 % 6_000))
        };
        db.transaction(|tx| (0..400).try_for_each(|key| write(tx, key)))?;
        db.close()?;
        let pristine = &rig.files()[PAGE_FILE];
        // A page starts with its type: 1 for a leaf, and 2 for a branch.
        let of_type = |kind| {
            let starts = (0..pristine.len()).step_by(4096);
            Vec::from_iter(starts.filter(|at| pristine[*at] == kind))
        };
        let (pages, mut reported) = ([of_type(1), of_type(2)], 0);
        for _ in 0..60 {
            let [at, other] = [(); 2].map(|()| {
                let kind = rng.usize(..2);
                *rng.choice(&pages[kind]).unwrap()
            });
            let mut bytes = pristine.clone();
            match rng.u8(..4) {
                0 => bytes.copy_within(other..other + 4096, at),
                1 => bytes[at + rng.usize(..4096)] ^= 1 << rng.u8(..8),
                _ => bytes[at + rng.usize(..24)] ^= 1 << rng.u8(..8),
            }
            let rig = rig.on(rig.disk.after_kill());
            rig.put_file(PAGE_FILE, Some(&bytes));
            let use_it = |db: Db| {
                let read = db.count(Expr::glob("*")).map(drop);
                let mut keys = (0..400).filter(|key| key % 4 > 0);
                let deleted = db.transaction(|tx| {
                    keys.try_for_each(|key| tx.delete(key.to_string()).map(drop))
                });
                vec![read, deleted, db.checkpoint(), verify(&db)]
            };
            let outcomes = rig.open().map_or_else(|error| vec![Err(error)], use_it);
            for error in outcomes.into_iter().filter_map(Result::err) {
                let text = error.to_string();
                assert!(
                    text.contains("is damaged") && !text.contains("could not follow"),
                    "{text}"
                );
                reported += 1;
            }
        }
        assert!(reported > 30);
        Ok(())
    });
}
