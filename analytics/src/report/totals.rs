//! How often and how much: totals by period, and the top users.

use bitshelf::{Expr, Values};
use jiff::civil::Date;

use super::Reports;
use super::frame::Lookback;
use super::selection::Selection;
use crate::calendar::{Period, Span};
use crate::store::History;
use crate::store::details::{Details, Family, Reader, places_of};
use crate::{Decimal, Error, Measure, Result};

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

/// The series that hold one measure of some events, each row once.
pub(super) struct Measured<'a> {
    series: Vec<(&'a History, Reader)>,
    pub places: u8,
}

impl Measured<'_> {
    /// Each user's total over `span`.
    pub fn over(&self, span: Span) -> Result<Values> {
        let mut keys = Vec::new();
        for (history, reader) in &self.series {
            keys.extend(reader.cover(history, span)?);
        }
        Ok(Values::keys(keys))
    }
}

impl Reports<'_> {
    /// The total of each period, zeros included. See [`Total`].
    pub fn totals(&self, event: &str, measure: &Measure) -> Result<Vec<Total>> {
        let events = self.select(event)?;
        let measured = self.measured(&events, measure)?;
        let slots = self.frame(&[&events], self.by, Lookback::Days(0))?.slots();
        let periods = slots.iter().map(|slot| measured.over(slot.days));
        let periods = periods.collect::<Result<Vec<_>>>()?;
        let in_audience = self.in_audience(&events)?;
        let total = |(values, active): (Values, super::Active)| {
            let sum = self.view.sum_values(in_audience(values))?;
            Ok(Total {
                period: active.period,
                users: active.users,
                total: Decimal::new(sum, measured.places),
                complete: active.complete,
                whole: active.whole,
            })
        };
        periods
            .into_iter()
            .zip(self.active(event)?)
            .map(total)
            .collect()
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
        let measured = self.measured(&events, measure)?;
        let range = self
            .frame(&[&events], Period::Total, Lookback::Days(0))?
            .range;
        let rows = self
            .view
            .top_values(self.in_audience(&events)?(measured.over(range)?), limit)?;
        let offsets: Vec<u64> = rows.iter().map(|(offset, _)| *offset).collect();
        let ids = match self.id_map_for(&[&events])? {
            Some(map) => map.ids_of(self.view, &offsets)?,
            None if events.uses_ids() => self.view.ids_of(&offsets)?,
            None => vec![None; rows.len()],
        };
        let named = |((offset, total), id): ((u64, i64), Option<Vec<u8>>)| {
            let id = id.unwrap_or_else(|| offset.to_string().into());
            (id, Decimal::new(total.into(), measured.places))
        };
        Ok(rows.into_iter().zip(ids).map(named).collect())
    }

    /// The counts and sums that all the events of a selector keep.
    pub fn measures(&self, event: &str) -> Result<Vec<Measure>> {
        let mut shared: Option<Vec<Measure>> = None;
        for history in self.select(event)?.histories() {
            let details = Details::load(self.view, &history.event)?;
            let whole = details
                .families()
                .filter(|family| family.property.is_empty());
            let own: Vec<Measure> = whole.filter_map(|family| family.measure.clone()).collect();
            shared
                .get_or_insert_with(|| own.clone())
                .retain(|measure| own.contains(measure));
        }
        Ok(shared.unwrap_or_default())
    }

    /// Rows are counted once, however many alternatives of the selector they match.
    pub(super) fn measured<'h>(
        &self,
        events: &'h Selection,
        measure: &Measure,
    ) -> Result<Measured<'h>> {
        let mut series: Vec<(&History, Reader)> = Vec::new();
        // An event as a whole comes before its narrower histories.
        for history in events.histories().filter(|history| history.exists()) {
            let (property, values) = match &history.narrowed {
                Some(users) => (&users.family.property[..], &users.values[..]),
                None => (&[][..], &[][..]),
            };
            if let Some((_, earlier)) = series
                .last()
                .filter(|(last, _)| last.event == history.event)
            {
                match &earlier.family.property[..] {
                    [] => continue,
                    columns if columns == property => {}
                    columns => {
                        let mut property = [columns, property].concat();
                        property.sort_unstable();
                        property.dedup();
                        return Err(Error::Invalid(format!(
                            "a row of {:?} could match two of these filters and count twice; filter each by {}",
                            history.event,
                            property.join(" and ")
                        )));
                    }
                }
            }
            let family = Family {
                measure: Some(measure.clone()),
                property: property.to_vec(),
            };
            let details = Details::load(self.view, &history.event)?;
            series.push((
                history,
                details.reader(self.view, history, family, values.to_vec())?,
            ));
        }
        let places = match measure {
            Measure::Count => 0,
            Measure::Sum(column) => places_of(self.view, column)?,
        };
        Ok(Measured { series, places })
    }

    fn in_audience(&self, events: &Selection) -> Result<impl Fn(Values) -> Values> {
        let audience = self.audience_of(&[events])?;
        Ok(
            move |values: Values| match (&audience.only, &audience.except) {
                (None, None) => values,
                (Some(only), None) => values.only(only),
                // As a mask on the values, a range may be of any size.
                _ => values.only(audience.narrow(Expr::range(..))),
            },
        )
    }
}
