//! The threads that serve clients.
//!
//! Switching threads costs more than most commands, so one thread does all the jobs of the
//! [`Agenda`] for as long as it keeps up. A second one, the lookout, sleeps beside it. The lookout
//! joins in when it is called before something slow, or when it sees for itself that the work has
//! stalled, as on a read from disk. Another thread then becomes the lookout. A thread that finds no job
//! goes back to sleep, so the crew shrinks to one again.

use std::io;
use std::mem;
use std::num::NonZero;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread::{self, Scope};
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::agenda::{Agenda, Job, Task};
use super::connection::Awaited;
use super::poller::{Poller, PollerHandle};

/// Their number is bounded, since each has a stack and buffers.
const THREADS: usize = 128;
/// Lua's parser and the engine's expressions recurse. Only the part in use takes memory.
const STACK_BYTES: usize = 8 << 20;
/// How often the lookout looks while there is work.
const LOOK_INTERVAL: Duration = Duration::from_millis(1);
/// A thread that begins fewer jobs between two looks has slow ones, which are worth a switch of threads.
const BRISK_JOBS: usize = 4;

pub struct Crew<'a> {
    state: Mutex<State<'a>>,
    pub poller: PollerHandle,
    /// Idle threads wait for the first, and the lookout for the second.
    lookout_wanted: Condvar,
    relief_wanted: Condvar,
    /// The threads that busy clients may keep at work. One core is left to checkpoints and the network.
    cores: usize,
}

struct State<'a> {
    agenda: Agenda<'a>,
    threads: usize,
    /// The threads that have no job, the lookout among them.
    idle: usize,
    lookout: Lookout,
    wants_relief: bool,
    since_last_look: Progress,
    is_closed: bool,
}

#[derive(PartialEq)]
enum Lookout {
    Absent,
    Called,
    Posted,
}

#[derive(Default)]
struct Progress {
    jobs: usize,
    has_polled: bool,
}

type Threads<'scope, 'env> = &'scope Scope<'scope, 'env>;

impl<'a> Crew<'a> {
    pub fn new((poller, handle): (Poller, PollerHandle)) -> Self {
        Self {
            state: Mutex::new(State {
                agenda: Agenda::new(poller),
                threads: 0,
                idle: 0,
                lookout: Lookout::Absent,
                wants_relief: false,
                since_last_look: Progress::default(),
                is_closed: false,
            }),
            poller: handle,
            lookout_wanted: Condvar::new(),
            relief_wanted: Condvar::new(),
            cores: thread::available_parallelism().map_or(1, NonZero::get) - 1,
        }
    }

    /// Changes the agenda from outside the crew, and calls a thread for the jobs that result.
    pub fn assign<'s>(&'s self, threads: Threads<'s, '_>, change: impl FnOnce(&mut Agenda<'a>)) {
        change(&mut self.state.lock().agenda);
        self.call_relief(threads);
    }

    /// Makes the threads end, each after its job.
    pub fn close(&self) {
        self.state.lock().is_closed = true;
        self.lookout_wanted.notify_all();
        self.relief_wanted.notify_all();
        self.poller.interrupt();
    }

    /// Has another thread take the jobs that the caller will not come to soon.
    fn call_relief<'s>(&'s self, threads: Threads<'s, '_>) {
        let mut state = self.state.lock();
        if state.agenda.has_job() {
            state.wants_relief = true;
            self.relief_wanted.notify_one();
            self.call_lookout(&mut state, threads);
        }
    }

    fn call_lookout<'s>(&'s self, state: &mut State<'a>, threads: Threads<'s, '_>) {
        if state.lookout != Lookout::Absent {
            return;
        }
        if state.idle == 0 && state.threads < THREADS {
            let thread = thread::Builder::new().name("clients".into());
            match (thread.stack_size(STACK_BYTES)).spawn_scoped(threads, || self.work(threads)) {
                Ok(_) => (state.threads, state.idle) = (state.threads + 1, 1),
                Err(error) => return log::warn!("cannot start another thread: {error}"),
            }
        }
        state.lookout = Lookout::Called;
        self.lookout_wanted.notify_one();
    }

    /// The life of a thread, which begins idle.
    fn work<'s>(&'s self, threads: Threads<'s, '_>) {
        let mut state = self.state.lock();
        while self.stand_by(&mut state) {
            state.idle -= 1;
            while !state.is_closed
                && let Some(job) = state.agenda.take_job()
            {
                self.carry_out(job, &mut state, threads);
            }
            state.idle += 1;
        }
    }

    /// Sleeps until this thread is needed. Returns `false` if it never will be.
    fn stand_by(&self, state: &mut MutexGuard<State<'a>>) -> bool {
        while !state.is_closed {
            if state.lookout != Lookout::Called {
                self.lookout_wanted.wait(state);
                continue;
            }
            state.lookout = Lookout::Posted;
            let is_needed = self.look_out(state);
            state.lookout = Lookout::Absent;
            if is_needed {
                return true;
            }
        }
        false
    }

    /// Returns `true` when another thread is needed, and `false` when there is no work to watch over.
    fn look_out(&self, state: &mut MutexGuard<State<'a>>) -> bool {
        while !mem::take(&mut state.wants_relief) {
            state.since_last_look = Progress::default();
            let is_undisturbed = |state: &mut State| !(state.wants_relief || state.is_closed);
            (self.relief_wanted).wait_while_for(state, is_undisturbed, LOOK_INTERVAL);
            let (Progress { jobs, has_polled }, working) =
                (&state.since_last_look, state.threads - state.idle);
            if state.is_closed || (*jobs == 0 && !state.agenda.has_job()) {
                state.wants_relief = false;
                return false;
            }
            let has_stalled = state.agenda.has_job() && *jobs < BRISK_JOBS * working;
            let could_use_a_core = state.agenda.has_queue() && !has_polled && working < self.cores;
            state.wants_relief |= has_stalled || could_use_a_core;
        }
        true
    }

    fn carry_out<'s>(
        &'s self,
        job: Job<'a>,
        state: &mut MutexGuard<State<'a>>,
        threads: Threads<'s, '_>,
    ) {
        if !matches!(job, Job::Poll(..)) {
            state.since_last_look.jobs += 1;
            self.call_lookout(state, threads);
        }
        match job {
            Job::Poll(mut poller, limit) => {
                state.since_last_look.has_polled = true;
                MutexGuard::unlocked(state, || poller.wait(limit));
                state.agenda.begin_round(poller);
            }
            Job::Advance(connection) => {
                let token = connection.token();
                let call_relief = || self.call_relief(threads);
                match MutexGuard::unlocked(state, || advance(connection, &call_relief)) {
                    Some((connection, Awaited::Sync)) => state.agenda.await_sync(connection),
                    Some((connection, Awaited::News)) => {
                        if state.agenda.await_news(connection) {
                            self.poller.interrupt();
                        }
                    }
                    None => state.agenda.remove(token),
                }
            }
            Job::Sync(mut connections) => {
                // The latest commit covers the others.
                MutexGuard::unlocked(state, || connections.iter_mut().rev().for_each(settle));
                state.agenda.end_sync(connections);
            }
        }
    }
}

/// Returns the connection and what it waits for, unless it has ended.
fn advance<'a>(mut connection: Task<'a>, call_relief: &dyn Fn()) -> Option<(Task<'a>, Awaited)> {
    let id = connection.client().id;
    let awaited = contained(id, || connection.advance(call_relief))??;
    Some((connection, awaited))
}

fn settle(connection: &mut Task) {
    let id = connection.client().id;
    let settle = || {
        connection.settle();
        Ok(())
    };
    if contained(id, settle).is_none() {
        connection.abandon();
    }
}

/// A bug that one client meets should cost only that client its connection.
fn contained<T>(client_id: u64, work: impl FnOnce() -> io::Result<T>) -> Option<T> {
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(Ok(outcome)) => return Some(outcome),
        Ok(Err(error)) => log::debug!("lost client {client_id}: {error}"),
        Err(_) => log::error!("dropped client {client_id} after a panic"),
    }
    None
}
