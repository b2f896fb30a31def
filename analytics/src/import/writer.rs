//! Puts batches into the import's transaction.

use std::collections::{BTreeMap, BTreeSet};

use bitshelf::{Expr, Key, Transaction};

use super::bits::{Bits, Gathered};
use super::order::Evidence;
use super::roster::Roster;
use super::rows::{Batch, EXAMPLES};
use super::spill::Spill;
use super::tally::{Coded, Tally};
use super::targets::Target;
use super::{FileSummary, Import, ImportSummary, lookalikes};
use crate::store::{Settings, keys, upkeep};
use crate::time::Form;
use crate::{BadRow, DateOrder, Error, Result};

/// Adding to a key rewrites it. From this many bits on, later ones are parked and added all at once.
const LARGE_KEY_BITS: u64 = 10_000;

pub(super) struct Writer<'a, 'db> {
    tx: &'a mut Transaction<'db>,
    import: &'a Import,
    settings: &'a Settings,
    tally: &'a Tally,
    roster: Roster,
    spill: Spill,
    written: BTreeSet<usize>,
    /// Targets whose bits wait in hidden keys until the end, and how many keys each has.
    parked: BTreeMap<usize, usize>,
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

fn parking_key(target: usize, place: usize) -> Key {
    scratch(format_args!("{target}:{place}"))
}

impl<'a, 'db> Writer<'a, 'db> {
    pub fn new(
        tx: &'a mut Transaction<'db>,
        import: &'a Import,
        settings: &'a Settings,
        tally: &'a Tally,
    ) -> Self {
        Writer {
            tx,
            import,
            settings,
            tally,
            roster: Roster::new(import.memory / 4),
            spill: Spill::new(scratch("spill"), import.memory / 16),
            written: BTreeSet::new(),
            parked: BTreeMap::new(),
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
        self.rows += batch.rows;
        self.forms |= batch.forms;
        self.evidence.merge(batch.evidence)?;

        self.admit(&batch.unknown)
    }

    /// Takes rows whose users have no number yet.
    fn admit(&mut self, rows: &Coded) -> Result<()> {
        if self.tally.is_full() {
            self.spill.add(self.tx, rows, self.tally.targets.per_row)?;
        } else {
            self.tally.enrol(rows, &mut self.roster);
        }
        if let Some(gathered) = self.tally.take_bits(self.import.memory / 8 * 3) {
            self.write(gathered)?;
        } else if self.roster.is_full() {
            self.roster.settle(self.tx)?;
        }
        Ok(())
    }

    /// Goes through the rows that were set aside, making room for their users.
    fn admit_spilled(&mut self) -> Result<()> {
        while let Some(part) = self.spill.next_part(self.tx)? {
            if self.tally.is_full() {
                self.write(self.tally.start_over())?;
                self.roster.clear();
            }
            for block in part {
                let rows = self.spill.read(self.tx, block, &self.tally.targets)?;
                let mut unknown = Coded::default();
                self.tally.place(&rows, &mut unknown);
                self.admit(&unknown)?;
            }
        }
        Ok(())
    }

    fn order(&self) -> Option<DateOrder> {
        self.import.date_order.or(self.evidence.order())
    }

    fn write(&mut self, Gathered { targets, .. }: Gathered) -> Result<()> {
        self.roster.settle(self.tx)?;
        let order = self.order();
        let mut everyone = Bits::default();
        for (number, bits) in targets.into_iter().enumerate() {
            if bits.is_empty() {
                continue;
            }
            let target = self.tally.targets.target(number);
            let mut key = self
                .tally
                .targets
                .key(&target, order.map_or(0, |order| order as usize));
            let is_large = self.written.contains(&number) && self.tx.count(&key)? >= LARGE_KEY_BITS;
            if is_large || (order.is_none() && target.is_ambiguous()) {
                let places = self.parked.entry(number).or_default();
                key = parking_key(number, std::mem::replace(places, *places + 1));
            }
            self.settings.claim(self.tx, &key)?;
            if matches!(target, Target::Day(..)) {
                everyone.absorb(&bits);
            }
            self.roster.renumber(bits).write(self.tx, &key)?;
            self.written.insert(number);
        }
        self.roster
            .renumber(everyone)
            .write(self.tx, &scratch("users"))
    }

    pub fn finish(mut self, files: Vec<FileSummary>) -> Result<ImportSummary> {
        self.evidence.check_settled()?;
        self.admit_spilled()?;
        self.write(self.tally.start_over())?;
        let order = self.order().map_or(0, |order| order as usize);
        for (&number, &places) in &self.parked {
            let key = self
                .tally
                .targets
                .key(&self.tally.targets.target(number), order);
            self.settings.claim(self.tx, &key)?;
            let expiry = self.tx.info(&key)?.and_then(|info| info.expires_at);
            let parts = (0..places).map(|place| parking_key(number, place));
            self.tx
                .store(&key, Expr::any(parts.clone().chain([key.clone()])))?;
            self.tx.expire_at(&key, expiry)?;
            for part in parts {
                self.tx.delete(part)?;
            }
        }
        let users = self.tx.count(scratch("users"))?;
        self.tx.delete(scratch("users"))?;

        let (mut events, mut days, mut segments) =
            (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
        for &number in &self.written {
            match self.tally.targets.target(number) {
                Target::Day(event, readings) => {
                    events.insert(self.tally.targets.event_name(event));
                    days.insert(readings[order]);
                }
                Target::Segment(key) => drop(segments.insert(key.to_string())),
                Target::Bucket(..) => {}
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
            lookalikes: lookalikes::among(events.iter().chain(&segments)),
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
