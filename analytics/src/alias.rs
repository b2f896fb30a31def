//! Joins anonymous ids to their users.

use bitshelf::{Joined, Transaction};

use crate::identity::{ANONYMOUS, check, needs_mapped_ids};
use crate::store::Settings;
use crate::{IdMode, Result, id, import, old_ids};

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
        old_ids::migrate(tx, &settings, None)?;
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
    let pairs =
        each().map(|((id, given, user), &is_bare)| (if is_bare { *given } else { &id[..] }, *user));
    let done = tx.join_ids(&Vec::from_iter(pairs))?;
    // It may yet turn up with the prefix. These ids are new, so they take no pass over the keys.
    let bare = each().filter(|(_, is_bare)| **is_bare);
    tx.join_ids(&Vec::from_iter(bare.map(|((id, given, _), _)| (id, given))))?;
    Ok(done)
}

/// The ids whose data [`alias`] would move, for [`Db::transaction_for`](bitshelf::Db::transaction_for).
pub fn ids_to_alias(pairs: &[(impl AsRef<[u8]>, impl AsRef<[u8]>)]) -> Vec<Vec<u8>> {
    let given = pairs
        .iter()
        .map(|(anonymous, _)| id::trim(anonymous.as_ref()));
    Vec::from_iter(given.flat_map(|id| [[ANONYMOUS, id].concat(), id.to_vec()]))
}
