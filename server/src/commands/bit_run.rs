//! `SETBIT`. Neighbours in a pipeline reach the engine as one call for each key.

use bitshelf::{Key, Transaction};
use foldhash::HashMap;
use smallvec::{SmallVec, smallvec};

use super::{Failure, KEYS_AHEAD, Outcome, byte_len, parse, value};
use crate::limits::STRING_BYTES;
use crate::protocol::{Args, Requests};
use crate::session::Session;

/// Bounds how long one run holds the writer lock.
const LONGEST_RUN: usize = 128 * 1024;

/// Bounds its memory, since a key takes far more than a bit.
const MOST_KEYS: usize = 4096;

pub fn setbit(
    session: &mut Session,
    requests: &Requests,
    at: usize,
    tx: &mut Transaction,
) -> Outcome<usize> {
    if at + 1 < requests.len() {
        return BitRun::gather(session, requests, at)?.set(session, tx);
    }
    // A lone request has nothing to be grouped with.
    let args = requests.get(at);
    let (key, bits) = (
        session.key(&args[1]),
        [(session.offset(&args[2])?, parse::bit(&args[3])?)],
    );
    let previous = write_bits(session, tx, &key, &bits)?;
    session.reply.bit(previous[0]);
    Ok(1)
}

/// Consecutive requests, grouped by key.
#[derive(Default)]
struct BitRun<'a> {
    groups: Vec<Group<'a>>,
    /// Filled from the second key on; most runs have one.
    group_by_name: HashMap<&'a [u8], usize>,
    /// Each request's group, in the order the replies are due.
    order: Vec<u32>,
}

/// One bit for each request of a group.
type Answers = SmallVec<[bool; 8]>;

/// Those of a group, or if some of its requests were refused, the outcome of each.
type GroupAnswers = Result<Answers, Vec<Outcome<bool>>>;

struct Group<'a> {
    name: &'a [u8],
    bits: SmallVec<[(u64, bool); 1]>,
}

impl<'a> BitRun<'a> {
    /// Takes the request at `first` and the valid ones like it that follow.
    fn gather(session: &Session, requests: &'a Requests, first: usize) -> Outcome<Self> {
        let (mut run, leader) = (Self::default(), requests.get(first));
        run.push(session, leader)?;
        for args in requests.iter_from(first + 1).take(LONGEST_RUN - 1) {
            let alike = args.len() == leader.len() && args[0] == leader[0];
            let fits = alike && args[1].len() <= Key::MAX_BYTES && run.groups.len() < MOST_KEYS;
            if !fits || run.push(session, args).is_err() {
                break;
            }
        }
        Ok(run)
    }

    /// Answers them, and returns how many.
    fn set(self, session: &mut Session, tx: &mut Transaction) -> Outcome<usize> {
        // Changes are kept in the order of their keys, and made soonest in that order.
        let mut by_name: Vec<_> = self.groups.iter().enumerate().collect();
        by_name.sort_unstable_by_key(|(_, group)| group.name);
        let mut answers = vec![Ok(Answers::new()); by_name.len()];
        for groups in by_name.chunks(KEYS_AHEAD) {
            tx.prefetch(groups[1..].iter().map(|(_, group)| session.key(group.name)));
            for (index, group) in groups {
                answers[*index] = match group.set(session, tx).map_err(Failure::during_write) {
                    Err(failure) if failure.loses_transaction() => return Err(failure),
                    Err(_) => Err(group.set_one_by_one(session, tx)?),
                    Ok(answers) => Ok(answers),
                };
            }
        }
        self.reply(session, answers)
    }

    fn push(&mut self, session: &Session, args: Args<'a>) -> Outcome {
        let offset = session.offset(&args[2])?;
        let bit = parse::bit(&args[3])?;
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

    /// A request that is refused does not keep the others from being answered.
    fn reply(&self, session: &mut Session, answers: Vec<GroupAnswers>) -> Outcome<usize> {
        let mut answered = vec![0; answers.len()];
        for &group in &self.order {
            let place = answered[group as usize];
            answered[group as usize] += 1;
            let answer = match &answers[group as usize] {
                Ok(bits) => Ok(bits[place]),
                Err(each) => each[place].as_ref().copied(),
            };
            match answer {
                Ok(bit) => session.reply.bit(bit),
                Err(failure) if self.order.len() == 1 => return Err(failure.clone()),
                Err(failure) => {
                    session.reply_error(failure);
                    // The other keys have been written, so the replies are kept in any case.
                    session.reply.relieve().ok();
                }
            }
        }
        Ok(self.order.len())
    }
}

impl Group<'_> {
    fn set(&self, session: &Session, tx: &mut Transaction) -> Outcome<Answers> {
        write_bits(session, tx, &session.key(self.name), &self.bits)
    }

    fn set_one_by_one(
        &self,
        session: &Session,
        tx: &mut Transaction,
    ) -> Outcome<Vec<Outcome<bool>>> {
        let key = session.key(self.name);
        let set = |bit| match write_bits(session, tx, &key, bit).map_err(Failure::during_write) {
            Err(failure) if failure.loses_transaction() => Err(failure),
            outcome => Ok(outcome.map(|previous| previous[0])),
        };
        self.bits.chunks(1).map(set).collect()
    }
}

/// Does what `SETBIT`s on one key would, and returns the bits' previous values.
pub fn write_bits(
    session: &Session,
    tx: &mut Transaction,
    key: &Key,
    bits: &[(u64, bool)],
) -> Outcome<Answers> {
    // A zero counts as a change if it lengthens the string. Only for that is the length needed.
    let has_zeros = bits.iter().any(|&(_, bit)| !bit);
    let mut len = if has_zeros {
        byte_len(tx, key)?.unwrap_or(0)
    } else {
        u64::MAX
    };
    let previous: Answers = match *bits {
        [(offset, bit)] => smallvec![tx.put(key, offset, bit)?],
        _ => tx.put_many(key, bits)?.into(),
    };
    let mut changes = 0;
    for (&(offset, bit), &was) in bits.iter().zip(&previous) {
        changes += usize::from((bit != was) | (offset / 8 >= len));
        len = len.max(offset / 8 + 1);
    }
    if has_zeros && (bits.iter()).any(|&(offset, bit)| !bit && offset / 8 >= STRING_BYTES) {
        value::shorten_if_overlong(tx, key)?;
    }
    session.note_changes(key, changes);
    Ok(previous)
}
