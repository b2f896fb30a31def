//! Reads the properties and amounts of a batch.

use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_64;

use super::Wanted;
use super::marks::Marks;
use crate::decimal::{Hint, MOST_PLACES, Written};
use crate::import::fault::Failure;
use crate::import::ids::{Ids, mix};
use crate::import::map::{NO_TARGET, Names, Short, Sieve};
use crate::{Decimal, DecimalMark, id};
use bitshelf_input::{Batch, Values};

/// Past this many combinations a worker starts afresh, since every worker holds its own copy.
const MOST_REMEMBERED: usize = 1 << 16;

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

    /// If it is an amount, its units at no fewer places than its own, unless those are no `i64`.
    #[inline(always)]
    pub fn at_places(self, places: u8) -> Option<Option<i64>> {
        let (units, own) = self.unpack()?;
        Some(units.checked_mul(POWERS_OF_TEN[usize::from(places - own)]))
    }

    /// The same for every spelling of one number.
    #[inline]
    fn hash(self) -> u64 {
        self.unpack().map_or(u64::MAX, |(units, places)| {
            units.wrapping_mul(POWERS_OF_TEN[usize::from(MOST_PLACES - places)]) as u64
        })
    }
}

/// Each worker thread has one, which remembers what it has looked up.
pub struct DetailMapper<'a> {
    wanted: &'a Wanted,
    mark: Option<DecimalMark>,
    /// By column of a property.
    names: Vec<Names>,
    /// Likewise, a hash of each value.
    hashes: Vec<Vec<u64>>,
    /// By target.
    piles: Vec<u32>,
    /// By the property and its values.
    combinations: HashMap<Box<[u32]>, u32>,
    /// Of the batch that was read last: by column, each row's value, and each row's amount.
    values: Vec<Vec<u32>>,
    amounts: Vec<Vec<Packed>>,
}

impl<'a> DetailMapper<'a> {
    pub fn new(wanted: &'a Wanted, mark: Option<DecimalMark>) -> Self {
        let properties = wanted.columns.len() - wanted.sums().count();
        DetailMapper {
            names: (0..properties).map(|_| Names::default()).collect(),
            hashes: vec![Vec::new(); properties],
            piles: Vec::new(),
            combinations: HashMap::default(),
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

    /// The words that travel with each row of the batch, by column: its pile, one for each property
    /// and two for each amount. `targets` are those of the rows' days.
    pub fn words(&mut self, ids: &Ids, targets: &[u32]) -> Result<Vec<Vec<u32>>, Failure> {
        let mut words = vec![Vec::from_iter(
            targets.iter().map(|target| self.pile(*target)),
        )];
        for property in 0..self.wanted.properties.len() {
            words.push(self.property(property, targets)?);
        }
        for amounts in &self.amounts {
            let half = |shift| Vec::from_iter(amounts.iter().map(|it| (it.0 >> shift) as u32));
            words.extend([0, 32].map(half));
        }
        self.note_columns(ids, targets);
        Ok(words)
    }

    #[inline(always)]
    fn pile(&mut self, target: u32) -> u32 {
        match self.piles.get(target as usize) {
            Some(&pile) if pile != NO_TARGET => pile,
            _ if target == NO_TARGET => NO_TARGET,
            _ => {
                let (at, pile) = (target as usize, self.wanted.pile_number(target));
                self.piles.resize(self.piles.len().max(at + 1), NO_TARGET);
                self.piles[at] = pile;
                pile
            }
        }
    }

    /// The number of each row's value, or of its combination of values.
    fn property(&mut self, property: usize, targets: &[u32]) -> Result<Vec<u32>, Failure> {
        let columns = self.wanted.properties[property].iter();
        let columns = Vec::from_iter(columns.map(|name| &self.values[self.wanted.place_of(name)]));
        if let [only] = columns[..] {
            return Ok(only.clone());
        }
        let mut numbers = vec![NO_TARGET; targets.len()];
        let mut name = vec![property as u32; 1 + columns.len()];
        for row in (0..targets.len()).filter(|row| targets[*row] != NO_TARGET) {
            (name[1..].iter_mut().zip(&columns)).for_each(|(value, column)| *value = column[row]);
            numbers[row] = match self.combinations.get(&name[..]) {
                Some(number) => *number,
                None => {
                    if self.combinations.len() >= MOST_REMEMBERED {
                        self.combinations.clear();
                    }
                    let number = self.wanted.combination_number(property, &name[1..])?;
                    *self.combinations.entry(name[..].into()).or_insert(number)
                }
            };
        }
        Ok(numbers)
    }

    /// Adds the batch to the digest of each column, and to what is known of its decimal places.
    fn note_columns(&mut self, ids: &Ids, targets: &[u32]) {
        for (hashes, values) in self.hashes.iter_mut().zip(&self.wanted.found.lock().values) {
            let new = values.items[hashes.len()..].iter();
            hashes.extend(new.map(|value| xxh3_64(value.as_bytes())));
        }
        let (mut digests, mut most_places) = (Vec::new(), Vec::new());
        for (values, hashes) in self.values.iter().zip(&self.hashes) {
            let hash = |value: &u32| hashes.get(*value as usize).copied().unwrap_or(0);
            digests.push(digest(ids, targets, values, hash));
        }
        for amounts in &self.amounts {
            let mut most = 0;
            digests.push(digest(ids, targets, amounts, |amount| {
                most = most.max(amount.unpack().map_or(0, |(_, places)| places));
                amount.hash()
            }));
            most_places.push(most);
        }
        let found = &mut *self.wanted.found.lock();
        for (sum, digest) in found.digests.last_mut().into_iter().flatten().zip(digests) {
            *sum = sum.wrapping_add(digest);
        }
        for (all, most) in found.most_places.iter_mut().zip(most_places) {
            *all = most.max(*all);
        }
    }
}

/// A hash of the users and cells of the rows that have a target, which no order of them changes.
#[inline(always)]
fn digest<T>(ids: &Ids, targets: &[u32], cells: &[T], mut hash: impl FnMut(&T) -> u64) -> u64 {
    let rows = targets.iter().zip(&ids.codes).zip(cells);
    let rows = rows.filter(|((target, _), _)| **target != NO_TARGET);
    rows.fold(0, |sum: u64, ((_, code), cell)| {
        sum.wrapping_add(mix(ids.word(*code), hash(cell)))
    })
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
    // Once the mark is known to be a point, a plain price has nothing more to tell.
    let mut has_point = mark == Some(DecimalMark::Point);
    let amount = |row: usize| {
        if !sieve.holds(row) || cells.is_null(row) {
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
        match Written::read(cell, mark) {
            Ok(Some(written)) => {
                has_point |= mark.is_none() && written.hint == Some(Hint::Point);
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
