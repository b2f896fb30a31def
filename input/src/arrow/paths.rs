//! Names the columns of a schema. A struct's fields go by their paths, and a map, or a list of keys
//! and values such as GA4's `event_params`, has a column for each key.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, FieldRef, Fields, Schema};

use super::column::{self, LastDictionary};
use super::pandas::{self, Period};
use crate::{Column, Failure, Place, Selection, Text, Values};

/// The name of Arrow's type for UUIDs.
pub const UUID: &str = "arrow.uuid";

pub struct Paths(Vec<Leaf>);

/// A field that is read as a whole.
#[derive(Clone)]
pub struct Leaf {
    /// The names of the structs on the way to it, and then its own.
    path: Vec<String>,
    field: FieldRef,
    /// The columns that it takes in a Parquet file, which has one for each primitive field.
    #[cfg_attr(not(feature = "parquet"), allow(dead_code))]
    pub primitives: Range<usize>,
}

impl Paths {
    pub fn of(schema: &Schema) -> Paths {
        let mut paths = Paths(Vec::new());
        paths.add(schema.fields(), &[], 0);
        paths
    }

    fn add(&mut self, fields: &Fields, above: &[String], mut start: usize) {
        for field in fields {
            let path = [above, std::slice::from_ref(field.name())].concat();
            let (kind, end) = (field.data_type(), start + primitives(field.data_type()));
            if let DataType::Struct(fields) = kind {
                self.add(fields, &path, start);
            }
            if !matches!(kind, DataType::Struct(_)) || pandas::is_interval(kind) {
                let (field, primitives) = (field.clone(), start..end);
                self.0.push(Leaf {
                    path,
                    field,
                    primitives,
                });
            }
            start = end;
        }
    }

    pub fn names(&self) -> Vec<String> {
        self.0.iter().map(Leaf::name).collect()
    }

    pub fn unreadable(&self) -> Vec<usize> {
        (0..self.0.len())
            .filter(|&at| self.0[at].check(false).is_err())
            .collect()
    }

    /// What stands before a key in the name of its column.
    pub fn open(&self) -> Vec<String> {
        let lists = self.0.iter().filter(|leaf| leaf.has_pairs());
        lists.map(|leaf| leaf.name() + ".").collect()
    }

    /// The leaf of a selected column, and the key to look for if that holds pairs.
    pub fn locate(
        &self,
        position: Option<usize>,
        name: &str,
        selection: &Selection,
    ) -> Result<(Leaf, Option<String>), Failure> {
        if let Some(leaf) = position.map(|position| &self.0[position]) {
            let checked = leaf.check(position == selection.time);
            return checked
                .map(|()| (leaf.clone(), None))
                .map_err(|what| unusable(name, &what));
        }
        let found = self
            .0
            .iter()
            .filter(|leaf| leaf.has_pairs())
            .find_map(|leaf| {
                let key = name.strip_prefix(&leaf.name())?.strip_prefix('.')?;
                Some((leaf.clone(), Some(key.to_owned())))
            });
        found.ok_or_else(|| unusable(name, "nothing"))
    }
}

fn primitives(kind: &DataType) -> usize {
    use DataType::*;
    match kind {
        Struct(fields) => fields
            .iter()
            .map(|field| primitives(field.data_type()))
            .sum(),
        List(item)
        | LargeList(item)
        | ListView(item)
        | LargeListView(item)
        | FixedSizeList(item, _)
        | Map(item, _) => primitives(item.data_type()),
        _ => 1,
    }
}

fn unusable(name: &str, what: &str) -> Failure {
    Failure::Layout(format!("the column {name:?} holds {what}"), None)
}

impl Leaf {
    fn name(&self) -> String {
        self.path.join(".")
    }

    fn has_pairs(&self) -> bool {
        let (DataType::Map(item, _) | DataType::List(item) | DataType::LargeList(item)) =
            self.field.data_type()
        else {
            return false;
        };
        let is_map = matches!(self.field.data_type(), DataType::Map(..));
        matches!(item.data_type(), DataType::Struct(fields)
            if fields.len() == 2 && (is_map || fields.iter().map(|it| it.name()).eq(["key", "value"])))
    }

    /// Fails with what the leaf holds, unless it can be read.
    fn check(&self, as_time: bool) -> Result<(), String> {
        let kind = self.field.data_type();
        match Period::of(&self.field).transpose()? {
            Some(period) if as_time && period.is_longer_than_a_day() => {
                Err("pandas periods that are longer than a day".into())
            }
            _ if as_time && matches!(kind, DataType::Time32(_) | DataType::Time64(_)) => {
                Err("times of day without dates".into())
            }
            _ => column::check(kind),
        }
    }

    /// Reads the leaf, or in each row its value under `key`.
    pub fn read(
        &self,
        batch: &RecordBatch,
        key: Option<&str>,
        text: &mut Text,
        dictionary: &mut LastDictionary,
    ) -> Result<Column, Failure> {
        let lost = || unusable(&self.name(), "another type than its schema says");
        let mut array = batch.column_by_name(&self.path[0]).ok_or_else(lost)?;
        // What lies under a missing struct may be anything.
        let mut missing = Vec::new();
        for name in &self.path[1..] {
            column::add_nulls(&mut missing, array);
            array =
                (array.as_struct_opt().and_then(|it| it.column_by_name(name))).ok_or_else(lost)?;
        }
        column::add_nulls(&mut missing, array);
        let read = match key {
            Some(key) => under_key(items_of(array).ok_or_else(lost)?, key, &missing, text),
            None => column::read(array, missing, text, dictionary),
        };
        let mut column = read.map_err(|what| unusable(&self.name(), &what))?;
        if self.field.extension_type_name() == Some(UUID) {
            column::spell_uuids(&mut column, text);
        } else if let Some(Ok(period)) = Period::of(&self.field) {
            period.apply(&mut column, text);
        }
        Ok(column)
    }
}

/// The items of all rows of an array of lists or maps, and which of them each row has.
pub fn items_of(array: &ArrayRef) -> Option<(ArrayRef, Vec<Range<usize>>)> {
    fn widened<O: Copy + Into<i64>>(ends: &[O]) -> Vec<usize> {
        ends.iter().map(|&end| end.into() as usize).collect()
    }
    let (items, ends): (ArrayRef, _) = if let Some(map) = array.as_map_opt() {
        (
            Arc::new(map.entries().clone()),
            widened(map.value_offsets()),
        )
    } else if let Some(list) = array.as_list_opt::<i32>() {
        (list.values().clone(), widened(list.value_offsets()))
    } else if let Some(list) = array.as_list_opt::<i64>() {
        (list.values().clone(), widened(list.value_offsets()))
    } else {
        let list = array.as_fixed_size_list_opt()?;
        let ends = (0..=array.len()).map(|row| row * list.value_length() as usize);
        (list.values().clone(), ends.collect())
    };
    // A slice of lists still holds the items of all rows.
    let (first, last) = (ends[0], ends[array.len()]);
    let rows = ends.windows(2).map(|pair| pair[0] - first..pair[1] - first);
    Some((items.slice(first, last - first), rows.collect()))
}

/// The value under `key` in each row.
fn under_key(
    (pairs, rows): (ArrayRef, Vec<Range<usize>>),
    key: &str,
    missing: &[bool],
    text: &mut Text,
) -> Result<Column, String> {
    let [keys, values] = [0, 1].map(|field| pairs.as_struct().column(field));
    // GA4 has a field for each type of value, and others that are no value.
    let by_type = match values.as_struct_opt() {
        Some(fields) => {
            let is_typed = |field: &FieldRef| field.name().ends_with("_value");
            let has_typed = fields.fields().iter().any(is_typed);
            (fields.fields().iter().zip(fields.columns()))
                .filter_map(|(field, array)| (is_typed(field) || !has_typed).then_some(array))
                .collect()
        }
        None => vec![values],
    };
    let (mut cells, mut scratch) = (Text::default(), Vec::new());
    let mut read = |array: &ArrayRef, parent: &ArrayRef| {
        let mut nulls = Vec::new();
        column::add_nulls(&mut nulls, parent);
        column::add_nulls(&mut nulls, array);
        column::read(array, nulls, &mut cells, &mut None)
    };
    let keys = read(keys, keys)?;
    let by_type = by_type.into_iter().map(|array| read(array, values));
    let by_type = by_type.collect::<Result<Vec<_>, _>>()?;

    let (mut found, mut numbers) = (vec![Place::default(); rows.len()], vec![false; rows.len()]);
    for (row, items) in rows.into_iter().enumerate() {
        for item in items.filter(|_| missing.get(row) != Some(&true)) {
            let is_wanted = keys
                .cell(&cells, item, &mut scratch)
                .eq_ignore_ascii_case(key.as_bytes());
            for values in by_type.iter().filter(|_| is_wanted) {
                match values.cell(&cells, item, &mut scratch) {
                    [] => {}
                    value => (found[row], numbers[row]) = (text.add(value), values.is_number(item)),
                }
            }
        }
    }
    Ok(Column {
        numbers,
        ..Values::Text(found).into()
    })
}
