//! Counts the rows that cannot be used, and keeps the first few as examples.

use super::{Row, Rows};
use crate::BadRow;
use crate::error::excerpt;
use crate::id::Reason;

/// The most bad rows that are kept as examples.
pub const EXAMPLES: usize = 10;

/// Why a row cannot be used.
pub enum Fault {
    Cell(usize, Reason),
    Excess(Reason),
}

impl Rows<'_> {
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
