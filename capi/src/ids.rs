//! Users' own ids.

use std::ffi::{c_char, c_void};

use crate::handle::{bitshelf, read, write};
use crate::pointers::{
    bitshelf_bytes, bitshelf_visitor, bytes, check_length, each, expression, name, put, visitor,
};
use crate::status::{bitshelf_status, call};

/// Adds users to a key by their own ids. `changed` is how many were new to it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_set_ids(
    handle: *mut bitshelf,
    key: *const c_char,
    key_length: usize,
    ids: *const bitshelf_bytes,
    count: usize,
    changed: *mut u64,
) -> bitshelf_status {
    call(|| {
        let (key, ids) = (name(key, key_length)?, each(ids, count)?);
        put(changed, write(handle, |tx| Ok(tx.set_ids(key, &ids)?))?)
    })
}

/// Takes users out of a key. `changed` is how many it held.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_clear_ids(
    handle: *mut bitshelf,
    key: *const c_char,
    key_length: usize,
    ids: *const bitshelf_bytes,
    count: usize,
    changed: *mut u64,
) -> bitshelf_status {
    call(|| {
        let (key, ids) = (name(key, key_length)?, each(ids, count)?);
        put(changed, write(handle, |tx| Ok(tx.clear_ids(key, &ids)?))?)
    })
}

/// Says whether a key holds an id.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_has_id(
    handle: *mut bitshelf,
    key: *const c_char,
    key_length: usize,
    id: *const c_char,
    id_length: usize,
    is_held: *mut bool,
) -> bitshelf_status {
    call(|| {
        let (key, id) = (name(key, key_length)?, bytes(id, id_length)?);
        put(is_held, read(handle, |view| Ok(view.has_id(key, id)?))?)
    })
}

/// Shows `visit` the id of each user in an expression.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_list_ids(
    handle: *mut bitshelf,
    expr: *const c_char,
    expr_length: usize,
    visit: bitshelf_visitor,
    context: *mut c_void,
) -> bitshelf_status {
    call(|| {
        let expr = expression(expr, expr_length)?;
        let visit = visitor(visit, context)?;
        // An error of `None` only ends the listing.
        let show = |id: &[u8]| visit(id).then_some(()).ok_or(None);
        read(handle, |view| match view.for_each_id(expr, show) {
            Err(Some(error)) => Err(error.into()),
            _ => Ok(()),
        })
    })
}

/// Writes the offset of each of `count` ids to `offsets`. An id that was never seen gets the next
/// free one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_allot(
    handle: *mut bitshelf,
    ids: *const bitshelf_bytes,
    count: usize,
    offsets: *mut u64,
) -> bitshelf_status {
    call(|| {
        check_length(offsets, count)?;
        let ids = each(ids, count)?;
        let allotted = write(handle, |tx| Ok(tx.allot(&ids)?))?;
        (0..)
            .zip(allotted)
            .try_for_each(|(at, offset)| put(offsets.add(at), offset))
    })
}

/// Says that a key's offsets are those of the database's users, so that bitshelf_forget() reaches
/// it. A key that is written by offset, as every key of values is, needs this once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_declare(
    handle: *mut bitshelf,
    key: *const c_char,
    key_length: usize,
) -> bitshelf_status {
    call(|| {
        let key = name(key, key_length)?;
        write(handle, |tx| {
            Ok(tx.declare_users(key, None, None).map(drop)?)
        })
    })
}

/// Erases users from every key of ids. Within the hour, nothing of them is left in the files either.
/// `known` is how many of the ids were known. `undeclared` is how many keys were left as they are,
/// since they are not declared to hold users; if some do, declare them and forget again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_forget(
    handle: *mut bitshelf,
    ids: *const bitshelf_bytes,
    count: usize,
    known: *mut u64,
    undeclared: *mut u64,
) -> bitshelf_status {
    call(|| {
        let ids = each(ids, count)?;
        let forgotten = write(handle, |tx| bitshelf_analytics::forget(tx, ids))?;
        put(known, forgotten.known)?;
        put(undeclared, forgotten.keys.undeclared_keys)
    })
}
