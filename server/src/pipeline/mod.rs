//! Runs the requests that arrived together, so that they share a snapshot or a sync.
//!
//! Writes, and quick reads that follow them, go through a transaction. A long read first waits for
//! the writes to be durable and then uses a snapshot, so that it never holds the writer lock. When
//! [`run`] returns, every reply may be sent.

mod admission;
mod batch;
mod exec;

use std::collections::BTreeMap;

use batch::Batch;
use bitshelf::Key;

use crate::commands::{
    self, BitRun, Command, EarlyResult, Failure, Handler, KEYS_AHEAD, Outcome, Source,
};
use crate::protocol::{Args, Mark, Requests};
use crate::session::Session;

/// More keys of one request would leave the processor's cache before their turn.
const MOST_PREFETCHED: usize = 1024;

/// Runs requests from `first` on, and returns the first that has to wait.
pub fn run(session: &mut Session, requests: &Requests, first: usize) -> usize {
    let mut runner = Runner {
        batch: Batch::new(&session.server.db),
        settled: (session.reply.mark(), first),
        next: first,
        announced: first,
        atomic: false,
        prepared: BTreeMap::new(),
        session,
    };
    if let Err(error) = runner.run_all(requests) {
        runner.retract(&error);
    }
    runner.next
}

struct Runner<'a, 'server> {
    session: &'a mut Session<'server>,
    batch: Batch<'server>,
    /// The first reply, and its request, that may rest on a write not yet durable.
    settled: (Mark, usize),
    next: usize,
    /// The first request whose keys the engine has not been told of.
    announced: usize,
    /// Inside `EXEC`, where everything uses one snapshot or one transaction.
    atomic: bool,
    /// Stores evaluated ahead of their turn, by the index of their request.
    prepared: BTreeMap<usize, EarlyResult>,
}

impl Runner<'_, '_> {
    fn run_all(&mut self, requests: &Requests) -> bitshelf::Result<()> {
        while self.next < requests.len() && !self.session.closing && !self.session.is_backed_up() {
            let index = self.next;
            if !self.batch.is_unsettled() {
                self.settled = (self.session.reply.mark(), index);
            }
            self.next += 1;
            if let Some(command) = admission::admit(self.session, requests.get(index)) {
                self.next = index + self.answer(command, requests, index)?;
            }
            self.batch.share_lock()?;
        }
        self.batch.settle()
    }

    /// After a failed write, takes back the replies that promised more than the disk is known to
    /// hold. The connection ends, since a `SELECT` among those requests did take effect.
    fn retract(&mut self, error: &bitshelf::Error) {
        log::error!("a write failed: {error}");
        let (mark, first) = self.settled;
        self.session.reply.rewind(mark);
        for _ in first..self.next {
            self.session.reply_error(Failure::from(error.clone()));
        }
        self.session.closing = true;
    }

    /// Answers the request at `index` and perhaps some like it that follow; returns how many.
    fn answer(
        &mut self,
        command: &Command,
        requests: &Requests,
        index: usize,
    ) -> bitshelf::Result<usize> {
        let mark = self.session.reply.mark();
        let answered = match self.execute(command, requests, index) {
            Ok(answered) => answered,
            Err(Failure::Write(error)) => return Err(error),
            Err(failure) => {
                self.session.reply.rewind(mark);
                self.session.reply_error(failure);
                1
            }
        };
        self.session.server.totals.commands.add(answered);
        Ok(answered)
    }

    fn execute(&mut self, command: &Command, requests: &Requests, index: usize) -> Outcome<usize> {
        let args = requests.get(index);
        if self.atomic {
            if !command.writes() {
                commands::check_room(&self.session.reply, 0)?;
            }
        } else if let Handler::Store(_) = command.handler {
            self.prepare(command, args, index)?;
        } else if self.batch.is_unsettled() && self.is_long(command, args)? {
            self.settle()?;
        }
        self.look_ahead(command, requests, index)?;
        let Self { session, batch, .. } = self;
        match command.handler {
            Handler::Local(handler) => handler(session, args)?,
            Handler::Read(handler) => handler(session, args, batch.source()?)?,
            Handler::Write(handler) => {
                handler(session, args, batch.transaction()?).map_err(Failure::during_write)?;
            }
            Handler::Store(plan) => {
                let (early, tx) = (self.prepared.remove(&index), batch.transaction()?);
                let plan = plan(session, args, tx)?;
                (plan.carry_out(session, tx, early)).map_err(Failure::during_write)?;
            }
            Handler::GetBits => {
                return BitRun::gather(requests, index)?.get(session, &*batch.source()?);
            }
            Handler::SetBits => {
                let run = BitRun::gather(requests, index)?;
                return (run.set(session, batch.transaction()?)).map_err(Failure::during_write);
            }
            Handler::Exec => self.exec()?,
            Handler::Family(_) => unreachable!("`find` resolves subcommands"),
        }
        Ok(1)
    }

    /// Tells the engine of the keys that this request and the next ones most likely name.
    fn look_ahead(&mut self, command: &Command, requests: &Requests, index: usize) -> Outcome {
        let view = match command.handler {
            _ if index < self.announced || self.atomic => return Ok(()),
            Handler::Read(_) => self.batch.source()?,
            Handler::Write(_) => Source::Transaction(self.batch.transaction()?),
            _ => return Ok(()),
        };
        self.announced = index + KEYS_AHEAD;
        let later = requests.iter_from(index + 1).take(KEYS_AHEAD - 1);
        let mut names = command
            .keys(requests.get(index))
            .take(MOST_PREFETCHED)
            .chain(later.filter_map(|args| args.get(1)));
        let first = names.next();
        let others = names.filter(|name| Some(*name) != first && name.len() <= Key::MAX_BYTES);
        view.prefetch(others.map(|name| self.session.key(name)));
        Ok(())
    }

    fn is_long(&mut self, command: &Command, args: Args) -> Outcome<bool> {
        match command.is_long {
            Some(is_long) => Ok(is_long(self.session, args, &*self.batch.source()?)),
            None => Ok(false),
        }
    }

    /// Evaluates a long store on a snapshot, so that the writer lock is needed only to publish it.
    fn prepare(&mut self, command: &Command, args: Args, index: usize) -> Outcome {
        if let Handler::Store(plan) = command.handler
            && self.is_long(command, args)?
        {
            self.settle()?;
            let view = self.batch.source()?;
            // A failure here is met again, and reported, when the command runs.
            if let Ok(early) = plan(self.session, args, &view).and_then(|plan| plan.prepare(&view))
            {
                self.prepared.insert(index, early);
            }
        }
        Ok(())
    }

    fn settle(&mut self) -> Outcome {
        self.batch.settle().map_err(Failure::Write)
    }
}
