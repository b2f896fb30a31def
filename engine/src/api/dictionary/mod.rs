//! The id dictionary: any id to a dense offset and back.
//!
//! It is a few ordinary keys in the engine's own space, so it is logged, cached, checked and backed
//! up like any other, and changes in the same commit as the bits that use it.
//!
//! | From | To | Through |
//! |---|---|---|
//! | An offset | Its id | `cells.rs`: a cell for each offset, packed by `block.rs` |
//! | A number below 2³² | Its offset | `levels.rs`: an index of the bits `number << 32 \| offset` |
//! | Any other id | Offsets that may be its own | A second index, of `hash << 32 \| offset` |
//! | An alias | Its user | `join.rs` |
//!
//! A hash only nominates offsets. The cell decides, so a collision cannot merge two users.
//! docs/format.md names the keys.

mod allot;
mod block;
pub(super) mod cell;
mod cells;
mod declare;
mod find;
mod forget;
mod id;
pub(super) mod index;
mod join;
mod levels;
mod members;
#[cfg(test)]
mod tests;
mod unite;
mod upgrade;

use std::ops::RangeInclusive;

use self::cells::Cells;
use self::find::Dictionary;
pub use self::forget::Forgotten;
use self::id::Id;
pub use self::id::plain_id;
pub use self::join::Joined;
use self::levels::Index;
use crate::bitmap::sorted;
use crate::runtime::DictionarySummary;
use crate::{Expr, Key, PerUser, Result, Space, View};

const MAX_ID_BYTES: u64 = 64 << 10;
/// The index has 32 bits for an offset.
const MAX_IDS: u64 = 1 << 32;
const UNKNOWN: u64 = u64::MAX;

const FORGOTTEN: &str = "forgotten";
const HEAP: &str = "heap";
const SEED: &str = "seed";

fn key(name: impl AsRef<[u8]>) -> Key {
    Key::in_space(Space::ENGINE, name)
}

/// The high half, in place, and the low half as an index.
fn split(pair: u64) -> (u64, usize) {
    (pair & !(MAX_IDS - 1), pair as u32 as usize)
}

/// Ids handled at a time, which bounds the memory of a large call.
const IDS_PER_STEP: usize = 1 << 20;

/// What the checks of a write need to know, or `None` if there is no dictionary.
pub(super) fn summary(view: &View) -> Result<Option<DictionarySummary>> {
    if view.entry(&key(SEED))?.is_none() {
        return Ok(None);
    }
    Ok(Some(DictionarySummary {
        allotted: cells::allotted(view)?,
        has_forgotten: view.entry(&key(FORGOTTEN))?.is_some(),
    }))
}

/// The offsets of these users and of their aliases, ascending, for each [`IdMode`](crate::IdMode).
pub(super) fn all_offsets_of(view: &View, ids: &[impl AsRef<[u8]>]) -> Result<[Vec<u64>; 2]> {
    let known = Vec::from_iter(view.offsets_of(ids)?.into_iter().flatten());
    let (users, mut mapped) = (sorted::distinct(&known), known.clone());
    if view.get_many(key(join::LINKED), &users)?.contains(&true) {
        let mut links = view.iter(key(join::LINKS))?;
        while let Some(links) = links.next_batch()? {
            let own = links
                .iter()
                .filter(|link| users.binary_search(&(*link & index::LOW)).is_ok());
            mapped.extend(own.map(|link| link >> 32));
        }
    }
    let direct = Vec::from_iter(ids.iter().filter_map(|id| id::direct_offset(id.as_ref())));
    Ok([mapped, direct].map(|offsets| sorted::distinct(&offsets).into_owned()))
}

/// The offsets that have been given out, without those of aliases and of forgotten ids.
pub(super) fn all_users(view: &View) -> Result<Expr> {
    const SPAN: u64 = 1 << 20;
    let allotted = view.allotted()?;
    if view.count(key(FORGOTTEN))? + view.count(key(join::LINKS))? == 0 {
        return Ok(Expr::range(..allotted));
    }
    let firsts = (0..allotted).step_by(SPAN as usize);
    let spans = Vec::from_iter(firsts.map(|first| first..=first + SPAN - 1));
    let dictionary = view.duplicate();
    let list_vacant = move |span: RangeInclusive<u64>, vacant: &mut Vec<u64>| {
        let links = span.start() << 32..=span.end() << 32 | index::LOW;
        let aliases = dictionary.iter_range(key(join::LINKS), links)?;
        let aliases = aliases.map(|link| Ok(link? >> 32));
        let both = aliases.chain(dictionary.iter_range(key(FORGOTTEN), span)?);
        vacant.extend_from_slice(&sorted::distinct(&both.collect::<Result<Vec<_>>>()?));
        Ok(())
    };
    let vacant = view.computed_offsets(Some(PerUser::MAPPED_BIT), &spans, list_vacant)?;
    Ok(Expr::range(..allotted) - vacant)
}

/// The first forgotten offset in `range` that is `wanted`.
pub(super) fn find_forgotten(
    view: &View,
    range: RangeInclusive<u64>,
    wanted: impl Fn(u64) -> bool,
) -> Result<Option<u64>> {
    let mut forgotten = view.iter_range(key(FORGOTTEN), range)?;
    let found = forgotten.find(|offset| offset.as_ref().map_or(true, |it| wanted(*it)));
    found.transpose()
}

/// The first of `offsets` whose id has been forgotten.
pub(super) fn first_forgotten(
    view: &View,
    offsets: impl Iterator<Item = u64>,
) -> Result<Option<u64>> {
    let offsets = Vec::from_iter(offsets);
    let are_forgotten = view.get_many(key(FORGOTTEN), &offsets)?;
    Ok((are_forgotten.iter().position(|it| *it)).map(|place| offsets[place]))
}

impl View {
    /// The offset of an id, if it has one. Asking never allots.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// db.transaction(|tx| tx.allot(&["a@example.org", "b@example.org"]))?;
    /// let view = db.snapshot()?;
    /// assert_eq!(view.offset_of("b@example.org")?, Some(1));
    /// assert_eq!(view.offsets_of(&["c@example.org"])?, [None]);
    /// assert_eq!(view.id_of(0)?.unwrap(), b"a@example.org");
    /// assert_eq!(view.id_count()?, 2);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn offset_of(&self, id: impl AsRef<[u8]>) -> Result<Option<u64>> {
        Ok(self.offsets_of(&[id])?[0])
    }

    /// [`offset_of`](Self::offset_of) for many ids, much faster.
    pub fn offsets_of(&self, ids: &[impl AsRef<[u8]>]) -> Result<Vec<Option<u64>>> {
        let dictionary = Dictionary::open(self)?;
        let mut offsets = Vec::with_capacity(ids.len());
        for ids in ids.chunks(IDS_PER_STEP) {
            let (found, _) = dictionary.find(self, &dictionary.read(self, ids)?)?;
            offsets.extend(
                found
                    .into_iter()
                    .map(|offset| (offset != UNKNOWN).then_some(offset)),
            );
        }
        Ok(offsets)
    }

    /// The id that has this offset, unless none was given it or it has been forgotten. See
    /// [`offset_of`](Self::offset_of).
    pub fn id_of(&self, offset: u64) -> Result<Option<Vec<u8>>> {
        Cells::open_for(self, 1, (offset, offset))?.id(offset)
    }

    /// [`id_of`](Self::id_of) for many offsets, much faster.
    pub fn ids_of(&self, offsets: &[u64]) -> Result<Vec<Option<Vec<u8>>>> {
        let (Some(first), Some(last)) = (offsets.iter().min(), offsets.iter().max()) else {
            return Ok(Vec::new());
        };
        let mut cells = Cells::open_for(self, offsets.len(), (*first, *last))?;
        let mut ids = vec![None; offsets.len()];
        for place in sorted::order(offsets, |offset| *offset) {
            ids[place] = cells.id(offsets[place])?;
        }
        Ok(ids)
    }

    /// How many offsets the dictionary has given out, which is also the next one it will give.
    pub fn allotted(&self) -> Result<u64> {
        cells::allotted(self)
    }

    /// How many ids the dictionary holds, aliases and forgotten ones aside. See [`offset_of`](Self::offset_of).
    pub fn id_count(&self) -> Result<u64> {
        Ok(Index::count_all(self)?.saturating_sub(self.count(key(join::LINKS))?))
    }
}
