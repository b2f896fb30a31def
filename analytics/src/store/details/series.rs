//! Families, series, and the names of their keys.

use std::fmt;

use bitshelf::{Expr, Key, KeyInfo, Transaction, Values, View};
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use crate::calendar::{Day, Period, Span};
use crate::store::{Settings, keys, record};
use crate::{Error, Result, id};

/// Each row is written to every family of its event.
const MOST_FAMILIES: usize = 256;
const PREFIX: &str = "detail:";
const SHARE: &str = "merged:";

/// A number that an event keeps for each user and day.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", from = "String")]
pub enum Measure {
    /// How often they did it.
    Count,
    /// The sum of this column, or of the amounts of this name.
    Sum(String),
}

impl From<Measure> for String {
    fn from(measure: Measure) -> String {
        match measure {
            Measure::Count => String::new(),
            Measure::Sum(column) => column,
        }
    }
}

/// The sum of a column. Without a column's name, it is the count.
impl From<String> for Measure {
    fn from(column: String) -> Measure {
        if column.is_empty() {
            Measure::Count
        } else {
            Measure::Sum(column)
        }
    }
}

/// One kind of an event's details.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Family {
    /// Without one, its keys are bitmaps of users.
    pub measure: Option<Measure>,
    /// The columns by whose values rows are kept apart. Without any, it holds all rows.
    pub property: Vec<String>,
}

impl Family {
    /// Each of `measures`, and users, for each of `properties` and for all rows. The users of all
    /// rows are the event's own days, and no family.
    pub fn all_of(properties: &[Vec<String>], measures: &[Measure]) -> Vec<Family> {
        let mut families = Vec::new();
        for property in [Vec::new()].iter().chain(properties) {
            for measure in [None].into_iter().chain(measures.iter().cloned().map(Some)) {
                let family = Family {
                    measure,
                    property: property.clone(),
                };
                if family != Family::default() && !families.contains(&family) {
                    families.push(family);
                }
            }
        }
        families
    }

    /// Refuses more families than one event may have.
    pub fn check_number(families: usize) -> Result<()> {
        let what = "an event's number of properties times its number of counts and sums";
        crate::error::check_limit(what, families, MOST_FAMILIES)
    }

    /// The columns of a property that is written `country` or `country+platform`, sorted.
    pub fn columns_of(property: &str) -> Result<Vec<String>> {
        let columns = property.split('+').map(Family::column);
        let mut columns = columns.collect::<Result<Vec<_>>>()?;
        columns.sort_unstable();
        columns.dedup();
        Ok(columns)
    }

    /// The name of a property's column or of an amount, checked and trimmed.
    pub fn column(name: &str) -> Result<String> {
        let checked = id::name(id::trim(name.as_bytes())).map(str::to_owned);
        checked.map_err(|reason| Error::Invalid(format!("the column name {name:?} {reason}")))
    }
}

/// The rows of an event that have one value in each column of a family's property. An empty value
/// stands for none.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Series {
    /// A JSON array of the event, the measure, the columns and the values, so that no name can pose
    /// as another, and those of a family sort together.
    name: String,
    pub is_measure: bool,
}

/// Which days a key of a series holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Part {
    Day(Day),
    RollUp(Span),
    /// The dropped days of the week or month that starts on this day.
    Archived(Period, Day),
    /// The dropped days that have no week or month totals.
    Merged,
    /// What the source of this number has added to a day, in merges.
    Share(usize, Day),
}

/// Which rows a key holds, if they are not also in another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Held {
    Day(Day),
    /// Those of a week are also in a month.
    Archive {
        is_week: bool,
    },
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Part::Day(day) => write!(f, "{day}"),
            Part::RollUp(span) => write!(f, "rollup:{}:{}", span.first, span.last),
            Part::Archived(period, start) => write!(f, "dropped:{}:{start}", period.noun()),
            Part::Merged => write!(f, "dropped:all"),
            Part::Share(origin, day) => write!(f, "{SHARE}{origin}:{day}"),
        }
    }
}

/// What the names of a family's series start with.
fn family_name(event: &str, family: &Family) -> String {
    let name = serde_json::json!([event, family.measure, family.property]).to_string();
    format!("{},", &name[..name.len() - 1])
}

impl Series {
    pub fn new(event: &str, family: &Family, values: &[impl AsRef<str>]) -> Series {
        let values: serde_json::Value = values.iter().map(AsRef::as_ref).collect();
        Series {
            name: format!("{}{values}]", family_name(event, family)),
            is_measure: family.measure.is_some(),
        }
    }

    /// The series of a family that have keys.
    pub fn all(view: &View, event: &str, family: &Family) -> Result<Vec<Series>> {
        let values = Series::values(view, event, family)?.into_iter();
        Ok(values
            .map(|values| Series::new(event, family, &values))
            .collect())
    }

    /// The values of those series. They are listed nowhere else, so that a value is gone from the
    /// database once its users have been forgotten.
    pub fn values(view: &View, event: &str, family: &Family) -> Result<Vec<Vec<String>>> {
        let prefix = format!("{PREFIX}{}", family_name(event, family));
        let mut keys = view.keys(keys::HIDDEN, keys::escaped(&prefix) + "*");
        let mut all = Vec::new();
        while let Some((key, _)) = keys.next().transpose()? {
            let name = key.name();
            // No part has a bracket in it.
            let end = name
                .iter()
                .rposition(|byte| *byte == b']')
                .unwrap_or(0)
                .max(prefix.len());
            let values = serde_json::from_slice(&name[prefix.len()..end]);
            all.push(values.map_err(|problem| record::unreadable(&key, problem))?);
            keys = keys.after([&name[..end], b"];"].concat());
        }
        Ok(all)
    }

    pub fn key(&self, part: Part) -> Key {
        keys::hidden(PREFIX, format_args!("{}:{part}", self.name))
    }

    /// Its keys whose parts start with `start`, in order.
    pub fn keys(&self, view: &View, start: &str) -> Result<Vec<(Key, KeyInfo)>> {
        let glob = keys::escaped(&format!("{PREFIX}{}:{start}", self.name)) + "*";
        Ok(view.keys(keys::HIDDEN, glob).collect::<Result<_, _>>()?)
    }

    /// Whether a key is one of some series.
    pub fn owns(key: &Key) -> bool {
        key.space() == keys::HIDDEN && key.name().starts_with(PREFIX.as_bytes())
    }

    /// Its keys of days and of the archive.
    pub fn held(&self, view: &View) -> Result<Vec<(Key, Held)>> {
        let read = |key: &Key| {
            let part = self.part_of(key)?;
            Some(match part.strip_prefix("dropped:") {
                Some(period) => Held::Archive {
                    is_week: period.starts_with("week"),
                },
                None => Held::Day(part.parse::<Date>().ok()?.into()),
            })
        };
        let keys = self.keys(view, "")?.into_iter();
        Ok(keys
            .filter_map(|(key, _)| read(&key).map(|held| (key, held)))
            .collect())
    }

    /// The shares that merged sources have in it, each as the source's number and the day.
    pub fn shares(&self, view: &View) -> Result<Vec<(usize, Day)>> {
        let read = |(key, _): (Key, _)| {
            let (origin, day) = self.part_of(&key)?.strip_prefix(SHARE)?.split_once(':')?;
            Some((origin.parse().ok()?, day.parse::<Date>().ok()?.into()))
        };
        Ok(self
            .keys(view, SHARE)?
            .into_iter()
            .filter_map(read)
            .collect())
    }

    fn part_of<'a>(&self, key: &'a Key) -> Option<&'a str> {
        str::from_utf8(&key.name()[PREFIX.len() + self.name.len() + 1..]).ok()
    }

    /// Adds rows to the key of a series. One of users takes only their offsets.
    pub fn add(
        tx: &mut Transaction,
        settings: &Settings,
        (key, is_measure): (&Key, bool),
        rows: &[(u64, i64)],
    ) -> Result<()> {
        if is_measure {
            tx.create_values(key)?;
            settings.declare(tx, key)?;
            tx.add_values(key, rows).map_err(too_large)?;
        } else {
            settings.declare(tx, key)?;
            let offsets: Vec<u64> = rows.iter().map(|(offset, _)| *offset).collect();
            tx.set_many(key, &offsets)?;
        }
        Ok(())
    }

    /// Replaces `into` with the rows of all `sources`.
    pub fn store(&self, tx: &mut Transaction, into: &Key, sources: Vec<Key>) -> Result<()> {
        match self.is_measure {
            true => tx
                .store_values(into, Values::keys(sources))
                .map_err(too_large)?,
            false => tx.store(into, keys::union(sources))?,
        };
        Ok(())
    }

    /// The users who have rows in any of `sources`.
    pub fn users(&self, sources: Vec<Key>) -> Expr {
        match self.is_measure {
            true => Values::keys(sources).within(..),
            false => keys::union(sources),
        }
    }
}

/// The engine's message would name an offset and a hidden key.
fn too_large(error: bitshelf::Error) -> Error {
    match error {
        bitshelf::Error::Invalid { .. } => total_too_large(),
        other => other.into(),
    }
}

pub(crate) fn total_too_large() -> Error {
    Error::TooLarge {
        what: "one user's total, without its decimal point,",
        limit: i64::MAX as u64,
    }
}

/// The keys of an event that hold sums of `column`.
pub(super) fn keys_of_sums(view: &View, event: &str, column: &str) -> bitshelf::Keys {
    let name = serde_json::json!([event, column]).to_string();
    let prefix = format!("{PREFIX}{},", &name[..name.len() - 1]);
    view.keys(keys::HIDDEN, keys::escaped(&prefix) + "*")
}
