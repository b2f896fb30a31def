//! Keeps other writers from mixing two kinds of offsets in one event.

use bitshelf::{Key, Space, View};

use super::keys;
use crate::{Error, Result};

/// Refuses to give `key` a kind of offsets that the other days of its event do not have.
///
/// One such key would make every later [`track`](crate::track) and report of the event fail. Call
/// this before writing to a key whose name a user chose. `mapped` is asked only about an event's
/// key, and says whether the key would hold the dictionary's offsets afterwards.
///
/// ```
/// use bitshelf::Key;
/// use bitshelf_analytics::{check_offsets, track};
///
/// # let dir = tempfile::tempdir()?;
/// # let db = bitshelf::Db::open(dir.path())?;
/// let mut tx = db.begin()?;
/// track(&mut tx, "visit", "ada", "2025-01-01".parse()?)?;
/// assert!(check_offsets(&tx, &Key::new("visit:2025-01-02"), || Ok(false)).is_err());
/// assert!(check_offsets(&tx, &Key::new("other:2025-01-02"), || Ok(false)).is_ok());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[inline]
pub fn check_offsets(
    view: &View,
    key: &Key,
    mapped: impl FnOnce() -> bitshelf::Result<bool>,
) -> Result<()> {
    match event_of(key.name()) {
        Some(event) if key.space() == Space::MAIN => check_event(view, key, event, mapped),
        _ => Ok(()),
    }
}

/// The event of a name like that of a day or a bucket.
#[inline]
pub fn event_of(name: &[u8]) -> Option<&str> {
    let before = |shape: &[u8]| {
        let (event, rest) = name.split_at(name.len().checked_sub(shape.len())?);
        let fits = |(byte, wanted): (&u8, &u8)| match wanted {
            b'0' => byte.is_ascii_digit(),
            _ => byte == wanted,
        };
        rest.iter().zip(shape).all(fits).then_some(event)
    };
    str::from_utf8(before(b":0000-00-00").or_else(|| before(b"@0000-00-00T00:00Z"))?).ok()
}

fn check_event(
    view: &View,
    key: &Key,
    event: &str,
    mapped: impl FnOnce() -> bitshelf::Result<bool>,
) -> Result<()> {
    // A database that has never tracked or imported has no events, whatever its keys are called.
    if view.info(keys::hidden("settings", ""))?.is_none() {
        return Ok(());
    }
    let mapped = mapped()?;
    let own = view.info(key)?;
    if own.is_some_and(|own| own.count > 0 && own.uses_ids == mapped) {
        return Ok(());
    }
    let days = keys::days(view, event)?;
    let mut others = days
        .iter()
        .filter(|(_, day, info)| day != key && info.count > 0);
    if !others.any(|(.., info)| info.uses_ids != mapped) {
        return Ok(());
    }
    let (theirs, ours) = match mapped {
        true => ("raw offsets", "mapped ids"),
        false => ("mapped ids", "raw offsets"),
    };
    Err(Error::Mismatch(format!(
        "the event {event:?} holds {theirs}, which {ours} in {key} would be confused with; \
         track the user, or write to another key"
    )))
}
