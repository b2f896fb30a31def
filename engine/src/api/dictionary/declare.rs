//! Saying which keys hold users' data.

use super::{Cells, FORGOTTEN, IDS_PER_STEP, Index, key};
use crate::apply::{Mapping, Op};
use crate::bitmap::page::Change;
use crate::{Error, IdKind, Key, KeyKind, PerUser, Result, Transaction};

impl Transaction<'_> {
    /// Marks a key as holding dictionary offsets, so that [`forget`](Self::forget) reaches it, and
    /// creates it if it is missing. A key that already holds other offsets is refused.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// db.set("mon", 1)?;
    /// assert!(db.transaction(|tx| tx.use_ids("mon")).is_err());
    /// assert!(db.transaction(|tx| tx.use_ids("thu")).is_ok());
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn use_ids(&mut self, key: impl Into<Key>) -> Result<()> {
        let key = key.into();
        if let Some(info) = self.info(&key)?.filter(|it| it.count > 0 && !it.uses_ids) {
            let held = info.per_user.map(|it| it.to_string());
            return Err(Error::invalid(format!(
                "key {key} holds {}, which mapped ids would be mixed up with",
                held.as_deref().unwrap_or("raw offsets")
            )));
        }
        self.declare(key, PerUser::MAPPED_BIT)
    }

    /// Says what a key holds for each user, whatever bits it has, and creates it if it is missing.
    /// [`forget`](Self::forget) and [`remap`](Self::remap) then reach it. `None` takes that back.
    ///
    /// Copies and stored results inherit the declaration. If the key holds data of mapped ids that
    /// were forgotten earlier, that is erased now.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// use bitshelf::{Field, IdKind, Overflow};
    /// let (mut tx, streak) = (db.begin()?, Field::unsigned(6)?);
    /// let place = streak.offset_of(tx.allot(&["ada"])?[0])?;
    /// tx.set_field("streaks", streak, place, 12, Overflow::Fail)?;
    /// tx.declare("streaks", streak.per_user(IdKind::Mapped))?;
    /// tx.forget("ada")?;
    /// assert_eq!(tx.field("streaks", streak, place)?, 0);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn declare(
        &mut self,
        key: impl Into<Key>,
        per_user: impl Into<Option<PerUser>>,
    ) -> Result<()> {
        let (key, per_user) = (key.into().writable()?, per_user.into());
        let before = self.entry(&key)?;
        if before.as_ref().is_some_and(|it| it.per_user == per_user) {
            return Ok(());
        }
        if before.as_ref().is_some_and(|it| it.kind == KeyKind::Hash) {
            return Err(Error::invalid(format!(
                "{key} is a hash, which has no offsets"
            )));
        }
        self.as_one_call(|tx| {
            tx.run(&key, Op::Declare(per_user))?;
            if let Some(entry) = before.filter(|entry| entry.count() > 0)
                && let Some(per_user) = per_user.filter(|it| it.ids() == IdKind::Mapped)
            {
                let mapping = Mapping {
                    sources: tx.list_forgotten()?,
                    moves: &[],
                    unseen: None,
                };
                tx.remap_key(&entry, per_user.bits(), &mapping)?;
            }
            Ok(())
        })
    }

    /// Brings the key of forgotten offsets up to date, and returns it. Offsets are never reused,
    /// so its count tells whether any are missing.
    fn list_forgotten(&mut self) -> Result<Key> {
        let (forgotten, mut cells) = (key(FORGOTTEN), Cells::open(self)?);
        let allotted = cells.allotted();
        if self.count(&forgotten)? + Index::count_all(self)? < allotted {
            for first in (0..allotted).step_by(IDS_PER_STEP) {
                let mut offsets = Vec::new();
                for offset in (first..allotted).take(IDS_PER_STEP) {
                    if cells.cell(offset)?.is_forgotten() {
                        offsets.push(offset);
                    }
                }
                self.run(&forgotten, Op::Bits(Change::Set, offsets.into()))?;
            }
        }
        Ok(forgotten)
    }
}
