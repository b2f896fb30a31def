//! Moves days into an event's archive, and takes them out again when they have been imported anew.

use bitshelf::{Expr, Transaction};

use super::history::DayKey;
use super::lost::LostDays;
use super::{History, details, keys};
use crate::Result;
use crate::calendar::{Day, Span};

impl History {
    /// Deletes the days that `due` picks, remembering who was seen on them.
    pub(super) fn drop_days(
        &mut self,
        tx: &mut Transaction,
        due: impl Fn(&DayKey) -> bool,
    ) -> Result<()> {
        let old: Vec<DayKey> = self.days.extract_if(.., |day| due(day)).collect();
        if old.is_empty() {
            return Ok(());
        }
        for day in &old {
            let users = match self.lost.users_on(day.day) {
                None => day.info.count,
                // These are late events. Only those never seen before are surely new to the day.
                Some(known) => {
                    let strangers = tx.count(Expr::key(&day.key) - self.archived_users())?;
                    known.saturating_add(strangers).max(day.info.count)
                }
            };
            self.lost.insert(day.day, users);
        }
        let (archive, totals) = (&mut self.record.archive, self.record.policy.totals);
        archive.uses_ids |= old.iter().any(|day| day.info.is_mapped());
        let days = old.iter().map(|day| (day.day, &day.key));
        archive.absorb(tx, &self.event, days, totals)?;
        let days: Vec<Day> = old.iter().map(|day| day.day).collect();
        details::archive(tx, &self.event, &days, totals)?;
        for day in old {
            tx.delete(day.key)?;
            tx.delete(keys::stand_in(&self.event, day.day))?;
        }
        self.save_archive(tx)
    }

    /// Finds the dropped days whose keys hold as many of the remembered users as they once did.
    /// If the archive has their counts and sums, those that would be dropped again `today` stay in it.
    pub(super) fn restore_whole_days(&mut self, tx: &mut Transaction, today: Day) -> Result<()> {
        if self.lost.is_empty() {
            return Ok(());
        }
        let has_details = !details::Details::load(tx, &self.event)?.is_empty();
        let horizon = self.record.horizon(today).filter(|_| has_details);
        let is_lost =
            |day: &&DayKey| self.lost.users_on(day.day).is_some() && horizon <= Some(day.day);
        let returned: Vec<&DayKey> = self.days.iter().filter(is_lost).collect();
        let (Some(first), Some(last)) = (returned.first(), returned.last()) else {
            return Ok(());
        };
        let archived = self.archived_users();
        let mut whole = Vec::new();
        for day in &returned {
            let known = tx.count(Expr::key(&day.key) & archived.clone())?;
            whole.extend((Some(known) >= self.lost.users_on(day.day)).then_some(day.day));
        }
        // Without counts, all must be back at once: both ends, and everyone who was seen.
        let span = Span::new(first.day, last.day);
        if self.lost.has_uncounted() && self.record.archive.span() == Some(span) {
            let everyone = Expr::any(returned.iter().map(|day| &day.key));
            if tx.is_subset(archived, everyone)? {
                whole = span.days().collect();
            }
        }
        self.restore(tx, &whole)
    }

    /// Takes the keys of `days` as the whole truth about them.
    pub fn restore(&mut self, tx: &mut Transaction, days: &[Day]) -> Result<()> {
        let mut days = days.to_vec();
        days.retain(|day| self.lost.users_on(*day).is_some());
        if days.is_empty() {
            return Ok(());
        }
        details::restore(tx, &self.event, &days)?;
        days.iter().for_each(|day| self.lost.remove(*day));
        if self.lost.is_empty() {
            return self.clear_archive(tx);
        }
        self.save_archive(tx)
    }

    pub(super) fn clear_archive(&mut self, tx: &mut Transaction) -> Result<()> {
        for key in std::mem::take(&mut self.record.archive).keys(&self.event) {
            tx.delete(key)?;
        }
        details::forget_archive(tx, &self.event)?;
        self.lost = LostDays::default();
        self.save_archive(tx)
    }

    /// Everyone who was seen on a dropped day.
    pub fn archived_users(&self) -> Expr {
        keys::union(self.record.archive.keys(&self.event))
    }

    fn save_archive(&self, tx: &mut Transaction) -> Result<()> {
        self.lost.save(tx, &self.event)?;
        self.record.save(tx, &self.event)
    }
}
