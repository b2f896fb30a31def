//! Makes the keys of a day's details from its rows.
//!
//! The rows are sorted by user once, and every family is read off that order, so each key is written
//! once and from left to right. Helpers sort and add up while the import's own thread writes.

use std::path::Path;

use bitshelf::{Key, Transaction};

use super::Wanted;
use super::gather::{Gathered, Renumber, Shape};
use super::map::Packed;
use super::piles::{Piles, Word};
use crate::calendar::Day;
use crate::import::map::Rules;
use crate::import::relay;
use crate::store::details::{self, Family, Part, Series, widen_places};
use crate::store::keys;
use crate::{Measure, Result};

/// More helpers would only wait for the one writer.
const MOST_HELPERS: usize = 3;
/// What a row takes while it is sorted and grouped, and in each family.
const SORTING_BYTES: usize = 48;
const FAMILY_BYTES: usize = 16;
/// With the most words that a row can have, their places in a slice still fit into 32 bits.
const MOST_SLICE_ROWS: usize = 1 << 22;
/// The users that are looked at for each slice, to cut a large day evenly.
const SAMPLES_PER_SLICE: usize = 64;

/// Piles of one event and day, and the families that all their rows are added to.
pub struct Addition<'a> {
    pub day: Day,
    pub piles: Vec<usize>,
    pub families: Vec<&'a Family>,
}

pub struct Builder<'a> {
    rules: &'a Rules<'a>,
    wanted: &'a Wanted,
    gathered: &'a Gathered,
    renumber: &'a Renumber<'a>,
    folder: &'a Path,
    /// The decimal places of each column of sums.
    places: Vec<u8>,
    helpers: usize,
    /// The most rows that are sorted together, which are a *slice*.
    slice_rows: usize,
}

/// What is added to one key, by ascending offset.
struct Run {
    key: Key,
    is_measure: bool,
    rows: Vec<(u64, i64)>,
}

/// Some rows, by ascending user.
#[derive(Default)]
struct Sorted {
    users: Vec<u64>,
    /// By column of sums.
    amounts: Vec<Vec<Packed>>,
}

impl<'a> Builder<'a> {
    /// Also gives the stored sums as many decimal places as the new ones need.
    pub fn new(
        tx: &mut Transaction,
        rules: &'a Rules<'a>,
        wanted: &'a Wanted,
        (gathered, renumber): (&'a Gathered, &'a Renumber<'a>),
        folder: &'a Path,
    ) -> Result<Builder<'a>> {
        let most_places = wanted.found.lock().most_places.clone();
        let places = wanted.sums().zip(most_places);
        let places = places.map(|(column, most)| widen_places(tx, column, most));
        let helpers = rules.import.workers().min(MOST_HELPERS);
        let families = Family::all_of(&wanted.properties, &wanted.measures).len();
        let row_bytes =
            gathered.shape.words * size_of::<Word>() + SORTING_BYTES + families * FAMILY_BYTES;
        Ok(Builder {
            places: places.collect::<Result<_>>()?,
            // Besides those of the helpers, one slice is being written.
            slice_rows: (rules.import.memory / 3 * 2 / (helpers + 1) / row_bytes)
                .clamp(256, MOST_SLICE_ROWS),
            rules,
            wanted,
            gathered,
            renumber,
            folder,
            helpers,
        })
    }

    pub fn add(&self, tx: &mut Transaction, event: &str, additions: &[Addition]) -> Result<()> {
        let build = |addition: &Addition, send: &mut dyn FnMut(Vec<Run>, usize) -> Result<()>| {
            self.each_slice(&addition.piles, &mut |slice| {
                let runs = self.runs(event, addition, slice)?;
                let bytes = runs
                    .iter()
                    .map(|run| run.rows.capacity() * FAMILY_BYTES + 256);
                let bytes = bytes.sum();
                send(runs, bytes)
            })
        };
        let write = |runs: Vec<Run>| {
            tx.check_cancelled()?;
            runs.iter().try_for_each(|run| {
                Series::add(
                    tx,
                    self.rules.settings,
                    (&run.key, run.is_measure),
                    &run.rows,
                )
            })
        };
        let ahead = self.rules.import.memory / 8;
        relay::share_out(additions.iter(), (self.helpers, ahead), build, write)
    }

    /// The number of distinct users in some piles.
    pub fn users(&self, tx: &mut Transaction, piles: &[usize]) -> Result<u64> {
        let (key, shape) = (keys::hidden("import:", "day"), self.gathered.shape);
        self.each_slice(piles, &mut |slice| {
            let users = slice.chunks_exact(shape.words).map(|row| shape.user(row));
            tx.set_many(&key, &Vec::from_iter(users))?;
            Ok(())
        })?;
        let users = tx.count(&key)?;
        tx.delete(key)?;
        Ok(users)
    }

    /// Shows `visit` the rows of some piles, a slice at a time. No slice has a lower user than an
    /// earlier one, unless a few users have a slice's worth of rows.
    fn each_slice(
        &self,
        piles: &[usize],
        visit: &mut dyn FnMut(&[Word]) -> Result<()>,
    ) -> Result<()> {
        let shape = self.gathered.shape;
        let read = |visit: &mut dyn FnMut(&mut [Word]) -> Result<()>| {
            (piles.iter()).try_for_each(|pile| self.gathered.read(*pile, self.renumber, visit))
        };
        let rows: u64 = piles.iter().map(|pile| self.gathered.rows(*pile)).sum();
        if rows <= self.slice_rows as u64 {
            return self.fill_slices(rows, read, visit);
        }

        // A quarter of each slice is left for the error of the sample.
        let step = self.slice_rows / 4 * 3 / SAMPLES_PER_SLICE;
        let (mut sample, mut passed) = (Vec::new(), 0);
        read(&mut |block| {
            let rows = block.chunks_exact(shape.words);
            let first = (step - passed) % step;
            passed = (passed + rows.len()) % step;
            sample.extend(rows.skip(first).step_by(step).map(|row| shape.user(row)));
            Ok(())
        })?;
        sample.sort_unstable();
        let borders = Vec::from_iter(sample.into_iter().step_by(SAMPLES_PER_SLICE).skip(1));
        let mut ranges = Piles::new(self.folder, self.rules.import.memory / 16 / self.helpers);
        read(&mut |block| {
            for row in block.chunks_exact(shape.words) {
                let range = borders.partition_point(|border| *border <= shape.user(row));
                ranges.push(range, |held| row.iter().for_each(|word| held.push(*word)));
            }
            ranges.relieve()
        })?;
        (0..ranges.count()).try_for_each(|range| {
            let rows = ranges.words(range) / shape.words as u64;
            self.fill_slices(rows, |visit| ranges.read(range, visit), visit)
        })
    }

    /// Joins and cuts the blocks that `read` shows, which have this many rows, into slices.
    fn fill_slices(
        &self,
        rows: u64,
        read: impl FnOnce(&mut dyn FnMut(&mut [Word]) -> Result<()>) -> Result<()>,
        visit: &mut dyn FnMut(&[Word]) -> Result<()>,
    ) -> Result<()> {
        let full = rows.clamp(1, self.slice_rows as u64) as usize * self.gathered.shape.words;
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

    /// What the rows of a slice add to each key.
    fn runs(&self, event: &str, addition: &Addition, slice: &[Word]) -> Result<Vec<Run>> {
        let (shape, mut runs) = (self.gathered.shape, Vec::new());
        let mut add = |columns: &[String], values: &[String], rows: &Sorted| {
            for family in (addition.families.iter()).filter(|it| it.property == columns) {
                let (series, rows) = (
                    Series::new(event, family, values),
                    self.totals(family, rows)?,
                );
                runs.extend((!rows.is_empty()).then(|| Run {
                    key: series.key(Part::Day(addition.day)),
                    is_measure: series.is_measure,
                    rows,
                }));
            }
            Ok::<_, crate::Error>(())
        };
        let (users, starts) = by_user(slice, shape);
        let rows = || starts.iter().map(|start| &slice[*start as usize..]);
        let amounts = |sum| rows().map(|row| shape.amount(row, sum)).collect();
        let all = Sorted {
            amounts: (0..self.places.len()).map(amounts).collect(),
            users,
        };
        add(&[], &[], &all)?;
        for (property, columns) in self.wanted.properties.iter().enumerate() {
            let values = Vec::from_iter(rows().map(|row| shape.values(row, property)));
            for (values, rows) in group(&values) {
                add(
                    columns,
                    &self.wanted.values_of(property, values),
                    &all.pick(&rows),
                )?;
            }
        }
        Ok(runs)
    }

    /// Each user's sum or number of rows.
    fn totals(&self, family: &Family, rows: &Sorted) -> Result<Vec<(u64, i64)>> {
        let is_summed =
            |column: &String| matches!(&family.measure, Some(Measure::Sum(own)) if own == column);
        let (users, most) = (rows.users.iter().copied(), rows.users.len());
        let Some(sum) = self.wanted.sums().position(is_summed) else {
            return Ok(add_up(users.map(|user| (user, 1)), most));
        };
        let (places, mut fits) = (self.places[sum], true);
        let scaled = |(user, amount): (u64, &Packed)| {
            let units = amount.at_places(places)?;
            fits &= units.is_some();
            Some((user, units?))
        };
        let totals = add_up(users.zip(&rows.amounts[sum]).filter_map(scaled), most);
        fits.then_some(totals).ok_or_else(details::total_too_large)
    }
}

impl Sorted {
    fn pick(&self, rows: &[u32]) -> Sorted {
        fn pick<T: Copy>(column: &[T], rows: &[u32]) -> Vec<T> {
            rows.iter().map(|row| column[*row as usize]).collect()
        }
        Sorted {
            users: pick(&self.users, rows),
            amounts: self.amounts.iter().map(|it| pick(it, rows)).collect(),
        }
    }
}

/// Each number of values that occurs, with its rows in order.
fn group(values: &[u32]) -> Vec<(u32, Vec<u32>)> {
    // The number of no value is the highest, and becomes 0.
    let place = |number: &u32| number.wrapping_add(1) as usize;
    let mut group_at = vec![u32::MAX; values.iter().map(place).max().unwrap_or(0) + 1];
    let mut groups = Vec::new();
    for (number, row) in values.iter().zip(0..) {
        let group = &mut group_at[place(number)];
        if *group == u32::MAX {
            *group = groups.len() as u32;
            groups.push((*number, Vec::new()));
        }
        groups[*group as usize].1.push(row);
    }
    groups
}

/// Makes one row of each user's neighbouring rows, of which there are at `most` so many. Where that
/// would overflow they stay apart, for the engine to judge with the stored total.
#[inline(always)]
fn add_up(mut rows: impl Iterator<Item = (u64, i64)>, most: usize) -> Vec<(u64, i64)> {
    let Some(mut last) = rows.next() else {
        return Vec::new();
    };
    let (mut totals, mut kept) = (vec![last; most], 0);
    // Whether a user has another row is anyone's guess, so this loop has no branch on it.
    for (user, amount) in rows {
        let (sum, overflows) = last.1.overflowing_add(amount);
        let joins = (user == last.0) & !overflows;
        last = (user, std::hint::select_unpredictable(joins, sum, amount));
        kept += usize::from(!joins);
        totals[kept] = last;
    }
    totals.truncate(kept + 1);
    totals
}

/// The user of each row in ascending order, and where each of those rows starts.
fn by_user(slice: &[Word], shape: Shape) -> (Vec<u64>, Vec<u32>) {
    let rows = slice.chunks_exact(shape.words).enumerate();
    let rows = rows.map(|(index, row)| (shape.user(row), (index * shape.words) as u32));
    if rows.clone().any(|(user, _)| user > u32::MAX.into()) {
        let mut rows: Vec<_> = rows.collect();
        rows.sort_unstable();
        return rows.into_iter().unzip();
    }
    // Single words sort twice as fast as pairs.
    let mut packed = Vec::from_iter(rows.map(|(user, start)| user << 32 | u64::from(start)));
    packed.sort_unstable();
    let starts = packed.iter().map(|word| *word as u32).collect();
    packed.iter_mut().for_each(|word| *word >>= 32);
    (packed, starts)
}
