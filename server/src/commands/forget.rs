//! `SHELF.FORGET`.

use bitshelf::{Transaction, View};
use bitshelf_analytics::{OwnLayout, Shards};

use super::{Outcome, parse};
use crate::protocol::Args;
use crate::session::Session;

/// `SHELF.FORGET id... [IDMAP hash] [KEYS pattern]... [SHARDS rule]`. Without options it erases
/// users from every database, and with them from an application's own keys in this one. It names
/// the keys that it had to leave.
pub fn forget(session: &mut Session, args: Args, tx: &mut Transaction) -> Outcome {
    let (layout, id_count) = layout(session, args)?;
    let ids = args.iter_from(1).take(id_count);
    let (known, keys, offsets) = match layout {
        Some(layout) => {
            let forgotten = layout.forget(tx, ids)?;
            (
                forgotten.offsets.len() as u64,
                forgotten.keys,
                Some(forgotten.offsets),
            )
        }
        None => {
            let forgotten = bitshelf_analytics::forget(tx, ids)?;
            (forgotten.known, forgotten.keys, None)
        }
    };
    session.server.changes.add(keys.changed_keys as usize);
    // Earlier requests may have named these users.
    session.server.slowlog.entries.lock().clear();
    let reply = &mut session.reply;
    reply.map(3 + usize::from(offsets.is_some()));
    for (name, count) in [
        ("forgotten", known),
        ("undeclared_keys", keys.undeclared_keys),
    ] {
        reply.bulk(name);
        reply.unsigned(count);
    }
    reply.bulk("first_undeclared");
    reply.array(keys.first_undeclared.len());
    (keys.first_undeclared.iter()).for_each(|key| reply.bulk(key.name()));
    if let Some(offsets) = offsets {
        reply.bulk("offsets");
        reply.array(offsets.len());
        offsets
            .into_iter()
            .for_each(|offset| reply.unsigned(offset));
    }
    Ok(())
}

/// An application's own layout names its keys, so it needs no search for them.
pub fn forgotten_ids(session: &Session, args: Args, _: &View) -> Outcome<Vec<Vec<u8>>> {
    Ok(match layout(session, args)? {
        (None, _) => Vec::from_iter(args.iter_from(1).map(<[u8]>::to_vec)),
        (Some(_), _) => Vec::new(),
    })
}

/// Returns the layout, if there are options, and how many ids come before them. Options are read
/// from the end, so that any word can be the first id.
fn layout(session: &Session, args: Args) -> Outcome<(Option<OwnLayout>, usize)> {
    let (mut end, mut patterns, mut id_map, mut shards) = (args.len(), Vec::new(), None, None);
    while end > 3 {
        let value = &args[end - 1];
        match &*parse::keyword(&args[end - 2]) {
            b"keys" => patterns.push(parse::text(value)?),
            b"idmap" | b"id-map" if id_map.is_none() => id_map = Some(value),
            b"shards" if shards.is_none() => shards = Some(parse::text(value)?.parse::<Shards>()?),
            _ => break,
        }
        end -= 2;
    }
    let mut layout = OwnLayout::new(patterns)
        .shards(shards)
        .in_space(session.space);
    if let Some(hash) = id_map {
        layout = layout.id_map(hash);
    }
    Ok(((end < args.len()).then_some(layout), end - 1))
}
