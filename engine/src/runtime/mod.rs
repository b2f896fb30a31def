//! A database at work: its files and locks, transactions, checkpoints, recovery and upkeep.

mod background;
mod checkpoint;
pub mod directory;
mod open;
mod options;
pub mod reader;
mod rewrite;
mod sweep;
mod transaction;
pub mod upkeep;
mod writer;

pub use background::Background;
pub use options::{Durability, Options};
pub use transaction::{Pending, Transaction};
pub use upkeep::{Phase, Progress};
pub use writer::{Head, Writer};
