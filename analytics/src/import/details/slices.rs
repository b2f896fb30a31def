//! Cuts the rows of a day into *slices*, each of which can be sorted in memory.

use super::gather::{Gathered, Renumber};
use super::piles::{Piles, Word};
use crate::Result;

/// With the most words that a row can have, their places in a slice still fit into 32 bits.
const MOST_SLICE_ROWS: usize = 1 << 22;
/// The users that are looked at for each slice, to cut a large day evenly.
const SAMPLES_PER_SLICE: usize = 64;

pub struct Slices<'a> {
    pub(super) gathered: &'a Gathered,
    renumber: &'a Renumber<'a>,
    most_rows: usize,
}

impl<'a> Slices<'a> {
    pub fn new(gathered: &'a Gathered, renumber: &'a Renumber<'a>, most_rows: usize) -> Self {
        Slices {
            most_rows: most_rows.clamp(2 * SAMPLES_PER_SLICE, MOST_SLICE_ROWS),
            gathered,
            renumber,
        }
    }

    fn rows(&self, piles: &[usize]) -> u64 {
        piles.iter().map(|pile| self.gathered.rows(*pile)).sum()
    }

    /// Whether the rows of these piles are a single slice.
    pub fn is_one(&self, piles: &[usize]) -> bool {
        self.rows(piles) <= self.most_rows as u64
    }

    /// Shows `visit` the rows of some piles, a slice at a time. The slices ascend by the values in
    /// `property`, if there is one, and then by user. Only a user with a slice's worth of rows upsets that.
    pub fn each(
        &self,
        piles: &[usize],
        property: Option<usize>,
        visit: &mut dyn FnMut(&[Word]) -> Result<()>,
    ) -> Result<()> {
        let shape = self.gathered.shape;
        let read = |visit: &mut dyn FnMut(&mut [Word]) -> Result<()>| {
            (piles.iter()).try_for_each(|pile| self.gathered.read(*pile, self.renumber, visit))
        };
        if self.is_one(piles) {
            return self.fill(self.rows(piles), read, visit);
        }
        let order = |row: &[Word]| {
            let values = property.map_or(0, |property| shape.values(row, property));
            u128::from(values) << 64 | u128::from(shape.user(row))
        };

        // A quarter of each slice is left for the error of the sample.
        let step = self.most_rows / 4 * 3 / SAMPLES_PER_SLICE;
        let (mut sample, mut passed) = (Vec::new(), 0);
        read(&mut |block| {
            let rows = block.chunks_exact(shape.words);
            let first = (step - passed) % step;
            passed = (passed + rows.len()) % step;
            sample.extend(rows.skip(first).step_by(step).map(order));
            Ok(())
        })?;
        sample.sort_unstable();
        let borders = Vec::from_iter(sample.into_iter().step_by(SAMPLES_PER_SLICE).skip(1));
        let mut ranges = Piles::new(
            &self.gathered.folder,
            self.most_rows * shape.words * size_of::<Word>(),
        );
        read(&mut |block| {
            for row in block.chunks_exact(shape.words) {
                let range = borders.partition_point(|border| *border <= order(row));
                ranges.push(range, |held| row.iter().for_each(|word| held.push(*word)));
            }
            ranges.relieve()
        })?;
        (0..ranges.count()).try_for_each(|range| {
            let rows = ranges.words(range) / shape.words as u64;
            self.fill(rows, |visit| ranges.read(range, visit), visit)
        })
    }

    /// Joins and cuts the blocks that `read` shows, which have this many rows, into slices.
    fn fill(
        &self,
        rows: u64,
        read: impl FnOnce(&mut dyn FnMut(&mut [Word]) -> Result<()>) -> Result<()>,
        visit: &mut dyn FnMut(&[Word]) -> Result<()>,
    ) -> Result<()> {
        let full = rows.clamp(1, self.most_rows as u64) as usize * self.gathered.shape.words;
        let mut slice = Vec::with_capacity(full);
        read(&mut |block| {
            let mut rest = &*block;
            while let Some(fitting) = rest.split_off(..full - slice.len()) {
                slice.extend_from_slice(fitting);
                visit(&slice)?;
                slice.clear();
            }
            slice.extend_from_slice(rest);
            Ok(())
        })?;
        if slice.is_empty() {
            Ok(())
        } else {
            visit(&slice)
        }
    }
}
