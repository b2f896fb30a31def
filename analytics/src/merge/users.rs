//! From a source's offsets to this database's, by way of the ids.

use std::panic::resume_unwind;
use std::thread;

use bitshelf::{Key, Transaction, View};

use crate::store::keys;
use crate::{Error, Result};

/// About what an id takes while it is looked up and allotted. A batch passes over the whole
/// dictionary once, so it gets most of the memory.
const BYTES_PER_ID: usize = 160;
const IDS_PER_THREAD: usize = 1 << 14;
/// The translation of an offset that no key of the source holds: that of a forgotten id.
const NOBODY: u32 = u32::MAX;

pub enum Translation {
    /// Ids are the offsets.
    Identity,
    /// By the source's offset.
    InMemory(Vec<u32>),
    /// The same as a key of values, for a source with too many ids.
    Stored(Key),
}

type Link = (Vec<u8>, Vec<u8>);

impl Translation {
    /// Gives each of the source's ids an offset here, and joins those that it has joined. Also
    /// returns how many of them belong to another user here.
    pub fn learn(tx: &mut Transaction, source: &View, memory: usize) -> Result<(Self, u64)> {
        let (allotted, step) = (source.allotted()?, (memory / 4 * 3 / BYTES_PER_ID).max(16));
        let mut translation = match allotted * 4 <= memory as u64 / 8 {
            true => Translation::InMemory(Vec::with_capacity(allotted as usize)),
            false => Translation::Stored(keys::hidden("scratch:", "translation")),
        };
        // Joining moves offsets, so it comes before any is noted.
        let shared = match source.id_count()? < allotted {
            true => join_as_in(tx, source, step / 2)?,
            false => 0,
        };
        for first in (0..allotted).step_by(step) {
            tx.check_cancelled()?;
            let ids = ids_of(source, &Vec::from_iter((first..allotted).take(step)))?;
            let mut own = tx.allot(&Vec::from_iter(ids.iter().flatten()))?.into_iter();
            let own = ids.iter().map(|id| id.as_ref().and_then(|_| own.next()));
            translation.extend(
                tx,
                first,
                own.map(|own| own.map_or(NOBODY, |own| own as u32)),
            )?;
        }
        Ok((translation, shared))
    }

    fn extend(
        &mut self,
        tx: &mut Transaction,
        first: u64,
        own: impl Iterator<Item = u32>,
    ) -> Result<()> {
        match self {
            Translation::Identity => {}
            Translation::InMemory(table) => table.extend(own),
            Translation::Stored(key) => {
                tx.set_values(&*key, &Vec::from_iter((first..).zip(own.map(i64::from))))?;
            }
        }
        Ok(())
    }

    /// Translates the offset of each row, and leaves out the rows of ids that have been forgotten.
    pub fn apply<Row>(
        &self,
        view: &View,
        rows: &mut Vec<Row>,
        offset: impl Fn(&mut Row) -> &mut u64,
    ) -> Result<()> {
        match self {
            Translation::Identity => Ok(()),
            Translation::InMemory(table) => {
                let own = |theirs| table.get(usize::try_from(theirs).ok()?).copied();
                translate(rows, offset, own)
            }
            Translation::Stored(key) => {
                let theirs = Vec::from_iter(rows.iter_mut().map(|row| *offset(row)));
                let mut own = view.values_at(key, &theirs)?.into_iter();
                translate(rows, offset, |_| Some(own.next()?? as u32))
            }
        }
    }

    pub fn finish(self, tx: &mut Transaction) -> Result<()> {
        if let Translation::Stored(key) = self {
            tx.delete(key)?;
        }
        Ok(())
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

fn translate<Row>(
    rows: &mut Vec<Row>,
    offset: impl Fn(&mut Row) -> &mut u64,
    mut own: impl FnMut(u64) -> Option<u32>,
) -> Result<()> {
    let mut unknown = None;
    rows.retain_mut(|row| {
        let offset = offset(row);
        let found = own(*offset).unwrap_or_else(|| {
            unknown = Some(*offset);
            NOBODY
        });
        *offset = found.into();
        found != NOBODY
    });
    unknown.map_or(Ok(()), |offset| {
        let problem = format!("a key of mapped ids holds the offset {offset}, which no id has");
        Err(Error::Mismatch(problem))
    })
}

/// Joins the ids that the source has joined, going through `step` of them at a time. Returns how many
/// belong to another user here.
fn join_as_in(tx: &mut Transaction, source: &View, step: usize) -> Result<u64> {
    let (allotted, mut links, mut shared) = (source.allotted()?, Vec::new(), 0);
    for first in (0..allotted).step_by(step) {
        tx.check_cancelled()?;
        let ids = ids_of(source, &Vec::from_iter((first..allotted).take(step)))?;
        links.extend(links_among(source, first, ids)?);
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
