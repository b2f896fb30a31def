//! One request on several databases that hold different users.
//!
//! With the [`Outline`] of the whole, each database counts the same rows, so their numbers add up
//! place by place.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use bitshelf::View;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::counted::Counted;
use super::{Cell, Column, ColumnKind, Report, Request, Table};
use crate::options::Dialect;
use crate::report::SumName;
use crate::store::rows::Met;
use crate::{Decimal, Error, Outline, Reports, Result, Users};

/// One database's share of a table. It can be sent to another machine with `serde`.
///
/// ```
/// use std::sync::Arc;
/// use bitshelf_analytics::{Cell, DaysOptions, Outline, Report, Request, jiff::Timestamp};
///
/// # let dirs = [tempfile::tempdir()?, tempfile::tempdir()?];
/// # let (a, b) = (bitshelf::Db::open(&dirs[0])?, bitshelf::Db::open(&dirs[1])?);
/// a.set("login:2025-01-01", 1)?;
/// b.set("login:2025-01-02", 2)?;
/// let (a, b, now) = (a.snapshot()?, b.snapshot()?, Timestamp::now());
/// let whole = Arc::new(Outline::of(&a)?.with(Outline::of(&b)?));
///
/// let request = Request::new(Report::Streaks(DaysOptions { event: "login".into(), min: Some(1), days: None }));
/// let parts = vec![request.partial(&a, &whole, now)?, request.partial(&b, &whole, now)?];
/// assert_eq!(request.sum(parts)?.rows, [[Cell::Integer(2)]]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Serialize, Deserialize)]
pub struct Partial {
    segments: Vec<Segment>,
    notes: Vec<String>,
    currencies: Vec<(SumName, Met)>,
}

impl Partial {
    /// This database's [`notes`](Request::notes), as Python would word them.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }
}

#[derive(Debug, Serialize, Deserialize)]
struct Segment {
    name: Option<String>,
    /// The segment of users without a value is shown only if some database has such users.
    is_shown: bool,
    rows: Vec<Counted>,
}

impl Request {
    /// The share of a database that is part of `whole`. Give every part the same `now`, so that all
    /// agree on the day. A database that has dropped days, or keeps buckets, cannot be a part.
    pub fn partial(&self, view: &View, whole: &Arc<Outline>, now: Timestamp) -> Result<Partial> {
        let (all, mut segments) = (self.part_of(view, whole, now)?, Vec::new());
        let notes = self.notes_on(all.clone(), Dialect::Python)?;
        for (name, reports) in self.segments(all.clone())? {
            let mut rows = Vec::new();
            self.count(&reports, &mut |row| {
                rows.push(row);
                Ok::<_, Error>(())
            })?;
            segments.push(Segment {
                is_shown: reports.is_shown(name.as_deref(), self.report.subject())?,
                name,
                rows,
            });
        }
        let currencies = all.currencies_met();
        Ok(Partial {
            segments,
            notes,
            currencies,
        })
    }

    /// Like [`partial`](Self::partial), for [`users`](Self::users).
    pub fn partial_users(
        &self,
        view: &View,
        whole: &Arc<Outline>,
        now: Timestamp,
    ) -> Result<Users> {
        self.users_among(self.part_of(view, whole, now)?)
    }

    /// The table that one database with the users of all `parts` would give, except that equal
    /// totals in `top` are in the order of their ids.
    pub fn sum(&self, mut parts: Vec<Partial>) -> Result<Table> {
        let mut currencies = BTreeMap::<_, Met>::new();
        for (sum, met) in parts.iter_mut().flat_map(|part| part.currencies.drain(..)) {
            currencies.entry(sum).or_default().add(met)?;
        }
        let mut parts = Vec::from_iter(parts.into_iter().map(|part| part.segments.into_iter()));
        let mut rows = Vec::new();
        loop {
            let shares = Vec::from_iter(parts.iter_mut().filter_map(Iterator::next));
            let Some(name) = shares.first().map(|share| share.name.clone()) else {
                let columns = self.columns();
                return Ok(Table { columns, rows });
            };
            if shares.len() < parts.len() || shares.iter().any(|share| share.name != name) {
                return Err(disagreement());
            }
            if shares.iter().any(|share| share.is_shown) {
                for row in self.combine(shares.into_iter().map(|share| share.rows).collect())? {
                    rows.extend(self.finish(name.as_deref(), row)?);
                }
            }
        }
    }

    fn part_of<'a>(
        &self,
        view: &'a View,
        whole: &Arc<Outline>,
        now: Timestamp,
    ) -> Result<Reports<'a>> {
        let mut expressions = Vec::from_iter(&self.scope.filter);
        if let Report::Compare {
            control, variant, ..
        }
        | Report::CompareMeans {
            control, variant, ..
        } = &self.report
        {
            expressions.extend([control, variant]);
        }
        if expressions.into_iter().any(|text| may_skip_keys(text)) {
            return Err(Error::Invalid(
                "on shards, all(...) takes no * or ?, since one shard may lack a key that others \
                 have; name the keys, as in all(login:{2025-01-01..2025-01-07})"
                    .into(),
            ));
        }
        Reports::of_part(view, whole.clone(), now)
    }

    /// One segment's counted rows, from those of each part.
    fn combine(&self, shares: Vec<Vec<Counted>>) -> Result<Vec<Counted>> {
        let cells = shares.iter().flatten().flat_map(|row| &row.cells);
        let places = cells.filter_map(amount).map(Decimal::places).max();
        let mut shares = shares;
        for cell in shares.iter_mut().flatten().flat_map(|row| &mut row.cells) {
            if let (Cell::Amount(amount), Some(places)) = (cell, places) {
                *amount = Decimal::new(amount.units_at(places).unwrap_or_default().0, places);
            }
        }
        // These two name users, and each user is in one part.
        let most = match self.report {
            Report::Top { limit, .. } => limit,
            Report::User { .. } => 1,
            Report::Paths { .. } => return self.add_by_path(shares.concat()),
            _ => return self.add_by_place(shares),
        };
        let mut rows = shares.concat();
        rows.sort_by_cached_key(|row| (Reverse(units(&row.cells[1])), id_order(&row.cells[0])));
        rows.truncate(most);
        Ok(rows)
    }

    /// Adds up shares that have the same rows in the same order.
    fn add_by_place(&self, shares: Vec<Vec<Counted>>) -> Result<Vec<Counted>> {
        let (columns, mut shares) = (self.own_columns(), shares.into_iter());
        let mut rows = shares.next().unwrap_or_default();
        for share in shares {
            if share.len() != rows.len() {
                return Err(disagreement());
            }
            for (row, other) in rows.iter_mut().zip(share) {
                add(row, other, &columns)?;
            }
        }
        Ok(rows)
    }

    /// Adds up paths, of which each part has only those that its own users took.
    fn add_by_path(&self, rows: Vec<Counted>) -> Result<Vec<Counted>> {
        let (columns, mut paths) = (self.own_columns(), BTreeMap::new());
        for row in rows {
            let (_, text) = id_order(&row.cells[0]);
            match paths.get_mut(&text) {
                Some(known) => add(known, row, &columns)?,
                None => drop(paths.insert(text, row)),
            }
        }
        let mut rows = Vec::from_iter(paths.into_values());
        rows.sort_by_key(|row| Reverse(units(&row.cells[2])));
        Ok(rows)
    }
}

/// Adds the counts and sums of `other` to `row`. A count that one of them lacks is unknown.
fn add(row: &mut Counted, other: Counted, columns: &[Column]) -> Result<()> {
    if row.cells.len() != other.cells.len() {
        return Err(disagreement());
    }
    for (at, (cell, other)) in row.cells.iter_mut().zip(other.cells).enumerate() {
        let is_count = columns
            .get(at)
            .is_some_and(|it| it.kind == ColumnKind::Count);
        *cell = match (&*cell, other) {
            (Cell::Amount(a), Cell::Amount(b)) => {
                Cell::Amount(Decimal::new(a.units() + b.units(), a.places()))
            }
            (Cell::Integer(a), Cell::Integer(b)) if is_count => Cell::Integer(a + b),
            (Cell::Flag(a), Cell::Flag(b)) => Cell::Flag(*a && b),
            _ if is_count => Cell::Empty,
            (same, other) if *same == other => other,
            _ => return Err(disagreement()),
        };
    }
    let spreads = row.spread.take().zip(other.spread);
    row.spread = spreads.and_then(|(own, other)| own.with(&other).map(Box::new));
    Ok(())
}

/// A count, or an amount without its decimal point.
fn units(cell: &Cell) -> i128 {
    amount(cell).map_or(cell.integer().unwrap_or(0).into(), Decimal::units)
}

fn amount(cell: &Cell) -> Option<Decimal> {
    match *cell {
        Cell::Amount(amount) => Some(amount),
        _ => None,
    }
}

/// Shorter ids come first, which puts integers in the order of their values.
fn id_order(id: &Cell) -> (usize, Vec<u8>) {
    match id {
        Cell::Text(id) => (id.len(), id.clone()),
        _ => Default::default(),
    }
}

/// Whether an expression may intersect the keys that happen to exist. It errs towards yes.
fn may_skip_keys(text: &str) -> bool {
    let text = String::from_iter(text.split_whitespace()).to_ascii_lowercase();
    let after = text.split_once("all(").map_or("", |(_, after)| after);
    after.contains(['*', '?']) || after.contains("[^")
}

fn disagreement() -> Error {
    Error::Mismatch("the shards' rows differ, so some shard has changed since its outline".into())
}
