//! How often and how much: totals by period, and the top users.

use std::sync::Arc;

use jiff::civil::Date;

use super::Reports;
use super::frame::Lookback;
use super::part::add_up;
use super::selection::{Events, Selection};
use crate::calendar::Period;
use crate::store::rows::{Filter, Kept, Measured, Met, Who};
use crate::{Decimal, Measure, Result};

/// Names a sum alike in all shards: its selector, its column, and the value of a split by a property.
pub(crate) type SumName = (String, String, Option<(String, String)>);

/// The users and the total of one period.
///
/// ```
/// use bitshelf_analytics::{Decimal, Measure, Reports, Tracker, User};
///
/// # let dir = tempfile::tempdir()?;
/// # let db = bitshelf::Db::open(dir.path())?;
/// let bought = |user, cents| User::id(user).did("buy").amount("price", Decimal::new(cents, 2));
/// Tracker::new(db.clone()).track_all([bought("ada", 10), bought("ada", 20), bought("bo", 5)])?;
///
/// let (snapshot, price) = (db.snapshot()?, Measure::Sum("price".into()));
/// let reports = Reports::new(&snapshot)?;
/// let today = reports.totals("buy", &price)?[0];
/// assert_eq!((today.users, today.total.to_string().as_str()), (2, "0.35"));
/// assert_eq!(reports.top("buy", &price, 1)?, [(b"ada".to_vec(), "0.3".parse()?)]);
/// let big_spenders = reports.matching("sum(buy, price) > 0.25")?;
/// assert_eq!(big_spenders.distinct_users("buy")?, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Total {
    /// The period's first day in the calendar.
    pub period: Date,
    /// Distinct users on its days inside the range.
    pub users: u64,
    /// The number of their events, or the sum of their amounts.
    pub total: Decimal,
    /// Whether the period has ended, within the range and within the days that were loaded.
    pub complete: bool,
    /// Whether it is complete, and the range does not cut its start either.
    pub whole: bool,
}

impl Reports<'_> {
    /// The total of each period, zeros included. See [`Total`].
    pub fn totals(&self, event: &str, measure: &Measure) -> Result<Vec<Total>> {
        let events = self.select(event)?;
        let slots = self.frame(&[&events], self.by, Lookback::Days(0))?.slots();
        let (spans, mut places) = (Vec::from_iter(slots.iter().map(|slot| slot.days)), 0);
        let sums = add_up(self.parts(&[&events])?, spans.len(), |part| {
            let (measured, whole) = (
                self.measured(&events, part.of(&events), measure)?,
                part.counts_all_of(),
            );
            let mut sums = measured.totals(&spans, whole)?;
            for (sum, span) in sums
                .iter_mut()
                .zip(&spans)
                .filter(|_| !whole.contains(&Who::Users))
            {
                *sum += self
                    .view
                    .sum_values(part.narrow_values(measured.over(*span)?))?;
            }
            places = measured.places;
            Ok(sums)
        })?;
        let total = |(sum, active): (i128, super::Active)| Total {
            period: active.period,
            users: active.users,
            total: Decimal::new(sum, places),
            complete: active.complete,
            whole: active.whole,
        };
        Ok(sums
            .into_iter()
            .zip(self.active(event)?)
            .map(total)
            .collect())
    }

    /// The ids of the `limit` users with the highest totals over the range, up to a million, and
    /// those totals. Of equal totals, the lower offset comes first. See [`Total`].
    pub fn top(
        &self,
        event: &str,
        measure: &Measure,
        limit: usize,
    ) -> Result<Vec<(Vec<u8>, Decimal)>> {
        let events = self.select(event)?;
        let range = self
            .frame(&[&events], Period::Total, Lookback::Days(0))?
            .range;
        let (mut rows, mut places) = (Vec::new(), 0);
        for part in self.parts(&[&events])? {
            let measured = self.measured(&events, part.of(&events), measure)?;
            for (bit, total) in self
                .view
                .top_values(part.narrow_values(measured.over(range)?), limit)?
            {
                rows.push((self.whole_offset(part.shard(), bit)?, total));
            }
            rows.sort_by_key(|(offset, total)| (std::cmp::Reverse(*total), *offset));
            rows.truncate(limit);
            places = measured.places;
        }
        let offsets: Vec<u64> = rows.iter().map(|(offset, _)| *offset).collect();
        let ids = match self.id_map_for(&[&events])? {
            Some(map) => map.ids_of(self.view, &offsets)?,
            None if events.is_mapped() => self.view.ids_of(&offsets)?,
            None => vec![None; rows.len()],
        };
        let named = |((offset, total), id): ((u64, i64), Option<Vec<u8>>)| {
            let id = id.unwrap_or_else(|| offset.to_string().into());
            (id, Decimal::new(total.into(), places))
        };
        Ok(rows.into_iter().zip(ids).map(named).collect())
    }

    /// The counts and sums that all the events of a selector keep.
    pub fn measures(&self, event: &str) -> Result<Vec<Measure>> {
        let mut shared: Option<Vec<Measure>> = None;
        for history in self.select(event)?.histories() {
            let own = self
                .rows_of(history)?
                .kept
                .as_ref()
                .map_or_else(Vec::new, Kept::measures);
            shared
                .get_or_insert_with(|| own.clone())
                .retain(|measure| own.contains(measure));
        }
        Ok(shared.unwrap_or_default())
    }

    /// The currencies that reports on a part of a whole have met, to compare with the other parts'.
    pub(crate) fn currencies_met(&self) -> Vec<(SumName, Met)> {
        let all = self.shared.currencies.lock();
        Vec::from_iter(
            all.iter()
                .map(|(sum, met)| (sum.clone(), met.0.lock().clone())),
        )
    }

    /// Rows are counted once, however many alternatives of the selector they match.
    pub(super) fn measured<'h>(
        &'h self,
        selection: &Selection,
        events: &'h Events,
        measure: &Measure,
    ) -> Result<Measured<'h>> {
        let currencies = match measure {
            Measure::Sum(amount) if self.shared.whole.is_some() => {
                let sum = (
                    selection.text.clone(),
                    amount.clone(),
                    self.property.clone(),
                );
                Arc::clone(self.shared.currencies.lock().entry(sum).or_default())
            }
            _ => Arc::default(),
        };
        let (mut measured, all) = (
            Measured::new(self.view, self.per_user(), measure, currencies)?,
            Filter::default(),
        );
        for same in events
            .0
            .chunk_by(|a, b| a.event == b.event)
            .filter(|same| same[0].exists())
        {
            let filters = same
                .iter()
                .map(|it| it.narrowed.as_ref().map_or(&all, |it| &it.filter));
            measured.add(&same[0], self.rows_of(&same[0])?, &Vec::from_iter(filters))?;
        }
        Ok(measured)
    }
}
