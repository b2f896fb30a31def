//! Changing links that exist: making one user of two, and parting aliases from their users.

use foldhash::{HashMap, HashSet};

use super::index::LOW;
use super::join::{Joined, LINKED, LINKS};
use super::{IDS_PER_STEP, key};
use crate::bitmap::page::Change;
use crate::{IdMode, Remap, Result, Transaction};

impl Transaction<'_> {
    /// Makes one user of the two whom each pair of ids belongs to, with the aliases and the data of
    /// both. Unlike [`join_ids`](Self::join_ids), it refuses no pair.
    ///
    /// The id that stays the user's own is the one that has aliases. If both have, it is the older
    /// one, and if neither has, the second.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// let mut tx = db.begin()?;
    /// tx.set_ids("visited", &["ada", "lovelace"])?;
    /// tx.join_ids(&[("phone", "ada"), ("laptop", "lovelace")])?;
    /// assert_eq!(tx.unite_ids(&[("phone", "laptop")])?.joined, 1);
    /// assert_eq!((tx.count("visited")?, tx.offset_of("laptop")?), (1, tx.offset_of("ada")?));
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn unite_ids(&mut self, pairs: &[(impl AsRef<[u8]>, impl AsRef<[u8]>)]) -> Result<Joined> {
        self.as_one_call(|tx| {
            let first_new = tx.allotted()?;
            let seconds = tx.allot(&Vec::from_iter(pairs.iter().map(|pair| &pair.1)))?;
            let firsts = tx.allot(&Vec::from_iter(pairs.iter().map(|pair| &pair.0)))?;
            let users = [&firsts[..], &seconds].concat();
            let had_aliases = users.iter().zip(tx.get_many(key(LINKED), &users)?);
            let had_aliases = HashSet::from_iter(had_aliases.filter(|it| it.1).map(|it| *it.0));

            let (mut done, mut linked) = (Joined::default(), had_aliases.clone());
            let mut links = Forest::default();
            for (first, second) in firsts.into_iter().zip(seconds) {
                let [first, second] = [first, second].map(|offset| links.root(offset));
                if first == second {
                    done.known += 1;
                    continue;
                }
                let first_stays =
                    linked.contains(&first) && (first < second || !linked.contains(&second));
                let (alias, user) = if first_stays {
                    (second, first)
                } else {
                    (first, second)
                };
                links.0.insert(alias, user);
                linked.remove(&alias);
                linked.insert(user);
                done.joined += 1;
            }

            let aliases = Vec::from_iter(links.0.keys().copied());
            let mut moves =
                Vec::from_iter(aliases.iter().map(|alias| (*alias, links.root(*alias))));
            if aliases.iter().any(|alias| had_aliases.contains(alias)) {
                tx.each_step_of_links(0, |tx, mut old| {
                    old.retain(|link| links.0.contains_key(&(link & LOW)));
                    let new = old.iter().map(|link| link & !LOW | links.root(link & LOW));
                    tx.change(LINKS, Change::Set, &Vec::from_iter(new))?;
                    tx.change(LINKS, Change::Clear, &old)
                })?;
            }
            let new = Vec::from_iter(moves.iter().map(|(alias, user)| alias << 32 | user));
            tx.change(LINKS, Change::Set, &new)?;
            tx.change(LINKED, Change::Clear, &aliases)?;
            tx.change(LINKED, Change::Set, &Vec::from_iter(linked))?;
            // An id that was allotted just now has no data to move.
            moves.retain(|(alias, _)| *alias < first_new);
            if !moves.is_empty() {
                tx.remap(IdMode::Mapped, Remap::Move(&moves))?;
            }
            Ok(done)
        })
    }

    /// Makes each alias that was [allotted](crate::View::allotted) at `first_offset` or later an id
    /// of its own again, and returns its offset with that of its former user. Its data stays with
    /// that user, since nothing tells the two apart.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// let mut tx = db.begin()?;
    /// tx.join_ids(&[("phone", "ada")])?;
    /// let first_offset = tx.allotted()?;
    /// tx.join_ids(&[("kiosk", "ada")])?;
    /// assert_eq!(tx.part_ids_from(first_offset)?, [(2, 0)]);
    /// assert_eq!(tx.offsets_of(&["phone", "kiosk"])?, [Some(0), Some(2)]);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn part_ids_from(&mut self, first_offset: u64) -> Result<Vec<(u64, u64)>> {
        let mut parted = Vec::new();
        if first_offset > LOW {
            return Ok(parted);
        }
        self.as_one_call(|tx| {
            tx.each_step_of_links(first_offset << 32, |tx, links| {
                parted.extend(links.iter().map(|link| (link >> 32, link & LOW)));
                tx.change(LINKS, Change::Clear, &links)
            })?;
            let mut alone = HashSet::from_iter(parted.iter().map(|(_, user)| *user));
            if !alone.is_empty() {
                tx.each_step_of_links(0, |_, links| {
                    links
                        .iter()
                        .for_each(|link| _ = alone.remove(&(link & LOW)));
                    Ok(())
                })?;
            }
            tx.change(LINKED, Change::Clear, &Vec::from_iter(alone))
        })?;
        Ok(parted)
    }

    /// Shows `visit` the links from `first` on, some at a time. It may change them.
    pub(super) fn each_step_of_links(
        &mut self,
        first: u64,
        mut visit: impl FnMut(&mut Self, Vec<u64>) -> Result<()>,
    ) -> Result<()> {
        let mut from = Some(first);
        while let Some(start) = from {
            let links = self.iter_range(key(LINKS), start..)?.take(IDS_PER_STEP / 8);
            let links: Vec<u64> = links.collect::<Result<_>>()?;
            from = links.last().and_then(|last| last.checked_add(1));
            visit(self, links)?;
        }
        Ok(())
    }
}

/// For each offset that has become an alias, one that is nearer to its user.
#[derive(Default)]
struct Forest(HashMap<u64, u64>);

impl Forest {
    /// Also halves the way there, so that long chains of pairs stay quick.
    fn root(&mut self, mut offset: u64) -> u64 {
        while let Some(&parent) = self.0.get(&offset) {
            let further = *self.0.get(&parent).unwrap_or(&parent);
            self.0.insert(offset, further);
            offset = further;
        }
        offset
    }
}
