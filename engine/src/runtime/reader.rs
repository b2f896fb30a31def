//! Reading beside a writer in another process: the last checkpoint, and the log replayed in this
//! process's own memory.

use std::sync::Arc;
use std::time::Duration;

use bitshelf_wal::{Access, Contents, Dir, Lock, Position};
use parking_lot::Mutex;

use super::turn::SYNCING_LOCK;
use super::{Presence, directory};
use crate::apply::{Editor, Payload, check_log_continues, replay};
use crate::blobs::{Blobs, PageFile};
use crate::catalog::{Cache, Checkpoint, Root, State};
use crate::{Error, Options, Result};

/// How often a fault in the log must recur, with the same checkpoint, to be believed.
const ATTEMPTS: u32 = 8;

/// A read-only handle. It catches up for each snapshot.
pub struct Reader {
    /// `None` once closed.
    open: Mutex<Option<(Arc<State>, Option<Presence>)>>,
}

impl Reader {
    pub fn open(dir: &Dir, options: &Options) -> Result<Self> {
        directory::require(dir)?;
        let presence = Presence::of_reader(dir, options)?;
        let open = Mutex::new(Some((load(dir, options, None)?, presence)));
        Ok(Self { open })
    }

    pub fn latest(&self, dir: &Dir, options: &Options) -> Result<Arc<State>> {
        let mut open = self.open.lock();
        let (state, _) = open.as_mut().ok_or(Error::Closed)?;
        if let Some(newer) = catch_up(dir, options, state)? {
            *state = newer;
        }
        Ok(state.clone())
    }

    pub fn close(&self) {
        if let Some((state, _presence)) = self.open.lock().take() {
            state.settled.checkpoint.blobs.close();
        }
    }
}

/// `state` with the commits that have been acknowledged since, if there may be any.
pub fn catch_up(dir: &Dir, options: &Options, state: &Arc<State>) -> Result<Option<Arc<State>>> {
    let (checkpoint, start) = (&state.settled.checkpoint, state.log_position);
    let id = checkpoint.root.database_id;
    if !Contents::may_continue(dir, id, start) {
        return Ok(None);
    }
    let contents = acknowledged(dir, start, || Contents::follow(dir, id, start))?;
    Ok(Some(match check_log_continues(checkpoint, &contents) {
        Ok(()) => redo(dir, options, state.clone(), &contents)?,
        Err(_) => load(dir, options, Some(checkpoint))?,
    }))
}

/// The state that the files hold. What can be kept of the `previous` checkpoint is.
pub fn load(dir: &Dir, options: &Options, previous: Option<&Checkpoint>) -> Result<Arc<State>> {
    let (checkpoint, contents) = read_files(dir, options, previous)?;
    check_log_continues(&checkpoint, &contents)?;
    redo(dir, options, Arc::new(State::new(checkpoint)), &contents)
}

/// The checkpoint in `blobs`, with the cache of the `previous` one if that still holds.
pub fn next_checkpoint(
    blobs: Blobs,
    options: &Options,
    previous: Option<&Checkpoint>,
) -> Result<Checkpoint> {
    let root = Root::read(&blobs)?;
    let cache = match previous.filter(|previous| previous.can_share_cache_with(&root)) {
        Some(previous) => previous.cache.clone(),
        None => Cache::new(options.cache_size),
    };
    Ok(Checkpoint::new(root, blobs, cache, None))
}

/// The last checkpoint and the log after it. If they do not fit together, the files are at fault
/// and not a live writer, which may recycle the log or be halfway through a record.
pub fn read_files(
    dir: &Dir,
    options: &Options,
    previous: Option<&Checkpoint>,
) -> Result<(Checkpoint, Contents)> {
    let (mut attempts, mut serial) = (0, None);
    let mut known = previous.map(|previous| previous.blobs.file());
    loop {
        let file = PageFile::current(dir, known)?;
        // A log that has gone on from a later checkpoint shows that checkpoint to be synced.
        let blobs = if attempts > 1 {
            file.read_unmarked()
        } else {
            file.read()
        };
        let checkpoint = match blobs {
            // A writer has switched files between the listing and the opening.
            Err(error) if error.is_not_found() => {
                known = None;
                continue;
            }
            blobs => next_checkpoint(blobs?, options, previous)?,
        };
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
        // The file of that name may have been replaced, as by restoring a backup.
        known = known.filter(|_| attempts == 1);
        back_off(attempts);
    }
}

/// What `read` finds in the log from `start` on, without the commits that a live writer is still
/// syncing: a power cut could take those back.
pub fn acknowledged(dir: &Dir, start: Position, read: impl Fn() -> Contents) -> Result<Contents> {
    let is_syncing = || -> Result<bool> {
        let Ok(file) = dir.open(SYNCING_LOCK, Access::Read) else {
            return Ok(false);
        };
        let is_free = file.try_lock(Lock::Shared)?;
        // Closing would not release it while a child that is being started shares the descriptor.
        file.raw().unlock().ok();
        Ok(!is_free)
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
