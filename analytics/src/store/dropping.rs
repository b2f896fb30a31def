//! Moves days into an event's archive, and takes them out again when they have been imported anew.

use bitshelf::{Expr, Transaction, View};

use super::archive::Dropping;
use super::history::DayKey;
use super::lost::{LostDay, LostDays, fingerprint};
use super::rows::{Holding, Kept, Who, have_same_users};
use super::{DayState, History, keys, shares};
use crate::Result;
use crate::calendar::{Day, Span};

impl History {
    /// Deletes the days that `due` picks, remembering who was seen on them.
    pub(super) fn drop_days(
        &mut self,
        tx: &mut Transaction,
        due: impl Fn(&DayKey) -> bool,
    ) -> Result<()> {
        if !self.days.iter().any(&due) {
            return Ok(());
        }
        let (event, kept) = (self.event.clone(), Kept::load_to_write(tx, &self.event)?);
        let (old, mut dropping) = (
            Vec::from_iter(self.days.extract_if(.., |day| due(day))),
            Vec::new(),
        );
        for stored in &old {
            let (day, was) = (stored.day, DayState::load(tx, &event, stored.day)?);
            let rows = tx.rows(Holding::Day(day).rows(&event, Who::Users))?;
            let is_whole = was.is_whole
                && (was.has_summaries || !self.lost.holds(day))
                && (was.checked == stored.info.version || have_same_users(tx, &rows, &stored.key)?);
            // Rows that were kept only for their times are worth nothing without them.
            let has_summaries = is_whole && kept.as_ref().is_some_and(Kept::keeps_untimed);
            let state = DayState {
                is_whole,
                has_summaries,
                has_unfiled: was.has_unfiled,
                ..DayState::default()
            };
            if state != was {
                state.save(tx, &event, day)?;
            }
            self.lost.insert(day, self.remains_of(tx, stored)?);
            let users = stored.key.clone();
            dropping.push(Dropping {
                day,
                users,
                has_rows: has_summaries,
            });
        }
        let (archive, totals) = (&mut self.record.archive, self.record.policy.totals);
        archive.is_mapped |= old.iter().any(|day| day.info.is_mapped());
        archive.absorb(tx, (&event, kept.as_ref()), &dropping, totals)?;
        shares::delete_of(
            tx,
            &Vec::from_iter(old.iter().map(|it| keys::day(&event, it.day))),
        )?;
        for day in old {
            tx.delete(day.key)?;
            tx.delete(keys::stand_in(&event, day.day))?;
            Holding::Day(day.day).delete_rows(tx, &event)?;
        }
        self.save_archive(tx)
    }

    /// What is remembered of a day's users once its key is dropped.
    fn remains_of(&self, view: &View, stored: &DayKey) -> Result<LostDay> {
        let (count, own) = (stored.info.count, fingerprint(view, (&stored.key).into())?);
        let Some(earlier) = self.lost.get(stored.day) else {
            return Ok(LostDay::Fingerprinted(count, Some(own)));
        };
        // These are late events. Only those never seen before are surely new to the day.
        let strangers = view.count(Expr::key(&stored.key) - self.archived_users())?;
        let users = |known: u64| known.saturating_add(strangers).max(count);
        Ok(match earlier {
            LostDay::Counted(known) => LostDay::Counted(users(known)),
            LostDay::Fingerprinted(_, known) if known == Some(own) => earlier,
            LostDay::Fingerprinted(known, sum) => {
                let sum = sum
                    .filter(|_| strangers == count)
                    .map(|sum| sum.wrapping_add(own));
                LostDay::Fingerprinted(users(known), sum)
            }
        })
    }

    /// Those of some dropped days whose keys have all their users again.
    pub fn with_all_users(&self, view: &View, days: &[Day]) -> Result<Vec<Day>> {
        let (archived, mut whole) = (self.archived_users(), Vec::new());
        let returned = Vec::from_iter(self.days.iter().filter(|day| self.lost.holds(day.day)));
        for stored in returned.iter().filter(|stored| days.contains(&stored.day)) {
            let known = Expr::key(&stored.key) & archived.clone();
            let is_whole = match self.lost.get(stored.day) {
                Some(LostDay::Counted(users)) => view.count(known)? >= users,
                Some(LostDay::Fingerprinted(_, Some(sum))) => fingerprint(view, known)? == sum,
                _ => false,
            };
            whole.extend(is_whole.then_some(stored.day));
        }
        // Without counts, all must be back at once: both ends, and everyone who was seen.
        if let (Some(first), Some(last)) = (returned.first(), returned.last())
            && let span = Span::new(first.day, last.day)
            && self.lost.has_uncounted()
            && self.record.archive.span() == Some(span)
            && view.is_subset(archived, Expr::any(returned.iter().map(|day| &day.key)))?
        {
            whole = span.days().collect();
        }
        Ok(whole)
    }

    /// Notes that the rows of some days no longer tell everything.
    pub fn lose_rows(&self, tx: &mut Transaction, days: &[Day]) -> Result<()> {
        for day in days {
            let was = DayState::load(tx, &self.event, *day)?;
            if was.is_whole {
                DayState {
                    is_whole: false,
                    has_summaries: false,
                    checked: 0,
                    ..was
                }
                .save(tx, &self.event, *day)?;
            }
        }
        Ok(())
    }

    /// Takes the keys of `days` as the whole truth about them.
    pub fn restore(&mut self, tx: &mut Transaction, days: &[Day]) -> Result<()> {
        if !days.iter().any(|day| self.lost.holds(*day)) {
            return Ok(());
        }
        days.iter().for_each(|day| self.lost.remove(*day));
        if self.lost.is_empty() {
            return self.clear_archive(tx);
        }
        // The summaries cannot give up the counts and sums of single days.
        if Kept::load_to_write(tx, &self.event)?.is_some_and(|kept| kept.has_totals()) {
            self.lose_rows(tx, &Vec::from_iter(self.lost.days_in(Span::SUPPORTED)))?;
            for (_, holding) in self.record.archive.holdings() {
                holding.delete_rows(tx, &self.event)?;
            }
        }
        self.save_archive(tx)
    }

    pub(super) fn clear_archive(&mut self, tx: &mut Transaction) -> Result<()> {
        for (_, holding) in std::mem::take(&mut self.record.archive).holdings() {
            tx.delete(holding.bitmap(&self.event))?;
            holding.delete_rows(tx, &self.event)?;
        }
        self.lost = LostDays::default();
        self.save_archive(tx)
    }

    /// Everyone who was seen on a dropped day.
    pub fn archived_users(&self) -> Expr {
        keys::union(self.record.archive.keys(&self.event))
    }

    pub fn save_archive(&self, tx: &mut Transaction) -> Result<()> {
        self.lost.save(tx, &self.event)?;
        self.record.save(tx, &self.event)
    }
}
