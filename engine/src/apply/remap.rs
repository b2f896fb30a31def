//! Moves or removes some users' data in one key.
//!
//! The log has no operation for this, so a transaction that does it commits with a checkpoint. That
//! also keeps the offsets of erased users out of the log.

use std::sync::Arc;

use super::Editor;
use super::editor::{NANOS_PER_OFFSET, OFFSETS_PER_STEP};
use crate::base::threads;
use crate::bitmap::Span;
use crate::bitmap::entry::Entry;
use crate::bitmap::page::Change;
use crate::bitmap::rows::Gatherer;
use crate::bitmap::sorted;
use crate::bitmap::values::ValueEdits;
use crate::catalog::Settled;
use crate::query::{Direction, Plan, ResultSlots};
use crate::{Error, Key, KeyKind, Result};

/// Where some users' data goes.
pub struct Mapping<'a> {
    /// Holds the offsets that lose their data. As a key, it may be larger than memory.
    pub sources: Key,
    /// Sources in ascending order, each with its target. The data of any other source is dropped.
    pub moves: &'a [(u64, u64)],
    /// A key from which to clear each source that turns out to have data.
    pub unseen: Option<Key>,
}

impl Mapping<'_> {
    pub fn target(&self, source: u64) -> Option<u64> {
        let place = self.moves.binary_search_by_key(&source, |(from, _)| *from);
        place.ok().map(|place| self.moves[place].1)
    }
}

impl Editor {
    /// Applies `mapping` to a key that has `bits` for each user, and returns whether it changed.
    ///
    /// The key may have expired: it would come back if the clock turned out to be wrong.
    pub fn remap(&mut self, entry: &Arc<Entry>, bits: u32, mapping: &Mapping<'_>) -> Result<bool> {
        let Some(sources) = self.view.entry(&mapping.sources)? else {
            return Ok(false);
        };
        match bits {
            _ if entry.kind == KeyKind::Values => self.remap_values(entry, sources, mapping),
            _ if entry.kind == KeyKind::Rows => self.remap_rows(entry, &sources, mapping),
            1 => self.remap_bits(entry, sources, mapping),
            _ => self.remap_counters(entry, bits.into(), sources, mapping),
        }
    }

    fn remap_bits(
        &mut self,
        entry: &Arc<Entry>,
        sources: Arc<Entry>,
        mapping: &Mapping<'_>,
    ) -> Result<bool> {
        let held = Plan::intersection(&self.view, [entry.clone(), sources]);
        let (mut changed, mut targets) = (false, Vec::new());
        in_batches(held, OFFSETS_PER_STEP, |held| {
            changed = true;
            targets.extend(held.iter().filter_map(|source| mapping.target(*source)));
            self.mark_seen(mapping, held)?;
            self.change_in_place(&entry.key, Change::Clear, held)
        })?;
        // Targets are set last, since one of them may also be a source.
        for targets in sorted::distinct(&targets).chunks(OFFSETS_PER_STEP) {
            self.change_in_place(&entry.key, Change::Set, targets)?;
        }
        Ok(changed)
    }

    fn remap_counters(
        &mut self,
        entry: &Entry,
        bits: u64,
        sources: Arc<Entry>,
        mapping: &Mapping<'_>,
    ) -> Result<bool> {
        let settled = self.view.state.settled.clone();
        let read = |user: u64| entry.read_counter(&settled, user, bits);
        let (mut changed, mut moved) = (false, Vec::new());
        let sources = Plan::intersection(&self.view, [sources]);
        in_batches(sources, OFFSETS_PER_STEP / 64, |sources| {
            let (mut held, mut ones) = (Vec::new(), Vec::new());
            for &source in sources {
                let value = read(source)?;
                if value != 0 {
                    held.push(source);
                    append_ones(source, bits, value, &mut ones)?;
                    moved.extend(mapping.target(source).map(|target| (target, value)));
                }
            }
            changed |= !held.is_empty();
            self.mark_seen(mapping, &held)?;
            self.change_in_place(&entry.key, Change::Clear, &ones)
        })?;

        // Nothing says how two counters add up, so a target keeps the first value that is not zero.
        moved.sort_by_key(|(target, _)| *target);
        moved.dedup_by_key(|(target, _)| *target);
        for moved in moved.chunks(OFFSETS_PER_STEP / 64) {
            let mut ones = Vec::new();
            for &(target, value) in moved {
                if mapping.target(target).is_some() || read(target)? == 0 {
                    append_ones(target, bits, value, &mut ones)?;
                }
            }
            self.change_in_place(&entry.key, Change::Set, &ones)?;
        }
        Ok(changed)
    }

    fn remap_values(
        &mut self,
        entry: &Arc<Entry>,
        sources: Arc<Entry>,
        mapping: &Mapping<'_>,
    ) -> Result<bool> {
        let (key, settled) = (&entry.key, self.view.state.settled.clone());
        let held = Plan::intersection(&self.view, [entry.clone(), sources]);
        let (mut changed, mut moved) = (false, Vec::new());
        in_batches(held, OFFSETS_PER_STEP, |offsets| {
            changed = true;
            let rows = offsets.iter().zip(entry.values_at(&settled, offsets)?);
            moved.extend(rows.filter_map(|(source, value)| mapping.target(*source).zip(value)));
            self.mark_seen(mapping, offsets)?;
            let edits = ValueEdits {
                offsets,
                values: None,
            };
            self.edit_in_place(key, offsets, |entry, settled, threads| {
                entry.edit_values(settled, edits, threads)
            })
        })?;
        moved.sort_by_key(|(target, _)| *target);
        if let Some(cleared) = self.view.state.entry(key)? {
            if !cleared.adds_up() {
                // A target keeps its own value, or else takes that of its first source.
                moved.dedup_by_key(|(target, _)| *target);
                let targets: Vec<_> = moved.iter().map(|(target, _)| *target).collect();
                let mut own = (cleared.values_at(&self.view.state.settled, &targets)?).into_iter();
                moved.retain(|_| own.next() == Some(None));
            }
            let (offsets, values) = cleared.values_plus(&self.view.state.settled, &moved)?;
            let edits = ValueEdits {
                offsets: &offsets,
                values: Some(&values),
            };
            self.edit_in_place(key, &offsets, |entry, settled, threads| {
                entry.edit_values(settled, edits, threads)
            })?;
        }
        Ok(changed)
    }

    fn remap_rows(
        &mut self,
        entry: &Entry,
        sources: &Arc<Entry>,
        mapping: &Mapping<'_>,
    ) -> Result<bool> {
        let (key, settled) = (&entry.key, self.view.state.settled.clone());
        let (mut changed, mut moved) = (false, Gatherer::default());
        let put_back = |editor: &mut Self, moved: &mut Gatherer| {
            let mut rows = moved.take();
            for offset in &mut rows.offsets {
                *offset = mapping.target(*offset).unwrap_or(*offset);
            }
            editor.put_rows_back(key, &rows)
        };
        // This counts the key's present slots, of which earlier steps may have removed some.
        let mut index = 0;
        for slot in entry.slots() {
            index += 1;
            if sources.count_between(&settled, slot.first, slot.last)? == 0 {
                continue;
            }
            let (chunk, mut members) = (entry.rows(&settled, slot)?, Entry::new(key.clone()));
            members.append([chunk.members().clone().into()]);
            let both = Plan::intersection(&self.view, [Arc::new(members), sources.clone()]);
            let mut held = Vec::new();
            in_batches(both, OFFSETS_PER_STEP, |offsets| {
                held.extend_from_slice(offsets);
                Ok(())
            })?;
            if held.is_empty() {
                continue;
            }
            changed = true;
            self.mark_seen(mapping, &held)?;
            self.touch(key)?;
            index = self.remove_from_slot(key, index - 1, &chunk, &chunk.among(&held))?;
            held.retain(|source| mapping.target(*source).is_some());
            moved.push(&chunk, &chunk.among(&held))?;
            if moved.is_full() {
                put_back(self, &mut moved)?;
            }
        }
        if changed {
            put_back(self, &mut moved)?;
            self.merge_due_runs(key)?;
        }
        Ok(changed)
    }

    fn mark_seen(&mut self, mapping: &Mapping<'_>, sources: &[u64]) -> Result<()> {
        match &mapping.unseen {
            Some(key) if self.view.entry(key)?.is_some_and(|it| it.count() > 0) => {
                self.change_in_place(key, Change::Clear, sources)
            }
            _ => Ok(()),
        }
    }

    fn change_in_place(&mut self, key: &Key, change: Change, offsets: &[u64]) -> Result<()> {
        self.edit_in_place(key, offsets, |entry, settled, threads| {
            entry.change(settled, offsets, change, threads)
        })
    }

    /// Gives a key that exists, expired or not, a new version. It keeps its age, so an old day goes
    /// back to being compressed.
    fn touch(&mut self, key: &Key) -> Result<()> {
        self.unlogged = true;
        let state = self.state();
        state.version += 1;
        let version = state.version;
        state.edit(key, |_| true, |entry, _| entry.version = version)
    }

    /// Changes ascending offsets of a key that exists, expired or not.
    fn edit_in_place(
        &mut self,
        key: &Key,
        offsets: &[u64],
        change: impl FnOnce(&mut Entry, &Settled, usize) -> Result<u64>,
    ) -> Result<()> {
        let Some(&last) = offsets.last() else {
            return Ok(());
        };
        self.touch(key)?;
        let threads = threads::useful(self.view.threads, offsets.len() as u64 * NANOS_PER_OFFSET);
        let edit = |entry: &mut Entry, settled: &_| {
            entry.lengthen_for(last);
            change(entry, settled, threads)
        };
        self.state().edit(key, |_| true, edit)??;
        self.relieve_memory()
    }
}

/// Shows `visit` the plan's offsets in ascending order, at most `len` at a time.
fn in_batches(plan: Plan, len: usize, mut visit: impl FnMut(&[u64]) -> Result<()>) -> Result<()> {
    let (mut slots, mut batch) = (
        ResultSlots::new(plan, Span::ALL, Direction::Ascending),
        Vec::new(),
    );
    while let Some(slot) = slots.next()? {
        for (piece, _) in slots.load(&slot)?.pieces() {
            piece.append_between(0, u64::MAX, &mut batch);
            if batch.len() >= len {
                batch.chunks(len).try_for_each(&mut visit)?;
                batch.clear();
            }
        }
    }
    batch.chunks(len).try_for_each(visit)
}

/// Appends the offsets of the set bits of a user's counter, whose top bit comes first.
fn append_ones(user: u64, bits: u64, value: u64, out: &mut Vec<u64>) -> Result<()> {
    let last = user
        .checked_mul(bits)
        .and_then(|at| at.checked_add(bits - 1));
    let last = last.ok_or_else(|| {
        Error::invalid(format!(
            "the counter of offset {user} would end past the last offset, 2^64 - 1"
        ))
    })?;
    let ones = (0..bits).rev().filter(|bit| value >> bit & 1 == 1);
    out.extend(ones.map(|bit| last - bit));
    Ok(())
}
