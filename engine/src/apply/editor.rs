//! Applies operations to a private state. The outcome depends on the state, the operation and the
//! view's time alone, never on the clock, the cache or where chunks happen to be cut.

use std::sync::Arc;

use super::Op;
use super::op::MAX_BYTE_LEN;
use crate::base::error::check_limit;
use crate::base::threads;
use crate::base::time::Millis;
use crate::bitmap::entry::Entry;
use crate::bitmap::page::Change;
use crate::bitmap::values::ValueEdits;
use crate::catalog::{Settled, State};
use crate::query::Plan;
use crate::{Key, KeyKind, Result, View};

/// Roughly what replay spends on an operation, and on each of its offsets.
const NANOS_PER_OP: u64 = 500;
pub const NANOS_PER_OFFSET: u64 = 25;
/// Offsets applied between looks at the memory in use.
pub const OFFSETS_PER_STEP: usize = 1 << 17;
/// Small keys are packed once this many have changed, and sooner under a small budget.
const MAX_UNPACKED_KEYS: u64 = 512;
const BUDGET_PER_UNPACKED_KEY: u64 = 64 << 10;

/// Takes the changes of a transaction that outgrows memory.
pub trait Stager: Send + Sync {
    /// The unwritten bytes at which a transaction that has reached `state` is to stage next.
    fn ceiling(&self, state: &State) -> u64;

    /// The input that a long operation should work through between looks at its memory.
    fn batch_bytes(&self) -> u64;

    /// Moves the changes of `state` out of memory, to blobs that recovery does not know of.
    fn stage(&self, state: &mut State) -> Result<()>;
}

pub struct Editor {
    pub view: View,
    /// Where to stage changes that outgrow memory. A read-only replay has nowhere.
    stager: Option<Arc<dyn Stager>>,
    /// The unwritten bytes at which to do so.
    ceiling: u64,
    /// Whether the commit must be a checkpoint, since no log record describes it.
    pub unlogged: bool,
    stamp: Stamp,
}

/// What marks an entry as changed by the current operation.
#[derive(Clone, Copy)]
struct Stamp {
    version: u64,
    now: Millis,
}

impl Stamp {
    fn apply(self, entry: &mut Entry) {
        (entry.version, entry.modified) = (self.version, self.now);
    }
}

impl Editor {
    #[inline]
    pub fn new(view: View, stager: Option<Arc<dyn Stager>>) -> Self {
        let ceiling = stager
            .as_ref()
            .map_or(u64::MAX, |stager| stager.ceiling(&view.state));
        let stamp = Stamp {
            version: 0,
            now: view.now,
        };
        Self {
            view,
            stager,
            ceiling,
            unlogged: false,
            stamp,
        }
    }

    pub fn state(&mut self) -> &mut State {
        Arc::make_mut(&mut self.view.state)
    }

    /// Returns the operation's count: the bits changed, the bits stored, or whether the key was
    /// there. The state's version moves on if, and only if, something changed.
    pub fn apply(&mut self, key: &Key, op: &Op<'_>) -> Result<u64> {
        self.operation(|editor| match op {
            Op::Bits(change, offsets) => editor.change_bits(key, *change, offsets),
            Op::Range(change, first, last) => editor.change_range(key, *change, *first, *last),
            Op::Bytes(start, bytes) => editor.write_bytes(key, *start, bytes).map(|()| 0),
            Op::ReplaceBytes(bytes) => editor.replace_bytes(key, bytes).map(|()| 0),
            Op::Words(first, bytes) => editor.set_words(key, *first, bytes),
            Op::Store(expr) => editor.store(key, &Plan::for_replay(&editor.view, expr)?),
            Op::Note(notes) => {
                editor.state().notes = *notes;
                Ok(0)
            }
            Op::Label { purges_done } => {
                let (state, mut entry) = (editor.state(), Entry::new(key.clone()));
                (entry.version, state.notes.purges_done) = (state.version, *purges_done);
                state.insert(Arc::new(entry));
                Ok(0)
            }
            Op::AddEpoch(start, bytes) => {
                editor.stamp.version = editor.view.state.version;
                editor.write_bytes(key, *start, bytes).map(|()| 0)
            }
            Op::SetAside => editor.set_aside(key).map(|()| 0),
            Op::Delete => editor.delete(key).map(u64::from),
            Op::RenameFrom(source) => editor.rename(source, key).map(u64::from),
            Op::CopyFrom(source) => editor.copy(source, key).map(u64::from),
            Op::Expire(time) => editor.expire(key, *time).map(u64::from),
            Op::Grow(byte_len) => editor.grow(key, *byte_len).map(|()| 0),
            Op::AddRows(chunks) => editor.add_rows(key, chunks),
            Op::ClearRows(offsets) => editor.clear_rows(key, offsets),
            Op::SetValues(offsets, values) => editor.set_values(key, offsets, values),
            Op::UpdateValues(offsets, values) => {
                let values = Some(&**values);
                editor.edit_values(key, ValueEdits { offsets, values })
            }
            Op::ClearValues(offsets) => editor.edit_values(
                key,
                ValueEdits {
                    offsets,
                    values: None,
                },
            ),
            Op::Create(kind) => editor.create(key, *kind).map(|()| 0),
            Op::Declare(per_user) => editor
                .update(key, |entry, _| entry.per_user = *per_user)
                .map(|()| 0),
        })
    }

    /// Runs one operation, however many steps it takes, under one new version.
    pub fn operation<T>(&mut self, steps: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.stamp = Stamp {
            version: self.view.state.version + 1,
            now: self.view.now,
        };
        let outcome = steps(self)?;
        self.spend(NANOS_PER_OP);
        self.relieve_memory().map(|()| outcome)
    }

    /// Changes the key's entry, creating it if need be, but does not stamp it.
    pub(super) fn edit<T>(
        &mut self,
        key: &Key,
        edit: impl FnOnce(&mut Entry, &Settled) -> T,
    ) -> Result<T> {
        let now = self.view.now;
        self.state().edit(key, |entry| entry.is_live(now), edit)
    }

    /// Changes the key's entry and stamps it.
    pub(super) fn update<T>(
        &mut self,
        key: &Key,
        update: impl FnOnce(&mut Entry, &Settled) -> T,
    ) -> Result<T> {
        let stamp = self.stamp;
        self.state().version = stamp.version;
        self.edit(key, |entry, settled| {
            stamp.apply(entry);
            update(entry, settled)
        })
    }

    /// Like [`update`](Self::update), without looking the key up again.
    fn update_found(&mut self, mut entry: Arc<Entry>, update: impl FnOnce(&mut Entry)) {
        let own = Arc::make_mut(&mut entry);
        update(own);
        self.stamp.apply(own);
        self.state().version = self.stamp.version;
        self.state().insert(entry);
    }

    /// Puts `entry` in place of whatever has its key.
    pub fn replace(&mut self, mut entry: Entry) {
        self.stamp.apply(&mut entry);
        self.state().version = entry.version;
        self.state().insert(Arc::new(entry));
    }

    pub(super) fn spend(&mut self, replay_nanos: u64) {
        self.state().backlog.replay_nanos += replay_nanos;
    }

    /// The input that a long operation should work through between calls to `relieve_memory`.
    pub(super) fn batch_bytes(&self) -> u64 {
        self.stager
            .as_ref()
            .map_or(u64::MAX, |stager| stager.batch_bytes())
    }

    pub(super) fn relieve_memory(&mut self) -> Result<()> {
        self.view.check_cancelled()?;
        let budget = self.view.state.settled.checkpoint.cache.budget();
        let keys = (budget / BUDGET_PER_UNPACKED_KEY).clamp(2, MAX_UNPACKED_KEYS);
        if self.view.state.changed.has_gained(keys as usize) {
            self.state().changed.pack();
        }
        let Some(stager) = &self.stager else {
            return Ok(());
        };
        if self.view.state.unwritten_bytes() > self.ceiling {
            self.unlogged = true;
            stager.stage(Arc::make_mut(&mut self.view.state))?;
            self.ceiling = stager.ceiling(&self.view.state);
        }
        self.view
            .state
            .settled
            .checkpoint
            .cache
            .reserve(self.view.state.unwritten_bytes());
        Ok(())
    }

    pub(super) fn change_bits(
        &mut self,
        key: &Key,
        change: Change,
        offsets: &[u64],
    ) -> Result<u64> {
        if change == Change::Clear && self.view.entry(key)?.is_none() {
            return Ok(0);
        }
        let (stamp, raw, mut total) = (self.stamp, self.view.raw, 0);
        for (step, offsets) in offsets.chunks(OFFSETS_PER_STEP).enumerate() {
            if step > 0 {
                self.relieve_memory()?;
            }
            let threads =
                threads::useful(self.view.threads, offsets.len() as u64 * NANOS_PER_OFFSET);
            total += self.edit(key, |entry, settled| -> Result<u64> {
                entry.check_bits(raw)?;
                let changed = entry.change(settled, offsets, change, threads)?;
                if changed > 0 {
                    stamp.apply(entry);
                }
                if let (Change::Set | Change::Flip, Some(last)) = (change, offsets.last()) {
                    entry.lengthen_for(*last);
                }
                Ok(changed)
            })??;
            if total > 0 {
                self.state().version = stamp.version;
            }
        }
        self.spend(offsets.len() as u64 * NANOS_PER_OFFSET);
        Ok(total)
    }

    /// See [`Entry::close_up`]. No operation describes it, so the commit has to be a checkpoint.
    pub fn close_up(&mut self, key: &Key, cleared: &[u64]) -> Result<()> {
        self.unlogged = true;
        self.edit(key, |entry, settled| entry.close_up(settled, cleared))?
    }

    /// Also removes an expired key, which counts as not having been there.
    fn delete(&mut self, key: &Key) -> Result<bool> {
        let Some(entry) = self.state().remove(key)? else {
            return Ok(false);
        };
        self.state().version = self.stamp.version;
        self.state().removed_at = self.stamp.version;
        Ok(entry.is_live(self.view.now))
    }

    /// The key keeps its expiry, so it shows again only if the clock goes back before that.
    fn set_aside(&mut self, key: &Key) -> Result<()> {
        if let Some(entry) = self.state().remove(key)? {
            let prefix = format!("expired-at-{}:", entry.expires_at.unwrap_or(0));
            let mut entry = Entry::clone(&entry);
            entry.key = Key::in_space(key.space(), [prefix.as_bytes(), key.name()].concat());
            self.view
                .state
                .settled
                .checkpoint
                .check_section_for(&entry.key)?;
            self.replace(entry);
        }
        Ok(())
    }

    fn rename(&mut self, source: &Key, key: &Key) -> Result<bool> {
        let Some(entry) = self.view.entry(source)? else {
            return Ok(false);
        };
        if source != key {
            let mut entry = Entry::clone(&entry);
            entry.key = key.clone();
            self.state().remove(source)?;
            self.state().removed_at = self.stamp.version;
            self.replace(entry);
        }
        Ok(true)
    }

    fn copy(&mut self, source: &Key, key: &Key) -> Result<bool> {
        let Some(entry) = self.view.entry(source)? else {
            return Ok(false);
        };
        if source != key {
            let settled = self.view.state.settled.clone();
            self.replace(entry.without_chunks(key.clone()));
            self.copy_chunks(key, &entry, &settled, |_, error| Err(error))?;
        }
        Ok(true)
    }

    fn expire(&mut self, key: &Key, time: Option<Millis>) -> Result<bool> {
        let Some(entry) = self.view.entry(key)? else {
            return Ok(false);
        };
        if entry.expires_at != time {
            self.update_found(entry, |entry| entry.expires_at = time);
            self.state().removed_at = self.stamp.version;
        }
        Ok(true)
    }

    pub(super) fn grow(&mut self, key: &Key, byte_len: u64) -> Result<()> {
        check_limit("a key's length in bytes", byte_len, MAX_BYTE_LEN)?;
        match self.view.bits_entry(key)? {
            Some(entry) if entry.byte_len >= byte_len => {}
            found => {
                let entry = Entry::or_empty(found, key);
                self.update_found(entry, |entry| entry.byte_len = byte_len);
            }
        }
        Ok(())
    }

    pub(super) fn create(&mut self, key: &Key, kind: KeyKind) -> Result<()> {
        if self.view.entry_of(key, kind)?.is_none() {
            self.update(key, |entry, _| entry.kind = kind)?;
        }
        Ok(())
    }
}
