//! `BITOP` and `SHELF.STORE`: the commands that store an expression's result.

use bitshelf::{Expr, Key, Prepared, Transaction, View};

use super::failure::{SYNTAX, excerpt};
use super::{Outcome, byte_len, parse, refuse, shelf, value};
use crate::memory::Lease;
use crate::protocol::Args;
use crate::session::Session;

/// About what a plan takes for each key that it reads.
const SOURCE_BYTES: usize = 512;

/// What to store where. It depends on the view it was made from, by way of the inputs' lengths.
pub struct Plan {
    destination: Key,
    expr: Expr,
    answer: Answer,
    /// The keys that the command names as its sources, and how many of them exist.
    lookups: (usize, usize),
    _lease: Option<Lease>,
}

#[derive(PartialEq)]
enum Answer {
    /// The longest input's length. As in Redis, an empty result deletes the destination.
    Length(u64),
    Count,
}

/// A plan evaluated on a snapshot. The engine redoes whatever has changed since.
pub struct EarlyResult {
    expr: Expr,
    prepared: Prepared,
    _lease: Option<Lease>,
}

impl Plan {
    /// Fails if clients have no memory left for the result.
    pub fn prepare(self, session: &Session, view: &View) -> Outcome<EarlyResult> {
        // The engine holds no larger result in memory.
        let most = session.server.cache_budget / 4;
        let bytes = match self.answer {
            Answer::Length(len) => len.min(most),
            Answer::Count => most,
        };
        Ok(EarlyResult {
            _lease: session.lease(bytes.try_into().unwrap_or(usize::MAX))?,
            prepared: view.prepare(&self.expr)?,
            expr: self.expr,
        })
    }

    pub fn carry_out(
        self,
        session: &mut Session,
        tx: &mut Transaction,
        early: Option<EarlyResult>,
    ) -> Outcome {
        let key = &self.destination;
        session.note_lookups(self.lookups.0, self.lookups.1);
        if self.answer == Answer::Length(0) {
            session.note_changes(key, tx.delete(key)?.into());
            session.reply.integer(0);
            return Ok(());
        }
        let count = match early {
            Some(early) if early.expr == self.expr => tx.store_prepared(key, early.prepared)?,
            _ => tx.store(key, &self.expr)?,
        };
        session.note_changes(key, 1);
        session.reply.unsigned(match self.answer {
            Answer::Length(len) => len,
            Answer::Count => count,
        });
        Ok(())
    }
}

pub fn shelf_store(session: &Session, args: Args, _: &View) -> Outcome<Plan> {
    Ok(Plan {
        destination: session.key(&args[1]),
        expr: shelf::expression(session, &args[2])?,
        answer: Answer::Count,
        lookups: (0, 0),
        _lease: None,
    })
}

pub fn bitop(session: &Session, args: Args, view: &View) -> Outcome<Plan> {
    let _lease = session.lease(args.len() * SOURCE_BYTES)?;
    let keys: Vec<Key> = args.iter_from(3).map(|name| session.key(name)).collect();
    let mut found = 0;
    let len: Outcome<u64> = keys.iter().try_fold(0, |longest: u64, key| {
        let len = byte_len(view, key)?;
        found += usize::from(len.is_some());
        Ok(longest.max(len.unwrap_or(0)))
    });
    let (first, others) = (Expr::key(&keys[0]), &keys[1..]);
    let expr = match (&*parse::keyword(&args[1]), others.is_empty()) {
        (b"and", _) => Expr::all(&keys),
        (b"or", _) => Expr::any(&keys),
        (b"xor", _) => Expr::odd(&keys),
        (b"one", _) => Expr::exactly(1, &keys),
        (b"diff", false) => first - Expr::any(others),
        (b"diff1", false) => Expr::any(others) - first,
        (b"andor", false) => first & Expr::any(others),
        (b"diff" | b"diff1" | b"andor", true) => {
            let name = excerpt(&args[1]).to_uppercase();
            return refuse(format!(
                "ERR BITOP {name} must be called with at least two source keys."
            ));
        }
        (b"not", true) => {
            let len = len.clone()?;
            value::check_spellable(len)?;
            Expr::range(..len * 8) - first
        }
        (b"not", false) => return refuse("ERR BITOP NOT must be called with a single source key."),
        _ => return Err(SYNTAX),
    };
    Ok(Plan {
        destination: session.key(&args[2]),
        expr,
        answer: Answer::Length(len?),
        lookups: (keys.len(), found),
        _lease,
    })
}
