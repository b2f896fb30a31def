//! Names the columns of a schema. A struct's fields go by their paths, and a map, or a list of keys
//! and values such as GA4's `event_params`, has a column for each key.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, Fields, Schema};

use super::column::{self, Dictionaries};
use crate::Failure;
use crate::batch::{Column, Place, Text, Values};

pub struct Paths(Vec<Leaf>);

/// A field that is not a struct.
#[derive(Clone)]
struct Leaf {
    name: String,
    /// Its position among the columns, and then among the fields of each struct on the way.
    positions: Vec<usize>,
    has_pairs: bool,
    has_uuids: bool,
}

pub struct Wanted {
    leaf: Leaf,
    /// The key to look for, in a leaf of pairs.
    key: Option<String>,
}

impl Paths {
    pub fn of(schema: &Schema) -> Paths {
        let mut paths = Paths(Vec::new());
        paths.add(schema.fields(), "", &[]);
        paths
    }

    fn add(&mut self, fields: &Fields, prefix: &str, above: &[usize]) {
        for (position, field) in fields.iter().enumerate() {
            let name = format!("{prefix}{}", field.name());
            let positions = [above, &[position]].concat();
            match field.data_type() {
                DataType::Struct(fields) => self.add(fields, &format!("{name}."), &positions),
                other => self.0.push(Leaf {
                    has_pairs: has_pairs(other),
                    has_uuids: field.extension_type_name() == Some("arrow.uuid"),
                    name,
                    positions,
                }),
            }
        }
    }

    pub fn names(&self) -> Vec<String> {
        self.0.iter().map(|leaf| leaf.name.clone()).collect()
    }

    /// What stands before a key in the name of its column.
    pub fn open(&self) -> Vec<String> {
        let lists = self.0.iter().filter(|leaf| leaf.has_pairs);
        lists.map(|leaf| format!("{}.", leaf.name)).collect()
    }

    pub fn locate(&self, listed: Option<usize>, name: &str) -> Result<Wanted, Failure> {
        let under_key = |leaf: &Leaf| {
            let key = Some(name.strip_prefix(&leaf.name)?.strip_prefix('.')?.to_owned());
            leaf.has_pairs.then(|| Wanted {
                leaf: leaf.clone(),
                key,
            })
        };
        let found = match listed.map(|position| self.0[position].clone()) {
            Some(leaf) => Some(Wanted { leaf, key: None }),
            None => self.0.iter().find_map(under_key),
        };
        found.ok_or_else(|| unusable(name, "nothing"))
    }
}

fn has_pairs(kind: &DataType) -> bool {
    match kind {
        DataType::Map(..) => true,
        DataType::List(item) | DataType::LargeList(item) => match item.data_type() {
            DataType::Struct(fields) => fields.iter().map(|it| it.name()).eq(["key", "value"]),
            _ => false,
        },
        _ => false,
    }
}

fn unusable(name: &str, what: &str) -> Failure {
    Failure::Layout(format!("the column {name:?} holds {what}"), None)
}

impl Wanted {
    pub fn read(
        &self,
        batch: &RecordBatch,
        text: &mut Text,
        dictionaries: &mut Dictionaries,
    ) -> Result<Column, Failure> {
        let mut array = batch.column(self.leaf.positions[0]);
        // What lies under a missing struct may be anything.
        let mut missing = Vec::new();
        for &position in &self.leaf.positions[1..] {
            column::add_nulls(&mut missing, array);
            array = array.as_struct().column(position);
        }
        column::add_nulls(&mut missing, array);
        let read = match &self.key {
            Some(key) => under_key(array, key, &missing, text),
            None => column::read(array, missing, text, dictionaries),
        };
        let mut column = read.map_err(|what| unusable(&self.leaf.name, &what))?;
        if self.leaf.has_uuids {
            column::spell_uuids(&mut column, text);
        }
        Ok(column)
    }
}

/// The value under `key` in each row.
fn under_key(
    lists: &ArrayRef,
    key: &str,
    missing: &[bool],
    text: &mut Text,
) -> Result<Column, String> {
    fn ranges<O: Copy + Into<i64>>(ends: &[O]) -> Vec<Range<usize>> {
        let range = |pair: &[O]| pair[0].into() as usize..pair[1].into() as usize;
        ends.windows(2).map(range).collect()
    }
    let (pairs, rows) = match (lists.as_map_opt(), lists.as_list_opt::<i32>()) {
        (Some(map), _) => (map.entries(), ranges(map.value_offsets())),
        (_, Some(list)) => (list.values().as_struct(), ranges(list.value_offsets())),
        _ => {
            let list = lists.as_list::<i64>();
            (list.values().as_struct(), ranges(list.value_offsets()))
        }
    };
    // A slice of lists still holds the items of all rows.
    let first = rows.first().map_or(0, |row| row.start);
    let pairs = pairs.slice(first, rows.last().map_or(0, |row| row.end) - first);
    // GA4 has a field for each type of value.
    let values = match pairs.column(1).as_struct_opt() {
        Some(typed) => typed.columns(),
        None => &pairs.columns()[1..],
    };
    let (mut cells, mut scratch) = (Text::default(), Vec::new());
    let mut read = |array: &ArrayRef, parent: &ArrayRef| {
        let mut nulls = Vec::new();
        column::add_nulls(&mut nulls, parent);
        column::add_nulls(&mut nulls, array);
        column::read(array, nulls, &mut cells, &mut Dictionaries::default())
    };
    let keys = read(pairs.column(0), pairs.column(0))?;
    let values = values.iter().map(|array| read(array, pairs.column(1)));
    let values = values.collect::<Result<Vec<_>, _>>()?;

    let mut found = vec![Place::default(); rows.len()];
    for (row, items) in rows.into_iter().enumerate() {
        for item in items.filter(|_| missing.get(row) != Some(&true)) {
            let name = keys.cell(&cells, item - first, &mut scratch);
            let is_wanted = name.eq_ignore_ascii_case(key.as_bytes());
            for values in values.iter().filter(|_| is_wanted) {
                match values.cell(&cells, item - first, &mut scratch) {
                    [] => {}
                    value => found[row] = text.add(value),
                }
            }
        }
    }
    Ok(Values::Text(found).into())
}
