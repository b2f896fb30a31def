//! Redoes the log's commits on top of a checkpoint.

use std::path::Path;

use bitshelf_wal::Contents;

use super::{Editor, Op, Payload};
use crate::base::codec::Malformed;
use crate::catalog::Checkpoint;
use crate::{Error, Result};

/// Checks that the log is whole from `checkpoint` on, and relies on no later checkpoint.
pub fn check_log_continues(checkpoint: &Checkpoint, log: &Contents) -> Result<()> {
    log.records
        .iter()
        .try_for_each(|record| match Payload::decode(&record.payload) {
            Ok(Payload::Checkpoint(serial)) => checkpoint.check_reaches(serial),
            _ => Ok(()),
        })?;
    let mut fault = log.fault.clone().map(Error::from);
    // A page file put back from an earlier day points to a segment that is long gone.
    if let Some(Error::Damaged { detail, .. }) = &mut fault
        && log.end == checkpoint.root.log_position
    {
        *detail += &format!(
            " (or else {} is out of date)",
            checkpoint.blobs.file().path().display()
        );
    }
    fault.map_or(Ok(()), Err)
}

/// Applies one record of the log in `dir`.
pub fn replay(editor: &mut Editor, record: &bitshelf_wal::Record, dir: &Path) -> Result<()> {
    let malformed = |Malformed| {
        let bitshelf_wal::Position { segment, offset } = record.end;
        Error::damaged(
            dir,
            format!("the record before byte {offset} of log segment {segment} is malformed"),
        )
    };
    match Payload::decode(&record.payload).map_err(malformed)? {
        Payload::Commit(..) => redo(editor, &record.payload, malformed)?,
        Payload::Checkpoint(serial) => {
            editor.view.state.settled.checkpoint.check_reaches(serial)?
        }
        Payload::Delivery(log_start, mut commits) => {
            let counts = log_start == editor.view.state.settled.checkpoint.root.log_position;
            while counts && !commits.is_done() {
                redo(editor, commits.bytes().map_err(malformed)?, malformed)?;
            }
        }
    }
    editor.state().log_position = record.end;
    Ok(())
}

fn redo(editor: &mut Editor, commit: &[u8], malformed: impl Fn(Malformed) -> Error) -> Result<()> {
    let Ok(Payload::Commit(now, mut input)) = Payload::decode(commit) else {
        return Err(malformed(Malformed));
    };
    let removed_at = editor.view.state.removed_at;
    // Kinds were checked when the operations first ran.
    (editor.view.now, editor.view.raw) = (now, true);
    while !input.is_done() {
        let (key, op) = Op::decode(&mut input).map_err(&malformed)?;
        editor.apply(&key, &op).map_err(|error| {
            if error.is_refusal() {
                malformed(Malformed)
            } else {
                error
            }
        })?;
    }
    let state = editor.state();
    state.backlog.log_bytes += commit.len() as u64;
    if state.removed_at != removed_at {
        state.removed_elsewhere_at = state.removed_at;
    }
    Ok(())
}
