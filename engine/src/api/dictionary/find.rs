//! From ids to their offsets.
//!
//! A **probe** is what an id's index bit starts with, above the id's place in its batch. A batch
//! goes through the index in the order of its probes, and then through the cells in the order of
//! offsets, so a dictionary larger than the cache is read at most once for it.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::cell::CELL_BYTES;
use super::index::{self, LOW};
use super::{Cells, Id, Index, SEED, UNKNOWN, cells, join, key, plain_id, split, upgrade};
use crate::base::threads;
use crate::bitmap::entry::Entry;
use crate::bitmap::page::prefetch;
use crate::bitmap::sorted;
use crate::{Result, View};

/// Ascending numbers for each of [`Index::BOTH`].
pub type ByIndex = [Vec<u64>; 2];

/// What is needed to tell where an id belongs.
pub struct Dictionary {
    seed: u64,
    /// Whether it is as formats 1 and 2 left it, with every id under the hash of its bytes.
    pub is_old: bool,
    pub exists: bool,
    pub allotted: u64,
}

impl Dictionary {
    pub fn open(view: &View) -> Result<Self> {
        let (entry, mut seed) = (view.entry(&key(SEED))?, [0; 8]);
        if let Some(entry) = &entry {
            entry.read_bytes(&view.state.settled, 0, &mut seed)?;
        }
        Ok(Self {
            seed: u64::from_le_bytes(seed),
            is_old: entry.as_deref().is_some_and(upgrade::is_old),
            exists: entry.is_some(),
            allotted: cells::allotted(view)?,
        })
    }

    /// The index that holds the id, and its bit there were its offset 0.
    #[inline]
    pub fn prefix(&self, id: Id<'_>) -> (Index, u64) {
        let hashed = |bytes: &[u8]| (Index::Hashes, xxh3_64_with_seed(bytes, self.seed) & !LOW);
        match id {
            Id::Bytes(bytes) => hashed(bytes),
            Id::Number(number) if self.is_old => hashed(number.to_string().as_bytes()),
            Id::Number(number @ ..=LOW) => (Index::Numbers, number << 32),
            Id::Number(number) => hashed(&number.to_le_bytes()),
        }
    }

    /// The index bits of the ids that `cells` has at `offsets`.
    pub fn index_bits(&self, cells: &mut Cells, offsets: &[u64]) -> Result<ByIndex> {
        let mut bits = ByIndex::default();
        for offset in offsets {
            if let Some(id) = cells.id(*offset)? {
                let (index, prefix) = self.prefix(Id::new(&id));
                bits[index as usize].push(prefix | offset);
            }
        }
        bits.iter_mut().for_each(|bits| sorted::sort(bits));
        Ok(bits)
    }

    /// The ids that callers mean. `17.0` is `17`, unless an earlier version stored it as it stands.
    pub fn read<'a>(&self, view: &View, given: &'a [impl AsRef<[u8]>]) -> Result<Vec<Id<'a>>> {
        let mut ids = Id::all(given);
        let mut floats = Vec::from_iter(ids.iter_mut().filter_map(|id| match *id {
            Id::Bytes(bytes) if plain_id(bytes).len() < bytes.len() => Some((id, plain_id(bytes))),
            _ => None,
        }));
        if !floats.is_empty() {
            let (stored, _) = self.find(view, &Vec::from_iter(floats.iter().map(|it| *it.0)))?;
            for ((id, plain), _) in floats.iter_mut().zip(stored).filter(|it| it.1 == UNKNOWN) {
                **id = Id::new(plain);
            }
        }
        Ok(ids)
    }

    /// Each id's offset, which for an alias is that of its user, or else [`UNKNOWN`]. Also the
    /// probes of the unknown ones.
    pub fn find(&self, view: &View, ids: &[Id<'_>]) -> Result<(Vec<u64>, ByIndex)> {
        let (mut offsets, mut missing) = (vec![UNKNOWN; ids.len()], ByIndex::default());
        for (id, place) in ids.iter().zip(0..) {
            let (index, prefix) = self.prefix(*id);
            missing[index as usize].push(prefix | place);
        }
        for (index, probes) in Index::BOTH.into_iter().zip(&mut missing) {
            if !probes.is_sorted() {
                sorted::sort(probes);
            }
            for level in index.levels(self.allotted) {
                if probes.is_empty() {
                    break;
                }
                let Some(level) = view.entry(&level)? else {
                    continue;
                };
                let mut found = in_parts(view, level.bytes(), probes, |probes| {
                    nominate(view, &level, probes)
                })?;
                if index == Index::Hashes && !found.is_empty() {
                    sorted::sort(&mut found);
                    let cell_bytes = self.allotted * CELL_BYTES as u64;
                    found = in_parts(view, cell_bytes, &found, |nominees| {
                        confirm(view, ids, nominees)
                    })?;
                }
                if !found.is_empty() {
                    found.iter().for_each(|it| offsets[split(*it).1] = it >> 32);
                    probes.retain(|probe| offsets[split(*probe).1] == UNKNOWN);
                }
            }
        }
        join::follow_links(view, &mut offsets)?;
        Ok((offsets, missing))
    }
}

/// Each offset that a level has for one of `probes`, above the place of that id.
fn nominate(view: &View, level: &Entry, mut probes: &[u64]) -> Result<Vec<u64>> {
    let mut prefixes: Vec<_> = probes.iter().map(|probe| split(*probe).0).collect();
    prefixes.dedup();
    let bits = index::search(view, level, &prefixes)?;
    let mut nominees = Vec::with_capacity(bits.len());
    for bit in bits {
        probes = sorted::skip_below(probes, split(bit).0);
        let alike = probes.iter().take_while(|probe| **probe <= bit | LOW);
        nominees.extend(alike.map(|probe| bit << 32 | probe & LOW));
    }
    Ok(nominees)
}

/// The nominees whose cell holds their id.
fn confirm(view: &View, ids: &[Id<'_>], nominees: &[u64]) -> Result<Vec<u64>> {
    let (Some(first), Some(last)) = (nominees.first(), nominees.last()) else {
        return Ok(Vec::new());
    };
    let mut cells = Cells::open_for(view, nominees.len(), (first >> 32, last >> 32))?;
    let mut confirmed = Vec::with_capacity(nominees.len());
    for (index, nominee) in nominees.iter().enumerate() {
        // Nominees name their ids in no order, so each id, and then its text, is fetched ahead.
        let ahead = |turns: usize| nominees.get(index + turns).map(|it| &ids[split(*it).1]);
        ahead(8).into_iter().for_each(|id| prefetch(id));
        if let Some(Id::Bytes(bytes)) = ahead(4) {
            prefetch(bytes.as_ptr());
        }
        if cells.holds(nominee >> 32, ids[split(*nominee).1])? {
            confirmed.push(*nominee);
        }
    }
    Ok(confirmed)
}

/// Runs `work` on stretches of `items`, on several threads if that pays, and joins the results.
/// The items are looked up in a key of about `key_bytes`.
fn in_parts(
    view: &View,
    key_bytes: u64,
    items: &[u64],
    work: impl Fn(&[u64]) -> Result<Vec<u64>> + Sync,
) -> Result<Vec<u64>> {
    const NANOS_PER_CACHED_ID: u64 = 50;
    const NANOS_PER_READ: u64 = 25_000;
    const PARTS_PER_THREAD: usize = 8;
    let fits = key_bytes <= view.state.settled.checkpoint.cache.budget() / 2;
    let nanos = if fits {
        NANOS_PER_CACHED_ID
    } else {
        NANOS_PER_READ
    };
    let threads = threads::useful(view.threads, items.len() as u64 * nanos);
    if threads == 1 {
        return work(items);
    }
    let parts = Vec::from_iter(items.chunks(items.len().div_ceil(threads * PARTS_PER_THREAD)));
    Ok(threads::map(&parts, threads, |part| work(part))?.concat())
}
