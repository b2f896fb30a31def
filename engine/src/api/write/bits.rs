//! Writing bits: one, many, ranges and bytes.

use std::ops::RangeBounds;

use super::Added;
use crate::apply::Op;
use crate::base::bounds;
use crate::bitmap::page::Change;
use crate::bitmap::sorted;
use crate::{Key, Result, Transaction};

impl Transaction<'_> {
    /// Sets a bit, and returns whether it was clear. For many bits, an [`appender`](Self::appender) is faster.
    ///
    /// This and every other write refuses to mix raw offsets with users: see
    /// [`check_set`](crate::View::check_set).
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// let mut tx = db.begin()?;
    /// assert!(tx.set("seen", 7)? && !tx.set("seen", 7)?);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn set(&mut self, key: impl Into<Key>, offset: u64) -> Result<bool> {
        Ok(self.set_many(key, &[offset])? == 1)
    }

    /// Clears a bit, and returns whether it was set. A key stays, empty, when its last bit goes.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// # for (day, users) in [("mon", &[1, 2, 3][..]), ("tue", &[2, 3, 4]), ("wed", &[3, 9])] { db.set_many(day, users)?; }
    /// assert!(db.transaction(|tx| tx.clear("mon", 1))?);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn clear(&mut self, key: impl Into<Key>, offset: u64) -> Result<bool> {
        Ok(self.clear_many(key, &[offset])? == 1)
    }

    /// Sets bits given in any order, and returns how many were clear.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// assert_eq!(db.transaction(|tx| tx.set_many("seen", &[9, 1, 9]))?, 2);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn set_many(&mut self, key: impl Into<Key>, offsets: &[u64]) -> Result<u64> {
        let key = key.into().writable()?;
        self.admit(&key, Added::These(offsets))?;
        let offsets = sorted::distinct_on(self.threads, offsets)?;
        self.run(&key, Op::Bits(Change::Set, offsets))
    }

    /// [`set_many`](Self::set_many), which says for each offset whether it was new. Of an offset that is
    /// given twice, only the first can be.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// db.set("seen", 1)?;
    /// assert_eq!(db.transaction(|tx| tx.set_each("seen", &[9, 1, 9]))?, [true, false, false]);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn set_each(&mut self, key: impl Into<Key>, offsets: &[u64]) -> Result<Vec<bool>> {
        let writes = Vec::from_iter(offsets.iter().map(|offset| (*offset, true)));
        let were_set = self.put_many(key, &writes)?;
        Ok(were_set.into_iter().map(|was_set| !was_set).collect())
    }

    /// Clears bits given in any order, and returns how many were set.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// # for (day, users) in [("mon", &[1, 2, 3][..]), ("tue", &[2, 3, 4]), ("wed", &[3, 9])] { db.set_many(day, users)?; }
    /// assert_eq!(db.transaction(|tx| tx.clear_many("mon", &[3, 4]))?, 1); // of {1, 2, 3}
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn clear_many(&mut self, key: impl Into<Key>, offsets: &[u64]) -> Result<u64> {
        let offsets = sorted::distinct_on(self.threads, offsets)?;
        self.run(&key.into().writable()?, Op::Bits(Change::Clear, offsets))
    }

    /// Redis's `SETBIT`: writes a bit and returns its previous value. The key is created and
    /// lengthened even for `false`.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// # for (day, users) in [("mon", &[1, 2, 3][..]), ("tue", &[2, 3, 4]), ("wed", &[3, 9])] { db.set_many(day, users)?; }
    /// assert!(db.transaction(|tx| tx.put("mon", 1, false))?);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn put(&mut self, key: impl Into<Key>, offset: u64, value: bool) -> Result<bool> {
        if value {
            return Ok(!self.set(key, offset)?);
        }
        let key = key.into();
        self.grow(&key, offset / 8 + 1)?;
        self.clear(key, offset)
    }

    /// [`put`](Self::put) for each pair in turn, much faster.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// let previous = db.transaction(|tx| tx.put_many("seen", &[(5, true), (5, false)]))?;
    /// assert_eq!(previous, [false, true]);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn put_many(&mut self, key: impl Into<Key>, writes: &[(u64, bool)]) -> Result<Vec<bool>> {
        let key = key.into().writable()?;
        let order = sorted::order(writes, |(offset, _)| *offset);
        let offsets: Vec<_> = order.iter().map(|index| writes[*index].0).collect();
        let Some(last) = offsets.last() else {
            return Ok(Vec::new());
        };
        let ones = writes.iter().filter(|(_, value)| *value);
        let ones = Vec::from_iter(ones.map(|(offset, _)| *offset));
        self.admit(&key, Added::These(&ones))?;
        let before = self.get_many(&key, &offsets)?;

        let (mut previous, mut flips) =
            (vec![false; writes.len()], Vec::with_capacity(writes.len()));
        let mut at = 0;
        for same in offsets.chunk_by(|a, b| a == b) {
            let mut value = before[at];
            for index in &order[at..at + same.len()] {
                previous[*index] = std::mem::replace(&mut value, writes[*index].1);
            }
            if value != before[at] {
                flips.push(same[0]);
            }
            at += same.len();
        }
        self.run(&key, Op::Grow(last / 8 + 1))?;
        self.run(&key, Op::Bits(Change::Flip, flips.into()))
            .map(|_| previous)
    }

    /// Sets a range of at most 2³⁶ bits, stored as runs, and returns how many were clear.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// assert_eq!(db.transaction(|tx| tx.set_range("invited", 0..1_000_000))?, 1_000_000);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn set_range(&mut self, key: impl Into<Key>, range: impl RangeBounds<u64>) -> Result<u64> {
        self.change_range(key.into(), Change::Set, bounds(range))
    }

    /// Clears a range of any size, and returns how many bits were set.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// # for (day, users) in [("mon", &[1, 2, 3][..]), ("tue", &[2, 3, 4]), ("wed", &[3, 9])] { db.set_many(day, users)?; }
    /// assert_eq!(db.transaction(|tx| tx.clear_range("mon", 2..))?, 2); // of {1, 2, 3}
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn clear_range(
        &mut self,
        key: impl Into<Key>,
        range: impl RangeBounds<u64>,
    ) -> Result<u64> {
        self.change_range(key.into(), Change::Clear, bounds(range))
    }

    /// Inverts a range of at most 2³⁶ bits, and returns their number.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// # for (day, users) in [("mon", &[1, 2, 3][..]), ("tue", &[2, 3, 4]), ("wed", &[3, 9])] { db.set_many(day, users)?; }
    /// db.transaction(|tx| tx.flip_range("mon", 0..3))?; // {1, 2, 3} becomes {0, 3}
    /// assert_eq!(db.count("mon")?, 2);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn flip_range(&mut self, key: impl Into<Key>, range: impl RangeBounds<u64>) -> Result<u64> {
        self.change_range(key.into(), Change::Flip, bounds(range))
    }

    /// Sets the bits of a plain bitset, and returns how many were clear. Bit `b` of `words[w]` is
    /// offset `64 * (first_word + w) + b`. It is the fastest way to load dense data.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// db.transaction(|tx| tx.set_words("seen", 1, &[0b100]))?;
    /// assert!(db.get("seen", 66)?);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn set_words(
        &mut self,
        key: impl Into<Key>,
        first_word: u64,
        words: &[u64],
    ) -> Result<u64> {
        let key = key.into().writable()?;
        let last = &|| {
            let last = words.iter().rposition(|word| *word != 0)?;
            let start = first_word.saturating_add(last as u64).saturating_mul(64);
            Some(start.saturating_add(words[last].ilog2().into()))
        };
        let first = first_word.saturating_mul(64);
        let is_set = &|bit: u64| words[((bit - first) / 64) as usize] >> (bit % 64) & 1 == 1;
        self.admit(
            &key,
            Added::Between {
                first,
                last,
                is_set,
            },
        )?;
        self.run(&key, Op::Words(first_word, bytemuck::cast_slice(words)))
    }

    /// Overwrites bytes from `start` on, in Redis's order: offset 0 is the top bit of byte 0.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// db.transaction(|tx| tx.write_bytes("text", 0, b"X"))?;
    /// assert_eq!(db.snapshot()?.get_many("text", &[0, 1])?, [false, true]);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn write_bytes(&mut self, key: impl Into<Key>, start: u64, bytes: &[u8]) -> Result<()> {
        let key = key.into().writable()?;
        let last = &|| {
            let last = bytes.iter().rposition(|byte| *byte != 0)?;
            let start = start.saturating_add(last as u64).saturating_mul(8);
            Some(start.saturating_add((7 - bytes[last].trailing_zeros()).into()))
        };
        let first = start.saturating_mul(8);
        let is_set = &|bit: u64| bytes[((bit - first) / 8) as usize] << (bit % 8) >= 0x80;
        self.admit(
            &key,
            Added::Between {
                first,
                last,
                is_set,
            },
        )?;
        self.run(&key, Op::Bytes(start, bytes)).map(drop)
    }

    /// Redis's `SET`: replaces the key, whatever it held, with these bytes and no expiry.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// db.set("text", 900)?;
    /// db.transaction(|tx| tx.replace_bytes("text", b"X"))?;
    /// assert_eq!(db.snapshot()?.info("text")?.unwrap().byte_len, 1);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn replace_bytes(&mut self, key: impl Into<Key>, bytes: &[u8]) -> Result<()> {
        let key = key.into().writable()?;
        self.admit_whole(&key, None)?;
        self.run(&key, Op::ReplaceBytes(bytes)).map(drop)
    }

    /// Creates the key if it is missing, and makes its length in bytes at least `byte_len`.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// db.transaction(|tx| tx.grow("blank", 16))?;
    /// assert_eq!(db.snapshot()?.info("blank")?.unwrap().byte_len, 16);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn grow(&mut self, key: impl Into<Key>, byte_len: u64) -> Result<()> {
        let key = key.into().writable()?;
        self.admit(&key, Added::These(&[]))?;
        self.run(&key, Op::Grow(byte_len)).map(drop)
    }

    fn change_range(&mut self, key: Key, change: Change, range: Option<(u64, u64)>) -> Result<u64> {
        let key = key.writable()?;
        range.map_or(Ok(0), |(first, last)| {
            if change != Change::Clear {
                let (last, is_set) = (&|| Some(last), &|_| true);
                self.admit(
                    &key,
                    Added::Between {
                        first,
                        last,
                        is_set,
                    },
                )?;
            }
            self.run(&key, Op::Range(change, first, last))
        })
    }
}
