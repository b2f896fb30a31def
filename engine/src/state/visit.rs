//! Goes through a state's keys in order, merging its changes with the catalog.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use super::State;
use super::merge::{Record, merge};
use crate::entry::Entry;
use crate::{Error, Key, Result};

pub enum Visited<'a> {
    /// A key, and a way to decode its entry. A key that was removed has none.
    Key(&'a [u8], &'a dyn Fn() -> Option<Result<Arc<Entry>>>),
    /// The index of a block that cannot be read.
    Lost(usize, Error),
}

impl State {
    /// Shows `visit` the keys from `first` on that start with `prefix`, until it has had enough.
    pub fn visit<B, V: FnMut(Visited<'_>) -> ControlFlow<B>>(
        &self,
        first: &Key,
        prefix: &Key,
        mut visit: V,
    ) -> ControlFlow<B> {
        let is_wanted = |key: &[u8]| key.starts_with(prefix.bytes());
        let mut changes = self.changes(first, prefix).peekable();
        let changed = |record: Record<'_>, visit: &mut V| {
            visit(Visited::Key(record.key, &|| record.entry().map(Ok)))
        };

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
                    visit(Visited::Lost(index, error))?;
                    Arc::default()
                }
            };
            let mut next = block.seek(0, |key| key < first.bytes());
            let border = blocks.get(index + 1).map(|next| next.first_key.bytes());
            let end = match border {
                Some(border) if is_wanted(border) => block.len(),
                _ => block.seek(next, is_wanted),
            };
            let stored = |mut records: Range<usize>, visit: &mut V| {
                records.try_for_each(|record| {
                    let fields = block.fields(record);
                    let entry = || Some(checkpoint.checked(blocks[index].id, block.entry(fields)));
                    visit(Visited::Key(fields.0, &entry))
                })
            };
            while let Some(record) =
                changes.next_if(|it| border.is_none_or(|border| it.key < border))
            {
                let replaced = block.place_of(next, record.key);
                stored(next..replaced.start, &mut visit)?;
                changed(record, &mut visit)?;
                next = replaced.end;
            }
            stored(next..end, &mut visit)?;
        }
        changes.try_for_each(|record| changed(record, &mut visit))
    }

    /// What has changed since the checkpoint, of the keys from `first` on that start with `prefix`.
    pub fn changes<'a>(&'a self, first: &Key, prefix: &'a Key) -> impl Iterator<Item = Record<'a>> {
        let frozen = self.stored.frozen.iter();
        let layers =
            (self.changed.layers(first)).chain(frozen.flat_map(|it| it.changed.layers(first)));
        merge(layers).take_while(|record| record.key.starts_with(prefix.bytes()))
    }
}
