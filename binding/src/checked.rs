//! The engine's calls, refusing what would confuse users' ids with raw offsets.
//!
//! The engine leaves that to its caller. Each check comes before the write, so that a transaction can
//! go on after a refusal.

use bitshelf::{Expr, Field, IdKind, Key, KeyKind, PerUser, Transaction, View};
use bitshelf_analytics::{Error, Result, check_offsets, id_kind};

/// To be called before giving `key` bits or values by offset. `highest` is asked only of a key of ids,
/// where an offset that no id has yet would be counted as some later user.
#[inline]
pub fn before_offsets(view: &View, key: &Key, highest: impl FnOnce() -> Option<u64>) -> Result<()> {
    if !view.info(key)?.is_some_and(|info| info.uses_ids) {
        return check_offsets(view, key, || Ok(false));
    }
    match highest() {
        Some(offset) if offset >= view.allotted()? => Err(Error::Mismatch(format!(
            "{key} holds ids, and no id has the offset {offset}; give the ids"
        ))),
        _ => Ok(()),
    }
}

/// [`Transaction::set_range`], from `start` up to but not including `stop`.
pub fn set_range(tx: &mut Transaction, key: &Key, start: u64, stop: u64) -> Result<u64> {
    before_offsets(tx, key, || (start..stop).next_back())?;
    Ok(tx.set_range(key, start..stop)?)
}

/// Each offset with its value, to be written to `key`.
pub fn rows(view: &View, key: &Key, offsets: &[u64], values: &[i64]) -> Result<Vec<(u64, i64)>> {
    if offsets.len() != values.len() {
        let (offsets, values) = (offsets.len(), values.len());
        let problem = format!("there are {offsets} offsets, but {values} values");
        return Err(Error::Invalid(problem));
    }
    before_offsets(view, key, || offsets.iter().copied().max())?;
    Ok(offsets
        .iter()
        .copied()
        .zip(values.iter().copied())
        .collect())
}

/// [`Transaction::store`].
pub fn store(tx: &mut Transaction, key: &Key, expr: &Expr) -> Result<u64> {
    check_offsets(tx, key, || tx.uses_ids(expr))?;
    Ok(tx.store(key, expr)?)
}

/// To be called before copying or renaming `from` to `to`.
pub fn before_moving(view: &View, from: &Key, to: &Key) -> Result<()> {
    match view.info(from)? {
        Some(info) => check_offsets(view, to, || Ok(info.uses_ids)),
        None => Ok(()),
    }
}

/// [`Transaction::set_ids`].
pub fn set_ids(tx: &mut Transaction, key: &Key, ids: &[&[u8]]) -> Result<u64> {
    check_offsets(tx, key, || Ok(true))?;
    Ok(tx.set_ids(key, ids)?)
}

/// Says that a key holds the database's users: a bit for each, or else a counter of type `field`.
///
/// A wrong declaration would make `forget` clear other users' data, so one is refused if the key is
/// declared otherwise, or has data past the dictionary's end.
pub fn declare(tx: &mut Transaction, key: &Key, field: Option<Field>) -> Result<()> {
    let ids = id_kind(tx)?;
    let wanted = field.map_or(PerUser::bit(ids), |field| field.per_user(ids));
    let is_wrong = match tx.info(key)?.map(|info| (info.per_user, info.kind)) {
        Some((Some(held), _)) => held != wanted,
        Some((None, KeyKind::Bitmap)) if ids == IdKind::Mapped => {
            let end = tx.allotted()? * u64::from(wanted.bits());
            tx.first_set(key, end)?.is_some()
        }
        _ => false,
    };
    match is_wrong {
        true => Err(Error::Mismatch(format!("{key} does not hold {wanted}"))),
        false => Ok(tx.declare(key, wanted)?),
    }
}

/// Takes ids out of a key, and returns how many it held.
pub fn clear_ids(tx: &mut Transaction, key: &Key, ids: &[&[u8]]) -> Result<u64> {
    let offsets = Vec::from_iter(offsets_in(tx, key, ids)?.into_iter().flatten());
    Ok(tx.clear_many(key, &offsets)?)
}

/// Whether a key holds an id.
pub fn has_id(view: &View, key: &Key, id: &[u8]) -> Result<bool> {
    match offsets_in(view, key, &[id])?[0] {
        Some(offset) => Ok(view.get(key, offset)?),
        None => Ok(false),
    }
}

/// In a key of raw offsets, the bit at an id's offset belongs to someone else.
fn offsets_in(view: &View, key: &Key, ids: &[&[u8]]) -> Result<Vec<Option<u64>>> {
    match view.info(key)? {
        Some(info) if !info.uses_ids && info.count > 0 => {
            Err(Error::Mismatch(format!("{key} holds raw offsets, not ids")))
        }
        _ => Ok(view.offsets_of(ids)?),
    }
}

/// Shows `visit` the id of each member of `expr`, for as long as it returns `true`.
pub fn for_each_id(view: &View, expr: &Expr, mut visit: impl FnMut(&[u8]) -> bool) -> Result<()> {
    let kind = match view.per_user(expr)? {
        Some(held) if held.bits() == 1 => held.ids(),
        Some(held) => {
            return Err(Error::Mismatch(format!(
                "these are {held}, not a set of users"
            )));
        }
        None if id_kind(view)? == IdKind::Direct || view.min(expr)?.is_none() => IdKind::Direct,
        None => return Err(Error::Mismatch("these are raw offsets, not ids".into())),
    };
    let mut members = view.iter(expr)?;
    while let Some(offsets) = members.next_batch()? {
        let ids = match kind {
            IdKind::Mapped => view.ids_of(offsets)?,
            IdKind::Direct => Vec::from_iter(offsets.iter().map(|it| Some(it.to_string().into()))),
        };
        for (id, offset) in ids.into_iter().zip(offsets) {
            let id = id.ok_or_else(|| Error::Mismatch(format!("offset {offset} has no id")))?;
            if !visit(&id) {
                return Ok(());
            }
        }
    }
    Ok(())
}
