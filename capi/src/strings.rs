//! Keys as strings of bytes, as packed counters, and as hashes.

use std::ffi::{c_char, c_void};

use ::bitshelf::{Field, Overflow, Transaction};

use crate::handle::{bitshelf, on, read, write};
use crate::pointers::{
    bitshelf_bytes, bitshelf_visitor, bytes, check_length, each, name, put, slice, text, visitor,
};
use crate::status::{Outcome, bitshelf_status, invalid};

/// Reads `length` of a key's bytes from `start` on, in Redis's order of bits. Past its end they are
/// 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_read_bytes(
    handle: *mut bitshelf,
    key: *const c_char,
    key_length: usize,
    start: u64,
    data: *mut c_void,
    length: usize,
) -> bitshelf_status {
    on(handle, || {
        let key = name(key, key_length)?;
        check_length(data.cast::<u8>(), length)?;
        if length == 0 {
            return Ok(());
        }
        // A slice must not be made of memory that C has left uninitialised.
        data.cast::<u8>().write_bytes(0, length);
        let out = std::slice::from_raw_parts_mut(data.cast(), length);
        read(handle, |view| Ok(view.read_bytes(key, start, out)?))
    })
}

/// Overwrites a key's bytes from `start` on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_write_bytes(
    handle: *mut bitshelf,
    key: *const c_char,
    key_length: usize,
    start: u64,
    data: *const c_void,
    length: usize,
) -> bitshelf_status {
    on(handle, || {
        let (key, data) = (name(key, key_length)?, slice(data.cast::<u8>(), length)?);
        write(handle, |tx| Ok(tx.write_bytes(key, start, data)?))
    })
}

/// Reads the packed counter with this index. `kind` is "u1" to "u63", or "i1" to "i64".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_field(
    handle: *mut bitshelf,
    key: *const c_char,
    key_length: usize,
    kind: *const c_char,
    kind_length: usize,
    index: u64,
    value: *mut i64,
) -> bitshelf_status {
    on(handle, || {
        let (key, counter) = (
            name(key, key_length)?,
            text(kind, kind_length)?.parse::<Field>()?,
        );
        let at = counter.offset_of(index)?;
        put(
            value,
            read(handle, |view| Ok(view.field(key, counter, at)?))?,
        )
    })
}

/// Writes a packed counter. A value that does not fit is refused if `overflow` is empty; it may also
/// be "wrap" or "saturate".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_set_field(
    handle: *mut bitshelf,
    key: *const c_char,
    key_length: usize,
    kind: *const c_char,
    kind_length: usize,
    index: u64,
    value: i64,
    overflow: *const c_char,
    overflow_length: usize,
    old_value: *mut i64,
) -> bitshelf_status {
    on(handle, || {
        let (key, kind) = (name(key, key_length)?, text(kind, kind_length)?);
        let overflow = on_overflow(overflow, overflow_length)?;
        let change =
            |tx: &mut Transaction, field, at| tx.set_field(key, field, at, value, overflow);
        put(old_value, change_field(handle, kind, index, change)?)
    })
}

/// Adds to a packed counter.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_add_field(
    handle: *mut bitshelf,
    key: *const c_char,
    key_length: usize,
    kind: *const c_char,
    kind_length: usize,
    index: u64,
    amount: i64,
    overflow: *const c_char,
    overflow_length: usize,
    new_value: *mut i64,
) -> bitshelf_status {
    on(handle, || {
        let (key, kind) = (name(key, key_length)?, text(kind, kind_length)?);
        let overflow = on_overflow(overflow, overflow_length)?;
        let change =
            |tx: &mut Transaction, field, at| tx.increment_field(key, field, at, amount, overflow);
        put(new_value, change_field(handle, kind, index, change)?)
    })
}

/// Runs `change` on a counter's type and first bit. It returns nothing if the result does not fit.
unsafe fn change_field(
    handle: *mut bitshelf,
    kind: &str,
    index: u64,
    change: impl FnOnce(&mut Transaction, Field, u64) -> ::bitshelf::Result<Option<i64>>,
) -> Outcome<i64> {
    let field = kind.parse::<Field>()?;
    let at = field.offset_of(index)?;
    let written = write(handle, |tx| Ok(change(tx, field, at)?))?;
    written.ok_or_else(|| invalid("the result does not fit the counter"))
}

unsafe fn on_overflow(word: *const c_char, length: usize) -> Outcome<Overflow> {
    match text(word, length)? {
        "" => Ok(Overflow::Fail),
        "wrap" => Ok(Overflow::Wrap),
        "saturate" => Ok(Overflow::Saturate),
        _ => Err(invalid("overflow is wrap or saturate")),
    }
}

/// Gives each of `count` fields of a hash the value at the same place. `added` is how many were new.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_hash_set(
    handle: *mut bitshelf,
    key: *const c_char,
    key_length: usize,
    fields: *const bitshelf_bytes,
    values: *const bitshelf_bytes,
    count: usize,
    added: *mut u64,
) -> bitshelf_status {
    on(handle, || {
        let key = name(key, key_length)?;
        let pairs = Vec::from_iter(each(fields, count)?.into_iter().zip(each(values, count)?));
        let are_new = write(handle, |tx| Ok(tx.hash_set(key, &pairs)?))?;
        put(added, are_new.into_iter().map(u64::from).sum())
    })
}

/// Removes fields from a hash. `removed` is how many it had.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_hash_remove(
    handle: *mut bitshelf,
    key: *const c_char,
    key_length: usize,
    fields: *const bitshelf_bytes,
    count: usize,
    removed: *mut u64,
) -> bitshelf_status {
    on(handle, || {
        let (key, fields) = (name(key, key_length)?, each(fields, count)?);
        put(
            removed,
            write(handle, |tx| Ok(tx.hash_remove(key, &fields)?))?,
        )
    })
}

/// Shows `visit` the value of a field, if the hash has it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_hash_get(
    handle: *mut bitshelf,
    key: *const c_char,
    key_length: usize,
    field: *const c_char,
    field_length: usize,
    visit: bitshelf_visitor,
    context: *mut c_void,
) -> bitshelf_status {
    on(handle, || {
        let (key, field) = (name(key, key_length)?, bytes(field, field_length)?);
        let visit = visitor(visit, context)?;
        if let Some(value) = read(handle, |view| Ok(view.hash(key)?.get(field)?))? {
            visit(&value);
        }
        Ok(())
    })
}

/// Shows `visit` each field of a hash, and after each its value.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_hash_items(
    handle: *mut bitshelf,
    key: *const c_char,
    key_length: usize,
    visit: bitshelf_visitor,
    context: *mut c_void,
) -> bitshelf_status {
    on(handle, || {
        let (key, visit) = (name(key, key_length)?, visitor(visit, context)?);
        let mut goes_on = true;
        read(handle, |view| {
            let show = |field: &[u8], value: &[u8]| {
                goes_on = goes_on && visit(field) && visit(value);
                Ok::<_, ::bitshelf::Error>(())
            };
            Ok(view.hash(key)?.scan(0, usize::MAX, show).map(drop)?)
        })
    })
}
