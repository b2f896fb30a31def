//! The `EXPIRE` and `TTL` families, and the four ways to write a deadline.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bitshelf::{Key, Transaction, View};
use bitshelf_analytics::note_expiry;

use super::failure::excerpt;
use super::{Outcome, ReadView, keys, parse, refuse};
use crate::protocol::Args;
use crate::session::Session;

/// Seconds or milliseconds, from now or from 1970.
#[derive(Clone, Copy, PartialEq)]
pub struct Timing {
    unit_millis: i64,
    absolute: bool,
}

#[derive(Clone, Copy)]
pub struct Deadline {
    pub time: SystemTime,
    /// Whether the key is to be deleted at once. A time that has passed only by a clock that has
    /// just jumped hides the key instead, so that a wrong clock destroys nothing.
    pub has_passed: bool,
}

impl Timing {
    /// Redis's names tell: a leading P means milliseconds, a final AT or TIME means since 1970.
    pub fn of_command(name: &[u8]) -> Self {
        let name = parse::keyword(name);
        Self {
            unit_millis: if name.starts_with(b"p") { 1 } else { 1000 },
            absolute: name.ends_with(b"at") || name.ends_with(b"time"),
        }
    }

    pub fn in_millis(absolute: bool) -> Self {
        let unit_millis = 1;
        Self {
            unit_millis,
            absolute,
        }
    }

    pub fn of_option(name: &[u8]) -> Option<Self> {
        matches!(name, b"ex" | b"px" | b"exat" | b"pxat").then(|| Self::of_command(name))
    }

    /// `SET` and its kin take only times above zero.
    pub fn positive_deadline(self, args: Args, time: &[u8], tx: &Transaction) -> Outcome<Deadline> {
        match parse::integer(time)? {
            ..=0 => invalid_time(args),
            time => self.deadline(args, time, tx),
        }
    }

    fn deadline(self, args: Args, time: i64, tx: &Transaction) -> Outcome<Deadline> {
        let resolve = || {
            let at = (time.checked_mul(self.unit_millis)?).checked_add(self.origin(tx))?;
            Some(Deadline {
                time: UNIX_EPOCH.checked_add(Duration::from_millis(at.max(0) as u64))?,
                has_passed: time <= 0 || (self.absolute && at <= unix_millis(tx.trusted_now())),
            })
        };
        resolve().map_or_else(|| invalid_time(args), Ok)
    }

    fn origin(self, view: &View) -> i64 {
        if self.absolute {
            0
        } else {
            unix_millis(view.now())
        }
    }
}

impl Deadline {
    /// Gives the key this deadline, or deletes it if that has passed. Returns whether it existed.
    pub fn apply(self, session: &Session, tx: &mut Transaction, key: &Key) -> Outcome<bool> {
        if self.has_passed {
            return keys::delete(session, tx, key);
        }
        let existed = tx.expire_at(key, Some(self.time))?;
        note_expiry(tx, key)?;
        session.note_changes(key, existed.into());
        Ok(existed)
    }
}

fn invalid_time<T>(args: Args) -> Outcome<T> {
    let command = excerpt(&args[0]).to_lowercase();
    refuse(format!("ERR invalid expire time in '{command}' command"))
}

pub fn unix_millis(time: SystemTime) -> i64 {
    let since = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    since.as_millis().try_into().unwrap_or(i64::MAX)
}

/// `EXPIRE`, `PEXPIRE`, `EXPIREAT` and `PEXPIREAT`.
pub fn expire(session: &mut Session, args: Args, tx: &mut Transaction) -> Outcome {
    let [mut nx, mut xx, mut gt, mut lt] = [false; 4];
    for word in args.iter_from(3) {
        match &*parse::keyword(word) {
            b"nx" => nx = true,
            b"xx" => xx = true,
            b"gt" => gt = true,
            b"lt" => lt = true,
            _ => return refuse(format!("ERR Unsupported option {}", excerpt(word))),
        }
    }
    if nx && (xx || gt || lt) {
        return refuse("ERR NX and XX, GT or LT options at the same time are not compatible");
    }
    if gt && lt {
        return refuse("ERR GT and LT options at the same time are not compatible");
    }
    let deadline = Timing::of_command(&args[0]).deadline(args, parse::integer(&args[2])?, tx)?;
    let key = session.key(&args[1]);
    let allowed = args.len() == 3
        || tx.info(&key)?.is_some_and(|info| match info.expires_at {
            None => !xx && !gt,
            Some(old) => !nx && (!gt || deadline.time > old) && (!lt || deadline.time < old),
        });
    let applied = allowed && deadline.apply(session, tx, &key)?;
    session.reply.bit(applied);
    Ok(())
}

/// `TTL`, `PTTL`, `EXPIRETIME` and `PEXPIRETIME`.
pub fn ttl(session: &mut Session, args: Args, view: ReadView) -> Outcome {
    let timing = Timing::of_command(&args[0]);
    match view
        .info(session.key(&args[1]))?
        .map(|info| info.expires_at)
    {
        None => session.reply.integer(-2),
        Some(None) => session.reply.integer(-1),
        Some(Some(time)) => {
            let millis = (unix_millis(time) - timing.origin(&view)).max(0) as u64;
            let unit = timing.unit_millis as u64;
            session.reply.unsigned((millis + unit / 2) / unit);
        }
    }
    Ok(())
}

pub fn persist(session: &mut Session, args: Args, tx: &mut Transaction) -> Outcome {
    let removed = remove(session, tx, &session.key(&args[1]))?;
    session.reply.bit(removed);
    Ok(())
}

/// Returns whether the key had an expiry.
pub fn remove(session: &Session, tx: &mut Transaction, key: &Key) -> Outcome<bool> {
    let expires = tx.info(key)?.is_some_and(|info| info.expires_at.is_some());
    if expires {
        tx.expire_at(key, None)?;
        note_expiry(tx, key)?;
        session.note_changes(key, 1);
    }
    Ok(expires)
}
