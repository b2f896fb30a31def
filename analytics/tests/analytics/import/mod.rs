//! Import: its formats, the files that go wrong, vendors' exports and who is who.

#[cfg(feature = "parquet")]
mod arrow_files;
mod basics;
mod formats;
mod identity;
mod inputs;
mod layouts;
mod loads;
mod money;
#[cfg(feature = "parquet")]
mod parquet_files;
mod rows;
mod take_back;
mod times;
mod vendor_identity;
mod vendors;
mod web_logs;
#[cfg(feature = "xlsx")]
mod workbooks;

use bitshelf_analytics::{Import, ImportSummary, Result, Setting};

use crate::shelf::Shelf;

/// The default options, as `change` leaves them.
fn with(change: impl FnOnce(&mut Import)) -> Import {
    let mut import = Import::default();
    change(&mut import);
    import
}

fn some(text: &str) -> Option<String> {
    Some(text.to_owned())
}

/// Imports a log into a new database, and returns its keys.
#[track_caller]
fn contents(import: &Import, log: impl AsRef<[u8]>) -> Vec<String> {
    let shelf = Shelf::new();
    shelf.import(import, log).unwrap();
    shelf.contents()
}

impl Shelf {
    fn users(&self, event: &str) -> u64 {
        self.report(|reports| reports.distinct_users(event).unwrap())
    }

    #[track_caller]
    fn load(&self, log: impl AsRef<[u8]>) -> ImportSummary {
        self.import(&Import::default(), log).unwrap()
    }
}

/// Checks that an error names these causes and points to this setting, but to no flag.
#[track_caller]
fn assert_asks<T>(result: Result<T>, setting: Setting, causes: &[&str]) {
    let error = result.err().expect("it should fail");
    let message = error.to_string();
    assert_eq!(error.setting(), Some(setting), "{message}");
    assert!(!message.contains("--"), "{message}");
    for cause in causes {
        assert!(message.contains(cause), "{message}");
    }
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut encoder, bytes).unwrap();
    encoder.finish().unwrap()
}

fn zip(members: &[(impl AsRef<str>, impl AsRef<[u8]>)]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, bytes) in members {
        let options = zip::write::SimpleFileOptions::default();
        archive.start_file(name.as_ref(), options).unwrap();
        std::io::Write::write_all(&mut archive, bytes.as_ref()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}
