//! Gives users their present value of some columns, and takes away the old one.

use bitshelf::{Expr, Key, Space, Transaction};

use super::{Written, scratch};
use crate::import::map::{NO_TARGET, Rows, Rules, Target};
use crate::store::{contributions, keys, loads, record, shares};
use crate::{Error, IdMode, Result, old_ids};

/// About what a row costs while it is written, apart from its id and targets.
const ROW_BYTES: usize = 96;
const KEYS_PER_STEP: usize = 1024;

pub struct Attributes<'a> {
    rules: &'a Rules<'a>,
    columns: Vec<String>,
    /// They wait, because taking old values away reads every key of their columns.
    rows: Rows,
    written: Vec<bool>,
}

impl<'a> Attributes<'a> {
    pub fn new(rules: &'a Rules<'a>) -> Self {
        Attributes {
            rules,
            columns: Vec::new(),
            rows: Rows::default(),
            written: Vec::new(),
        }
    }

    /// Takes rows with a target for each of `columns`.
    pub fn accept(
        &mut self,
        tx: &mut Transaction,
        columns: &[(String, usize)],
        rows: &Rows,
    ) -> Result<()> {
        let names = || columns.iter().map(|(name, _)| name);
        let is_full =
            self.rows.bytes() + self.rows.ids.len() * ROW_BYTES > self.rules.import.memory / 2;
        if is_full || !names().eq(&self.columns) {
            self.write(tx)?;
            (self.columns, self.rows) = (names().cloned().collect(), Rows::new(rows.width, 0));
        }
        (0..rows.ids.len()).for_each(|row| self.rows.push_from(rows, row));
        Ok(())
    }

    fn write(&mut self, tx: &mut Transaction) -> Result<()> {
        let (rows, settings) = (std::mem::take(&mut self.rows), self.rules.settings);
        let offsets = match settings.ids {
            IdMode::Mapped => tx.allot(&rows.ids.spell(&mut Vec::new()))?,
            IdMode::Direct => rows.ids.codes.clone(),
        };
        let listed = scratch("listed");
        for key in [&listed, &scratch("users")] {
            settings.declare(tx, key)?;
            tx.set_many(key, &offsets)?;
        }
        // Of a user's rows, the last one counts.
        let mut last: Vec<usize> = (0..offsets.len()).rev().collect();
        last.sort_by_key(|&row| offsets[row]);
        last.dedup_by_key(|row| offsets[*row]);
        self.written.resize(self.rules.targets.count(), false);

        for (index, column) in self.columns.iter().enumerate() {
            let glob = keys::escaped(column) + ":*";
            self.take_away(tx, (Space::MAIN, &glob), &listed)?;
            // No earlier load has a say in these users' values any more.
            self.take_away(tx, (keys::HIDDEN, &contributions::glob(&glob)), &listed)?;
            self.take_away(tx, (keys::HIDDEN, &shares::own_glob(&glob)), &listed)?;
            record::write_bytes(tx, &keys::hidden(keys::ATTRIBUTE, column), &[])?;
            let cells = last
                .iter()
                .map(|&row| (rows.targets_of(row)[index], offsets[row]));
            let mut cells: Vec<_> = cells.filter(|(target, _)| *target != NO_TARGET).collect();
            cells.sort_unstable();
            for same in cells.chunk_by(|a, b| a.0 == b.0) {
                let (targets, number) = (&self.rules.targets, same[0].0 as usize);
                let Target::Segment(key) = targets.target(number) else {
                    continue;
                };
                mark_if_dated(tx, &key)?;
                settings.declare(tx, &key)?;
                let users = Vec::from_iter(same.iter().map(|(_, offset)| *offset));
                if shares::is_shared(tx, &key)? {
                    settings.declare(tx, &shares::own(&key))?;
                    tx.set_many(shares::own(&key), &users)?;
                }
                tx.set_many(key, &users)?;
                self.written[number] = true;
            }
        }
        tx.delete(listed)?;
        Ok(())
    }

    /// Clears the listed users from every key that matches a glob.
    fn take_away(
        &self,
        tx: &mut Transaction,
        (space, glob): (Space, &str),
        listed: &Key,
    ) -> Result<()> {
        let mut after = Vec::new();
        loop {
            let found = tx.keys(space, glob).after(&after).take(KEYS_PER_STEP);
            let found: Vec<_> = found.collect::<Result<_, _>>()?;
            let Some((last, _)) = found.last() else {
                return Ok(());
            };
            after = last.name().to_vec();
            for (key, info) in found {
                tx.check_cancelled()?;
                // The days of an event with the column's name are no values of it.
                if let Some((name, _)) = keys::event_and_day(&key)
                    && space == Space::MAIN
                    && !keys::is_segment(tx, name)?
                {
                    continue;
                }
                self.rules.settings.check(&key, &info)?;
                if tx.overlaps(&key, listed)? {
                    keys::store_or_delete(tx, &key, Expr::key(&key) - listed)?;
                }
            }
        }
    }

    pub fn finish(mut self, tx: &mut Transaction) -> Result<Written> {
        self.write(tx)?;
        let users = tx.count(scratch("users"))?;
        tx.delete(scratch("users"))?;
        Ok(Written {
            users,
            joined: 0,
            has_filled_buckets: false,
            targets: self.written,
        })
    }
}

/// Readies a segment's key. If it looks like the day of an event, a record says that it is none.
pub(super) fn mark_if_dated(tx: &mut Transaction, key: &Key) -> Result<()> {
    let Some((name, _)) = keys::event_and_day(key) else {
        return Ok(());
    };
    if keys::is_segment(tx, name)? {
        return Ok(());
    }
    // Earlier versions wrote such a segment without the record, so days that they left behind are
    // taken for it unless something shows them to be an event's.
    let mut is_event =
        !old_ids::were_found(tx)? || tx.info(keys::hidden(keys::POLICY, name))?.is_some();
    for load in loads(tx) {
        let mut events = load?.files.into_iter().flat_map(|file| file.events);
        is_event |= events.any(|loaded| loaded.event == name);
    }
    if is_event && !keys::days(tx, name)?.is_empty() {
        return Err(Error::Mismatch(format!(
            "{name:?} is an event, whose days a segment of dates with that name would change"
        )));
    }
    record::write_bytes(tx, &keys::hidden(keys::DATED_SEGMENT, name), &[])
}
