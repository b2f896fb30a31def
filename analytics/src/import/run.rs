//! The course of one import, from its first file to its commit.

use std::hash::{BuildHasher, RandomState};

use bitshelf::{Db, Key, Transaction};
use serde::{Deserialize, Serialize};

use super::details::{self, Loaded, Settled, Wanted};
use super::input::{self, Input, Watch};
use super::layout::{Chooser, Kinds, Layout, Purpose};
use super::loads::{Load, LoadKind};
use super::map::{Mapped, Rules, Targets};
use super::pipeline::Job;
use super::totals::Totals;
use super::write::{Attributes, Tally, Writer};
use super::{Import, ImportSummary, Progress, read};
use crate::identity::{self, Spellings};
use crate::store::{Settings, keys, record, upkeep};
use crate::{IdMode, Result, id};

/// What a database keeps from one import to the next.
#[derive(Serialize, Deserialize)]
struct Memory {
    /// Seeds the fingerprints of ids, and so the digests of files.
    seed: u64,
    /// Whether the database had users before this record was made.
    is_inherited: bool,
    loads: u64,
    kinds: Kinds,
}

impl Memory {
    fn key() -> Key {
        keys::hidden("imports", "")
    }

    fn load(tx: &mut Transaction) -> Result<Memory> {
        if let Some(memory) = record::read_json(tx, &Memory::key())? {
            return Ok(memory);
        }
        identity::adopt_floats(tx)?;
        Ok(Memory {
            seed: RandomState::new().hash_one(()),
            is_inherited: tx.id_count()? > 0 || Settings::is_fixed_in(tx)?,
            loads: 0,
            kinds: Kinds::default(),
        })
    }
}

pub(super) fn run<'a>(
    import: &Import,
    purpose: Purpose,
    db: &Db,
    inputs: impl IntoIterator<Item = Input<'a>>,
    mut progress: impl FnMut(Progress),
) -> Result<ImportSummary> {
    import.check()?;
    let (inputs, total_bytes) = Input::list(inputs)?;
    let watch = Watch::new(db);
    let mut tx = db.begin()?;
    let settings = Settings::wanted(&tx, &import.setup)?;
    if import.anonymous.is_some() && settings.ids == IdMode::Direct {
        return Err(identity::needs_mapped_ids());
    }
    let mut memory = Memory::load(&mut tx)?;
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
        details: Wanted::new(import)?.filter(|_| purpose == Purpose::Events),
        encoding: import.encoding()?,
        real_ids: real_ids.map(str::as_bytes).collect(),
        seed: memory.seed,
    };
    let spellings = Spellings {
        is_inherited: memory.is_inherited,
        encoding: rules.encoding,
    };

    let (tally, mut totals) = (Tally::new(&rules), Totals::new(&rules));
    let mut events = Writer::new(&rules, &tally, spellings);
    let mut attributes = Attributes::new(&rules, spellings);
    for input in inputs {
        input.read(&watch, &mut |file, content| {
            let mut accept = |layout: &Layout, Mapped { rows, links, notes }| {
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
                    details: rules.details.as_ref().map_or(&[], |it| &it.columns),
                    folders: input::folder_columns(file),
                },
                rules: &rules,
                watch: &watch,
                tally: (purpose == Purpose::Events).then_some(&tally),
                accept: &mut accept,
            };
            if let Some(layout) = read::read(content, job)? {
                totals.end_file(file, &layout);
                (rules.details.iter()).try_for_each(|details| details.end_file(file))?;
                if purpose == Purpose::Events {
                    memory.kinds.remember(layout.kind);
                }
            }
            Ok(())
        })?;
    }
    totals.conclude(&tx, &mut memory.kinds)?;
    events.order = totals.order;

    let (written, kind) = match purpose {
        Purpose::Events if import.replace => (events.finish(&mut tx)?, LoadKind::Replace),
        Purpose::Events => (events.finish(&mut tx)?, LoadKind::Add),
        Purpose::Users => (attributes.finish(&mut tx)?, LoadKind::Users),
    };
    let (files, days) = (totals.loaded_files(), totals.days());
    let has_rows = files.iter().any(|file| file.rows > 0);
    let mut settled = Settled::default();
    if has_rows {
        let events: Vec<&str> = days.keys().map(String::as_str).collect();
        (events.iter()).try_for_each(|event| settings.check_event(&tx, event))?;
        settings.fix(&mut tx)?;
        let (files, days, order) = (&*files, &days, totals.order.map_or(0, |it| it as usize));
        settled = details::settle(
            &mut tx,
            &rules,
            &written.parts,
            Loaded { files, days, order },
        )?;
        upkeep::after_write(&mut tx, &settings, &events)?;
    }
    let mut summary = totals.summarise(&tx, written)?;
    summary.is_repeat = has_rows && kind == LoadKind::Add;
    for file in &files {
        summary.is_repeat &= file.is_loaded(&tx)?;
    }
    let is_loaded = summary.is_repeat;
    summary.is_repeat &= !settled.has_changed;
    summary.incomplete = settled.incomplete;
    if import.dry_run || !has_rows {
        return Ok(summary);
    }
    if !is_loaded {
        memory.loads += 1;
        let (number, at, skipped) = (memory.loads, settings.now, summary.skipped);
        Load {
            number,
            at,
            kind,
            skipped,
            files,
        }
        .save(&mut tx)?;
    }
    record::write_json(&mut tx, &Memory::key(), &memory)?;
    watch.check()?;
    tx.commit()?;
    Ok(summary)
}
