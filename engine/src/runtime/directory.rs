//! The database's directory: recognising it, creating it, and its locks.

use std::time::{Duration, Instant};

use bitshelf_wal::{Access, Dir, DirFile, Lock, Log};

use crate::blobs::{PAGE_FILE, PageFile, UNFINISHED_PAGE_FILE};
use crate::catalog::CheckpointWriter;
use crate::{Error, Options, Result};

pub const FORMAT_VERSION: u32 = 1;

const FORMAT_PREFIX: &str = "bitshelf format ";
const FORMAT_FILE: &str = "FORMAT";
/// The first file of a new database. Renaming it is the last step of creation.
const UNFINISHED_FORMAT_FILE: &str = "FORMAT.new";
/// Keeps half a backup from passing for a database.
const UNFINISHED_COPY: &str = "UNFINISHED-COPY";
const WRITER_LOCK: &str = "writer.lock";
/// Held exclusively while a writer recovers the page file, and shared by readers while they open it.
pub const RECOVERY_LOCK: &str = "recovery.lock";
/// Held by a writer that acknowledges a commit only once it is synced. Readers then leave out the
/// commits that are not.
pub const SYNCING_LOCK: &str = "syncing.lock";
/// Names that do not make a directory occupied.
const HARMLESS: [&str; 5] = [
    WRITER_LOCK,
    RECOVERY_LOCK,
    SYNCING_LOCK,
    "lost+found",
    ".DS_Store",
];

#[derive(PartialEq)]
enum Found {
    Nothing,
    Database,
}

/// Checks that `dir` holds a database that this version can read.
pub fn require(dir: &Dir) -> Result<()> {
    match inspect(dir)? {
        Found::Database => Ok(()),
        Found::Nothing => Err(Error::NotFound {
            path: dir.path().to_owned(),
        }),
    }
}

/// Takes the writer lock, and creates the database if there is none.
pub fn claim(dir: &Dir, options: &Options) -> Result<DirFile> {
    if !options.create {
        require(dir)?;
    } else if inspect(dir)? == Found::Nothing {
        dir.create()?;
    }
    let lock = lock_writer(dir, options)?;
    // Another process may have created it while this one waited.
    if inspect(dir)? == Found::Nothing {
        create(dir)?;
    }
    Ok(lock)
}

/// Creates a database that nothing opens until [`finish_copy`].
pub fn claim_for_copy(dir: &Dir, options: &Options) -> Result<DirFile> {
    let vacant = || match inspect(dir)? {
        Found::Nothing => Ok(()),
        Found::Database => Err(unusable(dir, "it already holds a database")),
    };
    vacant()?;
    dir.create()?;
    let lock = lock_writer(dir, options)?;
    vacant()?;
    dir.open(UNFINISHED_COPY, Access::Create)?;
    dir.sync()?;
    create(dir).map(|()| lock)
}

pub fn finish_copy(dir: &Dir) -> Result<()> {
    dir.remove(UNFINISHED_COPY)?;
    Ok(dir.sync()?)
}

pub fn open_page_file(dir: &Dir, access: Access) -> Result<DirFile> {
    let damaged = |detail| Err(Error::damaged(dir.path().join(PAGE_FILE), detail));
    match dir.open(PAGE_FILE, access) {
        Err(error) if error.is_not_found() => damaged("the file is missing"),
        // redb would take an empty file for a new database.
        Ok(file) if file.size()? == 0 => damaged("the file is empty"),
        other => Ok(other?),
    }
}

/// Whether the lock could be had within `patience`.
pub fn wait_for_lock(file: &DirFile, lock: Lock, patience: Duration) -> Result<bool> {
    let start = Instant::now();
    while !file.try_lock(lock)? {
        if start.elapsed() >= patience {
            return Ok(false);
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    Ok(true)
}

fn lock_writer(dir: &Dir, options: &Options) -> Result<DirFile> {
    let file = dir.open(WRITER_LOCK, Access::Create)?;
    let locked = wait_for_lock(&file, Lock::Exclusive, options.lock_timeout)?;
    locked.then_some(file).ok_or_else(|| Error::Locked {
        path: dir.path().to_owned(),
    })
}

fn unusable(dir: &Dir, reason: impl Into<String>) -> Error {
    Error::NotADatabase {
        path: dir.path().to_owned(),
        reason: reason.into(),
    }
}

fn is_data_file(name: &str) -> bool {
    [PAGE_FILE, UNFINISHED_PAGE_FILE].contains(&name) || bitshelf_wal::is_log_file(name)
}

fn inspect(dir: &Dir) -> Result<Found> {
    let names = match dir.list() {
        Err(error) if error.is_not_found() => return Ok(Found::Nothing),
        other => other?,
    };
    let has = |wanted: &str| names.iter().any(|name| name == wanted);
    if has(UNFINISHED_COPY) {
        return Err(unusable(
            dir,
            "it holds a backup or salvage that has not finished",
        ));
    }
    if has(FORMAT_FILE) {
        return check_format(dir).map(|()| Found::Database);
    }
    let is_leftover = |name: &str| {
        has(UNFINISHED_FORMAT_FILE) && (name == UNFINISHED_FORMAT_FILE || is_data_file(name))
    };
    match names
        .iter()
        .find(|name| !HARMLESS.contains(&name.as_str()) && !is_leftover(name))
    {
        None => Ok(Found::Nothing),
        // A listing made during the last step of creation can miss both names.
        Some(_) if dir.open(FORMAT_FILE, Access::Read).is_ok() => {
            check_format(dir).map(|()| Found::Database)
        }
        Some(name) if is_data_file(name) && has(PAGE_FILE) => Err(Error::damaged(
            dir.path().join(FORMAT_FILE),
            "the file is missing",
        )),
        Some(name) => Err(unusable(
            dir,
            format!("it is not a bitshelf database, and holds {name:?}"),
        )),
    }
}

fn check_format(dir: &Dir) -> Result<()> {
    let file = dir.open(FORMAT_FILE, Access::Read)?;
    let mut text = vec![0; file.size()?.min(64) as usize];
    file.read_at(0, &mut text)?;
    let text = String::from_utf8_lossy(&text);
    match text
        .strip_prefix(FORMAT_PREFIX)
        .and_then(|number| number.trim_end().parse().ok())
    {
        Some(FORMAT_VERSION) => Ok(()),
        Some(found) if found > FORMAT_VERSION => Err(Error::NewerFormat {
            path: dir.path().to_owned(),
            found,
            supported: FORMAT_VERSION,
        }),
        _ => Err(unusable(
            dir,
            format!("its {FORMAT_FILE} file does not name a bitshelf format"),
        )),
    }
}

fn create(dir: &Dir) -> Result<()> {
    let format = dir.open(UNFINISHED_FORMAT_FILE, Access::Create)?;
    format.write_at(0, format!("{FORMAT_PREFIX}{FORMAT_VERSION}\n").as_bytes())?;
    format.sync()?;
    dir.sync()?;

    let database_id = fastrand::u64(..);
    let log_position = Log::create(dir, database_id)?;
    let pages = PageFile::writable(&dir.open_empty(PAGE_FILE)?)?;
    CheckpointWriter::initialize(&pages, database_id, log_position)?;
    pages.close()?;
    dir.open(RECOVERY_LOCK, Access::Create)?;
    dir.sync()?;
    Ok(dir.rename(UNFINISHED_FORMAT_FILE, FORMAT_FILE)?)
}
