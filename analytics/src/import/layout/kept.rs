//! The columns that are kept with each row: properties and sums.

use super::choose::Choice;
use super::{Origin, guess};
use crate::import::fault::Failure;
use crate::{Setting, currency};

/// A column to keep, before any file is seen.
pub struct Wanted {
    /// The name under which it is kept.
    pub name: String,
    /// Its name in the files.
    pub source: String,
    pub is_sum: bool,
    /// Whether a table may lack it, as when only an event's earlier imports named it.
    pub is_optional: bool,
}

/// A column that one file has for keeping.
pub struct Kept {
    pub name: String,
    pub is_sum: bool,
    pub column: usize,
    /// The sums whose currency it names.
    pub currency_of: Vec<String>,
}

impl Kept {
    fn new(name: &str, is_sum: bool, column: usize) -> Kept {
        Kept {
            name: name.to_owned(),
            is_sum,
            column,
            currency_of: Vec::new(),
        }
    }
}

impl Choice<'_> {
    pub fn wanted(&mut self, wanted: &[Wanted]) -> Result<Vec<Kept>, Failure> {
        let mut kept = Vec::new();
        for Wanted {
            name,
            source,
            is_sum,
            is_optional,
        } in wanted
        {
            let setting = if *is_sum {
                Setting::Sum
            } else {
                Setting::Property
            };
            let column = match is_optional {
                true => self.scoped(source, setting)?,
                false => Some(self.property(source, setting)?),
            };
            // A column that files have had under several names is read from the first that has a value.
            let same = kept
                .iter_mut()
                .find(|it: &&mut Kept| it.name == *name && it.is_sum == *is_sum);
            match (column, same) {
                (Some(column), Some(same)) => {
                    same.column = self.columns.either(vec![same.column, column])
                }
                (Some(column), None) => kept.push(Kept::new(name, *is_sum, column)),
                (None, _) => {}
            }
        }
        Ok(kept)
    }

    /// Every column that is neither wanted nor among the first `roles` of the layout. A vendor's
    /// properties are named without their scope, as a caller would name them.
    pub fn all_others(&mut self, wanted: &[Wanted], roles: usize) -> Vec<Kept> {
        let (schema, folders) = (self.columns.schema, self.columns.folders);
        let listed = schema
            .names
            .iter()
            .enumerate()
            .filter(|(at, _)| !schema.unreadable.contains(at));
        let listed = listed.map(|(at, name)| (name, Origin::Read(Some(at))));
        let of_folders = folders
            .iter()
            .filter(|(name, _)| guess::named(&schema.names, name).is_empty());
        let of_folders = of_folders.map(|(name, value)| (name, Origin::Folder(value.clone())));
        let taken = Vec::from_iter(
            wanted
                .iter()
                .flat_map(|it| [it.name.clone(), it.source.clone()]),
        );

        let mut others = Vec::new();
        for (path, origin) in listed.chain(of_folders) {
            let (scope, name) = self.preset.without_scope(path);
            let has_role = self.columns.sources[..roles]
                .iter()
                .any(|it| it.name == *path);
            let is_taken = [path, name]
                .iter()
                .any(|it| !guess::named(&taken, it).is_empty());
            let is_own_object = self
                .preset
                .own_objects
                .contains(&path.split('.').next().unwrap_or_default());
            if !(has_role || is_own_object || is_taken || name.is_empty()) {
                others.push((name, scope, self.columns.add(path, origin, true)));
            }
        }
        others.sort_unstable();
        let by_name = others.chunk_by(|a, b| a.0 == b.0).map(|same| {
            let column = self.columns.either(same.iter().map(|it| it.2).collect());
            Kept::new(same[0].0, false, column)
        });
        by_name.collect()
    }

    /// Also keeps the column that names the currency of each sum, where there is one.
    pub fn add_currencies(&mut self, kept: &mut Vec<Kept>) -> Result<(), Failure> {
        let (schema, folders, preset) = (self.columns.schema, self.columns.folders, self.preset);
        let listed = schema
            .names
            .iter()
            .chain(folders.iter().map(|(name, _)| name));
        let listed = listed.map(|path| preset.without_scope(path).1);
        for at in Vec::from_iter((0..kept.len()).filter(|&at| kept[at].is_sum)) {
            let sum = kept[at].name.clone();
            let properties = kept.iter().filter(|it| !it.is_sum).map(|it| &*it.name);
            // Of two that fit equally well the last is taken, which is one that is kept already.
            let known =
                currency::column_of(&sum, listed.clone().map(|it| it as &str).chain(properties))
                    .map(str::to_owned);
            let Some(known) = known else { continue };
            match kept.iter_mut().find(|it| !it.is_sum && it.name == known) {
                Some(property) => property.currency_of.push(sum),
                None if let Some(column) = self.scoped(&known, Setting::Property)? => {
                    kept.push(Kept {
                        currency_of: vec![sum],
                        ..Kept::new(&known, false, column)
                    });
                }
                None => {}
            }
        }
        Ok(())
    }
}
