//! The disjoint groups of users over which a report adds up.
//!
//! Keys that are not sharded make one part. Once a report's frame is settled, every number in it is
//! the sum of the same number in each part.

use std::collections::{BTreeSet, HashMap};
use std::ops::{AddAssign, RangeInclusive};

use bitshelf::{Block, Expr, Values, View};
use roaring::RoaringTreemap;

use super::selection::{Events, Selection};
use super::{Reports, Shards};
use crate::store::rows::Who;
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
        let part = |shard: &Option<String>, audience| Part {
            shard: shard.clone(),
            audience,
        };
        let audience = self.audience_of(selections)?;
        let Some((chosen, are_counted)) = audience.as_one().filter(|_| is_sharded) else {
            return Ok(shards
                .into_iter()
                .map(|shard| part(shard, audience.clone()))
                .collect());
        };
        // The audience's keys number users as the application does, and each shard in its own way.
        let rule = self.shards.ok_or(Error::NoShardRule)?;
        let mut bits = split(self.view, chosen, rule)?;
        let narrowed = |shard: &Option<String>| {
            let number = rule.number(shard.as_deref().unwrap_or_default())?;
            let bits = Some(as_input(
                self.view,
                bits.remove(&number).unwrap_or_default(),
            )?);
            let (only, except) = if are_counted {
                (bits, None)
            } else {
                (None, bits)
            };
            Ok(part(shard, Audience { only, except }))
        };
        shards.into_iter().map(narrowed).collect()
    }

    /// The offset, as the application numbers its users, of a bit of a shard or of keys without one.
    pub(super) fn whole_offset(&self, shard: Option<&str>, bit: u64) -> Result<u64> {
        let Some(shard) = shard else { return Ok(bit) };
        let rule = self.shards.ok_or(Error::NoShardRule)?;
        rule.join(rule.number(shard)?, bit)
    }

    /// [`whole_offset`](Self::whole_offset) for a set of users.
    pub(super) fn whole_offsets(&self, shard: Option<&str>, bits: Expr) -> Result<Expr> {
        if shard.is_none() {
            return Ok(bits);
        }
        let offsets = self
            .view
            .iter(bits)?
            .map(|bit| self.whole_offset(shard, bit?));
        as_input(self.view, offsets.collect::<Result<_>>()?)
    }
}

fn as_input(view: &View, offsets: RoaringTreemap) -> Result<Expr> {
    const SPAN: u64 = 1 << 22;
    let mut starts = Vec::new();
    for start in offsets.iter().map(|offset| offset / SPAN * SPAN) {
        starts.extend((starts.last() != Some(&start)).then_some(start));
    }
    let spans = Vec::from_iter(starts.into_iter().map(|start| start..=start + (SPAN - 1)));
    Ok(view.computed_offsets(None, &spans, move |span, out| {
        let mut listed = offsets.iter();
        listed.advance_to(*span.start());
        out.extend(listed.take_while(|offset| offset <= span.end()));
        Ok(())
    })?)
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
pub(super) fn add_up<P, N: AddAssign + Clone + Default>(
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

    /// Those of `users` who are in the audience.
    pub fn narrow(&self, users: Expr) -> Expr {
        self.audience.narrow(users)
    }

    /// The values of those who are in the audience.
    pub fn narrow_values(&self, values: Values) -> Values {
        match (&self.audience.only, &self.audience.except) {
            (None, None) => values,
            (Some(only), None) => values.only(only),
            // As a mask on the values, a range may be of any size.
            _ => values.only(self.narrow(Expr::range(..))),
        }
    }

    /// Whose rows it counts without looking at their users. Guests are nobody, so only a choice of
    /// users that names those to leave out takes them.
    pub fn counts_all_of(&self) -> &'static [Who] {
        match (&self.audience.only, &self.audience.except) {
            (None, None) => &Who::BOTH,
            (None, Some(_)) => &[Who::Guests],
            (Some(_), _) => &[],
        }
    }

    /// How many of `users` are in the audience.
    pub fn count(&self, view: &View, users: Expr) -> Result<u64> {
        view.check_cancelled()?;
        Ok(view.count(self.narrow(users))?)
    }

    /// Whether a bit of `users` is set, and is in the audience.
    pub fn holds(&self, view: &View, users: Expr, bit: u64) -> Result<bool> {
        Ok(view.count_range(self.narrow(users), bit..=bit)? > 0)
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
            let counted = match are_counted {
                None => &EVERYONE[..block.words()],
                Some(true) if block.is_empty(own) => return,
                Some(true) => block.input(own),
                Some(false) => {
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
