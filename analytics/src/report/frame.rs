//! Settles what a report reads: its events, its range and the periods in it.

use jiff::civil::Date;

use super::Reports;
use crate::calendar::{Day, Period, Span};
use crate::store::{History, keys};
use crate::{Error, Result};

/// What a report reads before the first day of its range, besides who was ever seen.
#[derive(Clone, Copy)]
pub(super) enum Lookback {
    Days(i32),
    OnePeriod,
}

pub(super) struct Frame {
    pub range: Span,
    pub by: Period,
    today: Day,
}

/// One period of a report.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    /// The calendar's first day of the period, which names it.
    pub start: Day,
    /// Its days inside the range.
    pub days: Span,
    /// Whether it has ended, and did so within the range.
    pub complete: bool,
}

impl Frame {
    fn slot(&self, day: Day) -> Option<Slot> {
        let whole = self.by.around(day, self.range);
        Some(Slot {
            start: whole.first,
            days: whole.overlap(self.range)?,
            complete: whole.last <= self.range.last && whole.last < self.today,
        })
    }

    pub fn slots(&self) -> Vec<Slot> {
        let next = |slot: &Slot| {
            let day = slot.days.last + 1;
            self.range.holds(day).then(|| self.slot(day))?
        };
        std::iter::successors(self.slot(self.range.first), next).collect()
    }

    /// The number of the period that holds `date`, with all periods.
    pub fn find(&self, date: Date) -> Result<(usize, Vec<Slot>)> {
        let (day, slots) = (Day::from(date), self.slots());
        match slots
            .iter()
            .position(|slot| slot.start <= day && day <= slot.days.last)
        {
            Some(index) => Ok((index, slots)),
            None => Err(Error::Invalid(format!(
                "{date} is outside the report, which runs from {} to {}",
                self.range.first, self.range.last
            ))),
        }
    }
}

impl Reports<'_> {
    /// The history of an event that has data.
    pub(super) fn history(&self, event: &str) -> Result<History> {
        let history = History::load(self.view, event)?;
        if history.span().is_none() {
            return Err(self.unknown(event)?);
        }
        let (mapped, raw): (Vec<_>, Vec<_>) = history.days.iter().partition(|d| d.info.uses_ids);
        if let (Some(mapped), Some(raw)) = (mapped.first(), raw.first()) {
            return Err(mixed(&mapped.key, &raw.key));
        }
        Ok(history)
    }

    fn unknown(&self, event: &str) -> Result<Error> {
        let wanted = event.to_lowercase();
        let scored = keys::events(self.view)?
            .into_iter()
            .filter(|name| name != event);
        let scored = scored.map(|name| (strsim::jaro_winkler(&wanted, &name.to_lowercase()), name));
        let nearest = scored.max_by(|a, b| a.0.total_cmp(&b.0));
        Ok(Error::UnknownEvent {
            name: event.to_owned(),
            nearest: nearest
                .filter(|(score, _)| *score > 0.75)
                .map(|(_, name)| name),
        })
    }

    /// The frame of a report that groups the days of `events` by `by`.
    pub(super) fn frame(&self, events: &[&History], by: Period, back: Lookback) -> Result<Frame> {
        let with_ids = |wanted| events.iter().find(|event| event.uses_ids() == wanted);
        if let (Some(mapped), Some(raw)) = (with_ids(true), with_ids(false)) {
            return Err(mixed(&mapped.event, &raw.event));
        }
        let spans = events.iter().filter_map(|event| event.span());
        let data = spans.reduce(Span::hull);
        let data = data.ok_or_else(|| Error::Invalid("a report needs an event".into()))?;
        let (from, to) = (supported(self.from)?, supported(self.to)?);
        let last = to.unwrap_or(from.map_or(data.last, |from| from.max(data.last)));
        let mut first = from.unwrap_or(data.first.min(last));
        if first > last {
            let problem = format!("the range starts on {first}, after its end on {last}");
            return Err(Error::Invalid(problem));
        }
        for event in events.iter().filter(|_| from.is_none()) {
            first = first.max(first_answerable(event, by, back).unwrap_or(first));
            if first > last {
                return Err(event.dropped());
            }
        }
        let (range, today) = (Span::new(first, last), self.settings.today);
        Ok(Frame { range, by, today })
    }

    /// The range of a report that reads single days.
    pub(super) fn daily_range(&self, events: &[&History]) -> Result<Span> {
        Ok(self.frame(events, Period::Day, Lookback::Days(0))?.range)
    }
}

/// The first day on which a report can start, if a keep policy has dropped days that it would need.
fn first_answerable(event: &History, by: Period, back: Lookback) -> Option<Day> {
    let archive = &event.record.archive;
    let lost = match by {
        Period::WEEK | Period::Month | Period::Total => archive.merged,
        _ => archive.span(),
    };
    // A range that contains all the merged days can still be counted as a whole.
    let kept = lost.filter(|_| by != Period::Total)?.last + 1;
    Some(match back {
        Lookback::Days(days) => kept + days,
        Lookback::OnePeriod => {
            let cut = by.around(kept - 1, Span::SUPPORTED);
            by.around(cut.last + 1, Span::SUPPORTED).last + 1
        }
    })
}

fn supported(date: Option<Date>) -> Result<Option<Day>> {
    match date {
        Some(date) if !Span::SUPPORTED.holds(date.into()) => Err(Error::Invalid(format!(
            "{date} is outside the years 1900 to 2199"
        ))),
        _ => Ok(date.map(Day::from)),
    }
}

fn mixed(mapped: &impl std::fmt::Display, raw: &impl std::fmt::Display) -> Error {
    Error::Mismatch(format!(
        "{mapped} holds mapped ids and {raw} raw offsets, so one report cannot count both"
    ))
}
