//! Who is who: anonymous ids, and the several spellings of one id.

use bitshelf::{Joined, Transaction, View};

use crate::error::excerpt;
use crate::store::Settings;
use crate::{Error, IdMode, Result, id};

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
        let [anonymous, user] = [anonymous.as_ref(), user.as_ref()].map(id::trim);
        // Reports list an anonymous id with its prefix.
        let anonymous = anonymous.strip_prefix(ANONYMOUS).unwrap_or(anonymous);
        check(tx, anonymous)?;
        check(tx, user)?;
        checked.push(([ANONYMOUS, anonymous].concat(), user));
    }
    if !pairs.is_empty() {
        settings.fix(tx)?;
    }
    let pairs = checked
        .iter()
        .map(|(anonymous, user)| (&anonymous[..], *user));
    Spellings::default().join(tx, pairs)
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

/// How earlier versions may have spelled the ids of an import. Such a user keeps their history: the
/// present spelling is joined to the one that the dictionary holds.
#[derive(Clone, Copy, Default)]
pub(crate) struct Spellings {
    /// Whether the database had users before this version first imported into it.
    pub is_inherited: bool,
    /// Text used to be stored undecoded.
    pub encoding: Option<&'static encoding_rs::Encoding>,
}

impl Spellings {
    /// The offset of each id.
    pub fn allot(self, tx: &mut Transaction, mut ids: Vec<&[u8]>) -> Result<Vec<u64>> {
        self.prepare(tx, &mut ids)?;
        Ok(tx.allot(&ids)?)
    }

    pub fn join<'a>(
        self,
        tx: &mut Transaction,
        pairs: impl Iterator<Item = (&'a [u8], &'a [u8])>,
    ) -> Result<Joined> {
        let mut ids: Vec<&[u8]> = pairs.flat_map(<[_; 2]>::from).collect();
        self.prepare(tx, &mut ids)?;
        let pairs: Vec<_> = ids
            .as_chunks()
            .0
            .iter()
            .map(|&[alias, user]| (alias, user))
            .collect();
        drop(ids);
        Ok(tx.join_ids(&pairs)?)
    }

    fn prepare(self, tx: &mut Transaction, ids: &mut [&[u8]]) -> Result<()> {
        respell(tx, ids)?;
        if self.is_inherited {
            adopt(
                tx,
                ids.iter()
                    .filter_map(|&id| Some((id, self.former(id)?)))
                    .collect(),
            )?;
        }
        Ok(())
    }

    fn former(self, id: &[u8]) -> Option<Vec<u8>> {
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

/// Joins each present spelling that the dictionary lacks to its former one, where it has that.
fn adopt(tx: &mut Transaction, mut pairs: Vec<(&[u8], Vec<u8>)>) -> Result<()> {
    let present = tx.offsets_of(&Vec::from_iter(pairs.iter().map(|pair| pair.0)))?;
    let former = tx.offsets_of(&Vec::from_iter(pairs.iter().map(|pair| &pair.1)))?;
    let mut held = present.into_iter().zip(former);
    pairs.retain(|_| matches!(held.next(), Some((None, Some(_)))));
    tx.join_ids(&pairs)?;
    Ok(())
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
        adopt(tx, floats.collect())?;
        (left, start) = (left.saturating_sub(ids().count() as u64), start + STEP);
    }
    Ok(())
}
