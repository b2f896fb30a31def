//! Adding ids to the dictionary.

use super::cell::Cell;
use super::{
    Dictionary, HEAP, IDS_PER_STEP, Id, Index, MAX_ID_BYTES, MAX_IDS, UNKNOWN, cells, key, split,
    upgrade,
};
use crate::apply::Op;
use crate::base::error::check_limit;
use crate::{Key, Result, Transaction, View};

impl Transaction<'_> {
    /// The offset of each id. An id never seen gets the next free one, from 0 up.
    ///
    /// An id is any bytes, up to 64 KiB, compared exactly, except that `17.0` is
    /// [`17`](crate::plain_id). A database has one dictionary, of up to 2³² ids. Large batches are
    /// fastest, and whole numbers below 2³² take the least room.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// assert_eq!(db.transaction(|tx| tx.allot(&["u-81", "u-7", "u-81"]))?, [0, 1, 0]);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn allot(&mut self, ids: &[impl AsRef<[u8]>]) -> Result<Vec<u64>> {
        check_ids(ids)?;
        self.allot_in_steps(ids, |view, ids| Dictionary::open(view)?.read(view, ids))
    }

    /// [`allot`](Self::allot) for ids that are the decimal digits of these numbers.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// assert_eq!(db.transaction(|tx| tx.allot_numbers(&[81, 7]))?, [0, 1]);
    /// assert_eq!(db.snapshot()?.offset_of("7")?, Some(1));
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn allot_numbers(&mut self, ids: &[u64]) -> Result<Vec<u64>> {
        self.allot_in_steps(ids, |_, ids| {
            Ok(ids.iter().copied().map(Id::Number).collect())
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

    fn allot_in_steps<'a, T>(
        &mut self,
        ids: &'a [T],
        read: impl Fn(&View, &'a [T]) -> Result<Vec<Id<'a>>>,
    ) -> Result<Vec<u64>> {
        self.dictionary = None;
        self.as_one_call(|tx| {
            let steps = ids.chunks(IDS_PER_STEP);
            let mut steps = steps.map(|ids| tx.allot_step(&read(tx, ids)?));
            let mut offsets = steps.next().transpose()?.unwrap_or_default();
            for step in steps {
                offsets.extend(step?);
            }
            Ok(offsets)
        })
    }

    fn allot_step(&mut self, ids: &[Id<'_>]) -> Result<Vec<u64>> {
        let dictionary = upgrade::open_for_adding(self)?;
        let (mut offsets, mut missing) = dictionary.find(self, ids)?;
        if missing.iter().all(Vec::is_empty) {
            return Ok(offsets);
        }
        let mut repeats = Vec::new();
        for (index, probes) in Index::BOTH.into_iter().zip(&mut missing) {
            let is_same = |a: usize, b: usize| index == Index::Numbers || ids[a] == ids[b];
            take_repeats(probes, is_same, &mut repeats);
        }
        repeats.sort_unstable();
        let (first_new, added) = (
            dictionary.allotted,
            missing.iter().map(Vec::len).sum::<usize>(),
        );
        check_limit("the number of ids", first_new + added as u64, MAX_IDS)?;

        let heap_start = self.entry(&key(HEAP))?.map_or(0, |heap| heap.byte_len);
        let (mut repeats, mut heap) = (repeats.into_iter().peekable(), Vec::new());
        let mut next = first_new;
        let new_cells = ids.iter().enumerate().filter_map(|(place, id)| {
            if offsets[place] != UNKNOWN {
                return None;
            }
            if let Some((_, first)) = repeats.next_if(|(repeat, _)| *repeat == place) {
                offsets[place] = offsets[first];
                return None;
            }
            (offsets[place], next) = (next, next + 1);
            Some(Cell::pack(*id).unwrap_or_else(|bytes| {
                let start = heap_start + heap.len() as u64;
                heap.extend_from_slice(bytes);
                Cell::in_heap(start, bytes.len() as u64)
            }))
        });
        cells::append(self, new_cells, added)?;
        if !heap.is_empty() {
            self.run(&key(HEAP), Op::Bytes(heap_start, &heap))?;
        }
        for (index, mut probes) in Index::BOTH.into_iter().zip(missing) {
            for probe in &mut probes {
                let (prefix, place) = split(*probe);
                *probe = prefix | offsets[place];
            }
            index.add(self, &probes)?;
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

/// Drops the ids from `probes` that came before. It adds the place of each to `repeats`, with the
/// place of its first.
fn take_repeats(
    probes: &mut Vec<u64>,
    is_same: impl Fn(usize, usize) -> bool,
    repeats: &mut Vec<(usize, usize)>,
) {
    let (mut kept, mut first_alike, mut last_prefix) = (0, 0, u64::MAX);
    for index in 0..probes.len() {
        let (prefix, place) = split(probes[index]);
        if prefix != last_prefix {
            (first_alike, last_prefix) = (kept, prefix);
        }
        let mut alike = probes[first_alike..kept].iter().map(|it| split(*it).1);
        match alike.find(|earlier| is_same(*earlier, place)) {
            Some(first) => repeats.push((place, first)),
            None => (probes[kept], kept) = (probes[index], kept + 1),
        }
    }
    probes.truncate(kept);
}
