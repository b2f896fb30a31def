//! The operations on keys of rows.

use super::Editor;
use crate::bitmap::chunk::Chunk;
use crate::bitmap::entry::{Entry, Slot};
use crate::bitmap::rows::{self, Gatherer, Schema};
use crate::{Key, KeyKind, Result, RowChunk, RowMask, Rows};

/// Roughly what replay spends on a row that it has to unpack and pack again.
const NANOS_PER_COPIED_ROW: u64 = 60;

impl Editor {
    /// Appends ascending chunks, and returns their number of rows.
    pub(super) fn add_rows(&mut self, key: &Key, chunks: &[RowChunk]) -> Result<u64> {
        let found = self.view.entry_of(key, KeyKind::Rows)?;
        if chunks.is_empty() {
            return self.create(key, KeyKind::Rows).map(|()| 0);
        }
        let mut schema = (found.filter(|entry| entry.count() > 0))
            .map_or_else(Schema::default, |entry| entry.schema.clone());
        chunks.iter().try_for_each(|chunk| schema.admit(chunk))?;
        self.update(key, |entry, _| {
            (entry.kind, entry.schema) = (KeyKind::Rows, schema);
            entry.add_rows(chunks);
        })?;
        self.merge_due_runs(key)?;
        Ok(chunks.iter().map(|chunk| chunk.len() as u64).sum())
    }

    /// Removes the rows of ascending offsets, and returns how many those were.
    pub(super) fn clear_rows(&mut self, key: &Key, offsets: &[u64]) -> Result<u64> {
        let Some(entry) = self.view.entry_of(key, KeyKind::Rows)? else {
            return Ok(0);
        };
        let (settled, mut cleared) = (self.view.state.settled.clone(), 0);
        // From the back, since an edit may change the number of slots.
        for (index, slot) in entry.slots().iter().enumerate().rev() {
            let offsets @ [_, ..] = slot.offsets_among(offsets) else {
                continue;
            };
            let chunk = entry.rows(&settled, slot)?;
            let gone = chunk.among(offsets);
            if !gone.is_empty() {
                cleared += gone.count();
                self.update(key, |_, _| {})?;
                self.remove_from_slot(key, index, &chunk, &gone)?;
            }
        }
        Ok(cleared)
    }

    /// Marks up to `most` slots to be stored compressed, and returns their bytes.
    pub fn chill_rows(&mut self, entry: &Entry, most: usize) -> Result<u64> {
        let slots = entry.slots().iter().enumerate();
        let mut bytes = 0;
        for (index, slot) in slots.filter(|(_, slot)| !slot.cold).take(most) {
            let mut chilled = slot_of(entry.rows(&self.view.state.settled, slot)?);
            (chilled.cold, bytes) = (true, bytes + u64::from(slot.bytes));
            self.edit_slots(&entry.key, |entry| {
                entry.replace(index..index + 1, [chilled])
            })?;
        }
        Ok(bytes)
    }

    /// Rebuilds the slot at `index`, which holds `chunk`, without some rows. Returns the index of
    /// the slot that came after it.
    pub(super) fn remove_from_slot(
        &mut self,
        key: &Key,
        index: usize,
        chunk: &RowChunk,
        gone: &RowMask,
    ) -> Result<usize> {
        let mut kept = chunk.all();
        kept -= gone;
        let slots = self.slots_of(&Gatherer::rows_of(chunk, &kept)?)?;
        let next = index + slots.len();
        self.edit_slots(key, |entry| entry.replace(index..index + 1, slots))?;
        Ok(next)
    }

    /// Appends rows that have come from the same key.
    pub(super) fn put_rows_back(&mut self, key: &Key, rows: &Rows) -> Result<()> {
        let slots = self.slots_of(rows)?;
        self.edit_slots(key, |entry| entry.append(slots))
    }

    pub(super) fn merge_due_runs(&mut self, key: &Key) -> Result<()> {
        let Some(entry) = self.view.state.entry(key)? else {
            return Ok(());
        };
        let Some(start) = rows::due_for_merging(entry.slots()) else {
            return Ok(());
        };
        let (settled, end) = (self.view.state.settled.clone(), entry.slot_count());
        self.edit_slots(key, |entry| entry.replace(start..end, []))?;
        rows::merge(
            &entry.slots()[start..],
            |slot| entry.rows(&settled, slot),
            |rows| self.put_rows_back(key, &rows),
        )
    }

    fn slots_of(&mut self, rows: &Rows) -> Result<Vec<Slot>> {
        self.spend(rows.len() as u64 * NANOS_PER_COPIED_ROW);
        let chunks = rows::chunks_of(rows, self.view.threads)?;
        Ok(chunks.into_iter().map(slot_of).collect())
    }

    /// Changes the slots of a key that exists, expired or not, and does not stamp it.
    fn edit_slots(&mut self, key: &Key, edit: impl FnOnce(&mut Entry)) -> Result<()> {
        self.state().edit(key, |_| true, |entry, _| edit(entry))?;
        self.relieve_memory()
    }
}

fn slot_of(chunk: RowChunk) -> Slot {
    Chunk::Rows(chunk).into()
}
