//! From a source's offsets to this database's, by way of the ids.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::resume_unwind;
use std::thread;

use bitshelf::{Key, Transaction, View};
use roaring::RoaringTreemap;

use crate::forgotten::Erasures;
use crate::store::keys;
use crate::{Error, Result};

/// About what an id takes while it is looked up and allotted. A batch passes over the whole
/// dictionary once, so it gets most of the memory.
const BYTES_PER_ID: usize = 160;
const IDS_PER_THREAD: usize = 1 << 14;
/// The translation of an offset that no key of the source holds: that of a forgotten id.
const NOBODY: u32 = u32::MAX;

/// The time of data that has none, such as a segment. It may be from before any erasure.
pub const NO_DATE: i64 = i64::MIN;

pub struct Translation {
    table: Table,
    screen: Screen,
}

enum Table {
    /// Ids are the offsets. It has those that have been looked for among the erasures.
    Identity(RoaringTreemap),
    /// By the source's offset.
    InMemory(Vec<u32>),
    /// The same as a key of values, for a source with too many ids.
    Stored(Key),
}

/// Finds the source's users who have been forgotten here, and not there.
struct Screen {
    ours: Erasures,
    theirs: Erasures,
    source: View,
    /// By the source's offset: the id, and the microsecond up to which its data is left out.
    found: BTreeMap<u64, (Vec<u8>, i64)>,
    /// The ids that the source has joined to them.
    aliases: BTreeSet<Vec<u8>>,
}

type Link = (Vec<u8>, Vec<u8>);

impl Screen {
    /// When each id was forgotten here, unless the source has only what came after that.
    fn erased_at(&self, view: &View, ids: &[impl AsRef<[u8]>]) -> Result<Vec<Option<i64>>> {
        let mut times = self.ours.erased_at(view, ids)?;
        for (time, id) in times.iter_mut().zip(ids).filter(|(time, _)| time.is_some()) {
            let theirs = self.theirs.erased_at(&self.source, &[id])?[0];
            *time = time.filter(|_| theirs.is_none());
        }
        Ok(times
            .into_iter()
            .map(|time| Some(time?.as_microsecond()))
            .collect())
    }

    /// Takes the forgotten ones out of the ids of some offsets, and notes them.
    fn take_out(
        &mut self,
        view: &View,
        offsets: &[u64],
        ids: &mut [Option<Vec<u8>>],
    ) -> Result<()> {
        if self.ours.is_empty() {
            return Ok(());
        }
        let mut times = self
            .erased_at(view, &Vec::from_iter(ids.iter().flatten()))?
            .into_iter();
        for (offset, id) in offsets.iter().zip(ids).filter(|(_, id)| id.is_some()) {
            if let Some(time) = times.next().flatten() {
                self.found.extend(id.take().map(|id| (*offset, (id, time))));
            }
        }
        Ok(())
    }

    /// Leaves out the links of forgotten users, and notes their aliases, which are their data too.
    fn links(&mut self, view: &View, mut links: Vec<Link>) -> Result<Vec<Link>> {
        let ids = Vec::from_iter(links.iter().flat_map(|(alias, user)| [alias, user]));
        let times = self.erased_at(view, &ids)?;
        let mut times = times.chunks(2);
        for (alias, _) in links.extract_if(.., |_| times.next().is_some_and(|it| it != [None; 2])) {
            self.aliases.insert(alias);
        }
        Ok(links)
    }
}

impl Translation {
    /// Gives each of the source's ids an offset here, and joins those that it has joined. Also
    /// returns how many of them belong to another user here.
    pub fn learn(
        tx: &mut Transaction,
        source: &View,
        is_mapped: bool,
        memory: usize,
    ) -> Result<(Self, u64)> {
        let mut screen = Screen {
            ours: Erasures::load(tx)?,
            theirs: Erasures::load(source)?,
            source: source.duplicate(),
            found: BTreeMap::new(),
            aliases: BTreeSet::new(),
        };
        if !is_mapped {
            let table = Table::Identity(RoaringTreemap::new());
            return Ok((Translation { table, screen }, 0));
        }
        let (allotted, step) = (source.allotted()?, (memory / 4 * 3 / BYTES_PER_ID).max(16));
        let mut table = match allotted * 4 <= memory as u64 / 8 {
            true => Table::InMemory(Vec::with_capacity(allotted as usize)),
            false => Table::Stored(keys::hidden("scratch:", "translation")),
        };
        // Joining moves offsets, so it comes before any is noted.
        let shared = match source.id_count()? < allotted {
            true => join_as_in(tx, source, &mut screen, step / 2)?,
            false => 0,
        };
        for first in (0..allotted).step_by(step) {
            tx.check_cancelled()?;
            let offsets = Vec::from_iter((first..allotted).take(step));
            let mut ids = ids_of(source, &offsets)?;
            for id in ids.iter_mut().filter(|_| !screen.aliases.is_empty()) {
                id.take_if(|id| screen.aliases.contains(id));
            }
            screen.take_out(tx, &offsets, &mut ids)?;
            let mut own = tx.allot(&Vec::from_iter(ids.iter().flatten()))?.into_iter();
            let own = ids.iter().map(|id| id.as_ref().and_then(|_| own.next()));
            let own = own.map(|own| own.map_or(NOBODY, |own| own as u32));
            match &mut table {
                Table::Identity(_) => {}
                Table::InMemory(table) => table.extend(own),
                Table::Stored(key) => {
                    _ = tx.set_values(&*key, &Vec::from_iter((first..).zip(own.map(i64::from))))?
                }
            }
        }
        Ok((Translation { table, screen }, shared))
    }

    /// How many users of this database the source has joined to someone who is forgotten here.
    pub fn strays(&self, view: &View) -> Result<usize> {
        let offsets = view.offsets_of(&Vec::from_iter(&self.screen.aliases))?;
        Ok(offsets.iter().flatten().count())
    }

    /// This database's offset for each of the source's, unless its user has been forgotten since the
    /// `time` of its data. What they did later is a new user's.
    pub fn apply(
        &mut self,
        tx: &mut Transaction,
        theirs: &[u64],
        time: impl Fn(usize) -> i64,
    ) -> Result<Vec<Option<u64>>> {
        let known = |(own, theirs): (Option<u32>, &u64)| match own {
            Some(own) => Ok((own != NOBODY).then_some(own.into())),
            None => Err(Error::Mismatch(format!(
                "a key of mapped ids holds the offset {theirs}, which no id has"
            ))),
        };
        let mut own: Vec<Option<u64>> = match &mut self.table {
            Table::Identity(screened) => {
                if !self.screen.ours.is_empty() {
                    let new =
                        Vec::from_iter(theirs.iter().copied().filter(|it| screened.insert(*it)));
                    let mut ids = Vec::from_iter(new.iter().map(|id| Some(id.to_string().into())));
                    self.screen.take_out(tx, &new, &mut ids)?;
                }
                theirs.iter().copied().map(Some).collect()
            }
            Table::InMemory(table) => {
                let own = theirs
                    .iter()
                    .map(|theirs| table.get(usize::try_from(*theirs).ok()?).copied());
                own.zip(theirs).map(known).collect::<Result<_>>()?
            }
            Table::Stored(key) => {
                let own = tx
                    .values_at(&*key, theirs)?
                    .into_iter()
                    .map(|own| Some(own? as u32));
                own.zip(theirs).map(known).collect::<Result<_>>()?
            }
        };
        for (row, offset) in theirs
            .iter()
            .enumerate()
            .filter(|_| !self.screen.found.is_empty())
        {
            own[row] = match (self.screen.found.get(offset), &self.table) {
                (Some((_, erased)), _) if time(row) <= *erased => None,
                (None, _) | (_, Table::Identity(_)) => continue,
                (Some((id, _)), _) => tx.allot(&[id])?.pop(),
            };
        }
        Ok(own)
    }

    /// Returns how many of the source's users have been forgotten here.
    pub fn finish(self, tx: &mut Transaction) -> Result<u64> {
        if let Table::Stored(key) = self.table {
            tx.delete(key)?;
        }
        Ok(self.screen.found.len() as u64)
    }
}

/// [`View::ids_of`], on all cores.
fn ids_of(source: &View, offsets: &[u64]) -> Result<Vec<Option<Vec<u8>>>> {
    let threads = thread::available_parallelism().map_or(1, usize::from);
    let parts = offsets.chunks(offsets.len().div_ceil(threads).max(IDS_PER_THREAD));
    thread::scope(|scope| {
        let readers = Vec::from_iter(parts.map(|part| scope.spawn(|| source.ids_of(part))));
        let mut ids = Vec::with_capacity(offsets.len());
        for reader in readers {
            ids.extend(reader.join().unwrap_or_else(|panic| resume_unwind(panic))?);
        }
        Ok(ids)
    })
}

/// Joins the ids that the source has joined, going through `step` of them at a time. Returns how many
/// belong to another user here.
fn join_as_in(
    tx: &mut Transaction,
    source: &View,
    screen: &mut Screen,
    step: usize,
) -> Result<u64> {
    let (allotted, mut links, mut shared) = (source.allotted()?, Vec::new(), 0);
    for first in (0..allotted).step_by(step) {
        tx.check_cancelled()?;
        let ids = ids_of(source, &Vec::from_iter((first..allotted).take(step)))?;
        links.extend(screen.links(tx, links_among(source, first, ids)?)?);
        // Each join is a pass over all keys.
        if links.len() >= step / 2 || first + step as u64 >= allotted {
            shared += join(tx, std::mem::take(&mut links))?;
        }
    }
    Ok(shared)
}

/// The aliases among the ids of the offsets from `first` on, each with its user.
fn links_among(source: &View, first: u64, ids: Vec<Option<Vec<u8>>>) -> Result<Vec<Link>> {
    let users = source.offsets_of(&Vec::from_iter(ids.iter().flatten()))?;
    let present = (first..).zip(ids).filter_map(|(own, id)| Some((own, id?)));
    let (aliases, users): (Vec<_>, Vec<_>) = (present.zip(users))
        .filter_map(|((own, id), user)| Some((id, user.filter(|user| *user != own)?)))
        .unzip();
    let pairs = aliases.into_iter().zip(source.ids_of(&users)?);
    Ok(pairs
        .filter_map(|(alias, user)| Some((alias, user?)))
        .collect())
}

/// An alias that is a user in its own right here becomes one with its user there, with whatever
/// aliases it has. One that is an alias here stays where it is.
fn join(tx: &mut Transaction, links: Vec<Link>) -> Result<u64> {
    let offsets = tx.offsets_of(&Vec::from_iter(links.iter().map(|(alias, _)| alias)))?;
    let users = tx.ids_of(&Vec::from_iter(offsets.iter().flatten().copied()))?;
    let mut users = users.into_iter();
    let (mut free, mut taken) = (Vec::new(), Vec::new());
    for (link, offset) in links.into_iter().zip(offsets) {
        match offset.and_then(|_| users.next()?) {
            Some(user) if user != link.0 => taken.push(link),
            _ => free.push(link),
        }
    }
    tx.unite_ids(&free)?;
    Ok(tx.join_ids(&taken)?.shared)
}
