//! Which rows of a batch are still in, and why the others are out.

use bitshelf::plain_id;

use crate::id;
use crate::import::fault::Fault;
use crate::import::layout::Test;
use bitshelf_input::Batch;

pub struct Sieve {
    is_in: Vec<bool>,
    has_holes: bool,
    /// The first bad cell of each bad row, as its row and column.
    pub faults: Vec<(usize, usize, Fault)>,
    /// Rows that a vendor exports without any id.
    pub nameless: u64,
    /// The rows that count without a user, in order.
    pub guests: Vec<usize>,
}

impl Sieve {
    pub fn new(rows: usize) -> Sieve {
        Sieve {
            is_in: vec![true; rows],
            has_holes: false,
            faults: Vec::new(),
            nameless: 0,
            guests: Vec::new(),
        }
    }

    #[inline(always)]
    pub fn holds(&self, row: usize) -> bool {
        self.is_in[row]
    }

    #[inline(always)]
    pub fn rows(&self) -> impl Iterator<Item = usize> {
        (0..self.is_in.len()).filter(|&row| self.is_in[row])
    }

    /// Takes a row out, and returns whether it was still in.
    pub fn remove(&mut self, row: usize) -> bool {
        self.has_holes = true;
        std::mem::take(&mut self.is_in[row])
    }

    #[cold]
    pub fn reject(&mut self, row: usize, column: usize, fault: Fault) {
        if self.remove(row) {
            self.faults.push((row, column, fault));
        }
    }

    /// Takes out the rows that fail a test, and returns how many they are.
    pub fn filter(&mut self, batch: &Batch, tests: &[Test]) -> u64 {
        let (mut scratch, mut removed) = (Vec::new(), 0);
        for test in tests {
            for row in 0..batch.rows {
                let cell = id::trim(batch.cell(test.column, row, &mut scratch));
                let is_among = |values: &[String]| {
                    values
                        .iter()
                        .any(|value| plain_id(value.as_bytes()) == plain_id(cell))
                };
                if is_among(&test.excluded) || !(test.allowed.is_empty() || is_among(&test.allowed))
                {
                    removed += u64::from(self.remove(row));
                }
            }
        }
        removed
    }

    /// Leaves only the values of the rows that are in.
    pub fn keep<T>(&self, values: &mut Vec<T>) {
        if self.has_holes {
            let mut is_in = self.is_in.iter();
            values.retain(|_| is_in.next() == Some(&true));
        }
    }
}
