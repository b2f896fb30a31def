//! Numbered, immutable, checksummed byte strings in a redb file, and a cache for them.
//!
//! Every line that touches redb, or knows how its file is laid out, is in this layer. It knows
//! nothing of what a blob means.

mod backend;
mod cache;
mod faults;
mod file;
mod header;
mod holes;
mod inspection;
mod locks;
mod names;
mod pace;
mod page;
mod reserve;
mod tables;
mod trees;
mod writer;

pub use cache::{Cache, Loan, Weighed};
pub use file::PageFile;
pub use locks::has_range_locks;
pub use names::{UNFINISHED_PAGE_FILE, is_page_file};
pub use pace::Pace;
pub use reserve::{RESERVE_FILE, Reserve};
pub use tables::{BlobWriter, Blobs, Fingerprint, ID_END, Places};
pub use writer::PageWriter;
