//! String commands that take no conditions: reads, edits and plain replacements.

use bitshelf::{Key, KeyKind, Transaction};

use super::expiry::Timing;
use super::{Failure, Outcome, ReadView, byte_len, keys, parse, refuse, value};
use crate::limits::STRING_BYTES;
use crate::protocol::Args;
use crate::session::Session;

pub fn get(session: &mut Session, args: Args, view: ReadView) -> Outcome {
    let key = session.key(&args[1]);
    value::send(session, view, &key).map(drop)
}

pub fn mget(session: &mut Session, args: Args, view: ReadView) -> Outcome {
    session.reply.array(args.len() - 1);
    for name in args.iter_from(1) {
        let key = session.key(name);
        match value::send(session, view, &key) {
            Err(_) if (view.info(&key)?).is_some_and(|info| info.kind != KeyKind::Bitmap) => {
                session.note_lookups(1, 1);
                session.reply.null();
            }
            sent => drop(sent?),
        }
    }
    Ok(())
}

pub fn getrange(session: &mut Session, args: Args, view: ReadView) -> Outcome {
    let (start, end) = (parse::index(&args[2])?, parse::index(&args[3])?);
    let key = session.key(&args[1]);
    match parse::clamp(start, end, byte_len(&view, &key)?.unwrap_or(0).into()) {
        Some(bytes) if !parse::is_reversed_from_end(start, end) => {
            let bytes = *bytes.start()..bytes.end() + 1;
            value::send_range(&mut session.reply, view, &key, bytes)?;
        }
        _ => session.reply.bulk(""),
    }
    Ok(())
}

pub fn strlen(session: &mut Session, args: Args, view: ReadView) -> Outcome {
    let len = byte_len(&view, &session.key(&args[1]))?;
    session.reply.unsigned(len.unwrap_or(0));
    Ok(())
}

pub fn setrange(session: &mut Session, args: Args, tx: &mut Transaction) -> Outcome {
    let Ok(start) = u64::try_from(parse::integer(&args[2])?) else {
        return refuse("ERR offset is out of range");
    };
    let key = session.key(&args[1]);
    let len = byte_len(tx, &key)?.unwrap_or(0);
    if args[3].is_empty() {
        session.reply.unsigned(len);
    } else {
        overwrite(session, tx, &key, start, &args[3])?;
        (session.reply).unsigned(len.max(start + args[3].len() as u64));
    }
    Ok(())
}

pub fn append(session: &mut Session, args: Args, tx: &mut Transaction) -> Outcome {
    let key = session.key(&args[1]);
    let len = byte_len(tx, &key)?;
    if let Some(len) = len {
        overwrite(session, tx, &key, len, &args[2])?;
    } else {
        value::replace(tx, &key, &args[2], None)?;
        session.note_changes(&key, 1);
    }
    (session.reply).unsigned(len.unwrap_or(0) + args[2].len() as u64);
    Ok(())
}

fn overwrite(session: &Session, tx: &mut Transaction, key: &Key, at: u64, new: &[u8]) -> Outcome {
    if at + new.len() as u64 > STRING_BYTES {
        return refuse("ERR string exceeds maximum allowed size (proto-max-bulk-len)");
    }
    tx.write_bytes(key, at, new)?;
    session.note_changes(key, 1);
    Ok(())
}

pub fn getdel(session: &mut Session, args: Args, tx: &mut Transaction) -> Outcome {
    let key = session.key(&args[1]);
    if value::send(session, ReadView::Transaction(tx), &key)? {
        keys::delete(session, tx, &key)?;
    }
    Ok(())
}

pub fn getset(session: &mut Session, args: Args, tx: &mut Transaction) -> Outcome {
    let key = session.key(&args[1]);
    value::send(session, ReadView::Transaction(tx), &key)?;
    replace_pairs(session, args, tx)
}

/// `SETEX` and `PSETEX`.
pub fn setex(session: &mut Session, args: Args, tx: &mut Transaction) -> Outcome {
    let deadline = Timing::of_command(&args[0]).positive_deadline(args, &args[2], tx)?;
    let key = session.key(&args[1]);
    value::replace(tx, &key, &args[3], Some(deadline.time))?;
    session.note_changes(&key, 1);
    session.reply.ok();
    Ok(())
}

pub fn mset(session: &mut Session, args: Args, tx: &mut Transaction) -> Outcome {
    if args.len().is_multiple_of(2) {
        return Err(Failure::arity("mset"));
    }
    session.reply.ok();
    replace_pairs(session, args, tx)
}

/// `MSETNX`, and `SETNX`, which is the same with one pair.
pub fn msetnx(session: &mut Session, args: Args, tx: &mut Transaction) -> Outcome {
    if args.len().is_multiple_of(2) {
        return Err(Failure::arity("msetnx"));
    }
    for name in args.iter_from(1).step_by(2) {
        if tx.info(session.key(name))?.is_some() {
            session.reply.bit(false);
            return Ok(());
        }
    }
    session.reply.bit(true);
    replace_pairs(session, args, tx)
}

fn replace_pairs(session: &Session, args: Args, tx: &mut Transaction) -> Outcome {
    for name in args.iter_from(3).step_by(2) {
        tx.check_replace(session.key(name), None)?;
    }
    for at in (1..args.len()).step_by(2) {
        let key = session.key(&args[at]);
        value::replace(tx, &key, &args[at + 1], None)?;
        session.note_changes(&key, 1);
    }
    Ok(())
}
