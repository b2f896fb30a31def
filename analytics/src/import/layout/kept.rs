//! The columns that are kept with each row: properties and sums.

use super::choose::Choice;
use super::{Origin, guess};
use crate::Setting;
use crate::import::fault::Failure;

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
                (Some(column), None) => kept.push(Kept {
                    name: name.clone(),
                    is_sum: *is_sum,
                    column,
                }),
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
            if !(has_role || is_taken || name.is_empty()) {
                others.push((name, scope, self.columns.add(path, origin, true)));
            }
        }
        others.sort_unstable();
        let by_name = others.chunk_by(|a, b| a.0 == b.0).map(|same| Kept {
            name: same[0].0.to_owned(),
            is_sum: false,
            column: self.columns.either(same.iter().map(|it| it.2).collect()),
        });
        by_name.collect()
    }
}
