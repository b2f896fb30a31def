use std::collections::BTreeSet;

use super::*;
use crate::{DirFile, Error, Lock};

fn durable_file(disk: &SimDisk, name: &str, bytes: &[u8]) -> DirFile {
    let file = disk.dir("/").open(name, Access::Create).unwrap();
    file.write_at(0, bytes).unwrap();
    file.sync().unwrap();
    disk.dir("/").sync().unwrap();
    file
}

fn read(disk: &SimDisk, name: &str) -> Option<Vec<u8>> {
    let file = disk.dir("/").open(name, Access::Read).ok()?;
    let mut bytes = vec![0; file.size().unwrap() as usize];
    file.read_at(0, &mut bytes).unwrap();
    Some(bytes)
}

fn outcomes<T: Ord>(disk: &SimDisk, look: impl Fn(&SimDisk) -> T) -> BTreeSet<T> {
    (0..500)
        .map(|seed| look(&disk.after_power_loss(seed)))
        .collect()
}

#[test]
fn a_write_is_kept_dropped_or_torn_by_sector_and_spares_its_neighbours() {
    let disk = SimDisk::new();
    durable_file(&disk, "a", &[1; 2048])
        .write_at(500, &[2; 600])
        .unwrap();
    let seen = outcomes(&disk, |disk| {
        let bytes = read(disk, "a").unwrap();
        assert!(bytes[..500].iter().chain(&bytes[1100..]).all(|b| *b == 1));
        [500..512, 512..1024, 1024..1100].map(|sector| {
            assert!(
                bytes[sector.clone()]
                    .iter()
                    .all(|b| *b == bytes[sector.start])
            );
            bytes[sector.start]
        })
    });
    assert_eq!(seen.len(), 8);
}

#[test]
fn writes_and_lengths_survive_independently() {
    let disk = SimDisk::new();
    let file = durable_file(&disk, "a", b"old");
    file.resize(0).unwrap();
    file.write_at(0, b"n").unwrap();
    let seen = outcomes(&disk, |disk| read(disk, "a").unwrap());
    for bytes in ["old", "", "n", "nld", "\0"] {
        assert!(seen.contains(bytes.as_bytes()), "{bytes:?}");
    }
}

#[test]
fn a_rename_is_atomic_and_needs_a_directory_sync() {
    let disk = SimDisk::new();
    durable_file(&disk, "a", b"1");
    durable_file(&disk, "b", b"2");
    disk.rename("a".as_ref(), "b".as_ref()).unwrap();
    let look = |disk: &SimDisk| (read(disk, "a"), read(disk, "b").unwrap());
    let (before, after) = ((Some(b"1".into()), b"2".into()), (None, b"1".into()));
    assert_eq!(outcomes(&disk, look), [before, after.clone()].into());
    disk.dir("/").sync().unwrap();
    assert_eq!(outcomes(&disk, look), [after].into());
}

#[test]
fn a_kill_leaves_unsynced_data_readable_and_at_risk() {
    let disk = SimDisk::new();
    durable_file(&disk, "a", b"1").write_at(0, b"2").unwrap();
    let killed = disk.after_kill();
    assert_eq!(read(&killed, "a").unwrap(), b"2");
    assert_eq!(read(&killed.after_power_loss(0), "a").unwrap(), b"1");
}

#[test]
fn a_failed_sync_drops_data_that_stays_readable() {
    let disk = SimDisk::new();
    let file = durable_file(&disk, "a", b"1");
    let lost = (0..20).filter(|byte| {
        file.write_at(0, &[*byte]).unwrap();
        disk.intercept(|_, _| Some(Fault::Io));
        assert!(file.sync().is_err());
        disk.stop_intercepting();
        file.sync().unwrap();
        assert_eq!(read(&disk, "a").unwrap(), [*byte]);
        read(&disk.after_power_loss(0), "a").unwrap() != [*byte]
    });
    assert!(lost.count() >= 2);
}

#[test]
fn a_full_disk_has_room_again_once_a_removed_file_is_closed() {
    let disk = SimDisk::new();
    disk.set_capacity(Some(8192));
    let (a, b) = (
        durable_file(&disk, "a", b"1"),
        durable_file(&disk, "b", b""),
    );
    disk.dir("/").remove("a").unwrap();
    let Err(Error::Io { cause, .. }) = b.write_at(0, &[7; 5000]) else {
        panic!("the write should not fit");
    };
    assert_eq!(cause.kind(), io::ErrorKind::StorageFull);
    assert_eq!(b.size().unwrap(), 4096);
    drop(a);
    b.write_at(0, &[7; 5000]).unwrap();
}

#[test]
fn locks_exclude_until_their_handle_is_dropped() {
    let disk = SimDisk::new();
    let [a, b] = [(); 2].map(|()| durable_file(&disk, "a", b""));
    assert!(a.try_lock(Lock::Shared).unwrap() && b.try_lock(Lock::Shared).unwrap());
    assert!(!b.try_lock(Lock::Exclusive).unwrap());
    drop(a);
    assert!(b.try_lock(Lock::Exclusive).unwrap());
    assert!(
        !durable_file(&disk, "a", b"")
            .try_lock(Lock::Shared)
            .unwrap()
    );
}
