//! An embedded, crash-safe, compressed bitmap database.
//!
//! A key names a set of `u64` offsets. Writes are atomic across keys and survive power loss once
//! they return. Queries combine any number of keys without temporary bitmaps, on data far larger
//! than memory, and neither wait for the writer nor make it wait.
//!
//! ```
//! use bitshelf::{Db, Expr};
//! # let dir = tempfile::tempdir().unwrap();
//! # let path = dir.path().join("activity.db");
//!
//! let db = Db::open(path)?;
//! db.set_many("login:2025-01-01", &[1, 2, 3])?;
//! db.set_many("login:2025-01-02", &[2, 3, 4])?;
//!
//! assert_eq!(db.count("login:2025-01-01")?, 3);
//! assert_eq!(db.count(Expr::parse("any(login:2025-01-*)")?)?, 4);
//! assert_eq!(db.count(Expr::parse("all(login:2025-01-*)")?)?, 2);
//! db.close()?;
//! # Ok::<(), bitshelf::Error>(())
//! ```
//!
//! [`Db`] opens a database and has the commonest calls. [`View`] has every read, [`Transaction`]
//! every write, and [`Expr`] says what to combine.

#[cfg(target_endian = "big")]
compile_error!("bitshelf stores pages as they lie in memory, which must be little-endian");

// The layers, from the bottom up. Each uses only those before it, which a test checks.
mod base;

mod bitmap;

mod blobs;

mod catalog;

mod query;

mod apply;

mod runtime;

mod api;

#[cfg(test)]
mod fuzz;
#[cfg(feature = "testing")]
pub mod testing;

pub use api::{
    Appender, Bitmap, Block, Census, Claim, Db, Field, Forgotten, Format, Found, HashView, Joined,
    KeyInfo, KeySize, Keys, Mean, Offsets, Order, Overflow, Prepared, Query, Remap, Remapped, Runs,
    Salvage, Snapshot, Stats, StoredRows, Survey, Verification, event_of, plain_id,
};
pub use base::cancel::Cancel;
pub use base::error::{Error, Result};
pub use base::glob::Glob;
pub use base::key::{Key, Space};
pub use base::kind::KeyKind;
pub use bitmap::entry::{IdMode, PerUser};
/// The former name of [`IdMode`].
#[deprecated = "use `IdMode`"]
pub type IdKind = IdMode;
pub use bitmap::rows::{Cells, RowChunk, RowColumn, RowMask, Rows};
pub use bitshelf_wal::{Access, File, FileSystem, Lock, OsFileSystem};
pub use query::expr::{Condition, Expr};
pub use query::values::{Membership, Relation, Values};
pub use query::{MemoryLoan, View};
/// The version of the `roaring` crate that [`View::to_roaring`] and its kin use.
#[cfg(feature = "roaring")]
#[doc(no_inline)]
pub use roaring;
pub use runtime::shipping::{Feed, Lineage, Replica};
pub use runtime::{Durability, Options, Pending, Phase, Progress, Transaction};

/// The vector kernels over plain bitsets, for use inside [`View::scan`], and a hint to the cache.
pub mod words {
    pub use crate::bitmap::page::bits::count;
    pub use crate::bitmap::page::{intersections, prefetch};
}
