//! The commands around a transaction. `EXEC` itself belongs to the pipeline.

use super::{Outcome, ReadView, refuse};
use crate::protocol::{Args, Requests};
use crate::session::{Multi, Session};

pub fn multi(session: &mut Session, _: Args) -> Outcome {
    if session.multi.is_some() {
        return refuse("ERR MULTI calls can not be nested");
    }
    session.multi = Some(Multi {
        queue: Requests::default(),
        lease: session.server.pool.empty_lease(),
        writes: false,
        spoiled: false,
    });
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

pub fn watch(session: &mut Session, args: Args, view: ReadView) -> Outcome {
    if session.multi.is_some() {
        return refuse("ERR WATCH inside MULTI is not allowed");
    }
    for name in args.iter_from(1) {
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
