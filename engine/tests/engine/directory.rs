//! What opening does with a directory that it should not take over.

use std::time::Duration;

use bitshelf::{Error, Result};

use crate::support::Rig;

#[test]
fn a_foreign_directory_is_refused_and_left_alone() -> Result<()> {
    for name in ["notes.txt", "pages.redb", "log.000000000001", "FORMAT"] {
        let rig = Rig::default();
        rig.disk.dir(rig.path).create()?;
        rig.put_file(name, Some(b"someone else's"));
        let before = rig.files();
        for error in [rig.open().unwrap_err(), rig.open_read_only().unwrap_err()] {
            assert!(
                matches!(error, Error::NotADatabase { .. } | Error::Damaged { .. }),
                "{error}"
            );
        }
        assert!(
            Rig {
                path: "/other",
                ..rig.clone()
            }
            .open()?
            .backup(rig.path)
            .is_err()
        );
        assert_eq!(rig.files(), before);
    }
    Ok(())
}

#[test]
fn a_newer_format_is_refused_by_name_and_left_alone() -> Result<()> {
    let rig = Rig::default();
    rig.open()?.close()?;
    rig.put_file("FORMAT", Some(b"bitshelf format 27\n"));
    let before = rig.files();
    for error in [rig.open().unwrap_err(), rig.open_read_only().unwrap_err()] {
        assert!(
            matches!(error, Error::NewerFormat { found: 27, .. }),
            "{error}"
        );
    }
    assert_eq!(rig.files(), before);
    Ok(())
}

#[test]
fn only_a_writer_that_may_create_creates() {
    let rig = Rig::default();
    for outcome in [
        rig.open_read_only(),
        rig.options().create(false).open(rig.path),
    ] {
        assert!(matches!(outcome, Err(Error::NotFound { .. })));
    }
    assert!(rig.disk.dir("/").list().unwrap().is_empty());
}

#[test]
fn a_backup_does_not_overwrite_a_database() -> Result<()> {
    let rig = Rig::default();
    let db = rig.open()?;
    rig.options().open("/other")?.close()?;
    for to in ["/other", rig.path] {
        assert!(matches!(db.backup(to), Err(Error::NotADatabase { .. })));
    }
    Ok(())
}

#[test]
fn a_second_writer_waits_for_an_exclusive_one_to_close() -> Result<()> {
    let rig = Rig::default();
    let exclusive = rig.options().exclusive(true).lock_timeout(Duration::ZERO);
    let ordinary = rig.open()?;
    assert!(matches!(
        exclusive.open(rig.path),
        Err(Error::Locked { .. })
    ));
    drop(ordinary);
    let first = exclusive.open(rig.path)?;
    let impatient = rig.options().lock_timeout(Duration::ZERO).open(rig.path);
    assert!(matches!(impatient, Err(Error::Locked { .. })));
    std::thread::scope(|scope| {
        let second = scope.spawn(|| {
            rig.options()
                .lock_timeout(Duration::MAX)
                .open(rig.path)?
                .count("a")
        });
        first.set("a", 1)?;
        first.close()?;
        second.join().unwrap().map(|count| assert_eq!(count, 1))
    })
}

#[test]
fn writers_that_race_to_create_make_one_database() -> Result<()> {
    for _ in 0..10 {
        let dir = tempfile::tempdir().unwrap();
        let (path, options) = (
            dir.path().join("db"),
            bitshelf::Options::new().lock_timeout(Duration::MAX),
        );
        std::thread::scope(|scope| {
            for offset in 0..4 {
                let (path, options) = (&path, &options);
                scope.spawn(move || options.open(path).unwrap().set("a", offset).unwrap());
            }
        });
        assert_eq!(options.open(path)?.count("a")?, 4);
    }
    Ok(())
}

#[test]
fn read_only_media_can_be_read() -> Result<()> {
    let rig = Rig::default();
    rig.open()?
        .transaction(|tx| tx.set_range("a", 0..100_000))?;
    rig.disk.set_read_only(true);
    let db = rig.open_read_only()?;
    assert_eq!(db.count("a")?, 100_000);
    assert!(matches!(db.set("a", 1), Err(Error::ReadOnly)));
    assert!(matches!(rig.open(), Err(Error::Io { .. })));
    crate::support::verify(&db)
}

#[test]
fn a_closed_database_says_so() -> Result<()> {
    let db = Rig::default().open()?;
    db.clone().close()?;
    assert!(matches!(db.count("a"), Err(Error::Closed)));
    assert!(matches!(db.set("a", 1), Err(Error::Closed)));
    Ok(())
}
