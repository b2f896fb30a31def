//! Changes one day of one event: its rows, its bitmap and its state together.

use bitshelf::{Expr, Key, KeyInfo, Rows, StoredRows, Transaction};

use super::EventWriter;
use crate::Result;
use crate::calendar::Day;
use crate::store::origins::{Origin, Stamp};
use crate::store::rows::{Holding, Who, users_of};
use crate::store::{DayState, Settings, keys, removal, rollup, shares};

pub(crate) struct DayWriter<'a> {
    pub(super) settings: &'a Settings,
    pub event: &'a str,
    pub day: Day,
    pub key: Key,
    /// The bitmap as it was, if it had users.
    before: Option<KeyInfo>,
    /// Whether the event had nothing on this day.
    pub is_new: bool,
    /// Whether the day has been dropped. What is added to it counts beside the archive.
    pub is_lost: bool,
    pub(super) state: DayState,
    saved: DayState,
    /// Whether the bitmap is known to have just the users of the rows.
    pub(super) is_in_step: bool,
    /// Whether this database's own events have changed in a way that a merge must see.
    pub(super) has_own_change: bool,
}

impl<'a> EventWriter<'a> {
    /// The caller must have [checked](Settings::check_event) the event, unless the day has users.
    pub fn day(&self, tx: &mut Transaction, day: Day) -> Result<DayWriter<'a>> {
        let (event, key) = (self.name, keys::day(self.name, day));
        let before = tx.info(&key)?.filter(|info| info.count > 0);
        let (saved, is_lost) = (DayState::load(tx, event, day)?, self.is_lost(tx, day)?);
        let mut writer = DayWriter {
            settings: self.settings,
            is_new: false,
            state: saved,
            is_in_step: before.is_some_and(|info| info.version == saved.checked),
            has_own_change: false,
            event,
            day,
            key,
            before,
            is_lost,
            saved,
        };
        if before.is_none() && tx.info(keys::stand_in(event, day))?.is_none() {
            writer.is_new = !is_lost && tx.info(writer.rows_key(Who::Guests))?.is_none();
            writer.is_in_step = writer.is_new || tx.info(writer.rows_key(Who::Users))?.is_none();
        }
        if writer.is_new {
            // The engine's own `delete` or `rename` takes only the bitmap away.
            if self.kept.is_some() || saved != DayState::default() {
                removal::erase_day(tx, event, day)?;
            }
            (writer.saved, writer.state) = (DayState::default(), DayState::default());
            writer.state.is_whole = true;
        }
        Ok(writer)
    }
}

impl DayWriter<'_> {
    pub(super) fn rows_key(&self, who: Who) -> Key {
        Holding::Day(self.day).rows(self.event, who)
    }

    pub(super) fn stored(&self, tx: &Transaction, who: Who) -> Result<StoredRows> {
        Ok(tx.rows(self.rows_key(who))?)
    }

    /// Whether its bitmap had no users, so that the event may owe some upkeep.
    pub fn had_no_users(&self) -> bool {
        self.before.is_none()
    }

    /// Adds tracked events, with their rows if the event keeps any. Returns for each whether it was
    /// its user's first.
    pub fn track(
        &mut self,
        tx: &mut Transaction,
        users: &[u64],
        rows: Option<&Rows>,
    ) -> Result<Vec<bool>> {
        if self.before.is_none() {
            self.settings.declare(tx, &self.key)?;
        }
        let firsts = match users {
            // A lone bit has a quicker call of its own.
            [user] => vec![tx.set(&self.key, *user)?],
            _ => {
                let writes = Vec::from_iter(users.iter().map(|user| (*user, true)));
                let were_set = tx.put_many(&self.key, &writes)?;
                were_set.into_iter().map(|was_set| !was_set).collect()
            }
        };
        let added = users.iter().zip(&firsts).filter(|(_, is_first)| **is_first);
        self.carry_on(tx, &Vec::from_iter(added.map(|(user, _)| *user)))?;
        self.state.has_unfiled = true;
        if let Some(rows) = rows {
            self.has_own_change = true;
            Who::Users.add(tx, self.settings, &self.rows_key(Who::Users), rows)?;
            return Ok(firsts);
        }
        self.lose_rows();
        if self.state.is_merged {
            let own = shares::own(&self.key);
            self.settings.declare(tx, &own)?;
            tx.set_many(own, users)?;
        }
        Ok(firsts)
    }

    /// Carries the users that were just added to the bitmap into the keys that are made of it.
    fn carry_on(&self, tx: &mut Transaction, added: &[u64]) -> Result<()> {
        let Some(before) = self.before.filter(|_| !added.is_empty()) else {
            return Ok(());
        };
        if self.day < self.settings.today {
            let after = tx.info(&self.key)?.unwrap_or(before);
            rollup::add(
                tx,
                self.event,
                (self.day, added),
                (before.version, after.version),
            )?;
        }
        if before.expires_at.is_some() {
            removal::add(tx, self.event, self.day, added)?;
        }
        Ok(())
    }

    /// Notes that the day has an event of this database for which no row was stored.
    pub(super) fn lose_rows(&mut self) {
        self.has_own_change |= self.state.is_whole && !self.is_new;
        self.state.is_whole = false;
    }

    /// Adds sorted rows that are surely new.
    pub(super) fn add_rows(&mut self, tx: &mut Transaction, who: Who, rows: &Rows) -> Result<()> {
        if who == Who::Users && !rows.is_empty() {
            self.add_bits(tx, &users_of(rows))?;
        }
        who.add(tx, self.settings, &self.rows_key(who), rows)
    }

    pub(super) fn add_bits(&mut self, tx: &mut Transaction, users: &[u64]) -> Result<u64> {
        self.settings.declare(tx, &self.key)?;
        Ok(tx.set_many(&self.key, users)?)
    }

    /// Moves the users of a scratch key into the bitmap, and returns how many were new.
    pub(super) fn unite(&mut self, tx: &mut Transaction, users: &Key) -> Result<u64> {
        let Some(before) = tx.info(&self.key)? else {
            tx.rename(users, &self.key)?;
            return Ok(tx.count(&self.key)?);
        };
        self.settings.declare(tx, &self.key)?;
        let after = match tx.is_subset(users, &self.key)? {
            true => before.count,
            false => keys::store_keeping_expiry(tx, &self.key, Expr::key(users) | &self.key)?,
        };
        tx.delete(users)?;
        Ok(after - before.count)
    }

    pub fn close(mut self, tx: &mut Transaction) -> Result<()> {
        self.state.checked = match self.state.is_whole && self.is_in_step {
            true => tx.info(&self.key)?.map_or(0, |info| info.version),
            false => 0,
        };
        if self.state != self.saved {
            self.state.save(tx, self.event, self.day)?;
        }
        if self.has_own_change {
            Origin::settle_own(tx, false)?;
            Stamp::renew(tx, self.event, self.day)?;
        }
        Ok(())
    }
}
