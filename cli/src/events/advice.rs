//! Adds to the library's errors the commands and flags that would help.

use anyhow::anyhow;
use bitshelf_analytics::Error;

use crate::output;

pub fn add_to(error: anyhow::Error) -> anyhow::Error {
    let advice = |error| {
        advice(error)
            .map(Into::into)
            .or(super::import::advice(error))
    };
    match error.downcast_ref().and_then(advice) {
        Some(advice) => anyhow!("{} ({advice})", output::describe(&error)),
        None => error,
    }
}

fn advice(error: &Error) -> Option<&'static str> {
    Some(match error {
        Error::Dropped { .. } => "--from sets the first day",
        Error::NoBuckets { .. } => "`keep EVENT --buckets` makes it record shorter times",
        Error::NoShardRule => "--shards mod:N or --shards range:N gives it",
        Error::RawOffsets { .. } => "--ids direct writes offsets",
        Error::UnknownSegment { nearest: None, .. } => "`import --segment COL` keeps one",
        _ => return None,
    })
}
