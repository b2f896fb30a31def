//! One user's calendar.

use jiff::civil::Date;

use super::Reports;
use super::part::Part;
use super::selection::Selection;
use crate::calendar::{Day, Span};
use crate::{Error, Result, id};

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
/// assert_eq!((user.days.len(), user.current_streak, user.longest_streak), (3, 0, 2));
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
    /// The run that reaches the range's last day, which is today unless another was asked for.
    /// Today, one that ended yesterday is not broken yet.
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
        let selection = self.select(event)?;
        let frame = self.until_today().daily_frame(&[&selection])?;
        let range = frame.range;
        let mut activity = UserActivity::none(range.first.date(), range.last.date());
        // A stranger is refused dropped days like anyone else.
        for history in selection.histories() {
            history.days_in(range)?;
        }
        let Some((part, bit)) = self.locate(&selection, id::trim(user.as_ref()))? else {
            return Ok(activity);
        };
        let events = part.of(&selection);
        let mut days = Vec::new();
        for (day, users) in events.days_in(range)? {
            self.view.check_cancelled()?;
            days.extend(part.holds(self.view, users, bit)?.then_some(day));
        }

        let runs = || days.chunk_by(|a, b| *a + 1 == *b);
        let alive_from = range.last.min(self.settings().today - 1);
        let current = runs()
            .next_back()
            .filter(|run| run[run.len() - 1] >= alive_from);
        activity.current_streak = current.map_or(0, <[Day]>::len) as u32;
        activity.longest_streak = runs().map(<[Day]>::len).max().unwrap_or(0) as u32;
        for history in events.0.iter().filter(|history| !history.lost.is_empty()) {
            if part.holds(self.view, history.archived_users(), bit)? {
                let eve = current.map(|run| Span::day(run[0] - 1));
                activity.current_capped |= eve.and_then(|eve| history.lost.last_in(eve)).is_some();
                activity.longest_capped |= frame.is_shortened;
            }
        }
        activity.days = days.iter().map(|day| day.date()).collect();
        Ok(activity)
    }

    /// The part that a user is in, and their bit there.
    fn locate(&self, events: &Selection, user: &[u8]) -> Result<Option<(Part, u64)>> {
        let offset = match self.id_map_for(&[events])? {
            Some(map) => map.offset_of(self.view, user)?,
            None if events.is_mapped() => self.view.offset_of(user)?,
            None => id::direct(user).ok(),
        };
        for part in self.parts(&[events])? {
            let Some(shard) = part.shard() else {
                return Ok(offset.map(|offset| (part, offset)));
            };
            let rule = self.shards.ok_or(Error::NoShardRule)?;
            if let Some((number, bit)) = offset.map(|offset| rule.split(offset))
                && number == rule.number(shard)?
            {
                return Ok(Some((part, bit)));
            }
        }
        Ok(None)
    }
}
