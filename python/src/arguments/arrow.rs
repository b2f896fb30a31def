//! Takes over arrays and streams through Arrow's interface of capsules.

use std::ffi::CStr;

use arrow_array::cast::AsArray;
use arrow_array::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi};
use arrow_array::ffi_stream::{ArrayStreamReader, FFI_ArrowArrayStream};
use arrow_array::{Array, ArrayRef, make_array};
use arrow_schema::{ArrowError, DataType};
use pyo3::exceptions::{PyImportError, PyTypeError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use super::Object;
use crate::errors::{Outcome, Raised, invalid};

pub fn wrong_array(wanted: &str, found: &DataType) -> Raised {
    PyTypeError::new_err(format!("expected an array of {wanted}, not of {found}")).into()
}

pub fn arrow_error(error: ArrowError) -> Raised {
    invalid(error.to_string())
}

/// Takes over the stream of an object that has `__arrow_c_stream__`.
pub fn arrow_stream(object: &Object<'_>) -> PyResult<FFI_ArrowArrayStream> {
    let capsule = object.call_method0("__arrow_c_stream__")?;
    let stream = pointer(&capsule, c"arrow_array_stream")?;
    #[expect(unsafe_code, reason = "Arrow's interface passes pointers")]
    // SAFETY: A capsule of this name holds such a stream, which its consumer may move out.
    Ok(unsafe { FFI_ArrowArrayStream::from_raw(stream) })
}

fn pointer<T>(capsule: &Object<'_>, name: &CStr) -> PyResult<*mut T> {
    let pointer = capsule.cast::<PyCapsule>()?.pointer_checked(Some(name))?;
    Ok(pointer.cast().as_ptr())
}

/// The chunks of an Arrow array, a pandas or Polars series, or a table of one column.
pub fn arrow_arrays(object: &Object<'_>) -> Outcome<Option<Vec<ArrayRef>>> {
    let py = object.py();
    let mut arrays = if object.hasattr(intern!(py, "__arrow_c_array__"))? {
        let (schema, array): (Object, Object) =
            object.call_method0("__arrow_c_array__")?.extract()?;
        let schema_at = pointer::<FFI_ArrowSchema>(&schema, c"arrow_schema")?;
        let array_at = pointer(&array, c"arrow_array")?;
        #[expect(unsafe_code, reason = "Arrow's interface passes pointers")]
        // SAFETY: Capsules of these names hold an array and its schema, and both are still alive.
        let data = unsafe { from_ffi(FFI_ArrowArray::from_raw(array_at), &*schema_at) };
        vec![make_array(data.map_err(arrow_error)?)]
    } else if object.hasattr(intern!(py, "__arrow_c_stream__"))? {
        let stream = match arrow_stream(object) {
            // pandas needs pyarrow for this, and can do without it.
            Err(error) if error.is_instance_of::<PyImportError>(py) => return Ok(None),
            stream => stream?,
        };
        let arrays = py.detach(|| ArrayStreamReader::try_new(stream)?.collect::<Result<_, _>>());
        arrays.map_err(arrow_error)?
    } else {
        return Ok(None);
    };
    for array in &mut arrays {
        let has_nulls = array.logical_null_count() > 0;
        if let Some([column]) = array.as_struct_opt().map(|table| table.columns()) {
            *array = column.clone();
        }
        if has_nulls || array.logical_null_count() > 0 {
            return Err(invalid("the array has missing values"));
        }
    }
    Ok(Some(arrays))
}
