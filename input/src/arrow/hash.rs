//! Hashes whole rows. The order and the width of columns make no difference, nor do missing values.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_schema::Fields;
use xxhash_rust::xxh3::xxh3_64_with_seed as hash;

use super::{column, paths};
use crate::{Text, Values};

const NO_VALUE: u64 = 0;

pub fn of_rows(rows: &RecordBatch) -> Vec<u64> {
    of_fields(
        rows.schema_ref().fields(),
        rows.columns(),
        rows.num_rows(),
        0,
    )
}

fn of_fields(fields: &Fields, arrays: &[ArrayRef], rows: usize, seed: u64) -> Vec<u64> {
    let mut sums = vec![NO_VALUE; rows];
    for (field, array) in fields.iter().zip(arrays) {
        let hashes = of_array(array, hash(field.name().as_bytes(), seed));
        for (sum, hash) in sums.iter_mut().zip(hashes) {
            *sum = sum.wrapping_add(hash);
        }
    }
    sums
}

fn of_array(array: &ArrayRef, seed: u64) -> Vec<u64> {
    let (mut nulls, mut text, mut scratch) = (Vec::new(), Text::default(), Vec::new());
    column::add_nulls(&mut nulls, array);
    let of_number = |number: &i64| hash(&number.to_le_bytes(), seed);
    let mut hashes: Vec<u64> = if let Some(fields) = array.as_struct_opt() {
        of_fields(fields.fields(), fields.columns(), array.len(), seed)
    } else if let Some((items, lists)) = paths::items_of(array) {
        let items = of_array(&items, seed);
        let in_order = |all, item: &u64| hash(&item.to_le_bytes(), all);
        (lists
            .into_iter()
            .map(|list| items[list].iter().fold(NO_VALUE, in_order)))
        .collect()
    } else if let Ok(column) = column::read(array, nulls.clone(), &mut text, &mut None) {
        match &column.values {
            Values::Integers(all) | Values::Times { micros: all, .. } => {
                all.iter().map(of_number).collect()
            }
            _ => Vec::from_iter((0..array.len()).map(|row| {
                match column.cell(&text, row, &mut scratch) {
                    [] => NO_VALUE,
                    cell => hash(cell, seed),
                }
            })),
        }
    } else if let Some(width) = array.data_type().primitive_width() {
        let data = array.to_data();
        let values = data.buffers()[0][data.offset() * width..].chunks(width);
        values
            .take(array.len())
            .map(|value| hash(value, seed))
            .collect()
    } else {
        vec![NO_VALUE; array.len()]
    };
    for (hash, _) in hashes.iter_mut().zip(nulls).filter(|(_, is_null)| *is_null) {
        *hash = NO_VALUE;
    }
    hashes
}
