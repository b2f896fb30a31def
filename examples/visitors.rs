//! Counts a shop's visitors on a small device: little memory, ids of any shape, and days that
//! remove themselves.
//!
//! `cargo run --example visitors`

use bitshelf::{Expr, Options};
use bitshelf_analytics::{Policy, Reports, Tracker, User};
use jiff::ToSpan;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let directory = tempfile::tempdir()?;
    let db = Options::new()
        .cache_size(8 << 20)
        .threads(1)
        .open(directory.path())?;
    // A visitor from a dropped day still counts as one who came back.
    let policy = Policy {
        keep_days: Some(30),
        ..Policy::default()
    };
    db.transaction(|tx| policy.apply(tx, "visit"))?;

    let tracker = Tracker::new(db.clone());
    let today = Reports::new(&*db.snapshot()?)?.today();
    let mut rng = fastrand::Rng::with_seed(1);
    let mut card = || format!("card-{:04}", (rng.f64().powi(3) * 5000.0) as u32);
    for day in (0..7).rev().map(|days_ago| today - days_ago.days()) {
        // A batch is the cards that the door saw in the last few seconds. After a power cut, they
        // are either all there or all missing.
        for _ in 0..20 {
            tracker.track_all((0..25).map(|_| User::id(card()).did("visit").at(day)))?;
        }
    }

    println!("day          new  came back");
    for day in Reports::new(&*db.snapshot()?)?.lifecycle("visit")? {
        let back = day.returning + day.resurrected;
        println!("{}  {:>4}  {back:>9}", day.period, day.new);
    }

    // Each day is an ordinary bitmap, so expressions work on them too.
    let regulars = Expr::parse("atleast(5, visit:*)")?;
    println!("{} came on five days or more", db.count(&regulars)?);

    // A customer asks to be erased: their id goes, and their bit on every day.
    db.transaction(|tx| tx.forget("card-0000"))?;
    println!("{} after one was forgotten", db.count(&regulars)?);
    Ok(())
}
