//! Goes through a state's keys in order, merging its changes with the catalog.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use super::State;
use super::merge::{Record, merge};
use crate::store::Block;
use crate::{Error, Key};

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
        let mut changes = self.changes(first, prefix).peekable();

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
            let mut next = block.seek(0, |key| key < first.bytes());
            let border = blocks.get(index + 1).map(|next| next.first_key.bytes());
            let end = match border {
                Some(border) if is_wanted(border) => block.len(),
                _ => block.seek(next, is_wanted),
            };
            while let Some(record) =
                changes.next_if(|it| border.is_none_or(|border| it.key < border))
            {
                let replaced = block.place_of(next, record.key);
                visit(Stretch::Stored(index, &block, next..replaced.start))?;
                visit(Stretch::Changed(record))?;
                next = replaced.end;
            }
            visit(Stretch::Stored(index, &block, next..end))?;
        }
        changes.try_for_each(|record| visit(Stretch::Changed(record)))
    }

    /// What has changed since the checkpoint, of the keys from `first` on that start with `prefix`.
    pub fn changes<'a>(&'a self, first: &Key, prefix: &'a Key) -> impl Iterator<Item = Record<'a>> {
        let frozen = self.stored.frozen.iter();
        let layers =
            (self.changed.layers(first)).chain(frozen.flat_map(|it| it.changed.layers(first)));
        merge(layers).take_while(|record| record.key.starts_with(prefix.bytes()))
    }
}
