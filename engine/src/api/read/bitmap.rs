//! Reading bits and bytes of one key by position.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use crate::bitmap::chunk::{Chunk, Piece, TARGET_BYTES};
use crate::bitmap::entry::{Entry, Slot, bytes_from_words};
use crate::bitmap::page::{Page, page_of};
use crate::bitmap::sorted;
use crate::{Key, KeyInfo, Result, View};

/// From this many lookups for each page of a key, a table of its pages pays.
const LOOKUPS_PER_PAGE: usize = 16;

/// One key of a view, opened for many lookups. It holds on to the chunks it has used, up to an
/// eighth of the cache budget, so a lookup skips the catalog and the cache.
///
/// ```
/// # let dir = tempfile::tempdir().unwrap();
/// # let db = bitshelf::Db::open(&dir)?;
/// db.set_many("paid", &[3, 5])?;
/// let mut paid = db.snapshot()?.bitmap("paid")?;
/// assert!(paid.get(3)?);
/// assert_eq!(paid.get_many(&[4, 5])?, [false, true]);
/// assert_eq!(paid.count(), 2);
/// # Ok::<(), bitshelf::Error>(())
/// ```
#[derive(Debug)]
pub struct Bitmap {
    view: View,
    /// Empty if the key is missing.
    entry: Arc<Entry>,
    exists: bool,
    /// Each is at its slot's index modulo the length, a power of two.
    held: SmallVec<[Held; 1]>,
    /// For each page from the key's first on, the first slot that does not end before it. Empty
    /// when that would be too many.
    slot_of_page: Vec<u16>,
    first_page: u64,
    /// Whether words are read through the outlines of chunks.
    uses_outlines: bool,
}

/// A slot's index and its chunk.
type Held = Option<(usize, Arc<Chunk>)>;

impl View {
    /// Whether the bit is set.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// db.set("seen", u64::MAX)?;
    /// assert!(db.snapshot()?.get("seen", u64::MAX)?);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn get(&self, key: impl Into<Key>, offset: u64) -> Result<bool> {
        let Some(entry) = self.bits_entry(&key.into())? else {
            return Ok(false);
        };
        entry.contains(&self.state.settled, offset)
    }

    /// Whether each bit is set, in the order asked.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// db.set("seen", 9)?;
    /// assert_eq!(db.snapshot()?.get_many("seen", &[9, 8])?, [true, false]);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn get_many(&self, key: impl Into<Key>, offsets: &[u64]) -> Result<Vec<bool>> {
        self.open(&key.into(), offsets.len())?.get_many(offsets)
    }

    /// Opens a key for many lookups. A missing key is empty. See [`Bitmap`].
    pub fn bitmap(&self, key: impl Into<Key>) -> Result<Bitmap> {
        self.open(&key.into(), usize::MAX)
    }

    /// Fills `out` with the key's bytes from `start` on, in Redis's order: offset 0 is the top bit
    /// of byte 0. Past the end they are zero.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// db.set_many("text", &[1, 3, 4])?;
    /// let mut bytes = [9; 2];
    /// db.snapshot()?.read_bytes("text", 0, &mut bytes)?;
    /// assert_eq!(&bytes, b"X\0");
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn read_bytes(&self, key: impl Into<Key>, start: u64, out: &mut [u8]) -> Result<()> {
        self.open(&key.into(), 1)?.read_bytes(start, out)
    }

    /// Opens a key with as much preparation as that many lookups repay.
    pub(crate) fn open(&self, key: &Key, lookups: usize) -> Result<Bitmap> {
        let entry = self.bits_entry(key)?;
        Ok(Bitmap {
            exists: entry.is_some(),
            ..self.open_entry(Entry::or_empty(entry, key), lookups)
        })
    }

    pub(crate) fn open_entry(&self, entry: Arc<Entry>, lookups: usize) -> Bitmap {
        let slots = if lookups > 1 { entry.slots() } else { &[] };
        let affordable = self.state.settled.checkpoint.cache.budget() / 8 / TARGET_BYTES as u64;
        let wanted = slots.len().min(lookups).next_power_of_two();
        let held = smallvec![None; wanted.min(1 << affordable.max(1).ilog2().min(20))];
        let mut slot_of_page = Vec::new();
        if let [first, .., last] = slots
            && last.last - first.first < lookups.min(u16::MAX.into()) as u64
        {
            for (index, slot) in slots.iter().enumerate() {
                slot_of_page.resize((slot.last - first.first) as usize + 1, index as u16);
            }
        }
        let first_page = slots.first().map_or(0, |slot| slot.first);
        Bitmap {
            view: self.duplicate(),
            first_page,
            entry,
            exists: true,
            held,
            slot_of_page,
            uses_outlines: false,
        }
    }
}

impl Bitmap {
    /// The number of set bits.
    pub fn count(&self) -> u64 {
        self.entry.count()
    }

    /// Describes the key, if it exists.
    pub fn info(&self) -> Option<KeyInfo> {
        self.exists.then(|| KeyInfo::from(&*self.entry))
    }

    /// Whether the bit is set.
    #[inline]
    pub fn get(&mut self, offset: u64) -> Result<bool> {
        let found = self.slot(self.slot_from(page_of(offset)))?;
        Ok(found.is_some_and(|(slot, base)| slot.contains(base, offset)))
    }

    /// Whether each bit is set, in the order asked.
    pub fn get_many(&mut self, offsets: &[u64]) -> Result<Vec<bool>> {
        let is_covered = (1..=offsets.len() / LOOKUPS_PER_PAGE).contains(&self.slot_of_page.len());
        if is_covered
            && self.held.len() >= self.entry.slot_count()
            && let Some(found) = self.get_by_page(offsets)?
        {
            return Ok(found);
        }
        let mut found = vec![false; offsets.len()];
        if self.held.len() >= self.entry.slot_count().min(offsets.len()) || offsets.is_sorted() {
            for (found, offset) in found.iter_mut().zip(offsets) {
                *found = self.get(*offset)?;
            }
        } else {
            // In order, a key larger than the cache is read only once.
            for index in sorted::order(offsets, |offset| *offset) {
                found[index] = self.get(offsets[index])?;
            }
        }
        Ok(found)
    }

    /// With a table of all pages, a lookup is so few instructions that dozens of cache misses
    /// overlap. Lists have no pages to put in it.
    fn get_by_page(&self, offsets: &[u64]) -> Result<Option<Vec<bool>>> {
        let mut chunks = Vec::with_capacity(self.entry.slot_count());
        for slot in self.entry.slots() {
            let chunk = self.entry.chunk(&self.view.state.settled, slot)?;
            if matches!(*chunk, Chunk::List(_)) {
                return Ok(None);
            }
            chunks.push(chunk);
        }
        let mut pages = vec![Page::Bits(&[]); self.slot_of_page.len()];
        for (piece, _) in chunks.iter().flat_map(|chunk| chunk.pieces()) {
            if let Piece::Page(number, page) = piece
                && let Some(place) = pages.get_mut(number.wrapping_sub(self.first_page) as usize)
            {
                *place = page;
            }
        }
        let contains = |offset: &u64| {
            let place = usize::try_from(page_of(*offset).wrapping_sub(self.first_page));
            place
                .ok()
                .and_then(|place| pages.get(place))
                .is_some_and(|page| page.contains(*offset as u16))
        };
        Ok(Some(offsets.iter().map(contains).collect()))
    }

    pub(crate) fn byte_len(&self) -> u64 {
        self.entry.byte_len
    }

    /// See [`View::read_bytes`].
    pub fn read_bytes(&mut self, start: u64, out: &mut [u8]) -> Result<()> {
        bytes_from_words(self.byte_len(), start, out, |first, words| {
            self.read_words(first, words)
        })
    }

    /// Prepares for so many short reads of words, spread evenly over this share of the key.
    pub(crate) fn expect_reads(&mut self, reads: usize, share: f64) {
        let (settled, entry) = (&self.view.state.settled, &self.entry);
        let chunks = (entry.slot_count() as f64 * share) as usize + 1;
        self.uses_outlines = settled.prefers_outlines(entry, reads, chunks);
    }

    /// Fills `out`, which is zero and lies within one page, with the words from `first` on.
    pub(crate) fn read_words(&mut self, first: u64, out: &mut [u64]) -> Result<()> {
        let (settled, index) = (
            &self.view.state.settled,
            self.slot_from(page_of(first * 64)),
        );
        if self.uses_outlines
            && let Some(slot) = self.entry.slot(index).filter(|slot| slot.flips.is_none())
            && let Some(outline) = settled.outline(&self.entry, slot)?
            && outline.read_words(settled, first, out)
        {
            return self.view.check_cancelled();
        }
        if let Some((slot, base)) = self.slot(index)? {
            slot.read_words(base, first, out);
        }
        Ok(())
    }

    #[inline]
    fn slot_from(&self, page: u64) -> usize {
        let listed = usize::try_from(page.wrapping_sub(self.first_page))
            .ok()
            .and_then(|at| self.slot_of_page.get(at));
        listed.map_or_else(|| self.entry.slot_from(page), |index| usize::from(*index))
    }

    #[inline]
    fn slot(&mut self, index: usize) -> Result<Option<(&Slot, &Chunk)>> {
        let Some(slot) = self.entry.slot(index) else {
            return Ok(None);
        };
        let place = index & (self.held.len() - 1);
        let held = &mut self.held[place];
        if !matches!(held, Some((at, _)) if *at == index) {
            self.view.check_cancelled()?;
            *held = Some((index, self.entry.base(&self.view.state.settled, slot)?));
        }
        Ok(held.as_ref().map(|(_, base)| (slot, &**base)))
    }
}
