//! What every other layer needs: keys, errors, encodings, time and threads. It knows nothing of
//! bitmaps.

pub mod cancel;
pub mod clock;
pub mod codec;
pub mod error;
pub mod glob;
pub mod key;
pub mod kind;
pub mod threads;
pub mod time;

use std::ops::{Bound, RangeBounds};

/// Names a blob. An id is never given to two different blobs, so a cached blob is never stale. Only
/// the ids of the root are used again.
pub type BlobId = u64;

/// The first and last offset of a range that is not empty.
pub fn bounds(range: impl RangeBounds<u64>) -> Option<(u64, u64)> {
    let first = match range.start_bound() {
        Bound::Included(first) => *first,
        Bound::Excluded(before) => before.checked_add(1)?,
        Bound::Unbounded => 0,
    };
    let last = match range.end_bound() {
        Bound::Included(last) => *last,
        Bound::Excluded(end) => end.checked_sub(1)?,
        Bound::Unbounded => u64::MAX,
    };
    (first <= last).then_some((first, last))
}
