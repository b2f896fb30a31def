//! Keeps a query from combining keys in which the same offset stands for different users.

use crate::bitmap::entry::Entry;
use crate::{Error, Key, PerUser, Result};

/// Whose data the inputs of a plan hold.
#[derive(Default)]
pub struct InputUsers {
    /// What the result holds.
    pub per_user: Option<PerUser>,
    /// The first input that is a set of mapped ids, and the first that holds anything else.
    mapped: Option<Key>,
    other: Option<(Key, Option<PerUser>)>,
}

impl InputUsers {
    #[inline]
    pub fn add(&mut self, entry: &Entry) {
        self.per_user = PerUser::of_combination(self.per_user, entry.per_user);
        // An empty key holds nobody who could be mistaken for someone else.
        if entry.count() == 0 {
            return;
        }
        if entry.uses_ids() {
            self.mapped.get_or_insert_with(|| entry.key.clone());
        } else {
            (self.other).get_or_insert_with(|| (entry.key.clone(), entry.per_user));
        }
    }

    #[inline]
    pub fn check(&self) -> Result<()> {
        let (Some(mapped), Some((other, per_user))) = (&self.mapped, &self.other) else {
            return Ok(());
        };
        Err(Error::invalid(match per_user {
            Some(held) => format!("{other} holds {held} and {mapped} mapped ids, which do not mix"),
            None => format!(
                "{other} holds raw offsets and {mapped} mapped ids, so one offset would stand for \
                 two users; if its offsets came from the dictionary, declare {other} as a key of ids"
            ),
        }))
    }
}
