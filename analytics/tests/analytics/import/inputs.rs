//! Folders, archives, compressions, limits, and stopping.

use std::fs;
use std::io::Read;

use bitshelf::Cancel;
use bitshelf_analytics::{Error, Import, Input};

use super::{contents, gzip, with, zip};
use crate::shelf::{Shelf, assert_fails};

const LOG: &str = "user,day,event\na,2025-01-01,e\n";

#[test]
fn folders_and_archives_give_their_files_columns() {
    let members = [
        (
            "event=log%20in/country=DE/1.csv",
            b"user,ts,type\na,2025-01-01,web".to_vec(),
        ),
        (
            "event=pay/day=2025-01-02/country=AT/1.csv.gz",
            gzip(b"user\nb\nc"),
        ),
        (
            "event=pay/country=__HIVE_DEFAULT_PARTITION__/1.json",
            br#"{"user":"d","ts":20250102}"#.to_vec(),
        ),
        ("event=pay/empty.csv", Vec::new()),
        ("_SUCCESS", b"done".to_vec()),
        ("__MACOSX/event=pay/1.csv", vec![0, 5, 22]),
        ("event=pay/.1.csv.crc", vec![1, 2]),
    ];
    let expected = [
        "country:AT=b,c",
        "country:DE=a",
        "log in:2025-01-01=a",
        "pay:2025-01-02=b,c,d",
    ];
    let import = with(|it| it.segments = vec!["country".into()]);
    assert_eq!(contents(&import, zip(&members)), expected);

    let (shelf, folder) = (Shelf::new(), tempfile::tempdir().unwrap());
    let run = || import.run(&shelf.db, [Input::file(folder.path())], |_| {});
    assert_fails(run(), &["no files"]);
    for (name, bytes) in &members {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    assert_eq!(run().unwrap().files.len(), 3);
    assert_eq!(shelf.contents(), expected);
}

#[test]
fn a_manifest_is_passed_over_but_a_log_of_that_name_is_not() {
    let row = r#"{"user":"b","day":"2025-01-01","event":"e"}"#;
    let export = zip(&[
        (
            "2025-01-01-2025-01-02_manifest.json",
            r#"{"files": ["1.csv"]}"#,
        ),
        ("1.csv", &format!("ORCID,{}", LOG.replace("\na", "\n0,a"))),
        ("manifest.json", row),
    ]);
    assert_eq!(contents(&Import::default(), export), ["e:2025-01-01=a,b"]);
}

#[test]
fn compressions_are_read_or_named() {
    let skippable = [
        &b"\x50\x2a\x4d\x18\x04\0\0\0size"[..],
        &zstd::encode_all(LOG.as_bytes(), 1).unwrap(),
    ];
    let nested = zip(&[("inner.zip", zip(&[("log", LOG)]))]);
    for log in [skippable.concat(), nested] {
        assert_eq!(contents(&Import::default(), log), ["e:2025-01-01=a"]);
    }
    let archive = zip(&[("a.csv", LOG), ("b.csv", "user,day,event\nb,soon,e")]);
    for (log, cause) in [
        (&b"BZh91AY&SY\x01\x02"[..], "bzip2"),
        (b"\xfd7zXZ\0\0\x04", "xz"),
        (b"\x04\x22\x4d\x18\x64\x40", "LZ4"),
        (b"ORC\x11\0\0\n\x06", "an ORC file"),
        (b"REDIS0012\xfa\tredis-ver\x058.0.0\xfe\0", "a Redis dump"),
        (b"\x08\x01\0\x12,\x07\0", "no format"),
        (&gzip(&[&[0; 257][..], b"ustar"].concat()), "tar archive"),
        (&zip(&[("[Content_Types].xml", "")]), "spreadsheet"),
        (&archive, "log/b.csv, line 2"),
        (&archive[..archive.len() - 30], "zip archive"),
    ] {
        assert_fails(Shelf::new().import(&Import::default(), log), &[cause]);
    }
}

#[test]
fn rows_and_bitmaps_have_limits() {
    let (shelf, commas) = (Shelf::new(), ",".repeat(1 << 20));
    assert_eq!(
        shelf
            .load(format!("{LOG}{commas}\nb,2025-01-01,e{commas}"))
            .rows,
        2
    );
    assert_fails(
        shelf.import(&Import::default(), format!("{LOG}{commas}x")),
        &["1048577 cells"],
    );
    let endless = Input::reader("log", LOG.as_bytes().chain(std::io::repeat(b',')));
    assert_fails(
        Import::default().run(&shelf.db, [endless], |_| {}),
        &["line 3", "16 MiB"],
    );
    let deep = format!(
        "{{\"user\":1,\"ts\":20250101,\"event\":\"e\"}}\n{{\"a\":{}}}",
        "[".repeat(100_000)
    );
    assert_fails(shelf.import(&Import::default(), deep), &["line 2", "JSON"]);

    let rows = (0..100_001).map(|value| format!("a,2025-01-01,e,{value}\n"));
    let log = "user,day,event,value\n".to_owned() + &rows.collect::<String>();
    let small = with(|it| (it.memory, it.segments) = (8 << 20, vec!["value".into()]));
    assert_fails(Shelf::new().import(&small, log), &["bitmaps", "100,000"]);
}

/// Repeats a row for ever, and cancels after some megabytes.
struct Endless(usize, Cancel);

impl Read for Endless {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        const ROW: &[u8] = b"b,2025-01-01,e\n";
        for byte in buffer.iter_mut() {
            *byte = ROW[self.0 % ROW.len()];
            self.0 += 1;
        }
        assert!(self.0 < 8 << 20, "it went on reading");
        if self.0 > 2 << 20 {
            self.1.cancel();
        }
        Ok(buffer.len())
    }
}

#[test]
fn a_cancelled_import_stops_reading_and_changes_nothing() {
    // Parquet from a stream is copied to a file before any row is seen.
    for start in [LOG, "PAR1"] {
        let (shelf, cancel) = (Shelf::new(), Cancel::new());
        let input = Input::reader("log", start.as_bytes().chain(Endless(0, cancel.clone())));
        let result = Import::default().run(&shelf.db.cancellable(&cancel), [input], |_| {});
        assert!(matches!(
            result,
            Err(Error::Database(bitshelf::Error::Cancelled))
        ));
        assert_eq!((shelf.contents(), shelf.hidden("*")), (vec![], vec![]));
    }
}
