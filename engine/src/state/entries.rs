//! Lists a state's entries in key order, merging its layers.

use std::ops::Bound;
use std::sync::Arc;

use super::{Changes, State};
use crate::entry::Entry;
use crate::store::Block;
use crate::{Key, Result};

/// Yields every entry, expired or not. A damaged block is one error, and the listing can go on.
pub struct Entries {
    state: Arc<State>,
    /// The next key of the changed and of the frozen layer.
    upcoming: [Option<Key>; 2],
    block: Arc<Block>,
    /// The next record in `block`, and the index in the root of the block after it.
    record: usize,
    next_block: usize,
    start: Key,
}

impl Entries {
    pub fn new(state: Arc<State>, start: Key) -> Self {
        let first = |layer: Option<&Changes>| key_from(layer?, Bound::Included(&start));
        Self {
            upcoming: layers(&state).map(first),
            block: Arc::default(),
            record: 0,
            next_block: state.stored.checkpoint.root.block_for(&start),
            state,
            start,
        }
    }

    fn advance(&mut self) -> Result<Option<Arc<Entry>>> {
        let checkpoint = &self.state.stored.checkpoint;
        loop {
            while self.record == self.block.len() && self.next_block < checkpoint.root.blocks.len()
            {
                self.next_block += 1;
                self.block = checkpoint.block(self.next_block - 1)?;
                let (Ok(record) | Err(record)) = self.block.search(&self.start);
                self.record = record;
            }
            let stored = (self.record < self.block.len()).then(|| self.block.key(self.record));
            let changed = self.upcoming.iter().flatten().min();
            let Some(key) = changed
                .filter(|key| stored.is_none_or(|stored| key.bytes() <= stored))
                .cloned()
            else {
                if stored.is_none() {
                    return Ok(None);
                }
                self.record += 1;
                let id = checkpoint.root.blocks[self.next_block - 1].id;
                return checkpoint
                    .checked(id, self.block.entry(self.record - 1))
                    .map(Some);
            };
            self.record += usize::from(stored == Some(key.bytes()));
            for (upcoming, layer) in self.upcoming.iter_mut().zip(layers(&self.state)) {
                if upcoming.as_ref() == Some(&key) {
                    *upcoming = layer.and_then(|layer| key_from(layer, Bound::Excluded(&key)));
                }
            }
            if let Some(entry) = self.state.entry(&key)? {
                return Ok(Some(entry));
            }
        }
    }
}

impl Iterator for Entries {
    type Item = Result<Arc<Entry>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.advance().transpose()
    }
}

fn layers(state: &State) -> [Option<&Changes>; 2] {
    [
        Some(&state.changed),
        state.stored.frozen.as_ref().map(|frozen| &frozen.changed),
    ]
}

fn key_from(layer: &Changes, start: Bound<&Key>) -> Option<Key> {
    layer
        .range::<_, Key>((start, Bound::Unbounded))
        .next()
        .map(|(key, _)| key.clone())
}
