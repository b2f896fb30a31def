//! Prints what an import read.

use anyhow::Result;
use bitshelf_analytics::{FileSummary, ImportSummary, grouped};

use super::{Rows, flags_for};
use crate::output::{self, Cell, Format, Table};

pub fn print(summary: &ImportSummary, rows: Rows, is_dry_run: bool, format: Format) -> Result<()> {
    note_losses(summary);
    for sample in &summary.samples {
        let (user, event, day) = (&sample.user, &sample.event, sample.day);
        output::note(format_args!("read: {user:?} did {event:?} on {day}"));
    }
    if is_dry_run {
        output::note("dry run: nothing was imported");
    }
    Table::record(format, fields(summary, rows, format == Format::Table))
}

fn rows(count: u64) -> String {
    format!(
        "{} row{}",
        grouped(count),
        if count == 1 { "" } else { "s" }
    )
}

fn note_losses(summary: &ImportSummary) {
    for row in &summary.bad_rows {
        output::note(format_args!("skipped: {row}"));
    }
    for skipped in &summary.skipped_by_reason {
        let flags = skipped.setting.and_then(flags_for);
        let advice = flags.map(|flags| format!(" ({flags})")).unwrap_or_default();
        output::note(format_args!("skipped in all: {skipped}{advice}"));
    }
    for (event, count) in &summary.too_old {
        output::note(format_args!(
            "too old: {} of {event:?} fell on days that its keep policy no longer keeps",
            rows(*count)
        ));
    }
    for [a, b] in &summary.lookalikes {
        output::note(format_args!(
            "warning: {a:?} and {b:?} look alike, and are counted apart"
        ));
    }
    if summary.rows == 0 {
        output::note("warning: there were no rows to import");
    }
}

fn fields(summary: &ImportSummary, rows: Rows, for_people: bool) -> Vec<(&'static str, Cell)> {
    let distinct = |of: fn(&FileSummary) -> Vec<&str>| {
        let mut values: Vec<&str> = summary.files.iter().flat_map(of).collect();
        values.retain(|value| !value.is_empty());
        values.sort_unstable();
        values.dedup();
        Cell::from((!values.is_empty()).then(|| values.join(", ")))
    };
    let number = |number: u64| match for_people {
        true => grouped(number).into(),
        false => Cell::from(number),
    };
    // People are spared the lines that have nothing to say.
    let rare = |count: u64| {
        if for_people && count == 0 {
            Cell::Empty
        } else {
            number(count)
        }
    };
    let flag = |is_set: bool| match for_people {
        true => Cell::from(is_set.then_some("yes")),
        false => Cell::from(is_set),
    };
    let mut events = number(summary.events.len() as u64);
    if for_people && (1..=8).contains(&summary.events.len()) {
        events = format!("{} ({})", summary.events.len(), summary.events.join(", ")).into();
    }
    let format = ("format", distinct(|file| vec![file.format]));
    let user = ("user_column", distinct(|file| vec![&file.user]));
    let ids = ("ids", summary.ids.to_string().into());
    let counts = [
        ("rows", number(summary.rows)),
        ("skipped", number(summary.skipped)),
        ("users", number(summary.users)),
    ];
    let filtered = ("filtered", rare(summary.filtered));
    let mut fields = vec![format, user];
    if rows == Rows::Users {
        let segments = distinct(|file| file.segments.iter().map(String::as_str).collect());
        fields.extend([("segments", segments), ids]);
        fields.extend(counts.into_iter().chain([filtered]));
    } else {
        fields.extend([
            ("time_column", distinct(|file| vec![&file.time])),
            (
                "event_column",
                distinct(|file| Vec::from_iter(file.event.as_deref())),
            ),
            ("date_form", summary.date_forms.join(", ").into()),
            ("zone", summary.zone.as_str().into()),
            ids,
        ]);
        fields.extend(counts);
        fields.extend([
            ("events", events),
            ("days", number(summary.days as u64)),
            ("first_day", summary.range.map(|range| range.0).into()),
            ("last_day", summary.range.map(|range| range.1).into()),
            ("files", number(summary.files.len() as u64)),
            ("preset", distinct(|file| Vec::from_iter(file.preset))),
            (
                "anonymous_column",
                distinct(|file| Vec::from_iter(file.anonymous.as_deref())),
            ),
            (
                "source_zone",
                distinct(|file| Vec::from_iter(file.source_zone.as_deref())),
            ),
            (
                "remembered",
                flag(summary.files.first().is_some_and(|file| file.is_remembered)),
            ),
            ("joined", rare(summary.joined)),
            filtered,
            (
                "too_old",
                rare(summary.too_old.iter().map(|(_, rows)| rows).sum()),
            ),
            ("repeat", flag(summary.is_repeat)),
        ]);
    }
    fields.retain(|(_, cell)| !(for_people && matches!(cell, Cell::Empty)));
    fields
}
