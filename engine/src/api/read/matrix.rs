//! Intersection counts of many expressions with many others, in one pass.

use std::ops::Range;

use super::pairs::PairCounter;
use super::scan::{add_up, room_to_expand, scan_pages};
use crate::base::error::check_limit;
use crate::query::Plan;
use crate::{Expr, Result, View};

/// The most counts in one matrix: 4,096 inputs pairwise. They take 128 MiB, if the budget allows.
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
        let mut plan = Plan::new(self, inputs)?;
        let counts_bytes = (height * width * size_of::<u64>()) as u64;
        plan.reserve(counts_bytes + room_to_expand(&plan, inputs.len()))?;
        let init = || PairCounter::new(rows.clone(), columns.clone());
        let counters = scan_pages(&plan, init, PairCounter::count)?;
        let mut totals = add_up(counters.into_iter().map(PairCounter::finish));

        // Rows are cut off from the back, so that a large matrix is never held twice.
        let mut matrix = vec![Vec::new(); height];
        for (index, row) in matrix.iter_mut().enumerate().rev() {
            *row = totals.split_off(index * width);
            if totals.capacity() - totals.len() > 1 << 16 {
                totals.shrink_to_fit();
            }
        }
        Ok(matrix)
    }
}
