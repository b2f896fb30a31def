//! Commands on the fields of a hash that they name. Neighbours in a pipeline that have one key
//! reach the engine as one call.

use bitshelf::{HashView, Key, Transaction, View};

use super::{Failure, Outcome, ReadView, counters, parse, refuse};
use crate::memory::Lease;
use crate::protocol::{self, Args, Reply, Requests};
use crate::session::Session;

/// Bounds the memory of a run, and how long it holds the writer lock.
const LONGEST_RUN: usize = 2048;
const RUN_BYTES: usize = 128 * 1024;
/// What the engine takes for each field that it writes, besides copies of its bytes.
pub const PAIR_OVERHEAD_BYTES: usize = 160;

/// Opens a hash, with the memory for its longest value.
pub fn open(session: &Session, name: &[u8], view: &View) -> Outcome<(HashView, Option<Lease>)> {
    let hash = view.hash(session.key(name))?;
    let lease = session.lease(hash.longest_bytes())?;
    Ok((hash, lease))
}

/// The request at `first`, and those after it with the same command, key and number of words.
fn run_from(requests: &Requests, first: usize) -> impl Iterator<Item = Args<'_>> + Clone {
    let (leader, mut bytes) = (requests.get(first), 0);
    let is_alike = move |args: &Args| {
        bytes += args.iter_from(1).map(<[u8]>::len).sum::<usize>();
        args.len() == leader.len()
            && args[0] == leader[0]
            && args[1] == leader[1]
            && bytes < RUN_BYTES
    };
    // A run that begins with a large request could be refused as a whole.
    let is_small = Requests::cost_of(leader) < RUN_BYTES / 4;
    let later = (first + 1..requests.len()).map(|index| requests.get(index));
    let most = if is_small {
        LONGEST_RUN / (leader.len() / 2)
    } else {
        0
    };
    [leader]
        .into_iter()
        .chain(later.take(most).take_while(is_alike))
}

fn send_value(reply: &mut Reply, value: Option<&[u8]>) -> Outcome {
    match value {
        Some(value) => reply.long_bulk(value)?,
        None => reply.null(),
    }
    Ok(())
}

/// `HGET`, `HEXISTS` and `HSTRLEN`.
pub fn hget(
    session: &mut Session,
    requests: &Requests,
    at: usize,
    view: ReadView,
) -> Outcome<usize> {
    let leader = requests.get(at);
    let (mut hash, _lease) = open(session, &leader[1], &view)?;
    // Long values are sent one by one, so that a client that does not read holds up its requests.
    let most = (64 * RUN_BYTES / hash.longest_bytes().max(1)).max(1);
    let fields: Vec<_> = (run_from(requests, at)
        .take(most)
        .filter_map(|args| args.get(2)))
    .collect();
    let (name, reply) = (parse::keyword(&leader[0]), &mut session.reply);
    hash.get_each(&fields, |value| {
        match &*name {
            b"hexists" => reply.bit(value.is_some()),
            b"hstrlen" => reply.unsigned(value.map_or(0, <[u8]>::len) as u64),
            _ => send_value(reply, value)?,
        }
        Ok::<_, Failure>(())
    })?;
    session.note_lookups(fields.len(), fields.len() * usize::from(!hash.is_empty()));
    Ok(fields.len())
}

pub fn hmget(session: &mut Session, args: Args, view: ReadView) -> Outcome {
    let (mut hash, _lease) = open(session, &args[1], &view)?;
    let fields: Vec<_> = args.iter_from(2).collect();
    session.reply.array(fields.len());
    hash.get_each(&fields, |value| send_value(&mut session.reply, value))
}

pub fn hlen(session: &mut Session, args: Args, view: ReadView) -> Outcome {
    let len = view.hash(session.key(&args[1]))?.len();
    session.reply.unsigned(len);
    Ok(())
}

/// Returns whether each field was new.
fn set(
    session: &Session,
    tx: &mut Transaction,
    key: &Key,
    pairs: &[(&[u8], &[u8])],
) -> Outcome<Vec<bool>> {
    let cost =
        |(field, value): &(&[u8], &[u8])| 2 * (field.len() + value.len()) + PAIR_OVERHEAD_BYTES;
    let _lease = session.lease(pairs.iter().map(cost).sum())?;
    let added = tx.hash_set(key, pairs)?;
    session.note_changes(key, pairs.len());
    Ok(added)
}

/// `HSET` and `HMSET`.
pub fn hset(
    session: &mut Session,
    requests: &Requests,
    at: usize,
    tx: &mut Transaction,
) -> Outcome<usize> {
    let leader = requests.get(at);
    let counts = leader[0].eq_ignore_ascii_case(b"hset");
    if !leader.len().is_multiple_of(2) {
        return Err(Failure::arity(if counts { "hset" } else { "hmset" }));
    }
    let fits = |(nth, args): &(usize, Args)| *nth == 0 || Requests::cost_of(*args) < RUN_BYTES / 4;
    let pairs: Vec<_> = (run_from(requests, at).enumerate().take_while(fits))
        .flat_map(|(_, args)| {
            args.iter_from(2)
                .step_by(2)
                .zip(args.iter_from(3).step_by(2))
        })
        .collect();
    let added = set(session, tx, &session.key(&leader[1]), &pairs)?;
    let by_request = added.chunks(leader.len() / 2 - 1);
    for added in by_request.clone() {
        match counts {
            true => (session.reply).unsigned(added.iter().map(|new| u64::from(*new)).sum()),
            false => session.reply.ok(),
        }
    }
    Ok(by_request.len())
}

pub fn hsetnx(session: &mut Session, args: Args, tx: &mut Transaction) -> Outcome {
    let is_new = open(session, &args[1], tx)?.0.get(&args[2])?.is_none();
    if is_new {
        set(session, tx, &session.key(&args[1]), &[(&args[2], &args[3])])?;
    }
    session.reply.bit(is_new);
    Ok(())
}

pub fn hdel(session: &mut Session, args: Args, tx: &mut Transaction) -> Outcome {
    let removed = remove(
        session,
        tx,
        &args[1],
        &args.iter_from(2).collect::<Vec<_>>(),
    )?;
    session.reply.unsigned(removed);
    Ok(())
}

fn remove(session: &Session, tx: &mut Transaction, name: &[u8], fields: &[&[u8]]) -> Outcome<u64> {
    let (key, _lease) = (
        session.key(name),
        session.lease(fields.len() * PAIR_OVERHEAD_BYTES)?,
    );
    let removed = tx.hash_remove(&key, fields)?;
    session.note_changes(&key, removed as usize);
    Ok(removed)
}

pub fn hgetdel(session: &mut Session, args: Args, tx: &mut Transaction) -> Outcome {
    let (mut hash, _lease) = open(session, &args[1], tx)?;
    if !args[2].eq_ignore_ascii_case(b"fields") {
        return refuse("ERR Mandatory argument FIELDS is missing or not at the right position");
    }
    let fields: Vec<_> = args.iter_from(4).collect();
    match protocol::integer(&args[3]) {
        None | Some(..=0) => return refuse("ERR Number of fields must be a positive integer"),
        Some(count) if count != fields.len() as i64 => {
            return refuse("ERR The `numfields` parameter must match the number of arguments");
        }
        Some(_) => session.reply.array(fields.len()),
    }
    let (mut asked, mut taken) = (fields.iter(), foldhash::HashSet::default());
    hash.get_each(&fields, |value| {
        let is_first = taken.insert(asked.next());
        send_value(&mut session.reply, value.filter(|_| is_first))
    })?;
    drop(hash);
    remove(session, tx, &args[1], &fields).map(drop)
}

pub fn hincrby(session: &mut Session, args: Args, tx: &mut Transaction) -> Outcome {
    let by = parse::integer(&args[3])?;
    update(session, args, tx, |session, old| {
        match protocol::integer(old) {
            Some(old) => counters::add_integers(&mut session.reply, old, by),
            None => refuse("ERR hash value is not an integer"),
        }
    })
}

pub fn hincrbyfloat(session: &mut Session, args: Args, tx: &mut Transaction) -> Outcome {
    let by = counters::parse_float(&args[3]).ok_or(counters::NOT_A_FLOAT)?;
    if !rustc_apfloat::Float::is_finite(by) {
        return refuse("ERR value is NaN or Infinity");
    }
    update(
        session,
        args,
        tx,
        |session, old| match counters::parse_float(old) {
            Some(old) => counters::add_floats(&mut session.reply, old, by),
            None => refuse("ERR hash value is not a float"),
        },
    )
}

/// Replaces a field's value, which is "0" if it is missing.
fn update(
    session: &mut Session,
    args: Args,
    tx: &mut Transaction,
    change: impl FnOnce(&mut Session, &[u8]) -> Outcome<String>,
) -> Outcome {
    let old = open(session, &args[1], tx)?.0.get(&args[2])?;
    let new = change(session, old.as_deref().unwrap_or(b"0"))?;
    set(
        session,
        tx,
        &session.key(&args[1]),
        &[(&args[2], new.as_bytes())],
    )
    .map(drop)
}
