//! Intersection counts of many expressions with many others, in one pass.

use std::ops::Range;

use super::scan::{Positions, add_up, expand};
use crate::error::check_limit;
use crate::page::{self, Page, PageBuf, Words};
use crate::{Expr, Result, View};

/// The most counts in one matrix: 4,096 inputs pairwise, 128 MiB for each thread.
const MAX_CELLS: u64 = 1 << 24;

impl View {
    /// The intersection count of every two inputs. The diagonal holds each input's own count.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// # for (day, users) in [("mon", &[1, 2, 3][..]), ("tue", &[2, 3, 4]), ("wed", &[3, 9])] { db.set_many(day, users)?; }
    /// assert_eq!(db.snapshot()?.pairwise(&["mon".into(), "wed".into()])?, [[3, 1], [1, 2]]);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn pairwise(&self, inputs: &[Expr]) -> Result<Vec<Vec<u64>>> {
        let n = inputs.len();
        let mut matrix = self.matrix(inputs, 0..n, 0..n)?;
        for (row, column) in (0..n).flat_map(|row| (0..row).map(move |column| (row, column))) {
            matrix[row][column] = matrix[column][row];
        }
        Ok(matrix)
    }

    /// The intersection count of every row with every column.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// # for (day, users) in [("mon", &[1, 2, 3][..]), ("tue", &[2, 3, 4]), ("wed", &[3, 9])] { db.set_many(day, users)?; }
    /// let counts = db.snapshot()?.intersections(&["mon".into()], &["tue".into(), "wed".into()])?;
    /// assert_eq!(counts, [[2, 1]]);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn intersections(&self, rows: &[Expr], columns: &[Expr]) -> Result<Vec<Vec<u64>>> {
        let inputs = [rows, columns].concat();
        self.matrix(&inputs, 0..rows.len(), rows.len()..inputs.len())
    }

    /// `rows` and `columns` are places in `inputs`. If they are the same, only the upper half is right.
    fn matrix(
        &self,
        inputs: &[Expr],
        rows: Range<usize>,
        columns: Range<usize>,
    ) -> Result<Vec<Vec<u64>>> {
        let (height, width) = (rows.len(), columns.len());
        check_limit(
            "the number of counts in a matrix",
            height.saturating_mul(width),
            MAX_CELLS,
        )?;
        let init = || Counter {
            totals: vec![0; height * width],
            ..Counter::default()
        };
        let counters = self.scan_pages(inputs, init, |counter, pages, positions| {
            counter.count(pages, positions, rows.clone(), columns.clone());
        })?;
        let totals = add_up(counters.into_iter().map(|counter| counter.totals));
        Ok((0..height)
            .map(|row| totals[row * width..][..width].to_vec())
            .collect())
    }
}

#[derive(Default)]
struct Counter {
    totals: Vec<u64>,
    room: Words,
    buf: PageBuf,
    /// The inputs that have something in the current page.
    rows: Vec<usize>,
    columns: Vec<usize>,
}

impl Counter {
    fn count(
        &mut self,
        pages: &[Option<Page<'_>>],
        positions: Positions<'_>,
        rows: Range<usize>,
        columns: Range<usize>,
    ) {
        let symmetric = rows == columns;
        for (present, all) in [(&mut self.rows, rows), (&mut self.columns, columns.clone())] {
            present.clear();
            present.extend(all.filter(|input| pages[*input].is_some()));
        }
        let mut add = |row: usize, column: usize, count| {
            self.totals[self.rows[row] * columns.len() + self.columns[column] - columns.start] +=
                count;
        };
        let page = |input: usize| pages[input].unwrap_or(Page::EMPTY);
        let pairs = (0..self.rows.len()).flat_map(|row| {
            (if symmetric { row } else { 0 }..self.columns.len()).map(move |column| (row, column))
        });

        // A few short pages are compared sooner as they are than as bitsets.
        let as_bitsets: usize = pages
            .iter()
            .flatten()
            .map(|page| nanos_to_expand(*page))
            .sum();
        let mut spent = 0;
        let few = pairs.clone().all(|(row, column)| {
            let (row, column) = (self.rows[row], self.columns[column]);
            spent += if row == column {
                0
            } else {
                nanos_to_intersect(page(row), page(column))
            };
            spent < as_bitsets
        });
        if few {
            for (row, column) in pairs {
                let count = match [self.rows[row], self.columns[column]] {
                    [a, b] if a == b => page(a).count(),
                    [a, b] => self.buf.count_shared(page(a), page(b)),
                };
                add(row, column, count.into());
            }
            return;
        }
        expand(pages, positions, &mut self.room, |block| {
            let bitsets = |inputs: &[usize]| {
                inputs
                    .iter()
                    .map(|input| block.input(*input))
                    .collect::<Vec<_>>()
            };
            if symmetric {
                page::pairwise(&bitsets(&self.rows), add);
            } else {
                page::each_intersection(&bitsets(&self.rows), &bitsets(&self.columns), add);
            }
        });
    }
}

fn nanos_to_expand(page: Page<'_>) -> usize {
    match page {
        Page::Array(values) => page.extent() / 8 + values.len() / 2,
        Page::Runs(runs) => page.extent() / 8 + runs.len() * 4,
        Page::Bits(_) => 0,
    }
}

/// Beyond what the pair would take as bitsets.
fn nanos_to_intersect(a: Page<'_>, b: Page<'_>) -> usize {
    let (shorter, both) = (
        a.encoded_len().min(b.encoded_len()),
        a.encoded_len() + b.encoded_len(),
    );
    10 + match (a, b) {
        (Page::Array(_), Page::Array(_)) => (both / 8).min(shorter * 12),
        (Page::Runs(_), Page::Runs(_)) if shorter > 2 => both * 6,
        _ if shorter <= 2 => 20,
        _ => both,
    }
}
