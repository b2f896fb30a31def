//! What remains of dropped days: everyone seen on them as one, or by week and month.

use std::collections::BTreeMap;

use bitshelf::{Key, Transaction};
use serde::{Deserialize, Serialize};

use super::keys;
use super::rows::{Holding, Kept, summary};
use crate::Result;
use crate::calendar::{Day, Period, Span};

const TOTALS: [Period; 2] = [Period::Month, Period::WEEK];

/// Each span runs from the first to the last day that went into its kind of holding.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Archive {
    pub merged: Option<Span>,
    pub totals: Option<Span>,
    #[serde(rename = "uses_ids")]
    pub is_mapped: bool,
}

/// A day on its way into the archive.
pub(super) struct Dropping {
    pub day: Day,
    pub users: Key,
    /// Whether its rows are to be summarised.
    pub has_rows: bool,
}

/// The week or month around a day.
fn total(period: Period, day: Day) -> (Span, Holding) {
    let span = period.around(day, Span::SUPPORTED);
    (span, Holding::dropped(period, span.first))
}

fn widen(span: &mut Option<Span>, by: Option<Span>) {
    *span = span.iter().copied().chain(by).reduce(Span::hull);
}

impl Archive {
    pub fn span(&self) -> Option<Span> {
        self.merged
            .into_iter()
            .chain(self.totals)
            .reduce(Span::hull)
    }

    /// Whether a day lies between the first and the last that were dropped.
    pub fn holds(&self, day: Day) -> bool {
        self.span().is_some_and(|span| span.holds(day))
    }

    pub fn widen_by(&mut self, other: &Archive) {
        widen(&mut self.merged, other.merged);
        widen(&mut self.totals, other.totals);
        self.is_mapped |= other.is_mapped;
    }

    /// Adds the users and the summaries of some days. The caller deletes their keys.
    pub(super) fn absorb(
        &mut self,
        tx: &mut Transaction,
        (event, kept): (&str, Option<&Kept>),
        days: &[Dropping],
        totals: bool,
    ) -> Result<()> {
        let mut sources: BTreeMap<Holding, Vec<&Dropping>> = BTreeMap::new();
        for dropping in days {
            let (span, holdings) = match totals {
                true => (
                    &mut self.totals,
                    TOTALS.map(|period| total(period, dropping.day).1).into(),
                ),
                false => (&mut self.merged, vec![Holding::AllDropped]),
            };
            widen(span, Some(Span::day(dropping.day)));
            (holdings.into_iter()).for_each(|into| sources.entry(into).or_default().push(dropping));
        }
        for (into, days) in sources {
            let users = days
                .iter()
                .map(|day| day.users.clone())
                .chain([into.bitmap(event)]);
            keys::store_or_delete(tx, &into.bitmap(event), keys::union(users.collect()))?;
            if let Some(kept) = kept {
                let days = days
                    .iter()
                    .filter(|day| day.has_rows)
                    .map(|day| Holding::Day(day.day));
                summary::absorb(tx, (event, kept), &Vec::from_iter(days), into)?;
            }
        }
        Ok(())
    }

    /// Every holding that it may have, with the days that can be in it.
    pub fn holdings(&self) -> Vec<(Span, Holding)> {
        let mut all = Vec::from_iter(self.merged.map(|span| (span, Holding::AllDropped)));
        for (period, span) in TOTALS.into_iter().zip([self.totals; 2]) {
            let mut rest = span;
            while let Some(Span { first, last }) = rest {
                let (whole, holding) = total(period, first);
                all.push((Span::new(first, whole.last.min(last)), holding));
                rest = Span::new(whole.last + 1, last).overlap(Span::SUPPORTED);
            }
        }
        all
    }

    /// Every bitmap that it may have.
    pub fn keys(&self, event: &str) -> Vec<Key> {
        (self.holdings().into_iter())
            .map(|(_, holding)| holding.bitmap(event))
            .collect()
    }

    /// Gives up the week and month totals, and keeps what was in them as one.
    pub fn merge_totals(
        &mut self,
        tx: &mut Transaction,
        event: &str,
        kept: Option<&Kept>,
    ) -> Result<()> {
        let (users, mut periods) = (keys::union(self.keys(event)), self.holdings());
        let Some(span) = self.totals.take() else {
            return Ok(());
        };
        periods.retain(|(_, holding)| *holding != Holding::AllDropped);
        keys::store_or_delete(tx, &Holding::AllDropped.bitmap(event), users)?;
        if let Some(kept) = kept {
            // The weeks hold the same rows as the months.
            let months = periods.iter().map(|(_, holding)| *holding);
            let months = Vec::from_iter(months.filter(|it| matches!(it, Holding::DroppedMonth(_))));
            summary::absorb(tx, (event, kept), &months, Holding::AllDropped)?;
        }
        for (_, holding) in periods {
            tx.delete(holding.bitmap(event))?;
            holding.delete_rows(tx, event)?;
        }
        widen(&mut self.merged, Some(span));
        Ok(())
    }

    /// Holdings that have exactly the dropped days in `wanted`, if there are such. Two may share a day.
    pub fn cover(&self, wanted: Span) -> Option<Vec<Holding>> {
        self.holdings_of(wanted, &TOTALS, false)
    }

    /// Like [`cover`](Self::cover), with each day in only one of them.
    pub fn tiles(&self, wanted: Span) -> Option<Vec<Holding>> {
        let weeks = || self.holdings_of(wanted, &[Period::WEEK], true);
        self.holdings_of(wanted, &TOTALS, true).or_else(weeks)
    }

    fn holdings_of(
        &self,
        wanted: Span,
        periods: &[Period],
        are_apart: bool,
    ) -> Option<Vec<Holding>> {
        let mut found = Vec::new();
        if let Some(merged) = self.merged.filter(|span| span.overlap(wanted).is_some()) {
            found.push(wanted.contains(merged).then_some(Holding::AllDropped)?);
        }
        let Some(totals) = self.totals else {
            return Some(found);
        };
        let mut rest = totals.overlap(wanted);
        while let Some(Span { first, last }) = rest {
            let fitting = periods.iter().filter_map(|period| {
                let (span, holding) = total(*period, first);
                let held = span.overlap(totals)?;
                let fits = wanted.contains(held) && (held.first == first || !are_apart);
                fits.then_some((held.last, holding))
            });
            let (reach, holding) = fitting.max()?;
            found.push(holding);
            rest = (reach < last).then(|| Span::new(reach + 1, last));
        }
        Some(found)
    }
}
