//! Runs a whole plan, cut into tasks for threads or to bound memory.

use smallvec::{SmallVec, smallvec};

use super::{Plan, Stop, Walker};
use crate::Result;
use crate::base::threads;
use crate::bitmap::Span;
use crate::bitmap::chunk::{Builder, Chunk};

const TASKS_PER_THREAD: usize = 24;
/// With fewer, one thread would often be left to finish alone.
const LEAST_TASKS_PER_THREAD: usize = 4;
/// Between tasks a thread lets others run, so this is about how long a query delays them.
pub const NANOS_PER_TASK: u64 = 50_000;

impl Plan {
    /// Shows `visit` every result in `span`, in no promised order, with one accumulator a thread.
    pub fn fold<A: Send>(
        &self,
        span: Span,
        init: impl Fn() -> A + Sync,
        visit: impl Fn(&mut A, Stop<'_>) + Sync,
    ) -> Result<SmallVec<[A; 1]>> {
        self.walk(span, init, |accumulator, walker| {
            while let Some(stop) = walker.next(self)? {
                visit(accumulator, stop);
            }
            Ok(())
        })
    }

    /// Gives `walk` a walker for each part of `span`, with one accumulator a thread.
    fn walk<A: Send>(
        &self,
        span: Span,
        init: impl Fn() -> A + Sync,
        walk: impl Fn(&mut A, &mut Walker) -> Result<()> + Sync,
    ) -> Result<SmallVec<[A; 1]>> {
        let nanos = self.nanos(span);
        let threads = threads::useful_for_query(self.threads, nanos).min(self.fit.threads);
        if threads == 1 {
            let mut accumulator = init();
            walk(&mut accumulator, &mut Walker::new(self, span))?;
            return Ok(smallvec![accumulator]);
        }
        let wanted = (nanos / NANOS_PER_TASK) as usize;
        let mut tasks = self.split(span, wanted, u64::MAX);
        // Sparse keys have so few chunks that tasks have to share them.
        let least = wanted.clamp(threads * LEAST_TASKS_PER_THREAD, threads * TASKS_PER_THREAD);
        if tasks.len() < least
            && let Some(Span { first, last }) = self.hull().and_then(|hull| hull.overlap(span))
        {
            let pages = (last - first) / least as u64 + 1;
            let even = (1..least as u64).map(|task| first + task * pages);
            let borders = tasks[1..].iter().map(|task| task.first);
            tasks = cut(span, borders.chain(even.filter(|it| *it <= last)).collect());
        }
        self.run(&tasks, init, walk)
    }

    /// How many offsets from `first` to `last` the first expression has. A short count uses
    /// `walker`, if there is one, and so finds the chunks that it holds.
    #[inline]
    pub fn count_between(&self, walker: Option<&mut Walker>, first: u64, last: u64) -> Result<u64> {
        if let Some(entry) = self.only_entry() {
            return entry.count_between(&self.settled, first, last);
        }
        if (first, last, walker.is_none()) == (0, u64::MAX, true)
            && let Some(count) = self.count_without_walking()?
        {
            return Ok(count);
        }
        let span = Span::of_offsets(first, last);
        if let Some(walker) = walker.filter(|_| self.useful_threads(span) == 1) {
            return walker.restart(span).count_between(self, first, last);
        }
        let counts = self.walk(span, u64::default, |count, walker| {
            walker
                .count_between(self, first, last)
                .map(|more| *count += more)
        })?;
        Ok(counts.into_iter().sum())
    }

    /// Hands `take` the first expression's result in `span`, in order, in batches that come from
    /// about `batch_bytes` of input.
    pub fn build(
        &self,
        span: Span,
        batch_bytes: u64,
        mut take: impl FnMut(Vec<Chunk>) -> Result<()>,
    ) -> Result<()> {
        let tasks = self.split(span, 0, batch_bytes / 4);
        let batches = self.input_bytes(span).div_ceil(batch_bytes).max(1) as usize;
        for batch in tasks.chunks(tasks.len().div_ceil(batches)) {
            let built = self.run(batch, Vec::new, |built, walker| {
                walker.build(self, None).map(|chunks| built.push(chunks))
            })?;
            let mut built: Vec<_> = built.into_iter().flatten().collect();
            built.sort_unstable_by_key(|chunks: &Vec<Chunk>| chunks.first().map(Chunk::span));
            take(Builder::join(built))?;
        }
        Ok(())
    }

    fn useful_threads(&self, span: Span) -> usize {
        threads::useful(self.threads, self.nanos(span)).min(self.fit.threads)
    }

    /// Cuts `span` at chunk borders into tasks of about equal input. There are about `wanted` of
    /// them, or more if each would otherwise read over `task_bytes`.
    fn split(&self, span: Span, wanted: usize, task_bytes: u64) -> Vec<Span> {
        let (threads, needed) = (
            self.useful_threads(span),
            self.input_bytes(span) / task_bytes.max(1),
        );
        if threads == 1 && needed == 0 {
            return vec![span];
        }
        let slots = self
            .leaves
            .iter()
            .flat_map(|leaf| &leaf.slots()[leaf.slots_within(span.first, span.last)]);
        let mut borders: Vec<_> = slots
            .map(|slot| slot.first)
            .filter(|page| *page > span.first)
            .collect();
        borders.sort_unstable();
        let wanted = wanted
            .max(threads * TASKS_PER_THREAD)
            .max(needed as usize + 1);
        let step = borders
            .len()
            .div_ceil(wanted)
            .max(self.leaves.len().clamp(1, 4));
        cut(span, borders.into_iter().skip(step).step_by(step).collect())
    }

    fn run<A: Send>(
        &self,
        tasks: &[Span],
        init: impl Fn() -> A + Sync,
        work: impl Fn(&mut A, &mut Walker) -> Result<()> + Sync,
    ) -> Result<SmallVec<[A; 1]>> {
        let threads = match tasks {
            [first, .., last] => self.useful_threads(first.hull(*last)),
            _ => 1,
        };
        let init = || (init(), Walker::new(self, Span::ALL));
        let done = threads::share_out(tasks, threads, init, |(accumulator, walker), task| {
            work(accumulator, walker.restart(*task))
        })?;
        Ok(done
            .into_iter()
            .map(|(accumulator, _)| accumulator)
            .collect())
    }
}

/// The parts of `span` between `borders`, which lie in it after its first page.
fn cut(span: Span, mut borders: Vec<u64>) -> Vec<Span> {
    borders.sort_unstable();
    borders.dedup();
    let firsts = [span.first].into_iter().chain(borders.iter().copied());
    let lasts = borders.iter().map(|border| border - 1).chain([span.last]);
    let parts = firsts.zip(lasts);
    parts.map(|(first, last)| Span { first, last }).collect()
}
