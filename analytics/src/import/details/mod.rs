//! Properties, counts and sums in an import.
//!
//! Each row goes into one *cell* for each property: the rows of one file, event and day that have
//! one value. `map` numbers the cells, and `gather` writes their rows to scratch keys. Only when
//! every file has been read is it known which of them were loaded before, so `settle` then decides
//! which cells to add to the event's own keys.

mod gather;
mod ledger;
mod map;
mod marks;
mod settle;

use bitshelf::View;
use foldhash::HashMap;
use parking_lot::Mutex;

use self::marks::Marks;
use super::Import;
use super::fault::{Failure, Setting};
use super::map::NO_TARGET;
use crate::store::details::{Details, Family, MOST_VALUES, RECORD};
use crate::store::keys;
use crate::{Error, Measure, Result, grouped, id};

pub(super) use gather::{Gathered, Parts};
pub(super) use map::DetailMapper;
pub(super) use settle::{Loaded, Settled, settle};

/// About what a cell takes in memory before it has many rows.
const CELL_BYTES: usize = 512;
const LEAST_CELLS: usize = 100_000;

/// The details that an import was asked to keep, and what its workers have found of them.
pub(super) struct Wanted {
    /// The columns that are read: those of properties, and then those of sums.
    pub columns: Vec<(String, Setting)>,
    /// The columns of each property. If there is none, one without columns stands for all rows.
    properties: Vec<Vec<String>>,
    measures: Vec<Measure>,
    found: Mutex<Found>,
    most_cells: usize,
}

/// The rows of one file, event and day that have one value in each column of one property.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Cell {
    file: usize,
    /// The number of the target that has the event and the day.
    target: u32,
    property: usize,
    /// The number of the combination of values.
    values: u32,
}

#[derive(Default)]
struct Found {
    cells: Numbers<Cell>,
    /// By column.
    values: Vec<Numbers<String>>,
    /// By property, as the number of the value in each of its columns.
    combinations: Vec<Numbers<Vec<u32>>>,
    /// For each file, with the one that is being read last, a hash of each column's cells.
    digests: Vec<Vec<u64>>,
    /// By column of sums.
    marks: Vec<Marks>,
}

struct Numbers<T> {
    items: Vec<T>,
    numbers: HashMap<T, u32>,
}

impl<T> Default for Numbers<T> {
    fn default() -> Self {
        Numbers {
            items: Vec::new(),
            numbers: HashMap::default(),
        }
    }
}

impl<T: Clone + Eq + std::hash::Hash> Numbers<T> {
    fn number(&mut self, item: T, most: usize) -> Option<u32> {
        if let Some(number) = self.numbers.get(&item) {
            return Some(*number);
        }
        let number = (self.items.len() < most).then_some(self.items.len() as u32)?;
        self.items.push(item.clone());
        self.numbers.insert(item, number);
        Some(number)
    }
}

impl Wanted {
    /// `None` if the import keeps no details.
    pub fn new(import: &Import) -> Result<Option<Wanted>> {
        let (mut properties, mut columns) = (Vec::new(), Vec::new());
        for property in &import.properties {
            let property = Family::columns_of(property)?;
            columns.extend(
                property
                    .iter()
                    .map(|name| (name.clone(), Setting::Property)),
            );
            properties.push(property);
        }
        let sums = import.sums.iter().map(|name| Family::column(name));
        let mut sums = sums.collect::<Result<Vec<_>>>()?;
        properties.sort_unstable();
        properties.dedup();
        columns.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        columns.dedup();
        sums.sort_unstable();
        sums.dedup();
        let measures = import.count.then_some(Measure::Count).into_iter();
        let measures: Vec<_> = measures
            .chain(sums.iter().cloned().map(Measure::Sum))
            .collect();
        if properties.is_empty() && measures.is_empty() {
            return Ok(None);
        }
        Family::check_number((properties.len() + 1) * (measures.len() + 1) - 1)?;
        properties.resize(properties.len().max(1), Vec::new());
        let found = Found {
            values: columns.iter().map(|_| Numbers::default()).collect(),
            combinations: properties.iter().map(|_| Numbers::default()).collect(),
            digests: vec![vec![0; columns.len() + sums.len()]],
            marks: sums.iter().map(|_| Marks::default()).collect(),
            cells: Numbers::default(),
        };
        columns.extend(sums.into_iter().map(|name| (name, Setting::Sum)));
        Ok(Some(Wanted {
            most_cells: (import.memory / CELL_BYTES).max(LEAST_CELLS),
            found: Mutex::new(found),
            columns,
            properties,
            measures,
        }))
    }

    /// The columns of sums.
    fn sums(&self) -> impl Iterator<Item = &String> + Clone {
        let sums = self
            .columns
            .iter()
            .filter(|(_, setting)| *setting == Setting::Sum);
        sums.map(|(name, _)| name)
    }

    /// The place among `columns` of a property's column.
    fn place_of(&self, column: &str) -> usize {
        self.columns
            .iter()
            .position(|(name, _)| name == column)
            .unwrap_or(0)
    }

    /// Refuses a file whose amounts could be read in two ways. No worker may be running.
    pub fn end_file(&self, file: &str) -> Result<()> {
        let mut found = self.found.lock();
        found.digests.push(vec![0; self.columns.len()]);
        let mut each = found.marks.iter_mut().zip(self.sums());
        each.try_for_each(|(marks, column)| marks.end_file(column))
            .map_err(|failure| failure.in_file(file))
    }

    fn value_number(&self, column: usize, text: &str) -> Result<u32, Failure> {
        match id::property(text.as_bytes()) {
            Ok("") | Err(_) => Ok(NO_TARGET),
            Ok(value) => {
                let number = self.found.lock().values[column].number(value.to_owned(), MOST_VALUES);
                number.ok_or_else(|| too_many_values(&self.columns[column].0))
            }
        }
    }

    fn cell_number(&self, property: usize, target: u32, values: &[u32]) -> Result<u32, Failure> {
        let mut found = self.found.lock();
        // One more is the combination of no values.
        let values = found.combinations[property].number(values.to_vec(), MOST_VALUES + 1);
        let cell = Cell {
            values: values.ok_or_else(|| too_many_values(&self.properties[property].join("+")))?,
            file: found.digests.len() - 1,
            target,
            property,
        };
        let what = "the number of files times events, days and values of properties in one import with this much memory";
        let limit = self.most_cells as u64;
        Ok(found
            .cells
            .number(cell, self.most_cells)
            .ok_or(Error::TooLarge { what, limit })?)
    }
}

fn too_many_values(property: &str) -> Failure {
    let most = grouped(MOST_VALUES as u64);
    Failure::Layout(
        format!("the property {property:?} has more than {most} values, which is the limit"),
        None,
    )
}

/// Whether a property or an amount that no row has is no mistake: other events have had it, and
/// those of this import never. A field that has been renamed must not turn into zeros.
pub(super) fn may_lack<'a>(
    view: &View,
    column: &str,
    setting: Setting,
    events: impl Iterator<Item = &'a String>,
) -> Result<bool> {
    if !matches!(setting, Setting::Property | Setting::Sum) {
        return Ok(false);
    }
    let mut others = keys::events_with(view, RECORD)?;
    for event in events {
        if Details::load(view, event)?.has_had(view, column)? {
            return Ok(false);
        }
        others.retain(|other| other != event);
    }
    for event in others {
        if Details::load(view, &event)?.has_had(view, column)? {
            return Ok(true);
        }
    }
    Ok(false)
}
