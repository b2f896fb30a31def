//! A transaction's life: begin, run operations, commit.

use std::borrow::Cow;
use std::ops::Deref;
use std::sync::Arc;
use std::time::SystemTime;

use super::files::Files;
use super::head::{Commit, Head};
use super::room::Claim;
use super::shipping::epochs;
use super::{Handle, Patience, Pending, Writer};
use crate::apply::{Editor, Op, Payload};
use crate::base::clock::Clock;
use crate::base::time::{Millis, from_millis};
use crate::catalog::Notes;
use crate::{Error, Key, Result, View};

/// Room for a few small operations, so that most records never have to grow.
const USUAL_RECORD_BYTES: usize = 128;
/// How often transactions check that the database has not been removed.
const CHECK_INTERVAL: Millis = 500;
/// What a transaction may add, in all and for each key that it deletes, and still count as a deletion.
const BYTES_BESIDE_DELETIONS: u64 = 16 << 10;
const BYTES_PER_DELETION: u64 = 256;

/// Changes to any number of keys that take effect together or not at all.
///
/// From [`Db::begin`](crate::Db::begin) until it is committed or dropped, no other thread or process
/// writes, so what it reads stays true. It dereferences to a [`View`] that includes its own writes.
/// Dropping it rolls it back.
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
    /// Looked up by the first write, and again after the dictionary changes. The inner `None` says
    /// that there is no dictionary.
    pub(crate) dictionary: Option<Option<DictionarySummary>>,
    pub(crate) survey: Option<Arc<Holders>>,
    record: Vec<u8>,
    /// Whether there is anything to commit.
    changed: bool,
    /// The clock, after the reading that this transaction began with.
    clock: Clock,
    failure: Option<Box<Error>>,
    /// The calls that have begun and not returned. Between calls, only a panic leaves any.
    open_calls: u32,
    /// The keys that it has deleted.
    deletions: u64,
    files: Arc<Files>,
    head: Head,
    /// Keeps the database open. It is dropped last, since closing waits for the head.
    handle: Option<Cow<'db, Arc<Handle>>>,
}

/// Which keys held some users shortly before a transaction began. See [`Db::survey`](crate::Db::survey).
pub struct Holders {
    pub view: View,
    /// The users' offsets, ascending, for each [`IdMode`](crate::IdMode).
    pub offsets: [Vec<u64>; 2],
    pub keys: Vec<Key>,
    pub undeclared_keys: u64,
    pub first_undeclared: Vec<Key>,
}

/// What the checks of a write need to know of the id dictionary.
#[derive(Clone, Copy)]
pub struct DictionarySummary {
    pub allotted: u64,
    pub has_forgotten: bool,
}

impl<'db> Transaction<'db> {
    pub(crate) fn begin(writer: &Arc<Writer>, patience: Patience<'_>) -> Result<Self> {
        Self::start(writer, None, patience)
    }

    #[inline]
    pub(crate) fn begin_on(handle: &'db Arc<Handle>, patience: Patience<'_>) -> Result<Self> {
        Self::start(handle.writer()?, Some(handle), patience)
    }

    fn start(
        writer: &Arc<Writer>,
        handle: Option<&'db Arc<Handle>>,
        patience: Patience<'_>,
    ) -> Result<Self> {
        let (mut head, files) = writer.lock_with_room(patience)?;
        let mut view = writer.options.view(head.state().clone());
        view.cancel = patience.cancel.cloned();
        if view.now.abs_diff(head.checked_at) >= CHECK_INTERVAL {
            check_files_are_there(writer, &files)?;
            head.checked_at = view.now;
            writer.background.notice_time(view.now);
        }
        Ok(Self {
            clock: writer.clock.read(&view.state.notes.clock, view.now),
            editor: Editor::new(view, Some(files.clone())),
            dictionary: None,
            survey: None,
            record: Vec::new(),
            changed: false,
            failure: None,
            open_calls: 0,
            deletions: 0,
            files,
            head,
            handle: handle.map(Cow::Borrowed),
        })
    }

    /// The same transaction, no longer borrowing its [`Db`](crate::Db), to keep in a struct or send
    /// to another thread. It keeps the database open.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// let mut tx = db.begin()?.into_owned();
    /// let worker = std::thread::spawn(move || tx.set("seen", 1).and_then(|_| tx.commit()));
    /// worker.join().unwrap()?;
    /// assert!(db.get("seen", 1)?);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn into_owned(self) -> Transaction<'static> {
        self.head.allow_moving();
        let Self {
            editor,
            dictionary,
            survey,
            record,
            changed,
            clock,
            failure,
            open_calls,
            deletions,
            files,
            head,
            handle,
        } = self;
        let handle = handle.map(|handle| Cow::Owned(handle.into_owned()));
        Transaction {
            editor,
            dictionary,
            survey,
            record,
            changed,
            clock,
            failure,
            open_calls,
            deletions,
            files,
            head,
            handle,
        }
    }

    /// Makes the changes durable, and then visible. Other writers go on while this one waits for
    /// the disk, and share its sync.
    ///
    /// After an error nothing has changed, unless it is [`Error::UnknownOutcome`].
    #[inline]
    pub fn commit(self) -> Result<()> {
        self.submit()?.wait()
    }

    /// The first half of [`commit`](Self::commit): lets other writers go on without waiting for the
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
    pub fn submit(self) -> Result<Pending> {
        self.hand_in().map(Pending::finish_if_room_is_short)
    }

    #[inline]
    fn hand_in(mut self) -> Result<Pending> {
        let writer = self.head.writer.clone();
        writer.life.check_open()?;
        self.check_cancelled()?;
        self.check_intact()?;
        if self.open_calls > 0 {
            let message = "a call of this transaction did not return, so it cannot commit".into();
            return Err(Error::Panicked { message });
        }
        let after_version = self.head.state().version;
        let begins_epoch = !self.head.has_epoch && self.state.version != after_version;
        if begins_epoch {
            epochs::begin(
                &mut self,
                writer.options.unique_number() as u32,
                after_version,
            )?;
        }
        let stored = self.state.notes.clock;
        let has_news = self.clock.has_news_for(&stored);
        if (has_news && writer.clock.is_relied_on())
            || (self.changed && (has_news || self.clock.has_moved_from(&stored)))
        {
            self.note(Notes {
                clock: self.clock,
                ..self.state.notes
            });
        }
        let claim = self.claim_on_reserve();
        // A backup or a standby learns of a request for a purge only from a root.
        let asks_purge = self.state.notes.purges_asked != self.head.state().notes.purges_asked;
        let (files, head) = (&self.files, &mut self.head);
        if self.changed {
            let how = match &self.record[..] {
                _ if self.editor.unlogged || asks_purge => Commit::ByCheckpoint,
                [] => Commit::InMemory,
                record => Commit::Logged(record),
            };
            head.commit(files, self.editor.view.state, how, claim)?;
            head.has_epoch |= begins_epoch;
        }
        // Even with nothing written, what was read has to be durable before the caller acts on it.
        Ok(Pending::new(writer, files.clone(), head.state().clone()))
    }

    #[inline]
    fn claim_on_reserve(&self) -> Claim {
        let allowed = BYTES_BESIDE_DELETIONS + self.deletions * BYTES_PER_DELETION;
        let only_deletes = self.deletions > 0
            && !self.editor.unlogged
            && self.state.changed.weight() <= self.head.state().changed.weight() + allowed;
        match only_deletes {
            true => Claim::Everything,
            false => Claim::Cover,
        }
    }

    /// The time by which data may be destroyed, as a keep policy does.
    ///
    /// It is [`now`](View::now), less any jump forward of the clock that has not yet held for a
    /// day. A jump that is taken back never counts. A pause of over ten minutes in which no writer
    /// had the database open looks like a jump, so this can be up to two days and that pause behind.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// let tx = db.begin()?;
    /// assert!(tx.trusted_now() <= tx.now());
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn trusted_now(&self) -> SystemTime {
        self.head.writer.clock.rely();
        from_millis(self.trusted_millis())
    }

    /// Records, with this commit, that all deleted data is to leave the files. Upkeep then does a
    /// [`purge`](crate::Db::purge) within the hour, or when the last writer closes if that is sooner.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// let mut tx = db.begin()?;
    /// tx.delete("secret")?;
    /// tx.request_purge();
    /// tx.commit()?;
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn request_purge(&mut self) {
        let mut notes = self.state.notes;
        if !notes.owes_purge() {
            notes.purge_asked_at = self.editor.view.now;
        }
        notes.purges_asked += 1;
        self.note(notes);
    }

    pub(crate) fn trusted_millis(&self) -> Millis {
        self.clock.trusted()
    }

    /// Replaces the database's notes.
    pub(crate) fn note(&mut self, notes: Notes) {
        (self.editor.state().notes, self.changed) = (notes, true);
        self.log(&Key::new(""), &Op::Note(notes));
    }

    /// Runs an operation that has to be logged although it leaves the version as it is.
    pub(super) fn run_unversioned(&mut self, key: &Key, op: Op<'_>) -> Result<()> {
        self.rearrange(|editor| editor.apply(key, &op))?;
        self.log(key, &op);
        Ok(())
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
        if self.clock.has_doubt() && op.extends_key() {
            self.spare_from_wrong_clock(key)?;
        }
        let (version, changed) = (self.state.version, self.changed);
        let outcome = self.rearrange(|editor| {
            // It needs no lookup of the key. Logged over a lost section, it would fail every checkpoint.
            if op.replaces_key() {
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
        if outcome.is_ok() && self.state.version != version {
            self.deletions += u64::from(matches!(op, Op::Delete));
            self.log(key, op);
        }
        outcome
    }

    /// A write to an expired key starts it afresh. If only a doubted jump of the clock has made it
    /// expire, what it held is kept under another name.
    #[cold]
    fn spare_from_wrong_clock(&mut self, key: &Key) -> Result<()> {
        if let Some(entry) = self.state.entry(key)?
            && let Some(expiry) = entry.expires_at
            && !entry.is_live(self.editor.view.now)
            && !self.clock.has_surely_passed(entry.modified, expiry)
        {
            self.run(key, Op::SetAside)?;
        }
        Ok(())
    }

    fn log(&mut self, key: &Key, op: &Op<'_>) {
        if self.editor.unlogged {
            return;
        }
        if self.record.is_empty() {
            self.record.reserve(USUAL_RECORD_BYTES);
            Payload::start_commit(self.editor.view.now, &mut self.record);
        }
        if matches!(op, Op::Store(expr) if !expr.can_be_logged()) {
            (self.editor.unlogged, self.record) = (true, Vec::new());
            return;
        }
        op.encode(key, &mut self.record);
        if self.record.len() as u64 > self.files.limits.record_bytes {
            (self.editor.unlogged, self.record) = (true, Vec::new());
        }
    }

    /// Changes the state. Logging that, where it has to be logged, is up to the caller.
    pub(crate) fn rearrange<T>(
        &mut self,
        change: impl FnOnce(&mut Editor) -> Result<T>,
    ) -> Result<T> {
        self.changed = true;
        self.as_one_call(|tx| change(&mut tx.editor))
    }

    #[inline]
    fn check_intact(&self) -> Result<()> {
        (self.failure.as_deref()).map_or(Ok(()), |failure| Err(failure.clone()))
    }

    /// Runs a call of several steps. If one fails, half the call has happened, so nothing may commit.
    pub(crate) fn as_one_call<T>(
        &mut self,
        steps: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.check_intact()?;
        if !self.head.writer.life.process.is_current() {
            return Err(Error::Forked);
        }
        let version = self.state.version;
        self.open_calls += 1;
        let outcome = steps(self);
        self.open_calls -= 1;
        outcome.inspect_err(|error| {
            if !error.is_refusal() || self.state.version != version {
                self.fail(error);
            }
        })
    }

    /// Makes every later write, and the commit, fail with `error`.
    pub(crate) fn fail(&mut self, error: &Error) {
        self.failure = Some(Box::new(error.clone()));
    }
}

impl Deref for Transaction<'_> {
    type Target = View;

    fn deref(&self) -> &View {
        &self.editor.view
    }
}

/// Fails if the directory has been removed, or only its log.
#[cold]
fn check_files_are_there(writer: &Writer, files: &Files) -> Result<()> {
    let log = match files.log.check_in_place().map_err(Error::from) {
        Err(error @ Error::Damaged { .. }) => Err(error),
        _ => Ok(()),
    };
    (writer.check_in_place().and(log)).inspect_err(|error| files.fail(error))
}
