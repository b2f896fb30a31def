//! Gathers the rows of each cell in memory, and writes them to scratch keys.

use std::collections::BTreeMap;

use bitshelf::{Key, Transaction};

use super::Wanted;
use super::map::Packed;
use crate::import::map::{NO_TARGET, Rules, Target};
use crate::store::details::{self, Series, widen_places};
use crate::store::{History, keys};
use crate::{Measure, Result};

/// By cell, the user's number and the amounts of each row.
#[derive(Default)]
pub struct Gathered {
    cells: Vec<Vec<u64>>,
    bytes: usize,
}

impl Wanted {
    /// The numbers of cells and of amounts that travel with each row.
    pub fn shape(&self) -> (usize, usize) {
        (self.properties.len(), self.sums().count())
    }
}

impl Gathered {
    /// `amounts` has two words for each.
    #[inline]
    pub fn insert(&mut self, cells: &[u32], user: u64, amounts: &[u32]) {
        for &cell in cells.iter().filter(|cell| **cell != NO_TARGET) {
            if self.cells.len() <= cell as usize {
                self.cells.resize_with(cell as usize + 1, Vec::new);
            }
            let (rows, stride) = (&mut self.cells[cell as usize], 1 + amounts.len() / 2);
            if rows.capacity() - rows.len() < stride {
                let more = rows.len() / 2 + stride;
                rows.reserve_exact(more);
                self.bytes += more * size_of::<u64>();
            }
            rows.push(user);
            for [low, high] in amounts.as_chunks().0 {
                rows.push(u64::from(*low) | u64::from(*high) << 32);
            }
        }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

/// The scratch keys that have been written. A cell has one for its users and for each measure, each
/// time that memory was full.
#[derive(Default)]
pub struct Parts {
    /// By cell, how often it was written.
    times: Vec<usize>,
    /// Each event as it was before the import, by its number.
    pub(super) before: BTreeMap<u32, History>,
}

fn key(cell: usize, measure: usize, time: usize) -> Key {
    keys::hidden("import:cell:", format_args!("{cell}:{measure}:{time}"))
}

impl Parts {
    /// The keys of a cell, of which some may be missing. `measure` is 0 for users, and otherwise
    /// 1 more than its place among those wanted.
    pub(super) fn keys(&self, cell: usize, measure: usize) -> impl Iterator<Item = Key> + use<> {
        (0..self.times.get(cell).copied().unwrap_or(0)).map(move |time| key(cell, measure, time))
    }

    pub(super) fn delete(&self, tx: &mut Transaction, rules: &Rules) -> Result<()> {
        let measures = rules.details.as_ref().map_or(0, |it| it.measures.len());
        for cell in 0..self.times.len() {
            for key in (0..=measures).flat_map(|measure| self.keys(cell, measure)) {
                tx.delete(key)?;
            }
        }
        Ok(())
    }

    /// It must come before the days of these rows are written. `offset` renumbers a user.
    pub fn write(
        &mut self,
        tx: &mut Transaction,
        rules: &Rules,
        gathered: Gathered,
        offset: impl Fn(u64) -> u64,
    ) -> Result<()> {
        let Some(wanted) = &rules.details else {
            return Ok(());
        };
        let stride = 1 + wanted.sums().count();
        let first_sum = wanted.measures.len() + 2 - stride;
        let mut places = Vec::new();
        for (index, column) in wanted.sums().enumerate() {
            let amounts = gathered
                .cells
                .iter()
                .flat_map(|rows| rows.chunks_exact(stride));
            let most = amounts
                .filter_map(|row| Some(Packed(row[1 + index]).unpack()?.1))
                .max();
            let written = (0..self.times.len()).flat_map(|cell| self.keys(cell, first_sum + index));
            places.push(widen_places(tx, column, most.unwrap_or(0), written)?);
        }
        self.times
            .resize(self.times.len().max(gathered.cells.len()), 0);
        let mut rows = Vec::new();
        for (cell, mut words) in gathered
            .cells
            .into_iter()
            .enumerate()
            .filter(|(_, it)| !it.is_empty())
        {
            tx.check_cancelled()?;
            let target = wanted.found.lock().cells.items[cell].target;
            if let Target::Day(event, _) = rules.targets.target(target as usize)
                && !self.before.contains_key(&event)
            {
                self.before
                    .insert(event, History::load(tx, &rules.targets.event_name(event))?);
            }
            words
                .iter_mut()
                .step_by(stride)
                .for_each(|user| *user = offset(*user));
            let sorted = by_user(&words, stride);
            let time = self.times[cell];
            self.times[cell] += 1;

            rows.clear();
            let each_user = sorted.chunk_by(|a, b| a.0 == b.0);
            rows.extend(each_user.map(|same| (same[0].0, same.len() as i64)));
            Series::add(tx, rules.settings, (&key(cell, 0, time), false), &rows)?;
            if wanted.measures.first() == Some(&Measure::Count) {
                Series::add(tx, rules.settings, (&key(cell, 1, time), true), &rows)?;
            }
            for (index, places) in places.iter().enumerate() {
                rows.clear();
                for (user, row) in &sorted {
                    if let Some((units, own)) = Packed(words[row * stride + 1 + index]).unpack() {
                        let units = units.checked_mul(10i64.pow((places - own).into()));
                        rows.push((*user, units.ok_or_else(details::total_too_large)?));
                    }
                }
                if !rows.is_empty() {
                    Series::add(
                        tx,
                        rules.settings,
                        (&key(cell, first_sum + index, time), true),
                        &rows,
                    )?;
                }
            }
        }
        Ok(())
    }
}

/// The user and the index of each row, by user.
fn by_user(words: &[u64], stride: usize) -> Vec<(u64, usize)> {
    let users = words.iter().step_by(stride).copied();
    let index_bits = usize::BITS - users.len().leading_zeros();
    if users.clone().any(|user| user.leading_zeros() < index_bits) {
        let mut rows: Vec<_> = users.zip(0..).collect();
        rows.sort_unstable();
        return rows;
    }
    // Single words sort twice as fast as pairs.
    let mut packed: Vec<u64> = users
        .zip(0..)
        .map(|(user, row)| user << index_bits | row)
        .collect();
    packed.sort_unstable();
    let unpack = |word: u64| {
        (
            word >> index_bits,
            (word & ((1 << index_bits) - 1)) as usize,
        )
    };
    packed.into_iter().map(unpack).collect()
}
