//! `GET` and `EXISTS`. Neighbours in a pipeline are looked up together.

use bitshelf::{Found, Key};
use smallvec::SmallVec;

use super::{Failure, KEYS_AHEAD, Outcome, Source, keys, strings};
use crate::protocol::{Args, Reply, Requests};
use crate::session::Session;

/// A longer value is left to the usual path, which minds the client's backlog.
const SHORT_BYTES: u64 = 1024;

pub fn get(session: &mut Session, requests: &Requests, at: usize, view: Source) -> Outcome<usize> {
    let answer = |reply: &mut Reply, found: Option<Found>| {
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
    run(session, requests, at, view, answer, strings::get)
}

pub fn exists(
    session: &mut Session,
    requests: &Requests,
    at: usize,
    view: Source,
) -> Outcome<usize> {
    let answer = |reply: &mut Reply, found: Option<Found>| {
        reply.bit(found.is_some());
        true
    };
    run(session, requests, at, view, answer, keys::exists)
}

/// Answers the requests like the one `at`, each of one key, until `answer` declines one. The first
/// goes to `alone` if it has no company, or is declined. Returns how many were answered.
fn run(
    session: &mut Session,
    requests: &Requests,
    at: usize,
    view: Source,
    answer: impl Fn(&mut Reply, Option<Found>) -> bool,
    alone: fn(&mut Session, Args, Source) -> Outcome,
) -> Outcome<usize> {
    let leader = requests.get(at);
    let alike = (requests.iter_from(at).take(KEYS_AHEAD)).take_while(|args| {
        args.len() == 2 && args[0] == leader[0] && args[1].len() <= Key::MAX_BYTES
    });
    let keys: SmallVec<[Key; KEYS_AHEAD]> = alike.map(|args| session.key(&args[1])).collect();
    let mut answered = 0;
    for found in view.find_each(&keys).take_while(|_| keys.len() > 1) {
        let start = session.reply.mark();
        if !found.is_ok_and(|found| answer(&mut session.reply, found)) {
            session.reply.rewind(start);
            break;
        }
        answered += 1;
    }
    match answered {
        0 => alone(session, leader, view).map(|()| 1),
        _ => Ok(answered),
    }
}
