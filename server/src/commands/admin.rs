//! Commands about the server as a whole.

use std::sync::atomic::Ordering;
use std::time::{SystemTime, UNIX_EPOCH};

use super::failure::SYNTAX;
use super::{Failure, Outcome, expiry, parse, refuse};
use crate::protocol::Args;
use crate::session::Session;

/// Every acknowledged write is durable already. A checkpoint shortens the next recovery.
pub fn save(session: &mut Session, _: Args) -> Outcome {
    checkpoint(session)?;
    session.reply.ok();
    Ok(())
}

/// Only the caller waits for the checkpoint, so there is no need to return before it.
pub fn bgsave(session: &mut Session, args: Args) -> Outcome {
    if args.len() > 2 || (args.get(1)).is_some_and(|word| !word.eq_ignore_ascii_case(b"schedule")) {
        return Err(SYNTAX);
    }
    checkpoint(session)?;
    session.reply.status("Background saving started");
    Ok(())
}

fn checkpoint(session: &Session) -> Outcome {
    session.server.db().checkpoint()?;
    session.server.changes.reset();
    *session.server.last_save.lock() = SystemTime::now();
    Ok(())
}

pub fn lastsave(session: &mut Session, _: Args) -> Outcome {
    let time = *session.server.last_save.lock();
    session.reply.integer(expiry::unix_millis(time) / 1000);
    Ok(())
}

/// As in Redis, success has no reply.
pub fn shutdown(session: &mut Session, args: Args) -> Outcome {
    for word in args.iter_from(1) {
        match &*parse::keyword(word) {
            b"save" | b"nosave" | b"now" | b"force" => {}
            b"abort" => return refuse("ERR No shutdown in progress."),
            _ => return Err(SYNTAX),
        }
    }
    session.server.stop.store(true, Ordering::Relaxed);
    session.closing = true;
    Ok(())
}

pub fn time(session: &mut Session, _: Args) -> Outcome {
    let now = UNIX_EPOCH.elapsed().unwrap_or_default();
    session.reply.array(2);
    session.reply.bulk(now.as_secs().to_string());
    session.reply.bulk(now.subsec_micros().to_string());
    Ok(())
}

/// Test harnesses send this and `FUNCTION FLUSH`, so both are served even without Lua.
pub fn script_flush(session: &mut Session, args: Args) -> Outcome {
    if !parse::is_flush_mode(args.iter_from(2)) {
        return refuse("ERR SCRIPT FLUSH only support SYNC|ASYNC option");
    }
    #[cfg(feature = "lua")]
    session.server.scripts.flush();
    session.reply.ok();
    Ok(())
}

pub fn function_flush(session: &mut Session, args: Args) -> Outcome {
    if args.len() > 3 {
        return Err(Failure::subcommand_arity(args));
    }
    if !parse::is_flush_mode(args.iter_from(2)) {
        return refuse("ERR FUNCTION FLUSH only supports SYNC|ASYNC option");
    }
    // Redis counts it as a change even with no functions.
    session.server.changes.add(1);
    session.reply.ok();
    Ok(())
}
