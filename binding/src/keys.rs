//! The writes for which analytics has more to do than the engine, since a key may be an event's day.

use std::time::SystemTime;

use bitshelf::{Forgotten, Key, Transaction};

use crate::Result;

/// Deletes keys, and returns how many existed.
pub fn delete(tx: &mut Transaction, keys: &[Key]) -> Result<u64> {
    #[cfg(feature = "analytics")]
    return bitshelf_analytics::delete_keys(tx, keys);
    #[cfg(not(feature = "analytics"))]
    (keys.iter()).try_fold(0, |count, key| Ok(count + u64::from(tx.delete(key)?)))
}

/// Sets a key's expiry, and returns whether it exists.
pub fn expire_at(tx: &mut Transaction, key: &Key, time: Option<SystemTime>) -> Result<bool> {
    let exists = tx.expire_at(key, time)?;
    #[cfg(feature = "analytics")]
    bitshelf_analytics::note_expiry(tx, key)?;
    Ok(exists)
}

/// Erases users. Only analytics keeps a trace of them.
#[cfg_attr(not(feature = "analytics"), expect(unused_variables))]
pub fn forget(tx: &mut Transaction, ids: &[&[u8]], without_trace: bool) -> Result<Forgotten> {
    #[cfg(feature = "analytics")]
    return match without_trace {
        true => bitshelf_analytics::forget_without_trace(tx, ids),
        false => bitshelf_analytics::forget(tx, ids),
    };
    #[cfg(not(feature = "analytics"))]
    Ok(tx.forget_many(ids)?)
}
