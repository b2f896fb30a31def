//! Changing a long hash. All changes of a call are worked out first, and then written together.

use std::ops::Range;

use super::header::{self, Header};
use super::heap::{self, ALIGNMENT};
use super::long::{Found, Long, place_of};
use super::{Pair, index, item};
use crate::apply::Op;
use crate::base::error::check_limit;
use crate::{Key, Result, Transaction};

/// The zeros that a heap may hold on top of as many as it has bytes of items.
const SLACK_BYTES: u64 = if cfg!(test) { 1 << 10 } else { 64 << 10 };
/// The most items that one call moves out of the heap's front.
const MOST_MOVED_BYTES: u64 = 4 << 20;

struct Edit {
    key: Key,
    header: Header,
    /// New items, which end at the header's tail.
    appended: Vec<u8>,
    /// Items that take the place of one of their size.
    rewritten: Vec<(u64, Vec<u8>)>,
    erased: Vec<Range<u64>>,
    added_bits: Vec<u64>,
    removed_bits: Vec<u64>,
}

impl Long {
    pub fn set(mut self, tx: &mut Transaction, pairs: &[Pair]) -> Result<Vec<bool>> {
        let fields: Vec<&[u8]> = pairs.iter().map(|(field, _)| *field).collect();
        let mut hashes = self.hashes(&fields);
        let last_places = drop_repeats(&fields, &mut hashes);
        let found = self.find_hashed(&fields, hashes)?;

        let (mut edit, mut added) = (Edit::new(&self), vec![false; pairs.len()]);
        for (place, (found, last_place)) in found.iter().zip(last_places).enumerate() {
            let Some((field, value)) = last_place.map(|last| pairs[last as usize]) else {
                continue;
            };
            added[place] = found.is_none();
            match found {
                None => edit.append(field, value),
                Some(old) if self.heap.value(&old.item)? == value => {}
                Some(old) => edit.replace(old, field, value),
            }
        }
        // While it is open, the transaction would copy whatever it changes.
        drop(self);
        edit.finish(tx).map(|()| added)
    }

    pub fn remove(mut self, tx: &mut Transaction, fields: &[impl AsRef<[u8]>]) -> Result<u64> {
        let mut hashes = self.hashes(fields);
        drop_repeats(fields, &mut hashes);
        let mut edit = Edit::new(&self);
        (self.find_hashed(fields, hashes)?.iter().flatten()).for_each(|old| edit.remove(old));
        let removed = self.header.fields - edit.header.fields;
        drop(self);
        edit.finish(tx).map(|()| removed)
    }

    /// Moves about `bytes` of items from the heap's front to its tail. Items among zeros take
    /// as much room as if they had neighbours, and the index reaches only so far from the front.
    fn advance_front(mut self, tx: &mut Transaction, bytes: u64) -> Result<()> {
        let (mut front, mut moved, mut pairs) = (self.header.front, 0, Vec::new());
        while moved < bytes
            && let Some(item) = self.item_from(front)?
        {
            let field = self.heap.field(&item)?.into_owned();
            pairs.push((field, self.heap.value(&item)?.into_owned()));
            (front, moved) = (item.end(), moved + item.size());
        }
        let fields: Vec<_> = pairs.iter().map(|(field, _)| field).collect();
        let mut edit = Edit::new(&self);
        for (found, (field, value)) in self.find(&fields)?.iter().zip(&pairs) {
            edit.remove(
                found
                    .as_ref()
                    .ok_or_else(|| super::malformed(&self.heap.key))?,
            );
            edit.append(field, value);
        }
        edit.erased.clear();
        edit.erased.push(edit.header.front..front);
        edit.header.front = front;
        drop(self);
        edit.write(tx).map(drop)
    }
}

/// Leaves each field only its first place in `hashes`. For that place it returns the field's last,
/// and for the others nothing.
fn drop_repeats(fields: &[impl AsRef<[u8]>], hashes: &mut Vec<u64>) -> Vec<Option<u32>> {
    let (mut last_places, mut kept) = (vec![None; fields.len()], 0);
    for at in 0..hashes.len() {
        let (hash, place) = (index::hash_of(hashes[at]), place_of(hashes[at]));
        let first = (hashes[..kept].iter().rev())
            .take_while(|earlier| index::hash_of(**earlier) == hash)
            .map(|earlier| place_of(*earlier))
            .find(|earlier| fields[*earlier].as_ref() == fields[place].as_ref());
        last_places[first.unwrap_or(place)] = Some(place as u32);
        if first.is_none() {
            (hashes[kept], kept) = (hashes[at], kept + 1);
        }
    }
    hashes.truncate(kept);
    last_places
}

/// Appends an item with its padding, and returns its size.
fn encode_padded(field: &[u8], value: &[u8], out: &mut Vec<u8>) -> u64 {
    let start = out.len();
    item::encode(field, value, out);
    out.resize(out.len().next_multiple_of(ALIGNMENT as usize), 0);
    (out.len() - start) as u64
}

impl Edit {
    fn new(hash: &Long) -> Self {
        Self {
            key: hash.heap.key.clone(),
            header: hash.header.clone(),
            appended: Vec::new(),
            rewritten: Vec::new(),
            erased: Vec::new(),
            added_bits: Vec::new(),
            removed_bits: Vec::new(),
        }
    }

    fn append(&mut self, field: &[u8], value: &[u8]) {
        let header = &mut self.header;
        (self.added_bits).push(index::bit(index::hash(header, field), header.tail));
        let size = encode_padded(field, value, &mut self.appended);
        header.fields += 1;
        header.tail += size;
        header.live_bytes += size;
        header.longest_bytes = header.longest_bytes.max(size);
    }

    fn remove(&mut self, Found { bit, item }: &Found) {
        self.removed_bits.push(*bit);
        self.erased.push(item.position..item.end());
        self.header.fields -= 1;
        self.header.live_bytes -= item.size();
    }

    fn replace(&mut self, old: &Found, field: &[u8], value: &[u8]) {
        let mut bytes = Vec::new();
        if encode_padded(field, value, &mut bytes) == old.item.size() {
            self.rewritten.push((old.item.position, bytes));
        } else {
            self.remove(old);
            self.append(field, value);
        }
    }

    /// Writes the changes, and pays for the zeros that they leave.
    fn finish(self, tx: &mut Transaction) -> Result<()> {
        let key = self.key.clone();
        if self.header.fields == 0 {
            return tx.run(&key, Op::Delete).map(drop);
        }
        let erased_bytes: u64 = self.erased.iter().map(|at| at.end - at.start).sum();
        let header = self.write(tx)?;
        // Over half of what the front passes is then zeros, so it gains on those being added.
        if erased_bytes > 0 && header.tail - header.front > 2 * header.live_bytes + SLACK_BYTES {
            let mut owed = 2 * erased_bytes.min(header.live_bytes);
            while owed > 0 {
                Long::reopen(tx, &key)?.advance_front(tx, owed.min(MOST_MOVED_BYTES))?;
                owed = owed.saturating_sub(MOST_MOVED_BYTES);
            }
        }
        Ok(())
    }

    fn write(self, tx: &mut Transaction) -> Result<Header> {
        let (key, mut header) = (&self.key, self.header);
        let span = header.tail - header.front;
        check_limit("a hash's size in bytes", span, index::REACH_BYTES - 1)?;
        for Range { start, end } in self.erased {
            heap::erase(tx, key, heap::START + start..heap::START + end)?;
        }
        for (position, bytes) in self.rewritten {
            heap::write(tx, key, heap::START + position, &bytes)?;
        }
        if !(self.added_bits.is_empty() && self.removed_bits.is_empty()) {
            let old_tail = header.tail - self.appended.len() as u64;
            heap::write(tx, key, heap::START + old_tail, &self.appended)?;
            index::update(tx, key, &mut header, self.removed_bits, self.added_bits)?;
            tx.run(key, Op::Bytes(header::START, &header.encode()))?;
        }
        Ok(header)
    }
}
