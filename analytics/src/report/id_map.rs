//! Users' ids as an application keeps them: a hash from each id to its offset.

use std::collections::HashMap;

use bitshelf::{Key, View};
use roaring::RoaringTreemap;

use super::Reports;
use super::selection::Selection;
use crate::error::excerpt;
use crate::{Error, Result, id};

#[derive(Clone)]
pub(super) struct IdMap(pub Key);

impl Reports<'_> {
    /// The id map that was given, unless the events take their ids from the database's dictionary.
    pub(super) fn id_map_for(&self, events: &[&Selection]) -> Result<Option<&IdMap>> {
        match &self.id_map {
            Some(map) if events.iter().any(|events| events.is_mapped()) => {
                Err(Error::Mismatch(format!(
                    "these events hold mapped ids, which the offsets in {} are not",
                    map.0
                )))
            }
            map => Ok(map.as_ref()),
        }
    }
}

impl IdMap {
    /// The offset of a user, if they have one.
    pub fn offset_of(&self, view: &View, user: &[u8]) -> Result<Option<u64>> {
        let value = self.open(view)?.get(user)?;
        value.map(|value| self.offset(user, &value)).transpose()
    }

    /// Calls `visit` with each of `offsets` and its id, in the hash's order. A hash cannot be asked by
    /// value, so this reads all of it once.
    pub fn for_each_id<E: From<Error>>(
        &self,
        view: &View,
        mut offsets: RoaringTreemap,
        mut visit: impl FnMut(u64, &[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let scanned = self.open(view)?.scan(0, usize::MAX, |user, value| {
            view.check_cancelled()?;
            let offset = self
                .offset(user, value)
                .map_err(|error| Stop(error.into()))?;
            match offsets.remove(offset) {
                true => visit(offset, user).map_err(Stop),
                false => Ok(()),
            }
        });
        scanned.map_err(|Stop(error)| error)?;
        match offsets.min() {
            None => Ok(()),
            Some(offset) => Err(E::from(Error::Mismatch(format!(
                "{} has no id for offset {offset}, so the list is incomplete",
                self.0
            )))),
        }
    }

    /// The id of each of a few `offsets`.
    pub fn ids_of(&self, view: &View, offsets: &[u64]) -> Result<Vec<Option<Vec<u8>>>> {
        let mut ids = HashMap::new();
        self.for_each_id(view, offsets.iter().collect(), |offset, id| {
            ids.insert(offset, id.to_vec());
            Ok::<_, Error>(())
        })?;
        Ok(offsets.iter().map(|offset| ids.remove(offset)).collect())
    }

    fn open(&self, view: &View) -> Result<bitshelf::HashView> {
        if view.info(&self.0)?.is_none() {
            let (name, nearest) = (self.0.to_string(), None);
            return Err(Error::UnknownKey { name, nearest });
        }
        Ok(view.hash(&self.0)?)
    }

    fn offset(&self, user: &[u8], value: &[u8]) -> Result<u64> {
        id::integer(value).ok_or_else(|| {
            Error::Mismatch(format!(
                "{} gives {:?} the value {:?}, which is not an offset",
                self.0,
                excerpt(user),
                excerpt(value)
            ))
        })
    }
}

/// A caller's error, which the engine's own can become.
struct Stop<E>(E);

impl<E: From<Error>> From<bitshelf::Error> for Stop<E> {
    fn from(error: bitshelf::Error) -> Self {
        Stop(Error::from(error).into())
    }
}
