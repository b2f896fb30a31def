//! Takes the users of a source's keys to this database's offsets.

use bitshelf::{Key, Transaction, View};

use super::users::{NO_DATE, Translation};
use crate::Result;
use crate::store::loads::Ledger;
use crate::store::origins::Source;
use crate::store::{Settings, keys};
use crate::write::DayWriter;

pub struct Carrier<'a> {
    pub source: &'a View,
    pub settings: &'a Settings,
    pub translation: Translation,
    /// [`Translation::strays`], which is the same for every event.
    pub strays: usize,
    pub ledger: &'a mut Ledger,
    /// The source's number here, under which its shares are kept, and its record.
    pub number: usize,
    pub record: Source,
    /// Every user that is carried is added to this key too.
    pub segment: Option<Key>,
    /// The users that are written at a time.
    pub batch_len: usize,
    /// How many keys have been carried.
    pub keys: u64,
    /// Whether the caller has said that its events are not those of any other source.
    pub is_separate: bool,
}

impl Carrier<'_> {
    /// Whether this database has imported files on a day. They may be the source's own log, which
    /// summaries cannot show.
    pub fn has_files(&mut self, day: &DayWriter) -> Result<bool> {
        Ok(!self.ledger.files_on(day.event, day.day)?.is_empty())
    }

    /// Adds the users of a bitmap to `to`. `time` is the earliest at which they can have got there.
    pub fn bits(
        &mut self,
        tx: &mut Transaction,
        from: &Key,
        to: &Key,
        time: Option<i64>,
    ) -> Result<()> {
        self.settings.declare(tx, to)?;
        self.for_each_batch(from, |this, offsets| {
            let own = (this.translation).apply(tx, offsets, |_| time.unwrap_or(NO_DATE))?;
            let own = Vec::from_iter(own.into_iter().flatten());
            tx.set_many(to, &own)?;
            this.note_users(tx, &own)
        })
    }

    /// A scratch key with the users of a bitmap, which the caller deletes or renames.
    pub fn translated(
        &mut self,
        tx: &mut Transaction,
        from: &Key,
        time: Option<i64>,
    ) -> Result<Key> {
        let scratch = keys::hidden("scratch:", "share");
        self.bits(tx, from, &scratch, time).map(|()| scratch)
    }

    /// Adds the bits of a key at the same offsets.
    pub fn raw_bits(&mut self, tx: &mut Transaction, key: &Key) -> Result<()> {
        self.for_each_batch(key, |_, offsets| Ok(tx.set_many(key, offsets).map(drop)?))
    }

    fn for_each_batch(
        &mut self,
        key: &Key,
        mut write: impl FnMut(&mut Self, &[u64]) -> Result<()>,
    ) -> Result<()> {
        self.keys += 1;
        let (mut offsets, mut batch) = (self.source.iter(key)?, Vec::new());
        while let Some(more) = offsets.next_batch()? {
            batch.extend_from_slice(more);
            if batch.len() >= self.batch_len {
                write(self, &batch)?;
                batch.clear();
            }
        }
        write(self, &batch)
    }

    pub fn note_users(&self, tx: &mut Transaction, users: &[u64]) -> Result<()> {
        if let Some(segment) = &self.segment {
            tx.set_many(segment, users)?;
        }
        Ok(())
    }
}
