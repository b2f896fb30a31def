//! Numbers the values of a column of names, such as events. Each is looked up once.

use std::sync::Arc;

use foldhash::HashMap;

use super::NO_TARGET;
use super::short::Short;
use super::sieve::Sieve;
use crate::id;
use crate::import::fault::{Failure, Fault};
use bitshelf_input::{Batch, Dictionary, Values};

/// Past this many values a worker starts afresh, since every worker holds its own copy.
const MOST_REMEMBERED: usize = 1 << 14;
const UNKNOWN: u32 = NO_TARGET - 1;

#[derive(Default)]
pub struct Names {
    short: HashMap<Short, u32>,
    long: HashMap<Box<[u8]>, u32>,
    /// The dictionary that was met last, and the number of each of its entries.
    coded: Option<(Arc<Dictionary>, Vec<u32>)>,
}

impl Names {
    /// What `number` makes of each row's name. An empty cell gets [`NO_TARGET`].
    pub fn read(
        &mut self,
        batch: &Batch,
        column: usize,
        sieve: &mut Sieve,
        number: impl Fn(&str) -> Result<u32, Failure>,
    ) -> Result<Vec<u32>, Failure> {
        let (cells, mut scratch) = (&batch.columns[column], Vec::new());
        let mut numbers = vec![UNKNOWN; batch.rows];
        let mut coded = self.coded.take();
        let mut codes = &[][..];
        match &cells.values {
            Values::Text(places) => {
                for (number, &place) in numbers.iter_mut().zip(places) {
                    let short = Short::start_of(batch.text.starting_at(place), place.range().len());
                    *number = *short
                        .and_then(|short| self.short.get(&short))
                        .unwrap_or(&UNKNOWN);
                }
            }
            Values::Same(place) => {
                numbers.fill(self.recall(batch.text.get(*place)).unwrap_or(UNKNOWN))
            }
            Values::Coded(all, dictionary) => {
                coded.take_if(|(known, _)| !Arc::ptr_eq(known, dictionary));
                let fresh = || (dictionary.clone(), vec![UNKNOWN; dictionary.entries.len()]);
                let (_, known) = coded.get_or_insert_with(fresh);
                for (number, &code) in numbers.iter_mut().zip(all) {
                    *number = *known.get(code as usize).unwrap_or(&UNKNOWN);
                }
                for (number, _) in numbers
                    .iter_mut()
                    .zip(&cells.nulls)
                    .filter(|(_, null)| **null)
                {
                    *number = NO_TARGET;
                }
                codes = all;
            }
            _ => {}
        }

        // Rows that are out are not looked up, so that their names count towards no limit.
        let has_unknown = numbers.contains(&UNKNOWN);
        for row in (0..batch.rows).take_while(|_| has_unknown) {
            if numbers[row] != UNKNOWN {
                continue;
            }
            if let Some(((_, known), &code)) = coded.as_ref().zip(codes.get(row))
                && known[code as usize] != UNKNOWN
            {
                numbers[row] = known[code as usize];
                continue;
            }
            let cell = cells.cell(&batch.text, row, &mut scratch);
            numbers[row] = match (self.recall(cell), id::trim(cell)) {
                (Some(known), _) => known,
                _ if !sieve.holds(row) => continue,
                (_, []) => self.remember(cell, NO_TARGET),
                (_, name) => match id::name(name) {
                    Ok(name) => self.remember(cell, number(name)?),
                    Err(reason) => {
                        let is_text = str::from_utf8(name).is_ok();
                        sieve.reject(
                            row,
                            column,
                            if is_text {
                                reason.into()
                            } else {
                                Fault::NOT_UTF8
                            },
                        );
                        continue;
                    }
                },
            };
            if let Some(((_, known), &code)) = coded.as_mut().zip(codes.get(row)) {
                known[code as usize] = numbers[row];
            }
        }
        self.coded = coded;
        Ok(numbers)
    }

    #[inline]
    fn recall(&self, cell: &[u8]) -> Option<u32> {
        match Short::new(cell) {
            Some(short) => self.short.get(&short).copied(),
            None => self.long.get(cell).copied(),
        }
    }

    fn remember(&mut self, cell: &[u8], number: u32) -> u32 {
        if self.short.len() + self.long.len() >= MOST_REMEMBERED {
            self.short.clear();
            self.long.clear();
        }
        match Short::new(cell) {
            Some(short) => self.short.insert(short, number),
            None => self.long.insert(cell.into(), number),
        };
        number
    }
}
