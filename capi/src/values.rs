//! An integer for each offset.

use std::ffi::c_char;

use ::bitshelf::Values;

use crate::handle::{bitshelf, read, write};
use crate::pointers::{expression, name, put, slice, text};
use crate::status::{bitshelf_status, call, invalid};

/// Gives each of `count` offsets the value at the same place.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_set_values(
    handle: *mut bitshelf,
    key: *const c_char,
    key_length: usize,
    offsets: *const u64,
    values: *const i64,
    count: usize,
    changed: *mut u64,
) -> bitshelf_status {
    call(|| {
        let (key, offsets) = (name(key, key_length)?, slice(offsets, count)?);
        let values = slice(values, count)?;
        let written = write(handle, |tx| {
            let rows = Vec::from_iter(offsets.iter().copied().zip(values.iter().copied()));
            Ok(tx.set_values(key, &rows)?)
        })?;
        put(changed, written)
    })
}

/// Adds to each offset's value, which starts from 0. If any result overflows, none is changed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_add_values(
    handle: *mut bitshelf,
    key: *const c_char,
    key_length: usize,
    offsets: *const u64,
    values: *const i64,
    count: usize,
    changed: *mut u64,
) -> bitshelf_status {
    call(|| {
        let (key, offsets) = (name(key, key_length)?, slice(offsets, count)?);
        let values = slice(values, count)?;
        let written = write(handle, |tx| {
            let rows = Vec::from_iter(offsets.iter().copied().zip(values.iter().copied()));
            Ok(tx.add_values(key, &rows)?)
        })?;
        put(changed, written)
    })
}

/// Takes away the values of offsets. `changed` is how many had one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_clear_values(
    handle: *mut bitshelf,
    key: *const c_char,
    key_length: usize,
    offsets: *const u64,
    count: usize,
    changed: *mut u64,
) -> bitshelf_status {
    call(|| {
        let (key, offsets) = (name(key, key_length)?, slice(offsets, count)?);
        put(
            changed,
            write(handle, |tx| Ok(tx.clear_values(key, offsets)?))?,
        )
    })
}

/// Reads an offset's value. Where it has none, `value` is 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_value(
    handle: *mut bitshelf,
    key: *const c_char,
    key_length: usize,
    offset: u64,
    value: *mut i64,
    has_value: *mut bool,
) -> bitshelf_status {
    call(|| {
        let key = name(key, key_length)?;
        let found = read(handle, |view| Ok(view.value(key, offset)?))?;
        put(has_value, found.is_some())?;
        put(value, found.unwrap_or(0))
    })
}

/// Adds up the values of a key, or of the keys that match a glob. Unless `expr` is empty, only its
/// offsets count. A sum that does not fit is refused.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_sum_values(
    handle: *mut bitshelf,
    keys: *const c_char,
    keys_length: usize,
    expr: *const c_char,
    expr_length: usize,
    sum: *mut i64,
) -> bitshelf_status {
    call(|| {
        let mut values = Values::parse(text(keys, keys_length)?)?;
        if !text(expr, expr_length)?.is_empty() {
            values = values.only(expression(expr, expr_length)?);
        }
        let total = read(handle, |view| Ok(view.sum_values(values)?))?;
        put(
            sum,
            total
                .try_into()
                .map_err(|_| invalid("the sum does not fit in 64 bits"))?,
        )
    })
}
