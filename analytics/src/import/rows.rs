//! Turns the cells of rows into a batch of numbers. Each worker thread has one [`Rows`].

use foldhash::HashMap;

use super::Import;
use super::columns::Columns;

use super::order::{self, Evidence};
use super::short::Short;
use super::tally::{Coded, Tally};
use super::targets::{Event, NO_TARGET, Target};
use crate::calendar::Day;
use crate::error::excerpt;
use crate::id::{self, Reason};
use crate::store::{Settings, keys};
use crate::time::{self, Clock, Written};
use crate::{BadRow, DateOrder, IdMode};

/// The most bad rows that are kept as examples.
pub(super) const EXAMPLES: usize = 10;

/// What the writer needs to know of one chunk.
#[derive(Default)]
pub(super) struct Batch {
    pub rows: u64,
    /// The rows whose users have no known offset yet.
    pub unknown: Coded,
    /// Bit `1 << form` for each form of date.
    pub forms: u16,
    pub evidence: Evidence,
    pub skipped: u64,
    pub bad_rows: Vec<BadRow>,
    /// A limit that the rows passed, which no skipping mends.
    pub excess: Option<Reason>,
}

/// One row, as its format found it.
pub(super) trait Row {
    fn cell(&self, column: usize) -> &[u8];

    /// The cell as one integer, if it is short. Where that is awkward, `None` will do too.
    fn short(&self, column: usize) -> Option<Short> {
        Short::new(self.cell(column))
    }

    /// Called only for messages.
    fn line(&self) -> u64;

    /// The time, in formats that store it as other than text.
    fn typed_time(&self) -> Option<Written> {
        None
    }
}

/// Why a row cannot be used.
pub(super) enum Fault {
    Cell(usize, Reason),
    Excess(Reason),
}

/// What all workers on one input share.
#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub file: &'a str,
    pub import: &'a Import,
    pub settings: &'a Settings,
    pub tally: &'a Tally,
    pub columns: &'a Columns,
}

pub(super) struct Rows<'a> {
    context: Context<'a>,
    batch: Batch,
    coded: Coded,
    short_events: HashMap<Short, Event>,
    events: HashMap<Box<[u8]>, Event>,
    /// By [`day_key`].
    days: HashMap<u64, u32>,
    buckets: HashMap<(u32, [i64; 2]), u32>,
    segments: Vec<HashMap<Box<[u8]>, u32>>,
}

/// An event's number and two supported days, in 20 bits each.
#[inline]
fn day_key(event: u32, days: [Day; 2]) -> u64 {
    let [a, b] = days.map(|day| (day.0 & 0xf_ffff) as u64);
    u64::from(event) << 40 | a << 20 | b
}

impl<'a> Rows<'a> {
    pub fn new(context: Context<'a>) -> Rows<'a> {
        Rows {
            context,
            batch: Batch::default(),
            coded: Coded::default(),
            short_events: HashMap::default(),
            events: HashMap::default(),
            days: HashMap::default(),
            buckets: HashMap::default(),
            segments: vec![HashMap::default(); context.columns.segments.len()],
        }
    }

    pub fn columns(&self) -> &'a Columns {
        self.context.columns
    }

    pub fn take(&mut self) -> Batch {
        let mut batch = std::mem::take(&mut self.batch);
        batch.rows = self.coded.rows() as u64;
        self.context.tally.place(&self.coded, &mut batch.unknown);
        self.coded.clear();
        batch
    }

    /// Adds a row, or on a fault leaves no trace of it.
    #[inline]
    pub fn push(&mut self, row: &impl Row) -> Result<(), Fault> {
        let Context {
            columns, settings, ..
        } = self.context;
        let at = |column| move |reason| Fault::Cell(column, reason);

        let user = || id::trim(row.cell(columns.user));
        let mut number = row
            .short(columns.user)
            .and_then(Short::number)
            .filter(|&n| n < self.context.tally.numbers_end);
        if number.is_none() {
            match settings.ids {
                IdMode::Direct => number = Some(id::direct(user()).map_err(at(columns.user))?),
                IdMode::Mapped => id::check_user(user()).map_err(at(columns.user))?,
            }
        }

        // Each path has its own copy of the rest, so that the common one stays in registers.
        let time = id::trim(row.cell(columns.time));
        let typed = row.typed_time();
        if typed.is_none()
            && let Some(written) = time::plain_iso(time)
        {
            return self.push_at(row, number, written);
        }
        let written = typed.map_or_else(|| time::parse(time), Ok);
        self.push_at(row, number, written.map_err(at(columns.time))?)
    }

    #[inline(always)]
    fn push_at(
        &mut self,
        row: &impl Row,
        number: Option<u64>,
        written: Written,
    ) -> Result<(), Fault> {
        let Context {
            columns, settings, ..
        } = self.context;
        let at = |column| move |reason| Fault::Cell(column, reason);
        let (dates, evidence) = match written.days {
            [Some(a), Some(b)] if a == b => ([a, b], None),
            readings => self.readings(readings).map_err(at(columns.time))?,
        };
        let day = |date| {
            settings
                .zone
                .day(date, written.clock)
                .map_err(at(columns.time))
        };
        let mut days = [day(dates[0])?; 2];
        if dates[0] != dates[1] {
            days[1] = day(dates[1])?;
        }

        let short = columns
            .event
            .map_or(Some(Short(0)), |column| row.short(column));
        let event = match short.and_then(|short| self.short_events.get(&short)) {
            Some(&event) => event,
            None => self.event(row, short)?,
        };
        let target = match self.days.get(&day_key(event.number, days)) {
            Some(&target) => target,
            None => self.new_day(event.number, days)?,
        };
        self.coded.targets.push(target);
        if self.context.tally.targets.per_row > 1 {
            let start = self.coded.targets.len() - 1;
            let pushed = self.push_extras(row, event, dates, written.clock);
            let kept = if pushed.is_ok() {
                self.context.tally.targets.per_row
            } else {
                0
            };
            self.coded.targets.resize(start + kept, NO_TARGET);
            pushed?;
        }

        if let Some(kind) = evidence.filter(|&kind| self.batch.evidence.0[kind].is_none()) {
            let (value, file) = (excerpt(row.cell(columns.time)), self.context.file);
            self.batch.evidence.0[kind] = Some(format!("{value:?} ({file}, line {})", row.line()));
        }
        self.batch.forms |= 1 << written.form as u16;
        match number {
            Some(number) => self.coded.ids.push_number(number),
            None => self.coded.ids.push_text(
                id::trim(row.cell(columns.user)),
                &self.context.tally.targets.hasher,
            ),
        }
        Ok(())
    }

    /// The date under each order that is still possible, and what it says about the order.
    fn readings(&self, days: [Option<Day>; 2]) -> Result<([Day; 2], Option<usize>), Reason> {
        let Some(order) = self.context.import.date_order else {
            return Ok(match days {
                [Some(a), Some(b)] => ([a, b], Some(order::EITHER)),
                [Some(day), None] => ([day; 2], Some(order::ONLY_DAY_FIRST)),
                [None, day] => (
                    [day.ok_or("is not a date")?; 2],
                    Some(order::ONLY_MONTH_FIRST),
                ),
            });
        };
        let day = days[order as usize].ok_or(match order {
            DateOrder::DayFirst => "is not a date when the day comes first",
            DateOrder::MonthFirst => "is not a date when the month comes first",
        })?;
        Ok(([day; 2], None))
    }

    #[inline(never)]
    fn event(&mut self, row: &impl Row, short: Option<Short>) -> Result<Event, Fault> {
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
    fn new_day(&mut self, event: u32, days: [Day; 2]) -> Result<u32, Fault> {
        let target = self.context.tally.targets.number(Target::Day(event, days));
        let target = target.map_err(Fault::Excess)?;
        self.days.insert(day_key(event, days), target);
        Ok(target)
    }

    #[inline(never)]
    fn push_extras(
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

    /// Notes a row that [`Rows::push`] refused.
    #[cold]
    pub fn reject(&mut self, row: &impl Row, fault: Fault) {
        match fault {
            Fault::Cell(column, reason) => {
                self.reject_text(|| row.line(), Some(column), row.cell(column), reason);
            }
            Fault::Excess(reason) => self.batch.excess = Some(reason),
        }
    }

    /// Notes a bad cell, or without a column a row that could not be split into cells.
    #[cold]
    pub fn reject_text(
        &mut self,
        line: impl FnOnce() -> u64,
        column: Option<usize>,
        value: &[u8],
        reason: &str,
    ) {
        self.batch.skipped += 1;
        if self.batch.bad_rows.len() < EXAMPLES {
            self.batch.bad_rows.push(BadRow {
                file: self.context.file.to_owned(),
                line: line(),
                column: column.map(|column| self.context.columns.names[column].clone()),
                value: excerpt(value),
                reason: reason.to_owned(),
            });
        }
    }
}
