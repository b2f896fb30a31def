//! Making one id another name for the user who has another.
//!
//! An alias keeps a cell and an offset of its own, which no key holds. Its link leads straight to
//! its user's offset, since an id that has aliases never becomes one here, and `unite` redirects them.

use foldhash::{HashMap, HashSet};

use super::index::{LOW, with_prefixes};
use super::{IDS_PER_STEP, UNKNOWN, key};
use crate::apply::Op;
use crate::bitmap::page::Change;
use crate::bitmap::sorted;
use crate::{IdMode, Key, Remap, Result, Transaction, View};

pub(super) const LINKS: &str = "links";
pub(super) const LINKED: &str = "linked";

/// What [`Transaction::join_ids`] did with its pairs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Joined {
    /// Ids that are now another name for their user.
    pub joined: u64,
    /// Ids that were that already.
    pub known: u64,
    /// Ids that belong to another user, or are a user with aliases, and stay so.
    pub shared: u64,
}

impl Transaction<'_> {
    /// Makes the first id of each pair an alias of the second. Its data in every
    /// [declared](Self::declare) key moves to that user, and from now on it has their offset.
    /// [Forgetting](Self::forget) either of them erases both.
    ///
    /// An alias stays with its first user, and an id that has aliases never becomes one, so two such
    /// users are never merged. All pairs together take one pass over the keys.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// let mut tx = db.begin()?;
    /// tx.set_ids("visited", &["device-7", "ada"])?;
    /// let done = tx.join_ids(&[("device-7", "ada"), ("device-7", "bo")])?;
    /// assert_eq!((done.joined, done.shared, tx.count("visited")?), (1, 1, 1));
    /// assert_eq!(tx.offset_of("device-7")?, tx.offset_of("ada")?);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn join_ids(&mut self, pairs: &[(impl AsRef<[u8]>, impl AsRef<[u8]>)]) -> Result<Joined> {
        self.as_one_call(|tx| {
            let first_new = tx.allotted()?;
            let (mut done, mut moves) = (Joined::default(), Vec::new());
            for pairs in pairs.chunks(IDS_PER_STEP / 8) {
                // With the users first, their offsets stay dense.
                let users = tx.allot(&Vec::from_iter(pairs.iter().map(|pair| &pair.1)))?;
                let aliases = tx.allot(&Vec::from_iter(pairs.iter().map(|pair| &pair.0)))?;
                let links = tx.link(&aliases, &users, &mut done)?;
                // An id that was allotted just now has no data to move.
                moves.extend(links.into_iter().filter(|(alias, _)| *alias < first_new));
            }
            if !moves.is_empty() {
                tx.remap(IdMode::Mapped, Remap::Move(&moves))?;
            }
            Ok(done)
        })
    }

    /// Stores the links that are allowed, and returns them.
    fn link(
        &mut self,
        aliases: &[u64],
        users: &[u64],
        done: &mut Joined,
    ) -> Result<HashMap<u64, u64>> {
        // An alias of an earlier call has come back as its user's offset, which has aliases.
        let had_aliases = self.get_many(key(LINKED), aliases)?;
        let (mut links, mut linked) = (HashMap::default(), HashSet::default());
        for ((alias, user), had_aliases) in aliases.iter().zip(users).zip(had_aliases) {
            let [alias, user] = [alias, user].map(|offset| *links.get(offset).unwrap_or(offset));
            if alias == user {
                done.known += 1;
            } else if had_aliases || linked.contains(&alias) {
                done.shared += 1;
            } else {
                done.joined += 1;
                links.insert(alias, user);
                linked.insert(user);
            }
        }
        let bits = Vec::from_iter(links.iter().map(|(alias, user)| alias << 32 | user));
        self.change(LINKS, Change::Set, &bits)?;
        self.change(LINKED, Change::Set, &Vec::from_iter(linked))?;
        Ok(links)
    }

    pub(super) fn change(&mut self, name: &str, change: Change, bits: &[u64]) -> Result<()> {
        if !bits.is_empty() {
            self.run(&key(name), Op::Bits(change, sorted::distinct(bits)))?;
        }
        Ok(())
    }

    /// Removes the links of the users in the scratch key `users`, and adds their aliases to it.
    pub(super) fn unlink(&mut self, users: &Key) -> Result<()> {
        if !self.overlaps(users, key(LINKED))? {
            return Ok(());
        }
        self.each_step_of_links(0, |tx, mut links| {
            let owners = |links: &[u64]| Vec::from_iter(links.iter().map(|link| link & LOW));
            let mut is_erased = tx.get_many(users, &owners(&links))?.into_iter();
            links.retain(|_| is_erased.next() == Some(true));
            tx.change(LINKS, Change::Clear, &links)?;
            tx.change(LINKED, Change::Clear, &owners(&links))?;
            tx.gather(users, &Vec::from_iter(links.iter().map(|link| link >> 32)))
        })
    }
}

impl View {
    /// Whether other ids have been [joined](Transaction::join_ids) to the user at this offset.
    pub fn has_aliases(&self, offset: u64) -> Result<bool> {
        self.get(key(LINKED), offset)
    }
}

/// Replaces the offset of each alias by that of its user.
pub(super) fn follow_links(view: &View, offsets: &mut [u64]) -> Result<()> {
    if view.entry(&key(LINKS))?.is_none() {
        return Ok(());
    }
    let known = offsets.iter().filter(|offset| **offset != UNKNOWN);
    let prefixes = Vec::from_iter(known.map(|offset| offset << 32));
    let links = with_prefixes(view, &key(LINKS), &sorted::distinct(&prefixes))?;
    let users: HashMap<u64, u64> = links.iter().map(|link| (link >> 32, link & LOW)).collect();
    for offset in offsets {
        *offset = *users.get(offset).unwrap_or(offset);
    }
    Ok(())
}
