//! Hashes: keys that map fields to values, both any bytes.
//!
//! A hash is the bits of one entry, so it is logged, cached, renamed, expired, checked and backed
//! up as a bitmap is. A short one is its items end to end, from byte 0. A long one is:
//!
//! | Top two bits of an offset | Hold |
//! |---|---|
//! | 0, 1, 2 | Three levels of an `index`, with one bit for each field |
//! | 3 | A `header`, then the `heap` of items in the order in which they were added |

mod edit;
mod header;
mod heap;
mod index;
mod item;
mod long;
mod short;
#[cfg(test)]
mod tests;

use self::long::Long;
use self::short::Short;
use crate::base::error::check_limit;
use crate::{Error, Key, KeyKind, Result, Transaction, View};

const MAX_FIELD_BYTES: u64 = 64 << 10;
const MAX_VALUE_BYTES: u64 = 64 << 20;
/// Fields handled at a time, which bounds the memory of a large call.
const READS_PER_STEP: usize = 1 << 12;
const WRITES_PER_STEP: usize = 1 << 17;

type Pair<'a> = (&'a [u8], &'a [u8]);

/// The fields of one hash, as a view sees them. See [`View::hash`].
#[derive(Debug)]
pub struct HashView(Form);

#[derive(Debug)]
enum Form {
    Short(Short),
    Long(Box<Long>),
}

impl View {
    /// Opens a hash. A missing key is an empty one, and a key of another kind is refused.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// db.transaction(|tx| tx.hash_set("offsets", &[("ada", "0"), ("bo", "1")]))?;
    /// let mut offsets = db.snapshot()?.hash("offsets")?;
    /// assert_eq!(offsets.len(), 2);
    /// assert_eq!(offsets.get("bo")?.unwrap(), b"1");
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn hash(&self, key: impl Into<Key>) -> Result<HashView> {
        Form::open(self, &key.into()).map(HashView)
    }
}

impl Form {
    fn open(view: &View, key: &Key) -> Result<Self> {
        let Some(entry) = view.entry_of(key, KeyKind::Hash)? else {
            return Ok(Self::Short(Short::default()));
        };
        if entry.byte_len <= short::MAX_BYTES as u64 {
            return Short::read(view, entry).map(Self::Short);
        }
        Ok(Self::Long(Box::new(Long::open(view, entry)?)))
    }
}

impl HashView {
    /// The number of fields.
    pub fn len(&self) -> u64 {
        match &self.0 {
            Form::Short(short) => short.items().count() as u64,
            Form::Long(long) => long.header.fields,
        }
    }

    /// Whether there are none, which is so exactly if the key is missing.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// A bound on the memory that reading one field and its value takes.
    pub fn longest_bytes(&self) -> usize {
        match &self.0 {
            Form::Short(_) => short::MAX_BYTES,
            Form::Long(long) => long.header.longest_bytes as usize,
        }
    }

    /// The value of one field.
    pub fn get(&mut self, field: impl AsRef<[u8]>) -> Result<Option<Vec<u8>>> {
        let mut found = None;
        self.get_each(&[field], |value| {
            found = value.map(<[u8]>::to_vec);
            Ok::<_, Error>(())
        })?;
        Ok(found)
    }

    /// Passes the value of each field to `take`, in the order asked. It is much faster than
    /// [`get`](Self::get) for each.
    pub fn get_each<E: From<Error>>(
        &mut self,
        fields: &[impl AsRef<[u8]>],
        mut take: impl FnMut(Option<&[u8]>) -> Result<(), E>,
    ) -> Result<(), E> {
        match &mut self.0 {
            Form::Short(short) => {
                (fields.iter()).try_for_each(|field| take(short.get(field.as_ref()).as_deref()))
            }
            Form::Long(long) => fields.chunks(READS_PER_STEP).try_for_each(|fields| {
                for found in long.find(fields)? {
                    let value = found.as_ref().map(|found| long.heap.value(&found.item));
                    take(value.transpose()?.as_deref())?;
                }
                Ok(())
            }),
        }
    }

    /// Passes about `count` fields, each with its value, to `take`, and returns the cursor from
    /// which to go on. A scan begins with the cursor 0, and has ended when it gets 0 back.
    ///
    /// A cursor also serves later views. A field that exists throughout a scan is then met at
    /// least once. Within one view each is met exactly once, mostly in the order of their adding.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// db.transaction(|tx| tx.hash_set("offsets", &[("ada", "0"), ("bo", "1")]))?;
    /// let mut ids = Vec::new();
    /// db.snapshot()?.hash("offsets")?.scan(0, usize::MAX, |id, _offset| {
    ///     ids.push(id.to_vec());
    ///     Ok::<_, bitshelf::Error>(())
    /// })?;
    /// assert_eq!(ids, [&b"ada"[..], b"bo"]);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn scan<E: From<Error>>(
        &mut self,
        cursor: u64,
        count: usize,
        mut take: impl FnMut(&[u8], &[u8]) -> Result<(), E>,
    ) -> Result<u64, E> {
        match &mut self.0 {
            Form::Short(short) => (short.pairs())
                .try_for_each(|(field, value)| take(&field, &value))
                .map(|()| 0),
            Form::Long(long) => long.scan(cursor, count, take),
        }
    }

    /// The field and value that are `n`th in some fixed order, for drawing at random.
    pub fn nth(&mut self, n: u64) -> Result<Option<(Vec<u8>, Vec<u8>)>> {
        match &mut self.0 {
            Form::Short(short) => {
                let pair = short.pairs().nth(n.try_into().unwrap_or(usize::MAX));
                Ok(pair.map(|(field, value)| (field.into_owned(), value.into_owned())))
            }
            Form::Long(long) => long.nth(n),
        }
    }
}

impl Transaction<'_> {
    /// Gives fields of a hash their values, in turn, and returns whether each was new. It creates
    /// the key if need be. A field has at most 64 KiB, a value 64 MiB, and a hash about 8 GiB.
    ///
    /// Large batches are fastest. See [`View::hash`].
    pub fn hash_set(
        &mut self,
        key: impl Into<Key>,
        pairs: &[(impl AsRef<[u8]>, impl AsRef<[u8]>)],
    ) -> Result<Vec<bool>> {
        let key = key.into().writable()?;
        for (field, value) in pairs {
            let (field, value) = (field.as_ref().len(), value.as_ref().len());
            check_limit("a field's length in bytes", field, MAX_FIELD_BYTES)?;
            check_limit("a value's length in bytes", value, MAX_VALUE_BYTES)?;
        }
        self.with_raw(|tx| {
            let mut added = Vec::with_capacity(pairs.len());
            for step in pairs.chunks(WRITES_PER_STEP) {
                let step = step.iter().map(|pair| (pair.0.as_ref(), pair.1.as_ref()));
                let step: Vec<Pair> = step.collect();
                added.extend(match Form::open(tx, &key)? {
                    Form::Short(short) => short.set(tx, &key, &step),
                    Form::Long(long) => long.set(tx, &step),
                }?);
            }
            Ok(added)
        })
    }

    /// Removes fields from a hash, and returns how many it had. The last takes the key with it.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// db.transaction(|tx| tx.hash_set("offsets", &[("ada", "0")]))?;
    /// assert_eq!(db.transaction(|tx| tx.hash_remove("offsets", &["ada", "bo"]))?, 1);
    /// assert!(db.snapshot()?.info("offsets")?.is_none());
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn hash_remove(&mut self, key: impl Into<Key>, fields: &[impl AsRef<[u8]>]) -> Result<u64> {
        let key = key.into().writable()?;
        self.with_raw(|tx| {
            let remove = |step| match Form::open(tx, &key)? {
                Form::Short(short) => short.remove(tx, &key, step),
                Form::Long(long) => long.remove(tx, step),
            };
            fields.chunks(WRITES_PER_STEP).map(remove).sum()
        })
    }
}

/// Chunks have checksums, so only a bug can lead here.
fn malformed(key: &Key) -> Error {
    Error::damaged("the database", "an item of the hash is malformed").in_key(key)
}
