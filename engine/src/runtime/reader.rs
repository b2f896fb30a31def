//! A read-only handle. It reads the last checkpoint and replays the log in its own memory, and
//! catches up the same way for each snapshot.

use std::sync::Arc;
use std::time::Duration;

use bitshelf_wal::{Access, Contents, Dir, DirFile, Lock, Position};
use parking_lot::Mutex;

use super::directory::{self, RECOVERY_LOCK, SYNCING_LOCK, open_page_file, wait_for_lock};
use crate::apply::{Editor, Payload, check_log_continues, replay};
use crate::blobs::PageFile;
use crate::catalog::{Cache, Checkpoint, State};
use crate::{Error, Options, Result};

/// How often a fault in the log must recur, with the same checkpoint, to be believed.
const ATTEMPTS: u32 = 8;

pub struct Reader {
    /// `None` once closed.
    state: Mutex<Option<Arc<State>>>,
}

impl Reader {
    pub fn open(dir: &Dir, options: &Options) -> Result<Self> {
        directory::require(dir)?;
        Ok(Self {
            state: Mutex::new(Some(load(dir, options, None)?)),
        })
    }

    pub fn latest(&self, dir: &Dir, options: &Options) -> Result<Arc<State>> {
        let mut state = self.state.lock();
        let state = state.as_mut().ok_or(Error::Closed)?;
        let checkpoint = &state.settled.checkpoint;
        let id = checkpoint.root.database_id;
        if Contents::may_continue(dir, id, state.log_position) {
            let start = state.log_position;
            let contents = acknowledged(dir, start, || Contents::follow(dir, id, start))?;
            *state = match check_log_continues(&checkpoint, &contents) {
                Ok(()) => redo(dir, options, state.clone(), &contents)?,
                Err(_) => load(dir, options, Some(checkpoint))?,
            };
        }
        Ok(state.clone())
    }

    pub fn close(&self) -> Result<()> {
        self.state.lock().take().map_or(Ok(()), |state| {
            state.settled.checkpoint.blobs.file().close()
        })
    }
}

fn load(dir: &Dir, options: &Options, previous: Option<&Checkpoint>) -> Result<Arc<State>> {
    let (mut checkpoint, contents) = read_files(dir, options)?;
    check_log_continues(&checkpoint, &contents)?;
    if let Some(previous) = previous.filter(|previous| previous.is_ancestor_of(&checkpoint)) {
        checkpoint.cache = previous.cache.clone();
    }
    redo(dir, options, Arc::new(State::new(checkpoint)), &contents)
}

/// The last checkpoint and the log after it. If they do not fit together, the files are at fault
/// and not a live writer, which may recycle the log or be halfway through a record.
pub fn read_files(dir: &Dir, options: &Options) -> Result<(Checkpoint, Contents)> {
    let (mut attempts, mut serial) = (0, None);
    loop {
        let lock = share_recovery_lock(dir, options)?;
        let file = PageFile::read_only(&open_page_file(dir, Access::Read)?, lock)?;
        let checkpoint = Checkpoint::read(&file, Cache::new(options.cache_size))?;
        let root = &checkpoint.root;
        let start = root.log_position;
        let contents = acknowledged(dir, start, || Contents::read(dir, root.database_id, start))?;
        attempts = if serial.replace(root.serial) == Some(root.serial) {
            attempts + 1
        } else {
            1
        };
        if check_log_continues(&checkpoint, &contents).is_ok() || attempts == ATTEMPTS {
            return Ok((checkpoint, contents));
        }
        back_off(attempts);
    }
}

/// What `read` finds in the log from `start` on, without the commits that a live writer is still
/// syncing: a power cut could take those back.
fn acknowledged(dir: &Dir, start: Position, read: impl Fn() -> Contents) -> Result<Contents> {
    let is_syncing = || {
        let file = dir.open(SYNCING_LOCK, Access::Read).ok();
        file.map_or(Ok(false), |file| {
            file.try_lock(Lock::Shared).map(|free| !free)
        })
    };
    for attempt in 1..ATTEMPTS {
        let was_syncing = is_syncing()?;
        let mut contents = read();
        let unsynced = contents.records.iter().position(|record| {
            record.end > contents.synced
                && matches!(Payload::decode(&record.payload), Ok(Payload::Commit(..)))
        });
        match unsynced {
            Some(first)
                if was_syncing && contents.synced_is_current && contents.fault.is_none() =>
            {
                contents.records.truncate(first);
                contents.end = contents.records.last().map_or(start, |record| record.end);
            }
            // The writer has only just begun, or is halfway through a frame.
            Some(_) if contents.fault.is_none() && is_syncing()? => {
                back_off(attempt);
                continue;
            }
            _ => {}
        }
        return Ok(contents);
    }
    Ok(read())
}

fn back_off(attempt: u32) {
    std::thread::sleep(Duration::from_micros(50 << attempt));
}

/// Waits out a writer that is recovering the page file. A copy of a database may lack the lock file.
pub fn share_recovery_lock(dir: &Dir, options: &Options) -> Result<Option<DirFile>> {
    match dir.open(RECOVERY_LOCK, Access::Read) {
        Err(error) if error.is_not_found() => Ok(None),
        Ok(file) if !wait_for_lock(&file, Lock::Shared, options.lock_timeout)? => {
            Err(Error::Locked {
                path: dir.path().to_owned(),
            })
        }
        other => Ok(Some(other?)),
    }
}

fn redo(
    dir: &Dir,
    options: &Options,
    state: Arc<State>,
    contents: &Contents,
) -> Result<Arc<State>> {
    let mut editor = Editor::new(options.view(state), None);
    for record in &contents.records {
        replay(&mut editor, record, dir.path())?;
    }
    let state = editor.state();
    state.log_position = contents.end;
    state
        .settled
        .checkpoint
        .cache
        .reserve(state.unwritten_bytes());
    Ok(editor.view.state)
}
