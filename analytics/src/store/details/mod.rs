//! What an event keeps besides who did it each day: its users by property, counts and sums.
//!
//! Together these are its *details*. A [`Family`] is one kind of them, such as the sum of `amount`
//! by `country`. A [`Series`] is a family for one value, such as `DE`, and has a hidden key for each
//! day, roll-up and archived period. One record for each event, [`Details`], says which families it
//! has and which days each of them lacks.

mod days;
mod places;
mod read;
mod series;
mod upkeep;

use bitshelf::{Key, Transaction, View};
use serde::{Deserialize, Serialize};

pub(crate) use days::Days;
pub(crate) use places::{places_of, widen_places};
pub(crate) use read::{Reader, not_kept};
pub use series::Measure;
pub(crate) use series::{Family, Held, Part, Series, total_too_large};
pub(super) use upkeep::{
    archive, delete_days, delete_event, forget_archive, merge_totals, refresh_rollups, restore,
};

use super::{History, keys, record};
use crate::Result;
use crate::calendar::{Day, Span};

/// The most values that a property may have in one import, or on one day.
pub(crate) const MOST_VALUES: usize = 10_000;
pub(crate) const RECORD: &str = "details:";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Details {
    #[serde(skip)]
    event: String,
    /// Each with its gaps: days on which the event may have rows that the family lacks.
    families: Vec<(Family, Days)>,
    /// The months that have been rolled up, each with how many days the event had in it then.
    rolled_up: Vec<(Span, usize)>,
    /// The days with rows that were tracked, of whose times nothing is known.
    pub tracked: Days,
    /// Whether the archived counts and sums include days that have since been imported again.
    archive_is_stale: bool,
}

fn key(event: &str) -> Key {
    keys::hidden(RECORD, event)
}

impl Details {
    pub fn load(view: &View, event: &str) -> Result<Details> {
        let details = record::read_json(view, &key(event))?.unwrap_or_default();
        let event = event.to_owned();
        Ok(Details { event, ..details })
    }

    pub fn save(&self, tx: &mut Transaction) -> Result<()> {
        if self.is_empty() {
            tx.delete(key(&self.event))?;
            return Ok(());
        }
        record::write_json(tx, &key(&self.event), self)
    }

    pub fn is_empty(&self) -> bool {
        self.families.is_empty()
    }

    pub fn families(&self) -> impl Iterator<Item = &Family> + Clone {
        self.families.iter().map(|(family, _)| family)
    }

    fn gaps(&self, family: &Family) -> Option<&Days> {
        let kept = self.families.iter().find(|(kept, _)| kept == family);
        kept.map(|(_, gaps)| gaps)
    }

    /// Whether `family` holds all rows that the event has on `day`.
    pub fn covers(&self, family: &Family, day: Day) -> bool {
        self.gaps(family).is_some_and(|gaps| !gaps.holds(day))
    }

    /// Notes that rows which the archive has counted are no longer the truth.
    pub fn spoil_archive(&mut self) {
        self.archive_is_stale = true;
    }

    pub fn has_stale_archive(&self) -> bool {
        self.archive_is_stale
    }

    /// Whether some row of the event has had a value or an amount in `column`.
    pub fn has_had(&self, view: &View, column: &str) -> Result<bool> {
        for family in self.families() {
            let place = family.property.iter().position(|own| own == column);
            let is_summed = matches!(&family.measure, Some(Measure::Sum(own)) if own == column);
            let shows =
                |values: &Vec<String>| is_summed || place.is_some_and(|at| !values[at].is_empty());
            if (is_summed || place.is_some())
                && Series::values(view, &self.event, family)?.iter().any(shows)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Starts keeping those of `families` that are new. They lack the `earlier` days.
    pub fn keep(&mut self, families: Vec<Family>, earlier: Option<Span>) -> Result<()> {
        for family in families {
            if self.gaps(&family).is_none() {
                self.families.push((family, Days::from_iter(earlier)));
            }
        }
        Family::check_number(self.families.len())
    }

    /// Notes, for each family, whether it holds all rows of `day`. `covers` is told if it did before.
    pub fn set_covered(&mut self, day: Day, covers: impl Fn(&Family, bool) -> bool) {
        for (family, gaps) in &mut self.families {
            gaps.put(day, !covers(family, !gaps.holds(day)));
        }
    }

    /// The keys to which a new row of `series` on `day` is added: the day's, and a roll-up's.
    pub fn keys_for(&self, view: &View, series: &Series, day: Day) -> Result<Vec<Key>> {
        let mut keys = vec![series.key(Part::Day(day))];
        for (month, _) in self.rolled_up.iter().filter(|(month, _)| month.holds(day)) {
            let rollup = series.key(Part::RollUp(*month));
            keys.extend(view.info(&rollup)?.map(|_| rollup));
        }
        Ok(keys)
    }

    /// Deletes what the families that `picks` hold for `days`.
    pub fn clear(
        &mut self,
        tx: &mut Transaction,
        days: &[Day],
        picks: impl Fn(&Family) -> bool,
    ) -> Result<()> {
        for series in self.delete_rows(tx, days, picks)? {
            for (origin, day) in series.shares(tx)? {
                if days.contains(&day) {
                    tx.delete(series.key(Part::Share(origin, day)))?;
                }
            }
        }
        Ok(())
    }

    /// Like [`clear`](Self::clear), for rows that go on counting elsewhere. Merged sources keep their
    /// shares, so that they do not add those rows again. Returns the series.
    fn delete_rows(
        &mut self,
        tx: &mut Transaction,
        days: &[Day],
        picks: impl Fn(&Family) -> bool,
    ) -> Result<Vec<Series>> {
        self.unroll(tx, |month| days.iter().any(|day| month.holds(*day)))?;
        let mut all = Vec::new();
        for family in self.families().filter(|family| picks(family)) {
            all.extend(Series::all(tx, &self.event, family)?);
        }
        for series in &all {
            for day in days {
                tx.delete(series.key(Part::Day(*day)))?;
            }
        }
        Ok(all)
    }

    /// Deletes the roll-ups of the months that `picks`. The next upkeep builds them again.
    pub fn unroll(&mut self, tx: &mut Transaction, picks: impl Fn(Span) -> bool) -> Result<()> {
        let months: Vec<_> = self
            .rolled_up
            .extract_if(.., |(month, _)| picks(*month))
            .collect();
        if !months.is_empty() {
            for series in self.all_series(tx)? {
                for (month, _) in &months {
                    tx.delete(series.key(Part::RollUp(*month)))?;
                }
            }
        }
        Ok(())
    }

    fn all_series(&self, view: &View) -> Result<Vec<Series>> {
        let mut all = Vec::new();
        for family in self.families() {
            all.extend(Series::all(view, &self.event, family)?);
        }
        Ok(all)
    }

    /// The months whose roll-ups hold exactly the days that the event has in them.
    fn exact_rollups<'a>(&'a self, history: &'a History) -> impl Iterator<Item = Span> + 'a {
        let exact =
            (self.rolled_up.iter()).filter(|(month, days)| history.kept_in(*month).len() == *days);
        exact.map(|(month, _)| *month)
    }
}
