//! Saying which keys hold users' data.

use super::{Cells, FORGOTTEN, IDS_PER_STEP, Index, SEED, key, upgrade};
use crate::apply::{Mapping, Op};
use crate::bitmap::entry::Entry;
use crate::bitmap::page::Change;
use crate::{Error, Field, IdMode, Key, KeyKind, PerUser, Result, Transaction, Values, View};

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
        self.check_mapped(&key)?;
        self.declare(key, PerUser::MAPPED_BIT)
    }

    /// Says what a key holds for each user, and creates it if it is missing.
    /// [`forget`](Self::forget) and [`remap`](Self::remap) then reach it. `None` takes that back.
    ///
    /// Copies and stored results inherit the declaration. If the key holds data of mapped ids that
    /// were forgotten earlier, that is erased now.
    ///
    /// A wrong declaration would have other users' data erased. So a key with data is refused if it is
    /// declared otherwise, or if it is said to hold mapped ids and has an offset that no id was given.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// use bitshelf::{Field, IdMode, Overflow};
    /// let (mut tx, streak) = (db.begin()?, Field::unsigned(6)?);
    /// let place = streak.offset_of(tx.allot(&["ada"])?[0])?;
    /// tx.set_field("streaks", streak, place, 12, Overflow::Fail)?;
    /// tx.declare("streaks", streak.per_user(IdMode::Mapped))?;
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
        self.check_declaration(&key, per_user)?;
        // Declaring a key that has bits is how the days of an event are made alike, one by one.
        if (before.as_ref()).is_none_or(|it| it.count() == 0 && it.kind == KeyKind::Bitmap) {
            self.check_replace(&key, per_user)?;
        }
        self.as_one_call(|tx| {
            tx.run(&key, Op::Declare(per_user))?;
            // Writes are checked only where there is a dictionary.
            if per_user.is_some_and(|it| it.ids() == IdMode::Mapped) && !tx.has_dictionary()? {
                upgrade::open_for_adding(tx)?;
            }
            if let Some(entry) = before.filter(|entry| entry.count() > 0)
                && let Some(per_user) = per_user.filter(|it| it.ids() == IdMode::Mapped)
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

    /// [`declare`](Self::declare) for a key of users: one bit for each, or a `counter`. Returns
    /// whether that is news.
    ///
    /// Without `ids`, its offsets are taken to come from where the [database's](View::id_mode) do.
    /// That guess is refused if the key may as well hold an application's own numbers and a wrong
    /// guess would erase one: if the key is older than the dictionary, or holds a forgotten offset.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// let mut tx = db.begin()?;
    /// tx.set("own", 0)?;
    /// let offsets = tx.allot(&["ada"])?;
    /// tx.set_many("seen", &offsets)?;
    /// assert!(tx.declare_users("seen", None, None)?);
    /// assert!(tx.declare_users("own", None, None).is_err());
    /// assert!(tx.declare_users("own", None, Some(bitshelf::IdMode::Direct))?);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn declare_users(
        &mut self,
        key: impl Into<Key>,
        counter: Option<Field>,
        ids: Option<IdMode>,
    ) -> Result<bool> {
        let (key, mode) = (key.into(), ids.map_or_else(|| self.id_mode(), Ok)?);
        let wanted = counter.map_or(PerUser::bit(mode), |field| field.per_user(mode));
        let before = self.entry(&key)?;
        if before
            .as_ref()
            .is_some_and(|it| it.per_user == Some(wanted))
        {
            return Ok(false);
        }
        self.check_declaration(&key, Some(wanted))?;
        if let (None, IdMode::Mapped, Some(entry)) = (ids, mode, before)
            && self.may_hold_direct_ids(&entry, wanted.bits())?
        {
            return Err(Error::invalid(format!(
                "{key} may hold mapped ids or an application's own numbers, and a wrong guess would \
                 erase another user; say whether its ids are mapped or direct"
            )));
        }
        self.declare(key, wanted).map(|()| true)
    }

    fn may_hold_direct_ids(&self, entry: &Entry, bits: u32) -> Result<bool> {
        let seed = self.entry(&key(SEED))?;
        if entry.count() == 0 || seed.is_none_or(|seed| entry.version < seed.version) {
            return Ok(entry.count() > 0);
        }
        let mut is_held = false;
        self.for_each_forgotten(|offsets| {
            for offset in offsets {
                let settled = &self.state.settled;
                is_held |= match entry.kind {
                    KeyKind::Bitmap => entry.read_counter(settled, *offset, bits.into())? != 0,
                    KeyKind::Rows => !self
                        .rows(&entry.key)?
                        .read_at(&[*offset])?
                        .offsets
                        .is_empty(),
                    _ => self.value(&entry.key, *offset)?.is_some(),
                };
            }
            Ok(())
        })?;
        Ok(is_held)
    }

    /// Brings the key of forgotten offsets up to date, and returns it.
    fn list_forgotten(&mut self) -> Result<Key> {
        let (forgotten, before) = (key(FORGOTTEN), self.duplicate());
        if !before.lists_all_forgotten()? {
            self.dictionary = None;
            before.for_each_forgotten(|offsets| {
                let op = Op::Bits(Change::Set, offsets.into());
                self.run(&forgotten, op).map(drop)
            })?;
        }
        Ok(forgotten)
    }
}

impl View {
    fn has_dictionary(&self) -> Result<bool> {
        Ok(self.entry(&key(SEED))?.is_some())
    }

    /// Refuses a declaration that what the key holds shows to be wrong.
    pub(crate) fn check_declaration(&self, key: &Key, wanted: Option<PerUser>) -> Result<()> {
        let (Some(entry), Some(wanted)) = (self.entry(key)?, wanted) else {
            return Ok(());
        };
        let bits = u64::from(wanted.bits());
        let problem = match entry.per_user {
            _ if entry.kind == KeyKind::Hash => "is a hash, which has no offsets".to_owned(),
            _ if entry.kind != KeyKind::Bitmap && bits > 1 => {
                format!("holds {}, not counters", entry.kind)
            }
            _ if entry.count() == 0 => return Ok(()),
            Some(held) if held == wanted => return Ok(()),
            Some(held) => format!("is declared to hold {held}, not {wanted}"),
            None if wanted.ids() == IdMode::Direct => return Ok(()),
            None => match self.offset_from(&entry, self.allotted()? * bits)? {
                Some(bit) => format!(
                    "does not hold {wanted}: no id has the offset {}",
                    bit / bits
                ),
                None => return Ok(()),
            },
        };
        Err(Error::invalid(format!("{key} {problem}")))
    }

    /// An offset from `from` on at which the key has a bit, a value or a row.
    fn offset_from(&self, entry: &Entry, from: u64) -> Result<Option<u64>> {
        match entry.kind {
            KeyKind::Values => self.first_set(Values::from(&entry.key).within(..), from),
            KeyKind::Rows => {
                let rows = self.rows(&entry.key)?;
                let last = rows.outline().map(|(offsets, _)| *offsets.end()).max();
                Ok(last.filter(|last| *last >= from))
            }
            _ => self.first_set(&entry.key, from),
        }
    }

    /// Offsets are never reused, so a count tells whether the key of forgotten ones lacks any. It
    /// can, since earlier versions wrote it only when they needed it.
    fn lists_all_forgotten(&self) -> Result<bool> {
        Ok(self.count(key(FORGOTTEN))? + Index::count_all(self)? >= self.allotted()?)
    }

    /// Shows `visit` the offsets of forgotten ids, ascending.
    fn for_each_forgotten(&self, mut visit: impl FnMut(&[u64]) -> Result<()>) -> Result<()> {
        if self.lists_all_forgotten()? {
            let mut listed = self.iter(key(FORGOTTEN))?;
            while let Some(offsets) = listed.next_batch()? {
                visit(offsets)?;
            }
            return Ok(());
        }
        let mut cells = Cells::open(self)?;
        for first in (0..cells.allotted()).step_by(IDS_PER_STEP) {
            let mut offsets = Vec::new();
            for offset in (first..cells.allotted()).take(IDS_PER_STEP) {
                if cells.cell(offset)?.is_forgotten() {
                    offsets.push(offset);
                }
            }
            visit(&offsets)?;
        }
        Ok(())
    }
}
