//! Keeps a query from combining keys in which the same offset stands for different users.

use std::sync::Arc;

use crate::bitmap::entry::Entry;
use crate::{Error, PerUser, Result};

/// Whose data the inputs of a plan hold.
#[derive(Default)]
pub struct InputUsers {
    /// What the result holds.
    pub per_user: Option<PerUser>,
    /// Whether the first input that is not empty is a set of mapped ids.
    first_is_mapped: Option<bool>,
    /// The first input that differs from it in that.
    odd_one: Option<Arc<Entry>>,
}

impl InputUsers {
    #[inline]
    pub fn add(&mut self, entry: &Arc<Entry>) {
        if entry.per_user != self.per_user {
            self.per_user = PerUser::of_combination(self.per_user, entry.per_user);
        }
        // An empty key holds nobody who could be mistaken for someone else.
        let is_mapped = entry.is_mapped();
        if entry.count() > 0 && *self.first_is_mapped.get_or_insert(is_mapped) != is_mapped {
            self.odd_one.get_or_insert_with(|| entry.clone());
        }
    }

    #[inline]
    pub fn check(&self, leaves: &[Arc<Entry>]) -> Result<()> {
        (self.odd_one.as_ref()).map_or(Ok(()), |odd_one| Err(refusal(odd_one, leaves)))
    }
}

#[cold]
fn refusal(odd_one: &Arc<Entry>, leaves: &[Arc<Entry>]) -> Error {
    // Inputs that were pooled have left no name behind.
    let named = || {
        leaves
            .iter()
            .filter(|it| it.count() > 0 && !it.key.name().is_empty())
    };
    let find = |is_mapped| {
        named()
            .chain([odd_one])
            .find(|it| it.is_mapped() == is_mapped)
    };
    let name =
        |found: Option<&Arc<Entry>>| found.map_or("an input".into(), |it| it.key.to_string());
    let (mapped, other) = (name(find(true)), name(find(false)));
    Error::invalid(match find(false).and_then(|other| other.per_user) {
        Some(held) => format!("{other} holds {held} and {mapped} mapped ids, which do not mix"),
        None => format!(
            "{other} holds raw offsets and {mapped} mapped ids, so one offset would stand for two \
             users; if its offsets came from the dictionary, declare {other} as a key of ids"
        ),
    })
}
