//! What a database should hold, kept in plain `BTreeSet`s that share no code with the engine.

mod counter;
mod formula;
mod queries;
mod terrain;
mod writes;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::sync::Arc;
use std::time::SystemTime;

use bitshelf::{Key, Result, Space, View};

use counter::Counter;
pub use formula::Formula;
pub use queries::{ask_anything, listed};
pub use terrain::{Scale, Terrain};
pub use writes::write_anything;

/// Prints a step of a run when one seed is being replayed.
macro_rules! trace {
    ($($argument:tt)*) => {
        if crate::support::only_seed().is_some() {
            println!($($argument)*);
        }
    };
}
pub(crate) use trace;

/// No run forgets more ids than this, so reading a dictionary can stop there.
const MOST_FORGOTTEN: u64 = 100;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Entry {
    pub bits: Arc<BTreeSet<u64>>,
    pub byte_len: u64,
    pub expires_at: Option<SystemTime>,
    pub is_mapped: bool,
}

impl Entry {
    fn bits_mut(&mut self) -> &mut BTreeSet<u64> {
        Arc::make_mut(&mut self.bits)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Model {
    pub now: SystemTime,
    pub keys: BTreeMap<Key, Entry>,
    pub ids: Arc<BTreeMap<Vec<u8>, u64>>,
    /// The next offset to allot. No view shows it.
    pub allotted: u64,
}

impl Model {
    pub fn new(now: SystemTime) -> Self {
        Self {
            now,
            keys: BTreeMap::new(),
            ids: Arc::default(),
            allotted: 0,
        }
    }

    /// What a view holds, apart from the dictionary.
    pub fn read_keys(view: &View) -> Result<Self> {
        let mut model = Self::new(view.now());
        for listing in view.keys(Space::MAIN, "*").chain(view.keys(Space(1), "*")) {
            let (key, info) = listing?;
            let offsets = listed(view.iter(&key)?)?;
            assert!(offsets.is_sorted_by(|a, b| a < b), "{key} is out of order");
            assert_eq!(info.count, offsets.len() as u64, "the count of {key}");
            let entry = Entry {
                bits: Arc::new(offsets.into_iter().collect()),
                byte_len: info.byte_len,
                expires_at: info.expires_at,
                is_mapped: info.is_mapped(),
            };
            model.keys.insert(key, entry);
        }
        Ok(model)
    }

    /// Everything that a view holds.
    pub fn read(view: &View) -> Result<Self> {
        let mut model = Self::read_keys(view)?;
        let id_count = view.id_count()?;
        let offsets: Vec<_> = (0..id_count + MOST_FORGOTTEN).collect();
        let ids = view.ids_of(&offsets)?.into_iter().zip(offsets);
        model.ids = Arc::new(ids.filter_map(|(id, offset)| Some((id?, offset))).collect());
        assert_eq!(model.ids.len() as u64, id_count);
        let (ids, offsets): (Vec<_>, Vec<_>) =
            model.ids.iter().map(|(id, at)| (id, Some(*at))).unzip();
        assert_same(
            &view.offsets_of(&ids)?,
            &offsets,
            &"the dictionary's two directions",
        );
        Ok(model)
    }

    /// How `found` differs from this model, briefly, if it does.
    pub fn difference(&self, found: &Self) -> Option<String> {
        let mut keys = self.keys.keys().chain(found.keys.keys());
        if let Some(key) = keys.find(|key| self.keys.get(key) != found.keys.get(key)) {
            let [ours, theirs] = [self, found].map(|model| {
                let entry = model.keys.get(key)?;
                Some((
                    entry.bits.len(),
                    entry.byte_len,
                    entry.expires_at,
                    entry.is_mapped,
                ))
            });
            let [a, b] =
                [self, found].map(|model| model.keys.get(key).cloned().unwrap_or_default().bits);
            let first = a.symmetric_difference(&b).next();
            return Some(format!(
                "{key}: (count, length, expiry, uses ids) should be {ours:?} but is {theirs:?}; \
                 the first wrong bit is {first:?}"
            ));
        }
        let (ours, theirs) = (self.ids.len(), found.ids.len());
        (self.ids != found.ids).then(|| format!("the ids differ: {ours} expected, {theirs} found"))
    }

    #[track_caller]
    pub fn assert_matches(&self, view: &View) -> Result<()> {
        if let Some(difference) = self.difference(&Self::read(view)?) {
            panic!("{difference}");
        }
        Ok(())
    }

    pub fn advance_to(&mut self, now: SystemTime) {
        self.now = now;
        self.keys
            .retain(|_, entry| entry.expires_at.is_none_or(|time| time > now));
    }

    pub fn offsets(&self, key: &Key) -> Vec<u64> {
        let entry = self.keys.get(key);
        entry.map_or(Vec::new(), |entry| entry.bits.iter().copied().collect())
    }

    pub fn set(&mut self, key: &Key, offsets: impl IntoIterator<Item = u64>) -> u64 {
        let mut added: BTreeSet<_> = offsets.into_iter().collect();
        let Some(last) = added.last() else { return 0 };
        let bits = self.reach(key, *last).bits_mut();
        let before = bits.len();
        bits.append(&mut added);
        (bits.len() - before) as u64
    }

    pub fn clear(&mut self, key: &Key, offsets: impl IntoIterator<Item = u64>) -> u64 {
        let Some(bits) = self.keys.get_mut(key).map(Entry::bits_mut) else {
            return 0;
        };
        offsets
            .into_iter()
            .filter(|offset| bits.remove(offset))
            .count() as u64
    }

    pub fn store(&mut self, key: &Key, formula: &Formula) -> u64 {
        let bits = Arc::new(formula.evaluate(self).into_iter().collect());
        let mut result = Entry {
            bits,
            ..Entry::default()
        };
        for leaf in formula.leaves(self) {
            let (byte_len, is_mapped) = match leaf {
                Formula::Range(range) if !range.is_empty() => (range.end() / 8 + 1, false),
                Formula::Key(key) if let Some(input) = self.keys.get(&key) => {
                    (input.byte_len, input.is_mapped)
                }
                _ => continue,
            };
            result.byte_len = result.byte_len.max(byte_len);
            result.is_mapped |= is_mapped;
        }
        let count = result.bits.len() as u64;
        self.keys.insert(key.clone(), result);
        count
    }

    fn put(&mut self, key: &Key, offset: u64, value: bool) -> bool {
        let bits = self.reach(key, offset).bits_mut();
        if value {
            !bits.insert(offset)
        } else {
            bits.remove(&offset)
        }
    }

    /// Creates the key, and makes it long enough to hold `offset`.
    fn reach(&mut self, key: &Key, offset: u64) -> &mut Entry {
        self.grow(key, offset / 8 + 1)
    }

    fn grow(&mut self, key: &Key, byte_len: u64) -> &mut Entry {
        let entry = self.keys.entry(key.clone()).or_default();
        entry.byte_len = entry.byte_len.max(byte_len);
        entry
    }

    fn allot(&mut self, ids: &[Vec<u8>]) -> Vec<u64> {
        let known = Arc::make_mut(&mut self.ids);
        let offset_of = |id: &Vec<u8>| {
            *known.entry(id.clone()).or_insert_with(|| {
                self.allotted += 1;
                self.allotted - 1
            })
        };
        ids.iter().map(offset_of).collect()
    }

    fn forget(&mut self, id: &[u8]) -> bool {
        let Some(offset) = Arc::make_mut(&mut self.ids).remove(id) else {
            return false;
        };
        self.keys.retain(|_, entry| {
            !(entry.is_mapped && entry.bits_mut().remove(&offset) && entry.bits.is_empty())
        });
        true
    }
}

/// Like `assert_eq!`, for lists too long to print.
#[track_caller]
pub fn assert_same<T: PartialEq + Debug>(found: &[T], truth: &[T], about: &dyn Debug) {
    if found != truth {
        let at = found.iter().zip(truth).take_while(|(a, b)| a == b).count();
        let (found, truth) = ((found.get(at), found.len()), (truth.get(at), truth.len()));
        panic!("{about:?}: (item {at}, length) should be {truth:?} but is {found:?}");
    }
}
