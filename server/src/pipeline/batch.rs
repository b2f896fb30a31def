//! The snapshot and the transactions that a pipeline's requests share.

use std::time::{Duration, Instant};

use bitshelf::{Db, Pending, Result, Snapshot, Survey, Transaction};

use crate::commands::{Failure, Outcome, ReadView};
use crate::limits::TURN_WAIT;

/// How long a pipeline keeps the writer lock before it lets other clients have it.
const TURN: Duration = Duration::from_millis(2);
/// Each commit that waits for a sync keeps the pages it replaced in memory.
const TURNS_PER_SYNC: usize = 8;

pub struct Batch<'a> {
    db: &'a Db,
    snapshot: Option<Snapshot>,
    open: Option<(Transaction<'a>, Instant)>,
    /// Commits that may not be durable yet, oldest first.
    pending: Vec<Pending>,
    survey: Option<Survey>,
}

impl<'a> Batch<'a> {
    pub fn new(db: &'a Db) -> Self {
        Self {
            db,
            snapshot: None,
            open: None,
            pending: Vec::new(),
            survey: None,
        }
    }

    /// Whether replies so far rest on writes that are not yet durable.
    pub fn is_unsettled(&self) -> bool {
        self.open.is_some() || !self.pending.is_empty()
    }

    /// Whether the latest writes can still be taken back.
    pub fn is_open(&self) -> bool {
        self.open.is_some()
    }

    pub fn roll_back(&mut self) {
        self.open = None;
    }

    /// A view that holds every earlier write of the pipeline.
    pub fn view(&mut self) -> Result<ReadView<'_>> {
        if self.is_unsettled() {
            return Ok(ReadView::Transaction(self.transaction()?));
        }
        let snapshot = match self.snapshot.take() {
            Some(snapshot) => snapshot,
            None => self.db.snapshot()?,
        };
        Ok(ReadView::Snapshot(self.snapshot.insert(snapshot)))
    }

    pub fn begin_within(&mut self, patience: Duration) -> Result<()> {
        self.snapshot = None;
        self.open = Some(self.begin(patience)?);
        Ok(())
    }

    pub fn transaction(&mut self) -> Result<&mut Transaction<'a>> {
        self.snapshot = None;
        let open = match self.open.take() {
            Some(open) => open,
            None => self.begin(TURN_WAIT)?,
        };
        Ok(&mut self.open.insert(open).0)
    }

    fn begin(&self, patience: Duration) -> Result<(Transaction<'a>, Instant)> {
        let mut transaction = self.db.begin_timeout(patience)?;
        if let Some(survey) = &self.survey {
            transaction.use_survey(survey);
        }
        Ok((transaction, Instant::now()))
    }

    /// Finds the keys of these users, for the transactions that begin from now on.
    pub fn survey(&mut self, ids: &[Vec<u8>]) -> Result<()> {
        self.survey = Some(self.db.survey(ids)?);
        Ok(())
    }

    /// Gives up the writer lock if it has been held for long, without waiting for the disk.
    pub fn share_lock(&mut self, now: &mut Instant) -> Outcome {
        match &self.open {
            Some(_) if self.pending.len() == TURNS_PER_SYNC => self.settle()?,
            Some((_, since)) if *now - *since > TURN => self.submit()?,
            _ => return Ok(()),
        }
        *now = Instant::now();
        Ok(())
    }

    /// Makes every write so far durable, and with that visible to snapshots.
    pub fn settle(&mut self) -> Outcome {
        self.submit()?;
        wait_for(self.take_commits())
    }

    /// The commits that may not be durable yet, oldest first.
    pub fn take_commits(&mut self) -> Vec<Pending> {
        std::mem::take(&mut self.pending)
    }

    /// Commits the open transaction, without waiting for the disk.
    pub fn submit(&mut self) -> Outcome {
        if let Some((transaction, _)) = self.open.take() {
            self.pending
                .push(transaction.submit().map_err(Failure::of_lost_write)?);
        }
        Ok(())
    }
}

pub fn wait_for(commits: Vec<Pending>) -> Outcome {
    // The latest covers the others.
    (commits.into_iter().rev().try_for_each(Pending::wait)).map_err(Failure::uncertain)
}
