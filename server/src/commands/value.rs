//! A bitmap seen as a Redis string: reading it, sending it and replacing it.

use std::ops::Range;
use std::time::SystemTime;

use bitshelf::{Key, KeyKind, Transaction, View};

use super::failure::WRONG_TYPE;
use super::{Failure, Outcome, ReadView, refuse};
use crate::limits::STRING_BYTES;
use crate::protocol::Reply;
use crate::session::Session;

/// Longer values are streamed from their snapshot and take no room among the replies.
pub const BUFFERED_BYTES: u64 = 256 * 1024;

/// The key's length as a string, if it exists.
pub fn byte_len(view: &View, key: &Key) -> Outcome<Option<u64>> {
    match view.info(key)? {
        Some(info) if info.kind != KeyKind::Bitmap => Err(WRONG_TYPE),
        info => Ok(info.map(|info| info.byte_len)),
    }
}

/// Refuses to spell out more bytes than a Redis string can have.
pub fn check_spellable(len: u64) -> Outcome {
    if len > STRING_BYTES {
        return refuse(format!(
            "ERR this would spell out {len} bytes, and the limit is 512 MiB; \
             use GETRANGE, SHELF.LIST or BITOP DIFF"
        ));
    }
    Ok(())
}

/// Cuts a key back to its last set bit, if it is too long to be spelled out and has no bit that
/// makes it so. One stray offset would otherwise spoil `GET` for good.
pub fn shorten_if_overlong(tx: &mut Transaction, key: &Key) -> Outcome {
    const OFFSETS_AT_A_TIME: usize = 64 * 1024;
    let Some(info) = tx.info(key)?.filter(|info| info.byte_len > STRING_BYTES) else {
        return Ok(());
    };
    if tx.first_set(key, STRING_BYTES * 8)?.is_some() {
        return Ok(());
    }
    let mut rewrite = || {
        let mut offsets = tx.iter(key)?.peekable();
        tx.delete(key)?;
        tx.declare(key, info.per_user)?;
        tx.grow(key, 0)?;
        tx.expire_at(key, info.expires_at)?;
        while offsets.peek().is_some() {
            let some = offsets.by_ref().take(OFFSETS_AT_A_TIME);
            tx.set_many(key, &some.collect::<Result<Vec<_>, _>>()?)?;
        }
        Ok(())
    };
    rewrite().map_err(Failure::of_lost_write)
}

/// Passes the value to `take` piece by piece.
pub fn read(view: &View, key: &Key, len: u64, mut take: impl FnMut(&[u8])) -> Outcome {
    const PIECE_BYTES: u64 = 32 * 1024;
    check_spellable(len)?;
    let mut piece = Vec::new();
    for start in (0..len).step_by(PIECE_BYTES as usize) {
        piece.resize(PIECE_BYTES.min(len - start) as usize, 0);
        view.read_bytes(key, start, &mut piece)?;
        take(&piece);
    }
    Ok(())
}

/// Replies with the whole value or a null, and returns whether the key exists.
pub fn send(session: &mut Session, view: ReadView, key: &Key) -> Outcome<bool> {
    let mut bitmap = view.bitmap(key)?;
    session.note_lookups(1, bitmap.info().is_some().into());
    let reply = &mut session.reply;
    let Some(info) = bitmap.info() else {
        reply.null();
        return Ok(false);
    };
    // An open bitmap saves a lookup, but holds on to what it has read.
    if info.byte_len > BUFFERED_BYTES {
        send_range(reply, view, key, 0..info.byte_len)?;
    } else {
        let read = |start, out: &mut [u8]| bitmap.read_bytes(start, out).map_err(Failure::from);
        reply.bulk_from(info.byte_len, read)?;
    }
    Ok(true)
}

pub fn send_range(reply: &mut Reply, view: ReadView, key: &Key, bytes: Range<u64>) -> Outcome {
    let len = bytes.end - bytes.start;
    check_spellable(len)?;
    match view {
        ReadView::Snapshot(snapshot) if len > BUFFERED_BYTES => {
            Ok(reply.bulk_stream(snapshot.clone(), key.clone(), bytes)?)
        }
        _ => reply.bulk_from(len, |start, out| {
            Ok(view.read_bytes(key, bytes.start + start, out)?)
        }),
    }
}

pub fn replace(
    tx: &mut Transaction,
    key: &Key,
    value: &[u8],
    expires_at: Option<SystemTime>,
) -> Outcome {
    tx.replace_bytes(key, value)?;
    if expires_at.is_some() {
        tx.expire_at(key, expires_at)?;
    }
    Ok(())
}
