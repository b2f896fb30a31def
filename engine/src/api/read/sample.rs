//! Choosing offsets by their rank: one, or a uniform sample of any size.

use fastrand::Rng;
use foldhash::{HashSet, HashSetExt};

use crate::base::error::check_limit;
use crate::bitmap::sorted;
use crate::query::Direction;
use crate::{Error, Expr, Result, View};

/// The most offsets that a sample returns as one vector, which then takes 1 GiB.
const MAX_RETURNED: u64 = 1 << 27;
/// Up to this many ranks are drawn in memory.
const MAX_HELD_RANKS: u64 = 1 << 20;
/// From this many ranks in one page on, listing the page is quicker than finding each.
const WORTH_LISTING: usize = 32;

impl View {
    /// The offset of `expr` that has `n` smaller ones.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// db.set_many("tue", &[2, 3, 4])?;
    /// assert_eq!(db.snapshot()?.select("tue", 0)?, Some(2));
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn select(&self, expr: impl Into<Expr>, n: u64) -> Result<Option<u64>> {
        let mut found = None;
        self.select_each(expr.into(), [n].into_iter(), |offsets| {
            found = offsets.first().copied();
            Ok::<_, Error>(())
        })?;
        Ok(found)
    }

    /// A uniform random choice of `n` offsets of `expr`, or all if it has fewer, ascending. The same
    /// seed gives the same choice. For over 2²⁷ offsets, use [`sample_each`](Self::sample_each).
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// db.set_many("mon", &[1, 2, 3])?;
    /// assert_eq!(db.snapshot()?.sample("mon", 2, 42)?.len(), 2);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn sample(&self, expr: impl Into<Expr>, n: usize, seed: u64) -> Result<Vec<u64>> {
        let (expr, mut sample) = (expr.into(), Vec::new());
        if n as u64 > MAX_RETURNED {
            let len = self.count(&expr)?.min(n as u64);
            check_limit("the size of a sample held in memory", len, MAX_RETURNED)?;
        }
        self.sample_each(expr, n as u64, seed, |offsets| {
            sample.extend_from_slice(offsets);
            Ok::<_, Error>(())
        })?;
        Ok(sample)
    }

    /// Shows `visit` the offsets that [`sample`](Self::sample) would return, some at a time. A
    /// sample of any size takes little memory.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// let mut drawn = 0;
    /// db.snapshot()?.sample_each(bitshelf::Expr::range(..1 << 30), 1000, 42, |offsets| {
    ///     drawn += offsets.len();
    ///     Ok::<_, bitshelf::Error>(())
    /// })?;
    /// assert_eq!(drawn, 1000);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn sample_each<E: From<Error>>(
        &self,
        expr: impl Into<Expr>,
        n: u64,
        seed: u64,
        visit: impl FnMut(&[u64]) -> Result<(), E>,
    ) -> Result<(), E> {
        let expr = expr.into();
        let (count, rng) = (self.count(&expr)?, Rng::with_seed(seed));
        if n >= count {
            self.select_each(expr, 0..count, visit)
        } else if n <= MAX_HELD_RANKS {
            self.select_each(expr, few_ranks(n, count, rng).into_iter(), visit)
        } else {
            let ranks = many_ranks(n, count, rng, || self.check_cancelled())?;
            self.select_each(expr, ranks, visit)
        }
    }

    /// Shows `visit` the offsets at some ascending ranks.
    fn select_each<E: From<Error>>(
        &self,
        expr: Expr,
        ranks: impl Iterator<Item = u64>,
        mut visit: impl FnMut(&[u64]) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut slots = self.slots(expr, (0, u64::MAX), Direction::Ascending)?;
        let (mut ranks, mut passed) = (ranks.peekable(), 0);
        let (mut chosen, mut listed) = (Vec::new(), Vec::new());
        while let Some(&next) = ranks.peek() {
            passed += slots.skip(next - passed);
            let Some(slot) = slots.next()? else { break };
            if next - passed >= slot.count {
                passed += slot.count;
                continue;
            }
            for (piece, count) in slots.load(&slot)?.pieces() {
                if ranks.peek().is_none_or(|rank| rank - passed >= count) {
                    passed += count;
                    continue;
                }
                chosen.clear();
                while let Some(rank) = ranks.next_if(|rank| rank - passed < count) {
                    chosen.push(rank - passed);
                }
                passed += count;
                if chosen.len() >= WORTH_LISTING.max(count as usize / 1024) {
                    listed.clear();
                    piece.append_between(0, u64::MAX, &mut listed);
                    chosen.iter_mut().for_each(|it| *it = listed[*it as usize]);
                } else {
                    chosen.retain_mut(|it| piece.select(*it).map(|at| *it = at).is_some());
                }
                self.check_cancelled()?;
                visit(&chosen)?;
                if ranks.peek().is_none() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}

/// `n` of the ranks below `count`, ascending. Floyd's method makes every choice as likely as any
/// other, in `n` draws.
fn few_ranks(n: u64, count: u64, mut rng: Rng) -> Vec<u64> {
    let mut ranks = HashSet::with_capacity(n as usize);
    for top in count - n..count {
        if !ranks.insert(rng.u64(..=top)) {
            ranks.insert(top);
        }
    }
    let mut ranks = Vec::from_iter(ranks);
    sorted::sort(&mut ranks);
    ranks
}

/// Like [`few_ranks`], without holding them.
///
/// Each rank becomes a candidate with a chance a little over `n / count`. A first pass counts the
/// candidates. A second draws the same ones again, and keeps exactly `n` of them at random.
fn many_ranks<C: Fn() -> Result<()>>(
    mut n: u64,
    count: u64,
    mut rng: Rng,
    check: C,
) -> Result<impl Iterator<Item = u64> + use<C>> {
    let chance = ((n as f64 + 4.0 * (n as f64).sqrt()) / count as f64).min(1.0);
    let candidates = move |mut rng: Rng| {
        let scale = (-chance).ln_1p().recip();
        let mut gap = move || ((1.0 - rng.f64()).ln() * scale) as u64;
        let ranks = std::iter::successors(Some(gap()), move |rank| (rank + 1).checked_add(gap()));
        ranks.take_while(move |rank| *rank < count)
    };
    loop {
        let draws = rng.fork();
        let mut left =
            candidates(draws.clone()).try_fold(0, |seen, _| check().map(|()| seen + 1))?;
        if left >= n {
            return Ok(candidates(draws).filter(move |_| {
                let is_kept = rng.u64(..left) < n;
                (left, n) = (left - 1, n - u64::from(is_kept));
                is_kept
            }));
        }
    }
}

#[test]
fn every_choice_of_ranks_is_as_likely() {
    const DRAWS: u64 = 60_000;
    let mut times = std::collections::HashMap::<Vec<u64>, u64>::new();
    for seed in 0..DRAWS {
        let ranks = many_ranks(2, 16, Rng::with_seed(seed), || Ok(())).unwrap();
        *times.entry(ranks.collect()).or_default() += 1;
    }
    // There are 120 pairs, so each is due 500 times, give or take 22.
    assert_eq!(times.len(), 120);
    assert!(
        times.values().all(|times| (400..600).contains(times)),
        "{times:?}"
    );
}
