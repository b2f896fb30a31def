//! Turns the cells of rows into a batch of numbers. Each worker thread has one [`Rows`].

mod bad_rows;
mod lookups;

use foldhash::HashMap;

use self::lookups::RecentDays;
use super::Import;
use super::columns::Columns;
use super::order::{self, Evidence};
use super::short::Short;
use super::tally::{Coded, Tally};
use super::targets::{Event, NO_TARGET};
use crate::calendar::Day;
use crate::error::excerpt;
use crate::id::{self, Reason};
use crate::store::Settings;
use crate::time::{self, Written};
use crate::{BadRow, IdMode};

pub(super) use bad_rows::{EXAMPLES, Fault};

/// What the writer needs to know of one chunk.
#[derive(Default)]
pub(super) struct Batch {
    pub rows: u64,
    /// The rows whose users have no number yet.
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
    recent_days: RecentDays,
    days: HashMap<(u32, [Day; 2]), u32>,
    buckets: HashMap<(u32, [i64; 2]), u32>,
    segments: Vec<HashMap<Box<[u8]>, u32>>,
}

impl<'a> Rows<'a> {
    pub fn new(context: Context<'a>) -> Rows<'a> {
        Rows {
            context,
            batch: Batch::default(),
            coded: Coded::default(),
            short_events: HashMap::default(),
            events: HashMap::default(),
            recent_days: RecentDays::new(),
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
            readings => order::readings(readings, self.context.import.date_order)
                .map_err(at(columns.time))?,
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
        let target = match short.and_then(|short| self.recent_days.get(short, days)) {
            Some(target) => target,
            None => self.day(row, short, days)?,
        };
        self.coded.targets.push(target);
        if self.context.tally.targets.per_row > 1 {
            let start = self.coded.targets.len() - 1;
            let pushed = self.push_extras(row, short, dates, written.clock);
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
}
