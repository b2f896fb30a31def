//! Maps, and lists of keys and values such as GA4's `event_params`, read as a column for each key.

use parquet::errors::{ParquetError, Result};
use parquet::schema::types::SchemaDescriptor;

use super::column::Leaf;
use crate::batch::{Column, Place, Text, Values};

#[derive(Clone)]
pub struct Pairs {
    /// What stands before a key in a column's name.
    pub prefix: String,
    /// The leaf of the keys, then that of the values or one for each of their types.
    pub leaves: Vec<usize>,
}

impl Pairs {
    pub fn among(schema: &SchemaDescriptor) -> Vec<Pairs> {
        let repeated = || {
            let leaves = schema.columns().iter().enumerate();
            let leaves = leaves.filter(|(_, leaf)| leaf.max_rep_level() == 1);
            leaves.map(|(position, leaf)| (position, leaf.path().parts()))
        };
        let pairs = repeated().filter_map(|(key, path)| {
            let (_, parent) = path.split_last().filter(|(last, _)| *last == "key")?;
            let is_value = |path: &[String]| match path.strip_prefix(parent) {
                Some([value]) => value == "value",
                Some([value, typed]) => value == "value" && typed.ends_with("_value"),
                _ => false,
            };
            let values = repeated().filter(|(_, path)| is_value(path));
            // Writers put groups of their own between a list's name and its items.
            let wrappers = [
                "list",
                "element",
                "item",
                "key_value",
                "map",
                "array",
                "bag",
            ];
            let named = parent
                .iter()
                .rposition(|part| !wrappers.contains(&part.as_str()));
            Some(Pairs {
                prefix: parent.get(..=named.unwrap_or(0))?.join(".") + ".",
                leaves: [key]
                    .into_iter()
                    .chain(values.map(|(leaf, _)| leaf))
                    .collect(),
            })
        });
        pairs.collect()
    }
}

/// The value under `key` in each of the next rows.
pub fn read(leaves: &mut [Leaf], key: &str, rows: usize, text: &mut Text) -> Result<Column> {
    let (mut pairs, mut scratch) = (Text::default(), Vec::new());
    let columns = leaves.iter_mut().map(|leaf| leaf.read(rows, &mut pairs));
    let columns = columns.collect::<Result<Vec<Column>>>()?;
    if leaves.iter().any(|leaf| leaf.repeats != leaves[0].repeats) {
        return Err(ParquetError::General(
            "a list's keys and values differ in number".into(),
        ));
    }
    let mut cells = Vec::with_capacity(rows);
    for (pair, &repeats) in leaves[0].repeats.iter().enumerate() {
        cells.extend((repeats == 0).then(Place::default));
        let found = columns[0].cell(&pairs, pair, &mut scratch);
        if !found.eq_ignore_ascii_case(key.as_bytes()) {
            continue;
        }
        for column in &columns[1..] {
            let value = column.cell(&pairs, pair, &mut scratch);
            if let Some(cell) = cells.last_mut().filter(|_| !value.is_empty()) {
                *cell = text.add(value);
            }
        }
    }
    match cells.len() == rows {
        true => Ok(Values::Text(cells).into()),
        false => Err(ParquetError::General("a list is damaged".into())),
    }
}
