//! What each merged source has put into a key that has no rows: its *share*.
//!
//! With shares, merging again can take out what a source no longer has, and leave what others gave.
//! A bitmap that has shares also has one for what this database put there itself. Shares are declared
//! like any key of users, so forgetting and joining keep them in step.

use bitshelf::{Expr, Key, Transaction, View};

use super::keys;
use super::origins::Sources;
use crate::Result;

const OWN: &str = "own";

/// What the names of a source's shares start with.
pub fn prefix(source: impl std::fmt::Display) -> String {
    format!("merged:{source}:")
}

fn share(holder: impl std::fmt::Display, key: &Key) -> Key {
    let prefix = format!("{}{}:", prefix(holder), key.space().0);
    Key::in_space(keys::HIDDEN, [prefix.as_bytes(), key.name()].concat())
}

pub fn of_source(number: usize, key: &Key) -> Key {
    share(number, key)
}

pub fn own(key: &Key) -> Key {
    share(OWN, key)
}

/// Matches this database's own shares in the visible keys that match `glob`.
pub fn own_glob(glob: &str) -> String {
    format!("{}0:{glob}", prefix(OWN))
}

/// Every share that a key may have.
pub fn all(view: &View, key: &Key) -> Result<Vec<Key>> {
    let sources = Sources::numbers(view)?.map(|number| share(number, key));
    Ok(sources.chain([share(OWN, key)]).collect())
}

/// Whether a source has a share in the key.
pub fn is_shared(view: &View, key: &Key) -> Result<bool> {
    for number in Sources::numbers(view)? {
        if view.info(share(number, key))?.is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Notes that this database has put `users` into a bitmap itself, so that no source takes them out.
pub fn add_own(tx: &mut Transaction, key: &Key, users: Expr) -> Result<()> {
    keys::store_or_delete(tx, &own(key), users | own(key))
}

/// Deletes the shares in keys that are being deleted.
pub fn delete_of(tx: &mut Transaction, deleted: &[Key]) -> Result<()> {
    let sources = Sources::numbers(tx)?;
    for key in deleted.iter().filter(|_| !sources.is_empty()) {
        for number in sources.clone() {
            tx.delete(share(number, key))?;
        }
        tx.delete(share(OWN, key))?;
    }
    Ok(())
}
