//! `SLOWLOG` and `LATENCY`.

use super::expiry::unix_millis;
use super::{Failure, Outcome, refuse};
use crate::protocol::{self, Args};
use crate::session::Session;

const DEFAULT_COUNT: i64 = 10;

pub fn get(session: &mut Session, args: Args) -> Outcome {
    if args.len() > 3 {
        return Err(Failure::subcommand_arity(args));
    }
    let Some(count @ -1..) = args.get(2).map_or(Some(DEFAULT_COUNT), protocol::integer) else {
        return refuse("ERR count should be greater than or equal to -1");
    };
    let (entries, reply) = (session.server.slowlog.entries.lock(), &mut session.reply);
    let count = entries.len().min(count.try_into().unwrap_or(usize::MAX));
    reply.array(count);
    for entry in entries.range(..count) {
        reply.array(6);
        reply.unsigned(entry.id);
        reply.integer(unix_millis(entry.time) / 1000);
        reply.unsigned(entry.duration.as_micros() as u64);
        reply.array(entry.words.len());
        entry.words.iter().for_each(|word| reply.bulk(word));
        reply.bulk(&entry.client_address);
        reply.long_bulk(entry.client_name.as_bytes())?;
    }
    Ok(())
}

pub fn len(session: &mut Session, _: Args) -> Outcome {
    let len = session.server.slowlog.entries.lock().len();
    session.reply.unsigned(len as u64);
    Ok(())
}

pub fn reset(session: &mut Session, _: Args) -> Outcome {
    session.server.slowlog.entries.lock().clear();
    session.reply.ok();
    Ok(())
}

/// Monitors ask for this. The reply is that of a Redis whose latency monitor is off.
pub fn latency_latest(session: &mut Session, _: Args) -> Outcome {
    session.reply.array(0);
    Ok(())
}

/// The reply is that of a Redis with `latency-tracking no`.
pub fn latency_histogram(session: &mut Session, _: Args) -> Outcome {
    session.reply.map(0);
    Ok(())
}
