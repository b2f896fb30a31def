//! The commands around a transaction. `EXEC` itself belongs to the pipeline.

use super::{Outcome, Source, refuse};
use crate::limits::WATCHED_BYTES;
use crate::protocol::Args;
use crate::session::{Multi, Session};

pub fn multi(session: &mut Session, _: Args) -> Outcome {
    if session.multi.is_some() {
        return refuse("ERR MULTI calls can not be nested");
    }
    session.multi = Some(Multi::default());
    session.reply.ok();
    Ok(())
}

pub fn discard(session: &mut Session, _: Args) -> Outcome {
    if session.multi.is_none() {
        return refuse("ERR DISCARD without MULTI");
    }
    session.end_multi();
    session.reply.ok();
    Ok(())
}

pub fn watch(session: &mut Session, args: Args, view: Source) -> Outcome {
    if session.multi.is_some() {
        return refuse("ERR WATCH inside MULTI is not allowed");
    }
    for name in args.iter_from(1) {
        if session.watched.memory_bytes() + name.len() > WATCHED_BYTES {
            return refuse("ERR a client may watch at most 64 MiB of keys");
        }
        session.watched.add(session.key(name), &view)?;
    }
    session.reply.ok();
    Ok(())
}

pub fn unwatch(session: &mut Session, _: Args) -> Outcome {
    session.watched.clear();
    session.reply.ok();
    Ok(())
}
