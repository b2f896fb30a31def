//! SQLite's C interface behind safe types, and the extension's entry point.
//!
//! SQLite calls an extension with its connection's lock held, and everything here belongs to one
//! connection. So nothing needs to be shared between threads, though it may move between them.

#![expect(unsafe_code, reason = "this is the boundary to C")]

mod connection;
#[rustfmt::skip]
mod ffi;
mod module;
mod query;
mod value;

use std::ffi::{c_char, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};

pub use connection::{Connection, Statement, quoted};
pub use module::{Cursor, Declaration, Readable, TableFunction, Writable};
pub use query::{Operator, Query};
pub use value::{Given, Output, Value};

use crate::{Error, Result};

/// The first version that has all that is used here.
const OLDEST_VERSION: c_int = 3_031_000;

/// SQLite derives this name from that of the library's file.
#[unsafe(no_mangle)]
unsafe extern "C" fn sqlite3_bitshelfsqlite_init(
    db: ffi::Db,
    error: *mut *mut c_char,
    api: ffi::Api,
) -> c_int {
    // SAFETY: SQLite passes its table of functions, an open connection, and a place for a message.
    unsafe {
        let load = || match api.libversion_number() {
            ..OLDEST_VERSION => Err(Error::new("bitshelf needs SQLite 3.31 or later")),
            _ if !api.adopt() => Err(Error::new("another copy of SQLite has loaded bitshelf")),
            _ => crate::register(Connection::new(api, db)),
        };
        match report(api, error, load) {
            ffi::OK => ffi::OK_LOAD_PERMANENTLY,
            code => code,
        }
    }
}

/// A panic must not unwind into C.
fn guarded(work: impl FnOnce() -> Result<()>) -> Result<()> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(Error::new("bitshelf has panicked")))
}

/// Runs a callback, and returns its result code. `message` is where SQLite looks for the error.
unsafe fn report(
    api: ffi::Api,
    message: *mut *mut c_char,
    work: impl FnOnce() -> Result<()>,
) -> c_int {
    let Err(error) = guarded(work) else {
        return ffi::OK;
    };
    if !error.message.is_empty() {
        // SAFETY: The caller gives a place that is null, or holds a string that SQLite has allocated.
        unsafe {
            api.free(
                message
                    .replace(allocate(api, error.message.as_bytes()))
                    .cast(),
            )
        };
    }
    error.code
}

/// A copy of `text` that SQLite can free, or null if there is no memory.
fn allocate(api: ffi::Api, text: &[u8]) -> *mut c_char {
    // SAFETY: The allocation has room for the text and the zero after it.
    unsafe {
        let copy = api.malloc64(text.len() as u64 + 1);
        if !copy.is_null() {
            copy.copy_from(text.as_ptr().cast(), text.len());
            copy.add(text.len()).write(0);
        }
        copy
    }
}

/// One of SQLite's arrays, which may be null if it is empty.
unsafe fn slice<'a, T>(start: *const T, len: c_int) -> &'a [T] {
    match start.is_null() {
        true => &[],
        // SAFETY: The caller has both from SQLite, and knows how long they are valid.
        false => unsafe { std::slice::from_raw_parts(start, len as usize) },
    }
}
