//! Redoes the log's commits on top of a checkpoint.

use std::path::Path;

use super::{Editor, Op, Record};
use crate::codec::Malformed;
use crate::{Error, Result};

/// Applies one record of the log in `dir`.
pub fn replay(editor: &mut Editor<'_>, record: &bitshelf_wal::Record, dir: &Path) -> Result<()> {
    let malformed = |Malformed| {
        let bitshelf_wal::Position { segment, offset } = record.end;
        Error::damaged(
            dir,
            format!("the record before byte {offset} of log segment {segment} is malformed"),
        )
    };
    match Record::decode(&record.payload).map_err(malformed)? {
        Record::Commit(now, mut input) => {
            editor.view.now = now;
            while !input.is_done() {
                let (key, op) = Op::decode(&mut input).map_err(malformed)?;
                editor.apply(&key, &op).map_err(|error| {
                    if error.is_refusal() {
                        malformed(Malformed)
                    } else {
                        error
                    }
                })?;
            }
            editor.state().backlog.log_bytes += record.payload.len() as u64;
        }
        Record::Checkpoint(serial) => editor.view.state.stored.checkpoint.check_reaches(serial)?,
    }
    editor.state().log_position = record.end;
    Ok(())
}
