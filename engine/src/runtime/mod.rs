//! A database at work: its files and locks, transactions, checkpoints, recovery and upkeep.
//!
//! A [`Handle`] is a [`Reader`](reader::Reader) or a [`Writer`]. Three things guard a write, from
//! the outside in. Presence says that a process has the database open for writing. The turn lets one
//! of those processes write. The head lets one thread of that process write.

mod background;
mod baton;
pub mod checkpoint;
mod clock_watch;
pub mod directory;
mod files;
mod handle;
mod handover;
mod head;
mod keeper;
mod life;
mod limits;
mod lock_file;
mod options;
mod pending;
mod presence;
mod published;
pub mod reader;
mod recovery;
mod rewrite;
mod room;
pub mod shipping;
mod sweep;
mod transaction;
mod turn;
pub mod upkeep;
mod worker;
mod writer;

pub use handle::Handle;
pub use lock_file::{LockFile, Patience};
pub use options::{Durability, Options};
pub use pending::Pending;
pub use presence::Presence;
pub use transaction::{DictionarySummary, Holders, Transaction};
pub use upkeep::{Phase, Progress};
pub use writer::Writer;
