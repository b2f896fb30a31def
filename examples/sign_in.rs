//! A desktop app's sign-in calendar with streaks: a bitmap for each user, a bit for each day.
//!
//! `cargo run --example sign_in`

use std::error::Error;

use bitshelf::{Db, Expr, View};
use jiff::ToSpan;
use jiff::civil::{Date, date};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Days are counted from a fixed date, so a streak runs on across months and years.
fn bit(day: Date) -> Result<u64> {
    Ok((day - date(2000, 1, 1)).get_days().try_into()?)
}

fn calendar(user: &str) -> String {
    format!("sign-in:{user}")
}

/// Returns the streak, or `None` if the user had already signed in on that day. The write and
/// the read are one transaction, so a double click cannot earn two rewards.
fn sign_in(db: &Db, user: &str, today: Date) -> Result<Option<u64>> {
    db.transaction(|tx| {
        let is_first = tx.set(calendar(user), bit(today)?)?;
        is_first.then(|| streak(tx, user, today)).transpose()
    })
}

/// The days since the last one missed.
fn streak(view: &View, user: &str, today: Date) -> Result<u64> {
    let today = bit(today)?;
    let missed = Expr::range(..=today) - Expr::key(calendar(user));
    Ok(view.max(missed)?.map_or(today + 1, |last| today - last))
}

fn longest_streak(view: &View, user: &str) -> Result<u64> {
    let (key, mut from, mut longest) = (calendar(user), 0, 0);
    while let Some(start) = view.first_set(&key, from)?
        && let Some(end) = view.first_clear(&key, start)?
    {
        longest = longest.max(end - start);
        from = end;
    }
    Ok(longest)
}

fn print_month(view: &View, user: &str, month: Date) -> Result<()> {
    let (first, last) = (month.first_of_month(), month.last_of_month());
    println!("\n{}\n Mo  Tu  We  Th  Fr  Sa  Su", first.strftime("%B %Y"));
    print!(
        "{}",
        "    ".repeat(first.weekday().to_monday_zero_offset() as usize)
    );
    for day in first.series(1.day()).take_while(|&day| day <= last) {
        let signed_in = view.get(calendar(user), bit(day)?)?;
        print!("{:>3}{}", day.day(), if signed_in { '*' } else { ' ' });
        if day.weekday() == jiff::civil::Weekday::Sunday || day == last {
            println!();
        }
    }
    let days = view.count_range(calendar(user), bit(first)?..=bit(last)?)?;
    println!(
        "{days} days this month; the longest streak is {}",
        longest_streak(view, user)?
    );
    Ok(())
}

fn main() -> Result<()> {
    let directory = tempfile::tempdir()?;
    let db = Db::open(directory.path())?;
    for days_later in [0, 1, 2, 3, 4, 4, 8, 9, 12] {
        let today = date(2024, 12, 30) + days_later.days();
        match sign_in(&db, "ada", today)? {
            Some(streak) => println!("{today}: day {streak} in a row"),
            None => println!("{today}: already signed in"),
        }
    }
    let snapshot = db.snapshot()?;
    print_month(&snapshot, "ada", date(2025, 1, 1))?;
    Ok(db.close()?)
}
