//! How many keys some part of the catalog holds.

use std::ops::{AddAssign, SubAssign};

use super::Checkpoint;
use super::root::SectionRef;
use crate::base::time::Millis;
use crate::bitmap::entry::Due;
use crate::bitmap::sorted::gallop;
use crate::catalog::rows;
use crate::{Key, Result, Space};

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
        let (sections, mut total) = (&self.root.sections, Headcount::default());
        let later = sections
            .iter()
            .enumerate()
            .skip(self.section_for(&Key::in_space(space, "")));
        for (index, own) in later.take_while(|(_, own)| own.first_key.space() <= space) {
            let is_in_space = |section: &SectionRef| section.first_key.space() == space;
            let all_count = now < own.due.expiry
                && is_in_space(own)
                && sections.get(index + 1).is_some_and(is_in_space);
            total += match own.headcount.get() {
                Some(known) if all_count => *known,
                _ => {
                    let count = self.count_section(index, space, now)?;
                    if all_count {
                        own.headcount.get_or_init(|| count);
                    }
                    count
                }
            };
        }
        Ok(total)
    }

    fn count_section(&self, index: usize, space: Space, now: Millis) -> Result<Headcount> {
        let (section, mut count) = (self.section(index)?, Headcount::default());
        let rows = (0..section.len()).map(|row| section.fields(row));
        for (_, entry) in rows.filter(|(key, _)| key[0] == space.0) {
            count += Headcount::of(self.expiry_of(index, entry)?, now);
        }
        Ok(count)
    }

    /// Tells when each of some ascending keys expires, if it is stored.
    pub fn expiries(&self) -> impl FnMut(&[u8]) -> Result<Option<Millis>> {
        let (sections, mut index, mut held) = (&self.root.sections, 0, None);
        move |key| {
            let passed = gallop(&sections[index..], |section| {
                section.first_key.bytes() <= key
            });
            if passed > 0 {
                index += passed;
                held = Some(self.section(index - 1)?);
            }
            let entry = held
                .as_ref()
                .and_then(|section| section.get(key, rows::hash(key)));
            entry
                .map(|entry| self.expiry_of(index - 1, entry))
                .transpose()
        }
    }

    fn expiry_of(&self, section: usize, entry: &[u8]) -> Result<Millis> {
        Ok(self
            .checked(self.root.sections[section].id, Due::of(entry))?
            .expiry)
    }
}
