//! The database's directory: recognising it, creating it, and its format.

use bitshelf_wal::{Access, Dir, DirFile, Log};

use super::turn::{BOARD_FILE, SYNCING_LOCK, TURN_LOCK};
use crate::base::clock::Clock;
use crate::blobs::{PageFile, PageWriter, RESERVE_FILE, UNFINISHED_PAGE_FILE, is_page_file};
use crate::catalog::{CheckpointWriter, Notes};
use crate::{Error, Options, Result};

pub const FORMAT_VERSION: u32 = 4;
const FORMAT_PREFIX: &str = "bitshelf format ";
const FORMAT_FILE: &str = "FORMAT";
/// The first file of a new database. Renaming it is the last step of creation.
const UNFINISHED_FORMAT_FILE: &str = "FORMAT.new";
/// Keeps half a backup from passing for a database.
const UNFINISHED_COPY: &str = "UNFINISHED-COPY";
/// Writers hold it shared, or exclusively if they are alone.
pub const WRITER_LOCK: &str = "writer.lock";

/// Checks that `dir` holds a database that this version can read, and returns its format.
pub fn require(dir: &Dir) -> Result<u32> {
    inspect(dir)?.ok_or_else(|| Error::NotFound {
        path: dir.path().to_owned(),
    })
}

/// Checks that a database can be created in `dir`.
pub fn require_vacant(dir: &Dir) -> Result<()> {
    inspect(dir)?.map_or(Ok(()), |_| {
        Err(unusable(dir, "it already holds a database"))
    })
}

/// The same directory, in which new files take the owner and permissions of the database's own.
pub fn with_permissions(dir: &Dir) -> Result<Dir> {
    Ok(dir.creating_like(&dir.open(FORMAT_FILE, Access::Read)?))
}

/// Keeps versions that know only an older format away, before anything is written in the new one.
/// Nothing else changes: the new format only adds to the old.
/// A writer that has died may have left the line unsynced, so `after_crash` it is written in any case.
pub fn upgrade(dir: &Dir, after_crash: bool) -> Result<()> {
    if read_format(dir)? < FORMAT_VERSION || after_crash {
        write_format(&dir.open(FORMAT_FILE, Access::Write)?)?;
    }
    Ok(())
}

/// Creates a database that nothing opens until [`finish_copy`].
pub fn create_for_copy(dir: &Dir, options: &Options) -> Result<()> {
    require_vacant(dir)?;
    dir.open(UNFINISHED_COPY, Access::Create)?;
    dir.sync()?;
    create(dir, options)
}

pub fn is_unfinished_copy(dir: &Dir) -> Result<bool> {
    has_file(dir, UNFINISHED_COPY)
}

/// Like [`create_for_copy`], but keeps a database that is there, finished or not.
pub fn ensure_copy(dir: &Dir, options: &Options) -> Result<()> {
    match (has_file(dir, FORMAT_FILE)?, is_unfinished_copy(dir)?) {
        (true, _) => Ok(()),
        (false, true) => create(dir, options),
        (false, false) => create_for_copy(dir, options),
    }
}

fn has_file(dir: &Dir, name: &str) -> Result<bool> {
    match dir.list() {
        Err(error) if error.is_not_found() => Ok(false),
        names => Ok(names?.iter().any(|found| found == name)),
    }
}

pub fn finish_copy(dir: &Dir) -> Result<()> {
    dir.remove(UNFINISHED_COPY)?;
    Ok(dir.sync()?)
}

pub fn unusable(dir: &Dir, reason: impl Into<String>) -> Error {
    Error::NotADatabase {
        path: dir.path().to_owned(),
        reason: reason.into(),
    }
}

/// Whether a directory with this name in it still counts as empty. Locks can outlive a creation
/// that a power cut has undone.
fn is_harmless(name: &str) -> bool {
    let own = [
        WRITER_LOCK,
        TURN_LOCK,
        SYNCING_LOCK,
        BOARD_FILE,
        RESERVE_FILE,
    ];
    // Format 1 had the first of these.
    own.contains(&name) || ["recovery.lock", "lost+found", ".DS_Store"].contains(&name)
}

fn is_data_file(name: &str) -> bool {
    is_page_file(name) || name == UNFINISHED_PAGE_FILE || bitshelf_wal::is_log_file(name)
}

/// Whether `dir` has other data files than one page file and one segment of the log.
pub fn has_leftovers(dir: &Dir) -> Result<bool> {
    Ok(dir.list()?.iter().filter(|name| is_data_file(name)).count() > 2)
}

/// The format of the database in `dir`, or nothing if one can be created there.
pub fn inspect(dir: &Dir) -> Result<Option<u32>> {
    let names = match dir.list() {
        Err(error) if error.is_not_found() => return Ok(None),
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
        return read_format(dir).map(Some);
    }
    let is_leftover = |name: &str| {
        has(UNFINISHED_FORMAT_FILE) && (name == UNFINISHED_FORMAT_FILE || is_data_file(name))
    };
    match names
        .iter()
        .find(|name| !is_harmless(name) && !is_leftover(name))
    {
        None => Ok(None),
        // A listing made during the last step of creation can miss both names.
        Some(_) if dir.open(FORMAT_FILE, Access::Read).is_ok() => read_format(dir).map(Some),
        Some(name) if names.iter().any(|name| is_page_file(name)) && is_data_file(name) => Err(
            Error::damaged(dir.path().join(FORMAT_FILE), "the file is missing"),
        ),
        Some(name) => Err(unusable(
            dir,
            format!("it is not a bitshelf database, and holds {name:?}"),
        )),
    }
}

pub fn read_format(dir: &Dir) -> Result<u32> {
    let file = dir.open(FORMAT_FILE, Access::Read)?;
    let mut text = vec![0; file.size()?.min(64) as usize];
    file.read_at(0, &mut text)?;
    let text = String::from_utf8_lossy(&text);
    match text
        .strip_prefix(FORMAT_PREFIX)
        .and_then(|number| number.trim_end().parse().ok())
    {
        Some(found @ 1..=FORMAT_VERSION) => Ok(found),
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

/// The line fits one sector, so a crash leaves the old line or the new.
fn write_format(file: &DirFile) -> Result<()> {
    file.write_at(0, format!("{FORMAT_PREFIX}{FORMAT_VERSION}\n").as_bytes())?;
    Ok(file.sync()?)
}

/// The caller holds the writers' lock exclusively.
pub fn create(dir: &Dir, options: &Options) -> Result<()> {
    write_format(&dir.open(UNFINISHED_FORMAT_FILE, Access::Create)?)?;
    dir.sync()?;

    let database_id = options.unique_number();
    let log_position = Log::create(dir, database_id)?;
    let notes = Notes {
        clock: Clock::starting_at(options.now()),
        ..Notes::default()
    };
    let pages = PageWriter::open(&PageFile::first(dir)?, true)?;
    CheckpointWriter::initialize(&pages, database_id, log_position, notes)?;
    pages.close()?;
    dir.sync()?;
    Ok(dir.rename(UNFINISHED_FORMAT_FILE, FORMAT_FILE)?)
}
