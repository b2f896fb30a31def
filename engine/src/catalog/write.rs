//! Writing a checkpoint: new chunks, the catalog sections that name them, and the root, in one redb
//! transaction.

use std::collections::HashSet;
use std::sync::Arc;

use bitshelf_wal::Position;

use super::checkpoint::Staging;
use super::root::{FIRST_BLOB, SectionRef};
use super::state::{Frozen, Row, Settled};
use super::{Checkpoint, Headcount, Root, Section};
use crate::base::codec::{Decoded, Decoder, Encode};
use crate::base::{BlobId, threads};
use crate::bitmap::ChunkSource;
use crate::bitmap::entry::{Base, Due, Entry, Slot};
use crate::blobs::{BlobWriter, ID_END, PageFile};
use crate::{Key, Result};

/// A section fills one 8 KiB leaf of redb, roughly.
const SECTION_BYTES: usize = 8 << 10;
/// Encoded side by side, and then written.
const CHUNKS_PER_GROUP: usize = 64;

/// The right to write the page file.
pub struct CheckpointWriter {
    pub file: Arc<PageFile>,
    /// Never goes back, not even when a staged transaction is dropped: its blobs may be cached.
    pub next_blob: BlobId,
    /// What the last checkpoint wrote.
    pub last_written: u64,
    /// The most that a recent one wrote.
    pub most_written: u64,
}

impl CheckpointWriter {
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
        base: &Settled,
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
    /// Encoded keys and entries that have no section yet.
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
            sections: Vec::new(),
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

    fn write_chunks(&mut self, base: &Settled, frozen: &Frozen, threads: usize) -> Result<()> {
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
                if let Base::Blob(replaced) = slot.base {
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
        let mut changes = frozen.changed.rows().peekable();
        for (index, reference) in old.root.sections.iter().enumerate() {
            let next = old.root.sections.get(index + 1);
            let belongs = |row: &Row| next.is_none_or(|next| row.key < next.first_key.bytes());
            let touched = changes.peek().is_some_and(belongs);
            // A remnant too small to stand alone joins the next section.
            if !touched && (self.pending.is_empty() || self.pending.len() >= SECTION_BYTES / 4) {
                self.write_section(usize::MAX)?;
                self.root.sections.push(reference.clone());
                continue;
            }
            let changes = std::iter::from_fn(|| changes.next_if(belongs));
            self.merge(reference.id, &*old.section(index)?, changes)?;
            self.replaced.push(reference.id);
        }
        self.merge(0, &Section::default(), changes)?;
        self.write_section(usize::MAX)?;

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
        section: &Section,
        changes: impl Iterator<Item = Row<'k>>,
    ) -> Result<()> {
        let (mut next, mut bytes) = (0, Vec::new());
        for Row { key, body } in changes {
            let replaced = section.place_of(next, key);
            self.pending
                .extend_from_slice(section.encoded(next..replaced.start));
            next = replaced.end;
            for old in replaced.map(|index| section.fields(index)) {
                if !Entry::is_encoded_inline(old.1) {
                    let old = self.old.checked(id, section.entry(old))?;
                    self.replaced
                        .extend(old.slots().iter().filter_map(Slot::blob));
                }
            }
            if let Some(entry) = body.encoded(&mut bytes) {
                self.pending.put_bytes(key);
                self.pending.put_bytes(entry);
            }
            self.write_full_sections()?;
        }
        self.pending
            .extend_from_slice(section.encoded(next..section.len()));
        self.write_full_sections()
    }

    fn write_full_sections(&mut self) -> Result<()> {
        while self.pending.len() > SECTION_BYTES * 3 / 2 {
            self.write_section(SECTION_BYTES)?;
        }
        Ok(())
    }

    /// Writes the pending entries that start within `limit` bytes.
    fn write_section(&mut self, limit: usize) -> Result<()> {
        if self.pending.is_empty() {
            return Ok(());
        }
        let id = *self.next_blob;
        *self.next_blob += 1;
        let (reference, len) = self.old.checked(id, summarize(id, &self.pending, limit))?;
        self.writer.put(id, &self.pending[..len])?;
        // Otherwise the first read after each checkpoint would have to go to the file.
        let section = Section::decode(self.pending.drain(..len).collect());
        self.old
            .cache_section(id, Arc::new(self.old.checked(id, section)?));
        self.root.live_bytes += len as u64;
        self.root.sections.push(reference);
        Ok(())
    }

    fn remove(&mut self, id: BlobId) -> Result<()> {
        self.root.live_bytes = self.root.live_bytes.saturating_sub(self.writer.remove(id)?);
        self.old.cache.remove(id);
        Ok(())
    }
}

/// Describes the rows that start within `limit` bytes, and gives their length.
fn summarize(id: BlobId, rows: &[u8], limit: usize) -> Decoded<(SectionRef, usize)> {
    let mut input = Decoder(rows);
    let first_key = Key::decode(input.clone().bytes()?)?;
    let (mut due, mut count) = (Due::NEVER, Headcount::default());
    while !input.is_done() && rows.len() - input.0.len() < limit {
        input.bytes()?;
        let own = Due::of(input.bytes()?)?;
        due = due.earliest(own);
        count += Headcount::of(own.expiry, 0);
    }
    Ok((
        SectionRef {
            first_key,
            id,
            due,
            headcount: count.into(),
        },
        rows.len() - input.0.len(),
    ))
}
