//! The id dictionary: any id to a dense offset and back.
//!
//! It is a few ordinary keys in the engine's own space, so it is logged, cached, checked and backed
//! up like any other, and changes in the same commit as the bits that use it.
//!
//! | Key | Holds |
//! |---|---|
//! | `cells` | 17 bytes for each offset: the id, or where in the heap it is |
//! | `forgotten` | Offsets whose ids were forgotten, as of the last time a declaration needed them |
//! | `heap` | The bytes of ids too long for a cell |
//! | `index` | The bit `hash << 32 \| offset` for each id |
//! | `linked` | The offsets that have aliases |
//! | `links` | The bit `alias << 32 \| user` for each id that was joined to another |
//! | `seed` | The hash's random seed |
//!
//! The index only nominates offsets. The cell decides, so a collision cannot merge two users.

mod allot;
pub(super) mod cell;
mod cells;
mod declare;
mod forget;
pub(super) mod index;
mod join;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use self::cells::Cells;
pub use self::forget::Forgotten;
use self::index::with_prefixes;
pub use self::join::Joined;
use crate::base::threads;
use crate::bitmap::sorted;
use crate::{Key, Result, Space, View};

const MAX_ID_BYTES: u64 = 64 << 10;
/// The index has 32 bits for an offset.
const MAX_IDS: u64 = 1 << 32;
const UNKNOWN: u64 = u64::MAX;

const CELLS: &str = "cells";
const FORGOTTEN: &str = "forgotten";
const HEAP: &str = "heap";
const INDEX: &str = "index";
const SEED: &str = "seed";

fn key(name: &str) -> Key {
    Key::in_space(Space::ENGINE, name)
}

/// The dictionary of one view.
struct Dictionary<'a> {
    view: &'a View,
    seed: u64,
}

impl<'a> Dictionary<'a> {
    fn open(view: &'a View) -> Result<Self> {
        let mut seed = [0; 8];
        view.read_bytes(key(SEED), 0, &mut seed)?;
        let seed = u64::from_le_bytes(seed);
        Ok(Self { view, seed })
    }

    /// The id's index bit, were its offset 0.
    fn hash(&self, id: &[u8]) -> u64 {
        xxh3_64_with_seed(id, self.seed) & !(MAX_IDS - 1)
    }

    /// Each id's hash plus its place among `ids`, ascending. In that order, and the next step in the
    /// order of offsets, a dictionary larger than the cache is read once for the whole batch.
    fn hashes(&self, ids: &[&[u8]]) -> Vec<u64> {
        let hashes = ids.iter().zip(0..).map(|(id, place)| self.hash(id) | place);
        let mut hashes: Vec<_> = hashes.collect();
        sorted::sort(&mut hashes);
        hashes
    }

    /// Each id's offset, which for an alias is that of its user, or [`UNKNOWN`].
    fn find(&self, ids: &[&[u8]], hashes: &[u64]) -> Result<Vec<u64>> {
        let mut candidates = in_parts(self.view, hashes, |hashes| self.candidates(hashes))?;
        sorted::sort(&mut candidates);
        let confirmed = in_parts(self.view, &candidates, |candidates| {
            let (mut cells, mut confirmed) = (Cells::open(self.view)?, Vec::new());
            for candidate in candidates {
                if cells.holds(candidate >> 32, ids[split(*candidate).1])? {
                    confirmed.push(*candidate);
                }
            }
            Ok(confirmed)
        })?;
        let mut offsets = vec![UNKNOWN; ids.len()];
        for found in confirmed {
            offsets[split(found).1] = found >> 32;
        }
        join::follow_links(self.view, &mut offsets)?;
        Ok(offsets)
    }

    /// Each offset that the index has for one of `hashes`, above the place of that id.
    fn candidates(&self, mut hashes: &[u64]) -> Result<Vec<u64>> {
        let mut prefixes: Vec<_> = hashes.iter().map(|hashed| split(*hashed).0).collect();
        prefixes.dedup();
        let mut candidates = Vec::new();
        for bit in with_prefixes(self.view, &key(INDEX), &prefixes)? {
            hashes = sorted::skip_below(hashes, split(bit).0);
            let same_hash = hashes
                .iter()
                .map(|hashed| split(*hashed))
                .take_while(|(hash, _)| *hash == split(bit).0);
            candidates.extend(same_hash.map(|(_, place)| bit << 32 | place as u64));
        }
        Ok(candidates)
    }
}

/// Runs `work` on stretches of `items`, on several threads if that pays, and joins the results.
fn in_parts<T: Sync, R: Send>(
    view: &View,
    items: &[T],
    work: impl Fn(&[T]) -> Result<Vec<R>> + Sync,
) -> Result<Vec<R>> {
    const NANOS_PER_ID: u64 = 50;
    const PARTS_PER_THREAD: usize = 8;
    let threads = threads::useful(view.threads, items.len() as u64 * NANOS_PER_ID);
    if threads == 1 {
        return work(items);
    }
    let parts: Vec<_> = items
        .chunks(items.len().div_ceil(threads * PARTS_PER_THREAD))
        .collect();
    let results = threads::map(&parts, threads, |part| work(part))?;
    let mut joined = Vec::with_capacity(results.iter().map(Vec::len).sum());
    results.into_iter().for_each(|part| joined.extend(part));
    Ok(joined)
}

fn as_bytes(ids: &[impl AsRef<[u8]>]) -> Vec<&[u8]> {
    ids.iter().map(AsRef::as_ref).collect()
}

/// The high half, in place, and the low half as an index.
fn split(pair: u64) -> (u64, usize) {
    (pair & !(MAX_IDS - 1), pair as u32 as usize)
}

/// Ids handled at a time, which bounds the memory of a large call.
const IDS_PER_STEP: usize = 1 << 20;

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
            let ids = as_bytes(ids);
            let found = dictionary.find(&ids, &dictionary.hashes(&ids))?;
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
        Cells::open(self)?.id(offset)
    }

    /// [`id_of`](Self::id_of) for many offsets, much faster.
    pub fn ids_of(&self, offsets: &[u64]) -> Result<Vec<Option<Vec<u8>>>> {
        let mut cells = Cells::open(self)?;
        let mut ids = vec![None; offsets.len()];
        for place in sorted::order(offsets, |offset| *offset) {
            ids[place] = cells.id(offsets[place])?;
        }
        Ok(ids)
    }

    /// How many offsets the dictionary has given out, which is also the next one it will give.
    pub fn allotted(&self) -> Result<u64> {
        Ok(Cells::open(self)?.ends().0)
    }

    /// How many ids the dictionary holds, aliases and forgotten ones aside. See [`offset_of`](Self::offset_of).
    pub fn id_count(&self) -> Result<u64> {
        Ok(self.count(key(INDEX))? - self.count(key(join::LINKS))?)
    }
}

#[test]
fn ids_with_one_hash_stay_apart() -> Result<()> {
    let dir = tempfile::tempdir().unwrap();
    let db = crate::Db::open(&dir)?;
    db.transaction(|tx| tx.allot(&["fixes the seed"]))?;
    let snapshot = db.snapshot()?;
    let dictionary = Dictionary::open(&snapshot)?;
    // Short ids are compared in their cells, and long ones in the heap.
    for prefix in ["", "an id too long for a cell: "] {
        let mut seen = std::collections::HashMap::new();
        let mut ids = (0..).map(|n| format!("{prefix}{n}"));
        let twins =
            ids.find_map(|id| Some([seen.insert(dictionary.hash(id.as_bytes()), id.clone())?, id]));
        let [a, b] = twins.unwrap();

        let mut tx = db.begin()?;
        let together = tx.allot(&[&a, &b, &a])?;
        assert!(together[0] != together[1] && together[0] == together[2]);
        tx.forget(&b)?;
        assert_eq!(tx.offsets_of(&[&a, &b])?, [Some(together[0]), None]);
        assert_eq!(tx.allot(&[&b, &a])?, [together[1] + 1, together[0]]);
    }
    Ok(())
}
