//! New, returning, resurrected and dormant users.

use bitshelf::words;
use jiff::civil::Date;

use super::frame::{Frame, Lookback, Slot};
use super::part::{add_up, unite};
use super::{Reports, Users};
use crate::calendar::Span;
use crate::{Error, Result};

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
    /// Whether the period has ended within the days that were loaded. Until then the dormant may
    /// still come.
    pub complete: bool,
    /// The same as `complete`, since a lifecycle counts whole periods.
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
    /// The lifecycle of each period that the range touches. Periods count whole, with their days
    /// outside the range, and the first looks back at the one before it.
    pub fn lifecycle(&self, event: &str) -> Result<Vec<Lifecycle>> {
        let events = self.select(event)?;
        let frame = self.frame(&[&events], self.by, Lookback::OnePeriod)?;
        let slots = frame.slots();
        // Input 0 is everyone seen before the range, and input 1 the period before it.
        let earlier = [Span::before(frame.range.first), previous(&frame, &slots, 0)];
        let spans = || {
            earlier
                .into_iter()
                .chain(slots.iter().map(|slot| slot.days))
        };
        let periods = slots.len() + 1;

        let counts = add_up(self.parts(&[&events])?, periods * COUNTERS, |part| {
            let inputs = spans().map(|span| part.of(&events).users(span));
            let inputs = inputs.collect::<Result<_>>()?;
            part.tally(
                self.view,
                inputs,
                periods * COUNTERS,
                |counts, scratch: &mut Vec<u64>, block, counted| {
                    scratch.resize(2 * block.words(), 0);
                    let (seen, now) = scratch.split_at_mut(block.words());
                    seen.copy_from_slice(block.input(0));
                    for input in (1..=periods).filter(|&input| !block.is_empty(input)) {
                        for ((now, active), counted) in
                            now.iter_mut().zip(block.input(input)).zip(counted)
                        {
                            *now = active & counted;
                        }
                        let counts = &mut counts[(input - 1) * COUNTERS..][..COUNTERS];
                        words::intersections(&[now], &[now, seen, block.input(input - 1)], counts);
                        unite(seen, now);
                    }
                },
            )
        })?;
        let pairs = counts.as_chunks::<COUNTERS>().0.windows(2);
        let rows = slots.iter().zip(pairs).map(|(slot, pair)| {
            let ([before, ..], [active, known, returning]) = (pair[0], pair[1]);
            Lifecycle {
                period: slot.start.date(),
                new: active - known,
                returning,
                resurrected: known - returning,
                dormant: before - returning,
                complete: slot.complete,
                whole: slot.is_whole(),
            }
        });
        Ok(rows.collect())
    }

    /// The users at one stage in the period that holds `period`. The dormant of a period that is not
    /// complete are refused, since they may still come.
    pub fn lifecycle_users(&self, event: &str, period: Date, stage: Stage) -> Result<Users> {
        let selection = self.select(event)?;
        let frame = self.frame(&[&selection], self.by, Lookback::OnePeriod)?;
        let (index, slots) = frame.find(period)?;
        let slot = slots[index];
        if stage == Stage::Dormant && !slot.complete {
            return Err(Error::Invalid(format!(
                "the {} of {} is not complete, so its dormant users may still come; choose an earlier one",
                self.by.noun(),
                slot.start
            )));
        }
        self.users(&[&selection], |part| {
            let events = part.of(&selection);
            let now = events.users(slot.days)?;
            let previous = events.users(previous(&frame, &slots, index))?;
            Ok(match stage {
                Stage::New => events.first_timers(slot.days)?,
                Stage::Returning => now & previous,
                Stage::Resurrected => {
                    (now & events.users(Span::before(slot.days.first))?) - previous
                }
                Stage::Dormant => previous - now,
            })
        })
    }
}

fn previous(frame: &Frame, slots: &[Slot], index: usize) -> Span {
    match index {
        0 => frame.by.around(slots[0].start - 1, frame.range),
        _ => slots[index - 1].days,
    }
}
