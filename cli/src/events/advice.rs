//! Adds to the library's errors the commands and flags that would help.

use anyhow::anyhow;
use bitshelf_analytics::{Error, Measure};

use crate::output;

pub fn add_to(error: anyhow::Error) -> anyhow::Error {
    match error.downcast_ref().and_then(advice) {
        Some(advice) => anyhow!("{} ({advice})", output::describe(&error)),
        None => error,
    }
}

/// The commands and flags that would get past an error.
pub fn advice(error: &Error) -> Option<String> {
    let advice = match error {
        Error::NotKept {
            property,
            measure,
            last,
            ..
        } => return Some(import_that_keeps(property, measure, last.is_some())),
        Error::Dropped { .. } => "--from sets the first day",
        Error::NoBuckets { .. } => "`keep EVENT --buckets` makes it record shorter times",
        Error::NoShardRule => "--shards mod:N or --shards range:N gives it",
        Error::RawOffsets { .. } => "--ids direct writes offsets",
        Error::UnknownSegment { nearest: None, .. } => {
            "`import --segment COL` or `--property COL` keeps one"
        }
        _ => return super::import::advice(error),
    };
    Some(advice.to_owned())
}

fn import_that_keeps(
    property: &Option<String>,
    measure: &Option<Measure>,
    has_gaps: bool,
) -> String {
    let mut import = "import".to_owned();
    if let Some(property) = property {
        import += &format!(" --property {property}");
    }
    match measure {
        Some(Measure::Count) => import += " --count",
        Some(Measure::Sum(column)) => import += &format!(" --sum {column}"),
        None => {}
    }
    match has_gaps {
        true => {
            format!("`{import} --replace` of their logs fills them in; --from sets the first day")
        }
        false => format!("`{import}` keeps that"),
    }
}
