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

mod chunk;
mod codec;
mod db;
mod dictionary;
mod entry;
mod error;
mod expr;
mod field;
#[cfg(test)]
mod fuzz;
mod glob;
mod interchange;
mod key;
mod options;
mod page;
mod query;
mod read;
mod records;
mod sorted;
mod state;
mod store;
#[cfg(feature = "testing")]
pub mod testing;
mod threads;
mod write;

pub use bitshelf_wal::{Access, File, FileSystem, Lock, OsFileSystem};
pub use db::{Db, Phase, Progress, Salvage, Stats, Verification};
pub use error::{Error, Result};
pub use expr::Expr;
pub use field::{Field, Overflow};
pub use glob::Glob;
pub use interchange::Format;
pub use key::{Key, Space};
pub use options::{Durability, Options};
pub use read::{Bitmap, Block, Census, KeyInfo, KeySize, Keys, Offsets, Snapshot, View};
/// The version of the `roaring` crate that [`View::to_roaring`] and its kin use.
#[cfg(feature = "roaring")]
#[doc(no_inline)]
pub use roaring;
pub use write::{Pending, Prepared, Transaction};

/// The vector kernels over plain bitsets, for use inside [`View::scan`].
pub mod words {
    pub use crate::page::bits::count;
    pub use crate::page::intersections;
}
