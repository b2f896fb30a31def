//! Finds the column behind a name: in the file, in its folders, or inside another column.

use super::guess::{self, named};
use super::{InputColumn, Origin, Schema};
use crate::import::fault::{Failure, Setting};

/// The columns of a layout, as it is being chosen.
pub struct Columns<'a> {
    pub schema: &'a Schema,
    pub folders: &'a [(String, String)],
    pub sources: Vec<InputColumn>,
}

impl Columns<'_> {
    /// Whether the file or its folders are known to have such a column.
    pub fn lists(&self, name: &str) -> bool {
        !named(&self.schema.names, name).is_empty() || self.folder(name).is_some()
    }

    /// The two columns of a name such as `Date+Time`, unless one column has that name.
    pub fn two_parts<'n>(&self, name: &'n str) -> Option<(&'n str, &'n str)> {
        let mut splits = name
            .match_indices('+')
            .map(|(at, _)| (&name[..at], &name[at + 1..]));
        let found = splits.find(|(first, second)| self.lists(first) && self.lists(second));
        found.filter(|_| !self.schema.names.iter().any(|it| it == name))
    }

    /// A name as the file spells it.
    pub fn header<'n>(&'n self, name: &'n str) -> &'n str {
        named(&self.schema.names, name)
            .first()
            .map_or(name, |&at| &self.schema.names[at])
    }

    fn folder(&self, name: &str) -> Option<&(String, String)> {
        let names: Vec<String> = self.folders.iter().map(|(name, _)| name.clone()).collect();
        named(&names, name)
            .first()
            .map(|&index| &self.folders[index])
    }

    pub fn add(&mut self, name: &str, origin: Origin, is_listed: bool) -> usize {
        let is_same = |source: &InputColumn| {
            source.origin == origin && source.name.eq_ignore_ascii_case(name)
        };
        self.sources.iter().position(is_same).unwrap_or_else(|| {
            let name = name.to_owned();
            self.sources.push(InputColumn {
                name,
                origin,
                is_listed,
            });
            self.sources.len() - 1
        })
    }

    /// The column of this name, if there is one or may be one in later rows.
    pub fn find(&mut self, name: &str, setting: Setting) -> Result<Option<usize>, Failure> {
        let names = &self.schema.names;
        match named(names, name)[..] {
            [] => {}
            [at] => return Ok(Some(self.add(&names[at], Origin::Read(Some(at)), true))),
            ref found => {
                let found = found.iter().map(|&at| &names[at]);
                return Err(guess::several(&format!("named {name:?}"), found, setting));
            }
        }
        if let Some((name, value)) = self.folder(name).cloned() {
            return Ok(Some(self.add(&name, Origin::Folder(value), true)));
        }
        let is_open = self
            .schema
            .open
            .iter()
            .any(|prefix| name.starts_with(prefix));
        for (dot, _) in name.match_indices('.') {
            // Where the reader can look inside a field itself, it is left to do so.
            if let ([at], false) = (&named(names, &name[..dot])[..], is_open) {
                let objects = self.add(&names[*at], Origin::Read(Some(*at)), true);
                let inside = Origin::Inside(objects, name[dot + 1..].to_owned());
                return Ok(Some(self.add(name, inside, false)));
            }
        }
        Ok(is_open.then(|| self.add(name, Origin::Read(None), false)))
    }

    /// In each row, the first of these columns that has a value.
    pub fn first_of(
        &mut self,
        names: &[impl AsRef<str>],
        setting: Setting,
    ) -> Result<Option<usize>, Failure> {
        let mut found = Vec::new();
        for name in names {
            found.extend(self.find(name.as_ref(), setting)?);
        }
        found.dedup();
        Ok((!found.is_empty()).then(|| self.either(found)))
    }

    /// The same for one or more columns that have been found.
    pub fn either(&mut self, found: Vec<usize>) -> usize {
        if let [only] = found[..] {
            return only;
        }
        let listed = found
            .iter()
            .map(|&column| &self.sources[column])
            .filter(|it| it.is_listed);
        let listed: Vec<&str> = listed.map(|source| source.name.as_str()).collect();
        let (name, is_listed) = match listed.is_empty() {
            true => (self.sources[found[0]].name.clone(), false),
            false => (listed.join(" or "), true),
        };
        self.add(&name, Origin::FirstOf(found), is_listed)
    }

    pub fn missing(&self, name: &str, setting: Setting) -> Failure {
        guess::missing(&format!("named {name:?}"), &self.schema.names, setting)
    }
}
