//! How amounts lie in rows, and how many decimal places their totals show.
//!
//! Each row has its amount's units and places, so an amount with more places than those before it
//! changes nothing that is stored.

use std::ops::RangeInclusive;

use bitshelf::{Key, Relation, RowChunk, RowMask, Transaction, View};

use super::{Measure, column, inherited};
use crate::decimal::MOST_PLACES;
use crate::store::{keys, record};
use crate::{Decimal, Error, Result};

/// The units and places of a row that has no amount.
pub const NONE: [i64; 2] = [0, -1];
/// Most amounts are money. With this many places for all, a chunk need not store them row by row.
const USUAL_PLACES: u8 = 2;

/// The units and places by which an amount is stored. They are the same for `12.5` and `12.500`.
#[inline]
pub fn stored(amount: Decimal) -> Result<[i64; 2]> {
    if amount.places() == USUAL_PLACES
        && let Ok(units) = i64::try_from(amount.units())
    {
        return Ok([units, USUAL_PLACES.into()]);
    }
    let shortest = amount.trimmed_to(0);
    let at = |places: u8| Some([shortest.stored_at(places)?, places.into()]);
    let stored = at(shortest.places().max(USUAL_PLACES)).or_else(|| at(shortest.places()));
    stored.ok_or_else(too_large)
}

/// The amount that has these units and places, if they are one.
pub fn read([units, places]: [i64; 2]) -> Option<Decimal> {
    Some(Decimal::new(units.into(), places.try_into().ok()?))
}

pub fn too_large() -> Error {
    Error::TooLarge {
        what: "an amount or one user's total, without its decimal point,",
        limit: i64::MAX as u64,
    }
}

/// Units with `from` places as units with `to` places. Only zeros may be cut off.
#[inline]
pub fn rescaled(units: i128, from: u8, to: u8) -> i128 {
    match to.checked_sub(from) {
        Some(0) => units,
        Some(more) => units.saturating_mul(10i128.saturating_pow(more.into())),
        None => units / 10i128.saturating_pow((from - to).into()),
    }
}

/// The rows in `mask` that have an amount in a column, by their number of places.
pub fn by_places(chunk: &RowChunk, name: &str, mask: &RowMask) -> Vec<(u8, RowMask)> {
    let Some(cells) = chunk.column(&column::places(name)) else {
        return Vec::new();
    };
    let (fewest, most) = cells.bounds();
    let rows_with = |places: i64| {
        let mut rows = mask.clone();
        cells.keep_within(places..=places, &mut rows);
        (!rows.is_empty()).then_some((places as u8, rows))
    };
    (fewest.max(0)..=most.min(MOST_PLACES.into()))
        .filter_map(rows_with)
        .collect()
}

/// The units, at these places, that stand in `relation` to `number`. For [`Relation::Unequal`] it gives
/// those that do not.
pub fn passing(relation: Relation, number: Decimal, places: u8) -> RangeInclusive<i128> {
    // A number with more places lies between two units.
    let (floor, is_exact) = number.units_at(places).unwrap_or_default();
    match (relation, is_exact) {
        (Relation::Less, true) => i128::MIN..=floor - 1,
        (Relation::Less | Relation::AtMost, _) => i128::MIN..=floor,
        (Relation::AtLeast, true) => floor..=i128::MAX,
        (Relation::AtLeast | Relation::Greater, _) => floor + 1..=i128::MAX,
        (Relation::Equal | Relation::Unequal, _) => floor + i128::from(!is_exact)..=floor,
    }
}

fn places_key(name: &str) -> Key {
    keys::hidden("decimals:", name)
}

/// The most places that an amount of this name has had, in any event.
pub fn places_of(view: &View, name: &str) -> Result<u8> {
    let own = record::read_json(view, &places_key(name))?.unwrap_or(0);
    Ok(inherited::places_of(view, name)?.max(own))
}

/// The decimal places that totals of a measure have.
pub fn places_of_measure(view: &View, measure: &Measure) -> Result<u8> {
    match measure {
        Measure::Count => Ok(0),
        Measure::Sum(name) => places_of(view, name),
    }
}

/// Notes that an amount of this name has had so many places.
pub fn note_places(tx: &mut Transaction, name: &str, places: u8) -> Result<()> {
    if places > record::read_json(tx, &places_key(name))?.unwrap_or(0) {
        record::write_json(tx, &places_key(name), &places)?;
    }
    Ok(())
}
