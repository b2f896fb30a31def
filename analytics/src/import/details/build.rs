//! Makes the keys of a day's details from its rows.
//!
//! The rows are sorted by user once, and every family is read off that order, so each key is written
//! once and from left to right. Helpers sort and add up while the import's own thread writes.

use bitshelf::{Key, Transaction};

use super::Wanted;
use super::gather::{Gathered, Renumber, Shape};
use super::map::Packed;
use super::piles::Word;
use super::slices::Slices;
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
/// A smaller slice would add so little to a key that its last chunk was rewritten again and again.
const LEAST_SLICE_BYTES: usize = 6 << 20;

/// Piles of one event and day, and the families that all their rows are added to.
pub struct Addition<'a> {
    pub day: Day,
    pub piles: Vec<usize>,
    pub families: Vec<&'a Family>,
}

pub struct Builder<'a> {
    rules: &'a Rules<'a>,
    wanted: &'a Wanted,
    slices: Slices<'a>,
    /// The decimal places of each column of sums.
    places: Vec<u8>,
    helpers: usize,
}

/// What is added to one key, by ascending offset.
struct Run {
    key: Key,
    is_measure: bool,
    rows: Vec<(u64, i64)>,
}

impl Run {
    fn bytes(&self) -> usize {
        size_of::<Run>() + self.key.name().len() + self.rows.capacity() * FAMILY_BYTES
    }
}

/// The property by whose values rows are kept apart, or none for all rows together.
type Grouping = Option<usize>;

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
        gathered: &'a Gathered,
        renumber: &'a Renumber<'a>,
    ) -> Result<Builder<'a>> {
        let most_places = wanted.found.lock().most_places.clone();
        let places = wanted.sums().zip(most_places);
        let places = places.map(|(column, most)| widen_places(tx, column, most));
        let helpers = (rules.import.workers() - 1).clamp(1, MOST_HELPERS);
        let families = Family::all_of(&wanted.properties, &wanted.measures).len();
        let row_bytes =
            gathered.shape.words * size_of::<Word>() + SORTING_BYTES + families * FAMILY_BYTES;
        // Besides those of the helpers, one slice is being written.
        let slice_bytes = (rules.import.memory / 3 * 2 / (helpers + 1)).max(LEAST_SLICE_BYTES);
        Ok(Builder {
            places: places.collect::<Result<_>>()?,
            slices: Slices::new(gathered, renumber, slice_bytes / row_bytes),
            rules,
            wanted,
            helpers,
        })
    }

    pub fn add(&self, tx: &mut Transaction, event: &str, additions: &[Addition]) -> Result<()> {
        let properties = (0..self.wanted.properties.len()).map(Some);
        let groupings = Vec::from_iter([None].into_iter().chain(properties));
        // A large day is cut anew for each grouping. Cut by user alone, each slice would add a
        // little to the keys of every value.
        let tasks = additions.iter().flat_map(|addition| {
            let together = if self.slices.is_one(&addition.piles) {
                groupings.len()
            } else {
                1
            };
            let is_needed =
                |grouping: &Grouping| self.families(addition, *grouping).next().is_some();
            let parts = groupings
                .chunks(together)
                .filter(move |part| part.iter().any(is_needed));
            parts.map(move |part| (addition, part))
        });
        let build = |(addition, groupings): (&Addition, &[Grouping]),
                     send: &mut dyn FnMut(Vec<Run>, usize) -> Result<()>| {
            self.slices
                .each(&addition.piles, groupings[0], &mut |slice| {
                    let runs = self.runs(event, addition, groupings, slice)?;
                    let bytes = runs.iter().map(Run::bytes).sum();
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
        relay::share_out(tasks, (self.helpers, ahead), build, write)
    }

    /// The number of distinct users in some piles.
    pub fn users(&self, tx: &mut Transaction, piles: &[usize]) -> Result<u64> {
        let (key, shape) = (keys::hidden("import:", "day"), self.slices.gathered.shape);
        self.slices.each(piles, None, &mut |slice| {
            let users = slice.chunks_exact(shape.words).map(|row| shape.user(row));
            tx.set_many(&key, &Vec::from_iter(users))?;
            Ok(())
        })?;
        let users = tx.count(&key)?;
        tx.delete(key)?;
        Ok(users)
    }

    fn families<'b>(
        &'b self,
        addition: &'b Addition,
        grouping: Grouping,
    ) -> impl Iterator<Item = &'b Family> {
        let columns = grouping.map_or(&[][..], |property| &self.wanted.properties[property]);
        (addition.families.iter().copied()).filter(move |family| family.property == columns)
    }

    /// What the rows of a slice add to each key of some groupings.
    fn runs(
        &self,
        event: &str,
        addition: &Addition,
        groupings: &[Grouping],
        slice: &[Word],
    ) -> Result<Vec<Run>> {
        let (shape, mut runs) = (self.slices.gathered.shape, Vec::new());
        let mut add = |grouping: Grouping, values: &[String], rows: &Sorted| {
            for family in self.families(addition, grouping) {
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
        for &grouping in groupings {
            let Some(property) = grouping else {
                add(grouping, &[], &all)?;
                continue;
            };
            let values = Vec::from_iter(rows().map(|row| shape.values(row, property)));
            for (values, rows) in group(&values) {
                add(
                    grouping,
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
    let mut totals = Vec::with_capacity(most);
    totals.push(last);
    // Whether a user has another row is anyone's guess, so this loop has no branch on it.
    for (user, amount) in rows {
        let (sum, overflows) = last.1.overflowing_add(amount);
        let joins = (user == last.0) & !overflows;
        last = (user, std::hint::select_unpredictable(joins, sum, amount));
        totals.truncate(totals.len() - usize::from(joins));
        totals.push(last);
    }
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
