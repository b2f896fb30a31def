//! Goes through a state's keys in order, merging its changes with the catalog.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use super::State;
use super::merge::{Row, merge};
use crate::bitmap::entry::Entry;
use crate::{Error, Key, Result};

pub enum Visited<'a> {
    /// A key, and a way to decode its entry. A key that was removed has none.
    Key(&'a [u8], &'a dyn Fn() -> Option<Result<Arc<Entry>>>),
    /// The index of a section that cannot be read.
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
        let changed =
            |row: Row<'_>, visit: &mut V| visit(Visited::Key(row.key, &|| row.entry().map(Ok)));

        let checkpoint = &self.settled.checkpoint;
        let (sections, start) = (&checkpoint.root.sections, checkpoint.section_for(first));
        for index in start..sections.len() {
            let first_key = &sections[index].first_key;
            if first_key > first && !is_wanted(first_key.bytes()) {
                break;
            }
            let section = match checkpoint.section(index) {
                Ok(section) => section,
                Err(error) => {
                    visit(Visited::Lost(index, error))?;
                    Arc::default()
                }
            };
            let mut next = section.seek(0, |key| key < first.bytes());
            let border = sections.get(index + 1).map(|next| next.first_key.bytes());
            let end = match border {
                Some(border) if is_wanted(border) => section.len(),
                _ => section.seek(next, is_wanted),
            };
            let settled = |mut rows: Range<usize>, visit: &mut V| {
                rows.try_for_each(|row| {
                    let fields = section.fields(row);
                    let entry =
                        || Some(checkpoint.checked(sections[index].id, section.entry(fields)));
                    visit(Visited::Key(fields.0, &entry))
                })
            };
            while let Some(row) = changes.next_if(|it| border.is_none_or(|border| it.key < border))
            {
                let replaced = section.place_of(next, row.key);
                settled(next..replaced.start, &mut visit)?;
                changed(row, &mut visit)?;
                next = replaced.end;
            }
            settled(next..end, &mut visit)?;
        }
        changes.try_for_each(|row| changed(row, &mut visit))
    }

    /// What has changed since the checkpoint, of the keys from `first` on that start with `prefix`.
    pub fn changes<'a>(&'a self, first: &Key, prefix: &'a Key) -> impl Iterator<Item = Row<'a>> {
        let frozen = self.settled.frozen.iter();
        let layers =
            (self.changed.layers(first)).chain(frozen.flat_map(|it| it.changed.layers(first)));
        merge(layers).take_while(|row| row.key.starts_with(prefix.bytes()))
    }
}
