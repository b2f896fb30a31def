//! Changes to a table: gathered in memory, and encoded as the blocks that the log holds.
//!
//! A block is a format byte and then, for each key: its name, the members to add, and the members
//! to remove. A name is its length and its bytes. Members are their count and then, in ascending
//! order, each one's distance from the last. Every number is an unsigned LEB128.

use foldhash::HashMap;

use crate::{Error, Result};

const FORMAT: u8 = 1;
/// What a key takes in memory, besides its name and its changes.
const KEY_OVERHEAD_BYTES: usize = 128;

/// The changes of one key. No member is in both lists.
#[derive(Debug, PartialEq)]
pub struct Change<'a> {
    pub key: &'a [u8],
    pub added: Vec<u64>,
    pub removed: Vec<u64>,
}

pub struct Block(pub Vec<u8>);

impl Block {
    pub fn new() -> Self {
        Self(vec![FORMAT])
    }

    pub fn push(&mut self, key: &[u8], added: &[u64], removed: &[u64]) {
        self.push_number(key.len() as u64);
        self.0.extend_from_slice(key);
        for members in [added, removed] {
            self.push_number(members.len() as u64);
            let mut last = 0;
            for &member in members {
                self.push_number(member - std::mem::replace(&mut last, member));
            }
        }
    }

    fn push_number(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.0.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.0.push(number as u8);
    }
}

/// Passes each change of an encoded block to `visit`.
pub fn decode(block: &[u8], mut visit: impl FnMut(Change) -> Result<()>) -> Result<()> {
    let mut rest = block
        .strip_prefix(&[FORMAT])
        .ok_or_else(Error::damaged_log)?;
    while !rest.is_empty() {
        visit(take_change(&mut rest).ok_or_else(Error::damaged_log)?)?;
    }
    Ok(())
}

fn take_change<'a>(rest: &mut &'a [u8]) -> Option<Change<'a>> {
    let len = take_number(rest)?.try_into().ok()?;
    Some(Change {
        key: rest.split_off(..len)?,
        added: take_members(rest)?,
        removed: take_members(rest)?,
    })
}

fn take_members(rest: &mut &[u8]) -> Option<Vec<u64>> {
    let mut last = 0u64;
    let members = (0..take_number(rest)?).map(|_| {
        last = last.checked_add(take_number(rest)?)?;
        i64::try_from(last).is_ok().then_some(last)
    });
    members.collect()
}

fn take_number(rest: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..63).step_by(7) {
        let byte = *rest.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

/// Changes that have yet to reach the log.
#[derive(Default)]
pub struct Pending {
    /// Each key's members in the order of the writes, and whether each was added.
    by_key: HashMap<Vec<u8>, Vec<(u64, bool)>>,
    /// The new rows of an `UPDATE`. They come after all of its removals, since one row's new member
    /// may be another's old one.
    moved: Vec<(Vec<u8>, u64)>,
    bytes: usize,
}

impl Pending {
    pub fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    /// Whether to write them out now. That is never so in the middle of an `UPDATE`.
    pub fn is_full(&self) -> bool {
        self.bytes >= 8 << 20 && self.moved.is_empty()
    }

    pub fn write(&mut self, key: &[u8], member: u64, is_added: bool) {
        self.finish_update();
        self.push(key, member, is_added);
    }

    /// Two `UPDATE`s are never mixed, since each begins with a query, which empties this.
    pub fn update(&mut self, old: (&[u8], u64), new: (&[u8], u64)) {
        self.push(old.0, old.1, false);
        self.moved.push((new.0.to_vec(), new.1));
    }

    pub fn into_block(mut self) -> Block {
        self.finish_update();
        let (mut keys, mut block) = (Vec::from_iter(self.by_key), Block::new());
        keys.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        for (key, mut writes) in keys {
            // The sort is stable, so the last write of each member ends its run.
            writes.sort_by_key(|(member, _)| *member);
            let (mut added, mut removed) = (Vec::new(), Vec::new());
            for run in writes.chunk_by(|a, b| a.0 == b.0) {
                match run[run.len() - 1] {
                    (member, true) => added.push(member),
                    (member, false) => removed.push(member),
                }
            }
            block.push(&key, &added, &removed);
        }
        block
    }

    fn finish_update(&mut self) {
        for (key, member) in std::mem::take(&mut self.moved) {
            self.push(&key, member, true);
        }
    }

    fn push(&mut self, key: &[u8], member: u64, is_added: bool) {
        self.bytes += size_of::<(u64, bool)>();
        if let Some(writes) = self.by_key.get_mut(key) {
            writes.push((member, is_added));
        } else {
            self.bytes += key.len() + KEY_OVERHEAD_BYTES;
            self.by_key.insert(key.to_vec(), vec![(member, is_added)]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample() -> Vec<u8> {
        let mut pending = Pending::default();
        pending.write(b"a", i64::MAX as u64, true);
        pending.write(b"a", 300, true);
        pending.write(b"a", 300, false);
        pending.update((b"b", 1), (b"b", 2));
        pending.update((b"b", 2), (b"b", 3));
        pending.into_block().0
    }

    /// Stored files depend on these bytes.
    #[test]
    fn a_block_has_the_last_write_of_each_member() {
        let expected = b"\x01\x01a\x01\xff\xff\xff\xff\xff\xff\xff\xff\x7f\x01\xac\x02\
                         \x01b\x02\x02\x01\x01\x01";
        assert_eq!(sample(), expected);
    }

    #[test]
    fn a_damaged_block_is_refused_or_gives_members_that_fit() {
        let (mut rng, mut refused) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..100_000 {
            let mut block = sample();
            let at = rng.usize(..block.len());
            block.splice(at..at + rng.usize(..2), vec![rng.u8(..); rng.usize(..12)]);
            let decoded = decode(&block, |change| {
                assert!(change.added.is_sorted() && change.added.last() < Some(&(1 << 63)));
                Ok(())
            });
            refused += usize::from(decoded.is_err());
        }
        assert!((50_000..100_000).contains(&refused));
    }
}
