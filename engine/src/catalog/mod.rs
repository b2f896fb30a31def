//! Which keys there are: those of the last checkpoint, and the changes since.
//!
//! A checkpoint is a tree of blobs. Its root lists sections, a section holds a row for each of some
//! neighbouring keys, and the entry in a row lists chunks. Each level names everything below it, so
//! a blob that redb has lost is an error and never an absence. A [`State`] is a checkpoint with the
//! changes on top. This layer knows nothing of the log or of operations.

mod checkpoint;
mod headcount;
mod notes;
mod outline;
mod recent;
mod rewrite;
mod root;
mod rows;
mod section;
mod state;
mod write;

pub use checkpoint::{Cache, Checkpoint, KEYS_TOGETHER, Loan};
pub use headcount::Headcount;
pub use notes::Notes;
pub use rewrite::Rewrite;
pub use root::{FIRST_BLOB, Root};
pub use section::Section;
pub use state::{Entries, Frozen, Settled, State};
pub use write::CheckpointWriter;
