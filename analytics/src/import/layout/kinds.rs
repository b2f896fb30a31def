//! Remembers how each kind of file was read, so that the next one is read the same way.
//!
//! The encoding and the quoting are left out on purpose. They belong to one file, and carried over
//! to another they would garble its ids without any error.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::Preset;
use crate::import::lookalikes::simplified;
use crate::{DateOrder, DecimalMark};

const MOST_KINDS: usize = 200;
const MOST_NAMES: usize = 200;

/// The one that was used last comes last.
#[derive(Default, Serialize, Deserialize)]
pub struct Kinds(Vec<Kind>);

/// Files with much the same columns.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Kind {
    /// Sixteen bits of a hash of each top-level name, sorted. In JSON a name may be a user's id,
    /// and so few bits cannot give one away.
    pub names: Vec<u16>,
    pub preset: Option<String>,
    pub user: Option<String>,
    pub anonymous: Option<String>,
    pub time: Option<String>,
    pub event: Option<String>,
    pub event_id: Option<String>,
    pub source_zone: Option<String>,
    pub time_format: Option<String>,
    /// Whether such files have been seen with the day first, and with the month first.
    pub orders: [bool; 2],
    /// Whether they have been seen with a decimal point, and with a decimal comma.
    pub marks: [bool; 2],
}

fn hash(name: &str) -> u16 {
    let top = name.split('.').next().unwrap_or(name);
    xxh3_64(simplified(top).as_bytes()) as u16
}

impl Kind {
    pub fn names_of(names: &[String]) -> Vec<u16> {
        let mut hashes: Vec<u16> = names.iter().map(|name| hash(name)).collect();
        hashes.sort_unstable();
        hashes.dedup();
        hashes.truncate(MOST_NAMES);
        hashes
    }

    pub fn had(&self, name: &str) -> bool {
        self.names.binary_search(&hash(name)).is_ok()
    }

    /// The order of day and month, if all such files agreed.
    pub fn order(&self) -> Option<DateOrder> {
        match self.orders {
            [true, false] => Some(DateOrder::DayFirst),
            [false, true] => Some(DateOrder::MonthFirst),
            _ => None,
        }
    }

    /// The decimal mark, if all such files agreed.
    pub fn mark(&self) -> Option<DecimalMark> {
        match self.marks {
            [true, false] => Some(DecimalMark::Point),
            [false, true] => Some(DecimalMark::Comma),
            _ => None,
        }
    }

    /// The share, in percent, of the larger set of names that both have, if it makes them one kind.
    fn likeness(&self, names: &[u16]) -> Option<usize> {
        let shared = names
            .iter()
            .filter(|name| self.names.binary_search(name).is_ok());
        let shared = shared.count();
        let percent = shared * 100 / names.len().max(self.names.len()).max(1);
        // Columns are added over time, and JSON leaves out the fields that no record has.
        let is_subset = shared == names.len().min(self.names.len());
        (percent >= if is_subset { 50 } else { 80 }).then_some(percent)
    }
}

impl Kinds {
    pub fn recall(&self, names: &[u16]) -> Option<&Kind> {
        let alike = (self.0.iter()).filter_map(|kind| Some((kind.likeness(names)?, kind)));
        alike
            .max_by_key(|(likeness, _)| *likeness)
            .map(|(_, kind)| kind)
    }

    pub fn presets(&self) -> impl Iterator<Item = &'static Preset> {
        (self.0.iter()).filter_map(|kind| Preset::named(kind.preset.as_ref()?))
    }

    pub fn remember(&mut self, kind: Kind) {
        self.0.retain(|known| known.names != kind.names);
        self.0.drain(..self.0.len().saturating_sub(MOST_KINDS - 1));
        self.0.push(kind);
    }

    /// Notes the order of a kind's dates. One that was `given` overrules what was seen before.
    pub fn note_order(&mut self, names: &[u16], order: DateOrder, given: bool) {
        for kind in self.0.iter_mut().filter(|kind| kind.names == names) {
            kind.orders = if given { [false; 2] } else { kind.orders };
            kind.orders[order as usize] = true;
        }
    }
}
