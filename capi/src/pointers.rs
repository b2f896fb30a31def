//! C's pointers as Rust's values. Each function needs its pointer to be NULL, or else valid for the
//! given length until the call from C returns.

use std::ffi::{CStr, c_char, c_void};
use std::path::Path;

use bitshelf::{Expr, Key};

use crate::status::{Outcome, invalid, misuse};

/// Some bytes, such as one id of many. The length may be BITSHELF_STRLEN.
#[repr(C)]
pub struct bitshelf_bytes {
    pub data: *const c_char,
    pub length: usize,
}

/// Is shown one name or id, which lasts until it returns and does not end in a zero. It returns
/// whether to go on. It must not throw, jump out, or close the handle that called it.
pub type bitshelf_visitor =
    Option<unsafe extern "C" fn(context: *mut c_void, data: *const c_char, length: usize) -> bool>;

pub fn check_length<T>(items: *const T, count: usize) -> Outcome {
    match count {
        1.. if items.is_null() => Err(misuse("a pointer is NULL, and its length is not 0")),
        _ if count > isize::MAX as usize / size_of::<T>() => Err(misuse("a length is negative")),
        _ => Ok(()),
    }
}

pub unsafe fn slice<'a, T>(items: *const T, count: usize) -> Outcome<&'a [T]> {
    check_length(items, count)?;
    Ok(match count {
        0 => &[],
        _ => std::slice::from_raw_parts(items, count),
    })
}

pub unsafe fn bytes<'a>(data: *const c_char, length: usize) -> Outcome<&'a [u8]> {
    match length {
        usize::MAX if !data.is_null() => Ok(CStr::from_ptr(data).to_bytes()),
        _ => slice(data.cast(), length),
    }
}

pub unsafe fn text<'a>(data: *const c_char, length: usize) -> Outcome<&'a str> {
    str::from_utf8(bytes(data, length)?).map_err(|_| invalid("a text is not UTF-8"))
}

pub unsafe fn name(data: *const c_char, length: usize) -> Outcome<Key> {
    Ok(Key::new(bytes(data, length)?))
}

pub unsafe fn expression(data: *const c_char, length: usize) -> Outcome<Expr> {
    Ok(Expr::parse(text(data, length)?)?)
}

pub unsafe fn each<'a>(all: *const bitshelf_bytes, count: usize) -> Outcome<Vec<&'a [u8]>> {
    let all = slice(all, count)?.iter();
    all.map(|one| bytes(one.data, one.length)).collect()
}

pub unsafe fn expressions(all: *const bitshelf_bytes, count: usize) -> Outcome<Vec<Expr>> {
    let all = slice(all, count)?.iter();
    all.map(|one| expression(one.data, one.length)).collect()
}

pub unsafe fn path<'a>(data: *const c_char, length: usize) -> Outcome<&'a Path> {
    text(data, length).map(Path::new)
}

/// Stores a result, unless the caller does not want it.
pub unsafe fn put<T>(out: *mut T, value: T) -> Outcome {
    if !out.is_null() {
        out.write(value);
    }
    Ok(())
}

/// Stores a result that may be missing, in which case it is zero.
pub unsafe fn put_if_found<T: Default>(
    out: *mut T,
    is_found: *mut bool,
    found: Option<T>,
) -> Outcome {
    put(is_found, found.is_some())?;
    put(out, found.unwrap_or_default())
}

/// Stores results in an array that has room for them all, unless the caller does not want them.
pub unsafe fn fill<T>(out: *mut T, items: impl IntoIterator<Item = T>) -> Outcome {
    if !out.is_null() {
        (0..)
            .zip(items)
            .for_each(|(at, item)| out.add(at).write(item));
    }
    Ok(())
}

/// Stores up to `capacity` results in an array whose length has been checked, and returns how many.
pub unsafe fn fill_from<T>(
    out: *mut T,
    capacity: usize,
    items: impl Iterator<Item = bitshelf::Result<T>>,
) -> bitshelf::Result<usize> {
    items.take(capacity).try_fold(0, |at, item| {
        out.add(at).write(item?);
        Ok(at + 1)
    })
}

/// Stores a text and a zero, if there is room for both, and in any case the text's length.
pub unsafe fn put_text(
    text: &[u8],
    out: *mut c_char,
    capacity: usize,
    length: *mut usize,
) -> Outcome {
    check_length(out, capacity)?;
    put(length, text.len())?;
    match text.len() < capacity {
        true => fill(out.cast(), text.iter().copied().chain([0])),
        false => Err(invalid("the text does not fit")),
    }
}

/// Readies the place for a pointer that the caller will own. It stays NULL after a failure.
pub unsafe fn clear<T>(out: *mut *mut T) -> Outcome {
    match out.is_null() {
        true => Err(misuse("the place for the result is NULL")),
        false => put(out, std::ptr::null_mut()),
    }
}

pub unsafe fn visitor(
    visit: bitshelf_visitor,
    context: *mut c_void,
) -> Outcome<impl Fn(&[u8]) -> bool> {
    let visit = visit.ok_or_else(|| misuse("the visitor is NULL"))?;
    Ok(move |item: &[u8]| visit(context, item.as_ptr().cast(), item.len()))
}
