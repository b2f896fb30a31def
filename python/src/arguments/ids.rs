//! Users' ids. Text, bytes, integers and UUIDs all become the bytes of their text.

use arrow_array::cast::AsArray;
use arrow_array::{Array, downcast_integer_array};
use arrow_schema::DataType;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyBool;

use super::arrow::{arrow_arrays, wrong_array};
use super::integers::from_buffer;
use super::{Object, bytes, for_each, is_text, wrong_type};
use crate::errors::Outcome;

/// Ids, end to end.
#[derive(Default)]
pub struct Ids {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

pub fn one(object: &Object<'_>) -> Outcome<Vec<u8>> {
    let mut ids = Ids::default();
    ids.push_object(object)?;
    Ok(ids.bytes)
}

pub fn many(object: &Object<'_>) -> Outcome<Ids> {
    let (mut ids, mut numbers) = (Ids::default(), Vec::<i64>::new());
    match from_buffer(object, &mut numbers) {
        Ok(true) => numbers
            .into_iter()
            .for_each(|it| ids.push_number(it.into())),
        Err(error) if is_text(object) => return Err(error),
        _ => match arrow_arrays(object)? {
            None => for_each(object, |item| ids.push_object(item))?,
            Some(arrays) => {
                for array in arrays.iter().filter(|array| !array.is_empty()) {
                    match array.as_any_dictionary_opt() {
                        Some(coded) => ids.push_rows(coded.values(), coded.normalized_keys())?,
                        None => ids.push_rows(array, 0..array.len())?,
                    }
                }
            }
        },
    }
    Ok(ids)
}

impl Ids {
    pub fn each(&self) -> Vec<&[u8]> {
        let starts = std::iter::once(&0).chain(&self.ends);
        let ranges = starts.zip(&self.ends);
        ranges
            .map(|(&start, &end)| &self.bytes[start..end])
            .collect()
    }

    fn push(&mut self, id: impl AsRef<[u8]>) {
        self.bytes.extend_from_slice(id.as_ref());
        self.ends.push(self.bytes.len());
    }

    /// An integer is the same id as its digits.
    fn push_number(&mut self, id: i128) {
        self.push(itoa::Buffer::new().format(id));
    }

    fn push_object(&mut self, id: &Object<'_>) -> Outcome<()> {
        if is_text(id) {
            return bytes(id).map(|id| self.push(id));
        }
        if id.hasattr(intern!(id.py(), "__index__"))? && !id.is_instance_of::<PyBool>() {
            match id.extract::<i64>() {
                Ok(number) => self.push_number(number.into()),
                Err(_) => self.push(id.call_method0("__index__")?.str()?.to_str()?),
            }
            return Ok(());
        }
        match id.is_instance(&id.py().import("uuid")?.getattr("UUID")?)? {
            true => bytes(&*id.str()?).map(|id| self.push(id)),
            false => Err(wrong_type("an id: str, bytes, int or UUID", id)),
        }
    }

    fn push_rows(
        &mut self,
        array: &dyn Array,
        rows: impl IntoIterator<Item = usize>,
    ) -> Outcome<()> {
        let rows = rows.into_iter();
        macro_rules! push_all {
            ($array:expr) => {{
                let all = $array;
                rows.for_each(|row| self.push(all.value(row)))
            }};
        }
        downcast_integer_array!(
            array => rows.for_each(|row| self.push_number(array.value(row).into())),
            DataType::Utf8 => push_all!(array.as_string::<i32>()),
            DataType::LargeUtf8 => push_all!(array.as_string::<i64>()),
            DataType::Utf8View => push_all!(array.as_string_view()),
            DataType::Binary => push_all!(array.as_binary::<i32>()),
            DataType::LargeBinary => push_all!(array.as_binary::<i64>()),
            DataType::BinaryView => push_all!(array.as_binary_view()),
            other => return Err(wrong_array("text or integers", other)),
        );
        Ok(())
    }
}
