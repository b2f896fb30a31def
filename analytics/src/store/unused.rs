//! An event's name can be a user's data, such as the path of their profile page.

use bitshelf::Transaction;

use super::History;
use crate::{Policy, Result};

impl History {
    /// Deletes the records of an event that has neither a user nor a policy left.
    pub fn clear_if_unused(&mut self, tx: &mut Transaction) -> Result<()> {
        let is_unused = self.days.is_empty() && self.record.policy == Policy::default();
        if is_unused && tx.min(self.archived_users())?.is_none() {
            self.clear_archive(tx)?;
        }
        Ok(())
    }
}
