//! The id dictionary: any id to a dense offset and back.
//!
//! It is four ordinary keys in the engine's own space, so it is logged, cached, checked and backed
//! up like any other, and changes in the same commit as the bits that use it.
//!
//! | Key | Holds |
//! |---|---|
//! | `cells` | 17 bytes for each offset: the id, or where in the heap it is |
//! | `heap` | The bytes of ids too long for a cell |
//! | `index` | The bit `hash << 32 \| offset` for each id |
//! | `seed` | The hash's random seed |
//!
//! The index only nominates offsets. The cell decides, so a collision cannot merge two users.

mod allot;
mod cell;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use self::cell::{CELL_BYTES, Cell, Contents};
use crate::{Bitmap, Key, Result, Space, View, sorted};

const MAX_ID_BYTES: u64 = 64 << 10;
/// The index has 32 bits for an offset.
const MAX_IDS: u64 = 1 << 32;

const CELLS: &str = "cells";
const HEAP: &str = "heap";
const INDEX: &str = "index";
const SEED: &str = "seed";

fn key(name: &str) -> Key {
    Key::in_space(Space::ENGINE, name)
}

/// The dictionary of one view.
struct Dictionary {
    cells: Bitmap,
    heap: Bitmap,
    index: Bitmap,
    seed: u64,
}

impl Dictionary {
    fn open(view: &View, lookups: usize) -> Result<Self> {
        let mut seed = [0; 8];
        view.read_bytes(key(SEED), 0, &mut seed)?;
        let open = |name| view.open(&key(name), lookups);
        Ok(Self {
            cells: open(CELLS)?,
            heap: open(HEAP)?,
            index: open(INDEX)?,
            seed: u64::from_le_bytes(seed),
        })
    }

    fn len(&self) -> u64 {
        self.cells.byte_len() / CELL_BYTES as u64
    }

    /// The id's index bit, were its offset 0.
    fn hash(&self, id: &[u8]) -> u64 {
        xxh3_64_with_seed(id, self.seed) & !(MAX_IDS - 1)
    }

    /// Each id's hash plus its place among `ids`, ascending. In that order, and the next step in the
    /// order of offsets, a dictionary larger than the cache is read once for the whole batch.
    fn hashes(&self, ids: &[impl AsRef<[u8]>]) -> Vec<u64> {
        let mut hashes: Vec<_> = ids
            .iter()
            .zip(0..)
            .map(|(id, place)| self.hash(id.as_ref()) | place)
            .collect();
        sorted::sort(&mut hashes);
        hashes
    }

    fn find(&mut self, ids: &[impl AsRef<[u8]>], hashes: &[u64]) -> Result<Vec<Option<u64>>> {
        let mut prefixes: Vec<_> = hashes.iter().map(|hashed| split(*hashed).0).collect();
        prefixes.dedup();
        let (mut candidates, mut hashes) = (Vec::new(), hashes);
        for bit in self.index.with_prefixes(&prefixes)? {
            hashes = sorted::skip_below(hashes, split(bit).0);
            let same_hash = hashes
                .iter()
                .map(|hashed| split(*hashed))
                .take_while(|(hash, _)| *hash == split(bit).0);
            candidates.extend(same_hash.map(|(_, place)| bit << 32 | place as u64));
        }
        sorted::sort(&mut candidates);
        let mut offsets = vec![None; ids.len()];
        for (offset, place) in candidates
            .into_iter()
            .map(split)
            .map(|(high, place)| (high >> 32, place))
        {
            let id = ids[place].as_ref();
            let same = match Cell::pack(id) {
                Some(packed) => self.cell(offset)? == packed,
                None => self.id(offset)?.is_some_and(|held| held == id),
            };
            if same {
                offsets[place] = Some(offset);
            }
        }
        Ok(offsets)
    }

    fn cell(&mut self, offset: u64) -> Result<Cell> {
        let mut cell = Cell::default();
        self.cells
            .read_bytes(offset.saturating_mul(CELL_BYTES as u64), &mut cell.0)
            .map(|()| cell)
    }

    fn id(&mut self, offset: u64) -> Result<Option<Vec<u8>>> {
        match self.cell(offset)?.unpack() {
            Contents::Forgotten => Ok(None),
            Contents::Id(id) => Ok(Some(id)),
            Contents::InHeap(start, len) => {
                let mut id = vec![0; len.min(MAX_ID_BYTES) as usize];
                self.heap.read_bytes(start, &mut id).map(|()| Some(id))
            }
        }
    }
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
        let mut dictionary = Dictionary::open(self, ids.len())?;
        let mut offsets = Vec::with_capacity(ids.len());
        for ids in ids.chunks(IDS_PER_STEP) {
            offsets.extend(dictionary.find(ids, &dictionary.hashes(ids))?);
        }
        Ok(offsets)
    }

    /// The id that has this offset, unless none was given it or it has been forgotten. See
    /// [`offset_of`](Self::offset_of).
    pub fn id_of(&self, offset: u64) -> Result<Option<Vec<u8>>> {
        Dictionary::open(self, 1)?.id(offset)
    }

    /// [`id_of`](Self::id_of) for many offsets, much faster.
    pub fn ids_of(&self, offsets: &[u64]) -> Result<Vec<Option<Vec<u8>>>> {
        let mut dictionary = Dictionary::open(self, offsets.len())?;
        let mut ids = vec![None; offsets.len()];
        for place in sorted::order(offsets, |offset| *offset) {
            ids[place] = dictionary.id(offsets[place])?;
        }
        Ok(ids)
    }

    /// How many ids the dictionary holds, forgotten ones aside. See [`offset_of`](Self::offset_of).
    pub fn id_count(&self) -> Result<u64> {
        self.count(key(INDEX))
    }
}

#[test]
fn ids_with_one_hash_stay_apart() -> Result<()> {
    let dir = tempfile::tempdir().unwrap();
    let db = crate::Db::open(&dir)?;
    db.transaction(|tx| tx.allot(&["fixes the seed"]))?;
    let snapshot = db.snapshot()?;
    let dictionary = Dictionary::open(&snapshot, 1)?;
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
