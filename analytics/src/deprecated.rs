//! Calls whose rules the engine now holds.

use bitshelf::{IdMode, Key, PerUser, View};

use crate::Result;

/// Refuses to give `key` a kind of offsets that the other days of its event do not have.
#[deprecated = "every write checks this itself; to ask first, use `View::check_replace`"]
pub fn check_offsets(
    view: &View,
    key: &Key,
    mapped: impl FnOnce() -> bitshelf::Result<bool>,
) -> Result<()> {
    Ok(view.check_replace(key, mapped()?.then_some(PerUser::bit(IdMode::Mapped)))?)
}

/// How this database's users get their offsets.
#[deprecated = "use `View::id_mode`"]
pub fn id_kind(view: &View) -> Result<IdMode> {
    Ok(view.id_mode()?)
}
