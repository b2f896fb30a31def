//! Gives space back to the file system by copying the live blobs into a new file.
//!
//! A file shrinks in place only when nothing reads it. With a copy, old snapshots and other
//! processes go on reading the old file, which disappears when the last of them is done.

use std::sync::Arc;

use super::{Checkpoint, Root};
use crate::base::BlobId;
use crate::blobs::{BlobWriter, Pace, PageWriter};
use crate::{Error, Result};

/// Copied and committed in one step.
const STEP_BYTES: u64 = 512 << 10;

pub struct Rewrite {
    source: Arc<Checkpoint>,
    target: PageWriter,
    /// The source's blobs, ascending, and how many of them have been copied.
    ids: Vec<BlobId>,
    copied: usize,
    copied_bytes: u64,
}

impl Rewrite {
    pub fn start(source: Arc<Checkpoint>) -> Result<Self> {
        let target = PageWriter::open(&source.blobs.file().successor()?, true)?;
        let ids = source.blob_ids()?;
        Ok(Self {
            source,
            target,
            ids,
            copied: 0,
            copied_bytes: 0,
        })
    }

    /// The bytes copied so far, and in all.
    pub fn progress(&self) -> (u64, u64) {
        (self.copied_bytes, self.source.root.live_bytes)
    }

    pub fn is_ready(&self) -> bool {
        self.copied == self.ids.len()
    }

    pub fn step(&mut self, pace: Pace) -> Result<()> {
        let goal = self.copied_bytes + STEP_BYTES;
        self.target.write_at(pace, |writer| {
            while self.copied < self.ids.len() && self.copied_bytes < goal {
                self.copied_bytes += copy(&self.source, self.ids[self.copied], writer)?;
                self.copied += 1;
            }
            Ok(())
        })
    }

    /// Brings the copy up to `latest` and returns it as the next checkpoint, still under its
    /// unfinished name, with its writer.
    pub fn finish(
        mut self,
        latest: &Checkpoint,
        squeeze: bool,
    ) -> Result<(Checkpoint, PageWriter)> {
        if latest.blobs.file().path() != self.source.blobs.file().path() {
            let cause = std::io::Error::other("another process has rewritten it meanwhile");
            return Err(Error::io(self.source.blobs.file().path(), cause));
        }
        let live = latest.blob_ids()?;
        let copied = &self.ids[..self.copied];
        let mut bytes = self.copied_bytes;
        self.target.write(|writer| {
            for id in copied.iter().filter(|id| live.binary_search(id).is_err()) {
                bytes -= writer.remove(*id)?;
            }
            for id in live.iter().filter(|id| copied.binary_search(id).is_err()) {
                bytes += copy(latest, *id, writer)?;
            }
            Ok(())
        })?;
        if bytes != latest.root.live_bytes {
            return Err(Error::damaged(
                latest.blobs.file().path(),
                "some blobs cannot be found",
            ));
        }
        // The two copies of the root are overhead too, and not in the file yet.
        let root_bytes = 2 * latest.root.encode().len() as u64;
        let overhead_bytes = (self.target.file().disk_bytes() + root_bytes).saturating_sub(bytes);
        let root = Root {
            serial: latest.root.serial + 1,
            overhead_bytes,
            ..latest.root.clone()
        };
        self.target.write(|writer| root.write(writer))?;
        if squeeze {
            self.target.squeeze()?;
        }
        let checkpoint = Checkpoint::read(self.target.file().read()?, latest.cache.clone())?;
        Ok((checkpoint, self.target))
    }
}

fn copy(source: &Checkpoint, id: BlobId, writer: &mut BlobWriter<'_>) -> Result<u64> {
    let bytes = source.blobs.get(id)?;
    writer.put(id, &bytes).map(|()| bytes.len() as u64)
}
