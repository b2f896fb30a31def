//! Puts mapped rows into the import's one transaction.
//!
//! Workers set the bits of users that the [`Tally`] knows. The other rows come to the [`Writer`],
//! whose `roster` numbers new users. Once memory holds no more users, rows wait in the `spill`.
//! When it holds no more bits, and at the end, they are renumbered and go to their `bitmaps`.

mod attributes;
mod bitmaps;
mod bits;
mod known;
mod links;
mod roster;
mod spill;
mod table;
mod tally;
mod zeros;

use std::collections::BTreeMap;
use std::path::Path;

use bitshelf::{Key, Transaction};

use self::bitmaps::Bitmaps;
use self::bits::{Bits, Gathered};
use self::known::Lane;
use self::links::Links;
use self::roster::Roster;
use self::spill::Spill;
use super::map::{Rows, Rules, Target};
use super::records::Records;
use super::relay;
use crate::calendar::Day;
use crate::store::keys;
use crate::{DateOrder, Result};

pub(super) use attributes::Attributes;
pub(super) use tally::Tally;

pub(super) struct Writer<'a> {
    rules: &'a Rules<'a>,
    tally: &'a Tally<'a>,
    /// Absent with direct ids.
    roster: Option<Roster>,
    spill: Spill,
    links: Links,
    bitmaps: Bitmaps<'a>,
    /// The order of day and month, once it is settled.
    pub order: Option<DateOrder>,
}

/// What a writer has done.
#[derive(Default)]
pub(super) struct Written {
    pub users: u64,
    /// Ids newly joined to their users.
    pub joined: u64,
    pub has_filled_buckets: bool,
    /// Which targets have bits.
    pub targets: Vec<bool>,
}

/// A key that lives only inside the import's transaction.
fn scratch(name: impl std::fmt::Display) -> Key {
    keys::hidden("import:", name)
}

impl<'a> Writer<'a> {
    pub fn new(rules: &'a Rules<'a>, tally: &'a Tally<'a>, folder: &Path) -> Self {
        let memory = rules.import.memory;
        Writer {
            rules,
            tally,
            roster: tally.new_roster(),
            spill: Spill::new(folder, memory / 32),
            links: Links::new(folder, memory, rules.seed),
            bitmaps: Bitmaps::new(rules),
            order: rules.import.date_order,
        }
    }

    /// Takes the rows whose users have no number yet, and all links.
    pub fn accept(&mut self, tx: &mut Transaction, rows: &Rows, links: &Records) -> Result<()> {
        self.links.add(links)?;
        self.admit(tx, rows)
    }

    fn admit(&mut self, tx: &mut Transaction, rows: &Rows) -> Result<()> {
        match &mut self.roster {
            Some(_) if self.tally.is_full() => self.set_aside(rows)?,
            Some(roster) => self.tally.enrol(rows, roster)?,
            None => {}
        }
        if let Some(gathered) = self.tally.take_bits_if_full() {
            self.write(tx, gathered)?;
        } else if let Some(roster) = self.roster.as_mut().filter(|roster| roster.is_full()) {
            roster.settle(tx)?;
        }
        Ok(())
    }

    /// A row is spilled as its numbers of words and of kept words, its words, and then a 0 and its integer id or a 1 and its text.
    fn set_aside(&mut self, rows: &Rows) -> Result<()> {
        for (row, &code) in rows.ids.codes.iter().enumerate() {
            self.spill.add(rows.ids.word(code), |out| {
                out.extend(
                    [rows.width, rows.kept_words]
                        .map(|it| (it as u16).to_le_bytes())
                        .as_flattened(),
                );
                (rows.targets_of(row).iter()).for_each(|target| out.extend(target.to_le_bytes()));
                let text = rows.ids.text(code);
                out.push(text.is_some().into());
                out.extend_from_slice(text.unwrap_or(&code.to_le_bytes()));
            })?;
        }
        Ok(())
    }

    /// Goes through the rows that were set aside, making room for their users.
    fn admit_spilled(&mut self, tx: &mut Transaction) -> Result<()> {
        while let Some(part) = self.spill.next_part() {
            if self.tally.is_full() {
                self.write(tx, self.tally.start_over())?;
                if let Some(rows) = &self.tally.rows {
                    rows.renumber_all(&self.renumbering())?;
                }
                self.roster.iter_mut().for_each(Roster::clear);
            }
            for block in part {
                tx.check_cancelled()?;
                let mut rows = Rows::default();
                for record in self.spill.read(block)?.iter() {
                    let [width, kept_words] =
                        [0, 1].map(|at| u16::from_le_bytes(record.as_chunks().0[at]).into());
                    if (width, kept_words) != (rows.width, rows.kept_words) {
                        let full = std::mem::replace(&mut rows, Rows::new(width, kept_words));
                        self.admit(tx, &self.tally.place(&full)?)?;
                    }
                    let (targets, id) = record[4..].split_at(width * size_of::<u32>());
                    rows.targets.extend(
                        targets
                            .as_chunks()
                            .0
                            .iter()
                            .copied()
                            .map(u32::from_le_bytes),
                    );
                    match (id[0], id[1..].try_into()) {
                        (0, Ok(integer)) => rows.ids.codes.push(u64::from_le_bytes(integer)),
                        _ => rows.ids.push(&id[1..], self.rules.seed),
                    }
                }
                self.admit(tx, &self.tally.place(&rows)?)?;
            }
        }
        Ok(())
    }

    /// Helpers turn numbers into offsets, while this thread writes them.
    fn write(&mut self, tx: &mut Transaction, gathered: Gathered) -> Result<()> {
        if let Some(roster) = &mut self.roster {
            roster.settle(tx)?;
            roster.settle_small(tx, gathered.everyone(Lane::Own))?;
        }
        let rules = self.rules;
        let renumber =
            |(number, lanes): (usize, [Bits; 2]),
             send: &mut dyn FnMut((usize, Bits), usize) -> Result<()>| {
                let bits = match (&self.roster, lanes) {
                    (Some(roster), lanes) => roster.renumber(lanes),
                    (None, [direct, _]) => direct,
                };
                let bytes = size_of::<Bits>() + bits.bytes();
                send((number, bits), bytes)
            };
        let mut everyone = Bits::default();
        let add = |(number, bits): (usize, Bits)| {
            tx.check_cancelled()?;
            let target = rules.targets.target(number);
            if let Target::Day(..) | Target::WithRows = target {
                everyone.absorb(&bits);
            }
            self.bitmaps.add(tx, (number, &target), bits)
        };
        let limits = (rules.import.workers(), rules.import.memory / 32);
        relay::share_out(gathered.into_targets(), limits, renumber, add)?;
        rules.settings.declare(tx, &scratch("users"))?;
        everyone.write(tx, &scratch("users"))
    }

    /// Writes all bits that are left. The order of day and month must be settled, if it matters.
    /// Returns a scratch key with the users of each of the `days` that came without rows.
    pub fn write_all(
        &mut self,
        tx: &mut Transaction,
        days: &BTreeMap<String, BTreeMap<Day, u64>>,
    ) -> Result<BTreeMap<(String, Day), Key>> {
        self.admit_spilled(tx)?;
        self.write(tx, self.tally.start_over())?;
        for (event, days) in days.iter().filter(|_| self.rules.import.replaces()) {
            self.bitmaps
                .clear_buckets(tx, event, &days.keys().copied().collect())?;
        }
        self.bitmaps
            .finish(tx, self.order.map_or(0, |order| order as usize))
    }

    /// The segments that have had users.
    pub fn segments(&self) -> impl Iterator<Item = Key> {
        let written = &self.bitmaps.written;
        let numbers = (0..written.len()).filter(|number| written[*number]);
        numbers.filter_map(|number| match self.rules.targets.target(number) {
            Target::Segment(key) => Some(key),
            _ => None,
        })
    }

    /// Turns the numbers in kept rows into offsets.
    pub fn renumbering(&self) -> impl Fn(&mut [[u8; 4]], usize) + Sync + use<'_> {
        let roster = self.roster.as_ref();
        move |rows, width| roster.iter().for_each(|it| it.renumber_rows(rows, width))
    }

    /// Joins ids to their users. That moves bits and values, so it comes after all are written.
    pub fn finish(self, tx: &mut Transaction) -> Result<Written> {
        drop(self.roster);
        let order = self.order.map_or(0, |order| order as usize);
        let joined = self.links.join(tx, order)?;
        let users = tx.count(scratch("users"))?;
        tx.delete(scratch("users"))?;
        Ok(Written {
            users,
            joined,
            has_filled_buckets: self.bitmaps.has_filled_buckets,
            targets: self.bitmaps.written,
        })
    }
}
