//! One user's calendar.

use jiff::civil::Date;

use super::Reports;
use crate::{Result, id};

/// What one user did in the range.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let db = bitshelf::Db::open(dir.path())?;
/// for day in ["login:2025-01-01", "login:2025-01-02", "login:2025-01-04"] {
///     db.set(day, 7)?;
/// }
/// let snapshot = db.snapshot()?;
/// let user = bitshelf_analytics::Reports::new(&snapshot)?.user("7", "login")?;
/// assert_eq!((user.days.len(), user.current_streak, user.longest_streak), (3, 1, 2));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct UserActivity {
    /// The first day of the range.
    pub from: Date,
    /// The last day of the range.
    pub to: Date,
    /// The days on which the user was active, oldest first.
    pub days: Vec<Date>,
    /// The run that reaches the range's last day. If that is today, one that ended yesterday is
    /// not broken yet.
    pub current_streak: u32,
    /// The longest run of consecutive days.
    pub longest_streak: u32,
    /// Whether the current streak goes back to days that a keep policy has dropped. It is then at
    /// least that long.
    pub current_capped: bool,
    /// Whether a longer run may lie in dropped days.
    pub longest_capped: bool,
}

/// A user's run of consecutive days that reaches today or yesterday.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Streak {
    /// Its length.
    pub days: u32,
    /// Whether it goes back to days that a keep policy has dropped. It is then at least that long.
    pub capped: bool,
}

impl UserActivity {
    pub(crate) fn none(from: Date, to: Date) -> UserActivity {
        UserActivity {
            from,
            to,
            days: Vec::new(),
            current_streak: 0,
            longest_streak: 0,
            current_capped: false,
            longest_capped: false,
        }
    }

    pub(crate) fn streak(&self) -> Streak {
        Streak {
            days: self.current_streak,
            capped: self.current_capped,
        }
    }
}

impl Reports<'_> {
    /// The days on which one user did `event`. A stranger has none, and is not given an offset.
    pub fn user(&self, user: impl AsRef<[u8]>, event: &str) -> Result<UserActivity> {
        let history = self.history(event)?;
        let range = self.daily_range(&[&history])?;
        let user = id::trim(user.as_ref());
        let mut offset = match history.uses_ids() {
            true => self.view.offset_of(user)?,
            false => id::integer(user),
        };
        if let (Some(at), Some(filter)) = (offset, &self.filter)
            && self.view.count_range(filter, at..=at)? == 0
        {
            offset = None;
        }

        let mut days = Vec::new();
        for day in history.days_in(range)? {
            if let Some(offset) = offset
                && self.view.get(&day.key, offset)?
            {
                days.push(day.day);
            }
        }
        let runs = || days.chunk_by(|a, b| *a + 1 == *b);
        let alive_from = range.last.min(self.settings.today - 1);
        let current = runs()
            .next_back()
            .filter(|run| run[run.len() - 1] >= alive_from);
        let dropped = history.record.archive.span();
        let seen_dropped = match (offset, dropped) {
            (Some(at), Some(span)) => self.view.count_range(history.users(span)?, at..=at)? > 0,
            _ => false,
        };
        let kept_from = dropped.filter(|_| seen_dropped).map(|span| span.last + 1);
        Ok(UserActivity {
            current_capped: current.is_some_and(|run| Some(run[0]) == kept_from),
            longest_capped: seen_dropped && self.from.is_none(),
            from: range.first.date(),
            to: range.last.date(),
            current_streak: current.map_or(0, <[_]>::len) as u32,
            longest_streak: runs().map(<[_]>::len).max().unwrap_or(0) as u32,
            days: days.iter().map(|day| day.date()).collect(),
        })
    }
}
