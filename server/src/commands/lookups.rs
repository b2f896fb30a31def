//! `GET`, `GETBIT` and `EXISTS`. Neighbours in a pipeline are looked up together.

use bitshelf::{Found, Key};
use smallvec::SmallVec;

use super::{Failure, KEYS_AHEAD, Outcome, ReadView, keys, parse, strings};
use crate::protocol::{Args, Reply, Requests};
use crate::session::Session;

/// A longer value is left to the usual path, which minds the client's backlog.
const SHORT_BYTES: u64 = 1024;
/// The most bits of one key that are read together.
const MOST_BITS: usize = 16 * 1024;

pub fn get(
    session: &mut Session,
    requests: &Requests,
    at: usize,
    view: ReadView,
) -> Outcome<usize> {
    let answer = |reply: &mut Reply, _: Args, found: Option<Found>| {
        let Some(found) = found else {
            reply.null();
            return true;
        };
        let (len, kind) = (found.info().byte_len, found.info().kind);
        let read = |start, out: &mut [u8]| found.read_bytes(start, out).map_err(Failure::from);
        kind == bitshelf::KeyKind::Bitmap
            && len <= SHORT_BYTES
            && reply.bulk_from(len, read).is_ok()
    };
    run(session, requests, at, view, 2, answer, strings::get)
}

pub fn getbit(
    session: &mut Session,
    requests: &Requests,
    at: usize,
    view: ReadView,
) -> Outcome<usize> {
    let leader = requests.get(at);
    let on_its_key = (requests.iter_from(at).take(MOST_BITS))
        .take_while(|args| args.len() == 3 && args[0] == leader[0] && args[1] == leader[1]);
    let offsets = on_its_key.map_while(|args| session.offset(&args[2]).ok());
    if let offsets @ [_, _, ..] = &offsets.collect::<SmallVec<[u64; 1]>>()[..] {
        match (view.get_many(session.key(&leader[1]), offsets)).map_err(Failure::from) {
            Ok(bits) => bits.into_iter().for_each(|bit| session.reply.bit(bit)),
            Err(failure) => offsets.iter().for_each(|_| {
                session.reply_error(&failure);
                // If this fails, the client is backed up.
                session.reply.relieve().ok();
            }),
        }
        let exists = view.info(session.key(&leader[1]))?.is_some();
        session.note_lookups(offsets.len(), offsets.len() * usize::from(exists));
        return Ok(offsets.len());
    }
    let largest = session.server.config.largest_offset;
    let answer = |reply: &mut Reply, args: Args, found: Option<Found>| {
        let get = |offset| found.map_or(Ok(false), |found| found.get(offset)).ok();
        let offset = parse::offset(&args[2]).ok();
        let bit = offset.filter(|offset| *offset <= largest).and_then(get);
        bit.map(|bit| reply.bit(bit)).is_some()
    };
    let alone = |session: &mut Session, args: Args, view: ReadView| {
        let key = session.key(&args[1]);
        let bit = view.get(&key, session.offset(&args[2])?)?;
        session.note_lookups(1, (bit || view.info(&key)?.is_some()).into());
        session.reply.bit(bit);
        Ok(())
    };
    run(session, requests, at, view, 3, answer, alone)
}

pub fn exists(
    session: &mut Session,
    requests: &Requests,
    at: usize,
    view: ReadView,
) -> Outcome<usize> {
    let answer = |reply: &mut Reply, _: Args, found: Option<Found>| {
        reply.bit(found.is_some());
        true
    };
    run(session, requests, at, view, 2, answer, keys::exists)
}

/// Answers the requests like the one `at` that have this number of `words`, until `answer` declines
/// one. The first goes to `alone` if it has no company, or is declined. Returns how many were answered.
fn run(
    session: &mut Session,
    requests: &Requests,
    at: usize,
    view: ReadView,
    words: usize,
    answer: impl Fn(&mut Reply, Args, Option<Found>) -> bool,
    alone: fn(&mut Session, Args, ReadView) -> Outcome,
) -> Outcome<usize> {
    let leader = requests.get(at);
    let alike = (requests.iter_from(at).take(KEYS_AHEAD)).take_while(|args| {
        args.len() == words && args[0] == leader[0] && args[1].len() <= Key::MAX_BYTES
    });
    let keys: SmallVec<[Key; KEYS_AHEAD]> = alike.map(|args| session.key(&args[1])).collect();
    let (mut answered, mut hits) = (0, 0);
    for found in view.find_each(if keys.len() > 1 { &keys } else { &[] }) {
        let (start, is_hit) = (session.reply.mark(), matches!(found, Ok(Some(_))));
        if !found.is_ok_and(|found| answer(&mut session.reply, requests.get(at + answered), found))
        {
            session.reply.rewind(start);
            break;
        }
        (answered, hits) = (answered + 1, hits + usize::from(is_hit));
    }
    session.note_lookups(answered, hits);
    match answered {
        0 => alone(session, leader, view).map(|()| 1),
        _ => Ok(answered),
    }
}
