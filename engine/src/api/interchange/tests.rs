//! Loads and exports, with the `roaring` crate as the independent reader and writer.

use std::time::{Duration, SystemTime};

use fastrand::Rng;
use roaring::{RoaringBitmap, RoaringTreemap};

use crate::{Db, Error, Expr, Format, Options, Result};

/// Pages of every kind, with sizes on both sides of each change of container.
fn random_set(rng: &mut Rng, highs: &[u64], most_pages: usize) -> RoaringTreemap {
    let mut set = RoaringTreemap::new();
    for _ in 0..rng.usize(..=most_pages) {
        let page = if rng.u8(..8) == 0 {
            65535
        } else {
            rng.u64(..40)
        };
        let base = rng.choice(highs).unwrap() << 32 | page << 16;
        match rng.u8(..5) {
            0 => set.extend((0..rng.u8(1..9)).map(|_| base + rng.u64(..65536))),
            1 => set.extend((0..rng.u64(4095..4099)).map(|n| base + 3 * n)),
            2 => set.extend((0..9000).map(|_| base + rng.u64(..65536))),
            3 => set.extend((0..rng.u64(2046..2050)).flat_map(|n| base + 8 * n..base + 8 * n + 3)),
            _ => _ = set.insert_range(base + rng.u64(..2)..=base + rng.u64(65534..65536)),
        }
    }
    if rng.bool() {
        set.optimize();
    }
    set
}

fn serialize(set: &RoaringTreemap, format: Format) -> Vec<u8> {
    let mut bytes = Vec::new();
    let low = set.bitmaps().next().map(|(_, low)| low.clone());
    match format {
        Format::Roaring32 => low.unwrap_or_default().serialize_into(&mut bytes).unwrap(),
        _ => set.serialize_into(&mut bytes).unwrap(),
    }
    bytes
}

fn load(db: &Db, format: Format, bytes: &[u8]) -> Result<u64> {
    db.transaction(|tx| tx.load("k", format, bytes))
}

fn export(db: &Db, expr: impl Into<Expr>, format: Format) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    db.snapshot()?.export(expr, format, &mut bytes)?;
    Ok(bytes)
}

fn offsets(db: &Db) -> Result<Vec<u64>> {
    db.snapshot()?.iter("k")?.collect()
}

#[test]
fn roaring_files_go_in_and_come_out() -> Result<()> {
    let (dir, mut rng) = (tempfile::tempdir().unwrap(), Rng::with_seed(1));
    for round in 0..40 {
        let (format, highs) = match round % 2 {
            0 => (Format::Roaring32, &[0][..]),
            _ => (Format::Roaring64, &[0, 1, u32::MAX.into()][..]),
        };
        let set = random_set(&mut rng, highs, round);
        let db = Db::open(&dir)?;
        assert_eq!(load(&db, format, &serialize(&set, format))?, set.len());
        db.close()?;

        let db = Db::open(&dir)?;
        assert!(offsets(&db)?.into_iter().eq(&set), "round {round}");
        let length = db.snapshot()?.info("k")?.unwrap().byte_len;
        assert_eq!(length, set.max().map_or(0, |last| last / 8 + 1));
        let bytes = export(&db, Expr::key("k") | "k", format)?;
        let read = match format {
            Format::Roaring32 => {
                let low = RoaringBitmap::deserialize_from(&bytes[..]).unwrap();
                RoaringTreemap::from_bitmaps([(0, low)])
            }
            _ => RoaringTreemap::deserialize_from(&bytes[..]).unwrap(),
        };
        assert!(read.iter().eq(&set), "round {round}");
        // Reading ignores the positions in the header, so compare those by writing again.
        assert!(
            serialize(&read, format) == bytes || set.is_empty(),
            "round {round}"
        );
        assert!(db.verify()?.problems.is_empty());
    }
    Ok(())
}

#[test]
fn redis_bytes_keep_their_length() -> Result<()> {
    let (dir, mut rng) = (tempfile::tempdir().unwrap(), Rng::with_seed(2));
    let db = Db::open(&dir)?;
    for length in [0, 1, 8191, 8192, 8193, 300_000] {
        let mut bytes = vec![0; length];
        rng.fill(&mut bytes[length / 3..length / 2 + length % 2]);
        load(&db, Format::Redis, &bytes)?;
        let is_set = |bit: &u64| bytes[*bit as usize / 8] << (bit % 8) & 0x80 != 0;
        assert!(
            offsets(&db)?
                .into_iter()
                .eq((0..8 * length as u64).filter(is_set))
        );
        assert!(export(&db, "k", Format::Redis)? == bytes);
    }
    Ok(())
}

#[test]
fn wide_offsets_are_refused_only_if_they_are_in_the_result() -> Result<()> {
    let dir = tempfile::tempdir().unwrap();
    let db = Db::open(&dir)?;
    db.set_many("k", &[9, 1 << 32])?;
    for format in [Format::Roaring32, Format::Redis] {
        let mut bytes = Vec::new();
        let error = db.snapshot()?.export("k", format, &mut bytes).unwrap_err();
        assert!(error.to_string().contains("4294967296") && bytes.is_empty());
    }
    assert_eq!(
        export(&db, Expr::range(..99) & "k", Format::Redis)?,
        [0, 0x40]
    );
    Ok(())
}

#[test]
fn a_load_replaces_the_key_whole_or_not_at_all() -> Result<()> {
    let dir = tempfile::tempdir().unwrap();
    let db = Options::new().cache_size(8 << 20).open(&dir)?;
    db.set("k", 5)?;
    let tomorrow = SystemTime::now() + Duration::from_secs(86_400);
    db.transaction(|tx| tx.expire_at("k", Some(tomorrow)))?;
    // Larger than the cache, so that most of it is on disk before its end is seen.
    let mut noise = vec![0; 10 << 20];
    Rng::with_seed(3).fill(&mut noise);
    let (set, mut bytes) = (RoaringBitmap::from_lsb0_bytes(0, &noise), Vec::new());
    set.serialize_into(&mut bytes).unwrap();

    let mut tx = db.begin()?;
    assert!(
        tx.load("k", Format::Roaring32, &bytes[..bytes.len() - 1])
            .is_err()
    );
    assert!(tx.commit().is_err());
    assert_eq!(offsets(&db)?, [5]);

    assert_eq!(load(&db, Format::Roaring32, &bytes)?, set.len());
    assert_eq!(db.snapshot()?.info("k")?.unwrap().expires_at, None);
    assert!(export(&db, "k", Format::Roaring32)? == bytes);
    assert!(db.verify()?.problems.is_empty());
    Ok(())
}

#[test]
fn damage_is_refused_or_read_as_another_reader_reads_it() -> Result<()> {
    let (dir, mut rng) = (tempfile::tempdir().unwrap(), Rng::with_seed(4));
    let db = Db::open(&dir)?;
    let mut set = RoaringTreemap::from([1, 9, 70_000, 200_000, 1 << 32, u64::MAX]);
    set.extend((300_000..300_100).chain(300_200..300_300));
    set.optimize();
    let sound = serialize(&set, Format::Roaring64);
    let refuse = |bytes: &[u8]| {
        let outcome = load(&db, Format::Roaring64, bytes);
        assert!(matches!(outcome, Err(Error::BadRoaring { .. })));
    };
    (0..sound.len()).for_each(|length| refuse(&sound[..length]));
    refuse(&[&sound[..], &[0]].concat());

    for _ in 0..5000 {
        let mut bytes = sound.clone();
        for _ in 0..rng.u8(1..4) {
            bytes[rng.usize(..sound.len())] ^= 1 << rng.u8(..8);
        }
        let mut tx = db.begin()?;
        if tx.load("k", Format::Roaring64, &bytes[..]).is_ok() {
            let theirs = RoaringTreemap::deserialize_from(&bytes[..]).unwrap();
            assert!(tx.iter("k")?.map(Result::unwrap).eq(&theirs));
        }
    }
    Ok(())
}

#[test]
fn runs_that_touch_are_joined() -> Result<()> {
    let dir = tempfile::tempdir().unwrap();
    let db = Db::open(&dir)?;
    let header = [0x3b, 0x30, 0, 0, 1, 0, 0, 3, 0];
    let runs = |second: u8| [&header[..], &[2, 0, 5, 0, 1, 0, second, 0, 1, 0]].concat();
    load(&db, Format::Roaring32, &runs(7))?;
    assert_eq!(offsets(&db)?, [5, 6, 7, 8]);
    assert!(load(&db, Format::Roaring32, &runs(6)).is_err());
    Ok(())
}
