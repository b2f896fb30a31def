//! Adds up the notes of all batches, and makes the summary and the record of the load of them.

use std::collections::{BTreeMap, BTreeSet};

use bitshelf::View;
use foldhash::HashMap;
use jiff::SignedDuration;
use jiff::civil::DateTime;
use xxhash_rust::xxh3::xxh3_64;

use super::fault::{Failure, Setting};
use super::ids::mix;
use super::layout::{Kinds, Layout, NO_PRESET};
use super::map::{Cover, EXAMPLES, Notes, Rules, Target};
use super::rows::Plan;
use super::write::Written;
use super::{FileSummary, ImportSummary, SampleRow, Skipped, lookalikes};
use crate::calendar::{Day, Span};
use crate::store::{EventRecord, LoadedEvent, LoadedFile, keys};
use crate::time::Form;
use crate::{DateOrder, Error, Result};

/// The most segment keys, and the most values of properties, that are compared for looking alike.
const MOST_COMPARED: usize = 20_000;

pub(super) struct Totals<'a> {
    rules: &'a Rules<'a>,
    notes: Notes,
    files: Vec<File>,
    /// Of the file that is being read.
    reading: Reading,
    /// The columns that were asked for: their setting, and whether some file has them.
    asked: BTreeMap<String, (Setting, bool)>,
    /// Values of properties, to be compared for looking alike.
    values: BTreeSet<String>,
    /// The order of day and month, once it is known.
    pub order: Option<DateOrder>,
}

#[derive(Default)]
struct Reading {
    rows: u64,
    forgotten: u64,
    covers: HashMap<u32, Cover>,
    has_ambiguous_dates: bool,
    forms: u16,
}

struct File {
    summary: FileSummary,
    read: Reading,
    /// The names of its kind, and the order that was remembered for that.
    kind: (Vec<u16>, Option<DateOrder>),
}

impl<'a> Totals<'a> {
    pub fn new(rules: &'a Rules<'a>) -> Self {
        Totals {
            rules,
            notes: Notes::default(),
            files: Vec::new(),
            reading: Reading::default(),
            asked: BTreeMap::new(),
            values: BTreeSet::new(),
            order: rules.import.date_order,
        }
    }

    pub fn add(&mut self, mut notes: Notes) -> Result<()> {
        if !self.rules.import.skip_bad_rows && !notes.bad_rows.is_empty() {
            return Err(Error::BadRow(Box::new(notes.bad_rows.swap_remove(0))));
        }
        let (all, file) = (&mut self.notes, &mut self.reading);
        file.rows += notes.rows;
        file.forgotten += notes.forgotten;
        file.forms |= notes.forms;
        file.has_ambiguous_dates |= notes.evidence.has_ambiguous();
        for (target, cover) in notes.covers {
            file.covers.entry(target).or_default().add(cover);
        }
        all.rows += notes.rows;
        all.filtered += notes.filtered;
        all.forgotten += notes.forgotten;
        all.guests += notes.guests;
        all.forms |= notes.forms;
        notes
            .skipped
            .into_iter()
            .for_each(|(fault, rows)| all.skip(fault, rows));
        all.bad_rows.append(&mut notes.bad_rows);
        all.bad_rows.truncate(EXAMPLES);
        all.samples.append(&mut notes.samples);
        all.samples.truncate(EXAMPLES);
        notes.found.retain(|name| !all.found.contains(name));
        all.found.append(&mut notes.found);
        all.evidence.merge(notes.evidence)?;
        self.order = self.order.or(all.evidence.order());
        Ok(())
    }

    pub fn end_file(&mut self, name: &str, layout: &Layout) {
        for asked in &layout.asked {
            let (_, exists) = self
                .asked
                .entry(asked.name.clone())
                .or_insert((asked.setting, false));
            // The user, the time and the event prove themselves, or their rows are bad.
            let is_optional = matches!(
                asked.setting,
                Setting::Segment
                    | Setting::Property
                    | Setting::Sum
                    | Setting::EventId
                    | Setting::Filter
                    | Setting::Anonymous
            );
            let is_beside_anonymous = asked.setting == Setting::User && !layout.is_recalled;
            *exists |= asked.is_listed || !(is_optional || is_beside_anonymous);
        }
        let column = |role: Option<usize>| role.map(|column| layout.name(column).to_owned());
        self.files.push(File {
            summary: FileSummary {
                name: name.to_owned(),
                format: layout.format,
                preset: Some(layout.preset.name).filter(|&name| name != NO_PRESET),
                user: column(layout.user).unwrap_or_default(),
                anonymous: column(layout.anonymous),
                time: column(layout.time).unwrap_or_default(),
                source_zone: layout
                    .source_zone
                    .as_ref()
                    .map(|zone| zone.name().to_owned()),
                event: layout.event_name().map(str::to_owned),
                segments: layout
                    .segments
                    .iter()
                    .map(|(name, _)| name.clone())
                    .collect(),
                is_remembered: layout.is_recalled,
            },
            read: std::mem::take(&mut self.reading),
            kind: (layout.kind.names.clone(), layout.kind.order()),
        });
    }

    /// Makes the checks that need all rows, and settles the order of day and month.
    pub fn conclude(&mut self, view: &View, kinds: &mut Kinds) -> Result<()> {
        let (events, found) = (self.days(), std::mem::take(&mut self.notes.found));
        self.values = self
            .rules
            .plan
            .iter()
            .flat_map(Plan::few_values)
            .take(MOST_COMPARED)
            .collect();
        let notes = &mut self.notes;
        notes
            .skipped
            .sort_by_key(|(_, rows)| std::cmp::Reverse(*rows));
        for (name, &(setting, exists)) in &self.asked {
            // A day's file may lack a property that earlier ones had.
            let glob = keys::escaped(name) + ":*";
            let was_kept = setting == Setting::Segment
                && view.keys(bitshelf::Space::MAIN, glob).next().is_some();
            let is_found = exists || was_kept || found.contains(name);
            let may_lack = |plan: &Plan| plan.may_lack(name, setting, |it| events.contains_key(it));
            if !(is_found || self.rules.plan.as_ref().is_some_and(may_lack)) {
                let problem = format!("no row has a field named {name:?}");
                return Err(
                    Failure::Layout(problem, Some(setting)).in_file(&self.files[0].summary.name)
                );
            }
        }
        if notes.rows + notes.forgotten == 0 && !notes.skipped.is_empty() {
            return Err(Error::NothingRead {
                skipped: skipped(notes),
                first: notes.bad_rows.first().cloned().map(Box::new),
            });
        }

        let ambiguous = || {
            self.files
                .iter()
                .filter(|file| file.read.has_ambiguous_dates)
        };
        let remembered = ambiguous().next().and_then(|file| file.kind.1);
        self.order = self
            .order
            .or(remembered.filter(|_| ambiguous().all(|file| file.kind.1 == remembered)));
        let Some(order) = self.order else {
            return notes.evidence.check_settled();
        };
        for file in self
            .files
            .iter()
            .filter(|file| file.read.forms & 1 << Form::YearLast as u16 != 0)
        {
            kinds.note_order(&file.kind.0, order, self.rules.import.date_order.is_some());
        }
        // A date was let in if it was good in either order.
        let days = ambiguous()
            .flat_map(|file| self.covers(file))
            .map(|(_, day, _)| day);
        match days.max().filter(|&last| last > self.rules.last_day()) {
            Some(last) => Err(Error::DateOrder(format!(
                "in the order of the other dates, one is {last}, which is in the future"
            ))),
            None => Ok(()),
        }
    }

    fn index_of_order(&self) -> usize {
        self.order.map_or(0, |order| order as usize)
    }

    /// The rows of a file, by the number of their event and their day.
    fn covers(&self, file: &File) -> impl Iterator<Item = (u32, Day, Cover)> {
        file.read.covers.iter().filter_map(|(&number, &cover)| {
            match self.rules.targets.target(number as usize) {
                Target::Day(event, days) => Some((event, days[self.index_of_order()], cover)),
                _ => None,
            }
        })
    }

    /// The rows of each event and day.
    pub fn days(&self) -> BTreeMap<String, BTreeMap<Day, u64>> {
        let mut events: BTreeMap<String, BTreeMap<Day, u64>> = BTreeMap::new();
        let covers = self.files.iter().flat_map(|file| self.covers(file));
        for (event, day, cover) in covers.filter(|(.., cover)| cover.rows > cover.forgotten) {
            let days = events
                .entry(self.rules.targets.event_name(event))
                .or_default();
            *days.entry(day).or_default() += cover.rows - cover.forgotten;
        }
        events
    }

    /// The files as the record of loads keeps them.
    pub fn loaded_files(&self) -> Vec<LoadedFile> {
        let with_days = |(event, days): (LoadedEvent, BTreeSet<Day>)| LoadedEvent {
            days: Some(days.into_iter().map(Span::day).collect()),
            ..event
        };
        let loaded = |(number, file): (usize, &File)| {
            // The digest takes in forgotten users' rows, so that the file is still known without them.
            let (mut events, mut digest) = (BTreeMap::new(), file.read.rows + file.read.forgotten);
            for (event, day, cover) in self.covers(file) {
                let event = self.rules.targets.event_name(event);
                // A day may have several covers, so it enters as a factor that distributes over them.
                let factor = mix(xxh3_64(event.as_bytes()), day.0 as u64) | 1;
                digest = digest.wrapping_add(cover.digest.wrapping_mul(factor));
                if cover.rows == cover.forgotten {
                    continue;
                }
                let [first, last] = [cover.first, cover.last].map(|second| {
                    DateTime::from(day.date())
                        .saturating_add(SignedDuration::from_secs(second.into()))
                });
                let new = LoadedEvent {
                    event: event.clone(),
                    rows: 0,
                    first,
                    last,
                    days: None,
                };
                let (all, days) = events.entry(event).or_insert((new, BTreeSet::new()));
                days.insert(day);
                (all.rows, all.first, all.last) = (
                    all.rows + cover.rows - cover.forgotten,
                    all.first.min(first),
                    all.last.max(last),
                );
            }
            let name = file
                .summary
                .name
                .rsplit(['/', '\\'])
                .next()
                .unwrap_or_default();
            LoadedFile {
                name: name.to_owned(),
                rows: file.read.rows,
                digest,
                is_replaced: false,
                amounts: self
                    .rules
                    .plan
                    .iter()
                    .flat_map(|plan| plan.amount_digests(number))
                    .collect(),
                events: events.into_values().map(with_days).collect(),
            }
        };
        self.files.iter().enumerate().map(loaded).collect()
    }

    /// Sums up. Policies must have been applied, so that a day which they dropped is gone.
    pub fn summarise(self, view: &View, written: Written) -> Result<ImportSummary> {
        let (events, targets, order) = (self.days(), &self.rules.targets, self.index_of_order());
        let (mut all_days, mut too_old) = (BTreeSet::new(), Vec::new());
        for (event, days) in &events {
            let (mut dropped, first_kept) = (0, EventRecord::load(view, event)?.swept_to);
            for (&day, rows) in days {
                all_days.insert(day.date());
                dropped += if Some(day) < first_kept { *rows } else { 0 };
            }
            too_old.extend((dropped > 0).then(|| (event.clone(), dropped)));
        }
        let numbers = (0..written.targets.len()).filter(|&number| written.targets[number]);
        let segments = numbers.filter_map(|number| match targets.target(number) {
            Target::Segment(key) => Some(key.to_string()),
            _ => None,
        });
        let segments: BTreeSet<String> = segments.take(MOST_COMPARED).collect();
        let skipped_by_reason = skipped(&self.notes);
        let samples = self.notes.samples.into_iter().map(|sample| SampleRow {
            user: sample.user,
            day: sample.days[order].date(),
            event: targets.event_name(sample.event),
            properties: sample.properties,
            amounts: sample.amounts,
        });
        Ok(ImportSummary {
            files: self.files.into_iter().map(|file| file.summary).collect(),
            date_forms: Form::describe(self.notes.forms, self.order),
            zone: self.rules.settings.zone.name().to_owned(),
            ids: self.rules.settings.ids,
            rows: self.notes.rows,
            users: written.users,
            joined: written.joined,
            // A column may be both a segment and a property, so their values are compared apart.
            lookalikes: [
                lookalikes::among(events.keys().chain(&segments)),
                lookalikes::among(self.values.iter()),
            ]
            .concat(),
            events: events.into_keys().collect(),
            days: all_days.len(),
            range: all_days.first().copied().zip(all_days.last().copied()),
            filtered: self.notes.filtered,
            forgotten: self.notes.forgotten,
            guests: self.notes.guests,
            repeated: 0,
            removed: None,
            skipped: skipped_by_reason.iter().map(|skipped| skipped.rows).sum(),
            skipped_by_reason,
            bad_rows: self.notes.bad_rows,
            too_old,
            is_repeat: false,
            incomplete: Vec::new(),
            replaced: Vec::new(),
            samples: samples.collect(),
        })
    }
}

fn skipped(notes: &Notes) -> Vec<Skipped> {
    let skipped = notes.skipped.iter().map(|&(fault, rows)| Skipped {
        rows,
        reason: fault.reason,
        setting: fault.setting,
    });
    skipped.collect()
}
