//! The record of an event that keeps rows: which columns they have.

use std::collections::BTreeMap;

use bitshelf::{Key, Transaction, View};
use serde::{Deserialize, Serialize};

use super::inherited::{self, Inherited};
use crate::error::check_limit;
use crate::store::{keys, record};
use crate::{Error, Measure, Result, id};

const RECORD: &str = "keeps:";
const MOST_COLUMNS: usize = 1000;

/// What an event's rows have besides a user and a time. An event without this record keeps only days.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Kept {
    /// Whether someone has asked for its counts. Otherwise it has rows only for their times.
    pub is_counted: bool,
    pub properties: BTreeMap<String, KeptColumn>,
    pub amounts: BTreeMap<String, KeptColumn>,
    pub has_guests: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct KeptColumn {
    /// The other names under which files have had it.
    pub sources: Vec<String>,
    /// Whether any row of the event has had a value in it. A `view` has none in `amount`, although
    /// it was imported from the same files as `purchase`.
    pub has_values: bool,
    /// The currency symbol that imported amounts have had in their cells.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub symbol: Option<String>,
}

fn key(event: &str) -> Key {
    keys::hidden(RECORD, event)
}

impl Kept {
    pub fn load(view: &View, event: &str) -> Result<Option<Kept>> {
        match record::read_json(view, &key(event))? {
            None => Inherited::load(view, event)?
                .map(|inherited| inherited.kept(view))
                .transpose(),
            kept => Ok(kept),
        }
    }

    /// Like [`load`](Self::load), for a caller that will change the event. It first migrates what
    /// an older format stored.
    pub fn load_to_write(tx: &mut Transaction, event: &str) -> Result<Option<Kept>> {
        match record::read_json(tx, &key(event))? {
            None => inherited::migrate(tx, event),
            kept => Ok(kept),
        }
    }

    /// The events that keep rows.
    pub fn events(view: &View) -> Result<Vec<String>> {
        let mut events = keys::events_with(view, RECORD)?;
        events.extend(inherited::events(view)?);
        Ok(events)
    }

    /// Whether any event has running totals of an older format that are not migrated yet.
    pub fn is_any_inherited(view: &View) -> Result<bool> {
        Ok(!inherited::events(view)?.is_empty())
    }

    pub fn save(&self, tx: &mut Transaction, event: &str) -> Result<()> {
        record::write_json(tx, &key(event), self)
    }

    pub fn delete(tx: &mut Transaction, event: &str) -> Result<()> {
        tx.delete(key(event))?;
        Ok(())
    }

    /// The name of a property or an amount, checked and trimmed.
    pub fn column_name(name: &str) -> Result<&str> {
        id::name(id::trim(name.as_bytes()))
            .map_err(|reason| Error::Invalid(format!("the column name {name:?} {reason}")))
    }

    pub fn columns(&self, are_amounts: bool) -> &BTreeMap<String, KeptColumn> {
        match are_amounts {
            true => &self.amounts,
            false => &self.properties,
        }
    }

    /// Starts keeping a column, unless it does already.
    pub fn keep(&mut self, name: &str, is_amount: bool) -> Result<&mut KeptColumn> {
        let is_new = !self.columns(is_amount).contains_key(name);
        let columns = self.properties.len() + self.amounts.len() + usize::from(is_new);
        check_limit("the number of an event's columns", columns, MOST_COLUMNS)?;
        let columns = match is_amount {
            true => &mut self.amounts,
            false => &mut self.properties,
        };
        Ok(columns.entry(name.to_owned()).or_default())
    }

    /// Also keeps all that `other` does.
    pub fn extend(&mut self, other: &Kept) -> Result<()> {
        self.is_counted |= other.is_counted;
        self.has_guests |= other.has_guests;
        for is_amount in [false, true] {
            for (name, theirs) in other.columns(is_amount) {
                let ours = self.keep(name, is_amount)?;
                ours.has_values |= theirs.has_values;
                ours.sources.retain(|it| !theirs.sources.contains(it));
                ours.sources.extend_from_slice(&theirs.sources);
            }
        }
        Ok(())
    }

    /// Whether a row that counted twice would change a number that someone has asked for.
    pub fn has_totals(&self) -> bool {
        self.is_counted || !self.amounts.is_empty()
    }

    /// Whether a row without a time is still worth keeping.
    pub fn keeps_untimed(&self) -> bool {
        self.has_totals() || !self.properties.is_empty()
    }

    /// The counts and sums that someone has asked for.
    pub fn measures(&self) -> Vec<Measure> {
        let count = self.is_counted.then_some(Measure::Count).into_iter();
        let sums = self.amounts.keys().cloned().map(Measure::Sum);
        count.chain(sums).collect()
    }
}
