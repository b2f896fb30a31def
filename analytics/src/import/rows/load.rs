//! Hands an import's days to the one writer. Helpers sort the next slices while this thread writes.

use std::collections::BTreeMap;
use std::sync::Arc;

use bitshelf::{Cells, Key, Rows, Transaction};

use super::gather::{Gathered, Renumber};
use super::plan::{FileCells, Plan};
use super::slices::{DayPile, Slices};
use crate::Result;
use crate::calendar::Day;
use crate::import::map::{Rules, Target};
use crate::import::relay;
use crate::store::loads::LoadedFile;
use crate::store::rows::{Kept, Who, amount, column};
use crate::write::{DayLoad, EventWriter, FileLoader, Incoming, Loaded};

/// More helpers would only wait for the one writer.
const MOST_HELPERS: usize = 3;

/// What an import has read.
pub(in crate::import) struct Reading<'a> {
    pub files: &'a [LoadedFile],
    /// Scratch keys with the users of each event and day whose rows are not kept.
    pub rowless: BTreeMap<(String, Day), Key>,
    /// Absent if the import keeps no rows.
    pub gathered: Option<&'a Gathered<'a>>,
    pub renumber: &'a Renumber<'a>,
    /// The index of the order of day and month.
    pub order: usize,
}

/// What the files have for one day of one event.
#[derive(Default)]
struct DayTask {
    files: Vec<usize>,
    /// The piles of users and of guests.
    piles: [Vec<DayPile>; 2],
    has_untimed: bool,
}

type Tasks = BTreeMap<String, BTreeMap<Day, DayTask>>;

enum Step<'a> {
    Event(&'a str),
    Day(&'a str, Day),
    Rows(Who, Rows),
    End,
}

/// The event and the day that are being written.
struct Loading<'a> {
    rules: &'a Rules<'a>,
    reading: &'a Reading<'a>,
    tasks: &'a Tasks,
    slices: Option<&'a Slices<'a>>,
    loader: FileLoader<'a>,
    event: Option<EventWriter<'a>>,
    day: Option<DayLoad<'a>>,
}

pub(in crate::import) fn load(
    tx: &mut Transaction,
    rules: &Rules,
    reading: &Reading,
) -> Result<Loaded> {
    let (tasks, memory) = (tasks(rules, reading), rules.import.memory);
    let helpers = rules.import.workers().min(MOST_HELPERS);
    let slices = reading.gathered.map(|gathered| Slices {
        texts: texts(gathered.plan),
        renumber: reading.renumber,
        order: reading.order,
        // Besides those of the helpers, one slice is being written.
        slice_bytes: memory / 3 * 2 / (helpers + 1),
        gathered,
    });
    if let Some(gathered) = reading.gathered {
        for (name, places) in &gathered.plan.found.lock().most_places {
            amount::note_places(tx, name, *places)?;
        }
    }
    let mut loading = Loading {
        loader: FileLoader::new(tx, rules.import.mode, reading.files),
        slices: slices.as_ref(),
        tasks: &tasks,
        event: None,
        day: None,
        rules,
        reading,
    };
    let days = tasks.iter().flat_map(|(event, days)| {
        let each = days.iter().enumerate();
        each.map(move |(index, (day, task))| (&**event, index == 0, *day, task))
    });
    let sort = |(event, is_first, day, task), send: &mut dyn FnMut(_, usize) -> Result<()>| {
        if is_first {
            send(Step::Event(event), 0)?;
        }
        send(Step::Day(event, day), size_of::<Step>())?;
        scan(slices.as_ref(), day, task, &mut |who, rows| {
            let bytes = rows.len() * (2 + rows.columns.len()) * size_of::<i64>();
            send(Step::Rows(who, rows), bytes)
        })
    };
    relay::share_out(days, (helpers, memory / 16), sort, |step| {
        loading.take(tx, step)
    })?;
    loading.take(tx, Step::End)?;
    Ok(loading.loader.loaded)
}

fn scan(
    slices: Option<&Slices>,
    day: Day,
    task: &DayTask,
    visit: &mut dyn FnMut(Who, Rows) -> Result<()>,
) -> Result<()> {
    for (who, piles) in Who::BOTH.into_iter().zip(&task.piles) {
        if let Some(slices) = slices.filter(|_| !piles.is_empty()) {
            slices.each(day, piles, &mut |rows| visit(who, rows))?;
        }
    }
    Ok(())
}

fn tasks(rules: &Rules, reading: &Reading) -> Tasks {
    let mut tasks = Tasks::new();
    for (number, file) in reading.files.iter().enumerate() {
        for loaded in &file.events {
            let days = tasks.entry(loaded.event.clone()).or_default();
            (loaded.days()).for_each(|day| days.entry(day).or_default().files.push(number));
        }
    }
    let Some(Gathered { plan, .. }) = reading.gathered else {
        return tasks;
    };
    let found = plan.found.lock();
    for (number, pile) in found.piles.iter().enumerate() {
        if let Target::Day(event, days) = rules.targets.target(pile.target as usize)
            && let event = rules.targets.event_name(event)
            && let Some(task) = tasks
                .get_mut(&event)
                .and_then(|it| it.get_mut(&days[reading.order]))
        {
            let FileCells {
                shape, has_values, ..
            } = &found.files[pile.file];
            // A remembered field that no record of a file has may have been renamed.
            let columns = shape.columns.iter().zip(has_values);
            let is_kept = columns.map(|(column, has_values)| {
                plan.is_kept(&event, column) && (column.is_asked || column.is_listed || *has_values)
            });
            task.has_untimed |= pile.is_untimed;
            task.piles[pile.who as usize].push(DayPile {
                file: (task.files.len() > 1).then_some(pile.file),
                is_kept: is_kept.collect(),
                shape: shape.clone(),
                number,
            });
        }
    }
    tasks
}

/// Takes the texts of each property out of the plan, with no value in front.
fn texts(plan: &Plan) -> BTreeMap<String, Arc<Vec<String>>> {
    let found = &mut *plan.found.lock();
    let columns = found.files.iter().flat_map(|file| &file.shape.columns);
    let mut all = BTreeMap::new();
    for column in columns.filter(|column| !column.is_amount) {
        all.entry(column.name.clone()).or_insert_with(|| {
            let list = found.texts.remove(&column.name).unwrap_or_default().list;
            Arc::new([String::new()].into_iter().chain(list).collect())
        });
    }
    all
}

impl<'a> Loading<'a> {
    fn take(&mut self, tx: &mut Transaction, step: Step<'a>) -> Result<()> {
        tx.check_cancelled()?;
        if !matches!(step, Step::Rows(..))
            && let (Some(event), Some(day)) = (&self.event, self.day.take())
        {
            self.loader.close(tx, event, day)?;
        }
        if matches!(step, Step::Event(_) | Step::End)
            && let Some(mut event) = self.event.take()
        {
            self.loader.end(tx, &mut event)?;
        }
        match (step, &mut self.event, &mut self.day) {
            (Step::Event(name), ..) => self.event = Some(self.begin_event(tx, name)?),
            (Step::Day(name, day), Some(event), _) => {
                let (task, slices) = (&self.tasks[name][&day], self.slices);
                let incoming = Incoming {
                    files: &task.files,
                    rowless: self.reading.rowless.get(&(name.to_owned(), day)).cloned(),
                    has_rows: task.piles.iter().any(|piles| !piles.is_empty()),
                    has_untimed: task.has_untimed,
                    scan: &|visit| scan(slices, day, task, visit),
                };
                self.day = Some(self.loader.open(tx, event, day, &incoming)?);
            }
            (Step::Rows(who, rows), Some(event), Some(day)) => {
                if !note_columns(event.keep_rows(), &rows) {
                    self.loader.loaded.incomplete.insert(event.name.to_owned());
                }
                self.loader.add(tx, day, who, rows)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn begin_event(&mut self, tx: &mut Transaction, name: &'a str) -> Result<EventWriter<'a>> {
        let (mut event, days) = (
            EventWriter::open(tx, self.rules.settings, name)?,
            &self.tasks[name],
        );
        for (who, piles) in days
            .values()
            .flat_map(|task| Who::BOTH.into_iter().zip(&task.piles))
        {
            for pile in piles {
                let kept = event.keep_rows();
                kept.has_guests |= who == Who::Guests;
                for (column, _) in pile
                    .shape
                    .columns
                    .iter()
                    .zip(&pile.is_kept)
                    .filter(|(_, it)| **it)
                {
                    kept.keep(&column.name, column.is_amount)?;
                }
            }
        }
        if let (Some(kept), Some(gathered)) = (&mut event.kept, self.reading.gathered) {
            kept.extend(&gathered.plan.asked)?;
            for (amount, marks) in &gathered.plan.found.lock().marks {
                (marks.symbol().into_iter())
                    .try_for_each(|symbol| kept.note_symbol(name, amount, symbol))?;
            }
        }
        event.save(tx)?;
        self.loader
            .begin(tx, &mut event, &Vec::from_iter(days.keys().copied()))?;
        Ok(event)
    }
}

/// Notes in which columns `rows` have values. Returns whether they have every column in which the event
/// has ever had one.
fn note_columns(kept: &mut Kept, rows: &Rows) -> bool {
    let mut is_complete = true;
    let properties = kept
        .properties
        .iter_mut()
        .map(|(name, it)| (column::property(name), 0, it));
    let amounts = kept
        .amounts
        .iter_mut()
        .map(|(name, it)| (column::places(name), amount::NONE[1], it));
    for (name, blank, column) in properties.chain(amounts) {
        let cells = rows
            .columns
            .get(&name)
            .map_or(&[][..], |cells| &cells.values);
        column.has_values = column.has_values || cells.iter().any(|cell| *cell > blank);
        is_complete &= !column.has_values || !(cells.is_empty() || cells.contains(&Cells::MISSING));
    }
    is_complete
}
