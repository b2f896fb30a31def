//! Takes in another database's state of a day: the rows of some origins, or else only its users.

use bitshelf::{Expr, Key, Rows, Transaction};

use super::DayWriter;
use super::matching::Matcher;
use crate::store::origins::{Origin, Stamp};
use crate::store::rows::{
    NO_TIME, Who, column, filtered, has_cell, offsets_picked, spans, users_of,
};
use crate::store::{keys, shares};
use crate::time::MICROS_PER_SECOND;
use crate::{Error, Result};

/// The users who have lost rows or a share in the day that is open, and may have to leave its bitmap.
fn leaving() -> Key {
    keys::hidden("scratch:", "leaving")
}

impl DayWriter<'_> {
    /// Readies the day for a merge. Those of its users who have no rows are this database's own so far.
    pub fn begin_merge(&mut self, tx: &mut Transaction) -> Result<()> {
        if !self.state.is_merged && !self.state.is_whole {
            shares::add_own(tx, &self.key, (&self.key).into())?;
        }
        (self.state.is_merged, self.state.has_unfiled) = (true, true);
        Ok(())
    }

    pub fn stamp_of(&self, tx: &Transaction, origin: Origin) -> Result<Option<Stamp>> {
        Stamp::load(tx, self.event, self.day, origin)
    }

    /// Notes that a source has events on this day whose rows are not here, or cannot be told from others.
    pub fn lack_rows(&mut self) {
        self.state.is_whole = false;
    }

    /// Likewise for its guests. Their empty key keeps the day in view even if it has no users.
    pub fn lack_guests(&mut self, tx: &mut Transaction) -> Result<()> {
        self.lack_rows();
        Ok(tx.create_rows(self.rows_key(Who::Guests))?)
    }

    /// Notes that the archive gets summaries of this day's rows.
    pub fn gain_summaries(&mut self) {
        self.state.has_summaries = true;
    }

    /// Removes the rows of some origins.
    pub fn withdraw(&mut self, tx: &mut Transaction, origins: &[Origin]) -> Result<()> {
        let names = Vec::from_iter(origins.iter().map(Origin::to_string));
        for who in Who::BOTH.into_iter().filter(|_| !origins.is_empty()) {
            let (key, stored) = (self.rows_key(who), self.stored(tx, who)?);
            for span in spans([&stored]) {
                let mut users = Vec::new();
                let of_origins = |chunk: &bitshelf::RowChunk, mut mask| {
                    match chunk.column(column::ORIGIN) {
                        Some(cells) => {
                            let mut values =
                                Vec::from_iter(names.iter().filter_map(|it| cells.value_of(it)));
                            values.sort_unstable();
                            cells.keep_among(&values, &mut mask);
                        }
                        None => mask.clear(),
                    }
                    mask
                };
                offsets_picked(&stored, span, of_origins, &mut users)?;
                let rows = stored.read_at(&users)?;
                let Some(cells) = rows.columns.get(column::ORIGIN) else {
                    continue;
                };
                let text = |row: usize| {
                    cells
                        .texts
                        .as_ref()?
                        .get(usize::try_from(cells.values[row]).ok()?)
                };
                let others = filtered(&rows, |row| text(row).is_none_or(|it| !names.contains(it)));
                tx.clear_rows(&key, &users)?;
                who.add(tx, self.settings, &key, &others)?;
                if who == Who::Users {
                    self.settings.declare(tx, &leaving())?;
                    tx.set_many(leaving(), &users)?;
                }
            }
            if !stored.is_empty() && tx.info(&key)?.is_some_and(|info| info.count == 0) {
                tx.delete(key)?;
            }
        }
        Ok(())
    }

    /// Fails if some users' `rows` repeat a stretch of those that another origin has here, as when two
    /// sources have imported one log. Single rows may agree by chance, since times are often coarse.
    pub fn refuse_repeats(&self, tx: &Transaction, rows: &Rows) -> Result<()> {
        let is_here = tx.get_many(&self.key, &rows.offsets)?;
        let mut rows = filtered(rows, |row| is_here[row] && rows.times[row] != NO_TIME);
        if rows.is_empty() {
            return Ok(());
        }
        rows.sort();
        let (users, border) = (users_of(&rows), rows.len());
        rows.extend(&self.stored(tx, Who::Users)?.read_at(&users)?)?;
        let is_tracked = Vec::from_iter((0..rows.len()).map(has_cell(&rows, column::TRACKED)));
        let is_merged = (0..rows.len()).map(has_cell(&rows, column::ORIGIN));
        let candidates = Vec::from_iter((0..).zip(is_merged).filter(|it| it.1).map(|it| it.0));
        let mut pairs = Matcher::new(&mut rows).pair_across(border, candidates);
        pairs.retain(|(new, old)| !(is_tracked[*new as usize] && is_tracked[*old as usize]));

        let times = pairs.iter().map(|(new, _)| rows.times[*new as usize]);
        let (Some(first), Some(last)) = (times.clone().min(), times.max()) else {
            return Ok(());
        };
        let between = (rows.times[..border].iter()).filter(|it| (first..=last).contains(it));
        let is_telling = pairs.len() > 1 || first % MICROS_PER_SECOND != 0;
        match is_telling && pairs.len() * 2 > between.count() {
            true => Err(Error::SameRows {
                database: String::new(),
                event: self.event.to_owned(),
                day: self.day.date(),
            }),
            false => Ok(()),
        }
    }

    /// Adds rows that have their origins. Where this database has imported the same timed row from a
    /// file, the merged one takes its place.
    pub fn add_merged(&mut self, tx: &mut Transaction, who: Who, mut rows: Rows) -> Result<()> {
        rows.sort();
        self.state.has_summaries |= (0..rows.len()).any(has_cell(&rows, column::SUMMARY));
        if self.stamp_of(tx, Origin::OWN)?.is_none() {
            return self.add_rows(tx, who, &rows);
        }
        let (users, border) = (users_of(&rows), rows.len());
        rows.extend(&self.stored(tx, who)?.read_at(&users)?)?;
        let candidates = {
            let (has_origin, is_tracked) = (
                has_cell(&rows, column::ORIGIN),
                has_cell(&rows, column::TRACKED),
            );
            let can_match = |row: &usize| {
                rows.times[*row] != NO_TIME
                    && (*row < border || !(has_origin(*row) || is_tracked(*row)))
            };
            Vec::from_iter((0..rows.len()).filter(can_match).map(|row| row as u32))
        };
        let mut is_replaced = vec![false; rows.len()];
        let mut matcher = Matcher::new(&mut rows);
        for (merged, own) in matcher.pair_across(border, candidates) {
            matcher.complete(merged, own);
            is_replaced[own as usize] = true;
        }
        if !is_replaced.contains(&true) {
            return self.add_rows(tx, who, &filtered(&rows, |row| row < border));
        }
        self.has_own_change = true;
        tx.clear_rows(self.rows_key(who), &users)?;
        let mut left = filtered(&rows, |row| !is_replaced[row]);
        left.sort();
        self.add_rows(tx, who, &left)
    }

    /// Makes `users`, a scratch key, the share of a source. Without it, the source no longer has one.
    pub fn set_share(
        &mut self,
        tx: &mut Transaction,
        source: usize,
        users: Option<&Key>,
    ) -> Result<()> {
        let share = shares::of_source(source, &self.key);
        if tx.info(&share)?.is_some() {
            keys::store_or_delete(tx, &leaving(), Expr::key(&share) | leaving())?;
            tx.delete(&share)?;
        }
        if let Some(users) = users {
            self.lack_rows();
            keys::store_or_delete(tx, &share, users.into())?;
            self.unite(tx, users)?;
        }
        Ok(())
    }

    /// Adds users to a dropped day, which keeps no shares.
    pub fn add_late_users(&mut self, tx: &mut Transaction, users: &Key) -> Result<()> {
        self.lack_rows();
        self.unite(tx, users).map(drop)
    }

    /// Takes the users who no longer have a row or a share out of the bitmap, and closes the day.
    pub fn end_merge(self, tx: &mut Transaction) -> Result<()> {
        if tx.info(leaving())?.is_some() {
            let (stored, shares) = (self.stored(tx, Who::Users)?, shares::all(tx, &self.key)?);
            let mut candidates = tx.iter(Expr::key(leaving()) - Expr::any(shares))?;
            while let Some(users) = candidates.next_batch()? {
                let staying = users_of(&stored.read_at(users)?);
                let gone = users
                    .iter()
                    .filter(|user| staying.binary_search(user).is_err());
                tx.clear_many(&self.key, &Vec::from_iter(gone.copied()))?;
            }
            tx.delete(leaving())?;
        }
        self.close(tx)
    }
}
