//! Makes the rows of tracked events.

use std::borrow::Cow;
use std::sync::Arc;

use bitshelf::{Cells, Rows};
use foldhash::HashMap;

use super::Event;
use crate::decimal::MOST_PLACES;
use crate::error::check_limit;
use crate::store::rows::{Kept, amount, column, integers};
use crate::write::EventWriter;
use crate::{Decimal, Error, Result, id};

/// The decimal places that an amount such as `12.500` shows at most, apart from digits that matter.
const SHOWN_ZEROS: u8 = 2;

impl Event<'_> {
    /// Has its event keep the columns that this one has.
    pub(super) fn widen(&self, event: &mut EventWriter) -> Result<()> {
        if self.counted {
            event.keep_rows().is_counted = true;
        }
        for name in self.together.iter().flat_map(|names| names.split('+')) {
            event.keep_rows().keep(Kept::column_name(name)?, false)?;
        }
        for (name, value) in &self.properties {
            let name = Kept::column_name(name)?;
            event.keep_rows().keep(name, false)?.has_values |= !property(name, value)?.is_empty();
        }
        for (name, _) in &self.amounts {
            event
                .keep_rows()
                .keep(Kept::column_name(name)?, true)?
                .has_values = true;
        }
        Ok(())
    }

    /// Each of its amounts' names, with the decimal places that it shows.
    pub(super) fn places(&self) -> impl Iterator<Item = (&str, u8)> {
        (self.amounts.iter())
            .map(|(name, amount)| (name.trim(), amount.trimmed_to(SHOWN_ZEROS).places()))
    }
}

fn property<'a>(name: &str, value: &'a str) -> Result<Cow<'a, str>> {
    id::property(value.as_bytes())
        .map_err(|reason| Error::Invalid(format!("the {name} {value:.40?} {reason}")))
}

fn stored(amount: Decimal) -> Result<[i64; 2]> {
    let places = amount.trimmed_to(0).places();
    check_limit(
        "the number of decimal places",
        places.into(),
        MOST_PLACES.into(),
    )?;
    amount::stored(amount)
}

/// The rows of some events of one name at these times. Their offsets are left to the caller.
pub(super) fn rows(kept: &Kept, events: &[&Event], times: Vec<i64>) -> Result<Rows> {
    let mut rows = Rows {
        times,
        ..Rows::default()
    };
    let columns = &mut rows.columns;
    columns.insert(column::TRACKED.into(), integers(vec![1; events.len()]));
    for name in kept.properties.keys() {
        let (mut numbers, mut texts, mut values) = (HashMap::default(), Vec::new(), Vec::new());
        for event in events {
            let given = event.properties.iter().rfind(|(own, _)| own.trim() == name);
            let text = property(name, given.map_or("", |(_, value)| value))?;
            values.push(*numbers.entry(text).or_insert_with_key(|text| {
                texts.push(text.to_string());
                texts.len() as i64 - 1
            }));
        }
        let texts = Some(Arc::new(texts));
        columns.insert(column::property(name), Cells { values, texts });
    }
    for name in kept.amounts.keys() {
        let own = |event: &&Event| {
            let given = event.amounts.iter().rfind(|(own, _)| own.trim() == name);
            given.map_or(Ok(amount::NONE), |(_, amount)| stored(*amount))
        };
        let amounts: Vec<[i64; 2]> = events.iter().map(own).collect::<Result<_>>()?;
        for (half, name) in [column::units(name), column::places(name)]
            .into_iter()
            .enumerate()
        {
            columns.insert(name, integers(amounts.iter().map(|it| it[half]).collect()));
        }
    }
    Ok(rows)
}
