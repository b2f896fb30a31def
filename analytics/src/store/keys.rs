//! The names of keys. Hidden ones end with the event, so that no event's name can pose as another's.

use bitshelf::{Expr, Key, KeyInfo, Space, View};
use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use jiff::tz::Offset;

use crate::Result;
use crate::calendar::{Day, Span};

const HIDDEN: Space = Space(128);
const DATE_GLOB: &str = "[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]";
const BUCKET_FORMAT: &str = "%Y-%m-%dT%H:%MZ";

pub const POLICY: &str = "policy:";
pub const MANIFEST: &str = "rollups:";

pub fn day(event: &str, day: Day) -> Key {
    Key::new(format!("{event}:{day}"))
}

/// Buckets are named in UTC, because a clock change repeats local times.
pub fn bucket(event: &str, start: i64) -> Key {
    let start = Timestamp::from_second(start).unwrap_or_default();
    Key::new(format!("{event}@{}", start.strftime(BUCKET_FORMAT)))
}

pub fn segment(column: &str, value: &str) -> Key {
    Key::new(format!("{column}:{value}"))
}

pub fn hidden(kind: &str, name: impl std::fmt::Display) -> Key {
    Key::in_space(HIDDEN, format!("{kind}{name}"))
}

pub fn rollup(event: &str, span: Span) -> Key {
    hidden("rollup:", format!("{}:{}:{event}", span.first, span.last))
}

/// Everyone in any of `keys`. One key stays a key, whose count needs no reading.
pub fn union(keys: Vec<Key>) -> Expr {
    match <[Key; 1]>::try_from(keys) {
        Ok([key]) => Expr::key(key),
        Err(keys) => Expr::any(keys.into_iter().map(Expr::key)),
    }
}

/// The keys that are `prefix` and then `glob`, with what `read` makes of the part after the prefix.
fn list<T>(
    view: &View,
    space: Space,
    (prefix, glob): (&str, &str),
    read: impl Fn(&str) -> Option<T>,
) -> Result<Vec<(T, Key, KeyInfo)>> {
    let mut pattern = String::new();
    for character in prefix.chars() {
        if matches!(character, '*' | '?' | '[' | ']' | '\\') {
            pattern.push('\\');
        }
        pattern.push(character);
    }
    let mut found = Vec::new();
    for entry in view.keys(space, pattern + glob) {
        let (key, info) = entry?;
        let rest = str::from_utf8(&key.name()[prefix.len()..]);
        if let Some(value) = rest.ok().and_then(&read) {
            found.push((value, key, info));
        }
    }
    Ok(found)
}

fn supported(date: Date) -> Option<Day> {
    Some(Day::from(date)).filter(|&day| Span::SUPPORTED.holds(day))
}

/// The day keys of an event, oldest first.
pub fn days(view: &View, event: &str) -> Result<Vec<(Day, Key, KeyInfo)>> {
    let read = |date: &str| supported(date.parse().ok()?);
    list(view, Space::MAIN, (&format!("{event}:"), DATE_GLOB), read)
}

/// The keys that a `strftime` pattern makes of some day, oldest first.
pub fn days_of_pattern(view: &View, pattern: &str) -> Result<Vec<(Day, Key, KeyInfo)>> {
    let (prefix, format) = pattern.split_at(pattern.find('%').unwrap_or(pattern.len()));
    let mut days = list(view, Space::MAIN, (prefix, "*"), |rest| {
        let date = Date::strptime(format, rest).ok()?;
        // Parsing is lenient; only the exact spelling is the day's key.
        supported(date)
            .filter(|_| jiff::fmt::strtime::format(format, date).is_ok_and(|s| s == rest))
    })?;
    days.sort_by_key(|(day, ..)| *day);
    Ok(days)
}

/// The bucket keys of an event by their first second, oldest first.
pub fn buckets(view: &View, event: &str) -> Result<Vec<(i64, Key, KeyInfo)>> {
    list(view, Space::MAIN, (&format!("{event}@"), "*"), |start| {
        let start = DateTime::strptime(BUCKET_FORMAT, start).ok()?;
        Some(Offset::UTC.to_timestamp(start).ok()?.as_second())
    })
}

/// The keys of a segment column by their value.
pub fn segments(view: &View, column: &str) -> Result<Vec<(String, Key, KeyInfo)>> {
    let prefix = format!("{column}:");
    list(view, Space::MAIN, (&prefix, "*"), |value| {
        Some(value.into())
    })
}

/// The events that have a hidden record of this kind.
pub fn events_with(view: &View, kind: &str) -> Result<Vec<String>> {
    let records = list(view, HIDDEN, (kind, "*"), |event| Some(event.into()))?;
    Ok(records.into_iter().map(|(event, ..)| event).collect())
}

/// Every event with a day key or a policy, sorted.
pub fn events(view: &View) -> Result<Vec<String>> {
    let mut events = std::collections::BTreeSet::from_iter(events_with(view, POLICY)?);
    for entry in view.keys(Space::MAIN, format!("?*:{DATE_GLOB}")) {
        let (key, _) = entry?;
        let name = str::from_utf8(key.name()).ok();
        if let Some((event, _)) = name.and_then(|name| name.rsplit_once(':'))
            && !events.contains(event)
        {
            events.insert(event.to_owned());
        }
    }
    Ok(events.into_iter().collect())
}
