//! Writing a checkpoint: new chunks, the catalog blocks that name them, and the root, in one redb
//! transaction.

use std::collections::HashSet;
use std::sync::Arc;

use bitshelf_wal::Position;

use super::blobs::{BlobWriter, ID_END};
use super::checkpoint::Staging;
use super::root::{BlockRef, FIRST_BLOB};
use super::{BlobId, Block, Checkpoint, Headcount, PageFile, Root};
use crate::codec::{Decoded, Decoder, Encode};
use crate::entry::{Base, Due, Entry, Slot};
use crate::state::{Frozen, Record, Stored};
use crate::{Key, Result, threads};

/// A block fills one 8 KiB leaf of redb, roughly.
const BLOCK_BYTES: usize = 8 << 10;
/// Encoded side by side, and then written.
const CHUNKS_PER_GROUP: usize = 64;

/// The right to write the page file.
pub struct Store {
    pub file: Arc<PageFile>,
    /// Never goes back, not even when a staged transaction is dropped: its blobs may be cached.
    pub next_blob: BlobId,
    /// What the last checkpoint wrote.
    pub last_written: u64,
    /// The most that a recent one wrote.
    pub most_written: u64,
}

impl Store {
    /// Gives an empty file its first root.
    pub fn initialize(file: &PageFile, database_id: u64, log_position: Position) -> Result<()> {
        let root = Root {
            database_id,
            log_position,
            next_blob: FIRST_BLOB,
            ..Root::default()
        };
        file.write(|writer| root.write(writer))
    }

    pub fn new(checkpoint: &Checkpoint) -> Self {
        let (file, next_blob) = (checkpoint.blobs.file().clone(), checkpoint.root.next_blob);
        Self {
            file,
            next_blob,
            last_written: 0,
            most_written: 0,
        }
    }

    /// Writes `frozen` on top of `base`. With a log position it becomes the checkpoint that
    /// recovery finds; without, the root on disk stays as it is and the result is private.
    pub fn write(
        &mut self,
        base: &Stored,
        frozen: &Frozen,
        publish: Option<Position>,
        threads: usize,
    ) -> Result<Checkpoint> {
        let old = &*base.checkpoint;
        let first_blob = old.root.next_blob;
        let mut staging = old.staging.clone().unwrap_or(Staging {
            first_blob,
            replaced: Vec::new(),
        });
        let root = self.file.write(|writer| {
            if old.staging.is_none() {
                for abandoned in writer.ids(first_blob..ID_END)? {
                    writer.remove(abandoned)?;
                }
            }
            let mut update = Update::new(old, writer, &mut self.next_blob);
            if threads > 1 {
                self.file
                    .syncing_meanwhile(|| update.write_chunks(base, frozen, threads))?;
            } else {
                update.write_chunks(base, frozen, 1)?;
            }
            update.write_catalog(frozen)?;
            self.last_written = update.root.live_bytes - old.root.live_bytes;
            self.most_written = self
                .last_written
                .max(self.most_written - self.most_written / 8);

            staging.replaced.append(&mut update.replaced);
            let unreachable = |id: &mut BlobId| publish.is_some() || *id >= staging.first_blob;
            for id in staging.replaced.extract_if(.., unreachable) {
                update.remove(id)?;
            }
            let mut root = Root {
                version: frozen.version,
                ..update.root
            };
            root.next_blob = self.next_blob;
            if let Some(position) = publish {
                (root.serial, root.log_position) = (root.serial + 1, position);
                root.write(writer)?;
            }
            Ok(root)
        })?;
        let staging = publish.is_none().then_some(staging);
        Ok(Checkpoint::new(
            root,
            self.file.read()?,
            old.cache.clone(),
            staging,
        ))
    }
}

struct Update<'a, 'file> {
    old: &'a Checkpoint,
    writer: &'a mut BlobWriter<'file>,
    next_blob: &'a mut BlobId,
    root: Root,
    /// Encoded keys and entries that have no block yet.
    pending: Vec<u8>,
    replaced: Vec<BlobId>,
}

impl<'a, 'file> Update<'a, 'file> {
    fn new(
        old: &'a Checkpoint,
        writer: &'a mut BlobWriter<'file>,
        next_blob: &'a mut BlobId,
    ) -> Self {
        let root = Root {
            blocks: Vec::new(),
            ..old.root
        };
        Self {
            old,
            writer,
            next_blob,
            root,
            pending: Vec::new(),
            replaced: Vec::new(),
        }
    }

    fn write_chunks(&mut self, base: &Stored, frozen: &Frozen, threads: usize) -> Result<()> {
        let chunks: Vec<_> = frozen.chunks().collect();
        for group in chunks.chunks(if threads > 1 { CHUNKS_PER_GROUP } else { 1 }) {
            let encoded = threads::map(group, threads, |(_, slot)| {
                let (chunk, mut bytes) = (base.chunk(slot)?, Vec::new());
                if slot.cold {
                    chunk.encode_cold(&mut bytes);
                } else {
                    chunk.encode(&mut bytes);
                }
                Ok((chunk, bytes))
            })?;
            for ((id, slot), (chunk, bytes)) in group.iter().zip(encoded) {
                // The new chunk takes the old one's place in the cache, and no other's.
                if let Base::Stored(replaced) = slot.base {
                    self.old.cache.remove(replaced);
                }
                self.old.cache_chunk(*id, chunk);
                self.writer.put(*id, &bytes)?;
                self.root.live_bytes += bytes.len() as u64;
            }
        }
        Ok(())
    }

    fn write_catalog(&mut self, frozen: &Frozen) -> Result<()> {
        let old = self.old;
        let mut changes = frozen.changed.records().peekable();
        for (index, reference) in old.root.blocks.iter().enumerate() {
            let next = old.root.blocks.get(index + 1);
            let belongs =
                |record: &Record| next.is_none_or(|next| record.key < next.first_key.bytes());
            let touched = changes.peek().is_some_and(belongs);
            // A remnant too small to stand alone joins the next block.
            if !touched && (self.pending.is_empty() || self.pending.len() >= BLOCK_BYTES / 4) {
                self.write_block(usize::MAX)?;
                self.root.blocks.push(reference.clone());
                continue;
            }
            let changes = std::iter::from_fn(|| changes.next_if(belongs));
            self.merge(reference.id, &*old.block(index)?, changes)?;
            self.replaced.push(reference.id);
        }
        self.merge(0, &Block::default(), changes)?;
        self.write_block(usize::MAX)?;

        // A chunk may have stayed in its entry, or moved to another by a rename.
        let entries = frozen.changed.unpacked();
        let kept: HashSet<_> = entries
            .flat_map(|entry| entry.slots())
            .filter_map(Slot::blob)
            .collect();
        self.replaced.retain(|id| !kept.contains(id));
        Ok(())
    }

    fn merge<'k>(
        &mut self,
        id: BlobId,
        block: &Block,
        changes: impl Iterator<Item = Record<'k>>,
    ) -> Result<()> {
        let (mut next, mut bytes) = (0, Vec::new());
        for Record { key, value } in changes {
            let replaced = block.place_of(next, key);
            self.pending
                .extend_from_slice(block.encoded(next..replaced.start));
            next = replaced.end;
            for old in replaced.map(|index| block.fields(index)) {
                if !Entry::is_encoded_inline(old.1) {
                    let old = self.old.checked(id, block.entry(old))?;
                    self.replaced
                        .extend(old.slots().iter().filter_map(Slot::blob));
                }
            }
            if let Some(entry) = value.encoded(&mut bytes) {
                self.pending.put_bytes(key);
                self.pending.put_bytes(entry);
            }
            self.write_full_blocks()?;
        }
        self.pending
            .extend_from_slice(block.encoded(next..block.len()));
        self.write_full_blocks()
    }

    fn write_full_blocks(&mut self) -> Result<()> {
        while self.pending.len() > BLOCK_BYTES * 3 / 2 {
            self.write_block(BLOCK_BYTES)?;
        }
        Ok(())
    }

    /// Writes the pending entries that start within `limit` bytes.
    fn write_block(&mut self, limit: usize) -> Result<()> {
        if self.pending.is_empty() {
            return Ok(());
        }
        let id = *self.next_blob;
        *self.next_blob += 1;
        let (reference, len) = self.old.checked(id, summarize(id, &self.pending, limit))?;
        self.writer.put(id, &self.pending[..len])?;
        // Otherwise the first read after each checkpoint would have to go to the file.
        let block = Block::decode(self.pending.drain(..len).collect());
        self.old
            .cache_block(id, Arc::new(self.old.checked(id, block)?));
        self.root.live_bytes += len as u64;
        self.root.blocks.push(reference);
        Ok(())
    }

    fn remove(&mut self, id: BlobId) -> Result<()> {
        self.root.live_bytes = self.root.live_bytes.saturating_sub(self.writer.remove(id)?);
        self.old.cache.remove(id);
        Ok(())
    }
}

/// Describes the records that start within `limit` bytes, and gives their length.
fn summarize(id: BlobId, records: &[u8], limit: usize) -> Decoded<(BlockRef, usize)> {
    let mut input = Decoder(records);
    let first_key = Key::decode(input.clone().bytes()?)?;
    let (mut due, mut count) = (Due::NEVER, Headcount::default());
    while !input.is_done() && records.len() - input.0.len() < limit {
        input.bytes()?;
        let own = Due::of(input.bytes()?)?;
        due = due.earliest(own);
        count += Headcount::of(own.expiry, 0);
    }
    Ok((
        BlockRef {
            first_key,
            id,
            due,
            headcount: count.into(),
        },
        records.len() - input.0.len(),
    ))
}
