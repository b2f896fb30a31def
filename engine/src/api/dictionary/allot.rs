//! Adding ids to the dictionary.

use super::cell::{CELL_BYTES, Cell};
use super::{
    CELLS, Cells, Dictionary, HEAP, IDS_PER_STEP, INDEX, MAX_ID_BYTES, MAX_IDS, SEED, UNKNOWN,
    as_bytes, key, split,
};
use crate::apply::Op;
use crate::base::error::check_limit;
use crate::bitmap::page::Change;
use crate::{Key, Result, Transaction};

impl Transaction<'_> {
    /// The offset of each id. An id never seen gets the next free one, from 0 up.
    ///
    /// An id is any bytes, up to 64 KiB, compared exactly. A database has one dictionary, of up to
    /// 2³² ids. Large batches are fastest.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// assert_eq!(db.transaction(|tx| tx.allot(&["u-81", "u-7", "u-81"]))?, [0, 1, 0]);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn allot(&mut self, ids: &[impl AsRef<[u8]>]) -> Result<Vec<u64>> {
        check_ids(ids)?;
        self.as_one_call(|tx| {
            if !ids.is_empty() && tx.info(key(SEED))?.is_none() {
                tx.run(&key(SEED), Op::Bytes(0, &fastrand::u64(..).to_le_bytes()))?;
            }
            let mut steps = ids
                .chunks(IDS_PER_STEP)
                .map(|ids| tx.allot_step(&as_bytes(ids)));
            let mut offsets = steps.next().transpose()?.unwrap_or_default();
            for step in steps {
                offsets.extend(step?);
            }
            Ok(offsets)
        })
    }

    /// [`use_ids`](Self::use_ids), [`allot`](Self::allot) and [`set_many`](Self::set_many) in one.
    /// Returns how many bits were clear.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// assert_eq!(db.transaction(|tx| tx.set_ids("paid", &["a@example.org"]))?, 1);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn set_ids(&mut self, key: impl Into<Key>, ids: &[impl AsRef<[u8]>]) -> Result<u64> {
        let key = key.into();
        check_ids(ids)?;
        self.bits_entry(&key)?;
        self.as_one_call(|tx| {
            tx.use_ids(&key)?;
            let offsets = tx.allot(ids)?;
            tx.set_many(key, &offsets)
        })
    }

    fn allot_step(&mut self, ids: &[&[u8]]) -> Result<Vec<u64>> {
        let dictionary = Dictionary::open(self)?;
        let mut hashes = dictionary.hashes(ids);
        let mut offsets = dictionary.find(ids, &hashes)?;
        if offsets.iter().any(|offset| *offset != UNKNOWN) {
            hashes.retain(|hashed| offsets[split(*hashed).1] == UNKNOWN);
        }
        let mut repeats = take_repeats(ids, &mut hashes).into_iter().peekable();

        let (first_offset, heap_start) = Cells::open(self)?.ends();
        let (mut cells, mut heap) = (Vec::with_capacity(hashes.len()), Vec::new());
        for (place, id) in ids.iter().enumerate() {
            if let Some((_, first)) = repeats.next_if(|(repeat, _)| *repeat == place) {
                offsets[place] = offsets[first];
            } else if offsets[place] == UNKNOWN {
                offsets[place] = first_offset + cells.len() as u64;
                let cell = Cell::pack(id).unwrap_or_else(|| {
                    heap.extend_from_slice(id);
                    Cell::in_heap(heap_start + (heap.len() - id.len()) as u64, id.len() as u64)
                });
                cells.push(cell.0);
            }
        }
        check_limit(
            "the number of ids",
            first_offset + cells.len() as u64,
            MAX_IDS,
        )?;

        if !cells.is_empty() {
            let bits = hashes
                .into_iter()
                .map(split)
                .map(|(hash, place)| hash | offsets[place]);
            self.run(&key(INDEX), Op::Bits(Change::Set, bits.collect()))?;
            self.run(
                &key(CELLS),
                Op::Bytes(first_offset * CELL_BYTES as u64, cells.as_flattened()),
            )?;
            self.run(&key(HEAP), Op::Bytes(heap_start, &heap))?;
        }
        Ok(offsets)
    }
}

fn check_ids(ids: &[impl AsRef<[u8]>]) -> Result<()> {
    let longest = ids.iter().map(|id| id.as_ref().len()).max();
    check_limit(
        "an id's length in bytes",
        longest.unwrap_or(0),
        MAX_ID_BYTES,
    )
}

/// Drops the ids from `hashes` that came before, and returns the place of each, ascending, with the
/// place of its first.
fn take_repeats(ids: &[&[u8]], hashes: &mut Vec<u64>) -> Vec<(usize, usize)> {
    let (mut repeats, mut kept) = (Vec::new(), 0);
    for index in 0..hashes.len() {
        let (hash, place) = split(hashes[index]);
        let earlier = hashes[..kept].iter().rev().map(|earlier| split(*earlier));
        let mut same_hash = earlier.take_while(|earlier| earlier.0 == hash);
        match same_hash.find(|(_, earlier)| ids[*earlier] == ids[place]) {
            Some((_, first)) => repeats.push((place, first)),
            None => (hashes[kept], kept) = (hashes[index], kept + 1),
        }
    }
    hashes.truncate(kept);
    repeats.sort_unstable();
    repeats
}
