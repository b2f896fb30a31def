//! Replaces a key with the pages of a file.

use std::io::{BufReader, Read};

use super::portable::BITSET_BYTES;
use super::read::read;
use super::{BUFFER_BYTES, Format};
use crate::apply::Op;
use crate::bitmap::chunk::{Builder, Chunk, Piece};
use crate::bitmap::entry::{Entry, Slot};
use crate::bitmap::page::{Change, PAGE_WORDS, Page, bits};
use crate::{Error, Key, PerUser, Result, Transaction};

/// Up to this many offsets go through the log, if memory allows. More are cheaper to commit with a checkpoint.
const MOST_LOGGED: u64 = 1 << 16;

impl Transaction<'_> {
    /// Replaces `key` with the bitmap that `input` holds, and returns its count.
    ///
    /// The key then has no expiry and holds raw offsets. `input` is read to its end, in bounded
    /// memory, and needs no buffer. If it fails or is not sound, the transaction can no longer
    /// commit, so nothing changes.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// use bitshelf::Format;
    /// assert_eq!(db.transaction(|tx| tx.load("flags", Format::Redis, &b"X"[..]))?, 3);
    /// assert!(db.transaction(|tx| tx.load("flags", Format::Roaring32, &b"X"[..])).is_err());
    /// assert_eq!(db.count("flags")?, 3);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn load(&mut self, key: impl Into<Key>, format: Format, input: impl Read) -> Result<u64> {
        let key = key.into().writable()?;
        self.admit_whole(&key, None)?;
        self.load_raw(key, format, input)
    }

    /// [`load`](Self::load) for a file whose offsets are this database's users, such as an export of
    /// a key of ids. The key is [declared](Self::declare), and lacks those forgotten meanwhile.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// let (mut tx, mut file, format) = (db.begin()?, Vec::new(), bitshelf::Format::Roaring32);
    /// tx.set_ids("paid", &["ada", "bo"])?;
    /// tx.export("paid", format, &mut file)?;
    /// tx.forget("ada")?;
    /// assert_eq!(tx.load_users("again", format, &file[..])?, 1);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn load_users(
        &mut self,
        key: impl Into<Key>,
        format: Format,
        input: impl Read,
    ) -> Result<u64> {
        let (key, per_user) = (key.into().writable()?, PerUser::bit(self.id_mode()?));
        self.check_replace(&key, Some(per_user))?;
        self.as_one_call(|tx| {
            tx.load_raw(key.clone(), format, input)?;
            tx.declare(&key, per_user)?;
            tx.count(key)
        })
    }

    fn load_raw(&mut self, key: Key, format: Format, input: impl Read) -> Result<u64> {
        let input = BufReader::with_capacity(BUFFER_BYTES, input);
        self.as_one_call(|tx| {
            let mut loader = Loader {
                tx,
                key: &key,
                builder: Builder::default(),
                has_replaced: false,
                byte_len: 0,
            };
            match format {
                Format::Roaring32 => read(input, false, |n, page| loader.push(n, page))?,
                Format::Roaring64 => read(input, true, |n, page| loader.push(n, page))?,
                Format::Redis => loader.read_redis(input)?,
            }
            loader.finish()
        })
    }
}

/// A dump starts with a name and a version, which take nine bytes, and then an opcode.
fn is_redis_dump(bytes: &[u8]) -> bool {
    let Some((header, [0xf0..=0xff, ..])) = bytes.split_at_checked(9) else {
        return false;
    };
    let version = (header.strip_prefix(b"REDIS")).or_else(|| header.strip_prefix(b"VALKEY"));
    version.is_some_and(|digits| digits.iter().all(u8::is_ascii_digit))
}

struct Loader<'a, 'db> {
    tx: &'a mut Transaction<'db>,
    key: &'a Key,
    builder: Builder,
    has_replaced: bool,
    byte_len: u64,
}

impl Loader<'_, '_> {
    fn read_redis(&mut self, mut input: impl Read) -> Result<()> {
        let (mut bytes, mut words) = (Vec::new(), [0; PAGE_WORDS]);
        for number in 0.. {
            bytes.clear();
            let mut page = input.by_ref().take(BITSET_BYTES as u64);
            if page.read_to_end(&mut bytes).map_err(Error::stream)? == 0 {
                break;
            }
            if number == 0 && is_redis_dump(&bytes) {
                return Err(Error::invalid(
                    "this is a Redis dump (RDB) of a whole database, not the bytes of one key: start \
                     a Redis on it and use migrate, or save one key's GET",
                ));
            }
            self.byte_len += bytes.len() as u64;
            bytes.resize(BITSET_BYTES, 0);
            bytemuck::cast_slice_mut(&mut words).copy_from_slice(&bytes);
            bits::reverse_each_byte(&mut words);
            self.push(number, Page::Bits(&words))?;
        }
        Ok(())
    }

    fn push(&mut self, number: u64, page: Page<'_>) -> Result<()> {
        self.tx.check_cancelled()?;
        self.builder.push(Piece::Page(number, page));
        match self.builder.take_full() {
            chunks if chunks.is_empty() => Ok(()),
            chunks => self.append(chunks),
        }
    }

    fn append(&mut self, chunks: Vec<Chunk>) -> Result<()> {
        if let Some(last) = chunks.last().and_then(Chunk::last) {
            self.byte_len = self.byte_len.max(last / 8 + 1);
        }
        let is_first = !std::mem::replace(&mut self.has_replaced, true);
        self.tx.rearrange(|editor| {
            editor.unlogged = true;
            editor.operation(|editor| {
                if is_first {
                    editor.replace(Entry::new(self.key.clone()));
                }
                editor.insert_slots(self.key, chunks.into_iter().map(Slot::from))
            })
        })
    }

    fn finish(mut self) -> Result<u64> {
        let chunks = std::mem::take(&mut self.builder).finish();
        let budget = self.tx.state.settled.checkpoint.cache.budget();
        let count: u64 = chunks.iter().map(Chunk::count).sum();
        if self.has_replaced || count > MOST_LOGGED.min(budget / 64) {
            self.append(chunks)?;
        } else {
            let mut offsets = Vec::new();
            for (piece, _) in chunks.iter().flat_map(Chunk::pieces) {
                piece.append_between(0, u64::MAX, &mut offsets);
            }
            self.tx.delete(self.key)?;
            self.tx
                .run(self.key, Op::Bits(Change::Set, offsets.into()))?;
        }
        self.tx.run(self.key, Op::Grow(self.byte_len))?;
        self.tx.count(self.key)
    }
}
