//! What the server knows about a command besides its handler.

use bitshelf::{Transaction, View};

use super::store::Plan;
use super::{Failure, Outcome, ReadView};
use crate::protocol::{Args, Requests};
use crate::session::Session;

pub struct Command {
    /// In lower case; a subcommand's is like `client|id`.
    pub name: &'static str,
    /// The number of words, name included; if negative, the least number.
    pub arity: i32,
    pub key_positions: KeyPositions,
    pub handler: Handler,
    /// Whether a request would take too long to run under the writer lock.
    pub is_long: Option<fn(&Session, Args, &View) -> bool>,
    /// Whether every request is expected to take long, so that other clients need another thread.
    pub is_slow: bool,
    pub in_multi: InMulti,
    pub open_to_strangers: bool,
    pub in_scripts: bool,
    /// Whether its arguments are kept out of the slow log.
    pub is_private: bool,
    /// Outside a transaction, a request is put off until this is true.
    pub is_ready: Option<fn(&mut Session, Args) -> bool>,
    /// The ids whose data a request would move or erase, in whichever keys hold it.
    pub moved_ids: Option<MovedIds>,
    /// Whether it may replace the database's handle, so that later requests need a new batch.
    pub ends_batch: bool,
    /// Whether [`Command::read`] counts its keys as hits and misses.
    counts_lookups: bool,
}

type MovedIds = fn(&Session, Args, &View) -> Outcome<Vec<Vec<u8>>>;

#[derive(Clone, Copy)]
pub enum Handler {
    /// Touches no key.
    Local(fn(&mut Session, Args) -> Outcome),
    Read(fn(&mut Session, Args, ReadView) -> Outcome),
    /// Must check its arguments before it writes: a refusal rolls nothing back.
    Write(fn(&mut Session, Args, &mut Transaction) -> Outcome),
    Store(fn(&Session, Args, &View) -> Outcome<Plan>),
    /// Answers the request at an index and those like it that follow, and returns how many.
    ReadRun(fn(&mut Session, &Requests, usize, ReadView) -> Outcome<usize>),
    WriteRun(fn(&mut Session, &Requests, usize, &mut Transaction) -> Outcome<usize>),
    Exec,
    Family(&'static [Command]),
}

#[derive(Clone, Copy)]
pub enum InMulti {
    Queued,
    Runs,
    Refused,
}

/// As `COMMAND` reports them: the first key, the last (-1 for the last word) and the step.
#[derive(Clone, Copy)]
pub struct KeyPositions(pub usize, pub i32, pub usize);

impl Command {
    pub const fn new(name: &'static str, arity: i32, keys: KeyPositions, handler: Handler) -> Self {
        Self {
            name,
            arity,
            key_positions: keys,
            handler,
            is_long: None,
            is_slow: false,
            in_multi: InMulti::Queued,
            open_to_strangers: false,
            in_scripts: !matches!(
                handler,
                Handler::Local(_) | Handler::Exec | Handler::Family(_)
            ),
            is_private: false,
            is_ready: None,
            moved_ids: None,
            ends_batch: false,
            counts_lookups: true,
        }
    }

    pub const fn long_if(mut self, is_long: fn(&Session, Args, &View) -> bool) -> Self {
        self.is_long = Some(is_long);
        self
    }

    pub const fn long(mut self) -> Self {
        self.is_slow = true;
        self.long_if(|_, _, _| true)
    }

    pub const fn in_multi(mut self, in_multi: InMulti) -> Self {
        self.in_multi = in_multi;
        self
    }

    pub const fn before_auth(mut self) -> Self {
        self.open_to_strangers = true;
        self
    }

    pub const fn in_scripts(mut self, in_scripts: bool) -> Self {
        self.in_scripts = in_scripts;
        self
    }

    pub const fn private(mut self) -> Self {
        self.is_private = true;
        self
    }

    pub const fn once(mut self, is_ready: fn(&mut Session, Args) -> bool) -> Self {
        self.is_ready = Some(is_ready);
        self
    }

    pub const fn moves_users(mut self, moved_ids: MovedIds) -> Self {
        self.moved_ids = Some(moved_ids);
        self
    }

    pub const fn ends_batch(mut self) -> Self {
        self.ends_batch = true;
        self
    }

    /// For a read whose handler counts its hits and misses, or whose lookups Redis does not count.
    pub const fn uncounted(mut self) -> Self {
        self.counts_lookups = false;
        self
    }

    /// The command as a standby runs it: a script gets a snapshot, and fails only if it writes.
    pub fn on_standby(&'static self) -> &'static Self {
        (super::table::ON_STANDBY
            .iter()
            .find(|twin| twin.name == self.name))
        .unwrap_or(self)
    }

    /// Runs a command that does not write. Returns how many requests it answered.
    pub fn read(
        &self,
        session: &mut Session,
        requests: &Requests,
        index: usize,
        view: ReadView,
    ) -> Outcome<usize> {
        match self.handler {
            Handler::Read(handler) => {
                let args = requests.get(index);
                handler(session, args, view)?;
                for name in self.keys(args).filter(|_| self.counts_lookups) {
                    session.note_lookups(1, view.info(session.key(name))?.is_some().into());
                }
                Ok(1)
            }
            Handler::ReadRun(handler) => handler(session, requests, index, view),
            _ => unreachable!("{} reads no key", self.name),
        }
    }

    /// Runs a command that [writes](Self::writes). Returns how many requests it answered.
    pub fn write(
        &self,
        session: &mut Session,
        requests: &Requests,
        index: usize,
        tx: &mut Transaction,
    ) -> Outcome<usize> {
        let args = requests.get(index);
        let answered = match self.handler {
            Handler::Write(handler) => handler(session, args, tx).map(|()| 1),
            Handler::WriteRun(handler) => handler(session, requests, index, tx),
            Handler::Store(plan) => {
                (plan(session, args, tx)?.carry_out(session, tx, None)).map(|()| 1)
            }
            _ => unreachable!("{} writes no key", self.name),
        };
        answered.map_err(Failure::during_write)
    }

    pub fn subcommands(&self) -> &'static [Self] {
        match self.handler {
            Handler::Family(members) => members,
            _ => &[],
        }
    }

    pub fn last_word(&self) -> &'static str {
        self.name
            .rsplit_once('|')
            .map_or(self.name, |(_, word)| word)
    }

    pub fn writes(&self) -> bool {
        matches!(
            self.handler,
            Handler::Write(_) | Handler::Store(_) | Handler::WriteRun(_)
        )
    }

    pub fn takes(&self, words: usize) -> bool {
        let least = self.arity.unsigned_abs() as usize;
        words == least || (self.arity < 0 && words > least)
    }

    pub fn keys<'a>(&self, args: Args<'a>) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let KeyPositions(first, last, step) = self.key_positions;
        let count = match usize::try_from(last) {
            Ok(0) => 0,
            Ok(last) => last + 1 - first,
            Err(_) => usize::MAX,
        };
        args.iter_from(first).take(count).step_by(step.max(1))
    }
}
