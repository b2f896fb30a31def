//! Commands that walk a hash, or draw from it.

use bitshelf::{Glob, HashView};

use super::failure::SYNTAX;
use super::hashes::open;
use super::{Failure, Outcome, ReadView, parse, refuse, scan};
use crate::limits::LISTED_OFFSETS;
use crate::protocol::{Args, Reply};
use crate::session::Session;

/// `HGETALL`, `HKEYS` and `HVALS`.
pub fn hgetall(session: &mut Session, args: Args, view: ReadView) -> Outcome {
    let (mut hash, _lease) = open(session, &args[1], &view)?;
    let (name, reply) = (parse::keyword(&args[0]), &mut session.reply);
    let (fields, values) = (*name != *b"hvals", *name != *b"hkeys");
    match fields && values {
        true => reply.map(hash.len() as usize),
        false => reply.array(hash.len() as usize),
    }
    let send = |field: &[u8], value: &[u8]| send_some(reply, [(field, fields), (value, values)]);
    hash.scan(0, usize::MAX, send).map(drop)
}

fn send_some(reply: &mut Reply, words: [(&[u8], bool); 2]) -> Outcome {
    let mut wanted = words.into_iter().filter(|(_, is_wanted)| *is_wanted);
    wanted.try_for_each(|(word, _)| reply.long_bulk(word).map_err(Failure::from))
}

pub fn hscan(session: &mut Session, args: Args, view: ReadView) -> Outcome {
    let cursor = scan::cursor(&args[2])?;
    let (mut hash, _lease) = open(session, &args[1], &view)?;
    let (mut glob, mut most, mut values) = (None, scan::DEFAULT_COUNT, true);
    // Redis looks at no option of a missing key.
    let mut words = args.iter_from(3).filter(|_| !hash.is_empty());
    while let Some(word) = words.next() {
        match &*parse::keyword(word) {
            b"match" => glob = Some(Glob::new(parse::value(&mut words)?)),
            b"count" => most = scan::count(parse::value(&mut words)?)?,
            b"novalues" => values = false,
            _ => return Err(SYNTAX),
        }
    }
    let (reply, mut count) = (&mut session.reply, 0);
    reply.array(2);
    let start = reply.mark();
    let next = hash.scan(cursor, most, |field, value| {
        let matches = glob.as_ref().is_none_or(|glob| glob.matches(field));
        count += usize::from(matches) << u8::from(values);
        send_some(reply, [(field, matches), (value, matches && values)])
    })?;
    reply.insert_at(start, |reply| {
        reply.bulk(next.to_string());
        reply.array(count);
    });
    Ok(())
}

pub fn hrandfield(session: &mut Session, args: Args, view: ReadView) -> Outcome {
    let count = args.get(2).map(parse::integer).transpose()?;
    let values = args
        .get(3)
        .is_some_and(|word| word.eq_ignore_ascii_case(b"withvalues"));
    if args.len() > 3 + usize::from(values) {
        return Err(SYNTAX);
    }
    let allowed = -(LISTED_OFFSETS as i64)..=i64::MAX >> u8::from(values);
    if count.is_some_and(|count| !allowed.contains(&count)) {
        return refuse("ERR value is out of range");
    }
    let (mut hash, _lease) = open(session, &args[1], &view)?;
    let (len, reply) = (hash.len(), &mut session.reply);
    let Some(count) = count else {
        let pair = hash.nth(fastrand::u64(..len.max(1)))?;
        reply.optional(pair, |reply, (field, _)| reply.bulk(field));
        return Ok(());
    };
    // A negative count allows repeats.
    let drawn = match count {
        ..0 if len > 0 => count.unsigned_abs(),
        _ => len.min(count.unsigned_abs()),
    };
    let _lease = session.lease(if count > 0 { drawn as usize * 32 } else { 0 })?;
    let (reply, mut seen) = (&mut session.reply, foldhash::HashSet::default());
    reply.array((drawn as usize) << u8::from(values && !reply.resp3));
    for step in 0..drawn {
        let nth = if count < 0 {
            fastrand::u64(..len)
        } else {
            // Floyd's method draws distinct numbers with no retries.
            let highest = len - drawn + step;
            let nth = Some(fastrand::u64(..=highest)).filter(|nth| !seen.contains(nth));
            seen.insert(nth.unwrap_or(highest));
            nth.unwrap_or(highest)
        };
        send_nth(reply, &mut hash, nth, values)?;
    }
    Ok(())
}

fn send_nth(reply: &mut Reply, hash: &mut HashView, nth: u64, with_value: bool) -> Outcome {
    let (field, value) = hash.nth(nth)?.unwrap_or_default();
    if with_value && reply.resp3 {
        reply.array(2);
    }
    send_some(reply, [(&field, true), (&value, with_value)])
}
