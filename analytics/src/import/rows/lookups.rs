//! Finds the bitmaps that a row goes into. Each worker remembers them, to stay off the shared table.

use std::collections::hash_map::Entry;

use super::{Context, Fault, Row, Rows};
use crate::calendar::Day;
use crate::id;
use crate::import::short::Short;
use crate::import::targets::{Event, Target};
use crate::store::keys;
use crate::time::Clock;

const RECENT_DAYS: usize = 2048;

/// The targets of some pairs of an event's cell and a day, each in the one place that it can have.
/// Two lookups in hash maps, one after the other, would take as long as the rest of a row.
pub(super) struct RecentDays(Box<[(Short, [Day; 2], u32); RECENT_DAYS]>);

impl RecentDays {
    pub fn new() -> RecentDays {
        // No cell is as long as this one says it is.
        RecentDays(Box::new([(Short(u128::MAX), [Day(0); 2], 0); RECENT_DAYS]))
    }

    #[inline(always)]
    pub fn get(&self, event: Short, days: [Day; 2]) -> Option<u32> {
        let (held_event, held_days, target) = self.0[Self::place(event, days)];
        ((held_event == event) & (held_days == days)).then_some(target)
    }

    /// The days of one event take neighbouring places.
    #[inline(always)]
    fn place(Short(event): Short, days: [Day; 2]) -> usize {
        let mixed = (event as u64 ^ (event >> 64) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        ((mixed >> 53) as usize).wrapping_add(days[0].0 as usize) % RECENT_DAYS
    }
}

impl Rows<'_> {
    #[inline]
    fn event(&mut self, row: &impl Row, short: Option<Short>) -> Result<Event, Fault> {
        match short.and_then(|short| self.short_events.get(&short)) {
            Some(&event) => Ok(event),
            None => self.event_by_name(row, short),
        }
    }

    #[inline(never)]
    fn event_by_name(&mut self, row: &impl Row, short: Option<Short>) -> Result<Event, Fault> {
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

    #[inline(never)]
    pub(super) fn day(
        &mut self,
        row: &impl Row,
        short: Option<Short>,
        days: [Day; 2],
    ) -> Result<u32, Fault> {
        let event = self.event(row, short)?.number;
        let target = match self.days.entry((event, days)) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => {
                let target = self.context.tally.targets.number(Target::Day(event, days));
                *new.insert(target.map_err(Fault::Excess)?)
            }
        };
        if let Some(short) = short {
            self.recent_days.0[RecentDays::place(short, days)] = (short, days, target);
        }
        Ok(target)
    }

    #[inline(never)]
    pub(super) fn push_extras(
        &mut self,
        row: &impl Row,
        short: Option<Short>,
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
        let event = self.event(row, short)?;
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
