//! Makes the files ready to write, after another process or a failure has had them.
//!
//! | The turn was last held by | It takes |
//! |---|---|
//! | A handle that gave it back in order, having only added to the log's segment | Replaying its commits |
//! | One that gave it back in order after a checkpoint or a change of segment | Reading the root and the log anew |
//! | One that died or failed, this handle included; or it is this handle's first turn | That, after opening the page file anew, which makes its last commit durable |

use std::sync::Arc;

use bitshelf_wal::{Contents, Dir, Log, Record};

use super::files::Files;
use super::head::Head;
use super::rewrite::remove_abandoned_copy;
use super::room::Room;
use super::{Writer, directory, reader};
use crate::apply::{Editor, Payload, check_log_continues, replay};
use crate::blobs::{PageFile, PageWriter, Reserve};
use crate::catalog::{Cache, Checkpoint, CheckpointWriter, State};
use crate::{Error, Options, Result};

/// The state of the last checkpoint, and whether the files were closed on it. They then hold nothing
/// else and nothing unsynced, so they need no recovery until the first write. The caller is alone.
pub fn state_if_tidy(dir: &Dir, options: &Options) -> Result<(Arc<State>, bool)> {
    let file = PageFile::current(dir, None)?;
    let checkpoint = Checkpoint::read(file.read()?, Cache::new(options.cache_size))?;
    let mut state = State::new(checkpoint);
    if !file.was_closed_cleanly()? || directory::has_leftovers(dir)? {
        return Ok((Arc::new(state), false));
    }
    let checkpoint = &state.settled.checkpoint;
    let log = Contents::read(dir, checkpoint.root.database_id, state.log_position);
    let is_notice =
        |it: &Record| matches!(Payload::decode(&it.payload), Ok(Payload::Checkpoint(_)));
    let is_tidy = check_log_continues(checkpoint, &log).is_ok()
        && !log.is_torn()
        && log.records.iter().all(is_notice);
    if is_tidy {
        state.log_position = log.end;
    }
    Ok((Arc::new(state), is_tidy))
}

pub struct Recovery<'a> {
    pub writer: &'a Arc<Writer>,
    /// The files as this handle last had them.
    pub old: Option<&'a Arc<Files>>,
    /// Whether those are sound, and the last holder gave the turn back in order.
    pub is_orderly: bool,
    /// Whether no other writer has the database open.
    pub is_alone: bool,
    /// Whether the published state may hold something that the files do not.
    pub must_reload: bool,
}

impl Recovery<'_> {
    /// Gives `head` the state that the files hold, and publishes it.
    pub fn run(self, head: &mut Head) -> Result<Arc<Files>> {
        let published = self.writer.published.state.load_full();
        if let Some(files) = self.old.filter(|_| self.is_orderly) {
            let is_commit = |record: &Record| {
                matches!(Payload::decode(&record.payload), Ok(Payload::Commit(..)))
            };
            files.room.reserve.refresh()?;
            match files.log.rejoin()? {
                Some(records) if records.iter().all(is_commit) => {
                    return self
                        .replay(head, files, published, &records)
                        .map(|()| files.clone());
                }
                Some(_) => files.log.let_go()?,
                None => {}
            }
        }
        self.reopen(head, published)
    }

    fn reopen(&self, head: &mut Head, published: Arc<State>) -> Result<Arc<Files>> {
        let Writer { dir, options, .. } = &**self.writer;
        self.writer.check_in_place()?;
        let reserve = Reserve::open(dir)?;
        let known = &*published.settled.checkpoint;
        let file = PageFile::current(dir, Some(known.blobs.file()))?;
        let old_pages = self.old.and_then(|old| old.pages.lock().take());
        let pages =
            match old_pages.filter(|old| self.is_orderly && Arc::ptr_eq(old.pages.file(), &file)) {
                Some(old) => old.pages,
                None => self.recover_page_file(&file, known, &reserve)?,
            };
        pages.draw_on(&reserve);
        let checkpoint = reader::next_checkpoint(
            file.read()?,
            options,
            Some(known).filter(|_| !self.must_reload),
        )?;
        let root = &checkpoint.root;
        let contents = Contents::read(dir, root.database_id, root.log_position);
        // This comes before anything in the log is tidied away.
        check_log_continues(&checkpoint, &contents)?;
        directory::upgrade(dir, !self.is_orderly)?;
        let log = Log::resume(dir, root.database_id, &contents)?;
        // The last writer may have died between a checkpoint and its record, which readers need.
        let notice = Payload::checkpoint(root.serial);
        if root.serial > 0 && !contents.records.iter().any(|found| found.payload == notice) {
            log.write(reserve.draw_for(|| log.append(&notice))?)?;
        }
        // Resuming the log has synced the directory. Windows refuses this while a reader lingers.
        file.remove_predecessors().ok();

        let room = Room::new(
            reserve,
            self.follows_full_disk(),
            self.old.map(|old| &old.room),
        );
        let files = Files::new(options, log, CheckpointWriter::new(pages, root), room);
        // Replaying the log as a reader has done most of the work already.
        let is_followed =
            Arc::ptr_eq(&known.cache, &checkpoint.cache) && known.root.serial == root.serial;
        if !Arc::ptr_eq(&known.cache, &checkpoint.cache) {
            known.cache.retire();
        }
        let state = if is_followed {
            published
        } else {
            Arc::new(State::new(checkpoint))
        };
        self.replay(head, &files, state, &contents.records)?;
        self.writer.files.store(Some(files.clone()));
        Ok(files)
    }

    fn follows_full_disk(&self) -> bool {
        let failure = self.old.and_then(|old| old.failure());
        failure.is_some_and(Error::is_out_of_space)
    }

    /// Opens the page file for writing, and clears away what an unfinished job has left.
    fn recover_page_file(
        &self,
        file: &Arc<PageFile>,
        known: &Checkpoint,
        reserve: &Arc<Reserve>,
    ) -> Result<PageWriter> {
        let dir = &self.writer.dir;
        remove_abandoned_copy(dir, &dir.list()?)?;
        let mut pages = PageWriter::open_with(file, self.is_alone, Some(reserve))?;
        let found = Checkpoint::read(file.read()?, Cache::new(0))?;
        // Damage to the last blobs must not keep the others from being written.
        if !found.has_staged_blobs().unwrap_or(false) {
            return Ok(pages);
        }
        let Checkpoint { root, blobs, .. } = found;
        drop(blobs);
        let mut give_space_back = || -> Result<()> {
            CheckpointWriter::drop_uncommitted(&pages, &root)?;
            if self.follows_full_disk() {
                pages.shrink()?;
            }
            Ok(())
        };
        // No page is reused while an older commit is being read. If the root has not changed, the
        // published state can read on in whatever commit comes out of this.
        let outcome = match root.serial == known.root.serial {
            true => known.blobs.unpinned(give_space_back),
            false => give_space_back(),
        };
        if let Err(error) = outcome {
            log::warn!("the space of a transaction that failed is not free yet: {error}");
            drop(pages);
            return PageWriter::open_with(file, false, Some(reserve));
        }
        Ok(pages)
    }

    /// Applies the records that `state` lacks.
    fn replay(
        &self,
        head: &mut Head,
        files: &Arc<Files>,
        state: Arc<State>,
        records: &[Record],
    ) -> Result<()> {
        let (writer, position) = (self.writer, state.log_position);
        let mut editor = Editor::new(writer.options.view(state), Some(files.clone()));
        for record in records.iter().filter(|record| record.end > position) {
            replay(&mut editor, record, writer.dir.path())?;
        }
        if editor.unlogged {
            files.commit_by_checkpoint(editor.state(), 0)?;
        }
        head.advance(editor.view.state);
        writer.publish(files, head.state())
    }
}
