//! Prints what an import read.

use anyhow::Result;
use bitshelf_analytics::options::Dialect;
use bitshelf_analytics::{FileSummary, ImportSummary, Replaced, grouped};

use super::Rows;
use crate::output::{self, Cell, Format, Table};

pub fn print(summary: &ImportSummary, rows: Rows, is_dry_run: bool, format: Format) -> Result<()> {
    let whole = summary.replaced.iter().filter(|it| it.days_left == 0);
    whole.for_each(note_taken_back);
    warnings(summary, Dialect::CommandLine)
        .iter()
        .for_each(output::note);
    for sample in &summary.samples {
        let (user, event, day) = (&sample.user, &sample.event, sample.day);
        let properties = sample
            .properties
            .iter()
            .map(|(name, value)| format!(", {name:?} is {value:?}"));
        let amounts = sample
            .amounts
            .iter()
            .map(|(name, amount)| format!(", {name:?} is {amount}"));
        let cells = String::from_iter(properties.chain(amounts));
        output::note(format_args!("read: {user:?} did {event:?} on {day}{cells}"));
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

/// What an import left out, could not take back, or may have misunderstood.
pub fn warnings(summary: &ImportSummary, dialect: Dialect) -> Vec<String> {
    let mut lines = Vec::new();
    for row in &summary.bad_rows {
        lines.push(format!("skipped: {row}"));
    }
    for skipped in &summary.skipped_by_reason {
        let flags = skipped.setting.map(|setting| setting.advice(dialect));
        let advice = flags.map(|flags| format!(" ({flags})")).unwrap_or_default();
        lines.push(format!("skipped in all: {skipped}{advice}"));
    }
    for (event, count) in &summary.too_old {
        lines.push(format!(
            "too old: {} of {event:?} fell on days that its keep policy no longer keeps",
            rows(*count)
        ));
    }
    if summary.forgotten > 0 {
        lines.push(format!(
            "left out: {} of users who have been forgotten since",
            rows(summary.forgotten)
        ));
    }
    for [a, b] in &summary.lookalikes {
        lines.push(format!(
            "warning: {a:?} and {b:?} look alike, and are counted apart"
        ));
    }
    if summary.rows == 0 {
        lines.push("warning: there were no rows to import".to_owned());
    }
    for event in &summary.incomplete {
        lines.push(format!(
            "warning: some of these days of {event:?} lack rows or a column, so reports that need \
             those refuse; import all their files again, or import them with {}",
            dialect.setting("replace", None)
        ));
    }
    if let Some(removed) = summary.removed {
        lines.push(format!(
            "replaced: {} and {} of the days' users went",
            rows(removed.rows),
            grouped(removed.users)
        ));
    }
    (summary.replaced.iter()).for_each(|replaced| warn_of_leftovers(replaced, &mut lines));
    lines
}

fn warn_of_leftovers(replaced: &Replaced, lines: &mut Vec<String>) {
    let (load, joins) = (replaced.load, grouped(replaced.joins_left));
    if let Some((event, day)) = &replaced.first_left {
        let others = match replaced.days_left - 1 {
            0 => String::new(),
            more => format!(" and {} more", grouped(more)),
        };
        let rest = match (replaced.segments_stay, replaced.joins_left > 0) {
            (true, true) => ", and so do all its segments and joined ids",
            (true, false) => ", and so do all its segments",
            (false, true) => ", and so do all its joined ids",
            (false, false) => "",
        };
        return lines.push(format!(
            "import {load} is replaced in part: its rows of {event:?} on {day}{others} stay{rest}"
        ));
    }
    if replaced.segments_stay {
        lines.push(format!(
            "warning: the segments of import {load} stay, since it is not among the last 30; \
             import-users corrects a segment"
        ));
    }
    if replaced.joins_left > 0 {
        lines.push(format!(
            "warning: ids that import {load} joined stay joined ({joins}), since they were known \
             before it or something has been written since"
        ));
    }
}

fn note_taken_back(replaced: &Replaced) {
    let load = replaced.load;
    let counts = [
        (
            "users taken out of segments",
            replaced.removed_from_segments,
        ),
        ("ids parted from their users", replaced.parted),
    ];
    let counts = counts.iter().filter(|(_, count)| *count > 0);
    let counts =
        String::from_iter(counts.map(|(what, count)| format!("; {what}: {}", grouped(*count))));
    output::note(format_args!(
        "all days of import {load} are replaced{counts}"
    ));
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
    let removed = summary.removed.unwrap_or_default();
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
            ("repeated", rare(summary.repeated)),
            ("guests", rare(summary.guests)),
            ("forgotten", rare(summary.forgotten)),
            ("removed_rows", rare(removed.rows)),
            ("removed_users", rare(removed.users)),
        ]);
    }
    fields.retain(|(_, cell)| !(for_people && matches!(cell, Cell::Empty)));
    fields
}
