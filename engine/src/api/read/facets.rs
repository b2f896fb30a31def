//! Counts how many offsets of one expression each of many keys has.
//!
//! The expression is evaluated into a [`Sieve`], and the keys go through it a batch at a time. So
//! memory holds one chunk for each thread, however many the keys are. An expression too large for one
//! sieve is evaluated again, a part at a time, for each batch.

use std::cmp::Reverse;
use std::sync::Arc;

use crate::base::threads;
use crate::bitmap::Span;
use crate::bitmap::chunk::Piece;
use crate::bitmap::entry::Entry;
use crate::bitmap::page::{Change, PAGE_WORDS, Page, PageBuf, Words, first_offset, page_of};
use crate::catalog::Settled;
use crate::query::{Direction, Plan, ResultSlots};
use crate::{Expr, Key, KeyKind, Result, Space, View};

const KEYS_PER_BATCH: usize = 1024;
const TASKS_PER_THREAD: usize = 16;
/// A page of the sieve with fewer offsets is looked for in each key, and one with more is a bitset in
/// which each key's offsets are looked for.
const FEWEST_IN_BITSET: u64 = 32;
/// A sieve takes a quarter of the cache budget, within these bounds.
const SIEVE_BYTES: (u64, u64) = (256 << 10, 16 << 20);

impl View {
    /// How many offsets of `expr` each bitmap that matches `pattern` has: the `limit` largest counts,
    /// largest first and without zeros. Equal counts go by key. Any number of keys can match.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// db.set_many("tag:beach", &[1, 2, 3])?;
    /// db.set_many("tag:dog", &[3, 4])?;
    /// db.set_many("tag:snow", &[5])?;
    /// let counts = db.snapshot()?.facets("tag:beach", bitshelf::Space::MAIN, "tag:*", 10)?;
    /// assert_eq!(counts, [("tag:beach".into(), 3), ("tag:dog".into(), 1)]);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn facets(
        &self,
        expr: impl Into<Expr>,
        space: Space,
        pattern: impl AsRef<[u8]>,
        limit: usize,
    ) -> Result<Vec<(Key, u64)>> {
        let expr = expr.into();
        let (mut keys, mut facets) = (self.keys(space, pattern), Vec::new());
        let mut parts = self.slots(expr.clone(), (0, u64::MAX), Direction::Ascending)?;
        let (mut sieve, mut has_more) = Sieve::take(self, &mut parts)?;
        let (is_whole, mut is_checked) = (!has_more, [false; 2]);
        for batch_number in 0.. {
            let mut batch = Vec::new();
            while batch.len() < KEYS_PER_BATCH
                && let Some(entry) = keys.next_entry()?
            {
                if entry.kind != KeyKind::Bitmap || entry.count() == 0 {
                    continue;
                }
                // Planning refuses a mix of ids and raw offsets, and one key of each sort shows that.
                if !std::mem::replace(&mut is_checked[usize::from(entry.is_mapped())], true) {
                    Plan::within(self, &[expr.clone(), Expr::key(&entry.key)], (0, 0))?;
                }
                batch.push(entry);
            }
            if batch.is_empty() {
                break;
            }
            if batch_number > 0 && !is_whole {
                parts = self.slots(expr.clone(), (0, u64::MAX), Direction::Ascending)?;
                (sieve, has_more) = Sieve::take(self, &mut parts)?;
            }
            let mut counts = sieve.count_each(self, &batch)?;
            while has_more {
                (sieve, has_more) = Sieve::take(self, &mut parts)?;
                let more = sieve.count_each(self, &batch)?;
                (counts.iter_mut().zip(more)).for_each(|(count, more)| *count += more);
            }
            let counted = batch.iter().zip(counts).filter(|(_, count)| *count > 0);
            facets.extend(counted.map(|(entry, count)| (entry.key.clone(), count)));
            if facets.len() / 2 > limit {
                keep_largest(&mut facets, limit);
            }
        }
        keep_largest(&mut facets, limit);
        Ok(facets)
    }
}

/// The sort is stable, and keys were added in their order.
fn keep_largest(facets: &mut Vec<(Key, u64)>, limit: usize) {
    facets.sort_by_key(|(_, count)| Reverse(*count));
    facets.truncate(limit);
}

/// Some consecutive pages of an expression's result, in the forms that are quickest to look into.
#[derive(Default)]
struct Sieve {
    /// Ascending, and never overlapping.
    stretches: Vec<(Span, Stretch)>,
    bytes: u64,
}

enum Stretch {
    Full,
    /// One page, at its full length.
    Bitset(Words),
    List(Vec<u64>),
}

impl Sieve {
    /// Takes chunks until the sieve is full, and says whether there may be more.
    fn take(view: &View, parts: &mut ResultSlots) -> Result<(Self, bool)> {
        let budget = view.state.settled.checkpoint.cache.budget();
        let room = (budget / 4).clamp(SIEVE_BYTES.0, SIEVE_BYTES.1);
        let mut sieve = Self::default();
        while sieve.bytes < room {
            let Some(slot) = parts.next()? else {
                return Ok((sieve, false));
            };
            // A chunk of a thousand sparse pages would take 8 MiB as bitsets.
            for (piece, count) in parts.load(&slot)?.pieces() {
                sieve.push(piece, count, sieve.bytes < room);
            }
        }
        Ok((sieve, true))
    }

    fn push(&mut self, piece: Piece<'_>, count: u64, has_room: bool) {
        let (Some(first), Some(last)) = (piece.first_from(0), piece.last()) else {
            return;
        };
        let span = Span::of_offsets(first, last);
        let fewest = if has_room {
            FEWEST_IN_BITSET
        } else {
            PAGE_WORDS as u64
        };
        match (piece, self.stretches.last_mut()) {
            (Piece::Page(..), previous) if count == 64 * PAGE_WORDS as u64 => match previous {
                Some((own, Stretch::Full)) if own.last + 1 == span.first => own.last = span.last,
                _ => self.stretches.push((span, Stretch::Full)),
            },
            (Piece::Page(_, page), _) if count >= fewest => {
                let mut words = Words::default();
                page.paint(words.reset(PAGE_WORDS, 0), Change::Set);
                self.stretches.push((span, Stretch::Bitset(words)));
                self.bytes += 8 * PAGE_WORDS as u64;
            }
            (_, Some((own, Stretch::List(list)))) => {
                piece.append_between(first, last, list);
                (own.last, self.bytes) = (span.last, self.bytes + 8 * count);
            }
            _ => {
                let mut list = Vec::new();
                piece.append_between(first, last, &mut list);
                self.stretches.push((span, Stretch::List(list)));
                self.bytes += 8 * count;
            }
        }
    }

    fn count_each(&self, view: &View, entries: &[Arc<Entry>]) -> Result<Vec<u64>> {
        let nanos = entries.iter().map(|entry| 100 + entry.bytes() / 8).sum();
        let threads = threads::useful(view.threads, nanos);
        let per_task = entries.len().div_ceil(threads * TASKS_PER_THREAD);
        let tasks = Vec::from_iter(entries.chunks(per_task));
        let counts = threads::map(&tasks, threads, |entries| {
            view.check_cancelled()?;
            let mut buf = PageBuf::default();
            let count = |entry: &Arc<Entry>| self.count(entry, &view.state.settled, &mut buf);
            entries.iter().map(count).collect::<Result<Vec<_>>>()
        })?;
        Ok(counts.concat())
    }

    fn count(&self, entry: &Entry, settled: &Settled, buf: &mut PageBuf) -> Result<u64> {
        let mut total = 0;
        for slot in entry.slots() {
            if (self.first_from_page(slot.first)).is_none_or(|(span, _)| span.first > slot.last) {
                continue;
            }
            let base = entry.base(settled, slot)?;
            for (piece, count) in base.pieces() {
                total += match piece {
                    Piece::Page(number, page) => self.count_page(number, page, count, buf),
                    Piece::List(list) => list.iter().filter(|it| self.holds(**it)).count() as u64,
                };
            }
            for flip in slot.flips().iter().filter(|flip| self.holds(**flip)) {
                total = if base.contains(*flip) {
                    total - 1
                } else {
                    total + 1
                };
            }
        }
        Ok(total)
    }

    /// The first stretch that ends at this page or later.
    fn first_from_page(&self, page: u64) -> Option<&(Span, Stretch)> {
        let earlier = self.stretches.partition_point(|(span, _)| span.last < page);
        self.stretches.get(earlier)
    }

    fn at_page(&self, page: u64) -> Option<&Stretch> {
        let (span, stretch) = self.first_from_page(page)?;
        (span.first <= page).then_some(stretch)
    }

    fn holds(&self, offset: u64) -> bool {
        self.at_page(page_of(offset))
            .is_some_and(|stretch| match stretch {
                Stretch::Full => true,
                Stretch::Bitset(words) => Page::Bits(words).contains(offset as u16),
                Stretch::List(list) => list.binary_search(&offset).is_ok(),
            })
    }

    fn count_page(&self, number: u64, page: Page<'_>, count: u64, buf: &mut PageBuf) -> u64 {
        match (self.at_page(number), page) {
            (None, _) => 0,
            (Some(Stretch::Full), _) => count,
            (Some(Stretch::Bitset(words)), Page::Array(suffixes)) => count_in(suffixes, words),
            (Some(Stretch::Bitset(words)), _) => buf.count_shared(page, Page::Bits(words)).into(),
            (Some(Stretch::List(list)), _) => {
                let later = &list[list.partition_point(|it| *it < first_offset(number))..];
                let own = later.iter().take_while(|it| page_of(**it) == number);
                own.filter(|it| page.contains(**it as u16)).count() as u64
            }
        }
    }
}

/// How many of `suffixes` a whole page's bitset has. Its fixed length spares each a bounds check.
fn count_in(suffixes: &[u16], words: &[u64]) -> u64 {
    // Testing half words takes a fifth less time.
    let halves: &[u32] = bytemuck::cast_slice(words);
    let Some(halves) = halves.first_chunk::<{ 2 * PAGE_WORDS }>() else {
        return 0;
    };
    let bit = |suffix: &u16| halves[usize::from(suffix / 32)] >> (suffix % 32) & 1;
    suffixes.iter().map(bit).sum::<u32>().into()
}
