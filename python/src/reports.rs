//! Reports as `bitshelf.Table`s, of one database or added up over shards.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::builder::LargeBinaryBuilder;
use arrow_array::{BooleanArray, Date32Array, Decimal128Array, Float64Array, Int64Array};
use arrow_schema::DataType;
use bitshelf::View;
use bitshelf_analytics::jiff::{Timestamp, civil::date};
use bitshelf_analytics::options::Dialect;
use bitshelf_analytics::{
    self as analytics, Answer, Cell, ColumnKind, Error, Partial, Question, Request, Result, Users,
};
use bitshelf_binding::question;
use pyo3::prelude::*;

use crate::arrays::Array;
use crate::errors::{self, Outcome, invalid};
use crate::handle::{Handle, Pace};
use crate::interrupt::long;

pub type Columns = Vec<(&'static str, Array)>;

/// The most digits that Arrow's usual decimals have.
const DIGITS: u8 = 38;

pub fn table(py: Python<'_>, columns: Columns, chart: Option<String>) -> Outcome<Py<PyAny>> {
    let module = py.import("bitshelf.table")?;
    Ok(module.call_method1("Table", (columns, chart))?.unbind())
}

pub fn columns(table: &analytics::Table) -> Columns {
    let column = |(at, column): (usize, &analytics::Column)| {
        let cells = Vec::from_iter(table.rows.iter().map(|row| &row[at]));
        (column.name, array(column.kind, &cells))
    };
    table.columns.iter().enumerate().map(column).collect()
}

fn array(kind: ColumnKind, cells: &[&Cell]) -> Array {
    macro_rules! each {
        ($variant:ident($value:ident) => $item:expr) => {
            cells.iter().map(|cell| match cell {
                Cell::$variant($value) => Some($item),
                _ => None,
            })
        };
    }
    match kind {
        ColumnKind::Text => Array::of_texts(each!(Text(text) => text)),
        ColumnKind::Day => Array::of(Date32Array::from_iter(
            each!(Day(day) => (day.duration_since(date(1970, 1, 1)).as_hours() / 24) as i32),
        )),
        // Signed, so that the difference of two counts is right in NumPy and pandas.
        ColumnKind::Number | ColumnKind::Count => Array::of(Int64Array::from_iter(
            each!(Integer(number) => *number as i64),
        )),
        ColumnKind::Amount => {
            let places = each!(Amount(it) => it.places())
                .flatten()
                .max()
                .unwrap_or(0);
            let units = each!(Amount(it) => it.units() * 10i128.pow((places - it.places()).into()));
            let kind = DataType::Decimal128(DIGITS, places.cast_signed());
            Array::of(Decimal128Array::from_iter(units).with_data_type(kind))
        }
        ColumnKind::Share => Array::of(Float64Array::from_iter(each!(Share(share) => *share))),
        ColumnKind::Seconds => Array::of(Float64Array::from_iter(each!(Seconds(it) => *it))),
        ColumnKind::Flag => Array::of(BooleanArray::from_iter(each!(Flag(flag) => *flag))),
    }
}

/// A table's columns, and its chart if it has one.
fn drawn(request: &Request, table: &analytics::Table) -> (Columns, Option<String>) {
    (columns(table), request.chart(table))
}

fn listed(view: &View, users: &Users) -> Result<(Columns, Option<String>)> {
    let mut ids = LargeBinaryBuilder::new();
    users.for_each_id(view, |id| {
        ids.append_value(id);
        Ok::<_, Error>(())
    })?;
    Ok((vec![("user", Array::of_text(ids))], None))
}

pub fn report(py: Python<'_>, handle: &Handle, keywords: &str) -> Outcome<Py<PyAny>> {
    let Question { request, answer } = question(keywords, Dialect::Python)?;
    for note in handle.read(py, Pace::Long, |view| request.notes(view, Dialect::Python))? {
        errors::warn(py, &note, 4)?;
    }
    let (columns, chart) = match answer {
        Answer::Table => handle.read(py, Pace::Long, |view| {
            Ok(drawn(&request, &request.table(view)?))
        })?,
        Answer::List => handle.read(py, Pace::Long, |view| listed(view, &request.users(view)?))?,
        Answer::Store(key) => handle.write(py, Pace::Long, |tx| {
            Ok((columns(&request.store(tx, key)?), None))
        })?,
    };
    table(py, columns, chart)
}

/// What several shards have together, from the JSON of each one's own outline.
#[pyclass(frozen, module = "bitshelf._native")]
pub struct Outline(Arc<analytics::Outline>);

#[pymethods]
impl Outline {
    #[new]
    fn new(parts: Vec<String>) -> Outcome<Outline> {
        let mut whole = analytics::Outline::default();
        for part in parts {
            whole = whole.with(serde_json::from_str(&part).map_err(unreadable)?);
        }
        Ok(Outline(Arc::new(whole)))
    }

    /// The outline of one database.
    #[staticmethod]
    fn of(py: Python<'_>, handle: &Handle) -> Outcome<Outline> {
        let outline = handle.read(py, Pace::Long, analytics::Outline::of)?;
        Ok(Outline(Arc::new(outline)))
    }

    fn json(&self) -> Outcome<String> {
        Ok(serde_json::to_string(&*self.0).map_err(unreadable)?)
    }

    /// One shard's share of a report as JSON, at `now` seconds since 1970.
    fn partial(&self, py: Python<'_>, shard: &Handle, keywords: &str, now: i64) -> Outcome<String> {
        let (request, now) = (request_for_shards(keywords)?, instant(now)?);
        let part = shard.read(py, Pace::Long, |view| request.partial(view, &self.0, now))?;
        Ok(serde_json::to_string(&part).map_err(unreadable)?)
    }

    /// The table of one shard's users, for a report with `list`.
    fn users(
        &self,
        py: Python<'_>,
        shard: &Handle,
        keywords: &str,
        now: i64,
    ) -> Outcome<Py<PyAny>> {
        let (request, now) = (request_for_shards(keywords)?, instant(now)?);
        let (columns, _) = shard.read(py, Pace::Long, |view| {
            listed(view, &request.partial_users(view, &self.0, now)?)
        })?;
        table(py, columns, None)
    }
}

/// The table of a report, from each shard's share of it.
#[pyfunction]
pub fn add_up(py: Python<'_>, keywords: &str, parts: Vec<String>) -> Outcome<Py<PyAny>> {
    let request = request_for_shards(keywords)?;
    let parts = parts.iter().map(|part| serde_json::from_str(part));
    let parts: Vec<Partial> = parts.collect::<Result<_, _>>().map_err(unreadable)?;
    for note in BTreeSet::from_iter(parts.iter().flat_map(Partial::notes)) {
        errors::warn(py, note, 4)?;
    }
    let (columns, chart) = long(py, || Ok(drawn(&request, &request.sum(parts)?)))?;
    table(py, columns, chart)
}

fn request_for_shards(keywords: &str) -> Outcome<Request> {
    let Question { request, answer } = question(keywords, Dialect::Python)?;
    match answer {
        Answer::Store(_) => Err(invalid("a report cannot store a key in shards")),
        _ => Ok(request),
    }
}

fn instant(seconds: i64) -> Outcome<Timestamp> {
    Timestamp::from_second(seconds).map_err(|error| invalid(error.to_string()))
}

pub fn unreadable(error: serde_json::Error) -> Error {
    Error::Invalid(format!("cannot read what a shard recorded: {error}"))
}
