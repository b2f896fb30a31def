//! `SET`, `GETEX` and `DELEX`, with their conditions and expiry options, and `DIGEST`.

use bitshelf::{Key, KeyKind, Transaction, View};
use xxhash_rust::xxh3::Xxh3Default;

use super::expiry::{self, Deadline, Timing};
use super::failure::SYNTAX;
use super::{Failure, Outcome, ReadView, byte_len, keys, parse, refuse, value};
use crate::protocol::{Args, Reply};
use crate::session::Session;

pub fn set(session: &mut Session, args: Args, tx: &mut Transaction) -> Outcome {
    let (mut presence, mut comparison, mut lifetime, mut get) = (None, None, None, false);
    let mut words = args.iter_from(3);
    while let Some(word) = words.next() {
        match &*parse::keyword(word) {
            b"get" => get = true,
            b"nx" => choose(&mut presence, Condition::Missing, b"")?,
            b"xx" => choose(&mut presence, Condition::Present, b"")?,
            b"keepttl" => choose(&mut lifetime, Lifetime::Kept, b"")?,
            name => match Condition::comparison(name) {
                // Redis takes NX or XX after a comparison, but not before one.
                Some(_) if presence.is_some() => return Err(SYNTAX),
                Some(kind) => choose(&mut comparison, kind, parse::value(&mut words)?)?,
                None => choose(
                    &mut lifetime,
                    Lifetime::timed(name)?,
                    parse::value(&mut words)?,
                )?,
            },
        }
    }
    let deadline = deadline(lifetime, args, tx)?;
    let key = session.key(&args[1]);
    let mut allowed = true;
    for (condition, operand) in presence.into_iter().chain(comparison) {
        allowed = allowed && condition.holds(session, tx, &key, operand)?;
    }
    if get {
        value::send(session, ReadView::Transaction(tx), &key)?;
    } else {
        (session.reply).optional(allowed.then_some("OK"), Reply::status);
    }
    if !allowed {
        return Ok(());
    }
    let expires_at = match deadline {
        Some(deadline) if deadline.has_passed => {
            session.note_changes(&key, tx.delete(&key)?.into());
            return Ok(());
        }
        Some(deadline) => Some(deadline.time),
        None if lifetime.is_some() => tx.info(&key)?.and_then(|info| info.expires_at),
        None => None,
    };
    value::replace(tx, &key, &args[2], expires_at)?;
    session.note_changes(&key, 1);
    Ok(())
}

pub fn getex(session: &mut Session, args: Args, tx: &mut Transaction) -> Outcome {
    let mut lifetime = None;
    let mut words = args.iter_from(2);
    while let Some(word) = words.next() {
        match &*parse::keyword(word) {
            b"persist" => choose(&mut lifetime, Lifetime::Endless, b"")?,
            name => choose(
                &mut lifetime,
                Lifetime::timed(name)?,
                parse::value(&mut words)?,
            )?,
        }
    }
    let key = session.key(&args[1]);
    if value::send(session, ReadView::Transaction(tx), &key)? && lifetime.is_some() {
        match deadline(lifetime, args, tx)? {
            Some(deadline) => deadline.apply(session, tx, &key)?,
            None => expiry::remove(session, tx, &key)?,
        };
    }
    Ok(())
}

pub fn delex(session: &mut Session, args: Args, tx: &mut Transaction) -> Outcome {
    if !matches!(args.len(), 2 | 4) {
        return Err(Failure::arity("delex"));
    }
    let key = session.key(&args[1]);
    let kind = tx.info(&key)?.map(|info| info.kind);
    let mut doomed = kind.is_some();
    if doomed && args.len() == 4 {
        if kind != Some(KeyKind::Bitmap) {
            return refuse("ERR Key should be of string type if conditions are specified");
        }
        let Some(condition) = Condition::comparison(&parse::keyword(&args[2])) else {
            return refuse("ERR Invalid condition. Use IFEQ, IFNE, IFDEQ, or IFDNE");
        };
        doomed = condition.holds(session, tx, &key, &args[3])?;
    }
    if doomed {
        keys::delete(session, tx, &key)?;
    }
    session.reply.bit(doomed);
    Ok(())
}

pub fn digest(session: &mut Session, args: Args, view: ReadView) -> Outcome {
    let key = session.key(&args[1]);
    let digest = byte_len(&view, &key)?.map(|len| digest_of(&view, &key, len));
    session.reply.optional(digest.transpose()?, Reply::bulk);
    Ok(())
}

fn digest_of(view: &View, key: &Key, len: u64) -> Outcome<String> {
    let mut hasher = Xxh3Default::new();
    value::read(view, key, len, |piece| hasher.update(piece))?;
    Ok(format!("{:016x}", hasher.digest()))
}

fn is_equal(view: &View, key: &Key, len: u64, mut operand: &[u8]) -> Outcome<bool> {
    let mut equal = len == operand.len() as u64;
    if equal {
        value::read(view, key, len, |piece| {
            equal &= operand.split_off(..piece.len()) == Some(piece);
        })?;
    }
    Ok(equal)
}

/// One of several options that exclude each other, with its operand.
type Choice<'a, T> = Option<(T, &'a [u8])>;

/// An option may be repeated, and then its last operand counts.
fn choose<'a, T: PartialEq>(choice: &mut Choice<'a, T>, option: T, operand: &'a [u8]) -> Outcome {
    if choice.as_ref().is_some_and(|(other, _)| *other != option) {
        return Err(SYNTAX);
    }
    *choice = Some((option, operand));
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
enum Lifetime {
    Timed(Timing),
    Kept,
    Endless,
}

impl Lifetime {
    fn timed(option: &[u8]) -> Outcome<Self> {
        Timing::of_option(option).map(Self::Timed).ok_or(SYNTAX)
    }
}

fn deadline(lifetime: Choice<Lifetime>, args: Args, tx: &Transaction) -> Outcome<Option<Deadline>> {
    match lifetime {
        Some((Lifetime::Timed(timing), time)) => timing.positive_deadline(args, time, tx).map(Some),
        _ => Ok(None),
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Condition {
    Missing,
    Present,
    Value { equal: bool },
    Digest { equal: bool },
}

impl Condition {
    fn comparison(option: &[u8]) -> Option<Self> {
        match option {
            b"ifeq" => Some(Self::Value { equal: true }),
            b"ifne" => Some(Self::Value { equal: false }),
            b"ifdeq" => Some(Self::Digest { equal: true }),
            b"ifdne" => Some(Self::Digest { equal: false }),
            _ => None,
        }
    }

    fn holds(self, session: &Session, view: &View, key: &Key, operand: &[u8]) -> Outcome<bool> {
        let len = match self {
            Self::Missing | Self::Present => view.info(key)?.map(|info| info.byte_len),
            // Redis counts a comparison as a hit, but a missing key as no miss.
            _ => byte_len(view, key)?.inspect(|_| session.note_lookups(1, 1)),
        };
        Ok(match (self, len) {
            (Self::Missing, len) => len.is_none(),
            (Self::Present, len) => len.is_some(),
            (Self::Value { equal } | Self::Digest { equal }, None) => !equal,
            (Self::Value { equal }, Some(len)) => equal == is_equal(view, key, len, operand)?,
            (Self::Digest { .. }, Some(_)) if operand.len() != 16 => {
                return refuse("ERR must be exactly 16 hexadecimal characters");
            }
            (Self::Digest { equal }, Some(len)) => {
                equal == operand.eq_ignore_ascii_case(digest_of(view, key, len)?.as_bytes())
            }
        })
    }
}
