//! Erases users from keys that an application writes itself, with offsets of its own.

use std::collections::{BTreeMap, BTreeSet};

use bitshelf::{Glob, Key, KeyInfo, KeyKind, Remapped, Space, Transaction};

use crate::calendar::Day;
use crate::store::{History, Settings, keys, rollup};
use crate::{Error, Result, Shards, id};

/// How many of the keys that were left are named.
const NAMED_KEYS: usize = 20;

/// Where an application keeps its users: the keys with their bits, how offsets are split over those,
/// and the hash that gives each id its offset.
///
/// ```
/// use bitshelf_analytics::{OwnLayout, Shards};
///
/// # let dir = tempfile::tempdir()?;
/// # let db = bitshelf::Db::open(dir.path())?;
/// db.transaction(|tx| tx.hash_set("ids", &[("ada", "4"), ("bob", "5")]))?;
/// db.set("login:20250101:0", 2)?;
/// db.set("login:20250101:1", 2)?;
///
/// let layout = OwnLayout::new(["login:%Y%m%d:{shard}"]).id_map("ids").shards("mod:2".parse::<Shards>()?);
/// assert_eq!(db.transaction(|tx| layout.forget(tx, ["bob"]))?.offsets, [5]);
/// assert_eq!((db.count("login:20250101:0")?, db.count("login:20250101:1")?), (1, 0));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct OwnLayout {
    patterns: Vec<String>,
    id_map: Option<Vec<u8>>,
    shards: Option<Shards>,
    space: Space,
}

/// What [`OwnLayout::forget`] did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ForgottenInLayout {
    /// The offsets of the users who were in the id map or, without one, in some key. Once their
    /// fields have gone, only these can erase them from keys that no pattern matched.
    pub offsets: Vec<u64>,
    /// Which keys changed, and which others may still hold these users.
    pub keys: Remapped,
}

/// Which of the users' offsets a key has.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Share {
    All,
    Shard(u64),
}

impl OwnLayout {
    /// Each pattern is a glob, or has a `strftime` date as in reports. Either may have `{shard}`.
    /// A key that a pattern without `{shard}` matches holds whole offsets.
    pub fn new(patterns: impl IntoIterator<Item: Into<String>>) -> Self {
        Self {
            patterns: patterns.into_iter().map(Into::into).collect(),
            id_map: None,
            shards: None,
            space: Space::MAIN,
        }
    }

    /// The hash from each id to its offset. Without one, an id is its own offset.
    #[must_use]
    pub fn id_map(mut self, hash: impl Into<Vec<u8>>) -> Self {
        self.id_map = Some(hash.into());
        self
    }

    /// How offsets are split over the keys of a pattern with `{shard}`.
    #[must_use]
    pub fn shards(mut self, shards: impl Into<Option<Shards>>) -> Self {
        self.shards = shards.into();
        self
    }

    /// The key space of the keys and the hash, if it is not the main one.
    #[must_use]
    pub fn in_space(mut self, space: Space) -> Self {
        self.space = space;
        self
    }

    /// Clears the users' bits in the matching keys and in what reports have derived from those,
    /// removes their fields from the id map, and asks for a [purge](bitshelf::Db::purge).
    ///
    /// # Errors
    ///
    /// Nothing has changed if a pattern matches no bitmap, matches a key of mapped ids, or leaves
    /// a key's shard in doubt; or if an id has something other than an offset.
    pub fn forget(
        &self,
        tx: &mut Transaction,
        users: impl IntoIterator<Item: AsRef<[u8]>>,
    ) -> Result<ForgottenInLayout> {
        let (matcher, users) = (self.matcher()?, Vec::from_iter(users));
        let offsets = self.offsets_of(tx, &users)?;
        self.check_keys(tx, &matcher)?;

        let mut eraser = Eraser::new(&offsets, self.shards);
        keys::in_steps(tx, self.space, "*", |tx, listed| {
            let mut listed = listed.into_iter();
            listed.try_for_each(|(key, info)| {
                let share = matcher.share_of(key.name())?;
                eraser.visit(tx, key, &info, share)
            })
        })?;
        if self.space == Space::MAIN {
            erase_derived(tx, &matcher, &mut eraser)?;
        }
        if let Some(id_map) = self.id_map_key() {
            eraser.keys.changed_keys += u64::from(tx.hash_remove(id_map, &users)? > 0);
            eraser.found = offsets;
        }
        tx.request_purge();
        Ok(ForgottenInLayout {
            offsets: eraser.found.into_iter().collect(),
            keys: eraser.keys,
        })
    }

    fn id_map_key(&self) -> Option<Key> {
        (self.id_map.as_ref()).map(|name| Key::in_space(self.space, &name[..]))
    }

    fn matcher(&self) -> Result<Matcher<'_>> {
        let is_sharded = self.patterns.iter().any(|it| it.contains(keys::SHARD));
        let problem = match (is_sharded, self.shards) {
            _ if self.patterns.is_empty() => "name the keys that hold the users' bits",
            (true, None) => "say how the shards split the offsets: mod:N or range:N",
            (false, Some(_)) => "no pattern has {shard}, which shows where a key names its shard",
            _ => {
                return Ok(Matcher(
                    self.patterns.iter().map(|it| Pattern::new(it)).collect(),
                ));
            }
        };
        Err(Error::Invalid(problem.into()))
    }

    fn offsets_of(&self, tx: &Transaction, users: &[impl AsRef<[u8]>]) -> Result<BTreeSet<u64>> {
        let Some(id_map) = self.id_map_key() else {
            let offset = |user: &[u8]| {
                id::integer(user).ok_or_else(|| {
                    let user = String::from_utf8_lossy(user);
                    Error::Invalid(format!(
                        "{user:.80} is no offset; name the hash that has its offset"
                    ))
                })
            };
            return users.iter().map(|user| offset(user.as_ref())).collect();
        };
        if tx.info(&id_map)?.is_none() {
            let (name, nearest) = (id_map.to_string(), None);
            return Err(Error::UnknownKey { name, nearest });
        }
        let mut offsets = BTreeSet::new();
        tx.hash(&id_map)?.get_each(users, |value| {
            let no_offset =
                || Error::Mismatch(format!("{id_map} has a value that is not an offset"));
            offsets.extend(
                value
                    .map(|it| id::integer(it).ok_or_else(no_offset))
                    .transpose()?,
            );
            Ok::<_, Error>(())
        })?;
        Ok(offsets)
    }

    /// A mistyped pattern would cost the users their fields, and leave their bits.
    fn check_keys(&self, tx: &Transaction, matcher: &Matcher) -> Result<()> {
        let mut unused = Vec::from_iter(&matcher.0);
        for listed in tx.keys(self.space, "*") {
            let (key, info) = listed?;
            let Some(share) = matcher.share_of(key.name())? else {
                continue;
            };
            if info.is_mapped() {
                return Err(Error::Mismatch(format!(
                    "{key} holds the dictionary's offsets, and not the application's"
                )));
            }
            if let (Share::Shard(shard), Some(shards)) = (share, self.shards) {
                shards.join(shard, 0)?;
            }
            if info.kind == KeyKind::Bitmap {
                unused.retain(|pattern| pattern.shares_of(key.name()).is_empty());
            }
        }
        match unused.first() {
            Some(pattern) => Err(Error::Invalid(format!(
                "no bitmap matches {}",
                pattern.text
            ))),
            None => Ok(()),
        }
    }
}

struct Pattern<'a> {
    text: &'a str,
    /// Missing if the pattern has a date. In it, `{shard}` matches only itself.
    glob: Option<Glob>,
}

impl<'a> Pattern<'a> {
    fn new(text: &'a str) -> Self {
        let glob = || Glob::new(text.replace(keys::SHARD, &keys::escaped(keys::SHARD)));
        let glob = (!text.contains('%')).then(glob);
        Self { text, glob }
    }

    fn matches(&self, name: &[u8]) -> bool {
        match &self.glob {
            Some(glob) => glob.matches(name),
            None => {
                str::from_utf8(name).is_ok_and(|name| keys::day_spelt(self.text, name).is_some())
            }
        }
    }

    /// Every way in which the name matches. A shard's number ends where its digits do.
    fn shares_of(&self, name: &[u8]) -> Vec<Share> {
        let plain = self.text.find(['%', '*', '?', '[', '\\', '{']);
        if !name.starts_with(&self.text.as_bytes()[..plain.unwrap_or(0)]) {
            return Vec::new();
        }
        if !self.text.contains(keys::SHARD) {
            return Vec::from_iter(self.matches(name).then_some(Share::All));
        }
        let shard_from = |start| {
            let (before, rest) = name.split_at(start);
            let (digits, after) =
                rest.split_at(rest.iter().take_while(|it| it.is_ascii_digit()).count());
            let shard = str::from_utf8(digits).ok()?.parse().ok()?;
            let marked = [before, keys::SHARD.as_bytes(), after].concat();
            self.matches(&marked).then_some(Share::Shard(shard))
        };
        (0..name.len()).filter_map(shard_from).collect()
    }
}

struct Matcher<'a>(Vec<Pattern<'a>>);

impl Matcher<'_> {
    fn share_of(&self, name: &[u8]) -> Result<Option<Share>> {
        let mut shares = self.0.iter().flat_map(|pattern| pattern.shares_of(name));
        let first = shares.next();
        match shares.all(|other| Some(other) == first) {
            true => Ok(first),
            false => Err(Error::Mismatch(format!(
                "the patterns match {} in ways that disagree about its shard",
                Key::new(name)
            ))),
        }
    }
}

struct Eraser {
    /// For each share, the users' places in its keys, each with its whole offset.
    places: BTreeMap<Share, Vec<(u64, u64)>>,
    found: BTreeSet<u64>,
    keys: Remapped,
}

impl Eraser {
    fn new(offsets: &BTreeSet<u64>, shards: Option<Shards>) -> Self {
        let mut places: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for &offset in offsets {
            places.entry(Share::All).or_default().push((offset, offset));
            if let Some((shard, place)) = shards.map(|shards| shards.split(offset)) {
                (places.entry(Share::Shard(shard)).or_default()).push((place, offset));
            }
        }
        Self {
            places,
            found: BTreeSet::new(),
            keys: Remapped::default(),
        }
    }

    /// Erases the users from a key that has a `share`, and notes any other that may hold them.
    fn visit(
        &mut self,
        tx: &mut Transaction,
        key: Key,
        info: &KeyInfo,
        share: Option<Share>,
    ) -> Result<()> {
        let Some(share) = share.filter(|_| info.kind == KeyKind::Bitmap) else {
            if info.kind != KeyKind::Hash && info.count > 0 && !info.is_mapped() {
                self.keys.undeclared_keys += 1;
                let has_room = self.keys.first_undeclared.len() < NAMED_KEYS;
                self.keys.first_undeclared.extend(has_room.then_some(key));
            }
            return Ok(());
        };
        // A key may be declared to hold a counter of several bits for each user.
        let (width, mut has_changed) = (info.per_user.map_or(1, |it| it.bits().into()), false);
        for &(place, offset) in self.places.get(&share).into_iter().flatten() {
            if let Some(first) = place.checked_mul(width)
                && tx.clear_range(&key, first..=first.saturating_add(width - 1))? > 0
            {
                self.found.insert(offset);
                has_changed = true;
            }
        }
        self.keys.changed_keys += u64::from(has_changed);
        Ok(())
    }
}

/// Reports roll an application's days up, and remember who was seen on days that have been dropped.
fn erase_derived(tx: &mut Transaction, matcher: &Matcher, eraser: &mut Eraser) -> Result<()> {
    let today = Settings::load(tx)?.today;
    keys::in_steps(tx, keys::HIDDEN, "dropped:*", |tx, listed| {
        for (key, info) in listed {
            let day_key = day_key_behind(&key, today).filter(|_| !info.is_mapped());
            let share = day_key.map(|name| matcher.share_of(name.as_bytes()));
            eraser.visit(tx, key, &info, share.transpose()?.flatten())?;
        }
        Ok(())
    })?;
    for event in keys::events_with(tx, keys::MANIFEST)? {
        let history = History::load(tx, &event)?;
        rollup::refresh(tx, history, today)?;
    }
    Ok(())
}

/// The name of a day that a hidden key of dropped days stands for, or would stand for `today`.
fn day_key_behind(hidden: &Key, today: Day) -> Option<String> {
    let name = str::from_utf8(hidden.name())
        .ok()?
        .strip_prefix("dropped:")?;
    let (event, date) = match name.split_once(':')? {
        ("all", event) => (event, today.date()),
        ("day", rest) => (
            rest.rsplit_once(':')?.0,
            rest.rsplit_once(':')?.1.parse().ok()?,
        ),
        (_, rest) => (
            rest.split_once(':')?.1,
            rest.split_once(':')?.0.parse().ok()?,
        ),
    };
    match event.contains('%') {
        true => jiff::fmt::strtime::format(event, date).ok(),
        false => Some(format!("{event}:{date}")),
    }
}
