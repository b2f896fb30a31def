//! Writing and reading the bits of one key.

use std::ffi::c_char;

use ::bitshelf::Space;
use bitshelf_binding::Members;

use crate::handle::{bitshelf, on, read, write};
use crate::pointers::{bytes, check_length, expression, fill, name, put, slice};
use crate::status::bitshelf_status;

/// Sets bits given in any order. `changed` is how many were clear.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_set(
    handle: *mut bitshelf,
    key: *const c_char,
    key_length: usize,
    offsets: *const u64,
    count: usize,
    changed: *mut u64,
) -> bitshelf_status {
    on(handle, || {
        let (key, offsets) = (name(key, key_length)?, slice(offsets, count)?);
        let mut members = Members::default();
        if !members.add_if_dense(offsets) {
            members.scattered = offsets.to_vec();
        }
        put(changed, write(handle, |tx| Ok(members.set(tx, &key)?))?)
    })
}

/// Clears bits given in any order. `changed` is how many were set.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_clear(
    handle: *mut bitshelf,
    key: *const c_char,
    key_length: usize,
    offsets: *const u64,
    count: usize,
    changed: *mut u64,
) -> bitshelf_status {
    on(handle, || {
        let (key, offsets) = (name(key, key_length)?, slice(offsets, count)?);
        put(
            changed,
            write(handle, |tx| Ok(tx.clear_many(key, offsets)?))?,
        )
    })
}

/// Sets the bits from `start` up to but not including `stop`. `changed` is how many were clear.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_set_range(
    handle: *mut bitshelf,
    key: *const c_char,
    key_length: usize,
    start: u64,
    stop: u64,
    changed: *mut u64,
) -> bitshelf_status {
    on(handle, || {
        let key = name(key, key_length)?;
        put(
            changed,
            write(handle, |tx| Ok(tx.set_range(key, start..stop)?))?,
        )
    })
}

/// Reads one bit. A missing key has none set.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_get(
    handle: *mut bitshelf,
    key: *const c_char,
    key_length: usize,
    offset: u64,
    is_set: *mut bool,
) -> bitshelf_status {
    on(handle, || {
        let key = name(key, key_length)?;
        put(is_set, read(handle, |view| Ok(view.get(key, offset)?))?)
    })
}

/// Replaces a key with the result of an expression. `count` is its size.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_store(
    handle: *mut bitshelf,
    key: *const c_char,
    key_length: usize,
    expr: *const c_char,
    expr_length: usize,
    count: *mut u64,
) -> bitshelf_status {
    on(handle, || {
        let key = name(key, key_length)?;
        let expr = expression(expr, expr_length)?;
        put(count, write(handle, |tx| Ok(tx.store(key, expr)?))?)
    })
}

/// Sets bits given in any order, and says in `are_new`, which has room for `count` answers, whether
/// each was clear. Of an offset that is given twice, only the first can be.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_set_each(
    handle: *mut bitshelf,
    key: *const c_char,
    key_length: usize,
    offsets: *const u64,
    count: usize,
    are_new: *mut bool,
) -> bitshelf_status {
    on(handle, || {
        let (key, offsets) = (name(key, key_length)?, slice(offsets, count)?);
        check_length(are_new, count)?;
        fill(are_new, write(handle, |tx| Ok(tx.set_each(key, offsets)?))?)
    })
}

/// Clears offsets in every bitmap and key of values that matches a pattern. `changed` is how many
/// bits and values went.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_clear_in(
    handle: *mut bitshelf,
    pattern: *const c_char,
    pattern_length: usize,
    offsets: *const u64,
    count: usize,
    changed: *mut u64,
) -> bitshelf_status {
    on(handle, || {
        let (pattern, offsets) = (bytes(pattern, pattern_length)?, slice(offsets, count)?);
        put(
            changed,
            write(handle, |tx| {
                Ok(tx.clear_in(Space::MAIN, pattern, offsets)?)
            })?,
        )
    })
}

/// Clears the bits from `start` up to but not including `stop`. `changed` is how many were set.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_clear_range(
    handle: *mut bitshelf,
    key: *const c_char,
    key_length: usize,
    start: u64,
    stop: u64,
    changed: *mut u64,
) -> bitshelf_status {
    on(handle, || {
        let key = name(key, key_length)?;
        put(
            changed,
            write(handle, |tx| Ok(tx.clear_range(key, start..stop)?))?,
        )
    })
}

/// Inverts the bits from `start` up to but not including `stop`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_flip_range(
    handle: *mut bitshelf,
    key: *const c_char,
    key_length: usize,
    start: u64,
    stop: u64,
) -> bitshelf_status {
    on(handle, || {
        let key = name(key, key_length)?;
        write(handle, |tx| {
            Ok(tx.flip_range(key, start..stop).map(drop)?)
        })
    })
}

/// Reads `count` bits into `are_set`, much faster than a call for each.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_get_many(
    handle: *mut bitshelf,
    key: *const c_char,
    key_length: usize,
    offsets: *const u64,
    count: usize,
    are_set: *mut bool,
) -> bitshelf_status {
    on(handle, || {
        let (key, offsets) = (name(key, key_length)?, slice(offsets, count)?);
        check_length(are_set, count)?;
        fill(
            are_set,
            read(handle, |view| Ok(view.get_many(key, offsets)?))?,
        )
    })
}
