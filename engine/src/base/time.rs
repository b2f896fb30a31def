//! Times as the files hold them.

use std::time::{Duration, SystemTime};

/// Milliseconds since 1970.
pub type Millis = u64;

pub fn to_millis(time: SystemTime) -> Millis {
    let since = time
        .duration_since(SystemTime::UNIX_EPOCH)
        .unwrap_or_default();
    let whole = since.as_secs().saturating_mul(1000);
    whole.saturating_add(since.subsec_millis().into())
}

pub fn from_millis(millis: Millis) -> SystemTime {
    // Windows counts only to the year 30828.
    let at = |millis| SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(millis));
    at(millis)
        .or_else(|| at(1 << 49))
        .unwrap_or(SystemTime::UNIX_EPOCH)
}
