//! Results in bulk, which NumPy and Arrow take without an object for each element.

use std::sync::Arc;

use arrow_array::builder::LargeBinaryBuilder;
use arrow_array::cast::AsArray;
use arrow_array::ffi::to_ffi;
use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::types::{Date32Type, Decimal128Type, Float64Type, Int64Type, UInt64Type};
use arrow_array::{ArrayRef, LargeStringArray, RecordBatch, RecordBatchIterator};
use arrow_schema::DataType;
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyCapsule, PyDict, PyIterator, PyList};

use crate::arguments::arrow_error;
use crate::errors::Outcome;

/// The ordinal that Python gives to 1970-01-01.
const EPOCH_ORDINAL: i32 = 719_163;

/// A column of results. `numpy.asarray`, `pyarrow.array` and `polars.Series` take it whole, and it
/// can be indexed and iterated like a list.
///
/// >>> db.offsets("login:2025-01-01").to_list()
/// [1, 2, 3]
#[pyclass(frozen, sequence, module = "bitshelf")]
pub struct Array(pub ArrayRef);

impl Array {
    pub fn of(array: impl arrow_array::Array + 'static) -> Array {
        Array(Arc::new(array))
    }

    /// Text, unless some of it is not UTF-8.
    pub fn of_text(mut all: LargeBinaryBuilder) -> Array {
        let bytes = all.finish();
        match LargeStringArray::try_from_binary(bytes.clone()) {
            Ok(text) => Array::of(text),
            Err(_) => Array::of(bytes),
        }
    }

    pub fn of_texts(all: impl IntoIterator<Item = Option<impl AsRef<[u8]>>>) -> Array {
        let mut builder = LargeBinaryBuilder::new();
        builder.extend(all);
        Array::of_text(builder)
    }

    fn item<'py>(&self, py: Python<'py>, row: usize) -> PyResult<Bound<'py, PyAny>> {
        let array = &self.0;
        match array.data_type() {
            _ if array.is_null(row) => py.None().into_bound_py_any(py),
            DataType::Boolean => array.as_boolean().value(row).into_bound_py_any(py),
            DataType::UInt64 => array
                .as_primitive::<UInt64Type>()
                .value(row)
                .into_bound_py_any(py),
            DataType::Int64 => array
                .as_primitive::<Int64Type>()
                .value(row)
                .into_bound_py_any(py),
            DataType::Float64 => array
                .as_primitive::<Float64Type>()
                .value(row)
                .into_bound_py_any(py),
            DataType::LargeUtf8 => array.as_string::<i64>().value(row).into_bound_py_any(py),
            DataType::Date32 => {
                let day = array.as_primitive::<Date32Type>().value(row) + EPOCH_ORDINAL;
                let date = py.import("datetime")?.getattr("date")?;
                date.call_method1("fromordinal", (day,))
            }
            DataType::Decimal128(..) => {
                let amount = array.as_primitive::<Decimal128Type>().value_as_string(row);
                py.import("decimal")?.call_method1("Decimal", (amount,))
            }
            _ => array.as_binary::<i64>().value(row).into_bound_py_any(py),
        }
    }
}

#[pymethods]
impl Array {
    /// The elements as Python's own values. A missing one is `None`.
    fn to_list<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        let items = (0..self.0.len()).map(|row| self.item(py, row));
        PyList::new(py, items.collect::<PyResult<Vec<_>>>()?)
    }

    fn __len__(&self) -> usize {
        self.0.len()
    }

    fn __getitem__<'py>(&self, py: Python<'py>, index: isize) -> PyResult<Bound<'py, PyAny>> {
        let from = if index < 0 { self.0.len() } else { 0 };
        match from.checked_add_signed(index) {
            Some(row) if row < self.0.len() => self.item(py, row),
            _ => Err(PyIndexError::new_err("array index out of range")),
        }
    }

    fn __iter__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyIterator>> {
        self.to_list(py)?.try_iter()
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        let first = Array(self.0.slice(0, self.0.len().min(10))).to_list(py)?;
        Ok(match self.0.len() - first.len() {
            0 => format!("Array({first})"),
            more => format!("Array({first} and {more} more)"),
        })
    }

    #[pyo3(signature = (dtype=None, copy=None))]
    fn __array__<'py>(
        &self,
        py: Python<'py>,
        dtype: Option<Bound<'py, PyAny>>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (array, numpy) = (&self.0, py.import("numpy")?);
        let whole = match array.data_type() {
            _ if array.null_count() > 0 => None,
            DataType::UInt64 => Some(to_numpy(
                py,
                array.as_primitive::<UInt64Type>().values().to_vec(),
                "<u8",
            )?),
            DataType::Int64 => Some(to_numpy(
                py,
                array.as_primitive::<Int64Type>().values().to_vec(),
                "<i8",
            )?),
            DataType::Float64 => Some(to_numpy(
                py,
                array.as_primitive::<Float64Type>().values().to_vec(),
                "<f8",
            )?),
            DataType::Boolean => Some(to_numpy(
                py,
                Vec::from_iter(array.as_boolean().values().iter().map(u8::from)),
                "|b1",
            )?),
            _ => None,
        };
        let whole = match whole {
            Some(whole) => whole,
            None => numpy.call_method1("array", (self.to_list(py)?, "O"))?,
        };
        // It is a copy already.
        let _ = copy;
        numpy.call_method1("asarray", (whole, dtype))
    }

    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_array__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> Outcome<(Bound<'py, PyCapsule>, Bound<'py, PyCapsule>)> {
        // A producer may leave the casting to the consumer.
        drop(requested_schema);
        let (array, schema) = to_ffi(&self.0.to_data()).map_err(arrow_error)?;
        Ok((
            PyCapsule::new_with_value(py, schema, c"arrow_schema")?,
            PyCapsule::new_with_value(py, array, c"arrow_array")?,
        ))
    }
}

/// Named columns as a stream of Arrow's C interface.
#[pyfunction]
pub fn stream(py: Python<'_>, columns: Vec<(String, Py<Array>)>) -> Outcome<Bound<'_, PyCapsule>> {
    let columns = columns
        .iter()
        .map(|(name, array)| (name, array.get().0.clone(), true));
    let batch = RecordBatch::try_from_iter_with_nullable(columns).map_err(arrow_error)?;
    let batches = RecordBatchIterator::new([Ok(batch.clone())], batch.schema());
    let stream = FFI_ArrowArrayStream::new(Box::new(batches));
    Ok(PyCapsule::new_with_value(
        py,
        stream,
        c"arrow_array_stream",
    )?)
}

/// Memory that a NumPy array uses. Nothing else reads or writes it.
#[pyclass(frozen)]
struct Lent {
    #[pyo3(get)]
    __array_interface__: Py<PyDict>,
    _owner: Box<dyn Send + Sync>,
}

/// Hands a vector over to NumPy, which knows its type as `code`.
pub fn to_numpy<'py, T: Send + Sync + 'static>(
    py: Python<'py>,
    mut items: Vec<T>,
    code: &str,
) -> PyResult<Bound<'py, PyAny>> {
    let (address, is_read_only) = (items.as_mut_ptr().expose_provenance(), false);
    let interface = [("typestr", code)].into_py_dict(py)?;
    interface.set_item("version", 3)?;
    interface.set_item("shape", (items.len(),))?;
    interface.set_item("data", (address, is_read_only))?;
    let lent = Lent {
        __array_interface__: interface.unbind(),
        _owner: Box::new(items),
    };
    py.import("numpy")?.call_method1("asarray", (lent,))
}
