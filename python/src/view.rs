//! The calls that read.

use std::ops::Bound::{self as End, Excluded, Included, Unbounded};
use std::time::SystemTime;

use arrow_array::builder::LargeBinaryBuilder;
use arrow_array::{BooleanArray, Int64Array, UInt64Array};
use bitshelf::{Expr, Field, Format, Order, Space, Values};
use bitshelf_analytics::{Error, Result};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyString};

use crate::arguments::{Expression, Id, Ids, Integer, Name, Offset, Offsets, Text, Totals};
use crate::arrays::{self, Array};
use crate::errors::{Outcome, invalid};
use crate::handle::{Handle, Pace};
use crate::reports::{Columns, table};

/// As many as Redis gives a string.
const MOST_BYTES: u64 = 512 << 20;

/// The calls that read. A string that is passed as `expr` is parsed, as in `"any(login:*) - staff"`,
/// and one that is passed as `key` is a name as it stands. A missing key is empty.
#[pyclass(frozen, subclass, module = "bitshelf._native")]
pub struct View {
    #[pyo3(get, name = "_handle")]
    pub handle: Py<Handle>,
}

impl View {
    fn read<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&bitshelf::View) -> bitshelf::Result<T> + Send,
    ) -> Outcome<T> {
        self.handle
            .get()
            .read(py, Pace::Long, |view| Ok(work(view)?))
    }

    #[inline]
    fn peek<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&bitshelf::View) -> bitshelf::Result<T> + Send,
    ) -> Outcome<T> {
        self.handle
            .get()
            .read(py, Pace::Brief, |view| Ok(work(view)?))
    }
}

#[pymethods]
impl View {
    #[new]
    fn new(handle: Py<Handle>) -> View {
        View { handle }
    }

    /// Whether a bit is set.
    ///
    /// >>> db.get("login:2025-01-01", 2)
    /// True
    fn get(&self, py: Python<'_>, key: Name, offset: Offset) -> Outcome<bool> {
        self.peek(py, |view| view.get(key.0, offset.0))
    }

    /// Whether each bit is set, in the order asked.
    ///
    /// >>> db.get_many("login:2025-01-01", [3, 4])
    /// Array([True, False])
    fn get_many(&self, py: Python<'_>, key: Name, offsets: Offsets) -> Outcome<Array> {
        let bits = self.read(py, |view| view.get_many(key.0, &offsets.0))?;
        Ok(Array::of(BooleanArray::from(bits)))
    }

    /// How many offsets an expression has, from `start` up to but not including `stop`.
    ///
    /// >>> db.count("login:2025-01-01 & login:2025-01-02")
    /// 2
    #[pyo3(signature = (expr, start=None, stop=None))]
    fn count(
        &self,
        py: Python<'_>,
        expr: Expression,
        start: Option<Offset>,
        stop: Option<Offset>,
    ) -> Outcome<u64> {
        self.read(py, |view| match range(start, stop) {
            (Unbounded, Unbounded) => view.count(expr.0),
            range => view.count_range(expr.0, range),
        })
    }

    /// The offsets of an expression, from `start` up to but not including `stop`, in order.
    ///
    /// >>> db.offsets("any(login:*)", start=2, limit=2)
    /// Array([2, 3])
    #[pyo3(signature = (expr, start=None, stop=None, *, limit=None, reverse=false))]
    fn offsets(
        &self,
        py: Python<'_>,
        expr: Expression,
        start: Option<Offset>,
        stop: Option<Offset>,
        limit: Option<Offset>,
        reverse: bool,
    ) -> Outcome<Array> {
        let (range, limit) = (range(start, stop), limit.map_or(u64::MAX, |it| it.0));
        let list = |view: &bitshelf::View| list(view, &expr.0, range, limit, reverse);
        let offsets = self.handle.get().read(py, Pace::Long, list)?;
        Ok(Array::of(UInt64Array::from(offsets)))
    }

    /// The offsets of an expression, ascending, as a NumPy array of `uint64`.
    ///
    /// >>> db.to_numpy("login:2025-01-01 - login:2025-01-02")
    /// array([1], dtype=uint64)
    fn to_numpy<'py>(&self, py: Python<'py>, expr: Expression) -> Outcome<Bound<'py, PyAny>> {
        let list = |view: &bitshelf::View| list(view, &expr.0, range(None, None), u64::MAX, false);
        let offsets = self.handle.get().read(py, Pace::Long, list)?;
        Ok(arrays::to_numpy(py, offsets, "<u8")?)
    }

    /// A uniform random choice of `n` offsets, or all if there are fewer, ascending.
    ///
    /// >>> len(db.sample("any(login:*)", 2, seed=7))
    /// 2
    #[pyo3(signature = (expr, n, *, seed=None))]
    fn sample(
        &self,
        py: Python<'_>,
        expr: Expression,
        n: usize,
        seed: Option<u64>,
    ) -> Outcome<Array> {
        // A forked child has its parent's generator.
        let seed = seed.unwrap_or_else(|| fastrand::u64(..) ^ u64::from(std::process::id()));
        let offsets = self.read(py, |view| view.sample(expr.0, n, seed))?;
        Ok(Array::of(UInt64Array::from(offsets)))
    }

    /// The lowest offset, or `None`.
    fn min(&self, py: Python<'_>, expr: Expression) -> Outcome<Option<u64>> {
        self.read(py, |view| view.min(expr.0))
    }

    /// The highest offset, or `None`.
    fn max(&self, py: Python<'_>, expr: Expression) -> Outcome<Option<u64>> {
        self.read(py, |view| view.max(expr.0))
    }

    /// The first offset from `start` on that is set, or with `clear` that is not.
    ///
    /// >>> db.first("login:2025-01-01", 1, clear=True)
    /// 4
    #[pyo3(signature = (expr, start=None, *, clear=false))]
    fn first(
        &self,
        py: Python<'_>,
        expr: Expression,
        start: Option<Offset>,
        clear: bool,
    ) -> Outcome<Option<u64>> {
        let start = start.map_or(0, |it| it.0);
        self.read(py, |view| match clear {
            true => view.first_clear(expr.0, start),
            false => view.first_set(expr.0, start),
        })
    }

    /// How many offsets are at or below this one.
    fn rank(&self, py: Python<'_>, expr: Expression, offset: Offset) -> Outcome<u64> {
        self.read(py, |view| view.rank(expr.0, offset.0))
    }

    /// The offset that has `n` lower ones, or `None`.
    fn select(&self, py: Python<'_>, expr: Expression, n: Offset) -> Outcome<Option<u64>> {
        self.read(py, |view| view.select(expr.0, n.0))
    }

    /// Whether some offset is in both.
    fn overlaps(&self, py: Python<'_>, a: Expression, b: Expression) -> Outcome<bool> {
        self.read(py, |view| view.overlaps(a.0, b.0))
    }

    /// Whether every offset of `a` is in `b`.
    fn is_subset(&self, py: Python<'_>, a: Expression, b: Expression) -> Outcome<bool> {
        self.read(py, |view| view.is_subset(a.0, b.0))
    }

    /// At index `k`, how many offsets are in exactly `k` of the expressions.
    ///
    /// >>> db.histogram(["login:2025-01-01", "login:2025-01-02"])
    /// [0, 2, 2]
    fn histogram(&self, py: Python<'_>, exprs: Vec<Expression>) -> Outcome<Vec<u64>> {
        let inputs = Vec::from_iter(exprs.into_iter().map(|expr| expr.0));
        self.read(py, |view| view.histogram(&inputs))
    }

    /// The size of the intersection of each of `rows` with each of `columns`, or with each other.
    ///
    /// >>> db.pairwise(["login:2025-01-01", "login:2025-01-02"])
    /// [[3, 2], [2, 3]]
    #[pyo3(signature = (rows, columns=None))]
    fn pairwise(
        &self,
        py: Python<'_>,
        rows: Vec<Expression>,
        columns: Option<Vec<Expression>>,
    ) -> Outcome<Vec<Vec<u64>>> {
        let inputs = |all: Vec<Expression>| Vec::from_iter(all.into_iter().map(|expr| expr.0));
        self.read(py, |view| match columns {
            Some(columns) => view.intersections(&inputs(rows), &inputs(columns)),
            None => view.pairwise(&inputs(rows)),
        })
    }

    /// A table of each matching `key`, and the `count` of the expression's offsets that it has: largest
    /// first, and without zeros.
    ///
    /// >>> db.facets("login:2025-01-01", "login:*").to_dicts()
    /// [{'key': 'login:2025-01-01', 'count': 3}, {'key': 'login:2025-01-02', 'count': 2}]
    #[pyo3(signature = (expr, pattern, *, limit=None))]
    fn facets(
        &self,
        py: Python<'_>,
        expr: Expression,
        pattern: Text,
        limit: Option<usize>,
    ) -> Outcome<Py<PyAny>> {
        let limit = limit.unwrap_or(usize::MAX);
        let facets = self.read(py, |view| {
            view.facets(expr.0, Space::MAIN, pattern.0, limit)
        })?;
        let mut names = LargeBinaryBuilder::new();
        (facets.iter()).for_each(|(key, _)| names.append_value(key.name()));
        let counts = UInt64Array::from_iter_values(facets.iter().map(|(_, count)| *count));
        let columns = vec![("key", Array::of_text(names)), ("count", Array::of(counts))];
        table(py, columns, None)
    }

    /// The start and the exclusive end of each stretch of set bits, or with `gaps` of clear ones, from
    /// `start` up to but not including `stop`.
    ///
    /// >>> db.runs("login:2025-01-01"), db.runs("login:2025-01-01", 0, 10, gaps=True)
    /// ([(1, 4)], [(0, 1), (4, 10)])
    #[pyo3(signature = (expr, start=None, stop=None, *, gaps=false))]
    fn runs(
        &self,
        py: Python<'_>,
        expr: Expression,
        start: Option<Offset>,
        stop: Option<Offset>,
        gaps: bool,
    ) -> Outcome<Vec<(u64, u128)>> {
        self.read(py, |view| {
            let runs = match gaps {
                true => view.gaps(expr.0, range(start, stop))?,
                false => view.runs(expr.0, range(start, stop))?,
            };
            let ends = runs.map(|run| run.map(|run| (*run.start(), u128::from(*run.end()) + 1)));
            ends.collect()
        })
    }

    /// The names of the keys that match a pattern, in order.
    ///
    /// >>> db.keys("login:*")
    /// Array(['login:2025-01-01', 'login:2025-01-02'])
    #[pyo3(signature = (glob=None))]
    fn keys(&self, py: Python<'_>, glob: Option<Text>) -> Outcome<Array> {
        let pattern = glob.map_or(b"*".into(), |glob| glob.0);
        self.read(py, |view| {
            let mut names = LargeBinaryBuilder::new();
            for entry in view.keys(Space::MAIN, pattern) {
                names.append_value(entry?.0.name());
            }
            Ok(Array::of_text(names))
        })
    }

    /// A key's `kind`, `count`, `expires`, `uses_ids` and `disk_bytes`, or `None` if it is missing.
    ///
    /// >>> db.info("login:2025-01-01")["count"]
    /// 3
    fn info<'py>(&self, py: Python<'py>, key: Name) -> Outcome<Option<Bound<'py, PyDict>>> {
        let found = self.peek(py, |view| Ok(view.info(&key.0)?.zip(view.size(&key.0)?)))?;
        let Some((info, size)) = found else {
            return Ok(None);
        };
        let (fields, expires): (_, Option<SystemTime>) = (PyDict::new(py), info.expires_at);
        fields.set_item("kind", info.kind.name())?;
        fields.set_item("count", info.count)?;
        fields.set_item("expires", expires)?;
        fields.set_item("uses_ids", info.is_mapped())?;
        fields.set_item("disk_bytes", size.disk_bytes)?;
        Ok(Some(fields))
    }

    /// An expression's result as a file of `roaring32`, `roaring64` or `redis`.
    #[pyo3(signature = (expr, format="roaring32"))]
    fn export(&self, py: Python<'_>, expr: Expression, format: &str) -> Outcome<Py<PyBytes>> {
        let (format, mut file) = (format.parse::<Format>()?, Bounded(Vec::new()));
        self.read(py, |view| view.export(expr.0, format, &mut file))?;
        Ok(PyBytes::new(py, &file.0).unbind())
    }

    /// The users' own ids in an expression.
    ///
    /// >>> db.ids("staff")
    /// Array(['ada', 'bo'])
    fn ids(&self, py: Python<'_>, expr: Expression) -> Outcome<Array> {
        self.read(py, |view| {
            let mut ids = LargeBinaryBuilder::new();
            view.for_each_id(expr.0, |id| {
                ids.append_value(id);
                Ok::<_, bitshelf::Error>(())
            })?;
            Ok(Array::of_text(ids))
        })
    }

    /// Whether a key holds an id.
    ///
    /// >>> db.has_id("staff", "ada")
    /// True
    fn has_id(&self, py: Python<'_>, key: Name, id: Id) -> Outcome<bool> {
        self.peek(py, |view| view.has_id(key.0, id.0))
    }

    /// The offset of each id, or `None` for one that was never seen.
    ///
    /// >>> db.offsets_of(["bo", "nobody"])
    /// Array([1, None])
    fn offsets_of(&self, py: Python<'_>, ids: Ids) -> Outcome<Array> {
        let offsets = self.read(py, |view| view.offsets_of(&ids.each()))?;
        Ok(Array::of(UInt64Array::from(offsets)))
    }

    /// The id of each offset, or `None` for one that has none.
    fn ids_of(&self, py: Python<'_>, offsets: Offsets) -> Outcome<Array> {
        self.read(py, |view| Ok(Array::of_texts(view.ids_of(&offsets.0)?)))
    }

    /// An offset's value, or `None`.
    ///
    /// >>> db.value("score", 2)
    /// 30
    fn value(&self, py: Python<'_>, key: Name, offset: Offset) -> Outcome<Option<i64>> {
        self.peek(py, |view| view.value(key.0, offset.0))
    }

    /// The value of each offset, in the order asked.
    fn values_at(&self, py: Python<'_>, key: Name, offsets: Offsets) -> Outcome<Array> {
        let values = self.read(py, |view| view.values_at(key.0, &offsets.0))?;
        Ok(Array::of(Int64Array::from(values)))
    }

    /// A table of every `offset` that has a `value`. Here and in the other calls that take `keys`,
    /// that is a key of values, or a glob whose keys' values add up.
    ///
    /// >>> db.values("score", where="login:2025-01-02").to_dicts()
    /// [{'offset': 2, 'value': 30}]
    #[pyo3(signature = (keys, *, r#where=None))]
    fn values(
        &self,
        py: Python<'_>,
        keys: Totals,
        r#where: Option<Expression>,
    ) -> Outcome<Py<PyAny>> {
        let (mut offsets, mut values) = (Vec::new(), Vec::new());
        self.read(py, |view| {
            view.for_each_value(narrow(keys, r#where), |more_offsets, more_values| {
                offsets.extend_from_slice(more_offsets);
                values.extend_from_slice(more_values);
                Ok(())
            })
        })?;
        table(py, value_columns(offsets, values), None)
    }

    /// A table of up to `limit` offsets in order of value, `asc` or `desc`; equal values go by offset. For
    /// the next page, pass the last row's `(value, offset)` as `after`.
    ///
    /// >>> db.page_of_values("score", 1, order="desc", after=(30, 2)).to_dicts()
    /// [{'offset': 1, 'value': 10}]
    #[pyo3(signature = (keys, limit, *, order="asc", r#where=None, after=None))]
    fn page_of_values(
        &self,
        py: Python<'_>,
        keys: Totals,
        limit: usize,
        order: &str,
        r#where: Option<Expression>,
        after: Option<(Integer<i64>, Offset)>,
    ) -> Outcome<Py<PyAny>> {
        let order = match order {
            "asc" => Order::Ascending,
            "desc" => Order::Descending,
            _ => return Err(invalid("order is asc or desc")),
        };
        let (values, after) = (
            narrow(keys, r#where),
            after.map(|(value, at)| (at.0, value.0)),
        );
        let rows = self.read(py, |view| view.page_of_values(values, order, after, limit))?;
        let (offsets, values) = rows.into_iter().unzip();
        table(py, value_columns(offsets, values), None)
    }

    /// A table of the `n` offsets with the highest values.
    #[pyo3(signature = (keys, n, *, r#where=None))]
    fn top_values(
        &self,
        py: Python<'_>,
        keys: Totals,
        n: usize,
        r#where: Option<Expression>,
    ) -> Outcome<Py<PyAny>> {
        let rows = self.read(py, |view| view.top_values(narrow(keys, r#where), n))?;
        let (offsets, values) = rows.into_iter().unzip();
        table(py, value_columns(offsets, values), None)
    }

    /// The exact sum of the values.
    ///
    /// >>> db.sum_values("score")
    /// 40
    #[pyo3(signature = (keys, *, r#where=None))]
    fn sum_values(
        &self,
        py: Python<'_>,
        keys: Totals,
        r#where: Option<Expression>,
    ) -> Outcome<i128> {
        self.read(py, |view| view.sum_values(narrow(keys, r#where)))
    }

    /// The mean of the values, or `None`.
    #[pyo3(signature = (keys, *, r#where=None))]
    fn mean_value(
        &self,
        py: Python<'_>,
        keys: Totals,
        r#where: Option<Expression>,
    ) -> Outcome<Option<f64>> {
        let mean = self.read(py, |view| view.mean_value(narrow(keys, r#where)))?;
        Ok(mean.map(|mean| mean.sum as f64 / mean.count as f64))
    }

    /// The lowest value, or `None`.
    #[pyo3(signature = (keys, *, r#where=None))]
    fn min_value(
        &self,
        py: Python<'_>,
        keys: Totals,
        r#where: Option<Expression>,
    ) -> Outcome<Option<i64>> {
        self.read(py, |view| view.min_value(narrow(keys, r#where)))
    }

    /// The highest value, or `None`.
    #[pyo3(signature = (keys, *, r#where=None))]
    fn max_value(
        &self,
        py: Python<'_>,
        keys: Totals,
        r#where: Option<Expression>,
    ) -> Outcome<Option<i64>> {
        self.read(py, |view| view.max_value(narrow(keys, r#where)))
    }

    /// The lowest value that has at least `share`, from 0 to 1, of all values at or below it.
    ///
    /// >>> db.quantile("score", 0.5)
    /// 10
    #[pyo3(signature = (keys, share, *, r#where=None))]
    fn quantile(
        &self,
        py: Python<'_>,
        keys: Totals,
        share: f64,
        r#where: Option<Expression>,
    ) -> Outcome<Option<i64>> {
        self.read(py, |view| view.quantile(narrow(keys, r#where), share))
    }

    /// The packed counter with this index. Its type is `u1` to `u63`, or `i1` to `i64`.
    fn field(&self, py: Python<'_>, key: Name, r#type: &str, index: Offset) -> Outcome<i64> {
        let field: Field = r#type.parse()?;
        self.peek(py, |view| {
            view.field(key.0, field, field.offset_of(index.0)?)
        })
    }

    /// Up to 512 MiB of a key's bytes, in Redis's order of bits.
    fn read_bytes(
        &self,
        py: Python<'_>,
        key: Name,
        start: Offset,
        length: Offset,
    ) -> Outcome<Py<PyBytes>> {
        if length.0 > MOST_BYTES {
            return Err(invalid("one call reads up to 512 MiB"));
        }
        let mut bytes = vec![0; length.0 as usize];
        self.read(py, |view| view.read_bytes(key.0, start.0, &mut bytes))?;
        Ok(PyBytes::new(py, &bytes).unbind())
    }

    /// The value of a field of a hash, or `None`.
    fn hash_get(&self, py: Python<'_>, key: Name, field: Text) -> Outcome<Option<Vec<u8>>> {
        self.peek(py, |view| view.hash(key.0)?.get(field.0))
    }

    /// A table of each `field` of a hash, and its `value`.
    fn hash_items(&self, py: Python<'_>, key: Name) -> Outcome<Py<PyAny>> {
        let (mut fields, mut values) = (LargeBinaryBuilder::new(), LargeBinaryBuilder::new());
        self.read(py, |view| {
            view.hash(key.0)?.scan(0, usize::MAX, |field, value| {
                fields.append_value(field);
                values.append_value(value);
                Ok(())
            })
        })?;
        let columns = vec![
            ("field", Array::of_text(fields)),
            ("value", Array::of_text(values)),
        ];
        table(py, columns, None)
    }
}

fn range(start: Option<Offset>, stop: Option<Offset>) -> (End<u64>, End<u64>) {
    (
        start.map_or(Unbounded, |it| Included(it.0)),
        stop.map_or(Unbounded, |it| Excluded(it.0)),
    )
}

/// A list that cannot fit in memory is an error, where a failed allocation would end the process.
fn list(
    view: &bitshelf::View,
    expr: &Expr,
    range: (End<u64>, End<u64>),
    limit: u64,
    reverse: bool,
) -> Result<Vec<u64>> {
    const SHORT: u64 = 1 << 20;
    let most = match limit {
        ..SHORT => limit,
        _ => limit.min(view.count_range(expr, range)?),
    };
    let (mut all, room) = (Vec::new(), usize::try_from(most).unwrap_or(usize::MAX));
    all.try_reserve_exact(room)
        .map_err(|_| Error::Invalid(format!("{most} offsets do not fit in memory")))?;
    let mut offsets = match reverse {
        true => view.iter_range_rev(expr, range)?,
        false => view.iter_range(expr, range)?,
    };
    while all.len() < room
        && let Some(batch) = offsets.next_batch()?
    {
        all.extend_from_slice(&batch[..batch.len().min(room - all.len())]);
    }
    Ok(all)
}

/// A file in memory, which fails where it would not fit.
struct Bounded(Vec<u8>);

impl std::io::Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.try_reserve(bytes.len())?;
        self.0.write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

pub fn narrow(keys: Totals, filter: Option<Expression>) -> Values {
    match filter {
        Some(filter) => keys.0.only(filter.0),
        None => keys.0,
    }
}

fn value_columns(offsets: Vec<u64>, values: Vec<i64>) -> Columns {
    vec![
        ("offset", Array::of(UInt64Array::from(offsets))),
        ("value", Array::of(Int64Array::from(values))),
    ]
}

/// The text that names exactly this key in an expression.
#[pyfunction]
pub fn quote(name: Text) -> String {
    Expr::quote(name.0)
}

/// The pattern that matches exactly this name, to build a longer one from. It has the name's type.
///
/// >>> db.keys(bitshelf.escape("login:") + "{2025-01-02..2025-01-31}")
/// Array(['login:2025-01-02'])
#[pyfunction]
pub fn escape<'py>(name: &Bound<'py, PyAny>) -> Outcome<Bound<'py, PyAny>> {
    let pattern = bitshelf::Glob::escape(name.extract::<Text>()?.0);
    Ok(match name.is_instance_of::<PyBytes>() {
        true => PyBytes::new(name.py(), &pattern).into_any(),
        false => PyString::new(name.py(), &String::from_utf8_lossy(&pattern)).into_any(),
    })
}
