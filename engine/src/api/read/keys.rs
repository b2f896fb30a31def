//! Listing keys, and what is known about each.

use std::sync::Arc;
use std::time::SystemTime;

use crate::base::error::check_limit;
use crate::base::time::from_millis;
use crate::bitmap::entry::{Base, Entry};
use crate::catalog::Entries;
use crate::query::expr::{Kind, Spellings};
use crate::query::{Match, Plan};
use crate::{Error, Expr, Glob, Key, KeyKind, PerUser, Result, Space, View};

const MAX_UNMATCHED: usize = 10;
const MAX_SPREAD: u64 = 1 << 16;

/// What is known about a key without reading its bits. See [`View::info`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KeyInfo {
    /// What it holds.
    pub kind: KeyKind,
    /// The number of set bits, of offsets that have a value, or of rows.
    pub count: u64,
    /// The length in bytes as Redis sees it. Clearing a bit does not shorten it.
    pub byte_len: u64,
    /// When it stops existing.
    pub expires_at: Option<SystemTime>,
    /// Grows with every change to the key, and is kept on disk. While it is the same, so is the key.
    pub version: u64,
    /// Whether its offsets come from the id dictionary.
    #[deprecated = "use `is_mapped`"]
    pub uses_ids: bool,
    /// What it holds for each user, if that has been [declared](crate::Transaction::declare).
    pub per_user: Option<PerUser>,
    /// Whether it is a key of values that has only been added to, such as amounts spent. Joining two
    /// users then adds their values. In a key that has been set, such as ages, the user keeps their own.
    pub adds_up: bool,
}

impl KeyInfo {
    /// Whether it is declared to hold a bit, or a value, for each mapped id.
    pub fn is_mapped(&self) -> bool {
        self.per_user == Some(PerUser::MAPPED_BIT)
    }
}

impl From<&Entry> for KeyInfo {
    #[expect(deprecated)]
    fn from(entry: &Entry) -> Self {
        Self {
            kind: entry.kind,
            count: entry.count(),
            byte_len: entry.byte_len,
            expires_at: entry.expires_at.map(from_millis),
            version: entry.version,
            uses_ids: entry.is_mapped(),
            per_user: entry.per_user,
            adds_up: entry.adds_up(),
        }
    }
}

/// The room that a key takes. See [`View::size`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct KeySize {
    /// Its records in the page file. Chunks that await a checkpoint count at their size in memory.
    pub disk_bytes: u64,
    /// Its slot list, and those of its chunks that are cached or unwritten.
    pub memory_bytes: u64,
}

/// Keys in byte order, with what is known about each. See [`View::keys`].
pub struct Keys {
    view: View,
    space: Space,
    entries: Entries,
    /// The pattern, if it has sequences. The entries match it with `*` in their place.
    sequences: Option<Spellings>,
    /// Why the pattern is wrong.
    refusal: Option<Error>,
    has_failed: bool,
}

impl View {
    /// Describes a key, if it exists.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// db.set("seen", 100)?;
    /// let info = db.snapshot()?.info("seen")?.unwrap();
    /// assert_eq!((info.count, info.byte_len), (1, 13));
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn info(&self, key: impl Into<Key>) -> Result<Option<KeyInfo>> {
        Ok(self.entry(&key.into())?.as_deref().map(KeyInfo::from))
    }

    /// The [version](KeyInfo::version) of the database's last change.
    pub fn version(&self) -> u64 {
        self.state.version
    }

    /// Whether another process or handle may have removed a key since the database had that
    /// [version](Self::version). Nothing else tells that a missing key may have come and gone.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// let (db, other) = (bitshelf::Db::open(&dir)?, bitshelf::Db::open(&dir)?);
    /// let before = db.snapshot()?.version();
    /// other.set("lock", 1)?;
    /// other.delete("lock")?;
    /// assert!(db.snapshot()?.may_have_lost_keys_since(before));
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn may_have_lost_keys_since(&self, version: u64) -> bool {
        self.state.removed_elsewhere_at > version
    }

    /// Says which keys will be used next. Among very many keys, a few dozen are found sooner
    /// together than one by one. It is only a hint, and changes no result.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// let (view, users) = (db.snapshot()?, ["sign-in:17", "sign-in:90210"]);
    /// view.prefetch(users);
    /// for user in users {
    ///     assert_eq!(view.count(user)?, 0);
    /// }
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn prefetch(&self, keys: impl IntoIterator<Item = impl Into<Key>>) {
        let checkpoint = &self.state.settled.checkpoint;
        checkpoint.prefetch(keys.into_iter().map(Into::into));
    }

    /// Measures a key, if it exists.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// db.set("far", 4_000_000_000)?;
    /// assert!(db.snapshot()?.size("far")?.unwrap().disk_bytes < 50);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn size(&self, key: impl Into<Key>) -> Result<Option<KeySize>> {
        // About what the catalog spends on a key's settings, and on naming one chunk.
        const RECORD_BYTES: u64 = 12;
        let Some(entry) = self.entry(&key.into())? else {
            return Ok(None);
        };
        let settled = &self.state.settled;
        let mut size = KeySize {
            disk_bytes: entry.key.bytes().len() as u64 + RECORD_BYTES,
            memory_bytes: entry.weight(),
        };
        for slot in entry.slots() {
            let bytes = u64::from(slot.bytes);
            let (disk, cached) = match slot.base {
                Base::Blob(id) if settled.frozen_slot(id).is_some() => (bytes, true),
                Base::Blob(id) => (
                    settled.checkpoint.blobs.len_of(id)?,
                    settled.checkpoint.holds_chunk(id),
                ),
                Base::Memory(_) | Base::Computed(_) => (bytes, false),
            };
            size.disk_bytes += disk + RECORD_BYTES;
            size.memory_bytes += if cached { bytes } else { 0 };
        }
        Ok(Some(size))
    }

    /// Lists the keys of `space` that match a pattern, reading only those that share its plain start.
    ///
    /// Every call takes the same patterns: a [`Glob`], in which `{1..7}`, `{01..12}` and
    /// `{2025-01-28..2025-02-03}` stand for each of those numbers or dates. [`Glob::escape`] makes any
    /// bytes plain.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// for key in ["login:2", "login:1", "paid"] {
    ///     db.set(key, 1)?;
    /// }
    /// let mut keys = db.snapshot()?.keys(bitshelf::Space::MAIN, "login:*").after("login:1");
    /// assert_eq!(keys.next().unwrap()?.0.name(), b"login:2");
    /// assert!(keys.next().is_none());
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn keys(&self, space: Space, pattern: impl AsRef<[u8]>) -> Keys {
        let parsed = Spellings::of(pattern.as_ref());
        let glob = (parsed.as_ref()).map_or_else(|_| Glob::new(""), Spellings::widened);
        let mut keys = self.keys_matching(space, glob);
        match parsed {
            Ok(parsed) => keys.sequences = Some(parsed).filter(Spellings::has_sequences),
            Err(error) => keys.refusal = Some(error),
        }
        keys
    }

    /// [`keys`](Self::keys) exactly as Redis's `KEYS` has it, where braces are plain.
    pub fn keys_matching(&self, space: Space, glob: Glob) -> Keys {
        let prefix = Key::in_space(space, glob.prefix());
        Keys {
            view: self.duplicate(),
            space,
            entries: Entries::new(self.state.clone(), prefix, Some(glob)),
            sequences: None,
            refusal: None,
            has_failed: false,
        }
    }

    /// The keys in `expr` that are missing and the globs that match nothing, to warn of typos. Of
    /// the missing keys that one pattern names, it gives the first ten.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// db.set("mon", 1)?;
    /// assert_eq!(db.snapshot()?.unmatched(&"mon | teu".parse()?)?, ["teu"]);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn unmatched(&self, expr: &Expr) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for leaf in expr.leaves() {
            match leaf {
                Kind::Key(key) if self.entry(key)?.is_none() => names.push(key.to_string()),
                Kind::Glob(space, glob) => {
                    let full = names.len() + MAX_UNMATCHED;
                    // One match settles an open glob, so there is no need to list them all.
                    let is_open = glob.names().is_none() && !glob.pattern().contains(&b'{');
                    self.expand(*space, glob, |found| match found {
                        Match::Found(_) => Ok(!is_open),
                        Match::Missing(key) | Match::Unmatched(key) => {
                            names.push(key.to_string());
                            Ok(names.len() < full)
                        }
                    })?;
                }
                _ => {}
            }
        }
        Ok(names)
    }

    /// If `expr` is a [glob](Expr::glob), the keys that it names or matches, up to 65,536 of them.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// let keys = db.snapshot()?.keys_of(&bitshelf::Expr::glob("day:{1..2}"))?;
    /// assert_eq!(keys.unwrap(), ["day:1".into(), "day:2".into()]);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn keys_of(&self, expr: &Expr) -> Result<Option<Vec<Key>>> {
        let Kind::Glob(space, glob) = &expr.kind else {
            return Ok(None);
        };
        let mut keys = Vec::new();
        self.expand(*space, glob, |found| {
            match found {
                Match::Found(entry) => keys.push(entry.key.clone()),
                Match::Missing(key) => keys.push(key),
                Match::Unmatched(_) => {}
            }
            check_limit("the number of keys of one pattern", keys.len(), MAX_SPREAD).map(|()| true)
        })?;
        Ok(Some(keys))
    }

    /// Whether the result of `expr` is a set of mapped ids.
    #[deprecated = "use `per_user`"]
    pub fn uses_ids(&self, expr: impl Into<Expr>) -> Result<bool> {
        Ok(self.per_user(expr)? == Some(PerUser::MAPPED_BIT))
    }

    /// What the result of `expr` holds for each user, if some key in it has been
    /// [declared](crate::Transaction::declare).
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// use bitshelf::{Expr, IdMode, PerUser};
    /// db.transaction(|tx| tx.declare("paid", PerUser::bit(IdMode::Direct)))?;
    /// let held = db.snapshot()?.per_user(Expr::key("paid") - "staff")?;
    /// assert_eq!(held, Some(PerUser::bit(IdMode::Direct)));
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn per_user(&self, expr: impl Into<Expr>) -> Result<Option<PerUser>> {
        Ok(Plan::within(self, &[expr.into()], (0, 0))?.per_user())
    }

    /// Every entry of every space, expired or not.
    pub(crate) fn all_entries(&self) -> Entries {
        Entries::all(self.state.clone())
    }
}

impl Keys {
    /// Starts the listing after the key of this name.
    pub fn after(mut self, name: impl AsRef<[u8]>) -> Self {
        self.entries
            .restart_at(Key::in_space(self.space, name).successor());
        self
    }

    pub(crate) fn next_entry(&mut self) -> Result<Option<Arc<Entry>>> {
        // A listing that is refused or cancelled ends after its one error.
        if let Some(error) = (self.refusal.clone()).or_else(|| self.view.check_cancelled().err()) {
            return match std::mem::replace(&mut self.has_failed, true) {
                true => Ok(None),
                false => Err(error),
            };
        }
        let is_named = |name: &[u8]| self.sequences.as_ref().is_none_or(|it| it.matches(name));
        let is_listed = |entry: &Result<Arc<Entry>>| match entry {
            Ok(entry) => entry.is_live(self.view.now) && is_named(entry.key.name()),
            Err(_) => true,
        };
        self.entries.find(is_listed).transpose()
    }
}

impl Iterator for Keys {
    type Item = Result<(Key, KeyInfo)>;

    fn next(&mut self) -> Option<Self::Item> {
        let entry = self.next_entry().transpose()?;
        Some(entry.map(|entry| (entry.key.clone(), KeyInfo::from(&*entry))))
    }
}
