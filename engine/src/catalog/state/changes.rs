//! The entries changed since some checkpoint began.

use std::ops::Bound;
use std::sync::Arc;

use imbl::OrdMap;

use super::merge::{Body, Layer, Row, merge};
use super::pack::Pack;
use crate::Key;
use crate::bitmap::entry::Entry;
use crate::catalog::{Root, rows};

/// Packs are not merged past this size, since other writers wait meanwhile.
const MAX_PACK_BYTES: u64 = 2 << 20;
/// Even with the longest names, these fit a pack.
const MAX_NEW_PACK_KEYS: usize = 4096;

/// A persistent map, so a clone is cheap. When it fills up with small keys, those move to packs.
#[derive(Clone, Default)]
pub struct Changes {
    /// `None` is a removal.
    map: OrdMap<Key, Option<Arc<Entry>>>,
    /// Older than the map, the newest last.
    packs: Vec<Arc<Pack>>,
    /// How many keys the last packing left in the map.
    large_keys: usize,
    sizes: Sizes,
}

#[derive(Clone, Copy, Default)]
struct Sizes {
    weight: u64,
    /// The bytes of the chunks that a checkpoint will write.
    chunk_bytes: u64,
}

impl Sizes {
    #[inline]
    fn add(&mut self, key_len: usize, entry: &Option<Arc<Entry>>) {
        self.weight += weight(key_len, entry);
        self.chunk_bytes += entry.as_ref().map_or(0, |entry| entry.bytes_to_write());
    }

    #[inline]
    fn remove(&mut self, key_len: usize, entry: &Option<Arc<Entry>>) {
        self.weight -= weight(key_len, entry);
        self.chunk_bytes -= entry.as_ref().map_or(0, |entry| entry.bytes_to_write());
    }
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        self.map.is_empty() && self.packs.is_empty()
    }

    /// The memory that they hold outside the cache.
    pub fn weight(&self) -> u64 {
        self.sizes.weight
    }

    /// About the most disk that their checkpoint takes, on top of `root`.
    #[inline]
    pub fn disk_bytes(&self, root: &Root) -> u64 {
        /// A section at its largest, and the leaf that holds its stub.
        const BYTES_PER_SECTION: u64 = 16 << 10;
        /// A new blob's stub can take a leaf to itself, and removing the old one copies another.
        const LEAF_BYTES: u64 = 4 << 10;
        /// A packed key weighs more than this.
        const LEAST_KEY_BYTES: u64 = 16;
        let Sizes {
            weight,
            chunk_bytes,
        } = self.sizes;
        let unpacked = self.map.len() as u64;
        let keys = match self.packs.is_empty() {
            true => unpacked,
            false => weight / LEAST_KEY_BYTES,
        };
        let (bytes, leaves) = (weight.max(chunk_bytes), unpacked * LEAF_BYTES);
        let in_leaves = leaves.min(bytes) + leaves.min(2 * root.live_bytes);
        bytes / 8 * 9 + in_leaves + keys.min(root.sections.len() as u64) * BYTES_PER_SECTION
    }

    /// The key's entry, or that it has none, if the key has changed.
    #[inline]
    pub fn get(&self, key: &Key) -> Option<Option<Arc<Entry>>> {
        if self.is_empty() {
            return None;
        }
        self.map.get(key).cloned().or_else(|| self.get_packed(key))
    }

    #[inline]
    pub fn get_packed(&self, key: &Key) -> Option<Option<Arc<Entry>>> {
        let key = key.bytes();
        let hash = self.packs.first().map(|_| rows::hash(key))?;
        let body = self
            .packs
            .iter()
            .rev()
            .find_map(|pack| pack.get(key, hash))?;
        Some(Row { key, body }.entry())
    }

    pub fn put(&mut self, key: Key, entry: Option<Arc<Entry>>) {
        let len = key.bytes().len();
        self.sizes.add(len, &entry);
        if let Some(old) = self.map.insert(key, entry) {
            self.sizes.remove(len, &old);
        }
    }

    /// Removes a key that no checkpoint has.
    pub fn remove_new(&mut self, key: &Key) {
        if let Some(Some(_)) = self.get_packed(key) {
            self.put(key.clone(), None);
        } else if let Some(old) = self.map.remove(key) {
            self.sizes.remove(key.bytes().len(), &old);
        }
    }

    /// Changes what the map has for the key, or gives `edit` back if that is nothing.
    pub fn edit<T, F>(&mut self, key: &Key, edit: F) -> Result<T, F>
    where
        F: FnOnce(&mut Option<Arc<Entry>>) -> T,
    {
        let Some(entry) = self.map.get_mut(key) else {
            return Err(edit);
        };
        self.sizes.remove(key.bytes().len(), entry);
        let outcome = edit(entry);
        self.sizes.add(key.bytes().len(), entry);
        Ok(outcome)
    }

    /// Among these are all entries with chunks of their own.
    pub fn unpacked(&self) -> impl Iterator<Item = &Arc<Entry>> {
        self.map.values().flatten()
    }

    /// Its layers from the key `first` on, the newest first.
    pub fn layers<'a>(&'a self, first: &Key) -> impl Iterator<Item = Layer<'a>> {
        let map = (self.map).range::<_, Key>((Bound::Included(first), Bound::Unbounded));
        let packs = self.packs.iter().rev();
        [Box::new(map.map(row)) as Layer]
            .into_iter()
            .chain(packs.map(|pack| Box::new(pack.rows_from(first.bytes())) as Layer))
    }

    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        merge(self.layers(&Key::new("")).collect::<Vec<_>>())
    }

    /// Whether the map has gained that many keys, and enough to pay for going through it.
    pub fn has_gained(&self, keys: usize) -> bool {
        self.map.len() >= self.large_keys + keys.max(self.large_keys / 2)
    }

    /// Moves small keys and removals from the map to a pack.
    pub fn pack(&mut self) {
        let is_small =
            |entry: &Option<Arc<Entry>>| entry.as_deref().is_none_or(Entry::has_no_blobs);
        let old = std::mem::take(self);
        for (key, entry) in old.map.iter().filter(|(_, entry)| !is_small(entry)) {
            self.put(key.clone(), entry.clone());
        }
        (self.packs, self.large_keys) = (old.packs, self.map.len());
        let mut small = old
            .map
            .iter()
            .filter(|(_, entry)| is_small(entry))
            .peekable();
        while small.peek().is_some() {
            self.push(Pack::new(small.by_ref().take(MAX_NEW_PACK_KEYS).map(row)));
        }
        self.sizes.weight += self.packs.iter().map(|pack| pack.weight()).sum::<u64>();
    }

    /// Merges the newest packs while they are of one size, so that a lookup has few to ask.
    fn push(&mut self, pack: Pack) {
        let (mut kept, mut total) = (self.packs.len(), pack.weight());
        while let Some(older) = self.packs[..kept].last().map(|pack| pack.weight())
            && older <= total + total / 2
            && older + total <= MAX_PACK_BYTES
        {
            (kept, total) = (kept - 1, total + older);
        }
        self.packs.push(Arc::new(pack));
        if kept + 1 < self.packs.len() {
            let alike = self.packs.split_off(kept);
            let layers = alike.iter().rev();
            let layers = layers.map(|pack| Box::new(pack.rows_from(&[])) as Layer);
            self.packs.push(Arc::new(Pack::new(merge(layers))));
        }
    }
}

fn row<'a>((key, entry): (&'a Key, &'a Option<Arc<Entry>>)) -> Row<'a> {
    Row {
        key: key.bytes(),
        body: entry.as_ref().map_or(Body::Removed, Body::Decoded),
    }
}

fn weight(key_len: usize, entry: &Option<Arc<Entry>>) -> u64 {
    let removal = size_of::<Key>() * 2 + key_len;
    entry
        .as_ref()
        .map_or(removal as u64, |entry| entry.weight())
}
