//! Puts mapped rows into the import's one transaction.
//!
//! Workers set the bits of users that the [`Tally`] knows. The other rows come to the [`Writer`],
//! whose `roster` numbers new users. Once memory holds no more users, rows wait in the `spill`.

mod attributes;
mod bits;
mod known;
mod links;
mod replace;
mod roster;
mod spill;
mod table;
mod tally;
mod zeros;

use std::collections::BTreeMap;

use bitshelf::{Expr, Key, Transaction};

use self::bits::{Bits, Gathered};
use self::links::Links;
use self::roster::Roster;
use self::spill::Spill;
use super::details::Parts;
use super::map::{Rows, Rules, Target};
use super::records::Records;
use crate::identity::Spellings;
use crate::store::keys;
use crate::{DateOrder, Result};

pub(super) use attributes::Attributes;
pub(super) use tally::Tally;

/// Adding to a key rewrites it. From this many bits on, later ones are parked and added all at once.
const LARGE_KEY_BITS: u64 = 10_000;

pub(super) struct Writer<'a> {
    rules: &'a Rules<'a>,
    tally: &'a Tally,
    spellings: Spellings,
    roster: Roster,
    spill: Spill,
    links: Links,
    parts: Parts,
    /// The number of targets in a row.
    width: usize,
    /// Which targets have had bits.
    written: Vec<bool>,
    /// Targets whose bits wait in hidden keys until the end, and how many keys each has.
    parked: BTreeMap<usize, usize>,
    /// The order of day and month, once it is settled.
    pub order: Option<DateOrder>,
}

/// What a writer has done.
#[derive(Default)]
pub(super) struct Written {
    pub users: u64,
    /// Ids newly joined to their users.
    pub joined: u64,
    /// Which targets have bits.
    pub targets: Vec<bool>,
    /// The details, which have yet to be added to their events.
    pub parts: Parts,
}

/// A key that lives only inside the import's transaction.
fn scratch(name: impl std::fmt::Display) -> Key {
    keys::hidden("import:", name)
}

fn parking_key(target: usize, place: usize) -> Key {
    scratch(format_args!("{target}:{place}"))
}

impl<'a> Writer<'a> {
    pub fn new(rules: &'a Rules<'a>, tally: &'a Tally, spellings: Spellings) -> Self {
        let memory = rules.import.memory;
        Writer {
            rules,
            tally,
            spellings,
            roster: Roster::new(memory / 8, spellings),
            spill: Spill::new(scratch("spill"), memory / 32),
            links: Links::new(memory, rules.seed),
            parts: Parts::default(),
            width: 0,
            written: Vec::new(),
            parked: BTreeMap::new(),
            order: rules.import.date_order,
        }
    }

    /// Takes the rows whose users have no number yet, and all links.
    pub fn accept(&mut self, tx: &mut Transaction, rows: &Rows, links: &Records) -> Result<()> {
        self.width = rows.width;
        self.links.add(tx, links)?;
        self.admit(tx, rows)
    }

    fn admit(&mut self, tx: &mut Transaction, rows: &Rows) -> Result<()> {
        match self.tally.is_full() {
            true => self.set_aside(tx, rows)?,
            false => self.tally.enrol(rows, &mut self.roster),
        }
        if let Some(gathered) = self.tally.take_bits_if_full(self.rules.targets.bytes()) {
            self.write(tx, gathered)?;
        } else if self.roster.is_full() {
            self.roster.settle(tx)?;
        }
        Ok(())
    }

    /// A row is spilled as its targets, then a 0 and its integer id or a 1 and its text.
    fn set_aside(&mut self, tx: &mut Transaction, rows: &Rows) -> Result<()> {
        for (row, &code) in rows.ids.codes.iter().enumerate() {
            self.spill.add(tx, rows.ids.word(code), |out| {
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
        while let Some(part) = self.spill.next_part(tx)? {
            if self.tally.is_full() {
                self.write(tx, self.tally.start_over())?;
                self.roster.clear();
            }
            for block in part {
                let mut rows = Rows::new(self.width);
                for record in self.spill.read(tx, block)?.iter() {
                    let (targets, id) = record.split_at(self.width * size_of::<u32>());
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
                self.admit(tx, &self.tally.place(&rows))?;
            }
        }
        Ok(())
    }

    fn key(&self, target: &Target) -> Key {
        self.rules
            .targets
            .key(target, self.order.map_or(0, |order| order as usize))
    }

    fn write(&mut self, tx: &mut Transaction, gathered: Gathered) -> Result<()> {
        let Gathered {
            targets, details, ..
        } = gathered;
        self.roster.settle(tx)?;
        self.parts
            .write(tx, self.rules, details, |number| self.roster.offset(number))?;
        self.written
            .resize(self.written.len().max(targets.len()), false);
        let mut everyone = Bits::default();
        for (number, bits) in targets
            .into_iter()
            .enumerate()
            .filter(|(_, bits)| !bits.is_empty())
        {
            tx.check_cancelled()?;
            let target = self.rules.targets.target(number);
            let mut key = self.key(&target);
            let must_wait = (self.order.is_none() && target.is_ambiguous())
                || (self.rules.import.replace && !matches!(target, Target::Segment(_)));
            if must_wait || (self.written[number] && tx.count(&key)? >= LARGE_KEY_BITS) {
                let places = self.parked.entry(number).or_default();
                key = parking_key(number, std::mem::replace(places, *places + 1));
            }
            match &target {
                Target::Day(..) => everyone.absorb(&bits),
                Target::Segment(key) if !self.written[number] => {
                    attributes::claim(tx, key, self.spellings)?
                }
                _ => {}
            }
            self.rules.settings.claim(tx, &key)?;
            self.roster.renumber(bits).write(tx, &key)?;
            self.written[number] = true;
        }
        self.rules.settings.claim(tx, &scratch("users"))?;
        self.roster.renumber(everyone).write(tx, &scratch("users"))
    }

    fn unpark(&self, tx: &mut Transaction) -> Result<()> {
        for (&number, &places) in &self.parked {
            let key = self.key(&self.rules.targets.target(number));
            self.rules.settings.claim(tx, &key)?;
            let expiry = tx.info(&key)?.and_then(|info| info.expires_at);
            let parts = (0..places).map(|place| parking_key(number, place));
            tx.store(&key, Expr::any(parts.clone().chain([key.clone()])))?;
            tx.expire_at(&key, expiry)?;
            for part in parts {
                tx.delete(part)?;
            }
        }
        Ok(())
    }

    /// Writes all that is left. The order of day and month must be settled, if it matters.
    pub fn finish(mut self, tx: &mut Transaction) -> Result<Written> {
        self.admit_spilled(tx)?;
        self.write(tx, self.tally.start_over())?;
        self.roster.clear();
        let order = self.order.map_or(0, |order| order as usize);
        if self.rules.import.replace {
            replace::clear_days(tx, self.rules, self.parked.keys().copied(), order)?;
        }
        self.unpark(tx)?;
        let joined = self.links.join(tx, order, self.spellings)?;
        let users = tx.count(scratch("users"))?;
        tx.delete(scratch("users"))?;
        let targets = self.written;
        Ok(Written {
            users,
            joined,
            targets,
            parts: self.parts,
        })
    }
}
