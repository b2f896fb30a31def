//! Places each row's time in the database's calendar.

use super::Rules;
use super::order::{self, Evidence};
use super::sieve::Sieve;
use crate::calendar::{Day, SECONDS_PER_DAY, Span};
use crate::error::excerpt;
use crate::id;
use crate::import::fault::{Fault, Setting};
use crate::import::layout::Layout;
use crate::time::{self, Clock, Form, MICROS_PER_SECOND, Offsets, Written};
use bitshelf_input::{Batch, Values};

/// The second of a row that has a date but no time.
pub const NO_CLOCK: u32 = SECONDS_PER_DAY as u32;
/// The instant of such a row.
const NO_INSTANT: i64 = crate::store::rows::NO_TIME;

/// Where programs put a missing time: at second 0, in any zone, or soon after it on a clock that
/// was reset or counts in another unit.
const EPOCH: Span = Span::new(Day(-1), Day(30));
const AT_EPOCH: Fault = Fault::new(
    "is where clocks start, and stands for a missing time",
    Setting::AllowEpoch,
);
const IN_FUTURE: Fault = Fault::new("is in the future", Setting::AllowFuture);

/// A time on the database's clock.
#[derive(Clone, Copy)]
pub struct Moment {
    /// The day under each order of day and month.
    pub days: [Day; 2],
    pub second: u32,
}

impl Moment {
    /// The earliest second since the clock's 1970 that it can stand for.
    pub fn earliest_second(&self) -> i64 {
        self.days[0].min(self.days[1]).first_second() + i64::from(self.second % NO_CLOCK)
    }
}

pub struct Times<'a> {
    layout: &'a Layout,
    rules: &'a Rules<'a>,
    own: Offsets<'a>,
    source: Option<Offsets<'a>>,
    /// The days that need no second look.
    usual: Span,
    /// The rows of this batch whose dates bear on the order of day and month, and how.
    bearing: Vec<(usize, usize)>,
}

impl<'a> Times<'a> {
    pub fn new(layout: &'a Layout, rules: &'a Rules<'a>) -> Times<'a> {
        Times {
            own: Offsets::new(&rules.settings.zone),
            source: layout.source_zone.as_ref().map(Offsets::new),
            usual: Span::new(EPOCH.last + 1, rules.last_day()),
            bearing: Vec::new(),
            layout,
            rules,
        }
    }

    /// The moment of each row, if the layout has times. That of a row that is out means nothing.
    pub fn read(&mut self, batch: &Batch, sieve: &mut Sieve, forms: &mut u16) -> Vec<Moment> {
        self.read_with(batch, sieve, forms, |_, _, _| {})
    }

    /// Also returns each row's microseconds since 1970 in UTC, under each order of day and month.
    pub fn read_exact(
        &mut self,
        batch: &Batch,
        sieve: &mut Sieve,
        forms: &mut u16,
    ) -> (Vec<Moment>, Vec<[i64; 2]>) {
        let mut instants = vec![[NO_INSTANT; 2]; batch.rows];
        let moments = self.read_with(batch, sieve, forms, |times, row, [a, b]| {
            let first = times.instant(a);
            instants[row] = [
                first,
                if a.second == b.second {
                    first
                } else {
                    times.instant(b)
                },
            ];
        });
        (moments, instants)
    }

    /// `visit` is shown both readings of each good row's time.
    #[inline(always)]
    fn read_with(
        &mut self,
        batch: &Batch,
        sieve: &mut Sieve,
        forms: &mut u16,
        visit: impl FnMut(&mut Self, usize, [Plain; 2]),
    ) -> Vec<Moment> {
        let Some(column) = self.layout.time else {
            return Vec::new();
        };
        self.bearing.clear();
        let cells = &batch.columns[column];
        let is_plain = self.layout.kind.time_format.is_none() && !self.has_local_epochs();
        let job = (batch, sieve, forms, visit);
        match &cells.values {
            Values::Text(places) if is_plain => self.fill(job, |row| {
                let text = batch.text.get(places[row]);
                let epoch = || {
                    id::integer(text)
                        .filter(|_| text[0] != b'0')
                        .and_then(time::plain_epoch)
                };
                time::plain_iso(text).or_else(epoch).and_then(Plain::new)
            }),
            _ if !cells.nulls.is_empty() => self.fill(job, |_| None),
            Values::Integers(values) if is_plain => self.fill(job, |row| {
                time::plain_epoch(values[row].try_into().ok()?).and_then(Plain::new)
            }),
            Values::Times { micros, utc } => self.fill(job, |row| {
                let (second, utc, form) = (
                    micros[row].div_euclid(MICROS_PER_SECOND),
                    Some(*utc),
                    Form::Typed,
                );
                let micros = micros[row].rem_euclid(MICROS_PER_SECOND) as u32;
                Some(Plain {
                    second,
                    micros,
                    utc,
                    form,
                })
            }),
            _ => self.fill(job, |_| None),
        }
    }

    /// `plain` is a shortcut for the rows whose time can be read in only one way.
    #[inline(always)]
    fn fill(
        &mut self,
        (batch, sieve, forms, mut visit): (
            &Batch,
            &mut Sieve,
            &mut u16,
            impl FnMut(&mut Self, usize, [Plain; 2]),
        ),
        plain: impl Fn(usize) -> Option<Plain>,
    ) -> Vec<Moment> {
        let unknown = Moment {
            days: [Day(0); 2],
            second: 0,
        };
        let (mut moments, mut scratch, mut seen) = (vec![unknown; batch.rows], Vec::new(), 0);
        for (row, moment) in moments.iter_mut().enumerate() {
            if let Some(plain) = plain(row) {
                let (day, second) = self.place(plain);
                if self.usual.holds(day) {
                    *moment = Moment {
                        days: [day; 2],
                        second,
                    };
                    seen |= 1 << plain.form as u16;
                    visit(self, row, [plain; 2]);
                    continue;
                }
            }
            match self.examine(batch, row, &mut scratch) {
                Ok((examined, readings)) => {
                    (*moment, seen) = (examined, seen | 1 << readings[0].form as u16);
                    visit(self, row, readings);
                }
                Err(fault) => sieve.reject(row, self.layout.time.unwrap_or_default(), fault),
            }
        }
        *forms |= seen;
        moments
    }

    #[inline(never)]
    fn examine(
        &mut self,
        batch: &Batch,
        row: usize,
        scratch: &mut Vec<u8>,
    ) -> Result<(Moment, [Plain; 2]), Fault> {
        let written = self.written(batch, row, scratch)?;
        let (dates, bearing) = order::readings(written.days, self.rules.import.date_order)?;
        let readings = dates.map(|date| Plain::on(date, written));
        let [(a, second), (b, _)] = readings.map(|plain| self.place(plain));
        // Until the order is settled, a date is good if it is good under one of them.
        self.check(a).or_else(|_| self.check(b))?;
        if let Some(kind) = bearing {
            self.bearing.push((row, kind));
        }
        Ok((
            Moment {
                days: [a, b],
                second,
            },
            readings,
        ))
    }

    fn written(&self, batch: &Batch, row: usize, scratch: &mut Vec<u8>) -> Result<Written, Fault> {
        let column = self.layout.time.unwrap_or_default();
        let cells = &batch.columns[column];
        match &cells.values {
            _ if cells.is_null(row) => return Err("is empty".into()),
            Values::Dates(days) => {
                return Ok(Written::new(Day(days[row]), Clock::Absent, Form::Typed));
            }
            Values::Times { micros, utc } => {
                let clock = if *utc { Clock::Utc } else { Clock::Local };
                return Ok(Written::since_epoch(micros[row], clock, Form::Typed));
            }
            _ => {}
        }
        let text = id::trim(batch.cell(column, row, scratch));
        let mut written = match &self.layout.kind.time_format {
            Some(format) => {
                time::with_format(format, text).map_err(|it| Fault::new(it, Setting::TimeFormat))?
            }
            None if text.is_empty() => return Err("is empty".into()),
            None => time::parse(text).map_err(|reason| Fault {
                setting: (reason == time::UNKNOWN).then_some(Setting::TimeFormat),
                reason,
            })?,
        };
        if let (Clock::Utc(second), true) = (
            written.clock,
            written.form.is_epoch() && self.has_local_epochs(),
        ) {
            written.clock = Clock::Local(second);
        }
        Ok(written)
    }

    fn has_local_epochs(&self) -> bool {
        self.layout.preset.has_local_epochs && self.source.is_some()
    }

    fn check(&self, day: Day) -> Result<(), Fault> {
        let is_start = EPOCH.holds(day) || day == Span::SUPPORTED.first;
        match day {
            _ if !Span::SUPPORTED.holds(day) => Err(time::OUT_OF_RANGE.into()),
            _ if day > self.usual.last => Err(IN_FUTURE),
            _ if is_start && !self.rules.import.allow_epoch => Err(AT_EPOCH),
            _ => Ok(()),
        }
    }

    /// The day and the second on the database's clock.
    #[inline(always)]
    fn place(&mut self, Plain { second, utc, .. }: Plain) -> (Day, u32) {
        let local = match (utc, &mut self.source) {
            (None, _) => return (Day::of_second(second), NO_CLOCK),
            (Some(false), None) => second,
            (Some(false), Some(source)) => self.own.local_time(source.instant(second)),
            (Some(true), _) => self.own.local_time(second),
        };
        (
            Day::of_second(local),
            local.rem_euclid(SECONDS_PER_DAY) as u32,
        )
    }

    /// A row's second since 1970 under each order of day and month. A bare date has none.
    pub fn instants(&mut self, batch: &Batch, row: usize) -> Option<[i64; 2]> {
        let written = self.written(batch, row, &mut Vec::new()).ok()?;
        let (dates, _) = order::readings(written.days, self.rules.import.date_order).ok()?;
        let instants = dates.map(|date| self.instant(Plain::on(date, written)));
        (instants[0] != NO_INSTANT).then(|| instants.map(|it| it.div_euclid(MICROS_PER_SECOND)))
    }

    /// Microseconds since 1970 in UTC.
    #[inline(always)]
    fn instant(
        &mut self,
        Plain {
            second,
            micros,
            utc,
            ..
        }: Plain,
    ) -> i64 {
        let second = match utc {
            None => return NO_INSTANT,
            Some(true) => second,
            Some(false) => self
                .source
                .as_mut()
                .unwrap_or(&mut self.own)
                .instant(second),
        };
        second * MICROS_PER_SECOND + i64::from(micros)
    }

    /// What the rows that are still in say about the order of day and month.
    pub fn evidence(&self, batch: &Batch, sieve: &Sieve, file: &str) -> Evidence {
        let (mut evidence, mut scratch) = (Evidence::default(), Vec::new());
        for &(row, kind) in self.bearing.iter().filter(|(row, _)| sieve.holds(*row)) {
            evidence.0[kind].get_or_insert_with(|| {
                let cell = batch.cell(self.layout.time.unwrap_or_default(), row, &mut scratch);
                format!("{:?} ({file}, line {})", excerpt(cell), batch.line(row))
            });
        }
        evidence
    }
}

/// A time with one reading, as seconds since 1970 on some clock.
#[derive(Clone, Copy)]
struct Plain {
    second: i64,
    /// The fraction of that second.
    micros: u32,
    /// Whether that clock is UTC or local. A bare date has none.
    utc: Option<bool>,
    form: Form,
}

impl Plain {
    #[inline(always)]
    fn new(written: Written) -> Option<Plain> {
        Some(Plain::on(written.days[0]?, written))
    }

    #[inline(always)]
    fn on(
        date: Day,
        Written {
            clock,
            micros,
            form,
            ..
        }: Written,
    ) -> Plain {
        let (of_day, utc) = match clock {
            Clock::Absent => (0, None),
            Clock::Local(second) => (second, Some(false)),
            Clock::Utc(second) => (second, Some(true)),
        };
        let second = date.first_second() + i64::from(of_day);
        Plain {
            second,
            micros,
            utc,
            form,
        }
    }
}
