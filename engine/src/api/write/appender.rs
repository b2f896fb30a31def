//! Single bits that are gathered, and then written in order.

use foldhash::HashMap;

use crate::base::threads;
use crate::bitmap::sorted;
use crate::{Error, Key, Result, Transaction};

/// An appender gathers a 32nd of the cache budget, within these bounds. Growing and sorting its
/// lists takes as much again.
const GATHERED_BYTES: (u64, u64) = (16 << 10, 32 << 20);
/// About what a key and its list take, apart from the name and the offsets.
const BYTES_PER_KEY: u64 = 160;
const NANOS_PER_SORTED_BYTE: u64 = 1;

/// Sets bits one at a time, in any keys and in any order, several times as fast as
/// [`Transaction::set`]. That call has to fetch each bit to say what it was. An appender gathers the
/// bits, within the cache budget, and writes those of each key together.
///
/// So an error may concern an earlier bit than the call's own, and after any error the transaction
/// cannot commit. Dropping an appender writes what it holds, and leaves any error to the commit.
///
/// ```
/// # let dir = tempfile::tempdir().unwrap();
/// # let db = bitshelf::Db::open(&dir)?;
/// let mut tx = db.begin()?;
/// let mut appender = tx.appender();
/// for (day, user) in [("mon", 7), ("tue", 3), ("mon", 2), ("mon", 7)] {
///     appender.set(day, user)?;
/// }
/// assert_eq!(appender.finish()?, 3);
/// tx.commit()?;
/// assert_eq!(db.count("mon")?, 2);
/// # Ok::<(), bitshelf::Error>(())
/// ```
pub struct Appender<'tx, 'db> {
    tx: &'tx mut Transaction<'db>,
    gathered: HashMap<Key, Vec<u64>>,
    bytes: u64,
    most_bytes: u64,
    /// How many of the bits written so far were clear, or the first error.
    outcome: Result<u64>,
}

impl<'db> Transaction<'db> {
    /// Starts setting many single bits. See [`Appender`].
    pub fn appender(&mut self) -> Appender<'_, 'db> {
        let budget = self.state.settled.checkpoint.cache.budget();
        Appender {
            tx: self,
            gathered: HashMap::default(),
            bytes: 0,
            most_bytes: (budget / 32).clamp(GATHERED_BYTES.0, GATHERED_BYTES.1),
            outcome: Ok(0),
        }
    }
}

impl Appender<'_, '_> {
    /// Sets a bit, now or later.
    #[inline]
    pub fn set(&mut self, key: impl Into<Key>, offset: u64) -> Result<()> {
        let offsets = self.gathered.entry(key.into()).or_insert_with_key(|key| {
            self.bytes += BYTES_PER_KEY + key.name().len() as u64;
            Vec::new()
        });
        offsets.push(offset);
        self.bytes += size_of::<u64>() as u64;
        match self.bytes < self.most_bytes {
            true => Ok(()),
            false => self.flush().map(drop),
        }
    }

    /// Writes the bits that it still holds, and returns how many of all its bits were clear.
    pub fn finish(mut self) -> Result<u64> {
        self.flush()
    }

    fn flush(&mut self) -> Result<u64> {
        let mut lists = Vec::from_iter(self.gathered.drain());
        lists.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        let nanos = std::mem::take(&mut self.bytes) * NANOS_PER_SORTED_BYTE;
        let (before, threads) = (self.outcome.clone()?, self.tx.threads);
        self.outcome = self.tx.as_one_call(|tx| {
            let sort = |(_, offsets): &(_, Vec<u64>)| Ok(sorted::distinct(offsets).into_owned());
            let sorted = threads::map(&lists, threads::useful(threads, nanos), sort)?;
            let mut each = lists.into_iter().zip(sorted);
            each.try_fold(before, |total, ((key, _), offsets)| {
                Ok(total + tx.set_many(key, &offsets)?)
            })
        });
        self.outcome.clone().inspect_err(|error| {
            // Bits that `set` has accepted are lost, even if the engine only refused one key.
            self.tx.fail(error);
            self.most_bytes = 0;
        })
    }
}

impl Drop for Appender<'_, '_> {
    fn drop(&mut self) {
        if self.gathered.is_empty() {
            return;
        }
        if std::thread::panicking() {
            let message = "a panic dropped an appender before it had written its bits".into();
            return self.tx.fail(&Error::Panicked { message });
        }
        self.flush().ok();
    }
}
