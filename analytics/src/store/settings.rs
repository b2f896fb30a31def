//! The zone and the id mode, which the first write fixes.

use bitshelf::{IdMode, Key, PerUser, Transaction, View};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{keys, record};
use crate::calendar::Day;
use crate::time::Zone;
use crate::{Error, Result};

/// The zone and id mode that a writer wants. `None` takes the database's own, which in a new
/// database are UTC and mapped ids.
///
/// ```
/// use bitshelf_analytics::Setup;
///
/// # let dir = tempfile::tempdir()?;
/// # let db = bitshelf::Db::open(dir.path())?;
/// let zone = |name: &str| Setup { zone: Some(name.into()), ids: None };
/// db.transaction(|tx| zone("Asia/Tokyo").apply(tx))?;
/// assert!(db.transaction(|tx| zone("UTC").apply(tx)).is_err());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Setup {
    /// An IANA name such as `Europe/Paris`, or an offset such as `+05:30`.
    pub zone: Option<String>,
    /// How ids become offsets.
    pub ids: Option<IdMode>,
}

impl Setup {
    /// Fixes these choices in a database that has none yet, and otherwise checks that they agree.
    pub fn apply(&self, tx: &mut Transaction) -> Result<()> {
        Settings::wanted(tx, self)?.fix(tx)
    }

    /// Only checks that they agree with those that are fixed.
    pub fn check(&self, view: &View) -> Result<()> {
        Settings::wanted(view, self).map(drop)
    }
}

/// The engine reads `ids` from this record too, for [`View::id_mode`].
#[derive(Serialize, Deserialize)]
struct Stored {
    zone: String,
    ids: IdMode,
    /// Whether the database had no ids yet, so that none is spelt as an earlier version would have.
    #[serde(default)]
    began_empty: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub zone: Zone,
    pub ids: IdMode,
    pub now: Timestamp,
    pub today: Day,
    fixed: bool,
    /// See [`Stored::began_empty`].
    pub began_empty: bool,
}

fn key() -> Key {
    keys::hidden("settings", "")
}

impl Settings {
    pub fn load(view: &View) -> Result<Settings> {
        Settings::wanted(view, &Setup::default())
    }

    pub fn wanted(view: &View, setup: &Setup) -> Result<Settings> {
        let stored: Option<Stored> = record::read_json(view, &key())?;
        let name = setup.zone.as_ref().or(stored.as_ref().map(|s| &s.zone));
        let zone = Zone::named(name.map_or("UTC", String::as_str))?;
        let ids = setup.ids.or(stored.as_ref().map(|s| s.ids));
        let ids = ids.unwrap_or_default();
        if let Some(stored) = &stored {
            if stored.zone != zone.name() {
                return Err(Error::Mismatch(format!(
                    "this database counts days in {}, which its first write fixed, not in {}",
                    stored.zone,
                    zone.name()
                )));
            }
            if stored.ids != ids {
                return Err(Error::Mismatch(format!(
                    "this database uses {} ids, which its first write fixed, not {ids} ones",
                    stored.ids
                )));
            }
        }
        let now = Timestamp::try_from(view.now()).map_err(|e| Error::Invalid(e.to_string()))?;
        Ok(Settings {
            today: zone.day_at(now.as_second()),
            fixed: stored.is_some(),
            began_empty: match &stored {
                Some(stored) => stored.began_empty,
                None => view.allotted()? == 0,
            },
            zone,
            ids,
            now,
        })
    }

    /// Whether anything was ever tracked or imported.
    pub fn is_fixed_in(view: &View) -> Result<bool> {
        Ok(view.info(key())?.is_some())
    }

    pub fn fix(&self, tx: &mut Transaction) -> Result<()> {
        if self.fixed {
            return Ok(());
        }
        let (zone, ids) = (self.zone.name().to_owned(), self.ids);
        let began_empty = self.began_empty;
        record::write_json(
            tx,
            &key(),
            &Stored {
                zone,
                ids,
                began_empty,
            },
        )
    }

    /// Refuses a key whose offsets are of the other kind. An empty key has no kind to clash with,
    /// unless it is marked: `forget` would then clear the raw offsets put into it.
    pub fn check(&self, key: &Key, info: &bitshelf::KeyInfo) -> Result<()> {
        match (self.ids, info.is_mapped()) {
            (IdMode::Mapped, false) if info.count > 0 => Err(Error::RawOffsets {
                key: key.to_string(),
            }),
            (IdMode::Direct, true) => Err(Error::Mismatch(format!(
                "the key {key} holds mapped ids, which direct ids would be confused with"
            ))),
            _ => Ok(()),
        }
    }

    /// Checks every day of an event, since reports combine them.
    pub fn check_event(&self, view: &View, event: &str) -> Result<()> {
        if keys::is_segment(view, event)? {
            return Err(Error::Mismatch(format!(
                "{event:?} is a segment of dates, whose keys an event of that name would change"
            )));
        }
        let days = keys::days(view, event)?;
        days.iter()
            .try_for_each(|(_, key, info)| self.check(key, info))
    }

    /// Declares a key to hold this database's users, unless it holds other offsets.
    pub fn declare(&self, tx: &mut Transaction, key: &Key) -> Result<()> {
        let info = tx.info(key)?;
        if let Some(info) = &info {
            self.check(key, info)?;
        }
        let wanted = PerUser::bit(self.ids);
        if info.is_none_or(|info| info.per_user != Some(wanted)) {
            tx.declare(key, wanted)?;
        }
        Ok(())
    }
}
