//! Recognises the ids of users who were forgotten, without keeping those ids.
//!
//! An erasure is a salted hash of an id, and the time. A list of them is one hidden key of values,
//! named after its salt, whose offsets are the hashes. A database has a list of its own, and a copy of
//! the list of each database that it has merged.

use std::hash::{BuildHasher, RandomState};

use bitshelf::{Key, Result, Transaction, View, plain_id};
use jiff::Timestamp;
use sha2::{Digest, Sha256};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::store::keys;

const LIST: &str = "forgotten:";
const OWN_SALT: &str = "salt";

/// The lists of erasures that a view had when this was loaded.
pub(crate) struct Erasures {
    lists: Vec<List>,
}

/// The erasures under one salt, each in microseconds since 1970.
#[derive(Clone, Copy)]
struct List {
    salt: u64,
}

/// An id can be neither read nor computed from this. It is taken once for all lists.
type Fingerprint = [u8; 32];

fn fingerprints(ids: &[impl AsRef<[u8]>]) -> Vec<Fingerprint> {
    let of = |id: &[u8]| Sha256::digest(plain_id(id)).into();
    ids.iter().map(|id| of(id.as_ref())).collect()
}

impl List {
    fn key(self) -> Key {
        keys::hidden(LIST, format_args!("{:016x}", self.salt))
    }

    fn hashes(self, ids: &[Fingerprint]) -> Vec<u64> {
        Vec::from_iter(ids.iter().map(|id| xxh3_64_with_seed(id, self.salt)))
    }

    fn own(tx: &mut Transaction) -> Result<List> {
        let (key, mut salt) = (keys::hidden(OWN_SALT, ""), [0; 8]);
        if tx.info(&key)?.is_none() {
            tx.write_bytes(&key, 0, &RandomState::new().hash_one(()).to_le_bytes())?;
        }
        tx.read_bytes(key, 0, &mut salt)?;
        let salt = u64::from_le_bytes(salt);
        Ok(List { salt })
    }
}

impl Erasures {
    pub fn load(view: &View) -> Result<Erasures> {
        let mut lists = Vec::new();
        for listed in view.keys(keys::HIDDEN, format!("{LIST}*")) {
            let (key, info) = listed?;
            let digits = String::from_utf8_lossy(&key.name()[LIST.len()..]);
            let salt = u64::from_str_radix(&digits, 16).ok();
            lists.extend(salt.filter(|_| info.count > 0).map(|salt| List { salt }));
        }
        Ok(Erasures { lists })
    }

    pub fn is_empty(&self) -> bool {
        self.lists.is_empty()
    }

    /// The time of the latest erasure, if there is any.
    pub fn latest(&self, view: &View) -> Result<Option<Timestamp>> {
        let mut latest = None;
        for list in &self.lists {
            latest = latest.max(view.max_value(list.key())?);
        }
        Ok(latest.and_then(|micros| Timestamp::from_microsecond(micros).ok()))
    }

    /// When each id was last erased, if it ever was. A direct id is given as its decimal digits.
    pub fn erased_at(
        &self,
        view: &View,
        ids: &[impl AsRef<[u8]>],
    ) -> Result<Vec<Option<Timestamp>>> {
        if self.is_empty() {
            return Ok(vec![None; ids.len()]);
        }
        let (ids, mut latest) = (fingerprints(ids), vec![None; ids.len()]);
        for list in &self.lists {
            let times = view.values_at(list.key(), &list.hashes(&ids))?;
            (latest.iter_mut().zip(times)).for_each(|(latest, time)| *latest = time.max(*latest));
        }
        let as_time = |micros: Option<i64>| Timestamp::from_microsecond(micros?).ok();
        Ok(latest.into_iter().map(as_time).collect())
    }

    /// Records that these ids were erased at that time, unless a later erasure is on record.
    pub fn record(tx: &mut Transaction, ids: &[&[u8]], at: Timestamp) -> Result<()> {
        let known = Erasures::load(tx)?.erased_at(tx, ids)?;
        let news = ids.iter().zip(known).filter(|(_, known)| *known < Some(at));
        let news = fingerprints(&Vec::from_iter(news.map(|(id, _)| id)));
        if !news.is_empty() {
            let list = List::own(tx)?;
            let entries = list.hashes(&news).into_iter();
            let entries = Vec::from_iter(entries.map(|hash| (hash, at.as_microsecond())));
            tx.set_values(list.key(), &entries)?;
        }
        Ok(())
    }

    /// Takes these ids out of every list.
    pub fn remove(tx: &mut Transaction, ids: &[&[u8]]) -> Result<()> {
        let ids = fingerprints(ids);
        for list in Erasures::load(tx)?.lists {
            tx.clear_values(list.key(), &list.hashes(&ids))?;
        }
        Ok(())
    }

    /// Those lists of `source` that have an erasure which `view` lacks.
    pub fn news_in(source: &View, view: &View) -> Result<Erasures> {
        let mut lists = Vec::new();
        for list in Erasures::load(source)?.lists {
            let mut has_news = false;
            source.for_each_value(list.key(), |hashes, times| {
                has_news |= !missing(view, list, hashes, times)?.is_empty();
                Ok::<_, bitshelf::Error>(())
            })?;
            lists.extend(has_news.then_some(list));
        }
        Ok(Erasures { lists })
    }

    /// Adds the erasures of these lists, which are those of `source`, to the transaction's.
    pub fn copy(&self, source: &View, tx: &mut Transaction) -> Result<()> {
        self.lists.iter().try_for_each(|&list| {
            source.for_each_value(list.key(), |hashes, times| {
                let entries = missing(tx, list, hashes, times)?;
                tx.set_values(list.key(), &entries).map(drop)
            })
        })
    }
}

/// The given erasures that the view's copy of `list` lacks, or has with an earlier time.
fn missing(view: &View, list: List, hashes: &[u64], times: &[i64]) -> Result<Vec<(u64, i64)>> {
    let given = hashes.iter().copied().zip(times.iter().copied());
    let both = given.zip(view.values_at(list.key(), hashes)?);
    let news = both.filter(|((_, time), known)| *known < Some(*time));
    Ok(news.map(|(erasure, _)| erasure).collect())
}
