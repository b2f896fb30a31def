//! One request on several databases that hold different users.
//!
//! With the [`Outline`] of the whole, each database counts the same rows, so their numbers add up
//! place by place.

use std::cmp::Reverse;
use std::sync::Arc;

use bitshelf::View;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Cell, ColumnKind, Report, Request, Table};
use crate::report::add_up;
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
pub struct Partial(Vec<Segment>);

#[derive(Debug, Serialize, Deserialize)]
struct Segment {
    name: Option<String>,
    /// The segment of users without a value is shown only if some database has such users.
    is_shown: bool,
    rows: Vec<Vec<Cell>>,
}

impl Request {
    /// The share of a database that is part of `whole`. Give every part the same `now`, so that all
    /// agree on the day. A database that has dropped days, or keeps buckets, cannot be a part.
    pub fn partial(&self, view: &View, whole: &Arc<Outline>, now: Timestamp) -> Result<Partial> {
        let mut segments = Vec::new();
        for (name, reports) in self.segments(self.part_of(view, whole, now)?)? {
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
        Ok(Partial(segments))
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
    pub fn sum(&self, parts: Vec<Partial>) -> Result<Table> {
        let mut parts = Vec::from_iter(parts.into_iter().map(|part| part.0.into_iter()));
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
    fn combine(&self, shares: Vec<Vec<Vec<Cell>>>) -> Result<Vec<Vec<Cell>>> {
        let amounts = shares.iter().flatten().flatten().filter_map(amount);
        let places = amounts.map(Decimal::places).max().unwrap_or(0);
        let units = |cell: &Cell| {
            let scaled = amount(cell).and_then(|amount| amount.units_at(places));
            scaled.map_or(cell.integer().unwrap_or(0).into(), |(units, _)| units)
        };
        let with_units = |cell: &Cell, units: i128| match cell {
            Cell::Amount(_) => Cell::Amount(Decimal::new(units, places)),
            _ => Cell::Integer(units as u64),
        };
        // These two name users, and each user is in one part.
        let most = match self.report {
            Report::Top { limit, .. } => Some(limit),
            Report::User { .. } => Some(1),
            _ => None,
        };
        if let Some(most) = most {
            let mut rows = shares.concat();
            rows.sort_by_cached_key(|row| (Reverse(units(&row[1])), id_order(&row[0])));
            rows.truncate(most);
            for row in &mut rows {
                row[1] = with_units(&row[1], units(&row[1]));
            }
            return Ok(rows);
        }

        let columns = self.own_columns();
        let adds = |at: usize| {
            let kind = columns.get(at).map(|column| column.kind);
            matches!(kind, Some(ColumnKind::Count | ColumnKind::Amount))
        };
        let mut rows = shares[0].clone();
        let length = cells(&rows).count();
        let sums = add_up(&shares, length, |share| {
            let mut pairs = cells(share).zip(cells(&rows));
            match cells(share).count() == length && pairs.all(|(a, b)| adds(a.0) || a == b) {
                true => Ok(cells(share).map(|(_, cell)| units(cell)).collect()),
                false => Err(disagreement()),
            }
        })?;
        let all = rows.iter_mut().flat_map(|row| row.iter_mut().enumerate());
        for ((_, cell), sum) in all.zip(sums).filter(|((at, _), _)| adds(*at)) {
            *cell = with_units(cell, sum);
        }
        Ok(rows)
    }
}

/// Each cell, with the number of its column.
fn cells(rows: &[Vec<Cell>]) -> impl Iterator<Item = (usize, &Cell)> {
    rows.iter().flat_map(|row| row.iter().enumerate())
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
