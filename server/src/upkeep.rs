//! Applies keep policies and refreshes roll-ups, since a served database may have no other writer.

use std::thread;
use std::time::Duration;

use crate::shared::Shared;

pub const INTERVAL: Duration = Duration::from_secs(600);

/// Runs until the server stops and this thread is unparked. The first round comes at once, or a
/// server that is restarted often would never have one.
pub fn run(shared: &Shared, interval: Duration) {
    while !shared.is_stopping() {
        if let Err(error) = bitshelf_analytics::upkeep(&shared.db()) {
            log::warn!("cannot refresh roll-ups or apply keep policies: {error}");
        }
        thread::park_timeout(interval);
    }
}

/// A purge waits a quarter of an hour for others to share it, but a server that has stopped may
/// not be started again.
pub fn purge_if_owed(shared: &Shared) {
    let db = shared.db();
    let purged = (db.owes_purge()).and_then(|is_owed| if is_owed { db.purge() } else { Ok(()) });
    match purged {
        // A standby's replica purges its files as it closes.
        Ok(()) | Err(bitshelf::Error::ReadOnly) => {}
        Err(error) => log::error!(
            "forgotten users are still in the database's files, until it is next written: {error}"
        ),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::Ordering;

    use bitshelf::{Db, Key, Space};
    use bitshelf_analytics::{Policy, Reports};

    use super::*;
    use crate::Config;

    #[test]
    fn every_round_drops_the_days_that_are_due() {
        let dir = tempfile::tempdir().unwrap();
        let db = Db::open(&dir).unwrap();
        let policy = Policy {
            keep_days: Some(1),
            ..Policy::default()
        };
        db.transaction(|tx| policy.apply(tx, "login")).unwrap();
        let shared = Shared::new(db.clone(), Config::new(([127, 0, 0, 1], 0))).unwrap();
        let is_dropped = |key: &str| {
            db.set(key, 7).unwrap();
            (0..30_000).any(|_| {
                thread::sleep(Duration::from_millis(1));
                db.count(key).unwrap() == 0
            })
        };
        let dropped = thread::scope(|scope| {
            scope.spawn(|| run(&shared, Duration::from_millis(1)));
            let dropped = ["login:2020-01-01", "login:2020-01-02"].map(is_dropped);
            shared.stop.store(true, Ordering::Relaxed);
            dropped
        });
        assert_eq!(dropped, [true; 2]);
    }

    /// A second handle takes turns with the server's just as another process does.
    #[test]
    fn roll_ups_stay_exact_beside_another_writer() {
        let dir = tempfile::tempdir().unwrap();
        let (served, other) = (Db::open(&dir).unwrap(), Db::open(&dir).unwrap());
        let day = |n: u64| format!("login:2020-01-{:02}", n % 31 + 1);
        let regulars = Vec::from_iter((0..20_000).map(|n| n * 3));
        (0..31).for_each(|n| _ = other.set_many(day(n), &regulars).unwrap());
        let shared = Shared::new(served, Config::new(([127, 0, 0, 1], 0))).unwrap();
        let month_with_rollup = || {
            let view = other.snapshot().unwrap();
            let rollup = Key::in_space(Space(128), "rollup:2020-01-01:2020-01-31:login");
            let reports = Reports::new(&view).unwrap();
            (
                reports.distinct_users("login").unwrap(),
                view.count(rollup).unwrap(),
            )
        };
        // Each late user is counted at once, and then reaches the month's roll-up.
        let is_exact_after = |n: u64| {
            other.set(day(n), 100_000 + n).unwrap();
            let (users, mut readings) = (20_001 + n, (0..30_000).map(|_| month_with_rollup()));
            let last = readings.find(|(reported, rolled_up)| {
                thread::sleep(Duration::from_millis(1));
                *reported != users || *rolled_up == users
            });
            last == Some((users, users))
        };
        let is_exact = thread::scope(|scope| {
            scope.spawn(|| run(&shared, Duration::from_millis(1)));
            let is_exact = (0..20).all(is_exact_after);
            shared.stop.store(true, Ordering::Relaxed);
            is_exact
        });
        assert!(is_exact);
    }
}
