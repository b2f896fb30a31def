//! How many keys some part of the catalog holds.

use std::ops::{AddAssign, SubAssign};

use super::Checkpoint;
use super::root::BlockRef;
use crate::entry::Due;
use crate::options::Millis;
use crate::sorted::gallop;
use crate::{Key, Result, Space, records};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Headcount {
    pub keys: u64,
    pub expiring: u64,
    /// The sum of their expiries.
    pub expiries: u128,
}

impl Headcount {
    /// Of one key, if it is there at `now`. An expiry of `Millis::MAX` is none.
    pub fn of(expiry: Millis, now: Millis) -> Self {
        let expires = now < expiry && expiry < Millis::MAX;
        Self {
            keys: u64::from(now < expiry),
            expiring: u64::from(expires),
            expiries: if expires { expiry.into() } else { 0 },
        }
    }
}

impl AddAssign for Headcount {
    fn add_assign(&mut self, other: Self) {
        self.keys += other.keys;
        self.expiring += other.expiring;
        self.expiries += other.expiries;
    }
}

impl SubAssign for Headcount {
    fn sub_assign(&mut self, other: Self) {
        self.keys -= other.keys;
        self.expiring -= other.expiring;
        self.expiries -= other.expiries;
    }
}

impl Checkpoint {
    /// The keys of `space` that have not expired by `now`.
    pub fn headcount(&self, space: Space, now: Millis) -> Result<Headcount> {
        let (blocks, mut total) = (&self.root.blocks, Headcount::default());
        let later = blocks
            .iter()
            .enumerate()
            .skip(self.block_for(&Key::in_space(space, "")));
        for (index, own) in later.take_while(|(_, own)| own.first_key.space() <= space) {
            let is_in_space = |block: &BlockRef| block.first_key.space() == space;
            let all_count = now < own.due.expiry
                && is_in_space(own)
                && blocks.get(index + 1).is_some_and(is_in_space);
            total += match own.headcount.get() {
                Some(known) if all_count => *known,
                _ => {
                    let count = self.count_block(index, space, now)?;
                    if all_count {
                        own.headcount.get_or_init(|| count);
                    }
                    count
                }
            };
        }
        Ok(total)
    }

    fn count_block(&self, index: usize, space: Space, now: Millis) -> Result<Headcount> {
        let (block, mut count) = (self.block(index)?, Headcount::default());
        let records = (0..block.len()).map(|record| block.fields(record));
        for (_, entry) in records.filter(|(key, _)| key[0] == space.0) {
            count += Headcount::of(self.expiry_of(index, entry)?, now);
        }
        Ok(count)
    }

    /// Tells when each of some ascending keys expires, if it is stored.
    pub fn expiries(&self) -> impl FnMut(&[u8]) -> Result<Option<Millis>> {
        let (blocks, mut index, mut held) = (&self.root.blocks, 0, None);
        move |key| {
            let passed = gallop(&blocks[index..], |block| block.first_key.bytes() <= key);
            if passed > 0 {
                index += passed;
                held = Some(self.block(index - 1)?);
            }
            let entry = held
                .as_ref()
                .and_then(|block| block.get(key, records::hash(key)));
            entry
                .map(|entry| self.expiry_of(index - 1, entry))
                .transpose()
        }
    }

    fn expiry_of(&self, block: usize, entry: &[u8]) -> Result<Millis> {
        Ok(self
            .checked(self.root.blocks[block].id, Due::of(entry))?
            .expiry)
    }
}
