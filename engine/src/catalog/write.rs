//! Writing a checkpoint: new chunks, the catalog sections that name them, and the root, in one redb
//! transaction.

use std::collections::HashSet;
use std::sync::Arc;

use bitshelf_wal::Position;

use super::checkpoint::Staging;
use super::root::{FIRST_BLOB, SectionRef};
use super::state::{Frozen, Row, Settled};
use super::{Checkpoint, Headcount, Notes, Root, Section};
use crate::base::codec::{Decoded, Decoder, Encode};
use crate::base::{BlobId, threads};
use crate::bitmap::ChunkSource;
use crate::bitmap::entry::{Base, Due, Entry, Slot};
use crate::blobs::{BlobWriter, ID_END, Pace, PageWriter};
use crate::{Error, Key, Result};

/// A section fills one 8 KiB leaf of redb, roughly.
const SECTION_BYTES: usize = 8 << 10;
const LONG_NAME_BYTES: usize = 64;
/// Encoded side by side, and then written.
const CHUNKS_PER_GROUP: usize = 64;

/// The right to write the page file.
pub struct CheckpointWriter {
    pub pages: PageWriter,
    /// Never goes back, not even when a staged transaction is dropped: its blobs may be cached.
    pub next_blob: BlobId,
    /// What the last checkpoint wrote.
    pub last_written: u64,
    /// The most that a recent one wrote.
    pub most_written: u64,
    /// For the next root, if the file has been shrunk since the last.
    pub overhead_bytes: Option<u64>,
}

impl CheckpointWriter {
    /// Gives an empty file its first root.
    pub fn initialize(
        pages: &PageWriter,
        database_id: u64,
        log_position: Position,
        notes: Notes,
    ) -> Result<()> {
        let root = Root {
            database_id,
            log_position,
            next_blob: FIRST_BLOB,
            notes,
            ..Root::default()
        };
        pages.write(|writer| root.write(writer))
    }

    pub fn new(pages: PageWriter, root: &Root) -> Self {
        Self {
            pages,
            next_blob: root.next_blob,
            last_written: 0,
            most_written: 0,
            overhead_bytes: None,
        }
    }

    /// Removes the blobs that transactions have staged past `root` and never committed. Each step
    /// reuses the pages that the one before has freed, so this works on a nearly full disk.
    pub fn drop_uncommitted(pages: &PageWriter, root: &Root) -> Result<()> {
        let mut left = pages.ids(root.next_blob..ID_END)?;
        let mut step = 4;
        while !left.is_empty() {
            let ids = left.split_off(left.len().saturating_sub(step));
            pages.write(|writer| ids.iter().try_for_each(|id| writer.remove(*id).map(drop)))?;
            step *= 2;
        }
        Ok(())
    }

    /// Writes `frozen` on top of `base`. With a log position it becomes the checkpoint that
    /// recovery finds; without, the root on disk stays as it is and the result is private.
    pub fn write(
        &mut self,
        base: &Settled,
        frozen: &Frozen,
        replay_from: Option<Position>,
        pace: Pace,
    ) -> Result<Checkpoint> {
        let old = &*base.checkpoint;
        let first_blob = old.root.next_blob;
        let mut staging = old.staging.clone().unwrap_or(Staging {
            committed: base.checkpoint.clone(),
            replaced: Vec::new(),
        });
        let first_staged = staging.committed.root.next_blob;
        let root = self.pages.write_at(pace, |writer| {
            if old.staging.is_none() {
                for abandoned in writer.ids(first_blob..ID_END)? {
                    writer.remove(abandoned)?;
                }
            }
            let mut update = Update::new(old, writer, &mut self.next_blob);
            update.write_chunks(base, frozen, pace.threads())?;
            update.write_catalog(frozen)?;
            self.last_written = update.root.live_bytes - old.root.live_bytes;
            self.most_written = self
                .last_written
                .max(self.most_written - self.most_written / 8);

            staging.replaced.append(&mut update.replaced);
            let unreachable = |id: &mut BlobId| replay_from.is_some() || *id >= first_staged;
            for id in staging.replaced.extract_if(.., unreachable) {
                update.remove(id)?;
            }
            let mut root = Root {
                version: frozen.version,
                removed_at: frozen.removed_at,
                notes: frozen.notes,
                ..update.root
            };
            root.next_blob = self.next_blob;
            if let Some(position) = replay_from {
                (root.serial, root.log_position) = (root.serial + 1, position);
                root.overhead_bytes = self.overhead_bytes.take().unwrap_or(root.overhead_bytes);
                root.write(writer)?;
            }
            Ok(root)
        })?;
        let blobs = self
            .pages
            .file()
            .read()
            .map_err(Error::of_unknown_outcome)?;
        let staging = replay_from.is_none().then_some(staging);
        if let Some(Staging { committed, .. }) = &staging {
            // Otherwise redb could reuse none of what the transaction stages and later replaces.
            committed.blobs.move_to_latest();
        }
        Ok(Checkpoint::new(root, blobs, old.cache.clone(), staging))
    }
}

enum Previous {
    /// By its index in the old root.
    Kept(usize),
    Written(Arc<Section>),
}

struct Update<'a, 'file> {
    old: &'a Checkpoint,
    writer: &'a mut BlobWriter<'file>,
    next_blob: &'a mut BlobId,
    root: Root,
    /// Encoded keys and entries that have no section yet.
    pending: Vec<u8>,
    /// The key from which the next section is to count, if not from its own first key.
    border: Option<Key>,
    /// The last section so far.
    previous: Option<Previous>,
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
            border: None,
            previous: None,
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
            let first_key = reference.first_key.bytes();
            if index == 0 {
                // These need no look at the first section, which may be damaged.
                let before = std::iter::from_fn(|| changes.next_if(|row| row.key < first_key));
                self.merge(0, &Section::default(), before)?;
            }
            let touched = changes.peek().is_some_and(belongs);
            // A remnant too small to stand alone joins the next section, if that can be read.
            let has_remnant = (1..SECTION_BYTES / 4).contains(&self.pending.len());
            if !touched && (!has_remnant || is_damaged(old, index)) {
                self.write_section(usize::MAX)?;
                self.root.sections.push(reference.clone());
                self.previous = Some(Previous::Kept(index));
                continue;
            }
            let section = old.section(index)?;
            let keeps_first_key = section.len() > 0
                && section.fields(0).0 == first_key
                && changes
                    .peek()
                    .is_none_or(|row| row.key != first_key || row.body.expiry().is_some());
            if !keeps_first_key && index > 0 && is_damaged(old, index - 1) {
                // Otherwise the keys up to its new first one would fall to the damaged section.
                self.border = Some(reference.first_key.clone());
            }
            let changes = std::iter::from_fn(|| changes.next_if(belongs));
            self.merge(reference.id, &section, changes)?;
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
        let first_row = Decoder(&self.pending).bytes().and_then(Key::decode).ok();
        let Some(first_key) = self
            .border
            .take()
            .or(first_row.map(|key| self.shortened(key)))
        else {
            return Ok(());
        };
        let id = *self.next_blob;
        *self.next_blob += 1;
        let (reference, len) = self
            .old
            .checked(id, summarize(id, first_key, &self.pending, limit))?;
        self.writer.put(id, &self.pending[..len])?;
        // Otherwise the first read after each checkpoint would have to go to the file.
        let section = Section::decode(self.pending.drain(..len).collect());
        let section = Arc::new(self.old.checked(id, section)?);
        self.old.cache_section(id, section.clone());
        self.previous = Some(Previous::Written(section));
        self.root.live_bytes += len as u64;
        self.root.sections.push(reference);
        Ok(())
    }

    /// The root is held in memory and written with each checkpoint. So of a section's first key it
    /// takes, if that is long, only enough to tell it from the key before.
    fn shortened(&self, key: Key) -> Key {
        let previous = match &self.previous {
            _ if key.name().len() <= LONG_NAME_BYTES => return key,
            None => Ok(Arc::default()),
            Some(Previous::Kept(index)) => self.old.section(*index),
            Some(Previous::Written(section)) => Ok(section.clone()),
        };
        let Ok(previous) = previous else { return key };
        let before = previous
            .len()
            .checked_sub(1)
            .map_or(&[][..], |last| previous.fields(last).0);
        let alike = key
            .bytes()
            .iter()
            .zip(before)
            .take_while(|(a, b)| a == b)
            .count();
        let shortened = Key::in_space(key.space(), &key.name()[..alike.max(LONG_NAME_BYTES)]);
        let is_in_order = self
            .root
            .sections
            .last()
            .is_none_or(|last| last.first_key < shortened);
        if is_in_order { shortened } else { key }
    }

    fn remove(&mut self, id: BlobId) -> Result<()> {
        self.root.live_bytes = self.root.live_bytes.saturating_sub(self.writer.remove(id)?);
        self.old.cache.remove(id);
        Ok(())
    }
}

fn is_damaged(checkpoint: &Checkpoint, section: usize) -> bool {
    matches!(checkpoint.section(section), Err(Error::Damaged { .. }))
}

/// Describes the rows that start within `limit` bytes, and gives their length.
fn summarize(
    id: BlobId,
    first_key: Key,
    rows: &[u8],
    limit: usize,
) -> Decoded<(SectionRef, usize)> {
    let mut input = Decoder(rows);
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
