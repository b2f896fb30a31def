//! The operations that replace whole stretches of a key with what the evaluator makes of them.

use std::sync::Arc;

use super::Editor;
use super::bytes::{BYTES_PER_NANO, aligned, offsets_of_bytes, slots_of_bytes};
use super::editor::NANOS_PER_OFFSET;
use super::op::MAX_BYTE_LEN;
use crate::base::error::check_limit;
use crate::bitmap::chunk::{Builder, Chunk, Piece, TARGET_BYTES};
use crate::bitmap::entry::{Entry, Slot};
use crate::bitmap::page::Change;
use crate::bitmap::{ChunkSource, Span};
use crate::catalog::Settled;
use crate::query::Plan;
use crate::{Error, Expr, Key, KeyKind, Result};

/// Up to this many bytes, flipping the bits that differ beats copying a chunk.
const FEW_BYTES: usize = 64;
/// Bytes of a long write that are turned into pages at a time.
const BYTES_PER_STEP: u64 = 2 << 20;

impl Editor {
    pub fn store(&mut self, key: &Key, plan: &Plan) -> Result<u64> {
        self.replace(plan.empty_result(key.clone()));
        self.spend(plan.listing_nanos);
        if plan.is_empty() {
            return Ok(0);
        }
        self.splice(key, plan, Span::ALL, false)?;
        self.count(key)
    }

    /// Stores `slots`, the result of `old`, and then redoes the stretches where `new` differs.
    pub fn store_updated(
        &mut self,
        key: &Key,
        slots: Vec<Slot>,
        old: &Plan,
        new: &Plan,
    ) -> Result<u64> {
        let Some(stale) = new.differences(old) else {
            return self.store(key, new);
        };
        let mut entry = new.empty_result(key.clone());
        entry.replace(0..0, slots);
        self.replace(entry);
        self.spend(new.listing_nanos + new.nanos(Span::ALL));
        for span in stale {
            self.splice(key, new, span, false)?;
        }
        self.count(key)
    }

    pub(super) fn change_range(
        &mut self,
        key: &Key,
        change: Change,
        first: u64,
        last: u64,
    ) -> Result<u64> {
        let (own, range) = (Expr::key(key), Expr::range(first..=last));
        let expr = match change {
            Change::Set => own | range,
            Change::Flip => own ^ range,
            Change::Clear => return self.clear_range(key, first, last),
        };
        // This refuses a range that is too long, so it comes before any change.
        let plan = Plan::new(&self.view, &[expr])?;
        let mut changed = last - first + 1;
        if change == Change::Set {
            changed -= self.count_between(key, first, last)?;
        }
        if changed > 0 {
            self.update(key, |entry, _| entry.lengthen_for(last))?;
            self.splice(key, &plan, Span::of_offsets(first, last), false)?;
        }
        Ok(changed)
    }

    fn clear_range(&mut self, key: &Key, first: u64, last: u64) -> Result<u64> {
        let changed = self.count_between(key, first, last)?;
        if changed > 0 {
            // Whole chunks go unread, which leaves the plan only those at the two ends.
            self.update(key, |entry, _| {
                let covered = entry.slots_covered(first, last);
                entry.replace(covered, []);
            })?;
            let entry = Entry::or_empty(self.view.entry(key)?, key);
            let plan = Plan::patch(
                &self.view,
                entry,
                Some((first, last)),
                Entry::new(key.clone()),
            );
            self.splice(key, &plan, Span::of_offsets(first, last), false)?;
        }
        Ok(changed)
    }

    pub(super) fn write_bytes(&mut self, key: &Key, start: u64, bytes: &[u8]) -> Result<()> {
        let end = start.saturating_add(bytes.len() as u64);
        if bytes.len() > FEW_BYTES {
            self.grow(key, end)?;
            self.update(key, |_, _| {})?;
            return self.patch(key, start, bytes, true);
        }
        check_limit("a key's length in bytes", end, MAX_BYTE_LEN)?;
        let mut old = [0; FEW_BYTES];
        let entry = self.view.bits_entry(key)?;
        let grows = entry.as_ref().is_none_or(|entry| entry.byte_len < end);
        if let Some(entry) = entry.filter(|entry| entry.count() > 0) {
            entry.read_bytes(&self.view.state.settled, start, &mut old[..bytes.len()])?;
        }
        let flips = offsets_of_bytes(start, old.iter().zip(bytes).map(|(old, new)| old ^ new));
        if !grows && flips.is_empty() {
            return Ok(());
        }
        self.spend(flips.len() as u64 * NANOS_PER_OFFSET);
        self.update(key, |entry, settled| {
            entry.byte_len = entry.byte_len.max(end);
            entry.change(settled, &flips, Change::Flip, 1).map(drop)
        })?
    }

    /// Unlike deleting the old value, this does not look it up.
    pub(super) fn replace_bytes(&mut self, key: &Key, bytes: &[u8]) -> Result<()> {
        let mut entry = Entry::new(key.clone());
        entry.byte_len = bytes.len() as u64;
        if bytes.len() > FEW_BYTES {
            self.replace(entry);
            return self.patch(key, 0, bytes, true);
        }
        let (offsets, mut builder) = (
            offsets_of_bytes(0, bytes.iter().copied()),
            Builder::default(),
        );
        builder.push(Piece::List(&offsets));
        entry.replace(0..0, builder.finish().into_iter().map(Slot::from));
        self.spend(offsets.len() as u64 * NANOS_PER_OFFSET);
        self.replace(entry);
        Ok(())
    }

    pub(super) fn set_words(&mut self, key: &Key, first: u64, bytes: &[u8]) -> Result<u64> {
        let start = first.saturating_mul(8);
        check_limit(
            "a key's length in bytes",
            start.saturating_add(bytes.len() as u64),
            MAX_BYTE_LEN,
        )?;
        let Some(last) = bytes.iter().rposition(|byte| *byte != 0) else {
            return Ok(0);
        };
        let before = self.count(key)?;
        self.grow(key, start + last as u64 + 1)?;
        self.patch(key, start, &bytes[..=last], false)?;
        let changed = self.count(key)? - before;
        if changed > 0 {
            self.update(key, |_, _| {})?;
        }
        Ok(changed)
    }

    /// Cuts a stretch of the key into full chunks, and marks them to be stored compressed. No bit
    /// changes, so the log has nothing to say about it.
    pub fn chill(&mut self, key: &Key, span: Span) -> Result<()> {
        let entry = Entry::or_empty(self.view.entry(key)?, key);
        if entry.kind == KeyKind::Values {
            return self.chill_values(&entry, span);
        }
        let plan = Plan::patch(&self.view, entry, None, Entry::new(key.clone()));
        self.splice(key, &plan, span, true)
    }

    /// Copies a key of another database as it is. `lost` may let a damaged chunk be left out.
    pub fn import(
        &mut self,
        source: &Entry,
        settled: &Settled,
        lost: impl FnMut(&Slot, Error) -> Result<()>,
    ) -> Result<()> {
        self.unlogged = true;
        self.state()
            .insert(Arc::new(source.without_chunks(source.key.clone())));
        self.copy_chunks(&source.key, source, settled, lost)?;
        if self.view.entry(&source.key)?.map(|copy| copy.count()) != Some(source.count()) {
            self.operation(|editor| editor.update(&source.key, |_, _| {}))?;
        }
        self.relieve_memory()
    }

    /// A blob has one owner, so a copy shares chunks in memory only.
    pub(super) fn copy_chunks(
        &mut self,
        key: &Key,
        source: &Entry,
        settled: &Settled,
        mut lost: impl FnMut(&Slot, Error) -> Result<()>,
    ) -> Result<()> {
        self.spend(source.bytes());
        for slot in source.slots() {
            match settled.chunk(slot) {
                Ok(chunk) => {
                    let cold = slot.cold;
                    self.insert_slots(
                        key,
                        [Slot {
                            cold,
                            ..chunk.into()
                        }],
                    )?;
                }
                Err(error) => lost(slot, error.in_key(&source.key))?,
            }
        }
        Ok(())
    }

    /// Lays `bytes` over the key from byte `start` on: in Redis's order and replacing what was
    /// there, or else in the order of words and adding to it.
    fn patch(&mut self, key: &Key, start: u64, bytes: &[u8], as_redis: bool) -> Result<()> {
        for (start, bytes) in aligned(start, bytes, BYTES_PER_STEP) {
            let (first, last) = (start * 8, start * 8 + (bytes.len() as u64 * 8 - 1));
            let span = Span::of_offsets(first, last);
            let slots = slots_of_bytes(start, bytes, as_redis, self.view.threads)?;
            let entry = Entry::or_empty(self.view.entry(key)?, key);
            // Among other slots, a short write has to be merged with its neighbours.
            let stands_alone = entry.slot_count() == 0 || bytes.len() >= TARGET_BYTES;
            if stands_alone && entry.slots_within(span.first, span.last).is_empty() {
                drop(entry);
                self.spend(bytes.len() as u64 / BYTES_PER_NANO);
                self.insert_slots(key, slots)?;
                continue;
            }
            let mut added = Entry::new(key.clone());
            added.replace(0..0, slots);
            let plan = Plan::patch(&self.view, entry, as_redis.then_some((first, last)), added);
            self.splice(key, &plan, span, false)?;
        }
        Ok(())
    }

    /// Replaces the key's slots that touch `span` with the plan's result there.
    fn splice(&mut self, key: &Key, plan: &Plan, mut span: Span, cold: bool) -> Result<()> {
        self.edit(key, |entry, _| {
            let mut replaced = entry.slots_within(span.first, span.last);
            // Otherwise appends would leave a trail of small chunks.
            let is_small = |slot: &Slot| (slot.bytes as usize) < TARGET_BYTES / 2;
            replaced.start -=
                usize::from(entry.slots()[..replaced.start].last().is_some_and(is_small));
            span = entry.slots()[replaced.clone()]
                .iter()
                .map(Slot::span)
                .fold(span, Span::hull);
            entry.replace(replaced, []);
        })?;
        self.spend(plan.nanos(span));
        plan.build(span, self.batch_bytes(), |chunks| {
            let slot = |chunk: Chunk| Slot {
                cold,
                ..chunk.into()
            };
            self.insert_slots(key, chunks.into_iter().map(slot))
        })
    }

    fn count(&self, key: &Key) -> Result<u64> {
        self.count_between(key, 0, u64::MAX)
    }

    fn count_between(&self, key: &Key, first: u64, last: u64) -> Result<u64> {
        let (entry, settled) = (self.view.bits_entry(key)?, &self.view.state.settled);
        entry.map_or(Ok(0), |entry| entry.count_between(settled, first, last))
    }

    /// Puts neighbouring slots into a gap of the key, or at the end of a key of rows.
    pub fn insert_slots(&mut self, key: &Key, slots: impl IntoIterator<Item = Slot>) -> Result<()> {
        let mut slots = slots.into_iter().peekable();
        self.edit(key, |entry, _| {
            if entry.kind == KeyKind::Rows {
                return entry.append(slots);
            }
            let at = slots.peek().map_or(0, |slot| entry.slot_from(slot.first));
            entry.replace(at..at, slots);
        })?;
        self.relieve_memory()
    }
}
