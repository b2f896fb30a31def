//! What a batch has to tell besides its rows.

use super::sieve::Sieve;
use super::{Columns, Cover, Evidence, NO_TARGET};
use crate::calendar::Day;
use crate::error::excerpt;
use crate::import::fault::Fault;
use crate::import::layout::Layout;
use crate::{BadRow, Decimal};
use bitshelf_input::Batch;

/// The most rows that are kept as examples.
pub const EXAMPLES: usize = 10;

#[derive(Default)]
pub struct Notes {
    pub rows: u64,
    pub filtered: u64,
    pub forgotten: u64,
    pub guests: u64,
    pub skipped: Vec<(Fault, u64)>,
    /// The first few rows that are skipped for a fault of their own.
    pub bad_rows: Vec<BadRow>,
    /// Bit `1 << form` for each form of date.
    pub forms: u16,
    pub evidence: Evidence,
    /// By the number of a day's target.
    pub covers: Vec<(u32, Cover)>,
    /// The names of columns that were asked for, and have turned out to exist.
    pub found: Vec<String>,
    pub samples: Vec<Sample>,
}

/// A row as it was understood.
pub struct Sample {
    pub user: String,
    pub days: [Day; 2],
    pub event: u32,
    pub properties: Vec<(String, String)>,
    pub amounts: Vec<(String, Decimal)>,
}

impl Notes {
    pub fn bytes(&self) -> usize {
        size_of::<Notes>() + size_of_val(&self.covers[..])
    }

    pub(super) fn look_for_asked(&mut self, batch: &Batch, layout: &Layout) {
        let mut scratch = Vec::new();
        for asked in layout.asked.iter().filter(|asked| !asked.is_listed) {
            if (0..batch.rows).any(|row| !batch.cell(asked.column, row, &mut scratch).is_empty()) {
                self.found.push(asked.name.clone());
            }
        }
    }

    /// `describe` adds the kept columns of a row.
    pub(super) fn take_samples(
        &mut self,
        (ids, events, moments): Columns,
        sieve: &Sieve,
        describe: impl Fn(usize, &mut Sample),
    ) {
        let has_event = |&row: &usize| events.get(row).is_some_and(|&event| event != NO_TARGET);
        let sample = |row: usize| {
            let mut sample = Sample {
                user: match ids.text(ids.codes[row]) {
                    _ if sieve.guests.contains(&row) => String::new(),
                    text => text.map_or_else(|| ids.codes[row].to_string(), excerpt),
                },
                days: moments[row].days,
                event: events[row],
                properties: Vec::new(),
                amounts: Vec::new(),
            };
            describe(row, &mut sample);
            sample
        };
        self.samples = sieve
            .rows()
            .filter(has_event)
            .take(EXAMPLES)
            .map(sample)
            .collect();
    }

    pub fn skip(&mut self, fault: Fault, rows: u64) {
        match self.skipped.iter_mut().find(|(known, _)| *known == fault) {
            Some((_, count)) => *count += rows,
            None => self.skipped.push((fault, rows)),
        }
    }

    pub(super) fn count_faults(
        &mut self,
        batch: &Batch,
        mut sieve: Sieve,
        layout: &Layout,
        file: &str,
    ) {
        if sieve.nameless > 0 {
            self.skip("has no id of any kind".into(), sieve.nameless);
        }
        let faults = sieve.faults.iter().map(|(.., fault)| *fault);
        for fault in faults.chain(batch.refused.iter().map(Fault::from)) {
            self.skip(fault, 1);
        }
        sieve.faults.sort_by_key(|(row, ..)| *row);
        let bad_row =
            |line, column: Option<usize>, value: &[u8], fault: Fault, detail: &str| BadRow {
                file: file.to_owned(),
                line,
                column: column.map(|column| layout.name(column).to_owned()),
                value: excerpt(value),
                reason: if detail.is_empty() {
                    fault.reason
                } else {
                    detail
                }
                .to_owned(),
                setting: fault.setting,
            };
        for &(row, column, fault) in sieve.faults.iter().take(EXAMPLES) {
            let mut scratch = Vec::new();
            let value = batch.cell(column, row, &mut scratch);
            self.bad_rows
                .push(bad_row(batch.line(row), Some(column), value, fault, ""));
        }
        for refused in batch.refused.iter().take(EXAMPLES) {
            let (line, value) = (
                batch.line_at(refused.record.start),
                batch.text.get(refused.record),
            );
            self.bad_rows
                .push(bad_row(line, None, value, refused.into(), &refused.detail));
        }
        self.bad_rows.sort_by_key(|row| row.line);
        self.bad_rows.truncate(EXAMPLES);
    }
}
