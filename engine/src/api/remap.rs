//! One pass over all keys that moves or removes some users' data. Erasing users and joining them
//! are both made of it.

use std::sync::Arc;

use super::survey::FEW_USERS;
use crate::apply::{Mapping, Op};
use crate::bitmap::entry::Entry;
use crate::bitmap::page::Change;
use crate::{Error, Expr, IdMode, Key, Result, Space, Transaction};

/// Entries that are listed at a time. A listing pins the state that it began with, so a long one
/// would keep in memory what the transaction has since staged.
const KEYS_PER_STEP: usize = 256;
const MAX_NAMED_KEYS: usize = 20;
const MAX_CHANGED_KEYS: usize = 10_000;

/// What [`Transaction::remap`] does with some users.
#[derive(Clone, Debug)]
pub enum Remap<'a> {
    /// Moves the data of each first offset to the second, all at once. Bits and rows are added to
    /// those of the target, and so are values that [add up](crate::KeyInfo::adds_up). Any other value
    /// is moved only if the target has none, and a counter only if that of the target is zero.
    Move(&'a [(u64, u64)]),
    /// Removes the data of every offset in the expression, however many they are.
    Remove(Expr),
}

/// What a pass over all keys did, and what it had to leave alone. See [`Transaction::remap`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Remapped {
    /// The keys that changed, deleted ones included.
    pub changed_keys: u64,
    /// The keys that lost their last member, and were deleted.
    pub deleted_keys: u64,
    /// The keys that have bits but no [declaration](Transaction::declare), and so may still hold
    /// these users.
    pub undeclared_keys: u64,
    /// The first 20 of those.
    pub first_undeclared: Vec<Key>,
    pub(super) changed: Vec<Key>,
}

impl Transaction<'_> {
    /// Moves or removes users' data in every key that is [declared](Self::declare) for this kind of
    /// ids, in one pass and in bounded memory. The dictionary stays as it is.
    ///
    /// A key of bits that loses its last member is deleted, since its name may be that user's data.
    /// The commit writes a checkpoint, so gather many users into one call.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// use bitshelf::{IdMode, Remap};
    /// let mut tx = db.begin()?;
    /// tx.set_ids("visited", &["device-7"])?;
    /// let offsets = tx.allot(&["device-7", "ada"])?;
    /// tx.remap(IdMode::Mapped, Remap::Move(&[(offsets[0], offsets[1])]))?;
    /// assert_eq!(tx.get_many("visited", &offsets)?, [false, true]);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn remap(&mut self, ids: IdMode, remap: Remap<'_>) -> Result<Remapped> {
        let sources = scratch_key("sources");
        let mut moves = Vec::new();
        self.as_one_call(|tx| {
            match remap {
                Remap::Remove(who) => drop(tx.store_in(&sources, who)?),
                Remap::Move(pairs) => {
                    moves = sorted_moves(pairs)?;
                    let offsets: Vec<_> = moves.iter().map(|(from, _)| *from).collect();
                    tx.gather(&sources, &offsets)?;
                }
            }
            let mapping = Mapping {
                sources,
                moves: &moves,
                unseen: None,
            };
            tx.remap_all(&[(ids, mapping)])
        })
    }

    /// Adds ascending offsets to a scratch key, without putting them in the log.
    pub(super) fn gather(&mut self, scratch: &Key, offsets: &[u64]) -> Result<()> {
        if offsets.is_empty() {
            return Ok(());
        }
        self.rearrange(|editor| {
            editor.unlogged = true;
            editor.apply(scratch, &Op::Bits(Change::Set, offsets.into()))?;
            Ok(())
        })
    }

    /// Applies each mapping to the keys of its kind of ids, and then deletes its sources.
    pub(super) fn remap_all(&mut self, mappings: &[(IdMode, Mapping<'_>)]) -> Result<Remapped> {
        let mut few = Vec::new();
        for (mode, Mapping { sources, .. }) in mappings {
            // Storing folds the pending flips in, which every key's walk would otherwise do again.
            if self.entry(sources)?.is_some() {
                self.store_in(sources, sources.into())?;
            }
            let are_few = self.count(sources)? <= FEW_USERS as u64;
            few.push((
                *mode,
                are_few.then(|| self.iter(sources)?.collect()).transpose()?,
            ));
        }
        let visit = |tx: &mut Self, entry: &Arc<Entry>, done: &mut Remapped| -> Result<()> {
            let Some(per_user) = entry.per_user else {
                done.note_undeclared(entry);
                return Ok(());
            };
            let Some(index) = mappings.iter().position(|(ids, _)| *ids == per_user.ids()) else {
                return Ok(());
            };
            let may_hold = |offsets: &Vec<u64>| tx.may_hold(entry, offsets);
            if few[index].1.as_ref().map_or(Ok(true), may_hold)?
                && tx.remap_key(entry, per_user.bits(), &mappings[index].1)?
            {
                done.note_changed(&entry.key);
                let is_emptied = tx
                    .state
                    .entry(&entry.key)?
                    .is_some_and(|it| it.count() == 0);
                if is_emptied && per_user.bits() == 1 {
                    done.deleted_keys += 1;
                    tx.run(&entry.key, Op::Delete)?;
                }
            }
            Ok(())
        };
        let mut done = Remapped::default();
        if let Some((keys, others)) = self.surveyed_keys(&few)? {
            done = others;
            for key in keys.iter().filter(|key| key.space() != Space::ENGINE) {
                (self.state.entry(key)?).map_or(Ok(()), |entry| visit(self, &entry, &mut done))?;
            }
        } else {
            self.each_entry(|tx, entry| visit(tx, entry, &mut done))?;
        }
        for (_, mapping) in mappings {
            self.run(&mapping.sources, Op::Delete)?;
        }
        Ok(done)
    }

    /// Shows `visit` every entry but the engine's own, expired or not. It may change them.
    fn each_entry(
        &mut self,
        mut visit: impl FnMut(&mut Self, &Arc<Entry>) -> Result<()>,
    ) -> Result<()> {
        let mut next = Key::before_all();
        loop {
            let mut listing = self.all_entries();
            listing.restart_at(next);
            let entries: Vec<_> = listing.take(KEYS_PER_STEP).collect::<Result<_>>()?;
            let Some(last) = entries.last() else {
                return Ok(());
            };
            next = last.key.successor();
            self.check_cancelled()?;
            for entry in entries.iter().filter(|it| it.key.space() != Space::ENGINE) {
                visit(self, entry)?;
            }
        }
    }

    /// Returns whether the key changed.
    pub(super) fn remap_key(
        &mut self,
        entry: &Arc<Entry>,
        bits: u32,
        mapping: &Mapping<'_>,
    ) -> Result<bool> {
        if self.entry(&mapping.sources)?.is_none() {
            return Ok(false);
        }
        self.rearrange(|editor| editor.remap(entry, bits, mapping))
    }
}

impl Remapped {
    /// All keys that changed, unless they are over 10,000.
    pub fn changed(&self) -> Option<&[Key]> {
        Some(&self.changed[..]).filter(|keys| keys.len() as u64 == self.changed_keys)
    }

    fn note_changed(&mut self, key: &Key) {
        self.changed_keys += 1;
        if self.changed.len() < MAX_CHANGED_KEYS {
            self.changed.push(key.clone());
        }
    }

    /// Whether the key is one that a pass has to name as undeclared.
    pub(super) fn names(entry: &Entry) -> bool {
        let is_own = [Space::BOOKKEEPING, Space::ENGINE].contains(&entry.key.space());
        entry.per_user.is_none() && entry.count() > 0 && !is_own
    }

    pub(super) fn note_undeclared(&mut self, entry: &Entry) {
        if Self::names(entry) {
            self.undeclared_keys += 1;
            if self.first_undeclared.len() < MAX_NAMED_KEYS {
                self.first_undeclared.push(entry.key.clone());
            }
        }
    }
}

/// A key of the engine's own, which exists only during one call.
pub(super) fn scratch_key(name: &str) -> Key {
    Key::in_space(Space::ENGINE, format!("scratch:{name}"))
}

fn sorted_moves(pairs: &[(u64, u64)]) -> Result<Vec<(u64, u64)>> {
    let mut moves = pairs.to_vec();
    moves.sort_unstable();
    moves.dedup();
    if let Some([(from, one), (_, other)]) = moves.array_windows().find(|[a, b]| a.0 == b.0) {
        return Err(Error::invalid(format!(
            "offset {from} cannot move to both {one} and {other}"
        )));
    }
    moves.retain(|(from, to)| from != to);
    Ok(moves)
}
