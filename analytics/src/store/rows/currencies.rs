//! Makes sure that the amounts which a report adds up are in one currency.

use std::collections::BTreeSet;

use bitshelf::StoredRows;
use parking_lot::Mutex;

use super::{Kept, Picker, amount, column};
use crate::{Error, Measure, Result, currency};

/// The currencies of the amounts that a report has met, in upper case.
#[derive(Default)]
pub(super) struct Currencies(Mutex<BTreeSet<String>>);

impl Currencies {
    /// Fails if the picked rows have an amount in a second currency. A row that names none is taken
    /// to be in the same as the others.
    pub fn check(
        &self,
        measure: &Measure,
        kept: &Kept,
        rows: &StoredRows,
        picker: &Picker,
    ) -> Result<()> {
        let Measure::Sum(amount) = measure else {
            return Ok(());
        };
        let Some(property) = kept.currency_of(amount) else {
            return Ok(());
        };
        let (stored, met) = (column::property(property), &mut *self.0.lock());
        for chunk in rows.chunks(0..=u64::MAX) {
            let chunk = chunk?;
            let Some(cells) = chunk.column(&stored) else {
                continue;
            };
            let unmet = cells
                .texts()
                .zip(0..)
                .filter(|(text, _)| !text.is_empty() && !met.contains(&text.to_uppercase()));
            let unmet = Vec::from_iter(unmet);
            if unmet.is_empty() {
                continue;
            }
            let with_amounts = amount::by_places(&chunk, amount, &picker.pick(&chunk, chunk.all()));
            for ((text, value), (_, rows)) in unmet
                .iter()
                .flat_map(|it| with_amounts.iter().map(move |rows| (it, rows)))
            {
                let mut rows = rows.clone();
                cells.keep_among(&[*value], &mut rows);
                met.extend((!rows.is_empty()).then(|| text.to_uppercase()));
            }
            if met.len() > 1 {
                return Err(Error::Currencies {
                    amount: amount.clone(),
                    property: property.to_owned(),
                    currencies: met.iter().take(5).cloned().collect(),
                });
            }
        }
        Ok(())
    }
}

impl Kept {
    /// Notes the symbol that an import's amounts have, and refuses one that earlier amounts did not.
    pub fn note_symbol(&mut self, event: &str, amount: &str, symbol: &str) -> Result<()> {
        let may_differ = self.currency_of(amount).is_some();
        let Some(column) = self.amounts.get_mut(amount).filter(|_| !may_differ) else {
            return Ok(());
        };
        match column.symbol.replace(symbol.to_owned()) {
            Some(earlier) if earlier != symbol && column.has_values => {
                Err(Error::Mismatch(format!(
                    "{event:?} has had {amount:?} in {earlier}, and amounts in {symbol} do not add up with \
                 those; keep them under another name"
                )))
            }
            _ => Ok(()),
        }
    }

    /// The property that names the currency of an amount.
    pub fn currency_of(&self, amount: &str) -> Option<&str> {
        currency::column_of(amount, self.properties.keys().map(String::as_str))
    }
}
