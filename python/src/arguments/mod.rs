//! Python's values as keys, expressions, offsets and ids. Arrays are read without making an object
//! of each element.

mod arrow;
mod ids;
mod integers;

use std::time::{Duration, SystemTime};

use bitshelf::{Expr, Key, Values};
use bitshelf_binding::Members;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes, PyString};
use pyo3::{Borrowed, intern};

pub use self::arrow::{arrow_error, arrow_stream};
pub use self::ids::Ids;
use self::integers::{Whole, integer, integers};
use crate::errors::{Outcome, Raised};

type Object<'py> = Bound<'py, PyAny>;

/// A key's name, as `str` or `bytes`.
pub struct Name(pub Key);
/// Any other `str` or `bytes`.
pub struct Text(pub Vec<u8>);
/// The text of an expression, an `Expr`, or a key's name as `bytes`.
pub struct Expression(pub Expr);
/// A key of values, or a glob whose keys' values add up.
pub struct Totals(pub Values);
pub struct Integer<T>(pub T);
pub struct Integers<T>(pub Vec<T>);
/// Offsets whose order does not matter.
pub struct Unordered(pub Members);
pub struct Id(pub Vec<u8>);

pub enum Expiry {
    After(Duration),
    At(SystemTime),
}

pub type Offset = Integer<u64>;
pub type Offsets = Integers<u64>;

macro_rules! extract {
    ($([$($generics:tt)*] $type:ty: |$object:ident| $body:expr;)+) => {$(
        impl<$($generics)*> FromPyObject<'_, '_> for $type {
            type Error = Raised;

            #[inline]
            fn extract($object: Borrowed<'_, '_, PyAny>) -> Outcome<Self> {
                Ok($body)
            }
        }
    )+};
}

extract! {
    [] Name: |object| Name(Key::new(bytes(&object)?));
    [] Text: |object| Text(bytes(&object)?.to_vec());
    [] Expression: |object| Expression(expression(&object)?);
    [] Totals: |object| Totals(match object.cast::<PyString>() {
        Ok(text) => Values::parse(text.to_str()?)?,
        Err(_) => Key::new(bytes(&object)?).into(),
    });
    [T: Whole] Integer<T>: |object| Integer(integer(&object)?);
    [T: Whole] Integers<T>: |object| Integers(integers(&object)?);
    [] Unordered: |object| Unordered(integers(&object)?);
    [] Expiry: |object| match (object.extract(), object.extract()) {
        (Ok(wait), _) => Expiry::After(wait),
        (_, Ok(time)) => Expiry::At(time),
        _ => return Err(wrong_type("a positive timedelta, or a datetime with a zone", &object)),
    };
    [] Id: |object| Id(ids::one(&object)?);
    [] Ids: |object| ids::many(&object)?;
}

fn wrong_type(wanted: &str, object: &Object<'_>) -> Raised {
    let found = object.get_type().name().map(|name| name.to_string());
    PyTypeError::new_err(format!(
        "expected {wanted}, not {}",
        found.unwrap_or_default()
    ))
    .into()
}

#[inline]
fn bytes<'a>(object: &'a Object<'_>) -> Outcome<&'a [u8]> {
    match (object.cast::<PyString>(), object.cast::<PyBytes>()) {
        (Ok(text), _) => Ok(text.to_str()?.as_bytes()),
        (_, Ok(bytes)) => Ok(bytes.as_bytes()),
        _ => Err(wrong_type("str or bytes", object)),
    }
}

fn expression(object: &Object<'_>) -> Outcome<Expr> {
    if let Ok(text) = object.cast::<PyString>() {
        return Ok(Expr::parse(text.to_str()?)?);
    }
    match (
        object.getattr_opt(intern!(object.py(), "_text"))?,
        bytes(object),
    ) {
        (Some(text), _) => Ok(Expr::parse(text.extract::<&str>()?)?),
        (_, Ok(name)) => Ok(Expr::key(name)),
        _ => Err(wrong_type("an expression", object)),
    }
}

/// Text is iterable too, but nobody means its characters.
fn is_text(object: &Object<'_>) -> bool {
    object.is_instance_of::<PyString>()
        || object.is_instance_of::<PyBytes>()
        || object.is_instance_of::<PyByteArray>()
}

fn for_each(items: &Object<'_>, mut take: impl FnMut(&Object<'_>) -> Outcome<()>) -> Outcome<()> {
    for (count, item) in (1usize..).zip(items.try_iter()?) {
        take(&item?)?;
        if count % (1 << 16) == 0 {
            items.py().check_signals()?;
        }
    }
    Ok(())
}
