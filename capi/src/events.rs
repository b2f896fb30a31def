//! Tracking and reports.

use std::ffi::{CString, c_char};

use bitshelf_analytics::options::Dialect;
use bitshelf_analytics::{Answer, EventDetails, Question, alias, ids_to_alias, track_all};
use bitshelf_binding::{Keywords, question};

use crate::handle::{bitshelf, on, read, write, write_for};
use crate::pointers::{bitshelf_bytes, clear, each, fill, put, text};
use crate::status::bitshelf_status;

/// Records that a user did an event. `details` is empty for an event that happens now, or a JSON
/// object with any of at, property, together, count and sum. `is_first` says whether it was the
/// user's first of that name that day.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_track(
    handle: *mut bitshelf,
    event: *const c_char,
    event_length: usize,
    user: *const c_char,
    user_length: usize,
    details: *const c_char,
    details_length: usize,
    is_first: *mut bool,
) -> bitshelf_status {
    let user = bitshelf_bytes {
        data: user,
        length: user_length,
    };
    bitshelf_track_many(
        handle,
        event,
        event_length,
        &user,
        1,
        details,
        details_length,
        is_first,
    )
}

/// Records the same event for `count` users, several times faster than a call for each. Unless
/// `are_first` is NULL, it has room for `count` answers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_track_many(
    handle: *mut bitshelf,
    event: *const c_char,
    event_length: usize,
    users: *const bitshelf_bytes,
    count: usize,
    details: *const c_char,
    details_length: usize,
    are_first: *mut bool,
) -> bitshelf_status {
    on(handle, || {
        let details = Keywords::read_as(
            text(details, details_length)?,
            &EventDetails::OPTIONS,
            Dialect::Json,
        )?;
        let (name, users) = (text(event, event_length)?, each(users, count)?);
        let events = Vec::from_iter(users.into_iter().map(|user| details.event(name, user)));
        let firsts = write(handle, |tx| track_all(tx, &events))?;
        fill(are_first, firsts)
    })
}

/// Runs the report that a JSON object describes, such as {"report":"active","event":"login"}. `json`
/// is then an array with an object for each row. It ends in a zero, and the caller frees it with
/// bitshelf_free().
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_report(
    handle: *mut bitshelf,
    request: *const c_char,
    request_length: usize,
    json: *mut *mut c_char,
    json_length: *mut usize,
) -> bitshelf_status {
    on(handle, || {
        clear(json)?;
        let Question { request, answer } = question(text(request, request_length)?, Dialect::Json)?;
        let table = match answer {
            Answer::Table => read(handle, |view| request.table(view))?,
            Answer::List => read(handle, |view| request.list(view))?,
            Answer::Store(key) => write(handle, |tx| request.store(tx, key))?,
        };
        let rows = CString::new(table.to_json()).expect("JSON escapes a zero");
        put(json_length, rows.count_bytes())?;
        put(json, rows.into_raw())
    })
}

/// Frees the result of bitshelf_report(), which must be as it was returned. It does nothing with NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_free(json: *mut c_char) {
    if !json.is_null() {
        drop(CString::from_raw(json));
    }
}

/// Counts all that each of `count` anonymous ids did, and will do, for the user at the same place.
/// `joined` is how many ids were newly joined.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bitshelf_alias(
    handle: *mut bitshelf,
    anonymous_ids: *const bitshelf_bytes,
    users: *const bitshelf_bytes,
    count: usize,
    joined: *mut u64,
) -> bitshelf_status {
    on(handle, || {
        let pairs = Vec::from_iter(
            each(anonymous_ids, count)?
                .into_iter()
                .zip(each(users, count)?),
        );
        put(
            joined,
            write_for(handle, &ids_to_alias(&pairs), |tx| alias(tx, &pairs))?.joined,
        )
    })
}
