//! Puts batches into the import's transaction.

use std::collections::BTreeSet;

use bitshelf::{Expr, Key, Transaction};

use super::bits::Gathered;
use super::ids::Ids;
use super::offsets::Offsets;
use super::order::Evidence;
use super::rows::{Batch, EXAMPLES};
use super::targets::{Target, Targets};
use super::{FileSummary, Import, ImportSummary};
use crate::store::{Settings, keys, upkeep};
use crate::time::Form;
use crate::{BadRow, DateOrder, Error, IdMode, Result};

/// About what a row costs while it waits and while the dictionary works on it.
const WAITING_ROW_BYTES: usize = 64;

pub(super) struct Writer<'a, 'db> {
    tx: &'a mut Transaction<'db>,
    import: &'a Import,
    settings: &'a Settings,
    targets: &'a Targets,
    offsets: Offsets,
    /// Rows whose ids are not remembered, with their targets. They wait for others, because the
    /// dictionary is many times faster with large batches.
    waiting: (Ids, Vec<u32>),
    bits: Gathered,
    written: BTreeSet<usize>,
    /// Targets whose bits wait in a hidden key for the date order to be settled.
    parked: BTreeSet<usize>,
    evidence: Evidence,
    forms: u16,
    rows: u64,
    skipped: u64,
    bad_rows: Vec<BadRow>,
}

/// A key that lives only inside the import's transaction.
fn scratch(name: impl std::fmt::Display) -> Key {
    keys::hidden("import:", name)
}

impl<'a, 'db> Writer<'a, 'db> {
    pub fn new(
        tx: &'a mut Transaction<'db>,
        import: &'a Import,
        settings: &'a Settings,
        targets: &'a Targets,
    ) -> Self {
        Writer {
            tx,
            import,
            settings,
            targets,
            offsets: Offsets::new(import.memory / 8 * 5),
            waiting: Default::default(),
            bits: Gathered::default(),
            written: BTreeSet::new(),
            parked: BTreeSet::new(),
            evidence: Evidence::default(),
            forms: 0,
            rows: 0,
            skipped: 0,
            bad_rows: Vec::new(),
        }
    }

    pub fn accept(&mut self, mut batch: Batch) -> Result<()> {
        if let Some(reason) = batch.excess {
            return Err(Error::Invalid(format!("the log {reason}")));
        }
        if !self.import.skip_bad_rows && !batch.bad_rows.is_empty() {
            return Err(Error::BadRow(Box::new(batch.bad_rows.swap_remove(0))));
        }
        self.bad_rows.append(&mut batch.bad_rows);
        self.bad_rows.truncate(EXAMPLES);
        self.skipped += batch.skipped;
        self.rows += batch.ids.values.len() as u64;
        self.forms |= batch.forms;
        self.evidence.merge(batch.evidence)?;

        self.bits.expect(self.targets.count());
        let rows = batch.targets.chunks_exact(self.targets.per_row);
        if self.settings.ids == IdMode::Direct {
            rows.zip(&batch.ids.values)
                .for_each(|(targets, &id)| self.bits.insert(targets, id));
        } else {
            for (row, (targets, found)) in rows.zip(self.offsets.recall(&batch.ids)).enumerate() {
                if found > 0 {
                    self.bits.insert(targets, u64::from(found - 1));
                } else {
                    self.waiting.0.push_from(&batch.ids, row);
                    self.waiting.1.extend(targets.iter().copied());
                }
            }
            let waiting =
                self.waiting.0.values.len() * WAITING_ROW_BYTES + self.waiting.0.text_bytes();
            if waiting > (self.import.memory / 4).min(1 << 27) {
                self.allot()?;
            }
        }
        if self.bits.bytes() > self.import.memory / 8 * 3 {
            self.flush()?;
        }
        Ok(())
    }

    fn allot(&mut self) -> Result<()> {
        let (ids, targets) = &mut self.waiting;
        let offsets = self.offsets.allot(self.tx, ids)?;
        self.bits.expect(self.targets.count());
        for (targets, offset) in targets.chunks_exact(self.targets.per_row).zip(offsets) {
            self.bits.insert(targets, offset);
        }
        ids.clear();
        targets.clear();
        Ok(())
    }

    fn order(&self) -> Option<DateOrder> {
        self.import.date_order.or(self.evidence.order())
    }

    fn flush(&mut self) -> Result<()> {
        let order = self.order();
        let Gathered {
            targets, everyone, ..
        } = std::mem::take(&mut self.bits);
        for (number, bits) in targets.into_iter().enumerate() {
            if bits.is_empty() {
                continue;
            }
            let target = self.targets.target(number);
            let key = if order.is_none() && target.is_ambiguous() {
                self.parked.insert(number);
                scratch(number)
            } else {
                self.targets
                    .key(&target, order.map_or(0, |order| order as usize))
            };
            self.settings.claim(self.tx, &key)?;
            bits.write(self.tx, &key)?;
            self.written.insert(number);
        }
        everyone.write(self.tx, &scratch("users"))
    }

    pub fn finish(mut self, files: Vec<FileSummary>) -> Result<ImportSummary> {
        self.evidence.check_settled()?;
        self.allot()?;
        (self.offsets, self.waiting) = (Offsets::new(0), Default::default());
        self.flush()?;
        let order = self.order().map_or(0, |order| order as usize);
        for &number in &self.parked {
            let key = self.targets.key(&self.targets.target(number), order);
            self.settings.claim(self.tx, &key)?;
            let expiry = self.tx.info(&key)?.and_then(|info| info.expires_at);
            self.tx
                .store(&key, Expr::key(&key) | Expr::key(scratch(number)))?;
            self.tx.expire_at(&key, expiry)?;
            self.tx.delete(scratch(number))?;
        }
        let users = self.tx.count(scratch("users"))?;
        self.tx.delete(scratch("users"))?;

        let (mut events, mut days) = (BTreeSet::new(), BTreeSet::new());
        for &number in &self.written {
            if let Target::Day(event, readings) = self.targets.target(number) {
                events.insert(self.targets.event_name(event));
                days.insert(readings[order]);
            }
        }
        if self.rows > 0 {
            let events: Vec<&str> = events.iter().map(String::as_str).collect();
            for event in &events {
                self.settings.check_event(self.tx, event)?;
            }
            self.settings.fix(self.tx)?;
            upkeep::after_write(self.tx, self.settings, &events)?;
        }
        Ok(ImportSummary {
            files,
            date_forms: Form::describe(self.forms, self.order()),
            zone: self.settings.zone.name().to_owned(),
            ids: self.settings.ids,
            rows: self.rows,
            users,
            events: events.into_iter().collect(),
            days: days.len(),
            range: days
                .first()
                .zip(days.last())
                .map(|(first, last)| (first.date(), last.date())),
            skipped: self.skipped,
            bad_rows: self.bad_rows,
        })
    }
}
