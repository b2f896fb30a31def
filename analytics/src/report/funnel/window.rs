//! How long users have to finish a funnel.

use std::fmt;
use std::time::Duration;

use jiff::SignedDuration;

use crate::calendar::Day;
use crate::time::Zone;

/// How long after entering a funnel its other steps still count. Its end is included.
///
/// ```
/// use std::time::Duration;
/// use bitshelf_analytics::Window;
///
/// assert_eq!(Window::from(7), Window::Days(7));
/// assert_eq!(Window::from(Duration::from_mins(90)).to_string(), "1h 30m");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Window {
    /// The rest of the day of entry, and this many more days of the database's calendar.
    Days(u32),
    /// This much time, whatever the clock does meanwhile.
    Elapsed(Duration),
}

impl From<u32> for Window {
    fn from(days: u32) -> Window {
        Window::Days(days)
    }
}

impl From<Duration> for Window {
    fn from(time: Duration) -> Window {
        Window::Elapsed(time)
    }
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Window::Days(1) => f.write_str("1 day"),
            Window::Days(days) => write!(f, "{days} days"),
            Window::Elapsed(time) => {
                write!(f, "{:#}", time.try_into().unwrap_or(SignedDuration::MAX))
            }
        }
    }
}

/// When the windows of one day's entrants close. Times are in microseconds.
#[derive(Clone, Copy)]
pub(super) enum Closing {
    At(i64),
    After(i64),
}

impl Closing {
    /// The last time that counts for someone who entered at `entry`.
    #[inline]
    pub fn deadline(self, entry: i64) -> i64 {
        match self {
            Closing::At(time) => time,
            Closing::After(length) => entry.saturating_add(length),
        }
    }
}

impl Window {
    /// The last day that the window of anyone who entered on `day` can reach.
    pub(super) fn last_day(self, day: Day, zone: &Zone) -> Day {
        match self {
            Window::Days(days) => day + days.min(1 << 20) as i32,
            Window::Elapsed(time) => zone.day_after(day, time),
        }
    }

    pub(super) fn closing(self, day: Day, zone: &Zone) -> Closing {
        match self {
            Window::Days(_) => Closing::At(zone.start_of(self.last_day(day, zone) + 1) - 1),
            Window::Elapsed(time) => {
                Closing::After(time.as_micros().try_into().unwrap_or(i64::MAX))
            }
        }
    }
}
