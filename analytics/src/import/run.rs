//! The course of one import, from its first file to its commit.

use bitshelf::{Db, Transaction};
use bitshelf_input::{Input, folder_columns};

use super::layout::{Chooser, Layout, Purpose};
use super::map::{Erased, Mapped, Rules, Targets};
use super::memory::Memory;
use super::pipeline::Job;
use super::read::Watch;
use super::rows::{self, Plan, Reading};
use super::take_back::{Parted, take_back};
use super::totals::Totals;
use super::write::{Attributes, Tally, Writer, Written};
use super::{Import, ImportSummary, Progress, read, scratch};
use crate::identity;
use crate::store::{Load, LoadKind, Settings, contributions, upkeep};
use crate::{IdMode, Result, id, old_ids};

pub(super) fn run<'a>(
    import: &Import,
    purpose: Purpose,
    db: &Db,
    inputs: impl IntoIterator<Item = Input<'a>>,
    mut progress: impl FnMut(Progress),
) -> Result<ImportSummary> {
    import.check()?;
    let (inputs, total_bytes) = bitshelf_input::list(inputs)?;
    let watch = Watch::new(db);
    let mut tx = db.begin()?;
    let settings = Settings::wanted(&tx, &import.setup)?;
    if import.anonymous.is_some() && settings.ids == IdMode::Direct {
        return Err(identity::needs_mapped_ids());
    }
    let mut memory = Memory::load(&tx)?;
    old_ids::migrate(&mut tx, &settings, import.encoding()?)?;
    let first_offset = tx.allotted()?;
    let parted = match memory.first_of_last_load {
        Some(first) if import.replaces() && purpose == Purpose::Events => {
            Parted::from_last(&mut tx, memory.loads, first)?
        }
        _ => Parted::default(),
    };
    let held = tx
        .offsets_of(&id::PLACEHOLDERS)?
        .into_iter()
        .zip(id::PLACEHOLDERS);
    let held = held.filter_map(|(offset, placeholder)| offset.map(|_| placeholder));
    let real_ids = import
        .allow_ids
        .iter()
        .map(|id| id.trim())
        .chain(held.map(|id| id as &str));
    let rules = Rules {
        import,
        settings: &settings,
        targets: Targets::new(&tx, import.memory)?,
        plan: (purpose == Purpose::Events && !import.days_only)
            .then(|| Plan::new(import, &tx, settings.ids))
            .transpose()?,
        erased: Erased::load(&tx, &settings.zone)?,
        encoding: import.encoding()?,
        real_ids: real_ids.map(str::as_bytes).collect(),
        seed: memory.seed,
        load: memory.loads + 1,
    };

    let folder = scratch::folder_for(db);
    let (tally, mut totals) = (Tally::new(&rules, &folder), Totals::new(&rules));
    let mut events = Writer::new(&rules, &tally, &folder);
    let mut attributes = Attributes::new(&rules);
    let has_several_inputs = inputs.len() > 1;
    for input in inputs {
        let name = input.name().to_owned();
        read::each_file(input, &watch, &mut |file, content| {
            let mut accept = |layout: &Layout,
                              Mapped {
                                  rows, links, notes, ..
                              }| {
                totals.add(notes)?;
                events.order = totals.order;
                match purpose {
                    Purpose::Events => events.accept(&mut tx, &rows, &links)?,
                    Purpose::Users => attributes.accept(&mut tx, &layout.segments, &rows)?,
                }
                let bytes = watch.bytes();
                progress(Progress { bytes, total_bytes });
                Ok(())
            };
            let job = Job {
                file,
                chooser: Chooser {
                    import,
                    purpose,
                    ids: settings.ids,
                    kinds: &memory.kinds,
                    wanted: rules.plan.as_ref().map_or(&[], |plan| &plan.wanted),
                    keeps_all: rules.plan.as_ref().is_some_and(|plan| plan.keeps_all),
                    // A file with another name than its input is one of an archive's.
                    hashes_records: rules.plan.is_some() && (has_several_inputs || file != name),
                    folders: folder_columns(file),
                },
                rules: &rules,
                watch: &watch,
                tally: (purpose == Purpose::Events).then_some(&tally),
                accept: &mut accept,
            };
            if let Some(mut layout) = read::read(content, job)? {
                totals.end_file(file, &layout);
                (rules.plan.iter()).try_for_each(|plan| plan.end_file(file, &mut layout))?;
                if purpose == Purpose::Events {
                    memory.kinds.remember(layout.kind);
                }
            }
            Ok(())
        })?;
    }
    totals.conclude(&tx, &mut memory.kinds)?;
    events.order = totals.order;

    let (files, days) = (totals.loaded_files(), totals.days());
    if files.iter().all(|file| file.rows == 0) {
        return totals.summarise(&tx, Written::default());
    }
    let kind = match purpose {
        Purpose::Events if import.replaces() => LoadKind::Replace,
        Purpose::Events => LoadKind::Add,
        Purpose::Users => LoadKind::Users,
    };
    let mut are_listed = true;
    for file in &files {
        are_listed &= file.is_loaded(&tx)?;
    }

    let rowless = events.write_all(&mut tx, &days)?;
    settings.fix(&mut tx)?;
    let order = totals.order.map_or(0, |it| it as usize);
    let (gathered, renumber) = (tally.rows.as_ref(), events.renumbering());
    let loaded = rows::load(
        &mut tx,
        &rules,
        &Reading {
            files: &files,
            rowless,
            gathered,
            renumber: &renumber,
            order,
        },
    )?;
    drop(renumber);
    // Where no row shows whether an event was new, only the list of files does.
    let has_same_rows = are_listed || !(loaded.has_changed || loaded.has_rowless);
    let mut is_loaded = kind == LoadKind::Add && has_same_rows;
    let segments = fill_segments(&mut tx, &rules, &events, is_loaded)?;
    let replaced = match kind {
        LoadKind::Replace => take_back(&mut tx, rules.load, (&files, &days), parted)?,
        _ => Vec::new(),
    };
    let written = match purpose {
        Purpose::Events => events.finish(&mut tx)?,
        Purpose::Users => attributes.finish(&mut tx)?,
    };
    upkeep::after_write(
        &mut tx,
        &settings,
        &Vec::from_iter(days.keys().map(String::as_str)),
    )?;

    // Rows that were loaded before can still add ids: those that were forgotten without a trace.
    is_loaded &= segments == 0 && written.joined == 0 && tx.allotted()? == first_offset;
    let summary = ImportSummary {
        is_repeat: is_loaded && !loaded.has_changed && !written.has_filled_buckets,
        incomplete: loaded.incomplete.into_iter().collect(),
        repeated: loaded.repeated,
        removed: loaded.removed,
        replaced,
        ..totals.summarise(&tx, written)?
    };
    if import.dry_run {
        return Ok(summary);
    }
    if !is_loaded {
        let load = Load {
            number: rules.load,
            at: settings.now,
            skipped: summary.skipped,
            joined: summary.joined,
            is_taken_back: false,
            kind,
            segments,
            files,
        };
        load.save(&mut tx)?;
        contributions::settle_oldest(&mut tx, load.number)?;
        (memory.loads, memory.first_of_last_load) = (load.number, Some(first_offset));
    }
    memory.save(&mut tx)?;
    watch.check()?;
    tx.commit()?;
    Ok(summary)
}

/// Puts the users that the rows name into their segments, and returns how many segments those are.
/// Rows that are loaded already, and that add nobody, contribute nothing.
fn fill_segments(
    tx: &mut Transaction,
    rules: &Rules,
    events: &Writer,
    is_loaded: bool,
) -> Result<u64> {
    let mut is_new = !is_loaded;
    for segment in events.segments() {
        is_new = is_new || contributions::adds_users(tx, rules.load, &segment)?;
    }
    if !is_new {
        return contributions::drain(tx, rules.load, |_, _, _| Ok(())).map(|()| 0);
    }
    events.segments().try_fold(0, |count, segment| {
        contributions::grant(tx, rules.settings, rules.load, &segment).map(|()| count + 1)
    })
}
