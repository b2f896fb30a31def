//! Reads a record by the shape of the one before.
//!
//! A program writes its records with the same keys in the same order. All that lies between two
//! single values is then the same text, which one comparison checks, with no key to look up.

use std::ops::Range;

use super::picker::Picker;
use super::scanner::Scanner;
use crate::batch::Place;

/// Learning a shape costs about as much as it saves on this many records.
const RECORDS_TO_PAY: usize = 8;

#[derive(Default)]
pub struct Template {
    /// None, if no shape is known.
    steps: Vec<Step>,
    /// What follows the last value.
    end: Literal,
    /// The records that it has read since it learned.
    hits: usize,
    /// The misses to let pass before it learns again, and how many there have been.
    patience: usize,
    misses: usize,
}

/// Some text and the single value after it, which may be a column's.
struct Step {
    before: Literal,
    column: Option<usize>,
}

/// A stretch of the record that was learned.
#[derive(Default)]
struct Literal {
    range: Range<usize>,
    /// Its first sixteen bytes, and which of them it has.
    head: u128,
    mask: u128,
}

impl Literal {
    fn new(text: &[u8], range: Range<usize>) -> Literal {
        let (mut head, length) = ([0; 16], range.len().min(16));
        head[..length].copy_from_slice(&text[range.start..][..length]);
        Literal {
            head: u128::from_le_bytes(head),
            mask: u128::MAX.unbounded_shr(128 - 8 * length as u32),
            range,
        }
    }

    /// Where it ends, if `text` has it again at `at`. Near the end of the text it may say no.
    #[inline(always)]
    fn end_at(&self, text: &[u8], at: usize) -> Option<usize> {
        let (rest, length) = (text.get(at..)?, self.range.len());
        let is_same = u128::from_le_bytes(*rest.first_chunk()?) & self.mask == self.head
            && (length <= 16 || rest.starts_with(&text[self.range.clone()]));
        is_same.then_some(at + length)
    }
}

impl Template {
    /// Fills `cells` from the record at `start` and returns its end, if it has the known shape.
    #[inline(always)]
    pub fn read(&mut self, text: &[u8], start: usize, cells: &mut [Place]) -> Option<usize> {
        self.steps.first()?;
        cells.fill(Place::default());
        let mut scanner = Scanner::new(text, start);
        for step in &self.steps {
            scanner.at = step.before.end_at(text, scanner.at)?;
            // The scanner would pass over white space, and with it the end of a line.
            text.get(scanner.at).filter(|byte| **byte > b' ')?;
            let value = scanner.scalar()?;
            match step.column {
                Some(_) if value.is_escaped => return None,
                Some(column) if !value.range.is_empty() => cells[column] = value.range.into(),
                _ => {}
            }
        }
        let end = self.end.end_at(text, scanner.at)?;
        self.hits += 1;
        Some(end)
    }

    /// Takes the shape of a sound record that it could not read. Where shapes change too often to
    /// pay for that, it does so ever more rarely.
    pub fn learn(&mut self, text: &[u8], record: Range<usize>, picker: &Picker) {
        self.misses += 1;
        if self.misses <= self.patience {
            return;
        }
        self.patience = match self.hits >= RECORDS_TO_PAY {
            true => 1,
            false => self.patience * 4 + 1,
        };
        (self.hits, self.misses) = (0, 0);
        self.steps.clear();
        let (mut scanner, mut learned) = (Scanner::new(text, record.start), record.start);
        match self.learn_value(&mut scanner, &mut learned, Some((None, picker))) {
            Some(()) => self.end = Literal::new(text, learned..record.end),
            None => self.steps.clear(),
        }
    }

    /// Adds a step for each single value within the value at the scanner. `learned` is where the last
    /// one ended. Gives up where wanted fields depend on more than keys: in a list or in a string.
    fn learn_value(
        &mut self,
        scanner: &mut Scanner,
        learned: &mut usize,
        wanted: Option<(Option<usize>, &Picker)>,
    ) -> Option<()> {
        match (scanner.peek()?, wanted) {
            (b'{', _) => scanner.members(|scanner, key| {
                self.learn_value(
                    scanner,
                    learned,
                    wanted.and_then(|(_, below)| below.follow(key)),
                )
            }),
            (b'[', None) => scanner.items(|scanner| self.learn_value(scanner, learned, None)),
            (b'[', _) | (_, Some((None, _))) => None,
            _ => {
                self.steps.push(Step {
                    before: Literal::new(scanner.text, *learned..scanner.at),
                    column: wanted.and_then(|(column, _)| column),
                });
                scanner.scalar().map(|_| *learned = scanner.at)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::picker::Picked;
    use super::*;
    use crate::batch::Text;

    #[test]
    fn what_it_reads_is_what_the_picker_reads() {
        let seed = br#"{"id": 17, "a rather long name":{"b":"x\ty","c":[1,null,{}]},"p":{"t":"2025"},"e":null}"#;
        let picker = Picker::new(["id", "p.t", "e", "missing"]);
        let (mut rng, mut hits) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..20_000 {
            let mut other = seed.to_vec();
            let at = rng.usize(..other.len());
            other.splice(
                at..at + rng.usize(..2),
                rng.choice(*b"\"{}[],: \n17.e\\t").filter(|_| rng.bool()),
            );
            let text = [seed, &other[..], &[b'\n'; 16]].concat();
            let (mut template, mut cells) = (Template::default(), [Place::default(); 4]);
            template.learn(&text, 0..seed.len(), &picker);
            let Some(end) = template.read(&text, seed.len(), &mut cells) else {
                continue;
            };
            let (mut scanner, mut expected) =
                (Scanner::new(&text, seed.len()), [Place::default(); 4]);
            let mut picked = Picked {
                text: &mut Text::new(&text),
                cells: &mut expected,
                nested: None,
            };
            assert_eq!(
                (picker.pick(&mut scanner, &mut picked), picked.nested),
                (Some(()), None)
            );
            assert_eq!((end, cells), (scanner.at, expected));
            assert!(!text[..end].contains(&b'\n'));
            hits += 1;
        }
        assert!((5_000..15_000).contains(&hits), "{hits}");
    }
}
