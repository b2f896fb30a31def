//! Decides whether a request runs now, waits for `EXEC`, or is turned away.

use crate::commands::{self, Command, Failure, InMulti, refuse};
use crate::memory::Need;
use crate::protocol::{Args, Requests};
use crate::session::Session;

/// What a queued argument takes besides, once `EXEC` runs it.
const RUNNING_ARGUMENT_BYTES: usize = 16;

/// Returns the command to run now. Otherwise the request has had its reply.
pub fn admit(session: &mut Session, args: Args) -> Option<&'static Command> {
    match check_and_queue(session, args) {
        Ok(command) => return command,
        Err(failure) if args[0].eq_ignore_ascii_case(b"exec") => {
            let cause = failure.to_string();
            let cause = cause.trim_start_matches("ERR ");
            session.reply_error(format!(
                "EXECABORT Transaction discarded because of: {cause}"
            ));
            session.end_multi();
        }
        Err(failure) => {
            session.reply_error(failure);
            if let Some(multi) = &mut session.multi {
                multi.spoiled = true;
                multi.queue = Requests::default();
                multi.lease.release();
            }
        }
    }
    None
}

fn check_and_queue(session: &mut Session, args: Args) -> Result<Option<&'static Command>, Failure> {
    let command = commands::find_for(session, args)?;
    let admitted = queue(session, command, args);
    admitted.inspect_err(|_| session.server.stats.of(command).rejected.add(1))
}

fn queue(
    session: &mut Session,
    command: &'static Command,
    args: Args,
) -> Result<Option<&'static Command>, Failure> {
    if session.is_stranger() && !command.open_to_strangers {
        return refuse("NOAUTH Authentication required.");
    }
    let Some(multi) = &mut session.multi else {
        return Ok(Some(command));
    };
    match command.in_multi {
        InMulti::Runs => return Ok(Some(command)),
        InMulti::Refused => return refuse("ERR Command not allowed inside a transaction"),
        InMulti::Queued if multi.spoiled => {}
        InMulti::Queued => {
            let cost = Requests::cost_of(args) + args.len() * RUNNING_ARGUMENT_BYTES;
            let bytes = multi.lease.bytes() + cost;
            if bytes > session.server.allowance.request_bytes
                || !multi.lease.resize(bytes, Need::Required)
            {
                return Err(Failure::out_of_memory("this transaction"));
            }
            multi.writes |= command.writes();
            multi.queue.push(args);
        }
    }
    session.reply.status("QUEUED");
    Ok(None)
}
