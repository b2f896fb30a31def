//! Options by name. Each is taken once, and one that is left over is an error.

use std::fmt::Display;
use std::str::FromStr;

#[cfg(feature = "analytics")]
use bitshelf_analytics::options::{Dialect, Flag, Options, ValueKind};
use serde_json::{Map, Value};

use crate::{Error, Result};

/// A JSON object of options. `null` is the same as leaving one out. A name may end in `_`, since
/// Python reserves `from` and `return`.
pub struct Keywords {
    given: Map<String, Value>,
    /// The names that were asked for, to list beside one that is unknown.
    known: Vec<String>,
}

impl Keywords {
    /// Reads `json` with `read`, which must take all that it holds. An empty text has no options.
    pub fn read<T>(json: &str, read: impl FnOnce(&mut Keywords) -> Result<T>) -> Result<T> {
        let all: Map<String, Value> = match json {
            "" => Map::new(),
            _ => serde_json::from_str(json).map_err(|error| {
                Error::Invalid(format!("the options are not a JSON object: {error}"))
            })?,
        };
        let given = all.into_iter().filter(|(_, value)| !value.is_null());
        let plain = |(name, value): (String, Value)| (name.trim_end_matches('_').into(), value);
        let mut keywords = Keywords {
            given: given.map(plain).collect(),
            known: Vec::new(),
        };
        let value = read(&mut keywords)?;
        match keywords.given.keys().next() {
            None => Ok(value),
            Some(name) => Err(Error::Invalid(format!(
                "{name:?} is not an option here; there are {}",
                keywords.known.join(", ")
            ))),
        }
    }

    /// Reads `json` as the options of one command.
    #[cfg(feature = "analytics")]
    pub fn read_as<T>(json: &str, options: &Options<T>, dialect: Dialect) -> Result<T> {
        Keywords::read(json, |keywords| keywords.options(options, dialect))
    }

    /// Takes the keywords of a command whose options the library defines.
    #[cfg(feature = "analytics")]
    pub fn options<T>(&mut self, options: &Options<T>, dialect: Dialect) -> Result<T> {
        options.read(dialect, |flag: &Flag| {
            let name = &Dialect::Json.keyword(flag.name);
            match flag.kind {
                ValueKind::Switch => Ok(Vec::from_iter(self.flag(name)?.then(String::new))),
                ValueKind::YesOrNo => Ok(Vec::from_iter(
                    self.yes_or_no(name)?.map(|it| it.to_string()),
                )),
                ValueKind::Pair => self.pairs(name),
                _ if flag.is_repeated => self.many(name),
                _ => self.one(name).map(Vec::from_iter),
            }
        })
    }

    fn take(&mut self, name: &str) -> Option<Value> {
        self.known.push(name.into());
        self.given.remove(name)
    }

    pub(crate) fn flag(&mut self, name: &str) -> Result<bool> {
        Ok(self.yes_or_no(name)?.unwrap_or(false))
    }

    pub(crate) fn yes_or_no(&mut self, name: &str) -> Result<Option<bool>> {
        let read = |value: Value| {
            value
                .as_bool()
                .ok_or_else(|| wrong(name, &value, "it is true or false"))
        };
        self.take(name).map(read).transpose()
    }

    /// A string or a number, read as the command line would read its text.
    pub(crate) fn one<T: FromStr<Err: Display>>(&mut self, name: &str) -> Result<Option<T>> {
        self.one_with(name, T::from_str)
    }

    pub(crate) fn one_with<T, E: Display>(
        &mut self,
        name: &str,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Result<Option<T>> {
        let value = self.take(name);
        value.map(|value| parsed(name, &value, parse)).transpose()
    }

    pub(crate) fn required<T: FromStr<Err: Display>>(&mut self, name: &str) -> Result<T> {
        self.one(name)?.ok_or_else(|| missing(name))
    }

    /// One of some words, in any letter case.
    pub(crate) fn choice<T: Copy>(
        &mut self,
        name: &str,
        choices: &[(&str, T)],
    ) -> Result<Option<T>> {
        self.one_with(name, |text| {
            let found = choices.iter().find(|it| it.0.eq_ignore_ascii_case(text));
            let words = || Vec::from_iter(choices.iter().map(|it| it.0)).join(", ");
            found
                .map(|it| it.1)
                .ok_or_else(|| format!("it is one of {}", words()))
        })
    }

    /// A flag that may be repeated: a list, or just one.
    pub(crate) fn many<T: FromStr<Err: Display>>(&mut self, name: &str) -> Result<Vec<T>> {
        let values = match self.take(name) {
            Some(Value::Array(values)) => values,
            one => Vec::from_iter(one),
        };
        let each = values.iter().map(|value| parsed(name, value, T::from_str));
        each.collect()
    }

    /// A flag of the form `NAME=VALUE`, as an object: each name and then its value. A `null` is left out.
    fn pairs(&mut self, name: &str) -> Result<Vec<String>> {
        let pairs = match self.take(name) {
            None => Map::new(),
            Some(Value::Object(pairs)) => pairs,
            Some(other) => return Err(wrong(name, &other, "it maps names to values")),
        };
        let mut texts = Vec::new();
        for (key, value) in pairs.into_iter().filter(|(_, value)| !value.is_null()) {
            let text = match value {
                Value::Bool(flag) => flag.to_string(),
                _ => parsed(name, &value, String::from_str)?,
            };
            texts.extend([key, text]);
        }
        Ok(texts)
    }
}

fn parsed<T, E: Display>(
    name: &str,
    value: &Value,
    parse: impl Fn(&str) -> Result<T, E>,
) -> Result<T> {
    let outcome = match value {
        Value::String(text) => parse(text),
        Value::Number(number) => parse(&number.to_string()),
        _ => return Err(wrong(name, value, "it is a text or a number")),
    };
    outcome.map_err(|why| wrong(name, value, why))
}

fn wrong(name: &str, value: &Value, why: impl Display) -> Error {
    Error::Invalid(format!("{name} cannot be {value}: {why}"))
}

fn missing(name: &str) -> Error {
    Error::Invalid(format!("the option {name:?} is missing"))
}
