//! Bits, expressions and keys.

use std::ffi::{c_char, c_void};

use ::bitshelf::Space;
use bitshelf_analytics::delete_keys;
use bitshelf_binding::Members;

use crate::handle::{bitshelf, read, write};
use crate::pointers::{
    bitshelf_visitor, bytes, check_length, expression, name, put, slice, visitor,
};
use crate::status::{bitshelf_status, call};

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
    call(|| {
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
    call(|| {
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
    call(|| {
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
    call(|| {
        let key = name(key, key_length)?;
        put(is_set, read(handle, |view| Ok(view.get(key, offset)?))?)
    })
}

/// Counts the offsets of an expression, such as "any(login:*) - staff".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_count(
    handle: *mut bitshelf,
    expr: *const c_char,
    expr_length: usize,
    count: *mut u64,
) -> bitshelf_status {
    call(|| {
        let expr = expression(expr, expr_length)?;
        put(count, read(handle, |view| Ok(view.count(expr)?))?)
    })
}

/// Fills `offsets` with up to `capacity` offsets of an expression, ascending from `start`. `count` is
/// how many it wrote. For more, call it again on a snapshot, from one past the last.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_list(
    handle: *mut bitshelf,
    expr: *const c_char,
    expr_length: usize,
    start: u64,
    offsets: *mut u64,
    capacity: usize,
    count: *mut usize,
) -> bitshelf_status {
    call(|| {
        let expr = expression(expr, expr_length)?;
        check_length(offsets, capacity)?;
        let found = read(handle, |view| {
            let mut found = 0;
            for offset in view.iter_range(expr, start..)?.take(capacity) {
                offsets.add(found).write(offset?);
                found += 1;
            }
            Ok(found)
        })?;
        put(count, found)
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
    call(|| {
        let key = name(key, key_length)?;
        let expr = expression(expr, expr_length)?;
        put(count, write(handle, |tx| Ok(tx.store(key, expr)?))?)
    })
}

/// Removes a key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_delete(
    handle: *mut bitshelf,
    key: *const c_char,
    key_length: usize,
    existed: *mut bool,
) -> bitshelf_status {
    call(|| {
        let key = name(key, key_length)?;
        put(existed, write(handle, |tx| delete_keys(tx, &[key]))? > 0)
    })
}

/// Shows `visit` the name of each key that matches a glob, in order.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_keys(
    handle: *mut bitshelf,
    glob: *const c_char,
    glob_length: usize,
    visit: bitshelf_visitor,
    context: *mut c_void,
) -> bitshelf_status {
    call(|| {
        let (glob, visit) = (bytes(glob, glob_length)?, visitor(visit, context)?);
        read(handle, |view| {
            for entry in view.keys(Space::MAIN, glob) {
                if !visit(entry?.0.name()) {
                    break;
                }
            }
            Ok(())
        })
    })
}
