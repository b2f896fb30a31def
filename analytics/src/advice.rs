//! The options that would get past an error, in the words of whoever called.

use crate::options::Dialect;
use crate::{Error, Measure, Setting};

impl Error {
    /// What the caller can write to get past this error, if anything.
    ///
    /// ```
    /// use bitshelf_analytics::{Error, options::Dialect};
    ///
    /// let error = Error::DateOrder("01/02/2025 could be either".into());
    /// assert!(error.advice(Dialect::CommandLine).unwrap().contains("--date-order dmy"));
    /// assert!(error.advice(Dialect::Python).unwrap().contains(r#"date_order="dmy""#));
    /// ```
    pub fn advice(&self, dialect: Dialect) -> Option<String> {
        let of_setting = self.setting().map(|setting| setting.advice(dialect));
        Some(dialect.spell(match self {
            Error::NotKept {
                property,
                measure,
                last,
                ..
            } => {
                return Some(import_that_keeps(
                    dialect,
                    property,
                    measure,
                    last.is_some(),
                ));
            }
            Error::BadRow(_) => {
                let skip = dialect.spell("{--skip-bad-rows} leaves such rows out");
                return Some(Vec::from_iter(of_setting.into_iter().chain([skip])).join("; "));
            }
            Error::Currencies { .. } => "{--split COL} gives each currency its own rows",
            Error::Dropped { .. } => "--from sets the first day",
            Error::NoBuckets { .. } => "`keep` with --buckets makes it record shorter times",
            Error::NoTimes { .. } => {
                "if its logs have times of day, importing them again with {--count} keeps those"
            }
            Error::NoShardRule => "{--shards mod:N} or {--shards range:N} gives it",
            Error::WrittenDirectly { .. } => "importing its log with {--replace} mends that",
            Error::RawOffsets { .. } => "{--ids direct} writes offsets",
            Error::RawKeys { .. } => {
                "{--raw-keys skip} leaves them out, and {--raw-keys or} adds their bits as they are"
            }
            Error::SameRows { .. } => {
                "{--copies separate} counts both, if they are different events"
            }
            Error::Copied { .. } => {
                "{--copies same} takes it for a source that was merged before, and \
                 {--copies separate} for one whose events are its own"
            }
            Error::UnknownSegment { nearest: None, .. } => {
                "an import with {--segment COL} or {--property COL} keeps one"
            }
            _ => return of_setting,
        }))
    }
}

fn import_that_keeps(
    dialect: Dialect,
    property: &Option<String>,
    measure: &Option<Measure>,
    has_gaps: bool,
) -> String {
    let property = (property.iter()).map(|column| dialect.setting("property", Some(column)));
    let measure = measure.iter().map(|measure| match measure {
        Measure::Count => dialect.setting("count", None),
        Measure::Sum(column) => dialect.setting("sum", Some(column)),
    });
    let replace = has_gaps.then(|| dialect.setting("replace", None));
    let settings = Vec::from_iter(property.chain(measure).chain(replace));
    let import = match dialect {
        Dialect::CommandLine => format!("`import {}`", settings.join(" ")),
        _ => format!("an import with {}", settings.join(", ")),
    };
    let outcome = match has_gaps {
        true => "of their logs fills them in; --from sets the first day",
        false => "keeps that",
    };
    format!("{import} {}", dialect.spell(outcome))
}

impl Setting {
    /// How the caller would use this setting.
    pub fn advice(self, dialect: Dialect) -> String {
        dialect.spell(match self {
        Setting::User => "choose the user's column with {--user COL}",
        Setting::Anonymous => "choose one with {--anonymous COL}",
        Setting::Time => "choose one with {--time COL}",
        Setting::Event => "choose one with {--event COL}, or give all rows one event with {--as EVENT}",
        Setting::EventId => "choose one with {--event-id COL}",
        Setting::Segment => "choose one with {--segment COL}",
        Setting::Property => "choose one with {--property COL}",
        Setting::Sum => "choose one with {--sum COL}",
        Setting::DecimalMark => "say which with {--decimal-mark point} or {--decimal-mark comma}",
        Setting::Append => {
            "{--append} adds them as further rows, and {--replace} makes these files the whole truth for their days"
        }
        Setting::Force => "give all files of that day, or add {--force}",
        Setting::Guests => "{--guests} counts such rows in totals",
        Setting::Filter => "choose one with {--filter COL=VALUE}",
        Setting::NoHeader => {
            "with {--no-header} the columns are named 1, 2 and so on, as in {--user 1}"
        }
        Setting::Quoting => {
            "{--quoting none} reads quotes as text, {--quoting backslash} reads \\\" and {--quoting rfc} \
             cells of several lines"
        }
        Setting::Encoding => {
            "name the file's encoding with --encoding, such as windows-1252 or gbk"
        }
        Setting::TimeFormat => "{--time-format STRFTIME} says how times are written",
        Setting::DateOrder => "say which comes first with {--date-order dmy} or {--date-order mdy}",
        Setting::AllowFuture => "{--allow-future} accepts it",
        Setting::AllowEpoch => "{--allow-epoch} accepts it",
        Setting::AllowId => "{--allow-id ID} accepts one that is a real name",
        })
    }
}
