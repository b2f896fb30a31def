//! Settles a report's range, the periods in it, and which of them are complete.

use jiff::civil::Date;

use super::selection::{Selection, check_compatible};
use super::{Outline, Reports};
use crate::calendar::{Day, Period, Span};
use crate::store::{History, keys};
use crate::{Error, Result};

/// What a report reads before the first day of its range.
#[derive(Clone, Copy)]
pub(super) enum Lookback {
    Days(i32),
    /// Who was ever seen.
    Everyone,
    /// Who was ever seen, and the period before the first. Such a report compares periods with each
    /// other, so its range is widened to whole ones.
    OnePeriod,
}

pub(super) struct Frame {
    pub range: Span,
    pub by: Period,
    /// Whether the range would start earlier if no days had been dropped.
    pub is_shortened: bool,
    /// Whether the range may leave out earlier days with data.
    cuts_start: bool,
    /// The last day of the range that has both ended and been loaded.
    settled: Day,
}

/// One period of a report.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    /// The calendar's first day of the period, which names it.
    pub start: Day,
    /// Its days inside the range.
    pub days: Span,
    /// Whether the range leaves out days at its start that may have data.
    pub is_cut: bool,
    /// Whether it is not cut, and has ended within the range and within the days that were loaded.
    pub complete: bool,
}

impl Slot {
    /// Whether it is complete, and does not start before the first day with data.
    pub fn is_whole(&self) -> bool {
        self.complete && self.start == self.days.first
    }
}

impl Frame {
    fn slot(&self, day: Day) -> Option<Slot> {
        let whole = self.by.around(day, self.range);
        let is_cut = self.cuts_start && whole.first < self.range.first;
        Some(Slot {
            start: whole.first,
            days: whole.overlap(self.range)?,
            complete: !is_cut && whole.last <= self.settled,
            is_cut,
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
    /// The frame of a report that groups the days of `events` by `by`.
    pub(super) fn frame(&self, events: &[&Selection], by: Period, back: Lookback) -> Result<Frame> {
        check_compatible(events)?;
        let histories = || events.iter().flat_map(|events| events.histories());
        let (from, to) = (supported(self.from)?, supported(self.to)?);
        let last = match to {
            Some(to) => to,
            None => self.default_end(histories(), from)?,
        };
        let oldest = histories().filter_map(|event| self.span_of(event));
        let oldest = oldest.map(|span| span.first);
        let oldest = oldest.min().unwrap_or(last).min(last);
        let mut first = from.unwrap_or(oldest);
        if first > last {
            let problem = format!("the range starts on {first}, after its end on {last}");
            return Err(Error::Invalid(problem));
        }
        for event in histories().filter(|_| from.is_none()) {
            first = first.max(first_answerable(event, last, by, back).unwrap_or(first));
            if first > last {
                return Err(event.dropped());
            }
        }
        let is_shortened = from.is_none() && first > oldest;
        if is_shortened {
            // The last dropped day may lie years before the first that is left.
            let left = histories().filter_map(|event| first_readable(event, first, by));
            let resumes = left
                .min()
                .filter(|day| *day <= last && day.0 - first.0 > 366);
            first = resumes.map_or(first, |day| by.around(day, Span::SUPPORTED).first);
        }
        let mut range = Span::new(first, last);
        if let Lookback::OnePeriod = back {
            let end = by.around(last, range).last;
            range = Span::new(
                by.around(first, range).first,
                end.min(last.max(self.settings().today)),
            );
        }
        Ok(Frame {
            settled: self.settled(events, range.last)?,
            cuts_start: from.is_some() || is_shortened,
            range,
            is_shortened,
            by,
        })
    }

    /// The range of a report that reads single days of `events`, if it starts later than their data
    /// because days were dropped.
    pub fn shortened_range(&self, events: &[impl AsRef<str>]) -> Result<Option<(Date, Date)>> {
        let events = events.iter().map(|event| self.select(event.as_ref()));
        let events = events.collect::<Result<Vec<_>>>()?;
        let frame = self.daily_frame(&Vec::from_iter(events.iter().map(AsRef::as_ref)))?;
        let Span { first, last } = frame.range;
        Ok(frame.is_shortened.then(|| (first.date(), last.date())))
    }

    /// These reports, ending with today unless another end was asked for.
    pub(crate) fn until_today(&self) -> Self {
        self.clone()
            .to(self.to.or(self.from.max(Some(self.today()))))
    }

    /// The range of a report that counts `events` over all of it.
    pub(super) fn whole_range(&self, events: &Selection) -> Result<Span> {
        Ok(self
            .frame(&[events], Period::Total, Lookback::Days(0))?
            .range)
    }

    /// The frame of a report that reads single days.
    pub(super) fn daily_frame(&self, events: &[&Selection]) -> Result<Frame> {
        self.frame(events, Period::Day, Lookback::Days(0))
    }

    /// The last day with data, leaving out those after today unless the range starts there.
    fn default_end<'h>(
        &self,
        events: impl Iterator<Item = &'h History> + Clone,
        from: Option<Day>,
    ) -> Result<Day> {
        let today = self.settings().today;
        let limit = match from {
            Some(from) if from > today => Span::SUPPORTED.last,
            _ => today,
        };
        let last = events
            .clone()
            .filter_map(|event| self.last_day(event, limit));
        if let Some(last) = last.max().max(from) {
            return Ok(last);
        }
        match events
            .into_iter()
            .find(|event| self.span_of(event).is_some())
        {
            None => Ok(today),
            Some(event) => Err(Error::Invalid(format!(
                "all days of {:?} lie after today, {today}; give the range's end to count them",
                event.event
            ))),
        }
    }

    /// The last day, up to `wanted`, that has both ended and been loaded.
    pub(super) fn settled(&self, events: &[&Selection], wanted: Day) -> Result<Day> {
        self.last_loaded(events, wanted.min(self.settings().today - 1))
    }

    /// The last day, up to `wanted`, that is not after all of the database's data. An event that was
    /// quiet while others went on has real zeros; days after all data are not known yet.
    pub(super) fn last_loaded(&self, events: &[&Selection], wanted: Day) -> Result<Day> {
        let today = self.settings().today;
        let histories = events.iter().flat_map(|events| events.histories());
        let mut loaded = histories
            .filter_map(|event| self.last_day(event, today))
            .max();
        if loaded < Some(wanted) {
            loaded = loaded.max(self.last_day_of_any_event()?);
        }
        Ok(wanted.min(loaded.unwrap_or(Span::SUPPORTED.first - 1)))
    }

    fn last_day_of_any_event(&self) -> Result<Option<Day>> {
        if let Some(known) = self.shared.last_day.get() {
            return Ok(*known);
        }
        let (today, mut last) = (self.settings().today, None);
        keys::for_each_day(self.view, |_, day| {
            last = last.max((day <= today).then_some(day));
        })?;
        for event in self.whole().into_iter().flat_map(Outline::events) {
            last = last.max(self.days_elsewhere(event).rfind(|day| *day <= today));
        }
        Ok(*self.shared.last_day.get_or_init(|| last))
    }

    /// From the event's first day with users to its last, dropped or not.
    pub(super) fn span_of(&self, event: &History) -> Option<Span> {
        let elsewhere = self.days_elsewhere(&event.event).map(Span::day);
        elsewhere.chain(event.span()).reduce(Span::hull)
    }

    /// The event's last day with users, dropped or not, up to `limit`.
    fn last_day(&self, event: &History, limit: Day) -> Option<Day> {
        let span = Span::before(limit + 1);
        let kept = event.kept_in(span).last().map(|day| day.day);
        let elsewhere = self.days_elsewhere(&event.event).rfind(|day| *day <= limit);
        kept.max(event.lost.last_in(span)).max(elsewhere)
    }
}

/// The first day on which a report that ends on `last` can start, if days that it would need have
/// been dropped.
fn first_answerable(event: &History, last: Day, by: Period, back: Lookback) -> Option<Day> {
    let archive = &event.record.archive;
    let archived = match by {
        // A range that contains all the merged days can still be counted as a whole.
        Period::Total => None,
        Period::WEEK | Period::Month => archive.merged,
        _ => archive.span(),
    }?;
    let lost = event
        .lost
        .last_in(archived.overlap(Span::before(last + 1))?)?;
    // Days that were imported again can be read, but the archive still mixes their users with those
    // of earlier days.
    let unmixed = archived.last + 1;
    Some(match back {
        Lookback::Days(days) => lost + 1 + days,
        Lookback::Everyone => unmixed,
        Lookback::OnePeriod => {
            let cut = by.around(unmixed - 1, Span::SUPPORTED);
            by.around(cut.last + 1, Span::SUPPORTED).last + 1
        }
    })
}

/// The first day from `first` on for which a report by `by` has users.
fn first_readable(event: &History, first: Day, by: Period) -> Option<Day> {
    let rest = Span::new(first, Span::SUPPORTED.last);
    let totals = event.record.archive.totals.filter(|_| by != Period::Day);
    let totals = totals.and_then(|span| span.overlap(rest));
    let kept = event.kept_in(rest).first().map(|day| day.day);
    totals.map(|span| span.first).into_iter().chain(kept).min()
}

fn supported(date: Option<Date>) -> Result<Option<Day>> {
    match date {
        Some(date) if !Span::SUPPORTED.holds(date.into()) => Err(Error::Invalid(format!(
            "{date} is outside the years 1900 to 2199"
        ))),
        _ => Ok(date.map(Day::from)),
    }
}
