//! Summaries: what remains of rows once their days are dropped.
//!
//! A summary stands for all rows that one user had with the same properties. It has their number as
//! its weight and the sum of each amount, but no time.

use bitshelf::{Cells, Rows, StoredRows, Transaction};
use serde::{Deserialize, Serialize};

use super::{Holding, Kept, NO_TIME, Who, amount, column, integers, same_text, spans, users_of};
use crate::decimal::MOST_PLACES;
use crate::store::Settings;
use crate::{Decimal, Result};

/// The text in a summary's `summary` column.
///
/// Older formats kept totals by `country` and by `platform`, but not by both. Such a day has a set of
/// summaries for each, and a report reads only one set. Summaries made of rows have no alternative.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Alternatives {
    /// The stored columns of each set.
    pub columns: Vec<Vec<String>>,
    /// The set that this summary is in.
    pub own: usize,
}

impl Alternatives {
    pub fn parse(text: &str) -> Option<Alternatives> {
        serde_json::from_str(text).ok()
    }

    pub fn to_cells(&self, rows: usize) -> Cells {
        same_text(
            &serde_json::json!([self.columns, self.own]).to_string(),
            rows,
        )
    }

    /// Whether a report that needs these stored columns reads this summary.
    pub fn is_chosen(&self, needed: &[&str]) -> bool {
        let has_all = |own: &Vec<String>| needed.iter().all(|it| own.iter().any(|own| own == it));
        self.columns.iter().position(has_all).unwrap_or(0) == self.own
    }
}

/// Adds summaries of the rows of `sources` to those of `into`.
pub fn absorb(
    tx: &mut Transaction,
    (event, kept): (&str, &Kept),
    sources: &[Holding],
    into: Holding,
) -> Result<()> {
    let settings = Settings::load(tx)?;
    for who in Who::BOTH {
        let stored = sources
            .iter()
            .map(|source| tx.rows(source.rows(event, who)));
        let stored: Vec<StoredRows> = stored.collect::<Result<_, _>>()?;
        let key = into.rows(event, who);
        for span in spans(&stored) {
            let mut rows = Rows::default();
            for source in &stored {
                rows.extend(&as_summaries(source.read(span.clone())?, kept)?)?;
            }
            rows.sort();
            let users = users_of(&rows);
            rows.extend(&tx.rows(&key)?.read_at(&users)?)?;
            tx.clear_rows(&key, &users)?;
            who.add(tx, &settings, &key, &grouped(rows))?;
        }
    }
    Ok(())
}

/// Makes each row that is no summary a summary of itself.
fn as_summaries(mut rows: Rows, kept: &Kept) -> Result<Rows> {
    for name in [column::ID, column::ORIGIN, column::TRACKED] {
        rows.columns.remove(name);
    }
    rows.times.fill(NO_TIME);
    let is_summary = super::has_cell(&rows, column::SUMMARY);
    let mut single = super::filtered(&rows, |row| !is_summary(row));
    let len = single.len();
    let columns = &mut single.columns;
    columns.insert(
        column::SUMMARY.into(),
        Alternatives::default().to_cells(len),
    );
    // Without weights, a row that is imported again after its day was dropped does no harm.
    if kept.has_totals() {
        columns.insert(column::WEIGHT.into(), integers(vec![1; len]));
    }
    single.extend(&super::filtered(&rows, is_summary))?;
    Ok(single)
}

/// Makes one of each user's summaries that have the same texts and the same columns.
fn grouped(mut rows: Rows) -> Rows {
    let kind = |row: u32| {
        rows.columns
            .values()
            .map(move |cells| match cells.values[row as usize] {
                value if cells.texts.is_some() || value == Cells::MISSING => value,
                _ => 0,
            })
    };
    let compare = |a: &u32, b: &u32| {
        let by_user = rows.offsets[*a as usize].cmp(&rows.offsets[*b as usize]);
        by_user.then_with(|| kind(*a).cmp(kind(*b)))
    };
    let mut order = Vec::from_iter(0..rows.len() as u32);
    order.sort_unstable_by(compare);
    let groups = Vec::from_iter(order.chunk_by(|a, b| compare(a, b).is_eq()));

    let amounts = (rows.columns.keys()).filter_map(|name| name.strip_prefix(column::UNITS));
    let amounts = Vec::from_iter(amounts.map(|name| [column::units(name), column::places(name)]));
    let mut kept = Vec::with_capacity(groups.len());
    for group in groups {
        match group.len() > 1 && add_up(&mut rows, group, &amounts).is_some() {
            true => kept.push(group[0]),
            false => kept.extend_from_slice(group),
        }
    }
    rows.pick(&kept)
}

/// Gives the first row of `group` the weight and the amounts of all, unless one would be too large.
fn add_up(rows: &mut Rows, group: &[u32], amounts: &[[String; 2]]) -> Option<()> {
    let cell = |name: &str, row: &u32| {
        let value = rows.columns.get(name)?.values[*row as usize];
        (value != Cells::MISSING).then_some(value)
    };
    let mut sums = Vec::new();
    if cell(column::WEIGHT, &group[0]).is_some() {
        let mut weights = group.iter().filter_map(|row| cell(column::WEIGHT, row));
        sums.push((column::WEIGHT, weights.try_fold(0, i64::checked_add)?));
    }
    for [units, places] in amounts {
        let own = |row| amount::read([cell(units, row)?, cell(places, row)?]);
        let finest = |it: Decimal| amount::rescaled(it.units(), it.places(), MOST_PLACES);
        if let Some(sum) = group
            .iter()
            .filter_map(own)
            .map(finest)
            .reduce(i128::saturating_add)
        {
            let stored = amount::stored(Decimal::new(sum, MOST_PLACES)).ok()?;
            sums.extend([(&**units, stored[0]), (&**places, stored[1])]);
        }
    }
    for (name, sum) in sums {
        rows.columns.get_mut(name)?.values[group[0] as usize] = sum;
    }
    Some(())
}
