//! Brings keys into agreement with the source: compare, copy what differs, compare again.

use std::time::{Duration, SystemTime};

use bitshelf::{Db, Key, KeyKind, Space, Transaction};

use super::contents::{Contents, sort_out};
use super::ledger::Ledger;
use super::source::{Entry, RedisServer, Typed, kind_named};
use super::{MigrationEvent, MigrationReport};
use crate::Error;

/// Copies made of a key that keeps changing before it is reported.
const ATTEMPTS: usize = 3;
/// A commit takes whole keys until it has this many bytes.
const COMMIT_BYTES: u64 = 32 * 1024 * 1024;
/// What a field of a hash counts for among those.
const FIELD_BYTES: u64 = 256;
/// Far above any Redis string. A bitshelf server can report more, mostly zeros, for wide offsets.
const LONGEST_VALUE_BYTES: u64 = 8 << 30;

pub struct Copier<'a> {
    pub source: &'a mut RedisServer,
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
        let (mut strings, mut hashes) = (Vec::new(), Vec::new());
        for (name, type_name) in keys {
            match kind_named(&type_name) {
                None if type_name == "none" => {}
                None => self.leave(&name, &type_name),
                Some(kind) => match self.obstacle(&name, kind)? {
                    Some(obstacle) => self.leave(&name, obstacle),
                    None if kind == KeyKind::Hash => hashes.push(name),
                    None => strings.push(name),
                },
            }
        }
        let mut are_sketches = self.source.are_hyperloglogs(&strings)?.into_iter();
        for name in strings.extract_if(.., |_| are_sketches.next() == Some(true)) {
            self.leave(&name, "HyperLogLog");
        }
        self.copy_in_groups(KeyKind::Bitmap, strings)?;
        self.copy_in_groups(KeyKind::Hash, hashes)
    }

    /// What keeps a key of a supported kind from being copied.
    fn obstacle(&mut self, name: &[u8], kind: KeyKind) -> Result<Option<&'static str>, Error> {
        if name.len() > Key::MAX_BYTES {
            return Ok(Some("oversized name"));
        }
        if kind == KeyKind::Hash && self.source.has_expiring_fields(name)? {
            return Ok(Some("hash with expiring fields"));
        }
        let key = Key::in_space(self.space, name);
        match self.db.snapshot()?.check_replace(key, None) {
            Ok(()) => Ok(None),
            Err(error) if !error.is_refusal() => Err(error.into()),
            Err(_) => Ok(Some("day of an event that has mapped ids here")),
        }
    }

    fn copy_in_groups(&mut self, kind: KeyKind, names: Vec<Vec<u8>>) -> Result<(), Error> {
        let (mut group, mut bytes) = (Vec::new(), 0);
        for entry in self.source.describe(kind, names)?.0 {
            if entry.len > LONGEST_VALUE_BYTES {
                self.leave(&entry.name, "oversized string");
                continue;
            }
            bytes += entry.len
                * if kind == KeyKind::Hash {
                    FIELD_BYTES
                } else {
                    1
                };
            group.push(entry);
            if bytes >= COMMIT_BYTES {
                self.reconcile(kind, std::mem::take(&mut group))?;
                bytes = 0;
            }
        }
        self.reconcile(kind, group)
    }

    fn reconcile(&mut self, kind: KeyKind, entries: Vec<Entry>) -> Result<(), Error> {
        let (mut stale, same) = self.sort_out(entries)?;
        self.report.unchanged += same.len() as u64;
        self.adopt(&same)?;
        for _ in 0..ATTEMPTS {
            if stale.is_empty() {
                break;
            }
            let copied = self.copy(stale)?;
            let names = copied.into_iter().map(|entry| entry.name).collect();
            let (entries, gone) = self.source.describe(kind, names)?;
            self.delete_copies(gone)?;
            let checked;
            (stale, checked) = self.sort_out(entries)?;
            self.report.copied += checked.len() as u64;
            if kind == KeyKind::Bitmap {
                self.report.bytes += checked.iter().map(|entry| entry.len).sum::<u64>();
            }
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
        if equal.is_empty() {
            return Ok(());
        }
        let (mut tx, mut adopted) = (self.db.begin()?, Vec::new());
        self.ledger.catch_up(&tx)?;
        for key in equal.iter().map(|entry| self.key(entry)) {
            if let Some(info) = tx.info(&key)?
                && (self.ledger.source_of(&info)).is_some_and(|from| from != self.source.identity)
            {
                stamp(&mut tx, &key, info.expires_at)?;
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

    fn sort_out(&mut self, entries: Vec<Entry>) -> Result<(Vec<Entry>, Vec<Entry>), Error> {
        sort_out(self.source, &*self.db.snapshot()?, self.space, entries)
    }

    fn contents<'a>(&'a mut self, entries: &'a [Entry]) -> Contents<'a> {
        Contents {
            source: self.source,
            space: self.space,
            entries,
        }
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
        self.contents(&entries).copy(&mut tx)?;
        for (key, entry) in keys.iter().zip(&entries) {
            stamp(&mut tx, key, entry.expires_at)?;
        }
        self.ledger.record(&mut tx, self.source.identity, &keys)?;
        tx.commit()?;
        Ok(entries)
    }

    fn key(&self, entry: &Entry) -> Key {
        Key::in_space(self.space, &entry.name[..])
    }
}

/// Gives a key its expiry, and in any case a new version, by which the ledger knows it.
fn stamp(tx: &mut Transaction, key: &Key, expiry: Option<SystemTime>) -> bitshelf::Result<()> {
    let other = expiry.unwrap_or(tx.now()).max(tx.now()) + Duration::from_secs(1);
    tx.expire_at(key, Some(other))?;
    tx.expire_at(key, expiry).map(drop)
}
