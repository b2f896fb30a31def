//! Remembers which of the latest loads put a user into a segment, so that one can be taken back.
//!
//! A segment belongs to no day, so its own key cannot tell. Beside it, each of the latest loads has
//! a *contribution*: the users that it named. Load 0 stands for all that can no longer be taken back, and
//! no other contribution repeats its users, so contributions stay small once a segment has settled.

use std::ops::Range;

use bitshelf::{Expr, Key, Transaction, View};

use super::keys::{self, store_or_delete};
use super::{Settings, shares};
use crate::Result;

/// How many of the latest loads keep their contributions.
pub const KEPT_LOADS: u64 = 30;
const SETTLED: u64 = 0;

/// Stored names call a contribution by its former name.
fn prefix(load: u64) -> String {
    format!("claim:{load:010}:")
}

pub fn key(load: u64, segment: &Key) -> Key {
    Key::in_space(
        keys::HIDDEN,
        [prefix(load).as_bytes(), segment.name()].concat(),
    )
}

/// Matches every contribution to the segments that match `glob`.
pub fn glob(glob: &str) -> String {
    format!("claim:??????????:{glob}")
}

/// The loads before this one that may still have contributions.
fn before(load: u64) -> Range<u64> {
    load.saturating_sub(KEPT_LOADS).max(1)..load
}

fn union(loads: impl Iterator<Item = u64>, segment: &Key) -> Expr {
    Expr::any(loads.map(|load| key(load, segment)))
}

/// Whether the contribution of `load` has a user whom its segment lacks.
pub fn adds_users(view: &View, load: u64, segment: &Key) -> Result<bool> {
    Ok(view.count(Expr::key(key(load, segment)) - segment)? > 0)
}

/// Adds the users in the contribution of `load`, which is the newest, to its segment.
pub fn grant(tx: &mut Transaction, settings: &Settings, load: u64, segment: &Key) -> Result<()> {
    let (contribution, settled) = (key(load, segment), key(SETTLED, segment));
    if tx.info(segment)?.is_none() {
        tx.delete(settled)?;
        tx.store(segment, contribution)?;
        return Ok(());
    }
    settings.declare(tx, segment)?;
    if shares::is_shared(tx, segment)? {
        shares::add_own(tx, segment, key(load, segment).into())?;
    }
    // Users that were put there in any other way are settled too.
    let open = union(before(load), segment) - &settled;
    store_or_delete(tx, &settled, Expr::key(segment) - open)?;
    keys::store_keeping_expiry(tx, segment, Expr::key(segment) | &contribution)?;
    store_or_delete(tx, &contribution, Expr::key(&contribution) - settled)
}

/// Whether the contributions of `load` are still kept while `newest` runs.
pub fn are_kept(load: u64, newest: u64) -> bool {
    before(newest).contains(&load)
}

/// Takes the users whom only `load` named out of their segments, and returns how many places in
/// segments that were.
pub fn take_back(tx: &mut Transaction, load: u64, newest: u64) -> Result<u64> {
    let mut removed = 0;
    drain(tx, load, |tx, contribution, segment| {
        let others = before(newest).chain([newest, SETTLED]);
        let alone = Expr::key(contribution) - union(others.filter(|other| *other != load), segment);
        let count = tx.count(Expr::key(segment) & alone.clone())?;
        removed += count;
        match count {
            0 => Ok(()),
            _ => store_or_delete(tx, segment, Expr::key(segment) - alone),
        }
    })?;
    Ok(removed)
}

/// Settles the contributions of the load that is no longer among the latest, now that `newest` is.
pub fn settle_oldest(tx: &mut Transaction, newest: u64) -> Result<()> {
    let Some(oldest @ 1..) = newest.checked_sub(KEPT_LOADS) else {
        return Ok(());
    };
    drain(tx, oldest, |tx, contribution, segment| {
        let settled = key(SETTLED, segment);
        store_or_delete(tx, &settled, (Expr::key(contribution) | &settled) & segment)
    })
}

/// Deletes the contributions to keys that are being deleted, whose names may be the reason for that.
pub fn delete_on(tx: &mut Transaction, segments: &[Key]) -> Result<()> {
    // Only imports make contributions, and a listing takes longer than the deletion itself.
    if !Settings::is_fixed_in(tx)? {
        return Ok(());
    }
    let mut after = Vec::new();
    while let Some((contribution, _)) = tx
        .keys(keys::HIDDEN, glob("*"))
        .after(&after)
        .next()
        .transpose()?
    {
        let prefix = &contribution.name()[..prefix(SETTLED).len()];
        for segment in segments
            .iter()
            .filter(|key| key.space() == bitshelf::Space::MAIN)
        {
            tx.delete(Key::in_space(
                keys::HIDDEN,
                [prefix, segment.name()].concat(),
            ))?;
        }
        // This sorts after every contribution of that load.
        after = [&prefix[..prefix.len() - 1], b";"].concat();
    }
    Ok(())
}

/// Shows `visit` each contribution of a load and its segment, and then deletes the contribution.
pub fn drain(
    tx: &mut Transaction,
    load: u64,
    mut visit: impl FnMut(&mut Transaction, &Key, &Key) -> Result<()>,
) -> Result<()> {
    let prefix = prefix(load);
    keys::in_steps(tx, keys::HIDDEN, &format!("{prefix}*"), |tx, listed| {
        for (contribution, _) in listed {
            let segment = Key::new(&contribution.name()[prefix.len()..]);
            visit(tx, &contribution, &segment)?;
            tx.delete(contribution)?;
        }
        Ok(())
    })
}
