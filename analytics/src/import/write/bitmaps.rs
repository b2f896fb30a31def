//! Decides which key the bits of each target go to, and when.

use std::collections::{BTreeMap, BTreeSet};

use bitshelf::{Expr, Key, Transaction};

use super::bits::Bits;
use super::{attributes, scratch};
use crate::Result;
use crate::calendar::Day;
use crate::import::map::{Rules, Target};
use crate::store::{contributions, keys};

pub struct Bitmaps<'a> {
    rules: &'a Rules<'a>,
    /// Which targets have had bits.
    pub written: Vec<bool>,
    /// Whether a bucket has gained a user.
    pub has_filled_buckets: bool,
    /// The days and buckets, whose bits wait in scratch keys until the end, and how many keys each has.
    /// Adding to a key would rewrite it each time.
    parked: BTreeMap<usize, usize>,
}

fn parking_key(target: usize, place: usize) -> Key {
    scratch(format_args!("{target}:{place}"))
}

impl<'a> Bitmaps<'a> {
    pub fn new(rules: &'a Rules<'a>) -> Self {
        Bitmaps {
            rules,
            written: Vec::new(),
            has_filled_buckets: false,
            parked: BTreeMap::new(),
        }
    }

    /// Adds offsets to the target with this number.
    pub fn add(
        &mut self,
        tx: &mut Transaction,
        (number, target): (usize, &Target),
        bits: Bits,
    ) -> Result<()> {
        self.written
            .resize(self.written.len().max(number + 1), false);
        let was_written = std::mem::replace(&mut self.written[number], true);
        let key = match target {
            Target::WithRows => return Ok(()),
            Target::Segment(segment) => {
                if !was_written {
                    attributes::mark_if_dated(tx, segment)?;
                }
                contributions::key(self.rules.load, segment)
            }
            Target::Day(..) | Target::Bucket(..) => {
                let places = self.parked.entry(number).or_default();
                parking_key(number, std::mem::replace(places, *places + 1))
            }
        };
        self.rules.settings.declare(tx, &key)?;
        bits.write(tx, &key)
    }

    /// Gives the buckets their bits, and returns a scratch key with the users of each event and day.
    /// `order` is that of day and month.
    pub fn finish(
        &mut self,
        tx: &mut Transaction,
        order: usize,
    ) -> Result<BTreeMap<(String, Day), Key>> {
        let (targets, mut days) = (&self.rules.targets, BTreeMap::new());
        for (&number, &places) in &self.parked {
            let key = match targets.target(number) {
                Target::Day(event, day) => {
                    let day = days.entry((targets.event_name(event), day[order]));
                    day.or_insert(parking_key(number, 0)).clone()
                }
                Target::Bucket(event, starts) => {
                    keys::bucket(&targets.event_name(event), starts[order])
                }
                Target::Segment(_) | Target::WithRows => continue,
            };
            let parts = (0..places).map(|place| parking_key(number, place));
            let parts = Vec::from_iter(parts.filter(|part| *part != key));
            if !parts.is_empty() {
                self.rules.settings.declare(tx, &key)?;
                let before = tx.count(&key)?;
                let after = keys::store_keeping_expiry(tx, &key, Expr::any(&parts) | &key)?;
                self.has_filled_buckets |=
                    after > before && matches!(targets.target(number), Target::Bucket(..));
                parts
                    .iter()
                    .try_for_each(|part| tx.delete(part).map(drop))?;
            }
        }
        Ok(days)
    }

    /// Deletes the buckets of some days of an event, which are being replaced.
    pub fn clear_buckets(
        &self,
        tx: &mut Transaction,
        event: &str,
        days: &BTreeSet<Day>,
    ) -> Result<()> {
        for (start, key, _) in keys::buckets(tx, event)? {
            if days.contains(&self.rules.settings.zone.day_at(start)) {
                tx.delete(key)?;
            }
        }
        Ok(())
    }
}
