//! Gathers which ids belong to which users, and joins them when all rows are in.
//!
//! A device goes to its first user by the rows' times, so no link is sure before the end.

use bitshelf::{Joined, Transaction};
use foldhash::HashMap;

use super::scratch;
use super::spill::Spill;
use super::table::Table;
use crate::Result;
use crate::import::ids::Fingerprint;
use crate::import::map::Link;
use crate::import::records::Records;

/// About what a link costs while it is being joined, apart from its ids.
const JOINING_BYTES: usize = 160;

pub struct Links {
    /// The earliest second of the links met lately. Most rows only repeat one of them.
    recent: Table,
    spill: Spill,
    /// The links that unite two users, of which every one counts.
    unions: Spill,
    memory: usize,
    seed: u64,
}

/// The earliest link of each of some ids.
#[derive(Default)]
struct Earliest {
    /// In the order in which their ids were first met.
    links: Vec<Box<[u8]>>,
    places: HashMap<[u8; 16], u32>,
    bytes: usize,
}

impl Links {
    pub fn new(memory: usize, seed: u64) -> Links {
        Links {
            recent: Table::new(),
            spill: Spill::new(scratch("links"), memory / 32),
            unions: Spill::new(scratch("unions"), memory / 32),
            memory,
            seed,
        }
    }

    pub fn add(&mut self, tx: &mut Transaction, links: &Records) -> Result<()> {
        for record in links.iter() {
            let link = Link::read(record);
            if link.unites() {
                // With one id for all, they stay in order.
                self.unions
                    .add(tx, 0, |out| out.extend_from_slice(record))?;
                continue;
            }
            let (pair, [second, other]) =
                (Fingerprint::of_text(link.pair, self.seed), link.seconds);
            if second == other {
                if self
                    .recent
                    .get(pair)
                    .is_some_and(|earliest| earliest <= second)
                {
                    continue;
                }
                if !self.recent.put(pair, second, self.memory / 16) {
                    self.recent = Table::new();
                }
            }
            self.set_aside(tx, record)?;
        }
        Ok(())
    }

    fn alias(&self, record: &[u8]) -> Fingerprint {
        Fingerprint::of_text(Link::read(record).ids().0, self.seed)
    }

    fn set_aside(&mut self, tx: &mut Transaction, record: &[u8]) -> Result<()> {
        let alias = self.alias(record).hash();
        self.spill
            .add(tx, alias, |out| out.extend_from_slice(record))
    }

    /// Joins as many ids in one pass over the keys as memory holds. `order` is that of dates.
    pub fn join(mut self, tx: &mut Transaction, order: usize) -> Result<u64> {
        self.recent = Table::new();
        Ok(self.join_earliest(tx, order)? + self.unite(tx)?)
    }

    fn unite(&mut self, tx: &mut Transaction) -> Result<u64> {
        let (mut joined, mut held) = (0, Records::default());
        while let Some(part) = self.unions.next_part(tx)? {
            let (last, mut bytes) = (part.len() - 1, 0);
            for (index, block) in part.into_iter().enumerate() {
                let block = self.unions.read(tx, block)?;
                bytes += block.bytes() + block.iter().count() * JOINING_BYTES;
                held.0.extend(block.0);
                if index == last || bytes > self.memory {
                    let pairs = held.iter().map(|record| Link::read(record).ids());
                    joined += tx.unite_ids(&Vec::from_iter(pairs))?.joined;
                    (held, bytes) = (Records::default(), 0);
                }
            }
        }
        Ok(joined)
    }

    fn join_earliest(&mut self, tx: &mut Transaction, order: usize) -> Result<u64> {
        let second = |record: &[u8]| Link::read(record).seconds[order];
        let (mut earliest, mut joined, budget) =
            (Earliest::default(), 0, self.memory.max(64 << 10));
        loop {
            let part = self.spill.next_part(tx)?;
            if part.is_none() || earliest.bytes > budget {
                let mut links = std::mem::take(&mut earliest).links;
                // If an id goes to one that later goes to a third, the order decides.
                links.sort_by_key(|record| second(record));
                let pairs = links.iter().map(|record| Link::read(record).ids());
                let Joined { joined: more, .. } = tx.join_ids(&Vec::from_iter(pairs))?;
                joined += more;
            }
            let Some(part) = part else { return Ok(joined) };
            for block in part {
                for record in self.spill.read(tx, block)?.iter() {
                    let alias = self.alias(record).0;
                    if let Some(&place) = earliest.places.get(&alias) {
                        let held = &mut earliest.links[place as usize];
                        if second(record) < second(held) {
                            *held = record.into();
                        }
                    } else if earliest.bytes > budget {
                        self.set_aside(tx, record)?;
                    } else {
                        earliest.places.insert(alias, earliest.links.len() as u32);
                        earliest.links.push(record.into());
                        earliest.bytes += record.len() + JOINING_BYTES;
                    }
                }
            }
        }
    }
}
