//! Users' own ids.

use std::ffi::{c_char, c_void};

use ::bitshelf::IdMode;
use bitshelf_binding::keys::forget;

use crate::handle::{bitshelf, on, read, write, write_for};
use crate::pointers::{
    bitshelf_bytes, bitshelf_visitor, bytes, check_length, each, expression, fill, name, put,
    slice, text, visitor,
};
use crate::status::bitshelf_status;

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
    on(handle, || {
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
    on(handle, || {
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
    on(handle, || {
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
    on(handle, || {
        let expr = expression(expr, expr_length)?;
        let visit = visitor(visit, context)?;
        read(handle, |view| {
            until_stopped(view.for_each_id(expr, |id| go_on(visit(id))))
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
    on(handle, || {
        check_length(offsets, count)?;
        let ids = each(ids, count)?;
        let allotted = write(handle, |tx| Ok(tx.allot(&ids)?))?;
        fill(offsets, allotted)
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
    on(handle, || {
        let key = name(key, key_length)?;
        write(handle, |tx| {
            Ok(tx.declare_users(key, None, None).map(drop)?)
        })
    })
}

/// Erases users from every key of ids. Their bytes leave the files within the hour, or on closing.
/// With analytics, a salted hash of each id keeps imports and merges from bringing the user back.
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
    on(handle, || {
        let ids = each(ids, count)?;
        let forgotten = write_for(handle, &ids, |tx| forget(tx, &ids, false))?;
        put(known, forgotten.known)?;
        put(undeclared, forgotten.keys.undeclared_keys)
    })
}

/// The same, keeping no hash.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_forget_without_trace(
    handle: *mut bitshelf,
    ids: *const bitshelf_bytes,
    count: usize,
    known: *mut u64,
    undeclared: *mut u64,
) -> bitshelf_status {
    on(handle, || {
        let ids = each(ids, count)?;
        let forgotten = write_for(handle, &ids, |tx| forget(tx, &ids, true))?;
        put(known, forgotten.known)?;
        put(undeclared, forgotten.keys.undeclared_keys)
    })
}

/// bitshelf_declare() in full. Unless `counter` is empty, each user has a packed counter of that
/// kind. `ids` is "mapped", "direct", or empty for the database's own way.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_declare_as(
    handle: *mut bitshelf,
    key: *const c_char,
    key_length: usize,
    counter: *const c_char,
    counter_length: usize,
    ids: *const c_char,
    ids_length: usize,
) -> bitshelf_status {
    on(handle, || {
        let key = name(key, key_length)?;
        let given =
            |data, length| text(data, length).map(|text| Some(text).filter(|it| !it.is_empty()));
        let counter = given(counter, counter_length)?
            .map(str::parse)
            .transpose()?;
        let ids = given(ids, ids_length)?.map(str::parse).transpose()?;
        write(handle, |tx| {
            Ok(tx.declare_users(key, counter, ids).map(drop)?)
        })
    })
}

/// Writes the offset of each of `count` ids to `offsets`, or UINT64_MAX for one that was never seen.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_offsets_of(
    handle: *mut bitshelf,
    ids: *const bitshelf_bytes,
    count: usize,
    offsets: *mut u64,
) -> bitshelf_status {
    on(handle, || {
        check_length(offsets, count)?;
        let ids = each(ids, count)?;
        let found = read(handle, |view| Ok(view.offsets_of(&ids)?))?;
        fill(
            offsets,
            found.into_iter().map(|offset| offset.unwrap_or(u64::MAX)),
        )
    })
}

/// Shows `visit` the id of each of `count` offsets in turn. An offset that has none is a failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_ids_of(
    handle: *mut bitshelf,
    offsets: *const u64,
    count: usize,
    visit: bitshelf_visitor,
    context: *mut c_void,
) -> bitshelf_status {
    on(handle, || {
        let (offsets, visit) = (slice(offsets, count)?, visitor(visit, context)?);
        read(handle, |view| {
            until_stopped(view.for_each_id_at(IdMode::Mapped, offsets, |id| go_on(visit(id))))
        })
    })
}

/// An error of `None` only ends a listing.
type Listing = Result<(), Option<::bitshelf::Error>>;

fn go_on(is_wanted: bool) -> Listing {
    is_wanted.then_some(()).ok_or(None)
}

fn until_stopped(listing: Listing) -> bitshelf_binding::Result<()> {
    listing
        .err()
        .flatten()
        .map_or(Ok(()), |error| Err(error.into()))
}
