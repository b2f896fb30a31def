//! What checkpoints have written: a tree of immutable, checksummed blobs in redb.
//!
//! The root lists the catalog's blocks, a block holds entries, and an entry lists chunks. Each
//! level names everything below it, so a record that redb has lost is an error and never an absence.

mod backend;
mod blobs;
mod block;
mod cache;
mod checkpoint;
mod file;
mod headcount;
mod recent;
mod root;
mod still;
mod vacuum;
mod write;

pub use blobs::BlobId;
pub use block::Block;
pub use cache::Cache;
pub use checkpoint::Checkpoint;
pub use file::{PAGE_FILE, PageFile, UNFINISHED_PAGE_FILE};
pub use headcount::Headcount;
pub use root::Root;
pub use vacuum::Vacuum;
pub use write::Store;
