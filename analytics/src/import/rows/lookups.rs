//! Finds the bitmaps that a row goes into. Each worker remembers them, to stay off the shared table.

use super::{Context, Fault, Row, Rows};
use crate::calendar::Day;
use crate::id;
use crate::import::short::Short;
use crate::import::targets::{Event, Target};
use crate::store::keys;
use crate::time::Clock;

/// An event's number and two supported days, in 20 bits each.
#[inline]
pub(super) fn day_key(event: u32, days: [Day; 2]) -> u64 {
    let [a, b] = days.map(|day| (day.0 & 0xf_ffff) as u64);
    u64::from(event) << 40 | a << 20 | b
}

impl Rows<'_> {
    #[inline(never)]
    pub(super) fn event(&mut self, row: &impl Row, short: Option<Short>) -> Result<Event, Fault> {
        let Context {
            columns,
            import,
            tally,
            ..
        } = self.context;
        let cell = columns.event.map_or(&[][..], |column| row.cell(column));
        if let Some(&event) = self.events.get(cell) {
            return Ok(event);
        }
        let name = import.as_event.as_ref().map_or(cell, String::as_bytes);
        let column = columns.event.unwrap_or_default();
        let name = id::name(id::trim(name)).map_err(|reason| Fault::Cell(column, reason))?;
        let event = tally.targets.event(name).map_err(Fault::Excess)?;
        match short {
            Some(short) => self.short_events.insert(short, event),
            None => self.events.insert(cell.into(), event),
        };
        Ok(event)
    }

    #[cold]
    pub(super) fn new_day(&mut self, event: u32, days: [Day; 2]) -> Result<u32, Fault> {
        let target = self.context.tally.targets.number(Target::Day(event, days));
        let target = target.map_err(Fault::Excess)?;
        self.days.insert(day_key(event, days), target);
        Ok(target)
    }

    #[inline(never)]
    pub(super) fn push_extras(
        &mut self,
        row: &impl Row,
        event: Event,
        dates: [Day; 2],
        clock: Clock,
    ) -> Result<(), Fault> {
        let Context {
            columns,
            import,
            settings,
            tally,
            ..
        } = self.context;
        let number = |target| tally.targets.number(target).map_err(Fault::Excess);

        let start = |date| {
            let width = event.bucket_width?;
            Some(
                settings
                    .zone
                    .bucket(settings.zone.second(date, clock)?, width),
            )
        };
        if let [Some(a), Some(b)] = dates.map(start) {
            let target = match self.buckets.get(&(event.number, [a, b])) {
                Some(&target) => target,
                None => number(Target::Bucket(event.number, [a, b]))?,
            };
            self.buckets.insert((event.number, [a, b]), target);
            self.coded.targets.push(target);
        }

        let segments = columns.segments.iter().zip(&import.segments);
        for ((&column, name), known) in segments.zip(&mut self.segments) {
            let value = id::trim(row.cell(column));
            let target = match known.get(value) {
                Some(&target) => target,
                None if value.is_empty() => continue,
                None => {
                    let text = id::name(value).map_err(|reason| Fault::Cell(column, reason))?;
                    let target = number(Target::Segment(keys::segment(name, text)))?;
                    known.insert(value.into(), target);
                    target
                }
            };
            self.coded.targets.push(target);
        }
        Ok(())
    }
}
