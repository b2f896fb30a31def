//! Status codes and their messages.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

use bitshelf_binding::{Error, Failure};
use parking_lot::Mutex;

/// What became of a call. After a failure, bitshelf_message() names the cause.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum bitshelf_status {
    BITSHELF_OK = 0,
    /// An argument makes no sense, or is past a limit.
    BITSHELF_INVALID = 1,
    /// There is no such database, event or segment.
    BITSHELF_NOT_FOUND = 2,
    /// Another writer did not finish in time, or this thread has a transaction open. Try again.
    BITSHELF_BUSY = 3,
    /// A pointer is NULL, or the handle cannot do that: it is read-only, of another kind, in use, or
    /// its database is closed or was opened before a fork.
    BITSHELF_MISUSE = 4,
    /// The file system failed. The handle recovers by itself once the cause has gone.
    BITSHELF_STORAGE = 5,
    /// The database's files are damaged.
    BITSHELF_DAMAGED = 6,
    /// The file system failed during a commit, which is whole or absent. A later read tells which.
    BITSHELF_UNKNOWN_OUTCOME = 7,
    /// A bug in bitshelf.
    BITSHELF_INTERNAL = 8,
}

use bitshelf_status::*;

pub struct Refusal(bitshelf_status, String);

pub type Outcome<T = ()> = Result<T, Refusal>;

/// Why the last call on a handle failed. Any thread can read it.
pub type Message = Mutex<String>;

/// The message of the calls that have no handle, or that end one.
pub static UNOWNED: Message = Mutex::new(String::new());

thread_local! {
    static MESSAGE: RefCell<CString> = RefCell::default();
}

pub fn misuse(message: &str) -> Refusal {
    Refusal(BITSHELF_MISUSE, message.into())
}

pub fn invalid(message: &str) -> Refusal {
    Refusal(BITSHELF_INVALID, message.into())
}

pub fn busy(message: &str) -> Refusal {
    Refusal(BITSHELF_BUSY, message.into())
}

pub fn damaged(message: String) -> Refusal {
    Refusal(BITSHELF_DAMAGED, message)
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Refusal {
        let status = match Failure::of(&error) {
            Failure::Invalid | Failure::Input => BITSHELF_INVALID,
            Failure::NotFound => BITSHELF_NOT_FOUND,
            Failure::Busy => BITSHELF_BUSY,
            Failure::Misuse => BITSHELF_MISUSE,
            Failure::Storage => BITSHELF_STORAGE,
            Failure::Damaged => BITSHELF_DAMAGED,
            Failure::UnknownOutcome => BITSHELF_UNKNOWN_OUTCOME,
            Failure::Internal => BITSHELF_INTERNAL,
        };
        #[cfg(feature = "analytics")]
        if let Some(advice) = error.advice(bitshelf_analytics::options::Dialect::Json) {
            return Refusal(status, format!("{error} ({advice})"));
        }
        Refusal(status, error.to_string())
    }
}

impl From<bitshelf::Error> for Refusal {
    fn from(error: bitshelf::Error) -> Refusal {
        Error::from(error).into()
    }
}

/// Runs the body of a function that has no handle.
pub fn call(body: impl FnOnce() -> Outcome) -> bitshelf_status {
    call_for(&UNOWNED, body)
}

/// Runs the body of a function. No panic gets past it. The cause of a failure goes to `owner`, and to
/// the thread.
pub fn call_for(owner: &Message, body: impl FnOnce() -> Outcome) -> bitshelf_status {
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => BITSHELF_OK,
        Ok(Err(Refusal(status, message))) => report(owner, status, &message),
        Err(_) => report(
            owner,
            BITSHELF_INTERNAL,
            "bitshelf panicked, which is a bug in it",
        ),
    }
}

#[cold]
#[inline(never)]
fn report(owner: &Message, status: bitshelf_status, message: &str) -> bitshelf_status {
    let message = message.replace('\0', "\\0");
    owner.lock().clone_from(&message);
    let message = CString::new(message).unwrap_or_default();
    // A thread that is exiting may no longer have its message.
    let _ = MESSAGE.try_with(|last| last.replace(message));
    status
}

/// Why the last call that failed on this thread did so. The text is the library's, and lasts until
/// another call fails on this thread.
#[unsafe(no_mangle)]
pub extern "C" fn bitshelf_message() -> *const c_char {
    let message = MESSAGE.try_with(|last| last.borrow().as_ptr());
    message.unwrap_or(c"".as_ptr())
}

/// The library's version, such as "0.3.0".
#[unsafe(no_mangle)]
pub extern "C" fn bitshelf_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
