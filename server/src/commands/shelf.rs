//! The `SHELF.` commands on bitmaps and ids, which in Redis take temporary keys, Lua or hashes.

use std::ops::Bound;

use bitshelf::{Expr, Transaction};

use super::failure::SYNTAX;
use super::{Failure, Outcome, ReadView, parse, refuse};
use crate::limits::LISTED_OFFSETS;
use crate::protocol::{Args, Reply};
use crate::session::Session;

const AT_A_TIME: usize = 1024;
/// An id may have 64 KiB.
const IDS_AT_A_TIME: usize = 128;

pub fn expression(session: &Session, word: &[u8]) -> Outcome<Expr> {
    Ok(Expr::parse(parse::text(word)?)?.in_space(session.space))
}

pub fn count(session: &mut Session, args: Args, view: ReadView) -> Outcome {
    let count = view.count(expression(session, &args[1])?)?;
    session.reply.unsigned(count);
    Ok(())
}

pub fn list(session: &mut Session, args: Args, view: ReadView) -> Outcome {
    let expr = expression(session, &args[1])?;
    let (mut after, mut limit, mut reversed, mut as_ids) =
        (Bound::Unbounded, usize::MAX, false, false);
    let mut words = args.iter_from(2);
    while let Some(word) = words.next() {
        match &*parse::keyword(word) {
            b"after" => after = Bound::Excluded(parse::offset(parse::value(&mut words)?)?),
            b"limit" => match parse::integer(parse::value(&mut words)?)?.try_into() {
                Ok(count) => limit = count,
                Err(_) => return refuse("ERR LIMIT cannot be negative"),
            },
            b"rev" => reversed = true,
            b"ids" => as_ids = true,
            _ => return Err(SYNTAX),
        }
    }
    let ids = as_ids.then(|| view.id_mode_of(&expr)).transpose()?;
    let range = match reversed {
        true => (Bound::Unbounded, after),
        false => (after, Bound::Unbounded),
    };
    if limit > LISTED_OFFSETS && view.count_range(&expr, range)? > LISTED_OFFSETS as u64 {
        return refuse(format!(
            "ERR one reply lists at most {LISTED_OFFSETS} offsets; page with LIMIT and AFTER"
        ));
    }
    let mut offsets = match reversed {
        true => view.iter_range_rev(expr, range)?.take(limit),
        false => view.iter_range(expr, range)?.take(limit),
    };
    let (reply, mut count) = (&mut session.reply, 0);
    let start = reply.mark();
    loop {
        let some: Vec<u64> = (offsets.by_ref().take(AT_A_TIME)).collect::<Result<_, _>>()?;
        count += some.len();
        if some.is_empty() {
            break;
        } else if let Some(ids) = ids {
            view.for_each_id_at(ids, &some, |id| {
                reply.bulk(id);
                reply.relieve().map_err(Failure::from)
            })?;
        } else {
            some.into_iter().for_each(|offset| reply.unsigned(offset));
            reply.relieve()?;
        }
    }
    reply.insert_at(start, |reply| reply.array(count));
    Ok(())
}

pub fn setbits(session: &mut Session, args: Args, tx: &mut Transaction) -> Outcome {
    let (key, bit, offsets) = (
        session.key(&args[1]),
        parse::bit(&args[2])?,
        offsets(args, 3)?,
    );
    let changed = if bit {
        tx.set_many(&key, &offsets)
    } else {
        tx.clear_many(&key, &offsets)
    }?;
    session.note_changes(&key, changed as usize);
    session.reply.unsigned(changed);
    Ok(())
}

pub fn getbits(session: &mut Session, args: Args, view: ReadView) -> Outcome {
    let bits = view.get_many(session.key(&args[1]), &offsets(args, 2)?)?;
    session.reply.array(bits.len());
    bits.into_iter().for_each(|bit| session.reply.bit(bit));
    Ok(())
}

pub fn setids(session: &mut Session, args: Args, tx: &mut Transaction) -> Outcome {
    let key = session.key(&args[1]);
    let changed = tx.set_ids(&key, &args.iter_from(2).collect::<Vec<_>>())?;
    session.note_changes(&key, changed as usize);
    session.reply.unsigned(changed);
    Ok(())
}

pub fn offsets_of(session: &mut Session, args: Args, view: ReadView) -> Outcome {
    let offsets = view.offsets_of(&args.iter_from(1).collect::<Vec<_>>())?;
    session.reply.array(offsets.len());
    (offsets.into_iter()).for_each(|offset| session.reply.optional(offset, Reply::unsigned));
    Ok(())
}

pub fn ids_of(session: &mut Session, args: Args, view: ReadView) -> Outcome {
    let offsets = offsets(args, 1)?;
    session.reply.array(offsets.len());
    let reply = &mut session.reply;
    for offsets in offsets.chunks(IDS_AT_A_TIME) {
        for id in view.ids_of(offsets)? {
            reply.optional(id, Reply::bulk);
            reply.relieve()?;
        }
    }
    Ok(())
}

pub fn offsets(args: Args, first: usize) -> Outcome<Vec<u64>> {
    args.iter_from(first).map(parse::offset).collect()
}
