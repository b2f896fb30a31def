//! The operations on keys of values.

use super::Editor;
use crate::base::threads;
use crate::bitmap::Span;
use crate::bitmap::entry::{Entry, Slot};
use crate::bitmap::values::ValueEdits;
use crate::{Key, KeyKind, Result};

/// Roughly what replay spends on each offset.
const NANOS_PER_ITEM: u64 = 20;
/// Items written between looks at the memory in use.
const ITEMS_PER_STEP: usize = 1 << 17;

impl Editor {
    /// Returns how many offsets changed.
    pub(super) fn edit_values(&mut self, key: &Key, mut edits: ValueEdits<'_>) -> Result<u64> {
        let exists = self.view.entry_of(key, KeyKind::Values)?.is_some();
        if !exists && edits.values.is_none() {
            return Ok(0);
        }
        let mut total = 0;
        while !edits.offsets.is_empty() {
            let step = edits.take(ITEMS_PER_STEP);
            let nanos = step.offsets.len() as u64 * NANOS_PER_ITEM;
            let threads = threads::useful(self.view.threads, nanos);
            let changed = self.edit(key, |entry, settled| {
                entry.kind = KeyKind::Values;
                entry.edit_values(settled, step, threads)
            })??;
            if changed > 0 {
                self.update(key, |entry, _| {
                    if let (Some(_), Some(last)) = (step.values, step.offsets.last()) {
                        entry.lengthen_for(*last);
                    }
                })?;
            }
            total += changed;
            self.spend(nanos);
            self.relieve_memory()?;
        }
        Ok(total)
    }

    /// Like [`edit_values`](Self::edit_values), and notes that the key no longer adds up.
    pub(super) fn set_values(&mut self, key: &Key, offsets: &[u64], values: &[i64]) -> Result<u64> {
        let values = Some(values);
        let changed = self.edit_values(key, ValueEdits { offsets, values })?;
        if !offsets.is_empty() && self.view.entry(key)?.is_some_and(|entry| entry.adds_up()) {
            self.update(key, |entry, _| entry.is_assigned = true)?;
        }
        Ok(changed)
    }

    /// Marks the slots in `span` to be stored compressed. Writes have cut them evenly already.
    pub(super) fn chill_values(&mut self, entry: &Entry, span: Span) -> Result<()> {
        let indices = entry.slots_within(span.first, span.last);
        let chill = |slot| {
            let chunk = entry.chunk(&self.view.state.settled, slot)?;
            Ok(Slot {
                cold: true,
                ..chunk.into()
            })
        };
        let slots = entry.slots()[indices.clone()].iter().map(chill);
        let slots = slots.collect::<Result<Vec<_>>>()?;
        self.edit(&entry.key, |entry, _| entry.replace(indices, slots))?;
        self.relieve_memory()
    }
}
