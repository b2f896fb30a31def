//! Inputs of a query that a program computes, such as the users whose rows pass a filter.
//!
//! Such an input is an entry that no key names. Its chunks stay in memory while there is room. Any
//! other slot holds only a recipe, and its chunk is computed again whenever a query loads it.

use std::fmt;
use std::ops::RangeInclusive;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::expr::Kind;
use crate::base::threads;
use crate::bitmap::chunk::{Builder, Chunk, Piece};
use crate::bitmap::entry::{Base, Entry, Recipe, Slot};
use crate::bitmap::page::{first_offset, last_offset, page_of};
use crate::bitmap::values::ValueChunk;
use crate::catalog::Loan;
use crate::{Error, Expr, Key, KeyKind, PerUser, Result, Values, View};

/// Computed chunks stay in memory while they take less than this fraction of the budget.
const KEPT_SHARE: u64 = 4;

/// The bytes of the computed chunks that this process holds.
static KEPT_BYTES: AtomicU64 = AtomicU64::new(0);

/// Appends a span's offsets, and for values a value for each.
type Compute =
    dyn Fn(RangeInclusive<u64>, &mut Vec<u64>, &mut Vec<i64>) -> Result<()> + Send + Sync;

/// A leaf of an expression. It never changes, so a panic cannot leave it broken.
#[derive(Clone)]
pub struct Computed(Arc<AssertUnwindSafe<Held>>);

struct Held {
    entry: Arc<Entry>,
    _memory: MemoryLoan,
}

/// Memory that counts against the budget until this is dropped. See [`View::borrow_memory`].
pub struct MemoryLoan {
    _kept: Kept,
    _loan: Loan,
}

/// One input's part of [`KEPT_BYTES`].
#[derive(Default)]
struct Kept(AtomicU64);

impl Kept {
    /// Takes `bytes` more, unless all inputs would then hold over `limit`.
    fn grow(&self, bytes: u64, limit: u64) -> bool {
        let grown = |all: u64| all.checked_add(bytes).filter(|all| *all <= limit);
        let has_room = KEPT_BYTES.try_update(Relaxed, Relaxed, grown).is_ok();
        self.0.fetch_add(if has_room { bytes } else { 0 }, Relaxed);
        has_room
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        KEPT_BYTES.fetch_sub(*self.0.get_mut(), Relaxed);
    }
}

impl Computed {
    pub fn entry(&self) -> &Arc<Entry> {
        &self.0.entry
    }
}

impl PartialEq for Computed {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Computed {}

impl fmt::Debug for Computed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} offsets", self.entry().count())
    }
}

impl View {
    /// Offsets that a program works out, as an input of any query. They count as declared `per_user`.
    ///
    /// The `spans` ascend, do not overlap, and are whole pages of 65,536 offsets. `compute` is called
    /// for each now, on the view's threads, and appends the span's offsets in ascending order, each
    /// once. Results stay in memory while all that are alive fit in a quarter of the budget. For the
    /// rest, queries call `compute` again, with a span or some whole pages of one, and it has to
    /// give the same answer.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// db.set_many("seen", &[10, 11, 2000])?;
    /// let view = db.snapshot()?;
    /// let even = view.computed_offsets(None, &[0..=65_535], |span, offsets| {
    ///     offsets.extend(span.step_by(2));
    ///     Ok(())
    /// })?;
    /// assert_eq!(view.count(even & "seen")?, 2);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn computed_offsets(
        &self,
        per_user: Option<PerUser>,
        spans: &[RangeInclusive<u64>],
        compute: impl Fn(RangeInclusive<u64>, &mut Vec<u64>) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Expr> {
        let compute: Arc<Compute> = Arc::new(move |span, offsets, _| compute(span, offsets));
        self.computed(KeyKind::Bitmap, per_user, spans, &compute)
    }

    /// Like [`computed_offsets`](Self::computed_offsets), with a value for each offset.
    pub fn computed_values(
        &self,
        per_user: Option<PerUser>,
        spans: &[RangeInclusive<u64>],
        compute: impl Fn(RangeInclusive<u64>, &mut Vec<u64>, &mut Vec<i64>) -> Result<()>
        + Send
        + Sync
        + 'static,
    ) -> Result<Values> {
        let compute: Arc<Compute> = Arc::new(compute);
        let leaf = self.computed(KeyKind::Values, per_user, spans, &compute)?;
        Ok(Values::of(Expr::any([leaf])))
    }

    /// Runs `work` on each task, on the view's threads, and returns the results in order.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// db.set("tue", 7)?;
    /// let view = db.snapshot()?;
    /// assert_eq!(view.map_in_parallel(&["mon", "tue"], |day| view.count(*day))?, [0, 1]);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn map_in_parallel<T: Sync, R: Send>(
        &self,
        tasks: &[T],
        work: impl Fn(&T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        threads::map(tasks, threads::allowed(self.threads), |task| {
            self.check_cancelled().and_then(|()| work(task))
        })
    }

    /// Takes memory out of the budget for what a program keeps between queries. It gives `None` if
    /// that would leave computed inputs too little of their quarter.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// let view = db.snapshot()?;
    /// assert!(view.borrow_memory(1 << 20).is_some() && view.borrow_memory(1 << 50).is_none());
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn borrow_memory(&self, bytes: u64) -> Option<MemoryLoan> {
        let (cache, kept) = (&self.state.settled.checkpoint.cache, Kept::default());
        let has_room = kept.grow(bytes, self.most_kept() / 4 * 3);
        has_room.then(|| MemoryLoan {
            _loan: cache.lend(bytes),
            _kept: kept,
        })
    }

    fn most_kept(&self) -> u64 {
        let cache = &self.state.settled.checkpoint.cache;
        self.budget.unwrap_or(cache.budget()) / KEPT_SHARE
    }

    fn computed(
        &self,
        kind: KeyKind,
        per_user: Option<PerUser>,
        spans: &[RangeInclusive<u64>],
        compute: &Arc<Compute>,
    ) -> Result<Expr> {
        check_spans(spans)?;
        let (cache, kept) = (&self.state.settled.checkpoint.cache, Kept::default());
        let limit = self.most_kept();
        let computed = self.map_in_parallel(spans, |span| {
            let (offsets, values) = run(kind, &**compute, span)?;
            let slots = cut(kind, &offsets, &values).into_iter().map(|chunk| {
                let mut slot = Slot::from(chunk);
                if !kept.grow(slot.bytes.into(), limit) {
                    slot.base = Base::Computed(recipe(kind, compute.clone(), &slot));
                }
                slot
            });
            Ok((slots.collect::<Vec<_>>(), offsets.last().copied()))
        })?;
        let mut entry = Entry::new(Key::new(""));
        (entry.kind, entry.per_user) = (kind, per_user);
        for (slots, last) in computed {
            entry.append(slots);
            last.into_iter().for_each(|last| entry.lengthen_for(last));
        }
        let held = Held {
            _memory: MemoryLoan {
                _loan: cache.lend(entry.unwritten()),
                _kept: kept,
            },
            entry: Arc::new(entry),
        };
        let computed = Computed(Arc::new(AssertUnwindSafe(held)));
        Ok(Expr::leaf(Kind::Computed(computed)))
    }
}

fn check_spans(spans: &[RangeInclusive<u64>]) -> Result<()> {
    let is_whole = |span: &RangeInclusive<u64>| {
        let pages = first_offset(page_of(*span.start()))..=last_offset(page_of(*span.end()));
        !span.is_empty() && *span == pages
    };
    if spans.iter().all(is_whole) && spans.is_sorted_by(|a, b| a.end() < b.start()) {
        return Ok(());
    }
    Err(Error::invalid(
        "the spans of a computed input must ascend, and be whole pages of 65,536 offsets",
    ))
}

/// Calls the program's function, and checks its answer.
fn run(
    kind: KeyKind,
    compute: &Compute,
    span: &RangeInclusive<u64>,
) -> Result<(Vec<u64>, Vec<i64>)> {
    let (mut offsets, mut values) = (Vec::new(), Vec::new());
    compute(span.clone(), &mut offsets, &mut values)?;
    let mut ends = offsets.first().into_iter().chain(offsets.last());
    if !ends.all(|end| span.contains(end)) || !offsets.is_sorted_by(|a, b| a < b) {
        return Err(Error::invalid(
            "computed offsets must ascend, and lie within their span",
        ));
    }
    if kind == KeyKind::Values && values.len() != offsets.len() {
        return Err(Error::invalid("each computed offset must have one value"));
    }
    Ok((offsets, values))
}

fn cut(kind: KeyKind, offsets: &[u64], values: &[i64]) -> Vec<Chunk> {
    if kind == KeyKind::Values {
        let parts = ValueChunk::parts(offsets, values);
        return parts.map(|part| ValueChunk::of(part.0, part.1)).collect();
    }
    let mut builder = Builder::default();
    builder.push(Piece::List(offsets));
    builder.finish()
}

/// A way to get the chunk of `slot` again.
fn recipe(kind: KeyKind, compute: Arc<Compute>, slot: &Slot) -> Recipe {
    let (span, count) = (
        first_offset(slot.first)..=last_offset(slot.last),
        slot.count,
    );
    Recipe::new(move || {
        let (offsets, values) = run(kind, &*compute, &span)?;
        if offsets.len() as u64 != count {
            return Err(Error::invalid(
                "a computed input gave other offsets when it was asked again",
            ));
        }
        Ok(match kind {
            KeyKind::Values => ValueChunk::of(&offsets, &values),
            _ => Chunk::of_offsets(&offsets),
        })
    })
}
