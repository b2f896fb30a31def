//! Decides which key the bits of each target go to, and when.

use std::collections::BTreeMap;

use bitshelf::{Expr, Key, Transaction};

use super::bits::Bits;
use super::{attributes, replace, scratch};
use crate::Result;
use crate::import::map::{Rules, Target};
use crate::store::{History, contributions, keys};

/// Adding to a key rewrites it. From this many bits on, later ones are parked and added all at once.
const LARGE_KEY_BITS: u64 = 10_000;

pub struct Bitmaps<'a> {
    rules: &'a Rules<'a>,
    /// Which targets have had bits.
    pub written: Vec<bool>,
    /// Targets whose bits wait in hidden keys until the end, and how many keys each has.
    parked: BTreeMap<usize, usize>,
    /// If details are kept, each event as it was before the import, by its number.
    pub before: BTreeMap<u32, History>,
}

fn parking_key(target: usize, place: usize) -> Key {
    scratch(format_args!("{target}:{place}"))
}

impl<'a> Bitmaps<'a> {
    pub fn new(rules: &'a Rules<'a>) -> Self {
        Bitmaps {
            rules,
            written: Vec::new(),
            parked: BTreeMap::new(),
            before: BTreeMap::new(),
        }
    }

    /// Adds offsets to the target with this number. `order` is that of dates, once it is settled.
    pub fn add(
        &mut self,
        tx: &mut Transaction,
        (number, target): (usize, &Target),
        bits: Bits,
        order: Option<usize>,
    ) -> Result<()> {
        let rules = self.rules;
        self.written
            .resize(self.written.len().max(number + 1), false);
        let was_written = std::mem::replace(&mut self.written[number], true);
        if let Target::Day(event, _) = *target
            && rules.details.is_some()
            && !self.before.contains_key(&event)
        {
            let history = History::load(tx, &rules.targets.event_name(event))?;
            self.before.insert(event, history);
        }
        let mut key = rules.targets.key(target, order.unwrap_or(0));
        if let Target::Segment(segment) = target {
            if !was_written {
                attributes::mark_if_dated(tx, segment)?;
            }
            key = contributions::key(rules.load, segment);
        } else if rules.import.replaces()
            || (order.is_none() && target.is_ambiguous())
            || (was_written && tx.count(&key)? >= LARGE_KEY_BITS)
        {
            let places = self.parked.entry(number).or_default();
            key = parking_key(number, std::mem::replace(places, *places + 1));
        }
        rules.settings.declare(tx, &key)?;
        bits.write(tx, &key)
    }

    /// Gives the parked bits to their keys.
    pub fn finish(&self, tx: &mut Transaction, order: usize) -> Result<()> {
        let rules = self.rules;
        if rules.import.replaces() {
            replace::clear_days(tx, rules, self.parked.keys().copied(), order)?;
        }
        for (&number, &places) in &self.parked {
            let key = rules.targets.key(&rules.targets.target(number), order);
            rules.settings.declare(tx, &key)?;
            let parts = (0..places).map(|place| parking_key(number, place));
            keys::store_keeping_expiry(tx, &key, Expr::any(parts.clone().chain([key.clone()])))?;
            for part in parts {
                tx.delete(part)?;
            }
        }
        Ok(())
    }
}
