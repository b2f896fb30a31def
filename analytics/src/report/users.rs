//! The users behind a number.

use bitshelf::{Block, Expr, Key, Transaction, View};
use roaring::RoaringTreemap;

use super::Reports;
use crate::store::History;
use crate::{Error, Result};

const BATCH: usize = 1 << 16;

/// The users behind one number of a report. Use it with the view that the report read.
///
/// ```
/// use bitshelf_analytics::{Error, Reports, Time, track};
///
/// # let dir = tempfile::tempdir()?;
/// # let db = bitshelf::Db::open(dir.path())?;
/// let mut tx = db.begin()?;
/// track(&mut tx, "login", "ada", Time::Now)?;
/// let users = Reports::new(&tx)?.active_users("login", None)?;
///
/// let mut ids = Vec::new();
/// users.for_each_id(&tx, |id| Ok::<_, Error>(ids.push(id.to_vec())))?;
/// assert_eq!(ids, [b"ada"]);
/// assert_eq!(users.store(&mut tx, "audience")?, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Users {
    set: Set,
    mapped: bool,
}

enum Set {
    Expr(Expr),
    /// Found by a scan, where no expression of reasonable size says who they are.
    Found(RoaringTreemap),
}

impl Reports<'_> {
    pub(super) fn users(&self, of: &History, users: Expr) -> Users {
        Users {
            set: Set::Expr(self.narrow(users)),
            mapped: of.uses_ids(),
        }
    }
}

/// Adds the users at the set bits of `words`, which start at word `first` of `block`.
pub(super) fn collect(found: &mut RoaringTreemap, block: &Block, first: usize, words: &[u64]) {
    for (index, &(mut word)) in words.iter().enumerate() {
        while word != 0 {
            let position = (first + index) * 64 + word.trailing_zeros() as usize;
            found.insert(block.offset(position));
            word &= word - 1;
        }
    }
}

impl Users {
    pub(super) fn found(of: &History, threads: impl IntoIterator<Item = RoaringTreemap>) -> Users {
        Users {
            set: Set::Found(
                threads
                    .into_iter()
                    .fold(RoaringTreemap::new(), |a, b| a | b),
            ),
            mapped: of.uses_ids(),
        }
    }

    /// How many they are.
    pub fn count(&self, view: &View) -> Result<u64> {
        Ok(match &self.set {
            Set::Expr(expr) => view.count(expr)?,
            Set::Found(found) => found.len(),
        })
    }

    /// Calls `visit` with each user's own id, in the order of their offsets.
    pub fn for_each_id<E: From<Error>>(
        &self,
        view: &View,
        mut visit: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut digits = itoa::Buffer::new();
        let mut visit_batch =
            |offsets: &[u64]| {
                if !self.mapped {
                    return offsets
                        .iter()
                        .try_for_each(|&o| visit(digits.format(o).as_bytes()));
                }
                let ids = view.ids_of(offsets).map_err(Error::from)?;
                ids.iter().zip(offsets).try_for_each(|(id, offset)| match id {
                Some(id) => visit(id),
                None => Err(E::from(Error::Mismatch(format!(
                    "offset {offset} has no id: it was set directly in a bitmap of mapped ids"
                )))),
            })
            };
        match &self.set {
            Set::Found(found) => batches(found).try_for_each(|batch| visit_batch(&batch)),
            Set::Expr(expr) => {
                let mut offsets = view.iter(expr).map_err(Error::from)?;
                while let Some(batch) = offsets.next_batch().map_err(Error::from)? {
                    visit_batch(batch)?;
                }
                Ok(())
            }
        }
    }

    /// Replaces `key` with these users, and returns their number.
    pub fn store(&self, tx: &mut Transaction, key: impl Into<Key>) -> Result<u64> {
        let key = key.into();
        let found = match &self.set {
            Set::Expr(expr) => return Ok(tx.store(key, expr)?),
            Set::Found(found) => found,
        };
        tx.delete(&key)?;
        tx.grow(&key, 0)?;
        if self.mapped {
            tx.use_ids(&key)?;
        }
        for batch in batches(found) {
            tx.set_many(&key, &batch)?;
        }
        Ok(found.len())
    }
}

fn batches(found: &RoaringTreemap) -> impl Iterator<Item = Vec<u64>> {
    let mut offsets = found.iter();
    std::iter::from_fn(move || {
        let batch: Vec<u64> = offsets.by_ref().take(BATCH).collect();
        (!batch.is_empty()).then_some(batch)
    })
}
