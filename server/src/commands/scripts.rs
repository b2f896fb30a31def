//! `EVAL`, its kin and `SCRIPT`.

use bitshelf::Transaction;

use super::{Failure, Outcome, ReadView, parse, refuse};
use crate::protocol::Args;
use crate::scripts::{Access, Invocation};
use crate::session::Session;

const READ_ONLY_SCRIPT: Failure =
    Failure::fixed("ERR Write commands are not allowed from read-only scripts.");

/// `EVAL` and `EVALSHA`.
pub fn eval(session: &mut Session, args: Args, tx: &mut Transaction) -> Outcome {
    run(session, args, Access::Write(tx), READ_ONLY_SCRIPT)
}

/// `EVAL_RO` and `EVALSHA_RO`.
pub fn eval_ro(session: &mut Session, args: Args, view: ReadView) -> Outcome {
    run(session, args, Access::Read(&view), READ_ONLY_SCRIPT)
}

pub fn eval_on_standby(session: &mut Session, args: Args, view: ReadView) -> Outcome {
    let refusal = bitshelf::Error::ReadOnly.into();
    run(session, args, Access::Read(&view), refusal)
}

fn run(session: &mut Session, args: Args, access: Access, write_refusal: Failure) -> Outcome {
    let scripts = &session.server.scripts;
    let is_by_digest = parse::keyword(&args[0]).starts_with(b"evalsha");
    if is_by_digest && args[1].len() != 40 {
        return scripts.find(&args[1]).map(drop);
    }
    let keys = match usize::try_from(parse::integer(&args[2])?) {
        Ok(keys) if keys <= args.len() - 3 => keys,
        Ok(_) => return refuse("ERR Number of keys can't be greater than number of args"),
        Err(_) => return refuse("ERR Number of keys can't be negative"),
    };
    let script = match is_by_digest {
        true => scripts.find(&args[1])?,
        false => scripts.load(&args[1])?,
    };
    let may_write = script.may_write && matches!(access, Access::Write(_));
    let invocation = Invocation {
        script: &script,
        words: args.skip(3),
        keys,
        write_refusal: (!may_write).then_some(&write_refusal),
    };
    scripts.run(session, invocation, access)
}

pub fn load(session: &mut Session, args: Args) -> Outcome {
    let script = session.server.scripts.load(&args[2])?;
    session.reply.bulk(&script.digest);
    Ok(())
}

pub fn exists(session: &mut Session, args: Args) -> Outcome {
    session.reply.array(args.len() - 2);
    for digest in args.iter_from(2) {
        session
            .reply
            .bit(session.server.scripts.find(digest).is_ok());
    }
    Ok(())
}

pub fn kill(session: &mut Session, _: Args) -> Outcome {
    if !session.server.scripts.watchdog.kill() {
        return refuse("NOTBUSY No scripts in execution right now.");
    }
    session.reply.ok();
    Ok(())
}
