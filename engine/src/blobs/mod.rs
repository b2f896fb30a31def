//! Numbered, immutable, checksummed byte strings in a redb file, and a cache for them.
//!
//! Every line that touches redb, or knows how its file is laid out, is in this layer. It knows
//! nothing of what a blob means.

mod backend;
mod cache;
mod file;
mod still;
mod tables;

pub use cache::{Cache, Weighed};
pub use file::{PAGE_FILE, PageFile, UNFINISHED_PAGE_FILE};
pub use tables::{BlobWriter, Blobs, ID_END};
