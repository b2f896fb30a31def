//! The disjoint groups of users over which a report adds up.
//!
//! Keys that are not sharded make one part. Once a report's frame is settled, every number in it is
//! the sum of the same number in each part.

use std::collections::{BTreeSet, HashMap};
use std::ops::{AddAssign, RangeInclusive};

use bitshelf::{Block, Expr, View, words};
use roaring::RoaringTreemap;

use super::selection::{Events, Selection};
use super::{Reports, Shards};
use crate::{Error, Result};

static EVERYONE: [u64; 1024] = [!0; 1024];

/// The users whom a report counts.
#[derive(Clone, Default)]
pub(super) struct Audience {
    /// Everyone, if there is none.
    pub only: Option<Expr>,
    pub except: Option<Expr>,
}

/// One shard, or all users, with those of the report's audience who are in it.
pub(super) struct Part {
    shard: Option<String>,
    audience: Audience,
    /// In a shard this takes the place of `audience`, whose keys number users in another way.
    members: Option<Members>,
}

struct Members {
    bits: RoaringTreemap,
    /// Whether `bits` are those who count, or those who do not.
    are_counted: bool,
}

impl Audience {
    pub fn narrow(&self, mut users: Expr) -> Expr {
        if let Some(only) = &self.only {
            users = users & only;
        }
        match &self.except {
            Some(except) => users - except,
            None => users,
        }
    }

    /// The offsets that its keys name, and whether they are those who count.
    fn as_one(&self) -> Option<(Expr, bool)> {
        match (&self.only, &self.except) {
            (None, None) => None,
            (None, Some(except)) => Some((except.clone(), false)),
            (Some(only), None) => Some((only.clone(), true)),
            (Some(only), Some(except)) => Some((only.clone() - except, true)),
        }
    }
}

impl Reports<'_> {
    /// How many of `users`, whose keys are not sharded, are in the audience.
    pub(super) fn count_unsharded(&self, events: &Selection, users: Expr) -> Result<u64> {
        Ok(self
            .view
            .count(self.audience_of(&[events])?.narrow(users))?)
    }

    /// The parts that hold users of any of `selections`.
    pub(super) fn parts(&self, selections: &[&Selection]) -> Result<Vec<Part>> {
        let shards = selections.iter().flat_map(|events| events.shards());
        let shards: BTreeSet<&Option<String>> = shards.collect();
        let is_sharded = shards.iter().any(|shard| shard.is_some());
        let part = |shard: &Option<String>, audience, members| Part {
            shard: shard.clone(),
            audience,
            members,
        };
        let audience = self.audience_of(selections)?;
        let Some((chosen, are_counted)) = audience.as_one().filter(|_| is_sharded) else {
            let whole = |shard| part(shard, audience.clone(), None);
            return Ok(shards.into_iter().map(whole).collect());
        };
        let rule = self.shards.ok_or(Error::NoShardRule)?;
        let mut bits = split(self.view, chosen, rule)?;
        let narrowed = |shard: &Option<String>| {
            let number = rule.number(shard.as_deref().unwrap_or_default())?;
            let bits = bits.remove(&number).unwrap_or_default();
            let members = Some(Members { bits, are_counted });
            Ok(part(shard, Audience::default(), members))
        };
        shards.into_iter().map(narrowed).collect()
    }
}

/// The bits that the offsets of `users` have in each shard.
fn split(view: &View, users: Expr, rule: Shards) -> Result<HashMap<u64, RoaringTreemap>> {
    let mut shards: HashMap<u64, RoaringTreemap> = HashMap::new();
    for offset in view.iter(users)? {
        let (shard, bit) = rule.split(offset?);
        shards.entry(shard).or_default().insert(bit);
    }
    Ok(shards)
}

/// Adds up, place by place, the `length` numbers that `count` gives for each of `parts`.
pub(crate) fn add_up<P, N: AddAssign + Clone + Default>(
    parts: impl IntoIterator<Item = P>,
    length: usize,
    mut count: impl FnMut(P) -> Result<Vec<N>>,
) -> Result<Vec<N>> {
    let mut total = vec![N::default(); length];
    for part in parts {
        let counts = count(part)?;
        total.iter_mut().zip(counts).for_each(|(sum, n)| *sum += n);
    }
    Ok(total)
}

impl Part {
    pub fn shard(&self) -> Option<&str> {
        self.shard.as_deref()
    }

    /// Its share of some events.
    pub fn of<'a>(&self, selection: &'a Selection) -> &'a Events {
        selection.in_shard(&self.shard)
    }

    /// Those of `users` who are in the audience, if an expression can say that.
    pub fn narrow(&self, users: Expr) -> Option<Expr> {
        self.members.is_none().then(|| self.audience.narrow(users))
    }

    /// How many of `users` are in the audience.
    pub fn count(&self, view: &View, users: Expr) -> Result<u64> {
        view.check_cancelled()?;
        if let Some(users) = self.narrow(users.clone()) {
            return Ok(view.count(users)?);
        }
        let counts = self.tally(
            view,
            vec![users],
            1,
            |counts, (): &mut (), block, counted| {
                words::intersections(&[block.input(0)], &[counted], counts);
            },
        )?;
        Ok(counts[0])
    }

    /// Whether a bit of `users` is set, and is in the audience.
    pub fn holds(&self, view: &View, users: Expr, bit: u64) -> Result<bool> {
        let is_member = |members: &Members| members.bits.contains(bit) == members.are_counted;
        let found = view.count_range(self.audience.narrow(users), bit..=bit)?;
        Ok(found > 0 && self.members.as_ref().is_none_or(is_member))
    }

    /// Scans `inputs` and adds up `length` counters. `visit` is given its thread's counters and
    /// scratch space, a block, and the positions of the block that are in the audience.
    pub fn tally<S: Default + Send>(
        &self,
        view: &View,
        inputs: Vec<Expr>,
        length: usize,
        visit: impl Fn(&mut [u64], &mut S, &Block, &[u64]) + Sync,
    ) -> Result<Vec<u64>> {
        let init = || (vec![0; length], S::default());
        let threads = self.scan(
            view,
            inputs,
            None,
            init,
            |(counts, scratch), block, counted| {
                visit(counts, scratch, block, counted);
            },
        )?;
        add_up(threads, length, |(counts, _)| Ok(counts))
    }

    /// [`View::scan`] on the bits `within` a range, with the positions that are in the audience.
    pub fn scan<A: Send>(
        &self,
        view: &View,
        mut inputs: Vec<Expr>,
        within: Option<RangeInclusive<u64>>,
        init: impl Fn() -> A + Sync,
        visit: impl Fn(&mut A, &Block, &[u64]) + Sync,
    ) -> Result<Vec<A>> {
        let own = inputs.len();
        let (chosen, are_counted) = self.audience.as_one().unzip();
        inputs.extend(chosen);
        if let Some(range) = within {
            let cut = |input: Expr| input & Expr::range(range.clone());
            inputs = inputs.into_iter().map(cut).collect();
        }
        let init = || (init(), Vec::new());
        let threads = view.scan(&inputs, init, |(state, mask), block| {
            if view.check_cancelled().is_err() {
                return;
            }
            mask.clear();
            let counted = match (&self.members, are_counted) {
                (Some(members), _) => members.mask(block, own, mask),
                (None, None) => &EVERYONE[..block.words()],
                (None, Some(true)) if block.is_empty(own) => return,
                (None, Some(true)) => block.input(own),
                (None, Some(false)) => {
                    mask.extend(block.input(own).iter().map(|word| !word));
                    mask
                }
            };
            visit(state, block, counted);
        })?;
        view.check_cancelled()?;
        Ok(threads.into_iter().map(|(state, _)| state).collect())
    }
}

impl Members {
    /// Of the positions that any of the block's `inputs` holds, those that count.
    fn mask<'a>(&self, block: &Block, inputs: usize, mask: &'a mut Vec<u64>) -> &'a [u64] {
        mask.resize(block.words(), 0);
        (0..inputs).for_each(|input| unite(mask, block.input(input)));
        for (index, word) in mask.iter_mut().enumerate() {
            for bit in positions(&[*word]) {
                if self.bits.contains(block.offset(index * 64 + bit)) != self.are_counted {
                    *word &= !(1 << bit);
                }
            }
        }
        mask
    }
}

/// Adds `others` to `users`.
pub(super) fn unite(users: &mut [u64], others: &[u64]) {
    users.iter_mut().zip(others).for_each(|(a, b)| *a |= b);
}

/// The positions of the set bits, in order.
pub(super) fn positions(words: &[u64]) -> impl Iterator<Item = usize> {
    words.iter().enumerate().flat_map(|(index, &word)| {
        let rests = std::iter::successors(Some(word), |rest| Some(rest & rest.wrapping_sub(1)));
        let rests = rests.take_while(|rest| *rest != 0);
        rests.map(move |rest| index * 64 + rest.trailing_zeros() as usize)
    })
}
