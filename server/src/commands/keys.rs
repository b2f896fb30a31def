//! Commands on whole keys, whatever they hold.

use bitshelf::{Key, KeyKind, Space, Transaction};
use bitshelf_analytics::{delete_all_keys, delete_keys};

use super::failure::SYNTAX;
use super::{Failure, KEYS_AHEAD, Outcome, ReadView, parse, refuse};
use crate::limits::DATABASES;
use crate::protocol::{Args, Reply};
use crate::session::Session;

const SAME_KEY: Failure = Failure::fixed("ERR source and destination objects are the same");

/// `DEL` and `UNLINK`.
pub fn del(session: &mut Session, args: Args, tx: &mut Transaction) -> Outcome {
    let mut deleted = 0;
    for (index, name) in args.iter_from(1).enumerate() {
        if index.is_multiple_of(KEYS_AHEAD) {
            let later = args.iter_from(index + 2).take(KEYS_AHEAD - 1);
            tx.prefetch(later.map(|name| session.key(name)));
        }
        deleted += i64::from(delete(session, tx, &session.key(name))?);
    }
    session.reply.integer(deleted);
    Ok(())
}

/// Returns whether the key existed. The users of an event's oldest days are remembered.
pub fn delete(session: &Session, tx: &mut Transaction, key: &Key) -> Outcome<bool> {
    let existed = delete_keys(tx, std::slice::from_ref(key))? > 0;
    session.note_changes(key, existed.into());
    Ok(existed)
}

/// `EXISTS` and `TOUCH`.
pub fn exists(session: &mut Session, args: Args, view: ReadView) -> Outcome {
    let mut found = 0;
    for name in args.iter_from(1) {
        found += i64::from(view.info(session.key(name))?.is_some());
    }
    session.note_lookups(args.len() - 1, found as usize);
    session.reply.integer(found);
    Ok(())
}

pub fn type_of(session: &mut Session, args: Args, view: ReadView) -> Outcome {
    let info = view.info(session.key(&args[1]))?;
    (session.reply).status(info.map_or("none", |info| type_name(info.kind)));
    Ok(())
}

pub fn type_name(kind: KeyKind) -> &'static str {
    match kind {
        KeyKind::Bitmap => "string",
        KeyKind::Hash => "hash",
        KeyKind::Values => "shelf-values",
        KeyKind::Rows => "shelf-rows",
    }
}

pub fn memory_usage(session: &mut Session, args: Args, view: ReadView) -> Outcome {
    let mut words = args.iter_from(3);
    while let Some(word) = words.next() {
        if *parse::keyword(word) != *b"samples" || parse::integer(parse::value(&mut words)?)? < 0 {
            return Err(SYNTAX);
        }
    }
    let size = view.size(session.key(&args[2]))?;
    let bytes = size.map(|size| args[2].len() as u64 + size.disk_bytes.max(size.memory_bytes));
    session.reply.optional(bytes, Reply::unsigned);
    Ok(())
}

/// `RENAME` and `RENAMENX`.
pub fn rename(session: &mut Session, args: Args, tx: &mut Transaction) -> Outcome {
    let (from, to) = (session.key(&args[1]), session.key(&args[2]));
    if tx.info(&from)?.is_none() {
        return refuse("ERR no such key");
    }
    let replaces = args[0].eq_ignore_ascii_case(b"rename");
    let moved = from != to && (replaces || tx.info(&to)?.is_none());
    if moved {
        relocate(session, tx, &from, &to)?;
    }
    if replaces {
        session.reply.ok();
    } else {
        session.reply.bit(moved);
    }
    Ok(())
}

pub fn move_to_database(session: &mut Session, args: Args, tx: &mut Transaction) -> Outcome {
    let from = session.key(&args[1]);
    let to = Key::in_space(parse::database(&args[2])?, &args[1]);
    if from == to {
        return Err(SAME_KEY);
    }
    let moved = tx.info(&to)?.is_none() && relocate(session, tx, &from, &to)?;
    session.reply.bit(moved);
    Ok(())
}

fn relocate(session: &Session, tx: &mut Transaction, from: &Key, to: &Key) -> Outcome<bool> {
    let moved = tx.rename(from, to)?;
    if moved {
        session.server.watches.note_write(from);
        session.note_changes(to, 1);
    }
    Ok(moved)
}

pub fn copy(session: &mut Session, args: Args, tx: &mut Transaction) -> Outcome {
    let (mut space, mut replaces) = (session.space, false);
    let mut words = args.iter_from(3);
    while let Some(word) = words.next() {
        match &*parse::keyword(word) {
            b"replace" => replaces = true,
            b"db" => space = parse::database(parse::value(&mut words)?)?,
            _ => return Err(SYNTAX),
        }
    }
    let (from, to) = (session.key(&args[1]), Key::in_space(space, &args[2]));
    if from == to {
        return Err(SAME_KEY);
    }
    session.note_lookups(1, tx.info(&from)?.is_some().into());
    let copied = (replaces || tx.info(&to)?.is_none()) && tx.copy(&from, &to)?;
    session.note_changes(&to, copied.into());
    session.reply.bit(copied);
    Ok(())
}

/// `FLUSHDB` and `FLUSHALL`.
pub fn flush(session: &mut Session, args: Args, tx: &mut Transaction) -> Outcome {
    if !parse::is_flush_mode(args.iter_from(1)) {
        return Err(SYNTAX);
    }
    let everywhere = args[0].eq_ignore_ascii_case(b"flushall");
    for space in (0..DATABASES)
        .map(Space)
        .filter(|&space| everywhere || space == session.space)
    {
        let listing = tx.keys(space, "*");
        if space == Space::MAIN {
            delete_all_keys(tx)?;
        }
        for entry in listing {
            let (key, _) = entry?;
            tx.delete(&key)?;
            session.note_changes(&key, 1);
        }
    }
    session.reply.ok();
    Ok(())
}
