//! Commands that walk the keys, always in order of name.

use bitshelf::Key;

use super::failure::SYNTAX;
use super::keys::type_name;
use super::{Outcome, ReadView, parse, refuse};
use crate::protocol::{Args, Reply};
use crate::session::Session;

pub const DEFAULT_COUNT: usize = 10;

pub fn keys(session: &mut Session, args: Args, view: ReadView) -> Outcome {
    let found = view.keys_matching(session.space, bitshelf::Glob::new(&args[1]));
    send_names(&mut session.reply, found.map(|entry| Ok(entry?.0))).map(drop)
}

pub fn cursor(word: &[u8]) -> Outcome<u64> {
    let text = str::from_utf8(word.trim_ascii_start()).ok();
    let cursor = text.and_then(|text| u64::try_from(text.parse::<i128>().ok()?).ok());
    cursor.map_or(refuse("ERR invalid cursor"), Ok)
}

pub fn count(word: &[u8]) -> Outcome<usize> {
    let count = usize::try_from(parse::integer(word)?).ok();
    count.filter(|count| *count > 0).ok_or(SYNTAX)
}

pub fn scan(session: &mut Session, args: Args, view: ReadView) -> Outcome {
    let cursor = cursor(&args[1])?;
    let (mut glob, mut most, mut wanted_type) = (&b"*"[..], DEFAULT_COUNT, None);
    let mut words = args.iter_from(2);
    while let Some(word) = words.next() {
        let operand = parse::value(&mut words)?;
        match &*parse::keyword(word) {
            b"match" => glob = operand,
            b"count" => most = count(operand)?,
            b"type" => wanted_type = Some(operand),
            _ => return Err(SYNTAX),
        }
    }
    let mut entries = view.keys_matching(session.space, bitshelf::Glob::new(glob));
    if let Some(name) = session.server.cursors.lock().resume(cursor) {
        entries = entries.after(name);
    }
    let is_wanted =
        |kind| wanted_type.is_none_or(|name| name.eq_ignore_ascii_case(type_name(kind).as_bytes()));
    let mut keys = entries
        .filter(|entry| (entry.as_ref()).map_or(true, |(_, info)| is_wanted(info.kind)))
        .map(|entry| Ok(entry?.0));
    session.reply.array(2);
    let start = session.reply.mark();
    let next = match send_names(&mut session.reply, keys.by_ref().take(most))? {
        Some(last) if keys.next().is_some() => session.server.cursors.lock().issue(last.name()),
        _ => 0,
    };
    (session.reply).insert_at(start, |reply| reply.bulk(next.to_string()));
    Ok(())
}

pub fn dbsize(session: &mut Session, _: Args, view: ReadView) -> Outcome {
    session.reply.unsigned(view.census(session.space)?.keys);
    Ok(())
}

pub fn randomkey(session: &mut Session, _: Args, view: ReadView) -> Outcome {
    let pick = fastrand::choice(0..view.census(session.space)?.keys as usize).unwrap_or(0);
    let entry = view.keys(session.space, "*").nth(pick).transpose()?;
    (session.reply).optional(entry, |reply, (key, _)| reply.bulk(key.name()));
    Ok(())
}

/// Returns the last key.
fn send_names(reply: &mut Reply, keys: impl Iterator<Item = Outcome<Key>>) -> Outcome<Option<Key>> {
    let (start, mut count, mut last) = (reply.mark(), 0, None);
    for key in keys {
        reply.long_bulk(last.insert(key?).name())?;
        count += 1;
    }
    reply.insert_at(start, |reply| reply.array(count));
    Ok(last)
}
