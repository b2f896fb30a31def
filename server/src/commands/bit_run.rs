//! `SETBIT` and `GETBIT`. Neighbours in a pipeline reach the engine as one call for each key.

use bitshelf::{Key, Transaction, View};
use foldhash::HashMap;
use smallvec::{SmallVec, smallvec};

use super::{KEYS_AHEAD, Outcome, byte_len, parse};
use crate::protocol::{Args, Requests};
use crate::session::Session;

/// Bounds how long one run holds the writer lock.
const LONGEST_RUN: usize = 128 * 1024;

/// Consecutive requests of one of the two commands, grouped by key.
#[derive(Default)]
pub struct BitRun<'a> {
    groups: Vec<Group<'a>>,
    /// Filled from the second key on; most runs have one.
    group_by_name: HashMap<&'a [u8], usize>,
    /// Each request's group, in the order the replies are due.
    order: Vec<u32>,
}

/// One bit for each request of a group.
type Answers = SmallVec<[bool; 8]>;

struct Group<'a> {
    name: &'a [u8],
    bits: SmallVec<[(u64, bool); 1]>,
}

impl<'a> BitRun<'a> {
    /// Takes the request at `first` and the valid ones like it that follow.
    pub fn gather(requests: &'a Requests, first: usize) -> Outcome<Self> {
        let (mut run, leader) = (Self::default(), requests.get(first));
        run.push(leader)?;
        for args in requests.iter_from(first + 1).take(LONGEST_RUN - 1) {
            let alike = args.len() == leader.len() && args[0] == leader[0];
            if !alike || args[1].len() > Key::MAX_BYTES || run.push(args).is_err() {
                break;
            }
        }
        Ok(run)
    }

    /// Answers as `GETBIT`s, and returns how many.
    pub fn get(self, session: &mut Session, view: &View) -> Outcome<usize> {
        let mut answers = Vec::with_capacity(self.groups.len());
        for groups in self.groups.chunks(KEYS_AHEAD) {
            view.prefetch(groups[1..].iter().map(|group| session.key(group.name)));
            for group in groups {
                answers.push(group.get(session, view)?);
            }
        }
        Ok(self.reply(session, answers))
    }

    /// Answers as `SETBIT`s, and returns how many.
    pub fn set(self, session: &mut Session, tx: &mut Transaction) -> Outcome<usize> {
        // Changes are kept in the order of their keys, and made soonest in that order.
        let mut by_name: Vec<_> = self.groups.iter().enumerate().collect();
        by_name.sort_unstable_by_key(|(_, group)| group.name);
        let mut answers = vec![Answers::new(); by_name.len()];
        for groups in by_name.chunks(KEYS_AHEAD) {
            tx.prefetch(groups[1..].iter().map(|(_, group)| session.key(group.name)));
            for (index, group) in groups {
                answers[*index] = group.set(session, tx)?;
            }
        }
        Ok(self.reply(session, answers))
    }

    fn push(&mut self, args: Args<'a>) -> Outcome {
        let offset = parse::offset(&args[2])?;
        let bit = args.get(3).map_or(Ok(false), parse::bit)?;
        let group = self.group_of(args.get(1).unwrap_or_default());
        self.groups[group].bits.push((offset, bit));
        self.order.push(group as u32);
        Ok(())
    }

    fn group_of(&mut self, name: &'a [u8]) -> usize {
        let new = self.groups.len();
        let group = match self.groups.first() {
            Some(first) if first.name != name => *self.group_by_name.entry(name).or_insert(new),
            _ => 0,
        };
        if group == new {
            let bits = SmallVec::new();
            self.groups.push(Group { name, bits });
        }
        group
    }

    fn reply(&self, session: &mut Session, answers: Vec<Answers>) -> usize {
        let mut answers: Vec<_> = answers.into_iter().map(Answers::into_iter).collect();
        for &group in &self.order {
            (session.reply).bit(answers[group as usize].next() == Some(true));
        }
        self.order.len()
    }
}

impl Group<'_> {
    fn get(&self, session: &Session, view: &View) -> bitshelf::Result<Answers> {
        let key = session.key(self.name);
        if let [(offset, _)] = self.bits[..] {
            return Ok(smallvec![view.get(key, offset)?]);
        }
        let offsets: Vec<u64> = self.bits.iter().map(|&(offset, _)| offset).collect();
        Ok(view.get_many(key, &offsets)?.into())
    }

    /// Returns the bits' previous values.
    fn set(&self, session: &Session, tx: &mut Transaction) -> bitshelf::Result<Answers> {
        let key = session.key(self.name);
        // A zero counts as a change if it lengthens the string. Only for that is the length needed.
        let has_zeros = self.bits.iter().any(|&(_, bit)| !bit);
        let mut len = if has_zeros {
            byte_len(tx, &key)?.unwrap_or(0)
        } else {
            u64::MAX
        };
        let previous = match self.bits[..] {
            [(offset, bit)] => smallvec![tx.put(&key, offset, bit)?],
            _ => tx.put_many(&key, &self.bits)?.into(),
        };
        let mut changes = 0;
        for (&(offset, bit), &was) in self.bits.iter().zip(&previous) {
            changes += usize::from((bit != was) | (offset / 8 >= len));
            len = len.max(offset / 8 + 1);
        }
        session.note_changes(&key, changes);
        Ok(previous)
    }
}
