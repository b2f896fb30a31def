//! The names of keys. Hidden ones end with the event, so that no event's name can pose as another's.

use std::collections::BTreeSet;

use bitshelf::{Expr, Key, KeyInfo, KeyKind, Space, Transaction, View};
use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use jiff::tz::Offset;

use crate::Result;
use crate::calendar::{Day, Span};

pub const HIDDEN: Space = Space(128);
pub const DATE_GLOB: &str = "[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]";
const BUCKET_FORMAT: &str = "%Y-%m-%dT%H:%MZ";

const STAND_IN: &str = "dropped:day:";

const GUESTS: &str = "guests:";

pub const POLICY: &str = "policy:";
pub const MANIFEST: &str = "rollups:";
/// Marks a segment column whose values are dates, so that its keys are not taken for an event's.
pub const DATED_SEGMENT: &str = "segment:";
/// Marks a segment column that `import-users` keeps, in which each user has only their present value.
pub const ATTRIBUTE: &str = "attribute:";
/// Stands in a key pattern for the part of the name that tells one shard from another.
pub const SHARD: &str = "{shard}";

pub fn day(event: &str, day: Day) -> Key {
    Key::new(format!("{event}:{day}"))
}

/// The event and the day that a key is named after, if it is.
pub fn event_and_day(key: &Key) -> Option<(&str, Day)> {
    let (event, date) = str::from_utf8(key.name()).ok()?.rsplit_once(':')?;
    let is_plain = date.len() == 10 && date.as_bytes()[4] == b'-' && !event.is_empty();
    Some((event, supported(is_plain.then(|| date.parse().ok())??)?))
}

/// The copy of a day that outlives the day's expiry.
pub fn stand_in(event: &str, day: Day) -> Key {
    hidden(STAND_IN, format!("{event}:{day}"))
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
pub fn union<T: Into<Expr>>(keys: Vec<T>) -> Expr {
    match <[T; 1]>::try_from(keys) {
        Ok([key]) => key.into(),
        Err(keys) => Expr::any(keys),
    }
}

/// Replaces a key's bits, and returns their number.
pub fn store_keeping_expiry(tx: &mut Transaction, key: &Key, bits: Expr) -> Result<u64> {
    let expiry = tx.info(key)?.and_then(|info| info.expires_at);
    let count = tx.store(key, bits)?;
    tx.expire_at(key, expiry)?;
    Ok(count)
}

/// Replaces a key's users, and deletes it if there are none, since its name may be a user's data.
pub fn store_or_delete(tx: &mut Transaction, key: &Key, users: Expr) -> Result<()> {
    if store_keeping_expiry(tx, key, users)? == 0 {
        tx.delete(key)?;
    }
    Ok(())
}

/// The keys that are `prefix` and then `glob`, with what `read` makes of the part after the prefix.
fn each<T>(
    view: &View,
    space: Space,
    (prefix, glob): (&str, &str),
    read: impl Fn(&str) -> Option<T>,
) -> impl Iterator<Item = Result<(T, Key, KeyInfo)>> {
    let (keys, skipped) = (view.keys(space, escaped(prefix) + glob), prefix.len());
    keys.filter_map(move |entry| match entry {
        Ok((_, info)) if info.kind != KeyKind::Bitmap && space == Space::MAIN => None,
        Ok((key, info)) => {
            let value = read(str::from_utf8(&key.name()[skipped..]).ok()?)?;
            Some(Ok((value, key, info)))
        }
        Err(error) => Some(Err(error.into())),
    })
}

fn list<T>(
    view: &View,
    space: Space,
    name: (&str, &str),
    read: impl Fn(&str) -> Option<T>,
) -> Result<Vec<(T, Key, KeyInfo)>> {
    each(view, space, name, read).collect()
}

/// Shows `visit` the keys that match a glob, some at a time, so that it can write between the steps
/// and millions of keys take little memory.
pub fn in_steps(
    tx: &mut Transaction,
    space: Space,
    glob: &str,
    mut visit: impl FnMut(&mut Transaction, Vec<(Key, KeyInfo)>) -> Result<()>,
) -> Result<()> {
    const KEYS_PER_STEP: usize = 1024;
    let mut listing = tx.keys(space, glob);
    loop {
        let listed: Vec<_> = listing.take(KEYS_PER_STEP).collect::<Result<_, _>>()?;
        let Some((last, _)) = listed.last().cloned() else {
            return Ok(());
        };
        visit(tx, listed)?;
        listing = tx.keys(space, glob).after(last.name());
    }
}

/// The event of a name like that of a day or a bucket.
pub fn event_of(name: &[u8]) -> Option<&str> {
    bitshelf::event_of(name).and_then(|event| str::from_utf8(event).ok())
}

/// The glob that matches only `text`.
pub fn escaped(text: &str) -> String {
    let mut pattern = String::new();
    for character in text.chars() {
        if matches!(character, '*' | '?' | '[' | ']' | '{' | '\\') {
            pattern.push('\\');
        }
        pattern.push(character);
    }
    pattern
}

fn supported(date: Date) -> Option<Day> {
    Some(Day::from(date)).filter(|&day| Span::SUPPORTED.holds(day))
}

fn dated(view: &View, space: Space, prefix: &str) -> Result<Vec<(Day, Key, KeyInfo)>> {
    let read = |date: &str| supported(date.parse().ok()?);
    list(view, space, (prefix, DATE_GLOB), read)
}

/// Whether the keys `NAME:YYYY-MM-DD` are the values of a segment, and not the days of an event.
pub fn is_segment(view: &View, name: &str) -> Result<bool> {
    Ok(view.info(hidden(DATED_SEGMENT, name))?.is_some())
}

/// The day keys of an event, oldest first.
pub fn days(view: &View, event: &str) -> Result<Vec<(Day, Key, KeyInfo)>> {
    if is_segment(view, event)? {
        return Ok(Vec::new());
    }
    dated(view, Space::MAIN, &format!("{event}:"))
}

/// The [`stand_in`]s of an event, oldest first.
pub fn stand_ins(view: &View, event: &str) -> Result<Vec<(Day, Key, KeyInfo)>> {
    dated(view, HIDDEN, &format!("{STAND_IN}{event}:"))
}

/// The keys of an event's rows without a user, oldest first.
pub fn guest_days(view: &View, event: &str) -> Result<Vec<(Day, Key, KeyInfo)>> {
    dated(view, HIDDEN, &format!("{GUESTS}{event}:"))
}

/// The day of which a `strftime` format makes exactly `text`. Parsing alone is too lenient.
pub fn day_spelt(format: &str, text: &str) -> Option<Day> {
    let date = Date::strptime(format, text).ok()?;
    supported(date).filter(|_| jiff::fmt::strtime::format(format, date).is_ok_and(|s| s == text))
}

/// The keys that a `strftime` pattern makes of some day, oldest first.
pub fn days_of_pattern(view: &View, pattern: &str) -> Result<Vec<(Day, Key, KeyInfo)>> {
    let (prefix, format) = pattern.split_at(pattern.find('%').unwrap_or(pattern.len()));
    let mut days = list(view, Space::MAIN, (prefix, "*"), |rest| {
        day_spelt(format, rest)
    })?;
    days.sort_by_key(|(day, ..)| *day);
    Ok(days)
}

/// The keys of a pattern with [`SHARD`] in it, each with its shard and day, in no order. A shard's
/// name is made of letters and digits.
pub fn days_of_shards(
    view: &View,
    pattern: &str,
) -> impl Iterator<Item = Result<((String, Day), Key, KeyInfo)>> {
    let plain = [pattern.find('%'), pattern.find(SHARD)]
        .into_iter()
        .flatten()
        .min();
    let (prefix, format) = pattern.split_at(plain.unwrap_or(0));
    each(view, Space::MAIN, (prefix, "*"), move |rest| {
        let mut starts = rest.char_indices().rev().map(|(start, _)| start);
        starts.find_map(|start| {
            let length = rest[start..]
                .bytes()
                .take_while(u8::is_ascii_alphanumeric)
                .count();
            let (shard, after) = rest[start..].split_at(length);
            let text = [&rest[..start], SHARD, after].concat();
            let day = day_spelt(format, &text).filter(|_| length > 0)?;
            Some((shard.to_owned(), day))
        })
    })
}

/// The bucket keys of an event by their first second, oldest first.
pub fn buckets(view: &View, event: &str) -> Result<Vec<(i64, Key, KeyInfo)>> {
    list(view, Space::MAIN, (&format!("{event}@"), "*"), |start| {
        let start = DateTime::strptime(BUCKET_FORMAT, start).ok()?;
        Some(Offset::UTC.to_timestamp(start).ok()?.as_second())
    })
}

/// The keys of a segment column by their value.
pub fn segments(view: &View, column: &str) -> impl Iterator<Item = Result<(String, Key)>> {
    let prefix = format!("{column}:");
    let keys = view.keys(Space::MAIN, escaped(&prefix) + "*");
    let keys = keys.filter(|entry| !matches!(entry, Ok((_, info)) if info.kind != KeyKind::Bitmap));
    keys.map(move |entry| {
        let (key, _) = entry?;
        let value = String::from_utf8_lossy(&key.name()[prefix.len()..]);
        Ok((value.into_owned(), key))
    })
}

/// The events that have a hidden record of this kind.
pub fn events_with(view: &View, kind: &str) -> Result<Vec<String>> {
    let records = list(view, HIDDEN, (kind, "*"), |event| Some(event.into()))?;
    Ok(records.into_iter().map(|(event, ..)| event).collect())
}

/// Calls `visit` with the event and the day of every day key that has users.
pub fn for_each_day(view: &View, mut visit: impl FnMut(&str, Day)) -> Result<()> {
    let segments = BTreeSet::from_iter(events_with(view, DATED_SEGMENT)?);
    for entry in view.keys(Space::MAIN, format!("?*:{DATE_GLOB}")) {
        view.check_cancelled()?;
        let (key, info) = entry?;
        if let Some((event, day)) = event_and_day(&key)
            && info.kind == KeyKind::Bitmap
            && info.count > 0
            && !segments.contains(event)
        {
            visit(event, day);
        }
    }
    Ok(())
}

/// Every event with a day or a policy, sorted.
pub fn events(view: &View) -> Result<Vec<String>> {
    let mut events = BTreeSet::from_iter(events_with(view, POLICY)?);
    for day in [events_with(view, STAND_IN)?, events_with(view, GUESTS)?].concat() {
        events.extend(day.rsplit_once(':').map(|(event, _)| event.to_owned()));
    }
    for_each_day(view, |event, _| {
        if !events.contains(event) {
            events.insert(event.to_owned());
        }
    })?;
    Ok(events.into_iter().collect())
}
