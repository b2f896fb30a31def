//! The integrity check.

use crate::apply::check_log_continues;
use crate::bitmap::chunk::Chunk;
use crate::bitmap::entry::{Entry, Slot};
use crate::catalog::{Checkpoint, Root};
use crate::runtime::directory;
use crate::runtime::reader::read_files;
use crate::{Db, Error, KeyKind, Result, View};

/// What [`Db::verify`] read, and what it found wrong.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Verification {
    /// The keys in the page file, the engine's own included.
    pub keys: u64,
    /// Their chunks.
    pub chunks: u64,
    /// The bytes of all blobs read.
    pub bytes: u64,
    /// One error for each fault. Empty if the database is sound.
    pub problems: Vec<Error>,
}

impl Db {
    /// Reads everything stored, past the cache: the log, each blob against its checksum and its
    /// place in the catalog, and redb's own pages. It may run beside writes.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// # for (day, users) in [("mon", &[1, 2, 3][..]), ("tue", &[2, 3, 4]), ("wed", &[3, 9])] { db.set_many(day, users)?; }
    /// assert!(db.verify()?.problems.is_empty());
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn verify(&self) -> Result<Verification> {
        let (dir, options) = (&self.handle.dir, &self.handle.options);
        let mut report = Verification::default();
        let view = self.view()?;
        let checkpoint = &view.state.settled.checkpoint;
        report.check_blobs(&view)?;
        let check_files = |is_sound: bool| {
            let (latest, log) = read_files(dir, options, Some(checkpoint))?;
            check_log_continues(&latest, &log)?;
            match is_sound {
                true => latest.blobs.file().check_structure(),
                false => Ok(()),
            }
        };
        let checked = loop {
            match check_files(report.problems.is_empty()) {
                // A writer has switched to a new page file meanwhile.
                Err(error) if error.is_not_found() && directory::require(dir).is_ok() => {}
                checked => break checked,
            }
        };
        report.note(checked);
        Ok(report)
    }
}

impl Verification {
    fn note<T>(&mut self, outcome: Result<T>) -> Option<T> {
        outcome.map_err(|problem| self.problems.push(problem)).ok()
    }

    fn check_blobs(&mut self, view: &View) -> Result<()> {
        let checkpoint = &view.state.settled.checkpoint;
        let (root, blobs) = (&checkpoint.root, &checkpoint.blobs);
        self.note(Root::check_copies(blobs));
        let mut reached = Vec::new();
        for (index, reference) in root.sections.iter().enumerate() {
            reached.push(reference.id);
            let Some(section) = self.note(checkpoint.read_section(index)) else {
                continue;
            };
            let entries = self
                .note(checkpoint.checked(reference.id, section.entries()))
                .unwrap_or_default();
            let in_place = entries
                .first()
                .is_none_or(|first| first.key >= reference.first_key)
                && entries
                    .last()
                    .is_none_or(|last| checkpoint.section_for(&last.key) == index);
            if !in_place {
                self.problems
                    .push(blobs.damaged(reference.id, "holds keys that belong elsewhere"));
            }
            for entry in entries {
                self.keys += 1;
                for slot in entry.slots() {
                    view.check_cancelled()?;
                    reached.extend(slot.blob());
                    self.chunks += 1;
                    self.note(
                        check_chunk(checkpoint, &entry, slot)
                            .map_err(|error| error.in_key(&entry.key)),
                    );
                }
            }
        }
        if !self.problems.is_empty() {
            return Ok(());
        }
        reached.sort_unstable();
        let bytes = self.note(reached.iter().map(|id| blobs.len_of(*id)).sum());
        self.bytes = bytes.unwrap_or(0);
        if self
            .note(checkpoint.blob_ids())
            .is_some_and(|settled| settled != reached)
            || self.bytes != root.live_bytes
        {
            self.problems.push(Error::damaged(
                blobs.file().path(),
                "its blobs are not the ones that its keys use",
            ));
        }
        Ok(())
    }
}

fn check_chunk(checkpoint: &Checkpoint, entry: &Entry, slot: &Slot) -> Result<()> {
    let Some(id) = slot.blob() else { return Ok(()) };
    let chunk = checkpoint.read_chunk(id)?;
    let is_in_place = match (&chunk, entry.kind) {
        (Chunk::Rows(rows), KeyKind::Rows) => {
            rows.bounds() == (slot.first, slot.last) && rows.is_sorted()
        }
        (Chunk::Rows(_), _) | (_, KeyKind::Rows) => false,
        _ => {
            let (first, last) = chunk.span();
            let within_length = chunk.last().is_some_and(|last| last / 8 < entry.byte_len);
            slot.first <= first && last <= slot.last && within_length
        }
    };
    if chunk.count() == slot.count && is_in_place {
        return Ok(());
    }
    Err(checkpoint
        .blobs
        .damaged(id, "does not hold what its key says"))
}
