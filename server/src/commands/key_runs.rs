//! `SET` and `DEL`. Neighbours in a pipeline are done together, in the order of their keys.

use bitshelf::{Key, Transaction, event_of};
use bitshelf_analytics::delete_each;

use super::{Failure, KEYS_AHEAD, Outcome, conditional, keys};
use crate::protocol::{Args, Requests};
use crate::session::Session;

/// These bound how long one run holds the writer lock.
const MOST_KEYS: usize = 1024;
const MOST_VALUE_BYTES: usize = 256 * 1024;

pub fn set(
    session: &mut Session,
    requests: &Requests,
    at: usize,
    tx: &mut Transaction,
) -> Outcome<usize> {
    let (leader, mut value_bytes) = (requests.get(at), 0);
    let run = requests.iter_from(at).take(MOST_KEYS).take_while(|args| {
        value_bytes += args.get(2).map_or(0, <[u8]>::len);
        args.len() == 3 && can_join(*args, leader) && value_bytes <= MOST_VALUE_BYTES
    });
    let keyed = |(place, args): (usize, Args)| (session.key(&args[1]), place);
    let mut keys = Vec::from_iter(run.enumerate().map(keyed));
    if keys.len() < 2 {
        // Options such as `NX` look the key up, and so will those of the next requests.
        if at.is_multiple_of(KEYS_AHEAD) {
            let later = requests.iter_from(at + 1).take(KEYS_AHEAD - 1);
            let later = later.filter(|args| args.len() > 3 && is_like(*args, leader));
            tx.prefetch(later.map(|args| session.key(&args[1])));
        }
        return conditional::set(session, leader, tx).map(|()| 1);
    }
    keys.sort_unstable();
    let mut outcomes = vec![Ok(()); keys.len()];
    for (key, place) in &keys {
        let outcome = tx.replace_bytes(key, &requests.get(at + place)[2]);
        match outcome.map_err(|error| Failure::from(error).during_write()) {
            Ok(()) => session.note_changes(key, 1),
            Err(failure) if failure.loses_transaction() => return Err(failure),
            Err(failure) => outcomes[*place] = Err(Box::new(failure)),
        }
    }
    for outcome in outcomes {
        match outcome {
            Ok(()) => session.reply.ok(),
            Err(failure) => session.reply_error(failure),
        }
        // The other keys have been written, so the replies are kept in any case.
        session.reply.relieve().ok();
    }
    Ok(keys.len())
}

/// `DEL` and `UNLINK`.
pub fn del(
    session: &mut Session,
    requests: &Requests,
    at: usize,
    tx: &mut Transaction,
) -> Outcome<usize> {
    let leader = requests.get(at);
    let run = (requests.iter_from(at).take(MOST_KEYS))
        .take_while(|args| args.len() == 2 && can_join(*args, leader));
    let keys = Vec::from_iter(run.map(|args| session.key(&args[1])));
    if keys.len() < 2 {
        return keys::del(session, leader, tx).map(|()| 1);
    }
    for (key, existed) in keys.iter().zip(delete_each(tx, &keys)?) {
        session.note_changes(key, existed.into());
        session.reply.bit(existed);
    }
    Ok(keys.len())
}

/// Whether a request can be part of the leader's run. A day of an event cannot, since whether it is
/// refused depends on the requests before it.
fn can_join(args: Args, leader: Args) -> bool {
    is_like(args, leader) && event_of(&args[1]).is_none()
}

/// Whether a request with a key has the leader's command, and a key that is not too long.
fn is_like(args: Args, leader: Args) -> bool {
    args[0] == leader[0] && args[1].len() <= Key::MAX_BYTES
}
