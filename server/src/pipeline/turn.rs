//! Waiting for the turn to write, which another process may have for long.
//!
//! A client that has waited a little goes to sleep and tries again later. Otherwise waiting writers
//! would take all threads, and nobody could read.

use std::time::{Duration, Instant};

use bitshelf::Error;

use super::Runner;
use crate::commands::{Command, Handler, Outcome};
use crate::limits::TURN_WAIT;

/// Another client's quick write ends within this time. For a longer wait, the thread is relieved.
const MOMENT: Duration = Duration::from_micros(200);
const FIRST_WAIT: Duration = Duration::from_millis(250);
/// Of the clients that have been put off, one waits as long again, and the others this long.
const GLANCE: Duration = Duration::from_millis(2);

pub enum Turn {
    /// The command has the open transaction, or needs none.
    Go,
    PutOff,
    Refused(Error),
}

impl Runner<'_, '_> {
    pub(super) fn take_turn(&mut self, command: &Command) -> Outcome<Turn> {
        let queue_writes = self
            .session
            .multi
            .as_ref()
            .is_some_and(|multi| multi.writes);
        let writes = command.writes() || (queue_writes && matches!(command.handler, Handler::Exec));
        if self.batch.is_open() || !(writes || self.batch.is_unsettled()) {
            return Ok(Turn::Go);
        }
        let since = self.session.put_off_since.take();
        if since.is_none() && self.batch.begin_within(MOMENT).is_ok() {
            return Ok(Turn::Go);
        }
        (self.call_relief)();
        let watch = since.map(|_| self.session.server.turn_watch.try_lock());
        let patience = if let Some(None) = watch {
            GLANCE
        } else {
            FIRST_WAIT
        };
        let Err(error) = self.batch.begin_within(patience) else {
            return Ok(Turn::Go);
        };
        drop(watch);
        // Once the pipeline's earlier writes are durable, a read needs only a snapshot.
        self.settle()?;
        let since = since.unwrap_or_else(Instant::now);
        Ok(match error {
            _ if !writes => Turn::Go,
            Error::Busy { process, .. }
                if since.elapsed() < TURN_WAIT || process == Some(std::process::id()) =>
            {
                self.session.put_off_since = Some(since);
                Turn::PutOff
            }
            error => Turn::Refused(error),
        })
    }
}
