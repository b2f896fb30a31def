//! Erasing users: their ids from the dictionary, and their data from every key.

use super::id::direct_offset;
use super::{Cells, Dictionary, FORGOTTEN, Index, cells, key};
use crate::api::remap::scratch_key;
use crate::apply::{Mapping, Op};
use crate::bitmap::sorted;
use crate::{IdMode, Key, Remapped, Result, Transaction};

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

type Note<'a, Tx> = &'a mut dyn FnMut(&mut Tx, &[&[u8]]) -> Result<()>;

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
        self.forget_with(ids, |_, _| Ok(()))
    }

    /// [`forget_many`](Self::forget_many), which shows `note` the ids that it is about to erase, some
    /// at a time: those given, known or not, and all other ids of the same users. An id may come twice.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// let (mut tx, mut erased) = (db.begin()?, Vec::new());
    /// tx.join_ids(&[("phone", "ada")])?;
    /// tx.forget_with(["ada"], |_, ids| Ok(erased.extend(ids.iter().map(|id| id.to_vec()))))?;
    /// assert!(erased.contains(&b"phone".to_vec()));
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn forget_with(
        &mut self,
        ids: impl IntoIterator<Item: AsRef<[u8]>>,
        mut note: impl FnMut(&mut Self, &[&[u8]]) -> Result<()>,
    ) -> Result<Forgotten> {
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
                    tx.gather_users(&users, &batch, &mut note)?;
                    batch.clear();
                    bytes = 0;
                }
            }
            tx.gather_users(&users, &batch, &mut note)?;
            drop(batch);
            tx.erase(users, &mut note)
        })
    }

    /// Adds the offsets of `ids` to `users`. The dictionary stays as it is until all are gathered,
    /// so an id that is given twice is counted once.
    fn gather_users(
        &mut self,
        users: &Users,
        ids: &[impl AsRef<[u8]>],
        note: Note<'_, Self>,
    ) -> Result<()> {
        note(self, &Vec::from_iter(ids.iter().map(AsRef::as_ref)))?;
        let (mut mapped, mut direct, mut unseen) = (Vec::new(), Vec::new(), Vec::new());
        for (id, offset) in ids.iter().zip(self.offsets_of(ids)?) {
            let number = direct_offset(id.as_ref());
            mapped.extend(offset);
            direct.extend(number);
            unseen.extend(number.filter(|_| offset.is_none()));
        }
        self.gather(&users.mapped, &sorted::distinct(&mapped))?;
        self.gather(&users.direct, &sorted::distinct(&direct))?;
        self.gather(&users.unseen, &sorted::distinct(&unseen))
    }

    fn erase(&mut self, users: Users, note: Note<'_, Self>) -> Result<Forgotten> {
        let candidates = self.count(&users.mapped)? + self.count(&users.unseen)?;
        self.unlink(&users.mapped)?;
        self.remove_ids(&users.mapped, note)?;
        let removal = |sources, unseen| Mapping {
            sources,
            moves: &[],
            unseen,
        };
        let unseen = Some(users.unseen.clone());
        let keys = self.remap_all(&[
            (IdMode::Mapped, removal(users.mapped, None)),
            (IdMode::Direct, removal(users.direct, unseen)),
        ])?;
        let known = candidates - self.count(&users.unseen)?;
        self.run(&users.unseen, Op::Delete)?;
        self.request_purge();
        Ok(Forgotten { known, keys })
    }

    /// Takes the ids at the offsets in `mapped` out of the dictionary, and zeroes their bytes.
    fn remove_ids(&mut self, mapped: &Key, note: Note<'_, Self>) -> Result<()> {
        const IDS_PER_STEP: usize = BATCH_BYTES / BYTES_PER_ID;
        let mut from = 0;
        loop {
            let offsets = self.iter_range(mapped, from..)?.take(IDS_PER_STEP);
            let offsets: Vec<_> = offsets.collect::<Result<_>>()?;
            let Some(last) = offsets.last() else {
                return Ok(());
            };
            from = last + 1;
            let ids = self.ids_of(&offsets)?;
            note(
                self,
                &Vec::from_iter(ids.iter().flatten().map(Vec::as_slice)),
            )?;
            self.gather(&key(FORGOTTEN), &offsets)?;
            self.dictionary = None;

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
