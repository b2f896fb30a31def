//! Finds the copies of keys that the source has deleted since an earlier run.

use bitshelf::{Key, KeyInfo};

use super::copier::Copier;
use super::source::kind_named;
use crate::Error;

const KEYS_AT_A_TIME: usize = 1000;

impl Copier<'_> {
    /// Asks the source about each untouched copy that came from its address and matches `glob`.
    pub fn find_leftovers(&mut self, glob: &[u8], prune: bool) -> Result<(), Error> {
        let identity = self.source.identity;
        let mut entries = self
            .db
            .snapshot()?
            .keys_matching(self.space, bitshelf::Glob::new(glob))
            .peekable();
        let mut deleted = Vec::new();
        while entries.peek().is_some() {
            let mut copies: Vec<(Key, KeyInfo)> =
                (entries.by_ref().take(KEYS_AT_A_TIME)).collect::<Result<_, _>>()?;
            copies.retain(|(_, info)| {
                (self.ledger.source_of(info)).is_some_and(|from| from.has_address_of(identity))
            });
            let names: Vec<_> = copies.iter().map(|(key, _)| key.name().to_vec()).collect();
            for ((key, info), kind) in copies.into_iter().zip(self.source.types(&names)?) {
                if kind_named(&kind).is_some() {
                } else if self.ledger.source_of(&info) == Some(identity) {
                    deleted.push((key, info.version));
                } else {
                    self.report.unconfirmed.push(key);
                }
            }
        }
        // A replica that has begun to sync anew meanwhile may have lacked keys that still exist.
        self.source.vet_again()?;
        let mut tx = self.db.begin()?;
        for (key, version) in deleted {
            if tx.info(&key)?.is_some_and(|info| info.version == version) {
                if prune {
                    tx.delete(&key)?;
                }
                self.report.deleted.push(key);
            }
        }
        Ok(tx.commit()?)
    }
}
