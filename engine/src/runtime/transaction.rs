//! A transaction's life: begin, run operations, commit.

use std::ops::Deref;
use std::sync::Arc;

use super::{Head, Writer};
use crate::apply::{Editor, Op, Payload};
use crate::catalog::State;
use crate::{Cancel, Error, Key, Result, View};

/// Changes to any number of keys that take effect together or not at all.
///
/// It holds the database's one writer lock from [`Db::begin`](crate::Db::begin) until it is
/// committed or dropped, so what it reads stays true. It dereferences to a [`View`] that includes
/// its own writes. Dropping it rolls it back.
///
/// It may be of any size: pages that outgrow the cache budget are staged on disk. A call
/// that is refused for its arguments leaves it usable; after any other error it cannot commit.
///
/// ```
/// # let dir = tempfile::tempdir().unwrap();
/// # let db = bitshelf::Db::open(&dir)?;
/// let mut tx = db.begin()?;
/// if !tx.get("rewarded", 7)? {
///     tx.set("rewarded", 7)?;
///     tx.set("to notify", 7)?;
/// }
/// tx.commit()?;
/// # Ok::<(), bitshelf::Error>(())
/// ```
#[must_use = "a transaction that is not committed is rolled back"]
pub struct Transaction<'db> {
    pub(crate) editor: Editor,
    record: Vec<u8>,
    /// Whether there is anything to commit.
    changed: bool,
    failure: Option<Error>,
    writer: &'db Arc<Writer>,
    head: Head<'db>,
}

/// A commit that has its place in the order, and may not be durable or visible yet. Dropping it
/// waits too, but hides the outcome. See [`Transaction::submit`].
#[must_use = "only `wait` says whether the commit is durable"]
pub struct Pending {
    writer: Arc<Writer>,
    state: Option<Arc<State>>,
}

impl<'db> Transaction<'db> {
    pub(crate) fn begin(writer: &'db Arc<Writer>, cancel: Option<Cancel>) -> Result<Self> {
        let head = writer.lock_head_with_room()?;
        let view = View {
            cancel,
            ..writer.options.view(head.state().clone())
        };
        view.check_cancelled()?;
        let editor = Editor::new(view, Some(writer.clone()));
        Ok(Self {
            editor,
            record: Vec::new(),
            changed: false,
            failure: None,
            writer,
            head,
        })
    }

    /// Makes the changes durable, and then visible. Other writers go on while this one waits for
    /// the disk, and share its sync.
    ///
    /// After an I/O error here, the commit may or may not be found on reopening.
    pub fn commit(self) -> Result<()> {
        self.submit()?.wait()
    }

    /// The first half of [`commit`](Self::commit): gives up the writer lock without waiting for the
    /// disk. Later transactions see the changes, and waiting for one of those covers this one.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// let mut tx = db.begin()?;
    /// tx.set("seen", 1)?;
    /// let pending = tx.submit()?;
    /// // Prepare the next batch here.
    /// pending.wait()?;
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn submit(mut self) -> Result<Pending> {
        self.failure.map_or(Ok(()), Err)?;
        if self.changed {
            let record = (!self.editor.unlogged).then_some(self.record.as_slice());
            self.writer
                .commit(&mut self.head, self.editor.view.state, record)?;
        }
        // Even with nothing written, what was read has to be durable before the caller acts on it.
        Ok(Pending {
            writer: self.writer.clone(),
            state: Some(self.head.state().clone()),
        })
    }

    pub(crate) fn run(&mut self, key: &Key, op: Op<'_>) -> Result<u64> {
        self.run_as(key, &op, |editor| editor.apply(key, &op))
    }

    /// Logs `op`, and has `apply` bring about its outcome.
    pub(crate) fn run_as(
        &mut self,
        key: &Key,
        op: &Op<'_>,
        apply: impl FnOnce(&mut Editor) -> Result<u64>,
    ) -> Result<u64> {
        let (version, changed) = (self.state.version, self.changed);
        let outcome = self.rearrange(|editor| {
            // These need no lookup of the key. Logged over a lost section, they would fail every checkpoint.
            if let Op::Store(_) | Op::RenameFrom(_) | Op::CopyFrom(_) = op {
                editor
                    .view
                    .state
                    .settled
                    .checkpoint
                    .check_section_for(key)?;
            }
            apply(editor)
        });
        self.changed = changed || self.state.version != version;
        if outcome.is_ok() && self.state.version != version && !self.editor.unlogged {
            if self.record.is_empty() {
                Payload::start_commit(self.editor.view.now, &mut self.record);
            }
            op.encode(key, &mut self.record);
            if self.record.len() as u64 > self.writer.limits.record_bytes {
                (self.editor.unlogged, self.record) = (true, Vec::new());
            }
        }
        outcome
    }

    /// Changes the state without logging anything.
    pub(crate) fn rearrange<T>(
        &mut self,
        change: impl FnOnce(&mut Editor) -> Result<T>,
    ) -> Result<T> {
        self.changed = true;
        self.as_one_call(|tx| change(&mut tx.editor))
    }

    /// Runs a call of several steps. If one fails, half the call has happened, so nothing may commit.
    pub(crate) fn as_one_call<T>(
        &mut self,
        steps: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.failure.clone().map_or(Ok(()), Err)?;
        let version = self.state.version;
        steps(self).inspect_err(|error| {
            if !error.is_refusal() || self.state.version != version {
                self.failure = Some(error.clone());
            }
        })
    }
}

impl Deref for Transaction<'_> {
    type Target = View;

    fn deref(&self) -> &View {
        &self.editor.view
    }
}

impl Pending {
    /// Returns once the commit, and every one before it, is durable and visible.
    pub fn wait(mut self) -> Result<()> {
        self.finish()
    }

    fn finish(&mut self) -> Result<()> {
        self.state
            .take()
            .map_or(Ok(()), |state| self.writer.publish(state))
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        // A failure has poisoned the database, so the next write reports it.
        self.finish().ok();
    }
}
