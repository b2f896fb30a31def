//! A bitmap seen as a Redis string: reading it, sending it and replacing it.

use std::ops::Range;
use std::time::SystemTime;

use bitshelf::{Expr, Key, Transaction, View};

use super::{Outcome, Source, refuse};
use crate::limits::{REPLY_BYTES, STRING_BYTES};
use crate::protocol::Reply;

/// Longer values are streamed from their snapshot and take no room among the replies.
pub const BUFFERED_BYTES: u64 = 256 * 1024;

/// The key's length as a string, if it exists.
pub fn byte_len(view: &View, key: &Key) -> bitshelf::Result<Option<u64>> {
    Ok(view.info(key)?.map(|info| info.byte_len))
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

pub fn read(view: &View, key: &Key, len: u64) -> Outcome<Vec<u8>> {
    check_spellable(len)?;
    let mut bytes = vec![0; len as usize];
    view.read_bytes(key, 0, &mut bytes)?;
    Ok(bytes)
}

/// Replies with the whole value or a null, and returns whether the key exists.
pub fn send(reply: &mut Reply, source: Source, key: &Key) -> Outcome<bool> {
    let mut bitmap = source.bitmap(key)?;
    let Some(info) = bitmap.info() else {
        reply.null();
        return Ok(false);
    };
    send_from(reply, source, key, 0..info.byte_len, |out| {
        bitmap.read_bytes(0, out)
    })
    .map(|()| true)
}

pub fn send_range(reply: &mut Reply, source: Source, key: &Key, bytes: Range<u64>) -> Outcome {
    let start = bytes.start;
    send_from(reply, source, key, bytes, |out| {
        source.read_bytes(key, start, out)
    })
}

/// `read` gives the same bytes, unless they are streamed.
fn send_from(
    reply: &mut Reply,
    source: Source,
    key: &Key,
    bytes: Range<u64>,
    read: impl FnOnce(&mut [u8]) -> bitshelf::Result<()>,
) -> Outcome {
    let len = bytes.end - bytes.start;
    check_spellable(len)?;
    match source {
        Source::Snapshot(snapshot) if len > BUFFERED_BYTES => {
            reply.bulk_stream(snapshot.clone(), key.clone(), bytes);
        }
        _ => {
            check_room(reply, len as usize)?;
            read(reply.bulk_space(len as usize))?;
        }
    }
    Ok(())
}

/// Refuses a reply that would take the client's replies in memory past their limit.
pub fn check_room(reply: &Reply, bytes: usize) -> Outcome {
    if reply.memory_bytes() + bytes > REPLY_BYTES {
        return refuse("ERR the reply would exceed 1 GiB; ask for less at a time");
    }
    Ok(())
}

pub fn replace(
    tx: &mut Transaction,
    key: &Key,
    value: &[u8],
    expires_at: Option<SystemTime>,
) -> bitshelf::Result<()> {
    // Unlike deleting the old value, storing over it does not look it up.
    tx.store(key, Expr::empty())?;
    tx.write_bytes(key, 0, value)?;
    if expires_at.is_some() {
        tx.expire_at(key, expires_at)?;
    }
    Ok(())
}
