//! A hash so short that it is read whole and searched in order. It needs no index, which lets a
//! small one live in the catalog, and its fields keep the order in which they were added.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use super::item::{self, ItemText, Layout, Packed};
use super::long::Long;
use super::{Pair, heap, malformed};
use crate::apply::Op;
use crate::bitmap::entry::Entry;
use crate::{Key, KeyKind, Result, Transaction, View};

pub const MAX_BYTES: usize = 2048;

/// The items end to end.
#[derive(Clone, Debug, Default)]
pub struct Short(Vec<u8>);

impl Short {
    pub fn read(view: &View, entry: Arc<Entry>) -> Result<Self> {
        let mut short = Self(vec![0; entry.byte_len as usize]);
        (view.open_entry(entry.clone(), 1)).read_bytes(0, &mut short.0)?;
        // A key does not get shorter, so zeros may follow the items.
        let end = short.items().last().map_or(0, |(bytes, _)| bytes.end);
        if short.0.drain(end..).any(|byte| byte != 0) {
            return Err(malformed(&entry.key));
        }
        Ok(short)
    }

    /// Where each item lies, and how it is laid out.
    pub fn items(&self) -> impl Iterator<Item = (Range<usize>, Layout)> {
        let mut end = 0;
        std::iter::from_fn(move || {
            let (start, layout) = (end, Layout::decode(self.0.get(end..)?).ok()?);
            end += layout.len();
            (end <= self.0.len()).then_some((start..end, layout))
        })
    }

    pub fn pairs(&self) -> impl Iterator<Item = (Cow<'_, [u8]>, Cow<'_, [u8]>)> {
        (self.items())
            .map(|(at, layout)| (self.text(&at, &layout.field), self.text(&at, &layout.value)))
    }

    pub fn get(&self, field: &[u8]) -> Option<Cow<'_, [u8]>> {
        let (at, layout) = self.find(field)?;
        Some(self.text(&at, &layout.value))
    }

    fn text(&self, item: &Range<usize>, part: &ItemText) -> Cow<'_, [u8]> {
        let stored = part.within(&self.0[item.clone()]);
        part.unpack(stored.expect("`items` gives whole ones").into())
    }

    fn find(&self, field: &[u8]) -> Option<(Range<usize>, Layout)> {
        let wanted = Packed::new(field);
        self.items().find(|(at, Layout { field, .. })| {
            wanted.resembles(field) && field.within(&self.0[at.clone()]) == Some(wanted.bytes())
        })
    }

    pub fn set(self, tx: &mut Transaction, key: &Key, pairs: &[Pair]) -> Result<Vec<bool>> {
        let (mut edited, mut added) = (self.clone(), Vec::new());
        for (field, value) in pairs {
            let mut item = Vec::new();
            if value.len() <= MAX_BYTES {
                item::encode(field, value, &mut item);
            }
            let old = edited.find(field).map(|(at, _)| at);
            let replaced = old.clone().unwrap_or(edited.0.len()..edited.0.len());
            if item.is_empty() || edited.0.len() - replaced.len() + item.len() > MAX_BYTES {
                return self.outgrow(tx, key, pairs);
            }
            edited.0.splice(replaced, item);
            added.push(old.is_none());
        }
        self.write(tx, key, edited).map(|()| added)
    }

    /// Becomes a long hash, and then sets `pairs`.
    fn outgrow(self, tx: &mut Transaction, key: &Key, pairs: &[Pair]) -> Result<Vec<bool>> {
        tx.create(key, KeyKind::Hash)?;
        heap::erase(tx, key, 0..self.0.len() as u64)?;
        let own: Vec<_> = self.pairs().collect();
        let all = own.iter().map(|(field, value)| (&**field, &**value));
        let all: Vec<Pair> = all.chain(pairs.iter().copied()).collect();
        let mut added = Long::create(tx, key)?.set(tx, &all)?;
        Ok(added.split_off(own.len()))
    }

    pub fn remove(
        self,
        tx: &mut Transaction,
        key: &Key,
        fields: &[impl AsRef<[u8]>],
    ) -> Result<u64> {
        let (mut edited, mut removed) = (self.clone(), 0);
        for field in fields {
            if let Some((at, _)) = edited.find(field.as_ref()) {
                edited.0.drain(at);
                removed += 1;
            }
        }
        self.write(tx, key, edited).map(|()| removed)
    }

    /// Writes the bytes in which `edited` differs.
    fn write(self, tx: &mut Transaction, key: &Key, Self(mut edited): Self) -> Result<()> {
        if edited == self.0 {
            return Ok(());
        } else if edited.is_empty() {
            return tx.run(key, Op::Delete).map(drop);
        } else if self.0.is_empty() {
            tx.create(key, KeyKind::Hash)?;
        }
        edited.resize(edited.len().max(self.0.len()), 0);
        let differs = |at: &usize| self.0.get(*at) != Some(&edited[*at]);
        let first = (0..edited.len()).find(differs).unwrap_or(0);
        let last = (0..edited.len()).rfind(differs).unwrap_or(0);
        heap::write(tx, key, first as u64, &edited[first..=last])
    }
}
