//! The decimal places of each column of amounts.
//!
//! Sums are stored as whole numbers of the smallest place that the column has had, in any event, so
//! that they add up across days and events as they are.

use bitshelf::{Key, Transaction, View};

use super::{RECORD, series};
use crate::Result;
use crate::store::{keys, record};

fn key(column: &str) -> Key {
    keys::hidden("places:", column)
}

pub(crate) fn places_of(view: &View, column: &str) -> Result<u8> {
    Ok(record::read_json(view, &key(column))?.unwrap_or(0))
}

/// Gives a column at least `wanted` places, and returns how many it has. The sums that are stored
/// are multiplied to match. If one gets too large, nothing is changed.
pub(crate) fn widen_places(tx: &mut Transaction, column: &str, wanted: u8) -> Result<u8> {
    let places = places_of(tx, column)?;
    if wanted <= places {
        return Ok(places);
    }
    let mut sums = Vec::new();
    for event in keys::events_with(tx, RECORD)? {
        for found in series::keys_of_sums(tx, &event, column) {
            sums.push(found?.0);
        }
    }
    let factor = 10i64.pow((wanted - places).into());
    for key in &sums {
        let ends = [tx.min_value(key)?, tx.max_value(key)?];
        if ends
            .into_iter()
            .flatten()
            .any(|end| end.checked_mul(factor).is_none())
        {
            return Err(series::total_too_large());
        }
    }
    for key in &sums {
        tx.multiply_values(key, factor)?;
    }
    record::write_json(tx, &key(column), &wanted)?;
    Ok(wanted)
}
