//! The log on real files: round trips, recycling, and the verdicts of recovery.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use bitshelf_wal::{Contents, Dir, Error, Log, OsFileSystem, Position};

const ID: u64 = 42;

struct Fixture {
    _folder: tempfile::TempDir,
    dir: Dir,
    start: Position,
}

impl Fixture {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let dir = Dir::new(Arc::new(OsFileSystem), folder.path());
        let start = Log::create(&dir, ID).unwrap();
        Self {
            _folder: folder,
            dir,
            start,
        }
    }

    fn read(&self) -> Contents {
        Contents::read(&self.dir, ID, self.start)
    }

    fn resume(&self) -> Log {
        Log::resume(&self.dir, ID, &self.read()).unwrap()
    }

    fn payloads(&self) -> Vec<Vec<u8>> {
        let contents = self.read();
        assert!(contents.fault.is_none(), "{:?}", contents.fault);
        contents.records.into_iter().map(|r| r.payload).collect()
    }

    fn is_damaged(&self) -> bool {
        matches!(self.read().fault, Some(Error::Damaged { .. }))
    }

    fn segment(&self, number: u64) -> PathBuf {
        self.dir.path().join(format!("log.{number:012}"))
    }

    fn flip(&self, at: Position) {
        let path = self.segment(at.segment);
        let mut bytes = fs::read(&path).unwrap();
        bytes[at.offset as usize] ^= 1;
        fs::write(path, bytes).unwrap();
    }
}

#[test]
fn records_of_every_size_come_back() {
    let fixture = Fixture::new();
    let log = fixture.resume();
    let sizes = [0, 1, 7, 8, 16_000, 300, 70_000, 5 << 20, 9];
    let records: Vec<_> = sizes.iter().map(|&n| vec![n as u8; n]).collect();
    for record in &records {
        log.append(record).unwrap();
    }
    log.sync(log.end()).unwrap();
    assert_eq!(fixture.payloads(), records);
}

#[test]
fn threads_keep_every_record() {
    let fixture = Fixture::new();
    let log = &fixture.resume();
    std::thread::scope(|scope| {
        for thread in 0..8 {
            scope.spawn(move || {
                for round in 0..50 {
                    let end = log.append(&[thread, round].repeat(200)).unwrap();
                    log.sync(end).unwrap();
                }
            });
        }
    });
    let mut found: Vec<_> = fixture.payloads().iter().map(|p| (p[0], p[1])).collect();
    found.sort_unstable();
    let expected: Vec<_> = (0..8).flat_map(|t| (0..50).map(move |r| (t, r))).collect();
    assert_eq!(found, expected);
}

#[test]
fn recycled_segments_bring_nothing_back() {
    let mut fixture = Fixture::new();
    let log = fixture.resume();
    for round in 0..40 {
        fixture.start = log.append(&vec![round; 1 << 20]).unwrap();
        log.sync(fixture.start).unwrap();
        log.release(fixture.start).unwrap();
        assert!(fixture.payloads().is_empty());
    }
    assert!(log.size() <= 12 << 20);
}

#[test]
fn any_flip_in_a_synced_record_is_damage() {
    let fixture = Fixture::new();
    let log = fixture.resume();
    log.append(b"12345678").unwrap();
    let end = log.append(b"the last").unwrap();
    log.sync(end).unwrap();
    for offset in 0..end.offset {
        let at = Position { offset, ..end };
        fixture.flip(at);
        assert!(fixture.is_damaged(), "byte {offset}");
        fixture.flip(at);
    }
}

#[test]
fn a_torn_record_ends_the_log_and_its_followers_stay_dead() {
    let fixture = Fixture::new();
    let log = fixture.resume();
    let kept = log.append(b"kept").unwrap();
    log.sync(kept).unwrap();
    log.append(b"torn").unwrap();
    log.write(log.append(b"landed early").unwrap()).unwrap();
    fixture.flip(kept);
    assert_eq!(fixture.payloads(), [b"kept"]);

    let log = fixture.resume();
    log.write(log.append(b"next").unwrap()).unwrap();
    assert_eq!(fixture.payloads(), [b"kept", b"next"]);
}

#[test]
fn a_cut_or_missing_last_segment_is_damage() {
    let fixture = Fixture::new();
    let log = fixture.resume();
    let end = log.append(&[1; 20_000]).unwrap();
    log.sync(end).unwrap();
    let path = fixture.segment(end.segment);
    let bytes = fs::read(&path).unwrap();
    fs::write(&path, &bytes[..bytes.len() / 2]).unwrap();
    assert!(fixture.is_damaged());
    fs::remove_file(&path).unwrap();
    assert!(fixture.is_damaged());
}
