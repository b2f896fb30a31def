//! Asking a key about users by their own ids, whichever way it turns ids into offsets.

use super::id::direct_offset;
use crate::{Error, Expr, IdMode, Key, PerUser, Result, Transaction, View};

/// Offsets whose ids are looked up at a time. An id can have 64 KiB.
const IDS_PER_LOOKUP: usize = 512;

impl View {
    /// Whether a key holds this user. A key of raw offsets is refused, since its bit at the id's
    /// offset would be someone else's.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// let mut tx = db.begin()?;
    /// tx.set_ids("paid", &["ada", "7"])?;
    /// assert_eq!(tx.clear_ids("paid", &["ada", "bo"])?, 1);
    /// assert!(tx.has_id("paid", "7.0")? && !tx.has_id("paid", "ada")?);
    /// tx.set("seats", 1)?;
    /// assert!(tx.has_id("seats", "7").is_err());
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn has_id(&self, key: impl Into<Key>, id: impl AsRef<[u8]>) -> Result<bool> {
        let key = key.into();
        (self.offsets_in(&key, &[id])?[0]).map_or(Ok(false), |offset| self.get(key, offset))
    }

    /// The offset that each id has, or would have, in a key of users. See [`has_id`](Self::has_id).
    pub fn offsets_in(
        &self,
        key: impl Into<Key>,
        ids: &[impl AsRef<[u8]>],
    ) -> Result<Vec<Option<u64>>> {
        let key = key.into();
        if self.entry(&key)?.and_then(|entry| entry.per_user) == Some(PerUser::bit(IdMode::Direct))
        {
            return Ok(ids.iter().map(|id| direct_offset(id.as_ref())).collect());
        }
        self.check_mapped(&key)?;
        self.offsets_of(ids)
    }

    /// Refuses a key that has data, and is no set of mapped ids.
    pub(super) fn check_mapped(&self, key: &Key) -> Result<()> {
        let Some(entry) = self
            .entry(key)?
            .filter(|it| it.count() > 0 && !it.is_mapped())
        else {
            return Ok(());
        };
        let held = (entry.per_user).map_or("raw offsets".into(), |held| held.to_string());
        Err(Error::invalid(format!(
            "{key} holds {held}, not mapped ids"
        )))
    }

    /// How the offsets of `expr` stand for users, for [`for_each_id_at`](Self::for_each_id_at). It
    /// refuses counters, and raw offsets that may or may not have come from the dictionary.
    pub fn id_mode_of(&self, expr: impl Into<Expr>) -> Result<IdMode> {
        let expr = expr.into();
        match self.per_user(&expr)? {
            Some(held) if held.bits() == 1 => Ok(held.ids()),
            Some(held) => Err(Error::invalid(format!(
                "these are {held}, not a set of users"
            ))),
            None if self.id_mode()? == IdMode::Direct || self.min(expr)?.is_none() => {
                Ok(IdMode::Direct)
            }
            None => Err(Error::invalid(
                "these are raw offsets, not ids; if they do stand for users, declare their keys",
            )),
        }
    }

    /// Shows `visit` the id of each offset in turn. An offset without one is an error.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// db.transaction(|tx| tx.set_ids("paid", &["ada", "bo"]))?;
    /// let (view, mut winners) = (db.snapshot()?, Vec::new());
    /// view.for_each_id_at(view.id_mode_of("paid")?, &view.sample("paid", 1, 7)?, |id| {
    ///     winners.push(id.to_vec());
    ///     Ok::<_, bitshelf::Error>(())
    /// })?;
    /// assert!(winners == [b"ada"] || winners == [b"bo"]);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn for_each_id_at<E: From<Error>>(
        &self,
        ids: IdMode,
        offsets: &[u64],
        mut visit: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        if ids == IdMode::Direct {
            return (offsets.iter()).try_for_each(|offset| visit(offset.to_string().as_bytes()));
        }
        for offsets in offsets.chunks(IDS_PER_LOOKUP) {
            for (id, offset) in self.ids_of(offsets)?.into_iter().zip(offsets) {
                visit(&id.ok_or_else(|| Error::invalid(format!("offset {offset} has no id")))?)?;
            }
        }
        Ok(())
    }

    /// Shows `visit` the id of each user in `expr`, by ascending offset.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// db.transaction(|tx| tx.set_ids("paid", &["ada", "bo"]))?;
    /// let mut text = Vec::new();
    /// db.snapshot()?.for_each_id("paid", |id| Ok::<_, bitshelf::Error>(text.extend_from_slice(id)))?;
    /// assert_eq!(text, b"adabo");
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn for_each_id<E: From<Error>>(
        &self,
        expr: impl Into<Expr>,
        mut visit: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let expr = expr.into();
        let (ids, mut members) = (self.id_mode_of(&expr)?, self.iter(expr)?);
        while let Some(offsets) = members.next_batch()? {
            self.for_each_id_at(ids, offsets, &mut visit)?;
        }
        Ok(())
    }
}

impl Transaction<'_> {
    /// Takes users out of a key, and returns how many it held. See [`has_id`](View::has_id).
    pub fn clear_ids(&mut self, key: impl Into<Key>, ids: &[impl AsRef<[u8]>]) -> Result<u64> {
        let key = key.into();
        let offsets = Vec::from_iter(self.offsets_in(&key, ids)?.into_iter().flatten());
        self.clear_many(key, &offsets)
    }
}
