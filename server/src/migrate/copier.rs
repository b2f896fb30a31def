//! Brings keys into agreement with the source: compare, copy what differs, compare again.

use std::time::Duration;

use bitshelf::{Db, Key, KeyInfo, KeyKind, Space};
use bitshelf_analytics::check_offsets;

use super::ledger::Ledger;
use super::source::{Entry, Source, Typed, kind_named};
use super::{MigrationEvent, MigrationReport};
use crate::Error;

/// Copies made of a key that keeps changing before it is reported.
const ATTEMPTS: usize = 3;
/// A commit takes whole keys until it has this many bytes.
const COMMIT_BYTES: u64 = 32 * 1024 * 1024;
/// Far above any Redis string. A bitshelf server can report more, mostly zeros, for wide offsets.
const LONGEST_VALUE_BYTES: u64 = 8 << 30;

pub struct Copier<'a> {
    pub source: &'a mut Source,
    pub db: &'a Db,
    pub space: Space,
    pub ledger: Ledger,
    pub overwrite: bool,
    pub report: MigrationReport,
    pub observe: &'a mut dyn FnMut(MigrationEvent),
}

impl Copier<'_> {
    fn leave(&mut self, name: &[u8], kind: &str) {
        self.report.left += 1;
        let key = Key::in_space(self.space, name);
        (self.observe)(MigrationEvent::Left { key, kind });
    }

    pub fn copy_keys(&mut self, keys: Vec<Typed>) -> Result<(), Error> {
        let (snapshot, mut names) = (self.db.snapshot()?, Vec::new());
        for (name, kind) in keys {
            let key = Key::in_space(self.space, &name[..]);
            match kind_named(&kind) {
                None if kind == "none" => {}
                None => self.leave(&name, &kind),
                Some(_) if name.len() > Key::MAX_BYTES => self.leave(&name, "oversized name"),
                Some(_) => match check_offsets(&snapshot, &key, || Ok(false)) {
                    Ok(()) => names.push(name),
                    Err(bitshelf_analytics::Error::Database(error)) => return Err(error.into()),
                    Err(_) => self.leave(&name, "day of an event that has mapped ids here"),
                },
            }
        }
        drop(snapshot);
        let (mut group, mut bytes) = (Vec::new(), 0);
        for entry in self.source.describe(names)?.0 {
            if entry.len > LONGEST_VALUE_BYTES {
                self.leave(&entry.name, "oversized string");
                continue;
            }
            bytes += entry.len;
            group.push(entry);
            if bytes >= COMMIT_BYTES {
                self.reconcile(std::mem::take(&mut group))?;
                bytes = 0;
            }
        }
        self.reconcile(group)
    }

    fn reconcile(&mut self, entries: Vec<Entry>) -> Result<(), Error> {
        let (mut stale, same) = self.sort_out(entries)?;
        self.report.unchanged += same.len() as u64;
        self.adopt(&same)?;
        for _ in 0..ATTEMPTS {
            if stale.is_empty() {
                break;
            }
            let copied = self.copy(stale)?;
            let names = copied.into_iter().map(|entry| entry.name).collect();
            let (entries, gone) = self.source.describe(names)?;
            self.delete_copies(gone)?;
            let checked;
            (stale, checked) = self.sort_out(entries)?;
            self.report.copied += checked.len() as u64;
            self.report.bytes += checked.iter().map(|entry| entry.len).sum::<u64>();
        }
        for entry in stale {
            self.report.changing += 1;
            let key = self.key(&entry);
            (self.observe)(MigrationEvent::Changing { key });
        }
        (self.observe)(MigrationEvent::Progress(&self.report));
        Ok(())
    }

    /// Records this source as the one of equal copies that came from another. Otherwise pruning
    /// the other would delete a key that has only moved, as it does between a cluster's masters.
    fn adopt(&mut self, equal: &[Entry]) -> Result<(), Error> {
        let (mut tx, mut adopted) = (self.db.begin()?, Vec::new());
        self.ledger.catch_up(&tx)?;
        for key in equal.iter().map(|entry| self.key(entry)) {
            if let Some(info) = tx.info(&key)?
                && (self.ledger.source_of(&info)).is_some_and(|from| from != self.source.identity)
            {
                // The ledger knows keys by their version, and this gives the key a new one.
                let other = info.expires_at.unwrap_or(tx.now()) + Duration::from_secs(1);
                tx.expire_at(&key, Some(other))?;
                tx.expire_at(&key, info.expires_at)?;
                adopted.push(key);
            }
        }
        (self.ledger).record(&mut tx, self.source.identity, &adopted)?;
        Ok(tx.commit()?)
    }

    /// Deletes what was copied a moment ago, unless another writer has touched it since.
    fn delete_copies(&self, names: Vec<Vec<u8>>) -> Result<(), Error> {
        for name in names {
            let (key, mut tx) = (Key::in_space(self.space, name), self.db.begin()?);
            if (tx.info(&key)?).is_some_and(|info| self.ledger.source_of(&info).is_some()) {
                tx.delete(&key)?;
            }
            tx.commit()?;
        }
        Ok(())
    }

    /// Splits entries into those that differ here, in length, expiry or any byte, and the rest.
    fn sort_out(&mut self, entries: Vec<Entry>) -> Result<(Vec<Entry>, Vec<Entry>), Error> {
        let (snapshot, space) = (self.db.snapshot()?, self.space);
        let (mut stale, mut alike) = (Vec::new(), Vec::new());
        for entry in entries {
            match snapshot.info(self.key(&entry))? {
                Some(info) if self.looks_alike(&info, &entry) => alike.push(entry),
                _ => stale.push(entry),
            }
        }
        let (mut matching_bytes, mut ours) = (vec![0; alike.len()], Vec::new());
        self.source.read(&alike, |index, start, theirs| {
            ours.resize(theirs.len(), 0);
            snapshot.read_bytes(
                Key::in_space(space, &alike[index].name[..]),
                start,
                &mut ours,
            )?;
            matching_bytes[index] += if ours == theirs { ours.len() as u64 } else { 0 };
            Ok(())
        })?;
        let mut matching_bytes = matching_bytes.into_iter();
        stale.extend(alike.extract_if(.., |entry| matching_bytes.next() != Some(entry.len)));
        Ok((stale, alike))
    }

    fn looks_alike(&self, ours: &KeyInfo, theirs: &Entry) -> bool {
        let same_expiry = match (ours.expires_at, theirs.expires_at) {
            (Some(a), Some(b)) => {
                a.duration_since(b).unwrap_or_else(|early| early.duration())
                    <= self.source.expiry_slack()
            }
            (a, b) => a == b,
        };
        ours.kind == KeyKind::Bitmap && ours.byte_len == theirs.len && same_expiry
    }

    /// Returns the entries that it copied: all but those whose keys here are newer.
    fn copy(&mut self, wanted: Vec<Entry>) -> Result<Vec<Entry>, Error> {
        let mut tx = self.db.begin()?;
        self.ledger.catch_up(&tx)?;
        let (mut keys, mut entries) = (Vec::new(), Vec::new());
        for entry in wanted {
            let key = self.key(&entry);
            if !self.overwrite
                && tx
                    .info(&key)?
                    .is_some_and(|ours| self.ledger.is_newer(&ours))
            {
                self.report.newer.push(key);
            } else {
                keys.push(key);
                entries.push(entry);
            }
        }
        for (key, entry) in keys.iter().zip(&entries) {
            tx.delete(key)?;
            tx.grow(key, entry.len)?;
        }
        self.source.read(&entries, |index, start, piece| {
            if piece.iter().any(|&byte| byte != 0) {
                tx.write_bytes(&keys[index], start, piece)?;
            }
            Ok(())
        })?;
        for (key, entry) in keys.iter().zip(&entries) {
            if entry.expires_at.is_some() {
                tx.expire_at(key, entry.expires_at)?;
            }
        }
        self.ledger.record(&mut tx, self.source.identity, &keys)?;
        tx.commit()?;
        Ok(entries)
    }

    fn key(&self, entry: &Entry) -> Key {
        Key::in_space(self.space, &entry.name[..])
    }
}
