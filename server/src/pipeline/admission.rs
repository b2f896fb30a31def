//! Decides whether a request runs now, waits for `EXEC`, or is turned away.

use crate::commands::{self, Command, Failure, InMulti, refuse};
use crate::limits::QUEUED_BYTES;
use crate::protocol::Args;
use crate::session::Session;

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
                multi.queue = Default::default();
            }
        }
    }
    None
}

fn check_and_queue(session: &mut Session, args: Args) -> Result<Option<&'static Command>, Failure> {
    let command = commands::find(args)?;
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
            multi.writes |= command.writes();
            multi.queue.push(args);
            if multi.queue.memory_bytes() > QUEUED_BYTES {
                return refuse(format!(
                    "ERR a transaction may queue at most {QUEUED_BYTES} bytes"
                ));
            }
        }
    }
    session.reply.status("QUEUED");
    Ok(None)
}
