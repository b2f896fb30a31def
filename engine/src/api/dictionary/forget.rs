//! Erasing users: their ids from the dictionary, and their data from every key.

use super::{Cells, Dictionary, Index, cells};
use crate::api::remap::scratch_key;
use crate::apply::{Mapping, Op};
use crate::bitmap::sorted;
use crate::{IdKind, Key, Remapped, Result, Transaction};

/// Ids are taken until they fill this much memory, and then looked up together.
const BATCH_BYTES: usize = 8 << 20;
/// About what an id costs meanwhile, apart from its own bytes.
const BYTES_PER_ID: usize = 128;

/// What [`Transaction::forget_many`] did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Forgotten {
    /// How many of the ids were in the dictionary, or in some key of direct ids.
    pub known: u64,
    /// Which keys changed, and which may still hold these users.
    pub keys: Remapped,
}

/// The scratch keys in which the users to erase are gathered.
struct Users {
    mapped: Key,
    direct: Key,
    /// The direct ids that have not been found anywhere yet.
    unseen: Key,
}

impl Transaction<'_> {
    /// [`forget_many`](Self::forget_many) for one id. Returns whether it was known.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// db.transaction(|tx| tx.set_ids("paid", &["a@example.org"]))?;
    /// db.transaction(|tx| tx.forget("a@example.org"))?;
    /// assert_eq!(db.count("paid")?, 0);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn forget(&mut self, id: impl AsRef<[u8]>) -> Result<bool> {
        Ok(self.forget_many([id])?.known == 1)
    }

    /// Erases users: their ids and aliases from the dictionary, and their bits and counters from every
    /// [declared](Self::declare) key. An id that is a whole number is also erased from the keys of
    /// direct ids. A key that loses its last member is deleted. Offsets are never given out again.
    ///
    /// Any number of ids take one pass over the keys, in bounded memory. Their bytes leave the
    /// database's files within the hour, across restarts, or at once with [`Db::purge`](crate::Db::purge).
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// db.transaction(|tx| tx.set_ids("paid", &["ada", "bo", "cy"]))?;
    /// db.set("seats", 0)?;
    /// let forgotten = db.transaction(|tx| tx.forget_many(["ada", "bo", "nobody"]))?;
    /// assert_eq!((forgotten.known, db.count("paid")?), (2, 1));
    /// assert_eq!(forgotten.keys.first_undeclared, ["seats".into()]);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn forget_many(&mut self, ids: impl IntoIterator<Item: AsRef<[u8]>>) -> Result<Forgotten> {
        let users = Users {
            mapped: scratch_key("mapped"),
            direct: scratch_key("direct"),
            unseen: scratch_key("unseen"),
        };
        self.as_one_call(|tx| {
            let (mut batch, mut bytes) = (Vec::new(), 0);
            for id in ids {
                bytes += id.as_ref().len() + BYTES_PER_ID;
                batch.push(id);
                if bytes >= BATCH_BYTES {
                    tx.gather_users(&users, &batch)?;
                    batch.clear();
                    bytes = 0;
                }
            }
            tx.gather_users(&users, &batch)?;
            drop(batch);
            tx.erase(users)
        })
    }

    /// Adds the offsets of `ids` to `users`. The dictionary stays as it is until all are gathered,
    /// so an id that is given twice is counted once.
    fn gather_users(&mut self, users: &Users, ids: &[impl AsRef<[u8]>]) -> Result<()> {
        let (mut mapped, mut direct, mut unseen) = (Vec::new(), Vec::new(), Vec::new());
        for (id, offset) in ids.iter().zip(self.offsets_of(ids)?) {
            let number = whole_number(id.as_ref());
            mapped.extend(offset);
            direct.extend(number);
            unseen.extend(number.filter(|_| offset.is_none()));
        }
        self.gather(&users.mapped, &sorted::distinct(&mapped))?;
        self.gather(&users.direct, &sorted::distinct(&direct))?;
        self.gather(&users.unseen, &sorted::distinct(&unseen))
    }

    fn erase(&mut self, users: Users) -> Result<Forgotten> {
        let candidates = self.count(&users.mapped)? + self.count(&users.unseen)?;
        self.unlink(&users.mapped)?;
        self.remove_ids(&users.mapped)?;
        let removal = |sources, unseen| Mapping {
            sources,
            moves: &[],
            unseen,
        };
        let unseen = Some(users.unseen.clone());
        let keys = self.remap_all(&[
            (IdKind::Mapped, removal(users.mapped, None)),
            (IdKind::Direct, removal(users.direct, unseen)),
        ])?;
        let known = candidates - self.count(&users.unseen)?;
        self.run(&users.unseen, Op::Delete)?;
        self.request_purge();
        Ok(Forgotten { known, keys })
    }

    /// Takes the ids at the offsets in `mapped` out of the dictionary, and zeroes their bytes.
    fn remove_ids(&mut self, mapped: &Key) -> Result<()> {
        const IDS_PER_STEP: usize = BATCH_BYTES / BYTES_PER_ID;
        let mut from = 0;
        loop {
            let offsets = self.iter_range(mapped, from..)?.take(IDS_PER_STEP);
            let offsets: Vec<_> = offsets.collect::<Result<_>>()?;
            let Some(last) = offsets.last() else {
                return Ok(());
            };
            from = last + 1;

            let bits = Dictionary::open(self)?.index_bits(&mut Cells::open(self)?, &offsets)?;
            for (index, bits) in Index::BOTH.into_iter().zip(bits) {
                index.remove(self, &bits)?;
            }
            // An id that is found and has no cell has lost that in a salvage.
            let lost = cells::erase(self, &offsets)?;
            let strays = Index::Numbers.bits_to(self, &lost)?;
            Index::Numbers.remove(self, &strays)?;
        }
    }
}

/// The number that an id spells in decimal digits, with no sign.
fn whole_number(id: &[u8]) -> Option<u64> {
    let digits = str::from_utf8(id).ok().filter(|id| !id.starts_with('+'))?;
    digits.parse().ok()
}
