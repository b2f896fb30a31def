//! `EXEC`: the queued requests on one snapshot or, if any of them writes, in one transaction.

use super::Runner;
use crate::commands::{self, Outcome, refuse};
use crate::protocol::Requests;

/// Results held in memory for one `EXEC`. Further stores are evaluated under the writer lock.
const MOST_PREPARED: usize = 8;

impl Runner<'_, '_> {
    pub(super) fn exec(&mut self) -> Outcome {
        let Some(multi) = self.session.multi.take() else {
            return refuse("ERR EXEC without MULTI");
        };
        let outcome = if multi.spoiled {
            refuse("EXECABORT Transaction discarded because of previous errors.")
        } else {
            self.run_atomically(&multi.queue, multi.writes)
        };
        self.atomic = false;
        self.prepared.clear();
        self.session.end_multi();
        outcome
    }

    fn run_atomically(&mut self, queue: &Requests, writes: bool) -> Outcome {
        if writes {
            self.survey(queue.iter_from(0))?;
            for (index, args) in queue.iter_from(0).enumerate() {
                if self.prepared.len() < MOST_PREPARED {
                    self.prepare(commands::find(args)?, args, index)?;
                }
            }
            self.batch.transaction()?;
        } else {
            self.settle()?;
        }
        self.atomic = true;
        if !self.session.watched.is_intact(&*self.batch.view()?)? {
            self.session.reply.null_array();
            return Ok(());
        }
        self.session.reply.array(queue.len());
        let mut next = 0;
        while next < queue.len() {
            let mut command = commands::find(queue.get(next))?;
            // An `EVAL` that was queued on a standby only reads, even after a promotion.
            if !writes {
                command = command.on_standby();
            }
            next += self.answer(command, queue, next)?;
        }
        Ok(())
    }
}
