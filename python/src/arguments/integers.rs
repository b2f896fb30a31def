//! Offsets and values, one at a time or in bulk.

use arrow_array::downcast_integer_array;
use bitshelf_binding::Members;
use pyo3::buffer::{Element, ElementType, PyUntypedBuffer};
use pyo3::exceptions::{PyMemoryError, PyOverflowError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyBool;

use super::arrow::{arrow_arrays, wrong_array};
use super::{Object, for_each, is_text, wrong_type};
use crate::errors::{Outcome, Raised, invalid};

/// `u64` for offsets and counts, and `i64` for values.
pub trait Whole:
    TryFrom<i128> + for<'a, 'py> FromPyObject<'a, 'py, Error = PyErr> + Default
{
    const RANGE: &str;
}

impl Whole for u64 {
    const RANGE: &str = "0 to 2^64 - 1";
}

impl Whole for i64 {
    const RANGE: &str = "-2^63 to 2^63 - 1";
}

/// A bool is refused, since a mask that is taken for offsets would set bits 0 and 1.
#[inline]
pub fn integer<T: Whole>(object: &Object<'_>) -> Outcome<T> {
    match object.extract::<T>() {
        Ok(_) if object.is_instance_of::<PyBool>() => Err(wrong_type("an integer", object)),
        Err(error) if error.is_instance_of::<PyOverflowError>(object.py()) => {
            Err(out_of_range::<T>(object))
        }
        number => Ok(number?),
    }
}

fn out_of_range<T: Whole>(number: impl std::fmt::Display) -> Raised {
    invalid(format!("{number} is not an integer from {}", T::RANGE))
}

/// Where integers gather.
pub trait Sink: Default {
    type Item: Whole;

    fn list(&mut self) -> &mut Vec<Self::Item>;

    fn take<N: Copy + Ord + Into<i128>>(&mut self, numbers: &[N]) -> Outcome<()> {
        convert(numbers, self.list())
    }
}

impl<T: Whole> Sink for Vec<T> {
    type Item = T;

    fn list(&mut self) -> &mut Vec<T> {
        self
    }
}

impl Sink for Members {
    type Item = u64;

    fn list(&mut self) -> &mut Vec<u64> {
        &mut self.scattered
    }

    fn take<N: Copy + Ord + Into<i128>>(&mut self, numbers: &[N]) -> Outcome<()> {
        match self.add_if_dense(numbers) {
            true => Ok(()),
            false => convert(numbers, self.list()),
        }
    }
}

/// Adds `numbers` to `all`. The loop has no branch, so that it runs on vectors.
fn convert<N: Copy + Into<i128>, T: Whole>(numbers: &[N], all: &mut Vec<T>) -> Outcome<()> {
    let (fit, mut all_fit) = (|&number: &N| T::try_from(number.into()).ok(), true);
    reserve(all, numbers.len())?;
    all.extend(numbers.iter().map(|number| {
        all_fit &= fit(number).is_some();
        fit(number).unwrap_or_default()
    }));
    match numbers
        .iter()
        .take_while(|_| !all_fit)
        .find(|it| fit(it).is_none())
    {
        Some(&number) => Err(out_of_range::<T>(number.into())),
        None => Ok(()),
    }
}

fn reserve<T>(all: &mut Vec<T>, more: usize) -> PyResult<()> {
    all.try_reserve(more)
        .map_err(|_| PyMemoryError::new_err(()))
}

pub fn integers<S: Sink>(object: &Object<'_>) -> Outcome<S> {
    let mut all = S::default();
    if from_buffer(object, &mut all)? {
        return Ok(all);
    }
    let Some(arrays) = arrow_arrays(object)? else {
        reserve(all.list(), object.len().unwrap_or(0))?;
        for_each(object, |item| {
            integer(item).map(|number| all.list().push(number))
        })?;
        return Ok(all);
    };
    for array in arrays.iter().filter(|array| !array.is_empty()) {
        let array = array.as_ref();
        downcast_integer_array!(
            array => all.take(array.values())?,
            other => return Err(wrong_array("integers", other)),
        );
    }
    Ok(all)
}

/// Reads a NumPy array of integers, or any like it, and says whether it was one.
pub fn from_buffer<S: Sink>(object: &Object<'_>, all: &mut S) -> Outcome<bool> {
    fn copy<N: Element + Ord + Into<i128>, S: Sink>(
        py: Python<'_>,
        buffer: &PyUntypedBuffer,
        all: &mut S,
    ) -> Outcome<bool> {
        let Ok(buffer) = buffer.as_typed::<N>() else {
            return Ok(false);
        };
        match buffer.as_slice_ptr() {
            #[expect(unsafe_code, reason = "the safe way makes a second copy")]
            // SAFETY: The buffer is exported, aligned and of `N`, and the GIL is held while it is
            // copied. Like any reader of an array, this relies on no other thread writing it then.
            Some(numbers) => all.take(unsafe { numbers.as_ref() })?,
            None => all.take(&buffer.to_vec(py)?)?,
        }
        Ok(true)
    }
    if is_text(object) {
        return Err(wrong_type("an array or another iterable", object));
    }
    // The buffer of a masked array shows what its mask hides.
    let buffer = match PyUntypedBuffer::get(object) {
        Ok(buffer) if !object.hasattr(intern!(object.py(), "mask"))? => buffer,
        _ => return Ok(false),
    };
    if buffer.dimensions() != 1 {
        return Err(invalid("the array must have one dimension"));
    }
    let (py, format) = (object.py(), buffer.format());
    match ElementType::from_format(format) {
        _ if format.to_bytes().starts_with(b">") || format.to_bytes().starts_with(b"!") => {
            Ok(false)
        }
        ElementType::SignedInteger { bytes: 8 } => copy::<i64, S>(py, &buffer, all),
        ElementType::SignedInteger { bytes: 4 } => copy::<i32, S>(py, &buffer, all),
        ElementType::SignedInteger { bytes: 2 } => copy::<i16, S>(py, &buffer, all),
        ElementType::SignedInteger { bytes: 1 } => copy::<i8, S>(py, &buffer, all),
        ElementType::UnsignedInteger { bytes: 8 } => copy::<u64, S>(py, &buffer, all),
        ElementType::UnsignedInteger { bytes: 4 } => copy::<u32, S>(py, &buffer, all),
        ElementType::UnsignedInteger { bytes: 2 } => copy::<u16, S>(py, &buffer, all),
        ElementType::UnsignedInteger { bytes: 1 } => copy::<u8, S>(py, &buffer, all),
        _ => Ok(false),
    }
}
