//! Reads a column of amounts.

use bitshelf_input::{Batch, Values};

use super::marks::Marks;
use super::{Short, Sieve};
use crate::decimal::{Hint, MOST_PLACES, Written};
use crate::import::fault::{Fault, Setting};
use crate::import::layout::Layout;
use crate::{Decimal, DecimalMark, id};

const OTHER_MARK: Fault = Fault::new(
    "is not an amount with the decimal mark that was given",
    Setting::DecimalMark,
);

const POWERS_OF_TEN: [i64; MOST_PLACES as usize + 1] = {
    let (mut powers, mut places) = ([1; MOST_PLACES as usize + 1], 1);
    while places < powers.len() {
        (powers[places], places) = (powers[places - 1] * 10, places + 1);
    }
    powers
};

/// An amount as it travels with its row: its units, and its places in the lowest four bits.
#[derive(Clone, Copy, PartialEq)]
pub struct Packed(pub u64);

impl Packed {
    const NONE: Packed = Packed(15);

    fn new(amount: Decimal) -> Packed {
        Packed((amount.units() as u64) << 4 | u64::from(amount.places()))
    }

    /// Its units and its places, if it is an amount.
    #[inline]
    pub fn unpack(self) -> Option<(i64, u8)> {
        (self != Packed::NONE).then_some((self.0 as i64 >> 4, self.0 as u8 & 15))
    }

    #[inline]
    pub fn amount(self) -> Option<Decimal> {
        self.unpack()
            .map(|(units, places)| Decimal::new(units.into(), places))
    }

    /// The same for every spelling of one number.
    #[inline]
    pub fn hash(self) -> u64 {
        self.unpack().map_or(u64::MAX, |(units, places)| {
            units.wrapping_mul(POWERS_OF_TEN[usize::from(MOST_PLACES - places)]) as u64
        })
    }
}

/// The amount of each row that `is_kept` picks. `marks` learns what their spelling shows.
pub fn amounts(
    batch: &Batch,
    (layout, column): (&Layout, usize),
    (given, marks): (Option<DecimalMark>, &mut Marks),
    sieve: &mut Sieve,
    is_kept: impl Fn(usize) -> bool,
) -> Vec<Packed> {
    let (cells, mut scratch) = (&batch.columns[column], Vec::new());
    let (assumed, is_json) = (
        layout.kind.mark().unwrap_or(DecimalMark::Point),
        layout.is_json(column),
    );
    // Once a point has been seen, a plain price has nothing more to tell.
    let mut has_point = cells.numbers.iter().all(|it| *it) && !cells.numbers.is_empty();
    let amount = |row: usize| {
        if !sieve.holds(row) || cells.is_null(row) || !is_kept(row) {
            return Packed::NONE;
        }
        if let (true, Values::Text(places)) = (has_point, &cells.values)
            && let (cell, length) = (
                batch.text.starting_at(places[row]),
                places[row].range().len(),
            )
            && let Some(cents) = Short::start_of(cell, length).and_then(Short::cents)
        {
            return Packed::new(Decimal::new(cents.into(), 2));
        }
        let cell = match &cells.values {
            Values::Floats(values, exact) => match cents(values[row], *exact) {
                Some(cents) => return Packed::new(Decimal::new(cents.into(), 2)),
                None => spell(values[row], *exact, &mut scratch),
            },
            _ => id::trim(cells.cell(&batch.text, row, &mut scratch)),
        };
        // A number that has a type is spelled with a point, whatever the texts of the file have.
        let is_number = cells.is_number(row);
        match Written::read(
            cell,
            if is_number {
                DecimalMark::Point
            } else {
                assumed
            },
        ) {
            Ok(Some(written)) if is_number => Packed::new(written.amount),
            Ok(Some(Written {
                hint: Some(Hint::Shows(mark)),
                ..
            })) if given.is_some_and(|it| it != mark) => {
                sieve.reject(row, column, OTHER_MARK);
                Packed::NONE
            }
            Ok(Some(written)) => {
                has_point |= written.hint == Some(Hint::Shows(DecimalMark::Point));
                marks.note(&written, cell, is_json);
                Packed::new(written.amount)
            }
            Ok(None) => Packed::NONE,
            Err(reason) => {
                sieve.reject(row, column, reason.into());
                Packed::NONE
            }
        }
    };
    (0..batch.rows).map(amount).collect()
}

/// The cents to which a float is the nearest, if there are such. `exact` is the size up to which
/// its type holds every whole number.
fn cents(value: f64, exact: f64) -> Option<i64> {
    let cents = (value * 100.0).round();
    (cents / 100.0 == value && cents.abs() < exact).then_some(cents as i64)
}

/// The shortest decimal that gives this float, in its own type.
fn spell(value: f64, exact: f64, out: &mut Vec<u8>) -> &[u8] {
    let is_single = exact <= f64::from(1u32 << f32::MANTISSA_DIGITS);
    *out = if is_single {
        (value as f32).to_string()
    } else {
        value.to_string()
    }
    .into();
    out
}
