//! Turns the piles of a day into sorted rows, in *slices* that fit into memory and share no user.

use std::collections::BTreeMap;
use std::sync::Arc;

use bitshelf::{Cells, Rows};

use super::cells::unpack_time;
use super::gather::{Gathered, Renumber};
use super::piles::{Piles, Word, wide};
use super::plan::Shape;
use crate::Result;
use crate::calendar::Day;
use crate::import::map::Packed;
use crate::store::rows::{amount, column};
use crate::write::{FILE, RECORD};

const LEAST_SLICE_ROWS: usize = 1 << 10;
const MOST_SLICE_ROWS: usize = 1 << 20;
/// The users that are looked at for each slice, to cut a large day evenly.
const SAMPLES_PER_SLICE: usize = 64;
/// What a row takes while it is sorted and written, and more for each of its words.
const ROW_BYTES: usize = 32;
const WORD_BYTES: usize = 16;

pub(super) struct Slices<'a> {
    pub gathered: &'a Gathered<'a>,
    pub renumber: &'a Renumber<'a>,
    /// The texts of each property, by their numbers.
    pub texts: BTreeMap<String, Arc<Vec<String>>>,
    /// The index of the order of day and month.
    pub order: usize,
    pub slice_bytes: usize,
}

/// One pile of a day.
pub(super) struct DayPile {
    pub number: usize,
    /// The number of its file, if the day has several.
    pub file: Option<usize>,
    pub shape: Arc<Shape>,
    /// Which of the shape's columns its event keeps.
    pub is_kept: Vec<bool>,
}

type Blocks<'a> = dyn FnMut(&mut [Word]) -> Result<()> + 'a;

impl Slices<'_> {
    /// Shows `visit` the rows of some piles of one day. Only a user with a slice's worth of rows makes
    /// a larger one.
    pub fn each(
        &self,
        day: Day,
        piles: &[DayPile],
        visit: &mut dyn FnMut(Rows) -> Result<()>,
    ) -> Result<()> {
        let rows: u64 = piles
            .iter()
            .map(|pile| self.gathered.rows(pile.number))
            .sum();
        let widest = piles
            .iter()
            .map(|pile| pile.shape.words())
            .max()
            .unwrap_or(0);
        let most = self.slice_bytes / (ROW_BYTES + widest * WORD_BYTES);
        let most = most.clamp(LEAST_SLICE_ROWS, MOST_SLICE_ROWS);
        let read = |index: usize, visit: &mut Blocks| {
            self.gathered
                .read(piles[index].number, self.renumber, visit)
        };
        if rows <= most as u64 {
            return self.fill(day, piles, rows, read, visit);
        }

        // A quarter of each slice is left for the error of the sample.
        let (step, mut sample, mut passed) = (most / 4 * 3 / SAMPLES_PER_SLICE, Vec::new(), 0);
        for (index, DayPile { shape, .. }) in piles.iter().enumerate() {
            read(index, &mut |block| {
                let (rows, first) = (block.chunks_exact(shape.words()), (step - passed) % step);
                passed = (passed + rows.len()) % step;
                sample.extend(rows.skip(first).step_by(step).map(|row| user(shape, row)));
                Ok(())
            })?;
        }
        sample.sort_unstable();
        let borders = Vec::from_iter(sample.into_iter().step_by(SAMPLES_PER_SLICE).skip(1));
        let mut cut = Piles::new(&self.gathered.folder, most * widest * size_of::<Word>());
        for (index, DayPile { shape, .. }) in piles.iter().enumerate() {
            read(index, &mut |block| {
                for row in block.chunks_exact(shape.words()) {
                    let slice = borders.partition_point(|border| *border <= user(shape, row));
                    cut.push(slice * piles.len() + index, |held| {
                        held.extend_from_slice(row)
                    });
                }
                cut.relieve()
            })?;
        }
        (0..=borders.len()).try_for_each(|slice| {
            let read =
                |index: usize, visit: &mut Blocks| cut.read(slice * piles.len() + index, visit);
            self.fill(day, piles, most as u64, read, visit)
        })
    }

    /// Makes one slice of the blocks that `read` shows for each pile, which have about so many `rows`.
    fn fill(
        &self,
        day: Day,
        piles: &[DayPile],
        rows: u64,
        read: impl Fn(usize, &mut Blocks) -> Result<()>,
        visit: &mut dyn FnMut(Rows) -> Result<()>,
    ) -> Result<()> {
        let mut slice = Rows::default();
        slice.offsets.reserve(rows as usize);
        slice.times.reserve(rows as usize);
        for (index, pile) in piles.iter().enumerate() {
            read(index, &mut |block| {
                self.append(&mut slice, day, pile, block)
            })?;
        }
        if slice.is_empty() {
            return Ok(());
        }
        let len = slice.len();
        (slice.columns.values_mut()).for_each(|cells| cells.values.resize(len, Cells::MISSING));
        slice.sort();
        visit(slice)
    }

    fn append(&self, slice: &mut Rows, day: Day, pile: &DayPile, block: &[Word]) -> Result<()> {
        let (shape, before) = (&*pile.shape, slice.len());
        let width = shape.words();
        let words = |at: usize| block.chunks_exact(width).map(move |row| &row[at..]);
        let mut at = shape.user_words + 2;
        slice.offsets.extend(words(0).map(|row| user(shape, row)));
        (slice.times)
            .extend(words(shape.user_words).map(|time| unpack_time(wide(time), day, self.order)));

        let room = slice.offsets.capacity();
        let mut add = |name: String,
                       texts: Option<&Arc<Vec<String>>>,
                       fill: &mut dyn FnMut(&mut Vec<i64>)| {
            let cells = slice.columns.entry(name).or_insert_with(|| Cells {
                values: Vec::with_capacity(room),
                texts: texts.cloned(),
            });
            cells.values.resize(before, Cells::MISSING);
            fill(&mut cells.values);
        };
        for (own, is_kept) in shape.columns.iter().zip(&pile.is_kept) {
            if *is_kept && own.is_amount {
                let stored = words(at).map(|cell| {
                    Packed(wide(cell))
                        .amount()
                        .map_or(Ok(amount::NONE), amount::stored)
                });
                let stored: Vec<[i64; 2]> = stored.collect::<Result<_>>()?;
                for (half, name) in [column::units(&own.name), column::places(&own.name)]
                    .into_iter()
                    .enumerate()
                {
                    add(name, None, &mut |cells| {
                        cells.extend(stored.iter().map(|it| it[half]))
                    });
                }
            } else if *is_kept {
                let number = |cell: &[Word]| i64::from(u32::from_le_bytes(cell[0]).wrapping_add(1));
                let texts = self.texts.get(&own.name);
                add(column::property(&own.name), texts, &mut |cells| {
                    cells.extend(words(at).map(number))
                });
            }
            at += 1 + usize::from(own.is_amount);
        }
        let id = shape.has_ids.then(|| column::ID.to_owned());
        for name in id
            .into_iter()
            .chain(shape.record_kind.map(|kind| format!("{RECORD}{kind}")))
        {
            if name == column::ID || pile.file.is_some() {
                add(name, None, &mut |cells| {
                    cells.extend(words(at).map(|hash| wide(hash) as i64))
                });
            }
            at += 2;
        }
        if let Some(file) = pile.file {
            add(FILE.into(), None, &mut |cells| {
                cells.extend(words(0).map(|_| file as i64))
            });
        }
        Ok(())
    }
}

#[inline(always)]
fn user(shape: &Shape, row: &[Word]) -> u64 {
    match shape.user_words {
        1 => u32::from_le_bytes(row[0]).into(),
        _ => wide(row),
    }
}
