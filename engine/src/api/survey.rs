//! Finds the keys that hold a few users before a transaction begins, so that other writers need not
//! wait while erasing or joining them looks at every key.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashSet;

use super::dictionary;
use crate::bitmap::entry::Entry;
use crate::runtime::Holders;
use crate::{Db, Error, IdMode, Key, KeyKind, Remapped, Result, Space, Transaction, View};

/// For more users than this, a pass over all keys is about as quick as visiting their own.
pub(super) const FEW_USERS: usize = 1024;
/// More names than this are not held in memory.
const MOST_KEYS: usize = 1 << 17;

/// Which keys hold some users. See [`Db::survey`].
#[derive(Clone)]
pub struct Survey(Option<Arc<Holders>>);

impl Db {
    /// [`transaction`](Self::transaction), for work that will [forget](Transaction::forget) these ids, or
    /// [join](Transaction::join_ids) them to others.
    ///
    /// It first finds their keys on a snapshot, while others go on writing. Those calls then visit only
    /// these keys and any that have changed since. The outcome is the same, also for other ids.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// db.transaction(|tx| tx.set_ids("paid", &["ada", "bo"]))?;
    /// db.transaction_for(&["ada"], |tx| tx.forget("ada"))?;
    /// assert_eq!(db.count("paid")?, 1);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn transaction_for<T, E: From<Error>>(
        &self,
        ids: &[impl AsRef<[u8]>],
        work: impl FnOnce(&mut Transaction) -> Result<T, E>,
    ) -> Result<T, E> {
        let survey = self.survey(ids)?;
        self.transaction(|tx| {
            tx.use_survey(&survey);
            work(tx)
        })
    }

    /// The first half of [`transaction_for`](Self::transaction_for), for a program that begins its
    /// transactions itself. A survey holds a snapshot until it is dropped.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// db.transaction(|tx| tx.set_ids("paid", &["ada", "bo"]))?;
    /// let survey = db.survey(&["ada"])?;
    /// let mut tx = db.begin()?;
    /// tx.use_survey(&survey);
    /// tx.forget("ada")?;
    /// tx.commit()?;
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn survey(&self, ids: &[impl AsRef<[u8]>]) -> Result<Survey> {
        Ok(Survey(match ids.len() {
            1..=FEW_USERS => find_holders(self.view()?, ids)?.map(Arc::new),
            _ => None,
        }))
    }
}

fn find_holders(view: View, ids: &[impl AsRef<[u8]>]) -> Result<Option<Holders>> {
    let (offsets, mut keys) = (dictionary::all_offsets_of(&view, ids)?, Vec::new());
    let mut undeclared = Remapped::default();
    for entry in view.all_entries() {
        let entry = entry?;
        view.check_cancelled()?;
        match entry.per_user {
            _ if entry.key.space() == Space::ENGINE => {}
            None => undeclared.note_undeclared(&entry),
            Some(held) if view.may_hold(&entry, &offsets[held.ids() as usize])? => {
                keys.push(entry.key.clone());
            }
            Some(_) => {}
        }
        if keys.len() > MOST_KEYS {
            return Ok(None);
        }
    }
    Ok(Some(Holders {
        undeclared_keys: undeclared.undeclared_keys,
        first_undeclared: undeclared.first_undeclared,
        view,
        offsets,
        keys,
    }))
}

impl Transaction<'_> {
    /// Lets the calls that forget or join the surveyed users visit only their keys, and any that have
    /// changed since. It never changes their outcome. See [`Db::survey`].
    pub fn use_survey(&mut self, survey: &Survey) {
        self.survey.clone_from(&survey.0);
    }

    /// The only keys that can hold these offsets of each mode, if the transaction's survey tells, and
    /// what a pass would find undeclared among all other keys.
    pub(super) fn surveyed_keys(
        &self,
        sources: &[(IdMode, Option<Vec<u64>>)],
    ) -> Result<Option<(BTreeSet<Key>, Remapped)>> {
        let Some(survey) = &self.survey else {
            return Ok(None);
        };
        let is_surveyed = |(mode, offsets): &(IdMode, Option<Vec<u64>>)| {
            let known = &survey.offsets[*mode as usize];
            (offsets.as_ref())
                .is_some_and(|all| all.iter().all(|it| known.binary_search(it).is_ok()))
        };
        let changed = sources
            .iter()
            .all(is_surveyed)
            .then(|| self.changed_since(&survey.view));
        let Some(mut keys) = changed.transpose()?.flatten() else {
            return Ok(None);
        };
        let mut others = Remapped {
            undeclared_keys: survey.undeclared_keys,
            first_undeclared: survey.first_undeclared.clone(),
            ..Remapped::default()
        };
        others.first_undeclared.retain(|key| !keys.contains(key));
        for key in &keys {
            let before = survey.view.state.entry(key)?;
            others.undeclared_keys -= u64::from(before.is_some_and(|it| Remapped::names(&it)));
        }
        keys.extend(survey.keys.iter().cloned());
        Ok(Some((keys, others)))
    }
}

impl View {
    /// Every key that has been written since the `earlier` view of this database, and maybe some
    /// more, unless they are too many.
    fn changed_since(&self, earlier: &View) -> Result<Option<BTreeSet<Key>>> {
        let [old, new] = [earlier, self].map(|view| &view.state.settled.checkpoint);
        // Blob ids mean the same in two views only if those share a cache.
        if !Arc::ptr_eq(&old.cache, &new.cache) {
            return Ok(None);
        }
        let (all, mut keys) = (Key::before_all(), BTreeSet::new());
        let mut note = |key: &[u8], entry: Option<&Entry>| {
            if entry.is_none_or(|entry| entry.version > earlier.state.version) {
                keys.extend(Key::decode(key));
            }
            keys.len() <= MOST_KEYS
        };
        let mut changes = self.state.changes(&all, &all);
        let mut fits = changes.all(|row| note(row.key, row.entry().as_deref()));
        let known = HashSet::from_iter(old.root.sections.iter().map(|section| section.id));
        for (index, section) in new.root.sections.iter().enumerate() {
            if fits && !known.contains(&section.id) {
                let entries = new.checked(section.id, new.section(index)?.entries())?;
                fits = (entries.iter()).all(|entry| note(entry.key.bytes(), Some(entry)));
            }
        }
        Ok(fits.then_some(keys))
    }

    /// Whether a declared key may hold data at one of some ascending offsets. It says no far sooner
    /// than a query would.
    pub(super) fn may_hold(&self, entry: &Entry, offsets: &[u64]) -> Result<bool> {
        let bits = entry.per_user.map_or(1, |held| held.bits());
        if entry.kind != KeyKind::Rows {
            return Ok(
                !offsets.is_empty() && (bits > 1 || !self.held_by(entry, offsets)?.is_empty())
            );
        }
        for slot in entry.slots() {
            let mut within = offsets
                .iter()
                .filter(|it| (slot.first..=slot.last).contains(it))
                .peekable();
            if within.peek().is_some() {
                let chunk = entry.rows(&self.state.settled, slot)?;
                if within.any(|offset| chunk.members().contains(*offset)) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
}
