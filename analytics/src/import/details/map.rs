//! Reads the properties and amounts of a batch.

use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_64;

use super::Wanted;
use super::marks::Marks;
use crate::decimal::Written;
use crate::import::batch::{Batch, Values};
use crate::import::fault::Failure;
use crate::import::ids::{Ids, mix};
use crate::import::map::{NO_TARGET, Names, Sieve};
use crate::{Decimal, DecimalMark, id};

/// Past this many cells a worker starts afresh, since every worker holds its own copy.
const MOST_REMEMBERED: usize = 1 << 16;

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

    /// The same for every spelling of one number.
    #[inline]
    fn hash(self) -> u64 {
        const POWERS: [u64; 10] = [
            1_000_000_000,
            100_000_000,
            10_000_000,
            1_000_000,
            100_000,
            10_000,
            1000,
            100,
            10,
            1,
        ];
        self.unpack().map_or(u64::MAX, |(units, places)| {
            (units as u64).wrapping_mul(POWERS[usize::from(places)])
        })
    }
}

/// Each worker thread has one, which remembers what it has looked up.
pub struct DetailMapper<'a> {
    wanted: &'a Wanted,
    mark: Option<DecimalMark>,
    /// By column of a property.
    names: Vec<Names>,
    /// By the property, a target and the values.
    cells: HashMap<Box<[u32]>, u32>,
    /// Of the batch that was read last: by column, each row's value, and each row's amount.
    values: Vec<Vec<u32>>,
    amounts: Vec<Vec<Packed>>,
}

impl<'a> DetailMapper<'a> {
    pub fn new(wanted: &'a Wanted, mark: Option<DecimalMark>) -> Self {
        let properties = wanted.columns.len() - wanted.sums().count();
        DetailMapper {
            names: (0..properties).map(|_| Names::default()).collect(),
            cells: HashMap::default(),
            values: Vec::new(),
            amounts: Vec::new(),
            wanted,
            mark,
        }
    }

    /// Reads the batch's `columns`, which are those that are wanted. Rows may fail here.
    pub fn read(
        &mut self,
        batch: &Batch,
        columns: &[usize],
        sieve: &mut Sieve,
    ) -> Result<(), Failure> {
        let (properties, sums) = columns.split_at(self.names.len());
        self.amounts.clear();
        for (index, column) in sums.iter().enumerate() {
            let mut marks = Marks::default();
            self.amounts
                .push(amounts(batch, *column, (self.mark, &mut marks), sieve));
            self.wanted.found.lock().marks[index].merge(marks);
        }
        self.values.clear();
        for (index, (column, names)) in properties.iter().zip(&mut self.names).enumerate() {
            let number = |value: &str| self.wanted.value_number(index, value);
            self.values.push(names.read(batch, *column, sieve, number)?);
        }
        Ok(())
    }

    /// The words that travel with each row of the batch, by column: its cell for each property,
    /// and two for each amount. `targets` are those of the rows' days.
    pub fn words(&mut self, ids: &Ids, targets: &[u32]) -> Result<Vec<Vec<u32>>, Failure> {
        let rows = || (0..targets.len()).filter(|row| targets[*row] != NO_TARGET);
        let mut words = Vec::new();
        for (property, columns) in self.wanted.properties.iter().enumerate() {
            let columns: Vec<_> = columns
                .iter()
                .map(|name| &self.values[self.wanted.place_of(name)])
                .collect();
            let (mut cells, mut name) = (
                vec![NO_TARGET; targets.len()],
                vec![property as u32; 2 + columns.len()],
            );
            for row in rows() {
                name[1] = targets[row];
                (name[2..].iter_mut().zip(&columns))
                    .for_each(|(value, column)| *value = column[row]);
                cells[row] = match self.cells.get(&name[..]) {
                    Some(cell) => *cell,
                    None => {
                        if self.cells.len() >= MOST_REMEMBERED {
                            self.cells.clear();
                        }
                        let cell = self.wanted.cell_number(property, name[1], &name[2..])?;
                        *self.cells.entry(name[..].into()).or_insert(cell)
                    }
                };
            }
            words.push(cells);
        }
        for amounts in &self.amounts {
            words.extend([0, 32].map(|shift| {
                amounts
                    .iter()
                    .map(|amount| (amount.0 >> shift) as u32)
                    .collect()
            }));
        }

        let digest = |hash: &dyn Fn(usize) -> u64| {
            rows().fold(0, |sum: u64, row| {
                sum.wrapping_add(mix(ids.word(ids.codes[row]), hash(row)))
            })
        };
        let mut digests = Vec::new();
        for (column, values) in self.values.iter().enumerate() {
            let hashes: Vec<u64> = (self.wanted.found.lock().values[column].items.iter())
                .map(|value| xxh3_64(value.as_bytes()))
                .collect();
            digests.push(digest(&|row| {
                hashes.get(values[row] as usize).copied().unwrap_or(0)
            }));
        }
        digests.extend(
            self.amounts
                .iter()
                .map(|amounts| digest(&|row| amounts[row].hash())),
        );
        for (sum, digest) in self
            .wanted
            .found
            .lock()
            .digests
            .last_mut()
            .into_iter()
            .flatten()
            .zip(digests)
        {
            *sum = sum.wrapping_add(digest);
        }
        Ok(words)
    }
}

fn amounts(
    batch: &Batch,
    column: usize,
    (mark, marks): (Option<DecimalMark>, &mut Marks),
    sieve: &mut Sieve,
) -> Vec<Packed> {
    let (cells, mut scratch) = (&batch.columns[column], Vec::new());
    // Numbers that have a type are spelt with a point, whatever the texts of the file have.
    let mark = match cells.values {
        Values::Floats(..) | Values::Integers(_) => Some(DecimalMark::Point),
        _ => mark,
    };
    let amount = |row: usize| {
        if !sieve.holds(row) || cells.is_null(row) {
            return Packed::NONE;
        }
        let cell = match &cells.values {
            Values::Floats(values, exact) => match cents(values[row], *exact) {
                Some(cents) => return Packed::new(Decimal::new(cents.into(), 2)),
                None => spell(values[row], *exact, &mut scratch),
            },
            _ => id::trim(cells.cell(&batch.text, row, &mut scratch)),
        };
        match Written::read(cell, mark) {
            Ok(Some(written)) => {
                marks.note(
                    &Written {
                        hint: written.hint.filter(|_| mark.is_none()),
                        ..written
                    },
                    cell,
                );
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
