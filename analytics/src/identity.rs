//! Who is who: anonymous ids, and the several spellings of one id.

use bitshelf::{Joined, Transaction, View};

use crate::error::excerpt;
use crate::store::Settings;
use crate::{Error, IdMode, Result, id, import};

/// What an anonymous id starts with in the dictionary, which keeps it apart from a user's id.
pub(crate) const ANONYMOUS: &[u8] = b"anonymous:";

/// Joins anonymous ids to their users, given as pairs in that order. All that an anonymous id did,
/// and all that it does later, counts for its user.
///
/// An id stays with its first user, so a shared device never merges two. The call is one pass over
/// the keys however many the pairs are, and a bad id is refused before anything is written.
///
/// ```
/// use bitshelf_analytics::{Import, Input, alias};
///
/// # let dir = tempfile::tempdir()?;
/// # let db = bitshelf::Db::open(dir.path())?;
/// let log = "user,anonymous_id,day,event\n,d7,2025-01-01,visit\nada,,2025-01-01,visit\n";
/// Import::default().run(&db, [Input::reader("log", log.as_bytes())], |_| {})?;
/// assert_eq!(db.count("visit:2025-01-01")?, 2);
/// assert_eq!(db.transaction(|tx| alias(tx, &[("d7", "ada")]))?.joined, 1);
/// assert_eq!(db.count("visit:2025-01-01")?, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn alias(
    tx: &mut Transaction,
    pairs: &[(impl AsRef<[u8]>, impl AsRef<[u8]>)],
) -> Result<Joined> {
    let settings = Settings::load(tx)?;
    if settings.ids == IdMode::Direct {
        return Err(needs_mapped_ids());
    }
    let mut checked = Vec::with_capacity(pairs.len());
    for (anonymous, user) in pairs {
        let [given, user] = [anonymous.as_ref(), user.as_ref()].map(id::trim);
        // Reports list an anonymous id with its prefix.
        let anonymous = given.strip_prefix(ANONYMOUS).unwrap_or(given);
        check(tx, anonymous)?;
        check(tx, user)?;
        checked.push(([ANONYMOUS, anonymous].concat(), given, user));
    }
    if !pairs.is_empty() {
        settings.fix(tx)?;
    }
    // Where a vendor's anonymous ids have no prefix, one that is not held with it is such an id.
    let mut is_bare = vec![false; checked.len()];
    if import::has_bare_anonymous_ids(tx)? {
        let held = tx.offsets_of(&Vec::from_iter(checked.iter().map(|(id, ..)| id)))?;
        let each = checked.iter().zip(held);
        is_bare = Vec::from_iter(each.map(|((id, given, _), held)| held.is_none() && id != given));
    }
    let each = || checked.iter().zip(&is_bare);
    let spellings = Spellings {
        is_inherited: true,
        encoding: None,
    };
    let pairs =
        each().map(|((id, given, user), &is_bare)| (if is_bare { *given } else { &id[..] }, *user));
    let done = spellings.join(tx, pairs)?;
    // It may yet turn up with the prefix. These ids are new, so they take no pass over the keys.
    let bare = each().filter(|(_, is_bare)| **is_bare);
    spellings.join(tx, bare.map(|((id, given, _), _)| (&id[..], *given)))?;
    Ok(done)
}

pub(crate) fn needs_mapped_ids() -> Error {
    Error::Mismatch("anonymous ids need a database with mapped ids, not direct ones".into())
}

/// Refuses a mapped id that would count several people as one. A placeholder that the database
/// already holds is a real name there.
#[inline]
pub(crate) fn check(view: &View, id: &[u8]) -> Result<()> {
    let mut checked = id::check_user(id);
    if id::is_placeholder(id) && view.offset_of(id)?.is_none() {
        checked = Err(id::MISSING);
    }
    checked.map_err(|reason| Error::Invalid(format!("{:?} {reason}", excerpt(id))))
}

/// Drops the fraction of ids such as `17.0`, unless the dictionary holds them with it.
pub(crate) fn respell(view: &View, ids: &mut [&[u8]]) -> Result<()> {
    let mut floats: Vec<_> = ids
        .iter_mut()
        .filter(|id| id::without_fraction(id).is_some())
        .collect();
    if !floats.is_empty() {
        let held = view.offsets_of(&floats)?;
        for (id, _) in floats
            .iter_mut()
            .zip(held)
            .filter(|(_, held)| held.is_none())
        {
            **id = id::without_fraction(id).unwrap_or(id);
        }
    }
    Ok(())
}

/// How earlier versions may have spelled the ids of an import. Such a user keeps their history.
#[derive(Clone, Copy)]
pub(crate) struct Spellings {
    /// Whether an earlier version may have written the database.
    pub is_inherited: bool,
    /// Text used to be stored undecoded.
    pub encoding: Option<&'static encoding_rs::Encoding>,
}

impl Spellings {
    /// The offset of each id.
    pub fn allot(self, tx: &mut Transaction, ids: Vec<&[u8]>) -> Result<Vec<u64>> {
        self.with_stored(tx, ids, |tx, ids| tx.allot(ids))
    }

    pub fn join<'a>(
        self,
        tx: &mut Transaction,
        pairs: impl Iterator<Item = (&'a [u8], &'a [u8])>,
    ) -> Result<Joined> {
        self.with_stored(tx, flat(pairs), |tx, ids| tx.join_ids(&paired(ids)))
    }

    pub fn unite<'a>(
        self,
        tx: &mut Transaction,
        pairs: impl Iterator<Item = (&'a [u8], &'a [u8])>,
    ) -> Result<Joined> {
        self.with_stored(tx, flat(pairs), |tx, ids| tx.unite_ids(&paired(ids)))
    }

    /// Calls `work` with the ids as the dictionary is to know them.
    fn with_stored<T>(
        self,
        tx: &mut Transaction,
        mut ids: Vec<&[u8]>,
        work: impl FnOnce(&mut Transaction, &[&[u8]]) -> bitshelf::Result<T>,
    ) -> Result<T> {
        respell(tx, &mut ids)?;
        if !self.is_inherited {
            return Ok(work(tx, &ids)?);
        }
        let formers = (0..ids.len()).filter_map(|index| Some((index, self.former(ids[index])?)));
        let formers = only_held_as(tx, formers.collect(), |&index| ids[index])?;
        let (mut ids, mut aliases) = (ids, Vec::new());
        for (index, former) in &formers {
            // With an alias of its own, a device could no longer be joined to its user.
            match ids[*index].starts_with(ANONYMOUS) {
                true => ids[*index] = former,
                false => aliases.push((ids[*index], former)),
            }
        }
        tx.join_ids(&aliases)?;
        Ok(work(tx, &ids)?)
    }

    fn former(self, id: &[u8]) -> Option<Vec<u8>> {
        // Mixpanel's devices used to be taken for users.
        if let Some(device) = id.strip_prefix(ANONYMOUS) {
            return Some([b"$device:", device].concat());
        }
        if let Some((encoding, text)) = self.encoding.zip(str::from_utf8(id).ok()) {
            return Some(encoding.encode(text).0.into_owned()).filter(|former| former != id);
        }
        // Binary ids used to be trimmed. That left random ones apart, but merged small counters.
        let trimmed = id::trim(id);
        (trimmed != id
            && trimmed.len() >= 6
            && !trimmed.starts_with(&[0; 2])
            && !trimmed.ends_with(&[0; 2]))
        .then(|| trimmed.to_vec())
    }
}

fn flat<T>(pairs: impl Iterator<Item = (T, T)>) -> Vec<T> {
    pairs.flat_map(<[_; 2]>::from).collect()
}

fn paired<T: Copy>(ids: &[T]) -> Vec<(T, T)> {
    ids.as_chunks().0.iter().map(|&pair| pair.into()).collect()
}

/// Keeps the ids that the dictionary holds in their former spelling, and not in the `present` one.
fn only_held_as<'a, T>(
    view: &View,
    mut ids: Vec<(T, Vec<u8>)>,
    present: impl Fn(&T) -> &'a [u8],
) -> Result<Vec<(T, Vec<u8>)>> {
    let formers = Vec::from_iter(ids.iter().map(|(_, former)| former));
    let mut offsets = view.offsets_of(&formers)?.into_iter();
    ids.retain(|_| offsets.next().flatten().is_some());
    let presents = Vec::from_iter(ids.iter().map(|(id, _)| present(id)));
    let mut offsets = view.offsets_of(&presents)?.into_iter();
    ids.retain(|_| offsets.next().flatten().is_none());
    Ok(ids)
}

/// Makes `17` another name for each user whom an earlier version stored only as `17.0`.
pub(crate) fn adopt_floats(tx: &mut Transaction) -> Result<()> {
    const STEP: u64 = 1 << 16;
    let (mut left, mut start) = (tx.id_count()?, 0);
    while left > 0 && start < 1 << 32 {
        tx.check_cancelled()?;
        let ids = tx.ids_of(&Vec::from_iter(start..start + STEP))?;
        let ids = || ids.iter().flatten();
        let floats = ids().filter_map(|id| Some((id::without_fraction(id)?, id.clone())));
        let pairs = only_held_as(tx, floats.collect(), |&whole| whole)?;
        tx.join_ids(&pairs)?;
        (left, start) = (left.saturating_sub(ids().count() as u64), start + STEP);
    }
    Ok(())
}
