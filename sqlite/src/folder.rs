//! Where a table's index is kept: in a folder beside the SQLite file, or in memory.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;
use std::{fs, io};

use bitshelf::{Db, Durability, Options};
use parking_lot::Mutex;

use crate::{Error, Result};

const DEFAULT_CACHE_BYTES: u64 = 32 << 20;
/// Another process may be building the whole index.
const PATIENCE: Duration = Duration::from_secs(60);

/// The connections of a process share one handle on each folder, and so one cache.
static OPEN: Mutex<Vec<Weak<Index>>> = Mutex::new(Vec::new());

pub struct Index {
    /// Held while the database is moved, and until a snapshot of the result has been taken.
    pub db: Mutex<Db>,
    folder: Option<PathBuf>,
    /// A forked child cannot use its parent's handle.
    process: u32,
}

#[derive(PartialEq)]
pub struct Place {
    /// Missing for a database in memory, a temporary one, and a table with `folder=no`.
    file: Option<PathBuf>,
    table: String,
    cache_bytes: u64,
}

impl Place {
    /// `arguments` are those of `CREATE VIRTUAL TABLE`.
    pub fn new(mut file: Option<PathBuf>, table: &str, arguments: &[&str]) -> Result<Self> {
        let mut cache_bytes = DEFAULT_CACHE_BYTES;
        for argument in arguments {
            let (name, value) = argument.split_once('=').unwrap_or_default();
            match (name.trim(), value.trim(), value.trim().parse::<u32>()) {
                ("folder", "no", _) => file = None,
                ("cache_mib", _, Ok(mebibytes @ 1..)) => cache_bytes = u64::from(mebibytes) << 20,
                _ => {
                    return Err(Error::new(format!(
                        "a bitshelf table takes cache_mib=N and folder=no, and not {argument}; its \
                         columns are always key and member"
                    )));
                }
            }
        }
        Ok(Self {
            file,
            table: table.to_owned(),
            cache_bytes,
        })
    }

    /// `photos.db-tags.bitshelf`. Two tables that shared a folder would only be slow.
    fn folder(&self) -> Option<PathBuf> {
        let spell = |byte: u8| match byte {
            b'a'..=b'z' | b'0'..=b'9' | b'_' => char::from(byte).to_string(),
            _ => format!("%{byte:02x}"),
        };
        let table: String = self.table.to_ascii_lowercase().bytes().map(spell).collect();
        let mut path = self.file.clone()?.into_os_string();
        path.push(format!("-{table:.100}.bitshelf"));
        Some(path.into())
    }

    /// Returns the handle that the process has already, unless that is `failed`.
    pub fn open(&self, failed: Option<&Arc<Index>>) -> Result<Arc<Index>> {
        // The log restores whatever a crash takes, so nothing has to be synced.
        let options = (Options::new().cache_size(self.cache_bytes))
            .durability(Durability::ProcessCrash)
            .lock_timeout(PATIENCE);
        let mut open = OPEN.lock();
        let failed = failed.map(Arc::downgrade).unwrap_or_default();
        open.retain(|index| index.strong_count() > 0 && !index.ptr_eq(&failed));
        let (mut folder, process) = (self.folder(), std::process::id());
        let is_it =
            |it: &Arc<Index>| folder.is_some() && it.folder == folder && it.process == process;
        if let Some(index) = open.iter().filter_map(Weak::upgrade).find(is_it) {
            return Ok(index);
        }
        let on_disk = (self.file.as_ref().zip(folder.as_ref()))
            .and_then(|(file, folder)| open_folder(&options, file, folder).transpose());
        let db = match on_disk {
            Some(opened) => opened?,
            None => {
                folder = None;
                options.open_in_memory()?
            }
        };
        let db = Mutex::new(db);
        let index = Arc::new(Index {
            db,
            folder,
            process,
        });
        open.push(Arc::downgrade(&index));
        Ok(index)
    }

    /// Handles that are still open on it fail at their next write, and are then replaced.
    pub fn remove(&self) -> Result<()> {
        let Some(folder) = self.folder() else {
            return Ok(());
        };
        let is_elsewhere = |index: Arc<Index>| index.folder.as_ref() != Some(&folder);
        (OPEN.lock()).retain(|index| index.upgrade().is_some_and(is_elsewhere));
        match fs::remove_dir_all(&folder) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(Error::new(format!(
                "cannot remove {}: {error}",
                folder.display()
            ))),
            _ => Ok(()),
        }
    }
}

/// Returns nothing if the folder cannot be written, as on read-only media.
fn open_folder(options: &Options, file: &Path, folder: &Path) -> Result<Option<Db>> {
    use io::ErrorKind::{AlreadyExists, PermissionDenied, ReadOnlyFilesystem};
    let is_forbidden =
        |error: &io::Error| matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem);
    match create_like(file, folder) {
        Err(error) if is_forbidden(&error) => return Ok(None),
        Err(error) if error.kind() != AlreadyExists => {
            return Err(Error::new(format!(
                "cannot create {}: {error}",
                folder.display()
            )));
        }
        _ => {}
    }
    match options.open(folder) {
        Err(bitshelf::Error::Io { cause, .. }) if is_forbidden(&cause) => Ok(None),
        opened => Ok(Some(opened?)),
    }
}

/// The folder holds what the file does, so it lets in nobody whom the file keeps out.
#[cfg(unix)]
fn create_like(file: &Path, folder: &Path) -> io::Result<()> {
    use std::os::unix::fs::{DirBuilderExt, MetadataExt, chown};
    let model = fs::metadata(file)?;
    fs::DirBuilder::new().mode(0o700).create(folder)?;
    // Only root can give a folder away. If that fails, its group is not the file's, and gets nothing.
    if chown(folder, Some(model.uid()), Some(model.gid())).is_ok() {
        let mode = 0o700 | model.mode() & 0o066 | (model.mode() & 0o044) >> 2;
        // Some file systems have no modes.
        fs::set_permissions(folder, std::os::unix::fs::PermissionsExt::from_mode(mode)).ok();
    }
    Ok(())
}

#[cfg(not(unix))]
fn create_like(_: &Path, folder: &Path) -> io::Result<()> {
    fs::create_dir(folder)
}
