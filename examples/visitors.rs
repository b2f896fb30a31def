//! Counts a shop's visitors on a small device: little memory, ids of any shape, and daily
//! bitmaps that remove themselves.
//!
//! `cargo run --example visitors`

use std::time::Duration;

use bitshelf::{Db, Expr, Options};

const DAY: Duration = Duration::from_secs(86_400);

fn key(day: u32) -> String {
    format!("visitors:{day:03}")
}

/// Records the cards that the door saw in the last few seconds. After a power cut, the ids and
/// their bits are either all there or all missing.
fn record(db: &Db, day: u32, cards: &[String]) -> bitshelf::Result<()> {
    db.transaction(|tx| {
        let is_new_day = tx.info(key(day))?.is_none();
        tx.set_ids(key(day), cards)?;
        if is_new_day {
            // The day has just begun, and is to be kept for 30 days after it ends.
            let expiry = tx.now() + 31 * DAY;
            tx.expire_at(key(day), Some(expiry))?;
        }
        Ok(())
    })
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let directory = tempfile::tempdir()?;
    let db = Options::new()
        .cache_size(8 << 20)
        .threads(1)
        .open(directory.path())?;

    let mut rng = fastrand::Rng::with_seed(1);
    let mut card = || format!("card-{:04}", (rng.f64().powi(3) * 5000.0) as u32);
    println!("day  visitors  returning");
    for day in 1..=7 {
        for _ in 0..20 {
            record(&db, day, &[(); 25].map(|()| card()))?;
        }
        let returning = Expr::key(key(day)) & Expr::any((1..day).map(key));
        println!(
            "{day:>3}  {:>8}  {:>9}",
            db.count(key(day))?,
            db.count(returning)?
        );
    }

    let regulars = Expr::parse("atleast(5, visitors:*)")?;
    println!("{} came on five days or more", db.count(&regulars)?);

    // A customer asks to be erased: their id goes, and their bit on every day.
    db.transaction(|tx| tx.forget("card-0000"))?;
    println!("{} after one was forgotten", db.count(&regulars)?);
    Ok(db.close()?)
}
