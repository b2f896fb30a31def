//! Records a month of logins, closes the database, reopens it and counts.
//!
//! `cargo run --release --example month`

use bitshelf::{Db, Expr};

const USERS: u64 = 1_000_000;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let directory = tempfile::tempdir()?;
    let days: Vec<String> = (1..=31)
        .map(|day| format!("login:2025-01-{day:02}"))
        .collect();

    let db = Db::open(directory.path())?;
    let mut rng = fastrand::Rng::with_seed(1);
    let habits: Vec<f32> = (0..USERS).map(|_| rng.f32().powi(4)).collect();
    for day in &days {
        let active: Vec<u64> = (0..USERS)
            .filter(|&user| rng.f32() < habits[user as usize])
            .collect();
        // One atomic write, which survives a power cut once it has returned.
        db.set_many(day, &active)?;
    }
    db.close()?;

    let db = Db::open(directory.path())?;
    for day in &days {
        println!("{day}  {:>7}", db.count(day)?);
    }
    println!("on any day        {:>7}", db.count(Expr::any(&days))?);
    println!("on every day      {:>7}", db.count(Expr::all(&days))?);
    Ok(db.close()?)
}
