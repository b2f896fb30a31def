//! The one loop of worker threads. It carries their results to the writer, in the order of the input.
//!
//! It holds a bounded number of bytes. Up to that bound, workers go on while the writer is busy.

use std::collections::VecDeque;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::{Error, Result};

/// The longest that a result waits for the writer to wake. Waking it for each one would cost a core
/// more time than the writer needs.
const NAP: Duration = Duration::from_millis(5);
/// Workers hold their locks for less than this, unless they wait for input.
const SPIN: Duration = Duration::from_micros(300);

/// Takes a lock that workers take in turns. Going to sleep on it would idle a core for longer than
/// the wait lasts, and on a busy machine a yield would lose the core for a whole time slice.
pub(super) fn lock_soon<T>(lock: &Mutex<T>) -> MutexGuard<'_, T> {
    let start = Instant::now();
    while start.elapsed() < SPIN {
        match lock.try_lock() {
            Some(guard) => return guard,
            None => std::hint::spin_loop(),
        }
    }
    lock.lock()
}

/// Takes a result with its size. It fails once the writer has, with an error that nobody will see.
pub(super) type Deliver<'a, R> = &'a mut dyn FnMut(R, usize) -> Result<()>;

/// Has some helpers `work` on the tasks, and this thread `accept` their results in order. A helper
/// stays about `limit` bytes ahead at most.
pub(super) fn share_out<T, R: Send>(
    mut tasks: impl Iterator<Item = T> + Send,
    limits: (usize, usize),
    work: impl Fn(T, Deliver<R>) -> Result<()> + Sync,
    accept: impl FnMut(R) -> Result<()>,
) -> Result<()> {
    let next = |task: &mut Option<T>| {
        *task = tasks.next();
        Ok(task.is_some())
    };
    let work =
        |task: &mut Option<T>, send: Deliver<R>| task.take().map_or(Ok(()), |it| work(it, send));
    run_workers(|| None, next, limits, work, accept)
}

/// The same for workers with a state of their own. They take turns to call `next`, which puts a task
/// into that state or returns false at the end.
pub(super) fn run_workers<S, R: Send>(
    new_state: impl Fn() -> S + Sync,
    next: impl FnMut(&mut S) -> Result<bool> + Send,
    (workers, limit): (usize, usize),
    work: impl Fn(&mut S, Deliver<R>) -> Result<()> + Sync,
    mut accept: impl FnMut(R) -> Result<()>,
) -> Result<()> {
    let (relay, source) = (Relay::new(limit), Mutex::new(Some(next)));
    let run = |mut sender: Sender<Result<R>>| {
        let mut state = new_state();
        loop {
            let mut turn = lock_soon(&source);
            let Some(next) = &mut *turn else { return };
            sender.begin_piece();
            let has_task = next(&mut state);
            turn.take_if(|_| !matches!(has_task, Ok(true)));
            drop(turn);
            let mut send = |result, bytes| match sender.send(Ok(result), bytes) {
                true => Ok(()),
                false => Err(Error::Invalid(String::new())),
            };
            match has_task
                .and_then(|has_task| has_task.then(|| work(&mut state, &mut send)).transpose())
            {
                Ok(_) => sender.end_piece(),
                Err(error) => {
                    sender.send(Err(error), 0);
                    return;
                }
            }
        }
    };
    thread::scope(|scope| {
        let mut receiver = relay.receiver();
        for _ in 0..workers {
            let sender = relay.sender();
            scope.spawn(|| run(sender));
        }
        receiver.try_for_each(|result| accept(result?))
    })
}

struct Relay<T> {
    state: Mutex<State<T>>,
    arrived: Condvar,
    taken: Condvar,
    limit: usize,
}

struct State<T> {
    /// The pieces of input that have been begun and not yet handed over, oldest first.
    pieces: VecDeque<Piece<T>>,
    /// The number of the oldest.
    first: usize,
    bytes: usize,
    senders: usize,
    is_closed: bool,
}

struct Piece<T> {
    results: VecDeque<(T, usize)>,
    is_done: bool,
}

/// A worker's end. The relay ends when all are dropped.
struct Sender<'a, T> {
    relay: &'a Relay<T>,
    piece: Option<usize>,
}

/// The writer's end. However the writer stops, no worker goes on waiting for it.
struct Receiver<'a, T>(&'a Relay<T>);

impl<T> Relay<T> {
    fn new(limit: usize) -> Relay<T> {
        Relay {
            state: Mutex::new(State {
                pieces: VecDeque::new(),
                first: 0,
                bytes: 0,
                senders: 0,
                is_closed: false,
            }),
            arrived: Condvar::new(),
            taken: Condvar::new(),
            limit,
        }
    }

    fn sender(&self) -> Sender<'_, T> {
        self.state.lock().senders += 1;
        let (relay, piece) = (self, None);
        Sender { relay, piece }
    }

    fn wake_if_due(&self, state: &State<T>) {
        if state.bytes >= self.limit / 8 {
            self.arrived.notify_one();
        }
    }

    fn receiver(&self) -> Receiver<'_, T> {
        Receiver(self)
    }
}

impl<T> Sender<'_, T> {
    /// Takes the next place in the order.
    fn begin_piece(&mut self) {
        let mut state = self.relay.state.lock();
        self.piece = Some(state.first + state.pieces.len());
        state.pieces.push_back(Piece {
            results: VecDeque::new(),
            is_done: false,
        });
    }

    /// Adds a result to the piece that was begun. Returns whether anyone still listens.
    fn send(&self, result: T, bytes: usize) -> bool {
        let (relay, piece) = (self.relay, self.piece.expect("a piece was begun"));
        let mut state = relay.state.lock();
        relay.taken.wait_while(&mut state, |state| {
            // Later pieces may have filled the relay while the writer waits for this one.
            let is_awaited = piece == state.first && state.pieces[0].results.is_empty();
            state.bytes > relay.limit && !is_awaited && !state.is_closed
        });
        let index = piece - state.first;
        state.bytes += bytes;
        state.pieces[index].results.push_back((result, bytes));
        relay.wake_if_due(&state);
        !state.is_closed
    }

    fn end_piece(&mut self) {
        if let Some(piece) = self.piece.take() {
            let mut state = self.relay.state.lock();
            let index = piece - state.first;
            state.pieces[index].is_done = true;
            self.relay.wake_if_due(&state);
        }
    }
}

impl<T> Drop for Sender<'_, T> {
    fn drop(&mut self) {
        self.end_piece();
        self.relay.state.lock().senders -= 1;
        self.relay.arrived.notify_one();
    }
}

impl<T> Iterator for Receiver<'_, T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        let mut guard = self.0.state.lock();
        loop {
            let state = &mut *guard;
            let oldest = state.pieces.front_mut();
            match oldest.map(|piece| (piece.results.pop_front(), piece.is_done)) {
                Some((Some((result, bytes)), _)) => {
                    state.bytes -= bytes;
                    self.0.taken.notify_all();
                    return Some(result);
                }
                Some((None, true)) => {
                    state.pieces.pop_front();
                    state.first += 1;
                    self.0.taken.notify_all();
                }
                None if state.senders == 0 => return None,
                _ => _ = self.0.arrived.wait_for(&mut guard, NAP),
            }
        }
    }
}

impl<T> Drop for Receiver<'_, T> {
    fn drop(&mut self) {
        self.0.state.lock().is_closed = true;
        self.0.taken.notify_all();
    }
}
