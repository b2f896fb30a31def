//! A database in memory, and giving memory back.

use bitshelf::{Db, Error, Options, Result};

use crate::crash::scenarios::noise;
use crate::support::{Rig, verify};

#[test]
fn a_database_in_memory_holds_what_one_on_disk_does() -> Result<()> {
    // The budget is so small that transactions are staged, and reads go to the stored form.
    let db = Options::new().cache_size(256 << 10).open_in_memory()?;
    let (bytes, other) = (noise(2 << 20), Db::open_in_memory()?);
    let ones = bytes.iter().map(|byte| u64::from(byte.count_ones())).sum();
    for key in ["kept", "deleted"] {
        db.transaction(|tx| tx.write_bytes(key, 0, &bytes))?;
    }
    let snapshot = db.snapshot()?;
    db.delete("deleted")?;
    db.purge()?;
    db.compact(|_| {})?;
    verify(&db)?;
    assert!(db.stats()?.page_file_bytes < 3 << 20);
    assert_eq!(snapshot.iter("deleted")?.count() as u64, ones);
    assert_eq!((db.count("kept")?, other.count("kept")?), (ones, 0));

    let dir = tempfile::tempdir().unwrap();
    db.backup(&dir)?;
    db.close()?;
    assert_eq!(Db::open(&dir)?.count("kept")?, ones);
    assert!(!std::path::Path::new(":memory:").exists());
    let read_only = Options::new().read_only(true).open_in_memory();
    assert!(matches!(read_only, Err(Error::Invalid { .. })));
    Ok(())
}

#[test]
fn releasing_memory_leaves_nothing_cached_or_unwritten() -> Result<()> {
    let rig = Rig::default();
    let db = rig.open()?;
    db.transaction(|tx| tx.write_bytes("large", 0, &noise(2 << 20)))?;
    let (count, reader) = (db.count("large")?, rig.open_read_only()?);
    for db in [db, reader] {
        assert_eq!(db.snapshot()?.iter("large")?.count() as u64, count);
        let held = || db.stats().map(|it| it.cache_bytes + it.unwritten_bytes);
        assert!(held()? > 1 << 20);
        db.release_memory()?;
        assert_eq!(held()?, 0);
        assert_eq!(db.snapshot()?.iter("large")?.count() as u64, count);
    }
    Ok(())
}
