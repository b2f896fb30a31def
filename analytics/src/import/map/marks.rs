//! Makes sure that a column's amounts have one decimal mark and one currency.

use crate::DecimalMark::{self, Comma, Point};
use crate::decimal::{Hint, Written};
use crate::error::excerpt;
use crate::import::fault::{Failure, Setting};

/// What the amounts of one column have shown. The examples are those of the file that is being read.
#[derive(Default)]
pub struct Marks {
    /// For each mark, a cell that can only be read with it.
    showing: [Option<String>; 2],
    /// A cell such as `1.500`, which can be read with either.
    ambiguous: Option<String>,
    /// Such a cell in JSON, where it is a plain number unless other cells have a decimal comma.
    ambiguous_in_json: Option<String>,
    /// The first two currency symbols of the import.
    symbols: Vec<String>,
}

impl Marks {
    #[inline]
    pub fn note(&mut self, written: &Written, cell: &[u8], is_json: bool) {
        self.note_symbol(written.currency);
        let example = match written.hint {
            None => return,
            Some(Hint::Shows(mark)) => &mut self.showing[mark as usize],
            Some(Hint::Either(Point)) if is_json && written.currency.is_empty() => {
                &mut self.ambiguous_in_json
            }
            Some(Hint::Either(_)) => &mut self.ambiguous,
        };
        example.get_or_insert_with(|| excerpt(cell));
    }

    #[inline]
    fn note_symbol(&mut self, symbol: &str) {
        if !symbol.is_empty()
            && self.symbols.len() < 2
            && self.symbols.iter().all(|known| known != symbol)
        {
            self.symbols.push(symbol.to_owned());
        }
    }

    pub fn merge(&mut self, other: Marks) {
        let [point, comma] = &mut self.showing;
        let own = [
            point,
            comma,
            &mut self.ambiguous,
            &mut self.ambiguous_in_json,
        ];
        let others = other
            .showing
            .into_iter()
            .chain([other.ambiguous, other.ambiguous_in_json]);
        for (own, other) in own.into_iter().zip(others) {
            *own = own.take().or(other);
        }
        other.symbols.iter().for_each(|it| self.note_symbol(it));
    }

    /// The currency symbol of the import's amounts, if they have one.
    pub fn symbol(&self) -> Option<&str> {
        self.symbols.first().map(String::as_str)
    }

    /// Refuses amounts with two currency symbols.
    pub fn check_symbols(&self, column: &str) -> Result<(), Failure> {
        let [one, other] = &self.symbols[..] else {
            return Ok(());
        };
        let problem =
            format!("{column:?} has amounts in both {one} and {other}, which do not add up");
        Err(Failure::Layout(problem, None))
    }

    /// Returns the mark that the file has shown, if any. Its ambiguous cells were read with the
    /// `assumed` mark, or else with a point, so it fails unless that is sure to be right.
    pub fn end_file(
        &mut self,
        column: &str,
        assumed: Option<DecimalMark>,
    ) -> Result<Option<DecimalMark>, Failure> {
        let (ambiguous, in_json) = (self.ambiguous.take(), self.ambiguous_in_json.take());
        let shown = match std::mem::take(&mut self.showing) {
            [Some(point), Some(comma)] => {
                let problem = format!(
                    "{column:?} has both a decimal point, in {point:?}, and a decimal comma, in {comma:?}"
                );
                return Err(Failure::Layout(problem, None));
            }
            [point, comma] => point.map(|_| Point).or(comma.map(|_| Comma)),
        };
        let doubtful = match shown.or(assumed) {
            Some(mark) if mark == assumed.unwrap_or(Point) => None,
            Some(_) => ambiguous.or(in_json),
            None => ambiguous,
        };
        doubtful.map_or(Ok(shown), |cell| {
            let problem =
                format!("the amount {cell:?} in {column:?} could have thousands or decimal places");
            Err(Failure::Layout(problem, Some(Setting::DecimalMark)))
        })
    }
}
