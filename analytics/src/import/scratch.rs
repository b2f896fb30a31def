//! Where an import puts what its memory has no room for.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use bitshelf::Db;
use parking_lot::Mutex;

use crate::{Error, Result};

/// A file without a name that is made on first use. Nothing in it has to
/// survive a crash, so it is never synced, and it leaves no holes in the database's own file.
pub(super) struct Scratch {
    folder: PathBuf,
    file: Option<Mutex<File>>,
    length: u64,
}

/// The database's own folder, unless it lies in memory or on a file system of the caller's own.
pub(super) fn folder_for(db: &Db) -> PathBuf {
    match !db.is_in_memory() && db.path().is_dir() {
        true => db.path().to_owned(),
        false => std::env::temp_dir(),
    }
}

impl Scratch {
    pub fn new(folder: &Path) -> Scratch {
        Scratch {
            folder: folder.to_owned(),
            file: None,
            length: 0,
        }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Where the next bytes will start.
    pub fn end(&self) -> u64 {
        self.length
    }

    /// Adds what `write` writes at the end.
    pub fn append(&mut self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let append = || {
            let file = match &mut self.file {
                Some(file) => file,
                None => self
                    .file
                    .insert(tempfile::tempfile_in(&self.folder)?.into()),
            };
            let mut out = BufWriter::with_capacity(256 << 10, file.get_mut());
            out.seek(SeekFrom::Start(self.length))?;
            write(&mut out)?;
            out.flush()?;
            out.stream_position()
        };
        self.length = append().map_err(Error::Scratch)?;
        Ok(())
    }

    /// Fills `bytes` with those from `start` on.
    pub fn read(&self, start: u64, bytes: &mut [u8]) -> Result<()> {
        let mut file = self.file.as_ref().expect("the bytes were appended").lock();
        let read = file
            .seek(SeekFrom::Start(start))
            .and_then(|_| file.read_exact(bytes));
        read.map_err(Error::Scratch)
    }
}
