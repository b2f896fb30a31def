//! Durable writes from async code. Awaiting a commit blocks no thread of the runtime, and commits
//! that are awaited together share one sync. bitshelf itself depends on no runtime.
//!
//! Run it with `cargo run --example awaiting`.

use std::error::Error;

use bitshelf::Db;
use tokio::task::{JoinSet, spawn_blocking};

type Outcome<T> = Result<T, Box<dyn Error + Send + Sync>>;

/// Records a visit, and returns whether it was the user's first today.
async fn visit(db: Db, user: u64) -> Outcome<bool> {
    // Beginning waits for other writers, and a write may read the disk, so both go where blocking
    // is allowed. That takes microseconds; the sync, which takes far longer, is awaited.
    let (is_first, pending) = spawn_blocking(move || {
        let mut tx = db.begin()?;
        let is_first = tx.set("visit:2025-01-01", user)?;
        tx.submit().map(|pending| (is_first, pending))
    })
    .await??;
    pending.await?;
    Ok(is_first)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Outcome<()> {
    let dir = tempfile::tempdir()?;
    let db = Db::open(dir.path())?;

    let requests: JoinSet<_> = (0..1_000)
        .map(|request| visit(db.clone(), request % 600))
        .collect();
    let mut first_visits = 0;
    for outcome in requests.join_all().await {
        first_visits += u64::from(outcome?);
    }
    println!(
        "{first_visits} first visits, {} users",
        db.count("visit:2025-01-01")?
    );
    Ok(db.close()?)
}
