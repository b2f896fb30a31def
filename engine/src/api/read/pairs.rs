//! Counts what the inputs of a matrix share on each page, in the quickest of three ways.

use std::ops::Range;

use bitshelf_wal::crowding::give_way;
use smallvec::SmallVec;

use super::scan::{Positions, expand};
use crate::bitmap::page::{self, Join, Page, PageBuf, Words};
use crate::query::NANOS_PER_TASK;

/// What a join spends on each suffix, and on each match.
const NANOS_TO_JOIN: usize = 2;
/// A join holds its matches, at four bytes each.
const MAX_MATCHES: usize = 1 << 20;
/// After a join has found too many matches, this many pages do not try one.
const PAUSE_PAGES: u8 = 16;

#[derive(Default)]
pub struct PairCounter {
    matrix: Matrix,
    /// The rows and columns that have something in the current page.
    rows: Vec<usize>,
    columns: Vec<usize>,
    buf: PageBuf,
    join: Join,
    join_pause: u8,
    run_suffixes: Vec<u16>,
    bitsets: Words,
}

/// The counts so far. Rows and columns are ranges of the inputs: either the same range, or the rows
/// and then the columns.
#[derive(Default)]
struct Matrix {
    rows: Range<usize>,
    columns: Range<usize>,
    counts: Vec<u64>,
}

impl Matrix {
    fn is_symmetric(&self) -> bool {
        self.rows == self.columns
    }

    #[inline]
    fn add(&mut self, row: usize, column: usize, count: u64) {
        self.counts[row * self.columns.len() + column - self.columns.start] += count;
    }
}

impl PairCounter {
    pub fn new(rows: Range<usize>, columns: Range<usize>) -> Self {
        let counts = vec![0; rows.len() * columns.len()];
        Self {
            matrix: Matrix {
                rows,
                columns,
                counts,
            },
            ..Self::default()
        }
    }

    /// The counts, row by row. If rows and columns are the same, only the upper half is right.
    pub fn finish(self) -> Vec<u64> {
        self.matrix.counts
    }

    pub fn count(&mut self, pages: &[Option<Page<'_>>], positions: Positions<'_>) {
        let Matrix { rows, columns, .. } = &self.matrix;
        for (present, all) in [(&mut self.rows, rows), (&mut self.columns, columns)] {
            present.clear();
            present.extend(all.clone().filter(|input| pages[*input].is_some()));
        }
        self.join_pause = self.join_pause.saturating_sub(1);
        let as_bitsets = self.nanos_as_bitsets(pages);
        let joined =
            nanos_to_join(pages).filter(|nanos| *nanos < as_bitsets && self.join_pause == 0);
        if self.is_direct_within(pages, joined.unwrap_or(as_bitsets)) {
            self.count_directly(pages);
        } else if !joined.is_some_and(|nanos| self.count_joined(pages, as_bitsets - nanos)) {
            self.count_as_bitsets(pages, positions);
            // A task is at least one chunk, which is far too long for a get or a set to wait.
            if as_bitsets > NANOS_PER_TASK as usize / 2 {
                give_way();
            }
            return;
        }
        self.count_diagonal(pages);
    }

    /// Each row with its columns, leaving out a row with itself.
    fn pairs<'a>(
        rows: &'a [usize],
        columns: &'a [usize],
    ) -> impl Iterator<Item = (usize, usize)> + 'a {
        rows.iter().flat_map(|row| {
            let later = &columns[columns.partition_point(|column| column <= row)..];
            later.iter().map(|column| (*row, *column))
        })
    }

    fn is_direct_within(&self, pages: &[Option<Page<'_>>], nanos: usize) -> bool {
        let page = |input: usize| pages[input].unwrap_or(Page::EMPTY);
        Self::pairs(&self.rows, &self.columns)
            .try_fold(nanos, |left, (row, column)| {
                left.checked_sub(nanos_to_intersect(page(row), page(column)))
            })
            .is_some()
    }

    fn count_directly(&mut self, pages: &[Option<Page<'_>>]) {
        let page = |input: usize| pages[input].unwrap_or(Page::EMPTY);
        for (row, column) in Self::pairs(&self.rows, &self.columns) {
            let count = self.buf.count_shared(page(row), page(column));
            self.matrix.add(row, column, count.into());
        }
    }

    /// Gives up, having counted nothing, if the matches would take more than `nanos`.
    fn count_joined(&mut self, pages: &[Option<Page<'_>>], nanos: usize) -> bool {
        self.run_suffixes.clear();
        for page in pages
            .iter()
            .flatten()
            .filter(|page| !matches!(page, Page::Array(_)))
        {
            page.append_to(&mut self.run_suffixes, |suffix| suffix);
        }
        let mut run_suffixes = &self.run_suffixes[..];
        let arrays = pages.iter().map(|page| match page.unwrap_or(Page::EMPTY) {
            Page::Array(suffixes) => suffixes,
            runs => run_suffixes
                .split_off(..runs.count() as usize)
                .unwrap_or_default(),
        });
        let arrays: SmallVec<[_; 32]> = arrays.collect();
        let Some(matches) = self
            .join
            .run(&arrays, MAX_MATCHES.min(nanos / NANOS_TO_JOIN))
        else {
            self.join_pause = PAUSE_PAGES;
            return false;
        };
        let (rows_end, columns_start) = (self.matrix.rows.end, self.matrix.columns.start);
        for (row, column) in matches {
            if row < rows_end && column >= columns_start {
                self.matrix.add(row, column, 1);
            }
        }
        true
    }

    fn count_diagonal(&mut self, pages: &[Option<Page<'_>>]) {
        if self.matrix.is_symmetric() {
            for row in &self.rows {
                self.matrix
                    .add(*row, *row, pages[*row].map_or(0, Page::count).into());
            }
        }
    }

    fn nanos_as_bitsets(&self, pages: &[Option<Page<'_>>]) -> usize {
        let words = pages
            .iter()
            .flatten()
            .map(|page| page.extent())
            .max()
            .unwrap_or(0);
        let to_expand = pages.iter().flatten().map(|page| match page {
            Page::Array(suffixes) => words / 8 + suffixes.len() / 2,
            Page::Runs(runs) => words / 8 + runs.len() * 4,
            Page::Bits(_) => 0,
        });
        let pairs =
            self.rows.len() * self.columns.len() / (1 + usize::from(self.matrix.is_symmetric()));
        to_expand.sum::<usize>() + pairs * (4 + words / page::words_per_nano())
    }

    fn count_as_bitsets(&mut self, pages: &[Option<Page<'_>>], positions: Positions<'_>) {
        let (rows, columns, matrix) = (&self.rows, &self.columns, &mut self.matrix);
        expand(pages, positions, &mut self.bitsets, |block| {
            let bitsets = |inputs: &[usize]| {
                inputs
                    .iter()
                    .map(|input| block.input(*input))
                    .collect::<Vec<_>>()
            };
            let is_symmetric = matrix.is_symmetric();
            let add =
                |row: usize, column: usize, count| matrix.add(rows[row], columns[column], count);
            if is_symmetric {
                page::pairwise(&bitsets(rows), add);
            } else {
                page::each_intersection(&bitsets(rows), &bitsets(columns), add);
            }
        });
    }
}

/// The time that a join takes, not counting its matches, or `None` if the pages hold too much for
/// one.
fn nanos_to_join(pages: &[Option<Page<'_>>]) -> Option<usize> {
    let counts = pages.iter().flatten().map(|page| match page {
        Page::Bits(_) => None,
        page => Some(page.count() as usize),
    });
    let suffixes: usize = counts.sum::<Option<_>>()?;
    (suffixes.max(pages.len()) <= Join::MAX_LEN)
        .then_some(suffixes * NANOS_TO_JOIN + pages.len() * 8)
}

fn nanos_to_intersect(a: Page<'_>, b: Page<'_>) -> usize {
    let (shorter, both) = (
        a.encoded_len().min(b.encoded_len()),
        a.encoded_len() + b.encoded_len(),
    );
    20 + match (a, b) {
        (Page::Array(_), Page::Array(_)) => (both / 3).min(shorter * 12),
        (Page::Runs(_), Page::Runs(_)) if shorter > 2 => both * 6,
        _ if shorter <= 2 => 20,
        (Page::Array(suffixes), Page::Bits(_)) | (Page::Bits(_), Page::Array(suffixes)) => {
            suffixes.len()
        }
        _ => both,
    }
}
