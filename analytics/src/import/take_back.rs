//! Takes back what a replaced load did besides filling days: its segments and its joins.
//!
//! Neither belongs to a day, so they go only when all of the load's days have gone.

use std::collections::BTreeMap;

use bitshelf::Transaction;

use super::Replaced;
use crate::Result;
use crate::calendar::Day;
use crate::store::loads::{self, Load, LoadedFile};
use crate::store::{History, contributions};

/// The joins of the last load, undone on trial.
///
/// An id that was new in that load has no data from elsewhere, so parting it from its user is exact
/// if all of the load goes. That is known only after reading, but the new rows of such an id must not
/// go to the old user. So it is parted first, and joined again if the load stays.
#[derive(Default)]
pub(super) struct Parted {
    load: u64,
    /// The offsets of each alias and its user.
    links: Vec<(u64, u64)>,
}

impl Parted {
    /// Nothing may have been written since `load`, whose ids start at `first_offset`.
    pub fn from_last(tx: &mut Transaction, load: u64, first_offset: u64) -> Result<Parted> {
        let links = tx.part_ids_from(first_offset)?;
        Ok(Parted { load, links })
    }

    fn join_again(self, tx: &mut Transaction) -> Result<()> {
        let offsets = Vec::from_iter(self.links.into_iter().flat_map(<[u64; 2]>::from));
        let ids = tx.ids_of(&offsets)?;
        let pairs = ids.as_chunks().0.iter();
        let pairs = pairs.filter_map(|[alias, user]| alias.as_ref().zip(user.as_ref()));
        tx.join_ids(&Vec::from_iter(pairs))?;
        Ok(())
    }
}

/// Notes in the earlier loads that the load `newest` has replaced these days with these files, and
/// takes back those that have no day left.
pub(super) fn take_back(
    tx: &mut Transaction,
    newest: u64,
    (files, days): (&[LoadedFile], &BTreeMap<String, BTreeMap<Day, u64>>),
    mut parted: Parted,
) -> Result<Vec<Replaced>> {
    let mut all = Vec::new();
    loads::change(tx, |tx, load| {
        if !load.note_replacement(tx, files)? || load.is_taken_back {
            return Ok(());
        }
        let left = days_left(tx, load, days)?;
        let mut replaced = Replaced {
            load: load.number,
            days_left: left.len() as u64,
            first_left: (left.into_iter().min()).map(|(day, event)| (event, day.date())),
            segments_stay: load.segments > 0,
            joins_left: load.joined,
            ..Replaced::default()
        };
        load.is_taken_back = replaced.days_left == 0;
        if load.is_taken_back && contributions::are_kept(load.number, newest) {
            replaced.removed_from_segments = contributions::take_back(tx, load.number, newest)?;
            replaced.segments_stay = false;
        }
        if load.is_taken_back && parted.load == load.number {
            replaced.parted = std::mem::take(&mut parted.links).len() as u64;
            replaced.joins_left = load.joined.saturating_sub(replaced.parted);
        }
        all.push(replaced);
        Ok(())
    })?;
    parted.join_again(tx).map(|()| all)
}

/// Takes the `replaced` days, and those that have been deleted, out of a load's record. Returns the
/// others.
fn days_left(
    tx: &Transaction,
    load: &mut Load,
    replaced: &BTreeMap<String, BTreeMap<Day, u64>>,
) -> Result<Vec<(Day, String)>> {
    let (mut left, mut histories) = (Vec::new(), BTreeMap::new());
    for loaded in load.files.iter_mut().flat_map(|file| &mut file.events) {
        let event = loaded.event.clone();
        if !histories.contains_key(&event) {
            histories.insert(event.clone(), History::load(tx, &event)?);
        }
        let is_replaced = |day: Day| {
            replaced
                .get(&event)
                .is_some_and(|days| days.contains_key(&day))
        };
        loaded.keep_days(|day| !histories[&event].lacks(day) && !is_replaced(day));
        left.extend(loaded.days().map(|day| (day, event.clone())));
    }
    left.sort_unstable();
    left.dedup();
    Ok(left)
}
