//! Values on their way in from SQLite, and out to it.

use std::any::Any;
use std::ffi::{CStr, c_int};
use std::marker::PhantomData;

use super::{ffi, slice};

/// Tells the pointers of this extension from any other's. SQL itself cannot make a pointer.
pub(super) const POINTER_KIND: &CStr = c"bitshelf";

/// An argument of a callback, which is valid until that returns.
///
/// SQLite converts a value in place. A slice that one method has returned is safe from the others,
/// since text is never read as a blob, nor a blob as text, and a number keeps its text.
#[derive(Clone, Copy)]
pub struct Value<'a> {
    api: ffi::Api,
    raw: ffi::Value,
    callback: PhantomData<&'a ()>,
}

impl Value<'_> {
    /// The values must be those of the running callback.
    pub(super) unsafe fn all(api: ffi::Api, count: c_int, values: *const ffi::Value) -> Vec<Self> {
        let callback = PhantomData;
        // SAFETY: SQLite passes an array of that many values.
        let values = unsafe { slice(values, count) };
        values
            .iter()
            .map(|&raw| Self { api, raw, callback })
            .collect()
    }

    fn kind(&self) -> c_int {
        // SAFETY: The value is valid.
        unsafe { self.api.value_type(self.raw) }
    }

    pub fn is_null(&self) -> bool {
        self.kind() == ffi::NULL
    }

    /// Text, or a number as SQLite spells it.
    pub fn text(&self) -> Option<&[u8]> {
        let (api, raw) = (self.api, self.raw);
        // SAFETY: The value is valid, and its length is asked for after its conversion.
        (!matches!(self.kind(), ffi::NULL | ffi::BLOB))
            .then(|| unsafe { slice(api.value_text(raw), api.value_bytes(raw)) })
    }

    pub fn blob(&self) -> Option<&[u8]> {
        let (api, raw) = (self.api, self.raw);
        // SAFETY: The value is valid.
        (self.kind() == ffi::BLOB)
            .then(|| unsafe { slice(api.value_blob(raw), api.value_bytes(raw)) })
    }

    /// The nearest whole numbers below and above a number, or a text that spells one.
    pub fn whole_numbers_around(&self) -> Option<(i64, i64)> {
        self.number().map(|number| match number {
            Ok(whole) => (whole, whole),
            Err(float) => (float.floor() as i64, float.ceil() as i64),
        })
    }

    /// What an `INTEGER` column would store as an integer.
    pub fn whole_number(&self) -> Option<i64> {
        let is_whole = |float: &f64| float.fract() == 0.0 && float.abs() < i64::MAX as f64;
        (self.number()?).map_or_else(|float| is_whole(&float).then_some(float as i64), Some)
    }

    fn number(&self) -> Option<Result<i64, f64>> {
        // SAFETY: The value is valid.
        unsafe {
            match self.api.value_numeric_type(self.raw) {
                ffi::INTEGER => Some(Ok(self.api.value_int64(self.raw))),
                ffi::FLOAT => Some(Err(self.api.value_double(self.raw))),
                _ => None,
            }
        }
    }

    /// What a [`Given::Pointer`] has passed.
    pub fn pointer(&self) -> Option<&dyn Any> {
        // SAFETY: Only `Statement` binds a pointer of this kind. It points to a `&dyn Any`, and is
        // unbound before that ends.
        unsafe {
            let pointer = self.api.value_pointer(self.raw, POINTER_KIND.as_ptr());
            pointer.cast::<&dyn Any>().as_ref().copied()
        }
    }
}

/// A value for one of a statement's parameters.
pub enum Given<'a> {
    Integer(i64),
    Text(&'a str),
    Blob(&'a [u8]),
    Pointer(&'a dyn Any),
}

/// Where the value of a column or a function goes. It is null unless it is set.
pub struct Output<'a> {
    api: ffi::Api,
    context: ffi::Context,
    callback: PhantomData<&'a ()>,
}

impl Output<'_> {
    /// The context must be that of the running callback.
    pub(super) unsafe fn new(api: ffi::Api, context: ffi::Context) -> Self {
        let callback = PhantomData;
        Self {
            api,
            context,
            callback,
        }
    }

    pub fn integer(self, value: u64) {
        // SAFETY: The context is valid.
        unsafe { (self.api).result_int64(self.context, value.try_into().unwrap_or(i64::MAX)) }
    }

    pub fn text(self, text: &[u8]) {
        let (len, encoding) = (text.len() as u64, ffi::UTF8 as u8);
        // SAFETY: The context is valid, and SQLite copies the bytes.
        unsafe { (self.api).result_text64(self.context, text.as_ptr(), len, ffi::COPY, encoding) }
    }

    pub fn blob(self, bytes: &[u8]) {
        // SAFETY: As for text.
        unsafe {
            (self.api).result_blob64(self.context, bytes.as_ptr(), bytes.len() as u64, ffi::COPY)
        }
    }
}
