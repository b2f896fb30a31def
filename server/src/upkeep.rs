//! Applies keep policies and refreshes roll-ups, since a served database may have no other writer.

use std::thread;
use std::time::Duration;

use crate::shared::Shared;

pub const INTERVAL: Duration = Duration::from_secs(600);

/// Runs until the server stops and this thread is unparked. The first round comes at once, or a
/// server that is restarted often would never have one.
pub fn run(shared: &Shared, interval: Duration) {
    while !shared.is_stopping() {
        if let Err(error) = bitshelf_analytics::upkeep(&shared.db) {
            log::warn!("cannot refresh roll-ups or apply keep policies: {error}");
        }
        thread::park_timeout(interval);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::Ordering;

    use bitshelf::Db;
    use bitshelf_analytics::Policy;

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
}
