//! A simulated disk, for crash-testing an application. It needs the cargo feature `testing`.
//!
//! Run the application once on a [`SimDisk`], keeping a copy of the disk at each step. Then cut the
//! power to each copy, reopen it, and check what must always hold. Here, a user who upgrades is on
//! exactly one plan; with two transactions in place of one, the test would fail.
//!
//! ```
//! use std::sync::{Arc, mpsc};
//!
//! use bitshelf::testing::SimDisk;
//! use bitshelf::{Db, Expr, Options};
//!
//! fn upgrade(db: &Db, user: u64) -> bitshelf::Result<bool> {
//!     db.transaction(|tx| Ok(tx.clear("trial", user)? && tx.set("paid", user)?))
//! }
//!
//! // Without the background thread, and with a fixed clock, every run is the same.
//! let options = Options::new().background(false).clock(|| std::time::UNIX_EPOCH);
//! let open = |disk: SimDisk| options.clone().file_system(Arc::new(disk)).open("app.db");
//! let disk = SimDisk::new();
//! let db = open(disk.clone())?;
//! db.set_many("trial", &[1, 2, 3])?;
//!
//! let (keep, copies) = mpsc::channel();
//! disk.intercept(move |disk, step| {
//!     if step.action.changes_disk() {
//!         keep.send(disk.after_kill()).unwrap();
//!     }
//!     None // Or a `Fault` to inject.
//! });
//! upgrade(&db, 2)?;
//! db.checkpoint()?;
//! disk.stop_intercepting();
//!
//! for copy in copies {
//!     for seed in 0..3 {
//!         let db = open(copy.after_power_loss(seed))?;
//!         assert_eq!(db.count(Expr::exactly(1, ["trial", "paid"]))?, 3);
//!     }
//! }
//! # Ok::<(), bitshelf::Error>(())
//! ```

pub use bitshelf_wal::sim::{Action, Fault, SimDisk, Step};
