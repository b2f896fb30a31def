//! Comparing and copying what keys hold. The entries of one call are all of one kind.

use std::time::Duration;

use bitshelf::{Key, KeyKind, Space, Transaction, View};

use super::source::{Entry, RedisServer};
use crate::Error;

pub struct Contents<'a> {
    pub source: &'a mut RedisServer,
    pub space: Space,
    pub entries: &'a [Entry],
}

impl Contents<'_> {
    fn keys(&self) -> Vec<Key> {
        let key = |entry: &Entry| Key::in_space(self.space, &entry.name[..]);
        self.entries.iter().map(key).collect()
    }

    fn are_hashes(&self) -> bool {
        (self.entries.first()).is_some_and(|entry| entry.kind == KeyKind::Hash)
    }

    /// Whether each entry, which has the right kind and length here, is equal in every byte.
    fn are_equal(self, view: &View) -> Result<Vec<bool>, Error> {
        let keys = self.keys();
        let mut equal = vec![true; keys.len()];
        if self.are_hashes() {
            self.source.read_fields(self.entries, |index, pairs| {
                let fields: Vec<_> = pairs.iter().map(|(field, _)| field).collect();
                let mut theirs = pairs.iter().map(|(_, value)| &value[..]);
                view.hash(&keys[index])?.get_each(&fields, |ours| {
                    equal[index] &= ours == theirs.next();
                    Ok(())
                })
            })?;
        } else {
            let (mut lens, mut ours) = (vec![0; keys.len()], Vec::new());
            self.source.read(self.entries, |index, start, theirs| {
                ours.resize(theirs.len(), 0);
                view.read_bytes(&keys[index], start, &mut ours)?;
                equal[index] &= ours == theirs;
                lens[index] += ours.len() as u64;
                Ok(())
            })?;
            for ((equal, len), entry) in equal.iter_mut().zip(lens).zip(self.entries) {
                *equal &= len == entry.len;
            }
        }
        Ok(equal)
    }

    pub fn copy(self, tx: &mut Transaction) -> Result<(), Error> {
        if self.are_hashes() {
            return self.copy_hashes(tx);
        }
        let keys = self.keys();
        for (key, entry) in keys.iter().zip(self.entries) {
            tx.delete(key)?;
            tx.grow(key, entry.len)?;
        }
        self.source.read(self.entries, |index, start, piece| {
            if piece.iter().any(|&byte| byte != 0) {
                tx.write_bytes(&keys[index], start, piece)?;
            }
            Ok(())
        })
    }

    /// An id map only grows, so its copy gets just the new fields. One that then has too many has
    /// lost some in the source, and is made anew.
    fn copy_hashes(self, tx: &mut Transaction) -> Result<(), Error> {
        let keys = self.keys();
        let mut existed = Vec::new();
        for key in &keys {
            let is_hash = tx.info(key)?.is_some_and(|info| info.kind == KeyKind::Hash);
            if !is_hash {
                tx.delete(key)?;
            }
            existed.push(is_hash);
        }
        self.source.read_fields(self.entries, |index, pairs| {
            Ok(tx.hash_set(&keys[index], pairs).map(drop)?)
        })?;
        for ((key, entry), existed) in keys.iter().zip(self.entries).zip(existed) {
            if existed && tx.hash(key)?.len() > entry.len {
                tx.delete(key)?;
                let set = |_, pairs: &[_]| Ok(tx.hash_set(key, pairs).map(drop)?);
                self.source.read_fields(std::slice::from_ref(entry), set)?;
            }
        }
        Ok(())
    }
}

/// Splits entries into those that differ in `view`, in length, expiry or any byte, and the rest.
pub fn sort_out(
    source: &mut RedisServer,
    view: &View,
    space: Space,
    entries: Vec<Entry>,
) -> Result<(Vec<Entry>, Vec<Entry>), Error> {
    let (mut stale, mut alike) = (Vec::new(), Vec::new());
    for entry in entries {
        let key = Key::in_space(space, &entry.name[..]);
        match looks_alike(view, &key, &entry, source.expiry_slack())? {
            true => alike.push(entry),
            false => stale.push(entry),
        }
    }
    let contents = Contents {
        source,
        space,
        entries: &alike,
    };
    let mut equal = contents.are_equal(view)?.into_iter();
    stale.extend(alike.extract_if(.., |_| equal.next() != Some(true)));
    Ok((stale, alike))
}

fn looks_alike(view: &View, key: &Key, theirs: &Entry, slack: Duration) -> Result<bool, Error> {
    let Some(ours) = view.info(key)?.filter(|ours| ours.kind == theirs.kind) else {
        return Ok(false);
    };
    let same_expiry = match (ours.expires_at, theirs.expires_at) {
        (Some(a), Some(b)) => a.duration_since(b).unwrap_or_else(|early| early.duration()) <= slack,
        (a, b) => a == b,
    };
    let len = match ours.kind {
        KeyKind::Hash => view.hash(key)?.len(),
        _ => ours.byte_len,
    };
    Ok(len == theirs.len && same_expiry)
}
