//! Goes through a state's keys in order, merging its changes with the catalog.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use super::State;
use super::merge::{Record, merge};
use crate::entry::Due;
use crate::options::Millis;
use crate::store::Block;
use crate::{Error, Key, Result};

/// Some neighbouring keys.
pub enum Stretch<'a> {
    Changed(Record<'a>),
    /// The index of a block in the root, the block, and those of its records that still stand.
    Stored(usize, &'a Block, Range<usize>),
    /// The index of a block that cannot be read.
    Lost(usize, Error),
}

impl State {
    /// Shows `visit` the keys from `first` on that start with `prefix`, until it has had enough.
    pub fn visit<B>(
        &self,
        first: &Key,
        prefix: &Key,
        mut visit: impl FnMut(Stretch<'_>) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        let is_wanted = |key: &[u8]| key.starts_with(prefix.bytes());
        let frozen = self.stored.frozen.iter();
        let layers =
            (self.changed.layers(first)).chain(frozen.flat_map(|it| it.changed.layers(first)));
        let mut changes = merge(layers)
            .take_while(|record| is_wanted(record.key))
            .peekable();

        let checkpoint = &self.stored.checkpoint;
        let (blocks, start) = (&checkpoint.root.blocks, checkpoint.block_for(first));
        for index in start..blocks.len() {
            let first_key = &blocks[index].first_key;
            if first_key > first && !is_wanted(first_key.bytes()) {
                break;
            }
            let block = match checkpoint.block(index) {
                Ok(block) => block,
                Err(error) => {
                    visit(Stretch::Lost(index, error))?;
                    Arc::default()
                }
            };
            let (Ok(mut next) | Err(mut next)) = block.search(first.bytes());
            let end = block.end_of_prefix(next, prefix.bytes());
            let border = blocks.get(index + 1).map(|next| next.first_key.bytes());
            while let Some(record) =
                changes.next_if(|it| border.is_none_or(|border| it.key < border))
            {
                let found = block.search(record.key);
                let (Ok(at) | Err(at)) = found;
                visit(Stretch::Stored(index, &block, next..at))?;
                visit(Stretch::Changed(record))?;
                next = at + usize::from(found.is_ok());
            }
            visit(Stretch::Stored(index, &block, next..end))?;
        }
        changes.try_for_each(|record| visit(Stretch::Changed(record)))
    }

    /// When a record of the block at `index` in the root expires. `Millis::MAX` is never.
    pub fn expiry_in(&self, index: usize, block: &Block, record: usize) -> Result<Millis> {
        let checkpoint = &self.stored.checkpoint;
        let due = Due::of(block.encoded_entry(record));
        Ok(checkpoint
            .checked(checkpoint.root.blocks[index].id, due)?
            .expiry)
    }
}
