//! Commands that walk the keys, always in order of name.

use bitshelf::{Key, Space, View};

use super::failure::SYNTAX;
use super::{Outcome, Source, parse, refuse, value};
use crate::protocol::{Args, Reply};
use crate::session::Session;

const DEFAULT_SCAN_COUNT: i64 = 10;

fn keys_after(
    view: &View,
    space: Space,
    glob: &[u8],
    after: Option<&[u8]>,
) -> impl Iterator<Item = bitshelf::Result<Key>> + use<> {
    let mut keys = view.keys(space, glob);
    if let Some(name) = after {
        keys = keys.after(name);
    }
    keys.map(|entry| entry.map(|(key, _)| key))
}

pub fn keys(session: &mut Session, args: Args, view: Source) -> Outcome {
    let found = keys_after(&view, session.space, &args[1], None);
    let found = collect(&session.reply, found)?;
    send_names(&mut session.reply, &found);
    Ok(())
}

pub fn scan(session: &mut Session, args: Args, view: Source) -> Outcome {
    let cursor = str::from_utf8(args[1].trim_ascii_start())
        .ok()
        .and_then(|text| u64::try_from(text.parse::<i128>().ok()?).ok());
    let Some(cursor) = cursor else {
        return refuse("ERR invalid cursor");
    };
    let (mut glob, mut count, mut wants_strings) = (&b"*"[..], DEFAULT_SCAN_COUNT, true);
    let mut words = args.iter_from(2);
    while let Some(word) = words.next() {
        let operand = parse::value(&mut words)?;
        match &*parse::keyword(word) {
            b"match" => glob = operand,
            b"count" if parse::integer(operand)? > 0 => count = parse::integer(operand)?,
            b"type" => wants_strings = operand.eq_ignore_ascii_case(b"string"),
            _ => return Err(SYNTAX),
        }
    }
    let count = if wants_strings { count as usize } else { 0 };
    let after = session.server.cursors.lock().resume(cursor);
    let mut keys = keys_after(&view, session.space, glob, after.as_deref());
    let found = collect(&session.reply, keys.by_ref().take(count))?;
    let next = match found.last() {
        Some(last) if keys.next().is_some() => session.server.cursors.lock().issue(last.name()),
        _ => 0,
    };
    session.reply.array(2);
    session.reply.bulk(next.to_string());
    send_names(&mut session.reply, &found);
    Ok(())
}

pub fn dbsize(session: &mut Session, _: Args, view: Source) -> Outcome {
    session.reply.unsigned(view.census(session.space)?.keys);
    Ok(())
}

pub fn randomkey(session: &mut Session, _: Args, view: Source) -> Outcome {
    let pick = fastrand::choice(0..view.census(session.space)?.keys as usize).unwrap_or(0);
    let key = keys_after(&view, session.space, b"*", None).nth(pick);
    (session.reply).optional(key.transpose()?, |reply, key| reply.bulk(key.name()));
    Ok(())
}

fn collect(reply: &Reply, keys: impl Iterator<Item = bitshelf::Result<Key>>) -> Outcome<Vec<Key>> {
    let (mut found, mut bytes) = (Vec::new(), 0);
    for key in keys {
        let key = key?;
        bytes += key.name().len() + size_of::<Key>();
        value::check_room(reply, bytes)?;
        found.push(key);
    }
    Ok(found)
}

fn send_names(reply: &mut Reply, keys: &[Key]) {
    reply.array(keys.len());
    keys.iter().for_each(|key| reply.bulk(key.name()));
}
