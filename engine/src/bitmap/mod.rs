//! What a bitmap is made of: an entry lists slots, a slot holds a chunk, and a chunk holds pages.
//!
//! This layer knows nothing of files or queries. It gets at stored chunks through [`ChunkSource`].

pub mod chunk;
pub mod entry;
pub mod page;
pub mod rows;
pub mod sorted;
mod span;
pub mod values;

use std::sync::Arc;

pub use span::Span;

use self::chunk::Chunk;
use self::entry::{Base, Slot};
use crate::Result;
use crate::base::BlobId;

/// Loads the chunks that slots name by a blob id.
pub trait ChunkSource: Sync {
    fn load(&self, id: BlobId) -> Result<Arc<Chunk>>;

    /// The slot's chunk, without its flips.
    #[inline]
    fn base(&self, slot: &Slot) -> Result<Arc<Chunk>> {
        match &slot.base {
            Base::Memory(chunk) => Ok(chunk.clone()),
            Base::Blob(id) => self.load(*id),
            Base::Computed(recipe) => recipe.follow(),
        }
    }

    /// The slot's contents.
    #[inline]
    fn chunk(&self, slot: &Slot) -> Result<Arc<Chunk>> {
        let base = self.base(slot)?;
        Ok(match slot.flips() {
            [] => base,
            flips => Arc::new(base.flipped(flips)),
        })
    }
}
