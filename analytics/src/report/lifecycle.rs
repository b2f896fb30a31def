//! New, returning, resurrected and dormant users.

use bitshelf::{Expr, words};
use jiff::civil::Date;

use super::frame::{Frame, Lookback, Slot};
use super::{Reports, Users, sum};
use crate::Result;
use crate::calendar::Span;
use crate::store::{History, keys};

/// How the users of one period relate to earlier ones.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let db = bitshelf::Db::open(dir.path())?;
/// db.set_many("login:2025-01-01", &[1, 2])?;
/// db.set_many("login:2025-01-02", &[2, 3])?;
/// let snapshot = db.snapshot()?;
/// let day = bitshelf_analytics::Reports::new(&snapshot)?.lifecycle("login")?[1];
/// assert_eq!((day.new, day.returning, day.resurrected, day.dormant), (1, 1, 0, 1));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Lifecycle {
    /// The period's first day in the calendar.
    pub period: Date,
    /// Active for the first time ever.
    pub new: u64,
    /// Active now and in the previous period.
    pub returning: u64,
    /// Active now and earlier, but not in the previous period.
    pub resurrected: u64,
    /// Active in the previous period but not now.
    pub dormant: u64,
    /// Whether the period is over and lies wholly inside the range.
    pub whole: bool,
}

/// One of the groups in a [`Lifecycle`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// [`Lifecycle::new`].
    New,
    /// [`Lifecycle::returning`].
    Returning,
    /// [`Lifecycle::resurrected`].
    Resurrected,
    /// [`Lifecycle::dormant`].
    Dormant,
}

/// The counters of one period in a scan: active, also active before, also in the previous period.
const COUNTERS: usize = 3;

impl Reports<'_> {
    /// The lifecycle of each period. The first looks back at the whole period before the range.
    pub fn lifecycle(&self, event: &str) -> Result<Vec<Lifecycle>> {
        let history = self.history(event)?;
        let frame = self.frame(&[&history], self.by, Lookback::OnePeriod)?;
        let slots = frame.slots();

        // Number 0 is the period before the range. Those without users stay out of the scan.
        let mut inputs = vec![history.users(Span::before(frame.range.first))?];
        let mut numbers = Vec::new();
        let spans = std::iter::once(previous(&frame, &slots, 0));
        for (number, span) in spans.chain(slots.iter().map(|slot| slot.days)).enumerate() {
            let cover = history.cover(span)?;
            if !cover.is_empty() {
                inputs.push(self.narrow(keys::union(cover)));
                numbers.push(number);
            }
        }

        let length = (slots.len() + 1) * COUNTERS;
        let init = || (vec![0; length], Vec::new());
        let threads = self.view.scan(&inputs, init, |(counts, seen), block| {
            seen.clear();
            seen.extend_from_slice(block.input(0));
            for (index, &number) in numbers.iter().enumerate() {
                if block.is_empty(index + 1) {
                    continue;
                }
                let now = block.input(index + 1);
                let follows = index > 0 && numbers[index - 1] + 1 == number;
                let others = [now, &seen[..], block.input(index)];
                let others = &others[..if follows { 3 } else { 2 }];
                let counts = &mut counts[number * COUNTERS..][..others.len()];
                words::intersections(&[now], others, counts);
                seen.iter_mut()
                    .zip(now)
                    .for_each(|(seen, now)| *seen |= now);
            }
        })?;

        let counts = sum(threads.into_iter().map(|(counts, _)| counts), length);
        let pairs = counts.as_chunks::<COUNTERS>().0.windows(2);
        let rows = slots.iter().zip(pairs).map(|(slot, pair)| {
            let ([before, ..], [active, known, returning]) = (pair[0], pair[1]);
            Lifecycle {
                period: slot.start.date(),
                new: active - known,
                returning,
                resurrected: known - returning,
                dormant: before - returning,
                whole: slot.complete && slot.start == slot.days.first,
            }
        });
        Ok(rows.collect())
    }

    /// The users at one stage in the period that holds `period`.
    pub fn lifecycle_users(&self, event: &str, period: Date, stage: Stage) -> Result<Users> {
        let history = self.history(event)?;
        let frame = self.frame(&[&history], self.by, Lookback::OnePeriod)?;
        let (index, slots) = frame.find(period)?;
        let now = history.users(slots[index].days)?;
        let previous = history.users(previous(&frame, &slots, index))?;
        let users = match stage {
            Stage::New => first_timers(&history, slots[index].days)?,
            Stage::Returning => now & previous,
            Stage::Resurrected => {
                (now & history.users(Span::before(slots[index].days.first))?) - previous
            }
            Stage::Dormant => previous - now,
        };
        Ok(self.users(&history, users))
    }
}

/// Those whose first event ever fell in `days`.
pub(super) fn first_timers(history: &History, days: Span) -> Result<Expr> {
    Ok(history.users(days)? - history.users(Span::before(days.first))?)
}

fn previous(frame: &Frame, slots: &[Slot], index: usize) -> Span {
    match index {
        0 => frame.by.around(slots[0].start - 1, frame.range),
        _ => slots[index - 1].days,
    }
}
