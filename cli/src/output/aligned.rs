//! Rows in aligned columns, for people.

use std::io::Write;

use anyhow::Result;
use unicode_width::UnicodeWidthStr;

use super::{Cell, stdout};

/// Rows wait until they take this much memory, so that the widest cell can set its column's width.
/// In a longer table, a column widens where a still wider cell turns up.
const MAX_WAITING_BYTES: usize = 2 << 20;

/// Columns that hold a number are aligned to the right, others to the left.
#[derive(Default)]
pub struct Aligned {
    columns: Vec<Column>,
    /// The rows not yet printed, as lines of cells that each end in a tab. No cell for a terminal has
    /// a control character. A string for each would keep the allocator from reusing the space around it.
    waiting: String,
}

#[derive(Clone, Copy, Default)]
struct Column {
    width: usize,
    is_numeric: bool,
}

impl Aligned {
    pub fn row(&mut self, cells: impl IntoIterator<Item = Cell>) -> Result<()> {
        for (index, cell) in cells.into_iter().enumerate() {
            if index == self.columns.len() {
                self.columns.push(Column::default());
            }
            let (column, text) = (&mut self.columns[index], cell.for_terminal());
            column.width = column.width.max(text.width());
            column.is_numeric |= cell.is_numeric();
            self.waiting.extend([&text, "\t"]);
        }
        self.waiting.push('\n');
        if self.waiting.len() > MAX_WAITING_BYTES {
            self.flush()?;
        }
        Ok(())
    }

    /// Prints the rows that are waiting.
    pub fn flush(&mut self) -> Result<()> {
        let (mut out, mut line) = (stdout(), String::new());
        for row in self.waiting.lines() {
            line.clear();
            for (column, text) in self.columns.iter().zip(row.split_terminator('\t')) {
                let padding = std::iter::repeat_n(' ', column.width - text.width());
                if column.is_numeric {
                    line.extend(padding);
                    line += text;
                } else {
                    line += text;
                    line.extend(padding);
                }
                line += "  ";
            }
            writeln!(out, "{}", line.trim_end())?;
        }
        self.waiting.clear();
        Ok(out.flush()?)
    }
}
