//! Listing the stretches of set bits, and those of clear ones.

use std::collections::VecDeque;
use std::ops::{RangeBounds, RangeInclusive};

use crate::base::bounds;
use crate::bitmap::chunk::{Chunk, Piece};
use crate::bitmap::page::first_offset;
use crate::query::{Direction, ResultSlots};
use crate::{Expr, Result, View};

/// Stretches of offsets, ascending, computed as they are asked for. It ends after an error. See
/// [`View::runs`].
pub struct Runs {
    _keeps_open: View,
    slots: Option<ResultSlots>,
    /// The first and last offset of what has not been listed yet.
    rest: Option<(u64, u64)>,
    /// Runs of set bits. The last may go on in the next chunk.
    ready: VecDeque<(u64, u64)>,
    lists_gaps: bool,
}

impl View {
    /// Each stretch of consecutive offsets that `expr` has within a range.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// db.set_many("door open", &[3, 4, 5, 9])?;
    /// let view = db.snapshot()?;
    /// assert_eq!(view.runs("door open", ..)?.collect::<Result<Vec<_>, _>>()?, [3..=5, 9..=9]);
    /// assert_eq!(view.gaps("door open", 4..12)?.collect::<Result<Vec<_>, _>>()?, [6..=8, 10..=11]);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn runs(&self, expr: impl Into<Expr>, range: impl RangeBounds<u64>) -> Result<Runs> {
        let rest = bounds(range);
        let slots = rest.map(|range| self.slots(expr.into(), range, Direction::Ascending));
        Ok(Runs {
            _keeps_open: self.duplicate(),
            slots: slots.transpose()?,
            rest,
            ready: VecDeque::new(),
            lists_gaps: false,
        })
    }

    /// Each stretch of consecutive offsets that `expr` lacks within a range. See [`runs`](Self::runs).
    pub fn gaps(&self, expr: impl Into<Expr>, range: impl RangeBounds<u64>) -> Result<Runs> {
        Ok(Runs {
            lists_gaps: true,
            ..self.runs(expr, range)?
        })
    }
}

impl Runs {
    fn advance(&mut self) -> Result<Option<RangeInclusive<u64>>> {
        while let Some((first, last)) = self.rest.take() {
            while self.ready.len() < 2
                && let Some(mut slots) = self.slots.take()
                && let Some(slot) = slots.next()?
            {
                self.add(&*slots.load(&slot)?, (first, last));
                self.slots = Some(slots);
            }
            let Some((start, end)) = self.ready.pop_front() else {
                return Ok(self.lists_gaps.then_some(first..=last));
            };
            self.rest = (end < last).then(|| (end + 1, last));
            match self.lists_gaps {
                false => return Ok(Some(start..=end)),
                true if start > first => return Ok(Some(first..=start - 1)),
                true => {}
            }
        }
        Ok(None)
    }

    /// Queues the runs of a chunk, as far as they lie from `first` to `last`.
    fn add(&mut self, chunk: &Chunk, (first, last): (u64, u64)) {
        let mut push = |start: u64, end: u64| {
            let (start, end) = (start.max(first), end.min(last));
            match self.ready.back_mut() {
                _ if start > end => {}
                Some((_, previous)) if *previous + 1 == start => *previous = end,
                _ => self.ready.push_back((start, end)),
            }
        };
        let mut runs = Vec::new();
        for index in chunk.pieces_within(first, last) {
            match chunk.piece(index) {
                Piece::List(list) => list.iter().for_each(|offset| push(*offset, *offset)),
                Piece::Page(number, page) => {
                    let offset = |suffix: u16| first_offset(number) | u64::from(suffix);
                    runs.clear();
                    page.append_runs(&mut runs);
                    (runs.iter()).for_each(|run| push(offset(run.first), offset(run.last)));
                }
            }
        }
    }
}

impl Iterator for Runs {
    type Item = Result<RangeInclusive<u64>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.advance().transpose()
    }
}
