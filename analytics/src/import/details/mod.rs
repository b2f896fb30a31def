//! Properties, counts and sums in an import.
//!
//! The rows of one file, event and day are a *pile*. `map` numbers the piles and values, and `gather`
//! keeps the rows. Only when every file has been read is it known which of them were loaded before,
//! so `settle` then decides which piles to add, and `build` makes the event's keys of them.

mod build;
mod gather;
mod ledger;
mod map;
mod marks;
mod piles;
mod settle;
mod slices;

use bitshelf::View;
use foldhash::HashMap;
use parking_lot::Mutex;

use self::marks::Marks;
use super::Import;
use super::fault::{Failure, Setting};
use super::map::NO_TARGET;
use crate::store::details::{Details, Family, MOST_VALUES, RECORD};
use crate::store::keys;
use crate::{Measure, Result, grouped, id};

pub(super) use gather::Gathered;
pub(super) use map::DetailMapper;
pub(super) use settle::{Loaded, settle};

/// The details that an import was asked to keep, and what its workers have found of them.
pub(super) struct Wanted {
    /// The columns that are read: those of properties, and then those of sums.
    pub columns: Vec<(String, Setting)>,
    /// The columns of each property.
    properties: Vec<Vec<String>>,
    measures: Vec<Measure>,
    found: Mutex<Found>,
}

#[derive(Default)]
struct Found {
    /// For each pile, its file and the target that has its event and day.
    piles: Vec<(usize, u32)>,
    /// The pile of each target in the file that is being read.
    open_piles: HashMap<u32, u32>,
    /// By column.
    values: Vec<Numbers<String>>,
    /// By property of several columns, as the number of the value in each of its columns.
    combinations: Vec<Numbers<Vec<u32>>>,
    /// For each file, with the one that is being read last, a hash of each column's cells.
    digests: Vec<Vec<u64>>,
    /// By column of sums.
    marks: Vec<Marks>,
    /// Likewise, the most decimal places of an amount.
    most_places: Vec<u8>,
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
        let found = Found {
            values: columns.iter().map(|_| Numbers::default()).collect(),
            combinations: properties.iter().map(|_| Numbers::default()).collect(),
            digests: vec![vec![0; columns.len() + sums.len()]],
            marks: sums.iter().map(|_| Marks::default()).collect(),
            most_places: vec![0; sums.len()],
            ..Found::default()
        };
        columns.extend(sums.into_iter().map(|name| (name, Setting::Sum)));
        Ok(Some(Wanted {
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
        found.open_piles.clear();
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

    fn pile_number(&self, target: u32) -> u32 {
        let found = &mut *self.found.lock();
        *found.open_piles.entry(target).or_insert_with(|| {
            found.piles.push((found.digests.len() - 1, target));
            found.piles.len() as u32 - 1
        })
    }

    /// Numbers the values that a row has in a property of several columns.
    fn combination_number(&self, property: usize, values: &[u32]) -> Result<u32, Failure> {
        // One more is the combination of no values.
        let number =
            self.found.lock().combinations[property].number(values.to_vec(), MOST_VALUES + 1);
        number.ok_or_else(|| too_many_values(&self.properties[property].join("+")))
    }

    /// The values behind the number that a row has in a property: that of its one value, or of its
    /// combination.
    fn values_of(&self, property: usize, number: u32) -> Vec<String> {
        let (found, columns) = (self.found.lock(), &self.properties[property]);
        let numbers = match columns.len() {
            1 => &[number][..],
            _ => &found.combinations[property].items[number as usize],
        };
        let value = |(column, number): (&String, &u32)| {
            let values = &found.values[self.place_of(column)].items;
            values.get(*number as usize).cloned().unwrap_or_default()
        };
        columns.iter().zip(numbers).map(value).collect()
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
