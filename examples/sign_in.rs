//! A desktop app's sign-in calendar with streaks.
//!
//! `cargo run --example sign_in`

use std::error::Error;

use bitshelf::Db;
use bitshelf_analytics::{Tracker, User};
use jiff::civil::{Date, Weekday};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const SIGN_IN: &str = "sign-in";

/// Returns the streak, or `None` if the user has already signed in today. Of two calls that race,
/// only one is the first, so a double click cannot earn two rewards.
fn sign_in(tracker: &Tracker, user: u64) -> Result<Option<u32>> {
    if !tracker.track(User::id(user).did(SIGN_IN))? {
        return Ok(None);
    }
    Ok(Some(tracker.streak(User::id(user), SIGN_IN)?.days))
}

fn print_month(tracker: &Tracker, user: u64, month: Date) -> Result<()> {
    let (first, last) = (month.first_of_month(), month.last_of_month());
    let calendar = tracker.calendar(User::id(user), SIGN_IN, first..=last)?;
    println!("\n{}\n Mo  Tu  We  Th  Fr  Sa  Su", first.strftime("%B %Y"));
    let blanks = first.weekday().to_monday_zero_offset() as usize;
    print!("{}", "    ".repeat(blanks));
    for day in first.series(1.day()).take_while(|&day| day <= last) {
        let signed_in = calendar.days.contains(&day);
        print!("{:>3}{}", day.day(), if signed_in { '*' } else { ' ' });
        if day.weekday() == Weekday::Sunday || day == last {
            println!();
        }
    }
    println!(
        "{} days this month, at most {} in a row",
        calendar.days.len(),
        calendar.longest_streak
    );
    Ok(())
}

fn main() -> Result<()> {
    let directory = tempfile::tempdir()?;
    let tracker = Tracker::new(Db::open(directory.path())?);
    let today = TimeZone::UTC.to_datetime(Timestamp::now()).date();

    // Earlier sign-ins go in as one batch.
    let earlier = [12, 11, 8, 4, 3, 2, 1].map(|days_ago| today - days_ago.days());
    tracker.track_all(earlier.map(|day| User::id(42).did(SIGN_IN).at(day)))?;

    for _click in 0..2 {
        match sign_in(&tracker, 42)? {
            Some(streak) => println!("Day {streak} in a row"),
            None => println!("Already signed in today"),
        }
    }
    print_month(&tracker, 42, today)
}
