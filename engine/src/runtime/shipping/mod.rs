//! Keeping a copy of a database up to date, for backups and standbys alike.
//!
//! A root, the blobs that it reaches and the commits logged since are a whole state. A [`Replica`]
//! asks a [`Feed`] for whichever of them it lacks, and stores them as they are. So a copy has its
//! source's blob ids, and runs none of its operations. The two exchange the byte strings of
//! `message`, over any link.

pub(super) mod epochs;
mod feed;
mod lineage;
mod message;
mod replica;
mod store;
mod transfer;

pub use feed::Feed;
pub use lineage::Lineage;
pub use replica::Replica;
