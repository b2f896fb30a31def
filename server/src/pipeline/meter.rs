//! Times the requests of a pipeline, for `INFO` and `SLOWLOG`, with one look at the clock for each.

use std::time::{Duration, Instant};

use crate::commands::Command;
use crate::protocol::Args;
use crate::session::Session;
use crate::stats::Stats;

pub struct Meter<'a> {
    stats: &'a Stats,
    /// When the last request ended.
    pub clock: Instant,
    /// Calls of one command in a row are added up here, since all threads share the counters.
    command: Option<&'static Command>,
    calls: usize,
    time: Duration,
}

impl<'a> Meter<'a> {
    pub fn new(stats: &'a Stats) -> Self {
        Self {
            stats,
            clock: Instant::now(),
            command: None,
            calls: 0,
            time: Duration::ZERO,
        }
    }

    /// Returns when the command began. It then sees the counts of all other commands before it.
    pub fn start(&mut self, command: &'static Command) -> Instant {
        if !self.command.is_some_and(|last| std::ptr::eq(last, command)) {
            self.flush();
            self.command = Some(command);
        }
        self.clock
    }

    /// Notes that `calls` requests like `args` have run together since `start`.
    pub fn stop(
        &mut self,
        session: &Session,
        (command, args): (&'static Command, Args),
        calls: usize,
        start: Instant,
    ) {
        self.start(command);
        self.clock = Instant::now();
        let time = self.clock - start;
        (self.calls, self.time) = (self.calls + calls, self.time + time);
        let slowlog = &session.server.slowlog;
        if slowlog.is_slow(time) && slowlog.is_slow(time / calls as u32) && !command.is_private {
            slowlog.record(args, time / calls as u32, &session.client);
        }
    }

    fn flush(&mut self) {
        if let Some(command) = self.command.take() {
            let stats = self.stats.of(command);
            stats.calls.add(std::mem::take(&mut self.calls));
            (stats.nanos).add(std::mem::take(&mut self.time).as_nanos() as usize);
        }
    }
}

impl Drop for Meter<'_> {
    fn drop(&mut self) {
        self.flush();
    }
}
