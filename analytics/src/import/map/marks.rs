//! Makes sure that a column's amounts have one decimal mark and one currency.

use crate::decimal::{Hint, Written};
use crate::error::excerpt;
use crate::import::fault::{Failure, Setting};

#[derive(Default)]
pub struct Marks {
    /// A cell that gave each [`Hint`], in the file that is being read.
    examples: [Option<String>; 4],
    /// The first two of the import.
    currencies: Vec<String>,
}

impl Marks {
    #[inline]
    pub fn note(&mut self, written: &Written, cell: &[u8]) {
        if let Some(hint) = written.hint {
            self.examples[hint as usize].get_or_insert_with(|| excerpt(cell));
        }
        if !written.currency.is_empty() {
            self.note_currency(written.currency);
        }
    }

    fn note_currency(&mut self, currency: &str) {
        if self.currencies.len() < 2 && self.currencies.iter().all(|known| known != currency) {
            self.currencies.push(currency.to_owned());
        }
    }

    pub fn merge(&mut self, other: Marks) {
        for (own, other) in self.examples.iter_mut().zip(other.examples) {
            *own = own.take().or(other);
        }
        other
            .currencies
            .iter()
            .for_each(|it| self.note_currency(it));
    }

    pub fn end_file(&mut self, column: &str) -> Result<(), Failure> {
        if let [one, other] = &self.currencies[..] {
            let problem =
                format!("{column:?} has amounts in both {one} and {other}, which do not add up");
            return Err(Failure::Layout(problem, None));
        }
        let examples = std::mem::take(&mut self.examples);
        let example = |hint: Hint| examples[hint as usize].as_ref();
        let doubtful = match (example(Hint::Point), example(Hint::Comma)) {
            (Some(point), Some(comma)) => {
                let problem = format!(
                    "{column:?} has both a decimal point, in {point:?}, and a decimal comma, in {comma:?}"
                );
                return Err(Failure::Layout(problem, None));
            }
            (Some(_), None) => None,
            (None, Some(_)) => example(Hint::EitherWithPoint).or(example(Hint::EitherWithComma)),
            (None, None) => example(Hint::EitherWithComma),
        };
        doubtful.map_or(Ok(()), |cell| {
            let problem =
                format!("the amount {cell:?} in {column:?} could have thousands or decimal places");
            Err(Failure::Layout(problem, Some(Setting::DecimalMark)))
        })
    }
}
