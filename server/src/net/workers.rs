//! The threads that serve clients. Their number is bounded, since each has a stack and buffers.
//!
//! A busy client keeps its thread, which saves two wake-ups for each request. One that falls
//! quiet, or finds too many doing so, sleeps in the switchboard between its requests.

use std::collections::VecDeque;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::{self, Scope};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::connection::Connection;
use super::socket::wait_for;

const THREADS: usize = 128;
/// The threads that may stay with one client while they wait for its next request.
const KEPT_THREADS: usize = THREADS / 2;
/// Quiet after which a client gives up its thread.
const REST: Duration = Duration::from_secs(1);
/// Lua's parser and the engine's expressions recurse. Only the part in use takes memory.
const STACK_BYTES: usize = 8 << 20;

pub type Task<'a> = Box<Connection<'a>>;

#[derive(Default)]
pub struct Workers<'a> {
    queue: Mutex<Queue<'a>>,
    work_came: Condvar,
    kept: AtomicUsize,
}

#[derive(Default)]
struct Queue<'a> {
    ready: VecDeque<Task<'a>>,
    threads: usize,
    idle: usize,
    is_closed: bool,
}

impl<'a> Workers<'a> {
    /// Has a thread advance the connection, and hand it to `put_to_sleep` unless it ends.
    pub fn wake<'scope>(
        &'scope self,
        connection: Task<'a>,
        scope: &'scope Scope<'scope, '_>,
        put_to_sleep: &'scope (impl Fn(Task<'a>) + Sync),
    ) {
        let mut queue = self.queue.lock();
        queue.ready.push_back(connection);
        if queue.ready.len() > queue.idle && queue.threads < THREADS {
            let thread = thread::Builder::new().name("clients".into());
            match (thread.stack_size(STACK_BYTES))
                .spawn_scoped(scope, move || self.work(put_to_sleep))
            {
                Ok(_) => queue.threads += 1,
                Err(error) => log::warn!("cannot start another thread: {error}"),
            }
        }
        self.work_came.notify_one();
    }

    /// Makes the threads end, each once it has no client.
    pub fn close(&self) {
        self.queue.lock().is_closed = true;
        self.work_came.notify_all();
    }

    fn work(&self, put_to_sleep: impl Fn(Task<'a>)) {
        while let Some(mut connection) = self.next() {
            let keeps_thread = self.kept.fetch_add(1, Relaxed) < KEPT_THREADS;
            self.kept.fetch_sub(usize::from(!keeps_thread), Relaxed);
            // A bug that one client meets should cost only that client its connection.
            let served = catch_unwind(AssertUnwindSafe(|| serve(&mut connection, keeps_thread)));
            self.kept.fetch_sub(usize::from(keeps_thread), Relaxed);
            let id = connection.client().id;
            match served {
                Ok(Ok(true)) => put_to_sleep(connection),
                Ok(Ok(false)) => {}
                Ok(Err(error)) => log::debug!("lost client {id}: {error}"),
                Err(_) => log::error!("dropped client {id} after a panic"),
            }
        }
    }

    fn next(&self) -> Option<Task<'a>> {
        let mut queue = self.queue.lock();
        queue.idle += 1;
        (self.work_came).wait_while(&mut queue, |queue| {
            queue.ready.is_empty() && !queue.is_closed
        });
        queue.idle -= 1;
        queue.ready.pop_front()
    }
}

/// Returns whether the connection goes on.
fn serve(connection: &mut Connection, keeps_thread: bool) -> io::Result<bool> {
    while connection.advance()? {
        let left = |deadline: Instant| deadline.saturating_duration_since(Instant::now());
        let limit = connection.deadline.map_or(REST, left).min(REST);
        if !(limit.is_zero() || keeps_thread && wait_for(&mut [connection.awaited()], limit)?) {
            return connection.rest().map(|()| true);
        }
    }
    Ok(false)
}
