//! Runs the requests that arrived together, so that they share a snapshot or a sync.
//!
//! Writes, and quick reads that follow them, go through a transaction. A long read first waits for
//! the writes to be durable and then uses a snapshot, so that it never holds the writer lock. The last
//! sync is left to the caller of [`run`], so that many clients can share it.

mod admission;
mod batch;
mod exec;
mod meter;
mod survey;
mod turn;

use std::collections::BTreeMap;
use std::time::Instant;

use batch::Batch;
use bitshelf::{Key, Pending};
use meter::Meter;
use survey::REQUESTS_PER_SURVEY;
use turn::Turn;

use crate::commands::{Command, EarlyResult, Failure, Handler, KEYS_AHEAD, Outcome, ReadView};
use crate::protocol::{Args, Mark, Requests};
use crate::session::{Session, Written};

/// More keys of one request would leave the processor's cache before their turn.
const MOST_PREFETCHED: usize = 1024;

/// Runs requests from `first` on, and calls `call_relief` before anything that is known to be slow.
/// Returns the first request that has to wait, and the writes that the replies have to wait for.
pub fn run(
    session: &mut Session,
    requests: &Requests,
    first: usize,
    call_relief: &dyn Fn(),
) -> (usize, Option<Unsynced>) {
    let start = Place {
        reply: session.reply.mark(),
        request: first,
    };
    let db = session.server.db();
    let mut runner = Runner {
        batch: Batch::new(&db),
        meter: Meter::new(&session.server.stats),
        current: start,
        first_open: start,
        first_unsettled: start,
        next: first,
        announced: first,
        surveyed: first,
        atomic: false,
        prepared: BTreeMap::new(),
        call_relief,
        session,
    };
    if let Err(failure) = runner.run_all(requests) {
        runner.retract(failure);
    }
    let commits = runner.batch.take_commits();
    let unsynced = (!commits.is_empty()).then_some(Unsynced {
        commits,
        first: runner.first_unsettled,
        end: runner.next,
    });
    (runner.next, unsynced)
}

/// A pipeline's last commits, which may not be durable yet.
pub struct Unsynced {
    commits: Vec<Pending>,
    /// The replies from `first` up to the request `end` rest on them.
    first: Place,
    end: usize,
}

impl Unsynced {
    /// Waits for the disk. If that fails, errors take the place of the replies.
    pub fn settle(self, session: &mut Session) {
        match batch::wait_for(self.commits) {
            Ok(()) => session.note_durable(),
            Err(failure) => replace_replies(session, self.first, self.end, &failure),
        }
    }
}

/// Answers the requests from `first` up to `end` with errors, in place of the replies they have had.
fn replace_replies(session: &mut Session, first: Place, end: usize, failure: &Failure) {
    log::error!("a write failed: {failure}");
    let earlier = match failure {
        Failure::Undone(_) => &Failure::UNDONE_WITH_ANOTHER,
        _ => failure,
    };
    session.reply.rewind(first.reply);
    for _ in first.request + 1..end {
        session.reply_error(earlier);
        session.reply.relieve().ok();
        // A `SELECT` or the like among these did take effect, whatever its reply now says.
        session.closing = true;
    }
    session.reply_error(failure);
}

/// A request of the pipeline, and where its reply begins.
#[derive(Clone, Copy)]
struct Place {
    reply: Mark,
    request: usize,
}

struct Runner<'a, 'server> {
    session: &'a mut Session<'server>,
    batch: Batch<'a>,
    meter: Meter<'server>,
    current: Place,
    /// The first request that has used the open transaction.
    first_open: Place,
    /// The first request whose reply may rest on a write not yet durable.
    first_unsettled: Place,
    next: usize,
    /// The first request whose keys the engine has not been told of.
    announced: usize,
    /// The first request whose users no survey has looked for.
    surveyed: usize,
    /// Inside `EXEC`, where everything uses one snapshot or one transaction.
    atomic: bool,
    /// Stores evaluated ahead of their turn, by the index of their request.
    prepared: BTreeMap<usize, EarlyResult>,
    /// Has another thread serve the other clients.
    call_relief: &'a dyn Fn(),
}

impl Runner<'_, '_> {
    fn run_all(&mut self, requests: &Requests) -> Outcome {
        while self.next < requests.len() && !self.session.closing && !self.session.is_backed_up() {
            let index = self.next;
            self.current = Place {
                reply: self.session.reply.mark(),
                request: index,
            };
            self.note_progress();
            self.next += 1;
            if let Some(command) = admission::admit(self.session, requests.get(index)) {
                self.next = index + self.answer_in_turn(command, requests, index)?;
                if self.next == index || command.ends_batch {
                    break;
                }
            }
            self.batch.share_lock(&mut self.meter.clock)?;
            // If this fails, the client is backed up.
            self.session.reply.relieve().ok();
        }
        match self.batch.is_unsettled() {
            true => self.batch.submit(),
            false => self.settle(),
        }
    }

    fn note_progress(&mut self) {
        if !self.batch.is_open() {
            self.first_open = self.current;
        }
        if !self.batch.is_unsettled() {
            self.first_unsettled = self.current;
        }
    }

    /// Takes back the replies that promised more than the disk is known to hold.
    fn retract(&mut self, mut failure: Failure) {
        self.batch.roll_back();
        failure = self.batch.settle().err().unwrap_or(failure);
        let first = match failure {
            Failure::Undone(_) => self.first_open,
            _ => self.first_unsettled,
        };
        replace_replies(self.session, first, self.next, &failure);
    }

    /// Like [`Runner::answer`], but answers nothing if the request has to wait.
    fn answer_in_turn(
        &mut self,
        command: &'static Command,
        requests: &Requests,
        index: usize,
    ) -> Outcome<usize> {
        if command.is_slow || command.is_ready.is_some() {
            (self.call_relief)();
        }
        if let Some(is_ready) = command.is_ready {
            self.settle()?;
            if !is_ready(self.session, requests.get(index)) {
                return Ok(0);
            }
            self.meter.clock = Instant::now();
        }
        match self.take_turn(command)? {
            Turn::Go => self.answer(command, requests, index),
            Turn::PutOff => Ok(0),
            Turn::Refused(error) => {
                self.session.server.stats.of(command).rejected.add(1);
                self.session.reply_error(Failure::from(error));
                if let Handler::Exec = command.handler {
                    self.session.end_multi();
                }
                Ok(1)
            }
        }
    }

    /// Answers the request at `index` and perhaps some like it that follow; returns how many.
    /// Fails only if the open transaction is lost.
    fn answer(
        &mut self,
        command: &'static Command,
        requests: &Requests,
        index: usize,
    ) -> Outcome<usize> {
        let (mark, start) = (self.session.reply.mark(), self.meter.start(command));
        let outcome = self.execute(command, requests, index);
        let answered = *outcome.as_ref().unwrap_or(&1);
        (self.meter).stop(
            self.session,
            (command, requests.get(index)),
            answered,
            start,
        );
        if let Err(failure) = outcome {
            self.session.server.stats.of(command).failed.add(1);
            if failure.loses_transaction() {
                return Err(failure);
            }
            self.session.reply.rewind(mark);
            self.session.reply_error(failure);
        }
        Ok(answered)
    }

    fn execute(&mut self, command: &Command, requests: &Requests, index: usize) -> Outcome<usize> {
        let args = requests.get(index);
        if self.atomic {
            self.session.reply.relieve()?;
        } else if let Handler::Store(_) = command.handler {
            self.prepare(command, args, index)?;
        } else if command.moved_ids.is_some() && index >= self.surveyed {
            self.surveyed = index + REQUESTS_PER_SURVEY;
            self.survey(requests.iter_from(index).take(REQUESTS_PER_SURVEY))?;
        } else if self.batch.is_unsettled() && self.is_long(command, args)? {
            self.settle()?;
        }
        self.look_ahead(command, requests, index)?;
        let Self { session, batch, .. } = self;
        if command.writes() {
            session.written = Written::Pending;
        }
        match command.handler {
            Handler::Exec => self.exec().map(|()| 1),
            Handler::Local(handler) => handler(session, args).map(|()| 1),
            Handler::Store(plan) => {
                let (early, tx) = (self.prepared.remove(&index), batch.transaction()?);
                let done = plan(session, args, tx)?.carry_out(session, tx, early);
                done.map(|()| 1).map_err(Failure::during_write)
            }
            _ if command.writes() => command.write(session, requests, index, batch.transaction()?),
            _ => command.read(session, requests, index, batch.view()?),
        }
    }

    /// Tells the engine of the keys that this request and the next ones most likely name.
    fn look_ahead(&mut self, command: &Command, requests: &Requests, index: usize) -> Outcome {
        let view = match command.handler {
            _ if index < self.announced || self.atomic => return Ok(()),
            Handler::Read(_) => self.batch.view()?,
            Handler::Write(_) => ReadView::Transaction(self.batch.transaction()?),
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
            Some(is_long) => Ok(is_long(self.session, args, &*self.batch.view()?)),
            None => Ok(false),
        }
    }

    /// Evaluates a long store on a snapshot, so that the writer lock is needed only to publish it.
    fn prepare(&mut self, command: &Command, args: Args, index: usize) -> Outcome {
        if let Handler::Store(plan) = command.handler
            && self.is_long(command, args)?
        {
            (self.call_relief)();
            self.settle()?;
            let view = self.batch.view()?;
            // After a failure here, the command runs under the lock and reports what it meets.
            if let Ok(early) =
                plan(self.session, args, &view).and_then(|plan| plan.prepare(self.session, &view))
            {
                self.prepared.insert(index, early);
            }
        }
        Ok(())
    }

    fn settle(&mut self) -> Outcome {
        self.batch.settle()?;
        self.session.note_durable();
        self.note_progress();
        Ok(())
    }
}
