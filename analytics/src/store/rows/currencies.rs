//! Makes sure that the amounts which a report adds up are in one currency.

use std::collections::BTreeSet;

use bitshelf::StoredRows;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{Kept, Picker, amount, column};
use crate::{Error, Measure, Result, currency};

/// What a report has met of the currencies of one column of amounts.
#[derive(Default)]
pub(crate) struct Currencies(pub Mutex<Met>);

/// The same as data, which one machine can send to another.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Met {
    amount: String,
    /// The property that names the currencies, and its values in upper case.
    property: String,
    currencies: BTreeSet<String>,
    /// The symbols in the cells of events that have no such property.
    symbols: BTreeSet<String>,
}

impl Met {
    /// Adds what another shard has met, and fails if that makes two currencies.
    pub fn add(&mut self, mut other: Met) -> Result<()> {
        self.amount = other.amount.max(std::mem::take(&mut self.amount));
        self.property = other.property.max(std::mem::take(&mut self.property));
        self.currencies.append(&mut other.currencies);
        self.symbols.append(&mut other.symbols);
        self.check()
    }

    fn check(&self) -> Result<()> {
        if self.currencies.len() > 1 {
            return Err(Error::Currencies {
                amount: self.amount.clone(),
                property: self.property.clone(),
                currencies: self.currencies.iter().take(5).cloned().collect(),
            });
        }
        match Vec::from_iter(self.symbols.iter().take(2))[..] {
            [one, other] => Err(Error::Mismatch(format!(
                "some amounts of {:?} are in {one} and some in {other}, which do not add up; keep \
                 them under two names",
                self.amount
            ))),
            _ => Ok(()),
        }
    }
}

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
        let met = &mut *self.0.lock();
        met.amount.clone_from(amount);
        let Some(property) = kept.currency_of(amount) else {
            met.symbols
                .extend(kept.amounts.get(amount).and_then(|it| it.symbol.clone()));
            return met.check();
        };
        property.clone_into(&mut met.property);
        let stored = column::property(property);
        for chunk in rows.chunks(0..=u64::MAX) {
            let chunk = chunk?;
            let Some(cells) = chunk.column(&stored) else {
                continue;
            };
            let unmet = cells.texts().zip(0..).filter(|(text, _)| {
                !text.is_empty() && !met.currencies.contains(&text.to_uppercase())
            });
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
                met.currencies
                    .extend((!rows.is_empty()).then(|| text.to_uppercase()));
            }
            met.check()?;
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

    /// Like [`extend`](Self::extend), and refuses another database's amounts if they have another symbol.
    pub fn extend_by_merge(&mut self, event: &str, theirs: &Kept) -> Result<()> {
        for (name, column) in theirs.amounts.iter().filter(|(_, it)| it.has_values) {
            if let Some(symbol) = &column.symbol {
                self.keep(name, true)?;
                self.note_symbol(event, name, symbol)?;
            }
        }
        self.extend(theirs)
    }

    /// The property that names the currency of an amount.
    pub fn currency_of(&self, amount: &str) -> Option<&str> {
        currency::column_of(amount, self.properties.keys().map(String::as_str))
    }
}
