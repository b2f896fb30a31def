//! Counting across many expressions in one pass.

use smallvec::SmallVec;

use crate::error::check_limit;
use crate::page::{self, Change, Operator, Page, Tally, Words, bits, first_offset};
use crate::query::{Frame, Plan, Span};
use crate::{Expr, Result, View, sorted};

/// The most counts in one matrix: 4,096 inputs pairwise, 128 MiB for each thread.
const MAX_CELLS: u64 = 1 << 24;
/// Scattered offsets are packed this many to a block.
const PACKED_OFFSETS: usize = 1 << 14;

/// Up to 65,536 positions of every input of a [`View::scan`], as plain bitsets.
///
/// A position stands for the same offset in every input. Where offsets are scattered, only those
/// that some input holds get a position.
#[derive(Debug)]
pub struct Block<'a> {
    inputs: &'a [Option<&'a [u64]>],
    words: usize,
    positions: Positions<'a>,
}

#[derive(Clone, Copy, Debug)]
enum Positions<'a> {
    Page(u64),
    Packed(&'a [u64]),
}

impl Block<'_> {
    /// The length of every input: a multiple of 8, at most 1,024.
    pub fn words(&self) -> usize {
        self.words
    }

    /// One input's bits. Bit `b` of word `w` is position `64 * w + b`.
    pub fn input(&self, index: usize) -> &[u64] {
        self.inputs[index].unwrap_or(&bits::zeros()[..self.words])
    }

    /// Whether an input is known to have nothing here, and can be skipped.
    pub fn is_empty(&self, index: usize) -> bool {
        self.inputs[index].is_none()
    }

    /// The offset at a position that some input holds.
    pub fn offset(&self, position: usize) -> u64 {
        match self.positions {
            Positions::Page(number) => first_offset(number) + position as u64,
            Positions::Packed(offsets) => offsets[position],
        }
    }

    /// The indices, counted from the range's start, and bits of the inputs that are not empty.
    fn present(&self, inputs: std::ops::Range<usize>) -> (Vec<usize>, Vec<&[u64]>) {
        let present = self.inputs[inputs].iter().enumerate();
        present
            .filter_map(|(index, input)| Some((index, (*input)?)))
            .unzip()
    }
}

impl View {
    /// Shows `visit` all `inputs` side by side, a [`Block`] at a time, for counts that no expression
    /// gives. Blocks come in no promised order, on several threads when that pays. Each thread has
    /// its own accumulator, and all are returned.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// # for (day, users) in [("mon", &[1, 2, 3][..]), ("tue", &[2, 3, 4]), ("wed", &[3, 9])] { db.set_many(day, users)?; }
    /// let lapsed = db.snapshot()?.scan(&["mon".into(), "tue".into()], || 0, |lapsed, block| {
    ///     let days = block.input(0).iter().zip(block.input(1));
    ///     *lapsed += days.map(|(mon, tue)| (mon & !tue).count_ones()).sum::<u32>();
    /// })?;
    /// assert_eq!(lapsed.iter().sum::<u32>(), 1);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn scan<A: Send>(
        &self,
        inputs: &[Expr],
        init: impl Fn() -> A + Sync,
        visit: impl Fn(&mut A, &Block<'_>) + Sync,
    ) -> Result<Vec<A>> {
        let init = || (init(), Words::default());
        let results = self.scan_pages(inputs, init, |(accumulator, room), pages, positions| {
            let words = pages
                .iter()
                .flatten()
                .map(|page| page.extent())
                .max()
                .unwrap_or(0);
            if words == 0 {
                return;
            }
            if room.len() < words * pages.len() {
                room.reset(words * pages.len(), 0);
            }
            let expanded = pages.iter().zip(room.chunks_exact_mut(words));
            let inputs = expanded.map(|(page, room)| match (*page)? {
                Page::Bits(bits) if bits.len() == words => Some(bits),
                other => {
                    room.fill(0);
                    other.paint(room, Change::Set);
                    Some(&*room)
                }
            });
            visit(
                accumulator,
                &Block {
                    inputs: &inputs.collect::<SmallVec<[_; 32]>>(),
                    words,
                    positions,
                },
            );
        })?;
        Ok(results
            .into_iter()
            .map(|(accumulator, _)| accumulator)
            .collect())
    }

    /// At index `k`, how many offsets are in exactly `k` inputs. Index 0 holds 0.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// # for (day, users) in [("mon", &[1, 2, 3][..]), ("tue", &[2, 3, 4]), ("wed", &[3, 9])] { db.set_many(day, users)?; }
    /// let days = ["mon", "tue", "wed"].map(Into::into); // {1, 2, 3}, {2, 3, 4}, {3, 9}
    /// assert_eq!(db.snapshot()?.histogram(&days)?, [0, 3, 1, 1]);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn histogram(&self, inputs: &[Expr]) -> Result<Vec<u64>> {
        let init = || (vec![0; inputs.len() + 1], Tally::default());
        let totals = self.scan_pages(inputs, init, |(totals, tally), pages, _| {
            tally.count(
                &pages
                    .iter()
                    .flatten()
                    .copied()
                    .collect::<SmallVec<[_; 32]>>(),
            );
            tally.histogram(totals);
        })?;
        Ok(add_up(totals.into_iter().map(|(totals, _)| totals)))
    }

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
        let mut matrix = self.matrix(inputs, (n, n), |totals, block| {
            let (indices, present) = block.present(0..n);
            page::pairwise(&present, |row, column, count| {
                totals[indices[row] * n + indices[column]] += count
            });
        })?;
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
        let (height, width) = (rows.len(), columns.len());
        self.matrix(
            &[rows, columns].concat(),
            (height, width),
            |totals, block| {
                let ((ys, rows), (xs, columns)) = (
                    block.present(0..height),
                    block.present(height..height + width),
                );
                page::each_intersection(&rows, &columns, |row, column, count| {
                    totals[ys[row] * width + xs[column]] += count
                });
            },
        )
    }

    fn matrix(
        &self,
        inputs: &[Expr],
        (height, width): (usize, usize),
        visit: impl Fn(&mut Vec<u64>, &Block<'_>) + Sync,
    ) -> Result<Vec<Vec<u64>>> {
        check_limit(
            "the number of counts in a matrix",
            height.saturating_mul(width),
            MAX_CELLS,
        )?;
        let totals = add_up(self.scan(inputs, || vec![0; height * width], visit)?);
        Ok((0..height)
            .map(|row| totals[row * width..][..width].to_vec())
            .collect())
    }

    /// Shows `visit` the inputs as pages, with scattered offsets packed into pages of their own.
    fn scan_pages<A: Send>(
        &self,
        inputs: &[Expr],
        init: impl Fn() -> A + Sync,
        visit: impl Fn(&mut A, &[Option<Page<'_>>], Positions<'_>) + Sync,
    ) -> Result<Vec<A>> {
        Plan::new(self, inputs)?.fold(Span::ALL, init, |accumulator, frame| match frame {
            Frame::Pages(number, pages) => visit(accumulator, pages, Positions::Page(number)),
            Frame::Lists(lists) => pack(lists, |pages, offsets| {
                visit(accumulator, pages, Positions::Packed(offsets))
            }),
        })
    }
}

/// Gives each offset in `lists` a position, and shows `visit` the lists as pages of positions.
fn pack(lists: &[&[u64]], mut visit: impl FnMut(&[Option<Page<'_>>], &[u64])) {
    let (mut lists, mut all) = (lists.to_vec(), Vec::new());
    sorted::combine(Operator::Any, &mut lists, &mut all);
    let mut positions = vec![Vec::new(); lists.len()];
    for offsets in all.chunks(PACKED_OFFSETS) {
        for (list, positions) in lists.iter_mut().zip(&mut positions) {
            let (part, rest) =
                list.split_at(list.partition_point(|offset| Some(offset) <= offsets.last()));
            *list = rest;
            let mut at = 0;
            positions.clear();
            positions.extend(part.iter().map(|offset| {
                at += sorted::gallop(&offsets[at..], |held| held < offset);
                at as u16
            }));
        }
        let pages = positions
            .iter()
            .map(|values| (!values.is_empty()).then_some(Page::Array(values)));
        visit(&pages.collect::<Vec<_>>(), offsets);
    }
}

fn add_up(parts: impl IntoIterator<Item = Vec<u64>>) -> Vec<u64> {
    let sum = parts
        .into_iter()
        .reduce(|a, b| a.iter().zip(b).map(|(a, b)| a + b).collect());
    sum.unwrap_or_default()
}
