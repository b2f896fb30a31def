//! Tells apart two histories that have come of one set of files.
//!
//! A database whose files are copied, or put back from a snapshot, keeps its id and goes through the
//! same versions again. But a new handle has to write to it. So each handle begins an epoch with its
//! first change, by adding the version before that change and a random number to a list.

use crate::apply::Op;
use crate::{Error, Key, Result, Space, Transaction, View};

const EPOCH_BYTES: usize = 12;

pub struct Epoch {
    /// The version that it has built on.
    pub after_version: u64,
    pub number: u32,
}

fn key() -> Key {
    Key::in_space(Space::ENGINE, "epochs")
}

pub fn count(view: &View) -> Result<u64> {
    Ok((view.entry(&key())?).map_or(0, |list| list.byte_len / EPOCH_BYTES as u64))
}

pub fn at(view: &View, index: u64) -> Result<Option<Epoch>> {
    let Some(list) = view
        .entry(&key())?
        .filter(|list| index < list.byte_len / EPOCH_BYTES as u64)
    else {
        return Ok(None);
    };
    let mut bytes = [0; size_of::<u128>()];
    let start = index * EPOCH_BYTES as u64;
    list.read_bytes(&view.state.settled, start, &mut bytes[..EPOCH_BYTES])?;
    let both = u128::from_le_bytes(bytes);
    Ok(Some(Epoch {
        after_version: both as u64,
        number: (both >> 64) as u32,
    }))
}

#[cold]
pub fn begin(tx: &mut Transaction<'_>, number: u32, after_version: u64) -> Result<()> {
    let readable = count(tx).and_then(|count| at(tx, count.wrapping_sub(1)).map(|_| count));
    let count = match readable {
        // Damage to the list must not keep sound keys from being written.
        Err(Error::Damaged { .. }) => return Ok(()),
        count => count?,
    };
    let both = u128::from(number) << 64 | u128::from(after_version);
    let bytes = &both.to_le_bytes()[..EPOCH_BYTES];
    tx.run_unversioned(&key(), Op::AddEpoch(count * EPOCH_BYTES as u64, bytes))
}
