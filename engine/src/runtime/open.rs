//! Opening for writing: the last checkpoint, then the log from there.

use std::sync::Arc;
use std::time::Duration;

use bitshelf_wal::{Access, Contents, Dir, DirFile, Lock, Log};

use super::Writer;
use super::directory::{RECOVERY_LOCK, SYNCING_LOCK, open_page_file, wait_for_lock};
use crate::apply::{Editor, Payload, check_log_continues, replay};
use crate::blobs::{PAGE_FILE, PageFile, UNFINISHED_PAGE_FILE};
use crate::catalog::{Cache, Checkpoint, State};
use crate::{Durability, Options, Result};

/// Far longer than a reader takes to open the page file.
const PATIENCE_WITH_READERS: Duration = Duration::from_secs(1);

impl Writer {
    pub fn open(dir: &Dir, options: &Options, directory_lock: DirFile) -> Result<Arc<Self>> {
        let checkpoint =
            Checkpoint::read(&recover_page_file(dir)?, Cache::new(options.cache_size))?;
        let (id, serial) = (checkpoint.root.database_id, checkpoint.root.serial);
        let contents = Contents::read(dir, id, checkpoint.root.log_position);
        // Before anything in the log is tidied away.
        check_log_continues(&checkpoint, &contents)?;
        let log = Log::resume(dir, id, &contents)?;
        // The last writer may have died between a checkpoint and its record, which readers need.
        let notice = Payload::checkpoint(serial);
        if serial > 0 && !contents.records.iter().any(|found| found.payload == notice) {
            log.write(log.append(&notice)?)?;
        }

        // They are given up in this order, so the next writer finds both free.
        let locks = lock_syncing(dir, options)?
            .into_iter()
            .chain([directory_lock]);
        let writer = Arc::new(Self::new(
            dir,
            options,
            locks.collect(),
            log,
            State::new(checkpoint),
        ));
        let mut head = writer.lock_head()?;
        let mut editor = Editor::new(options.view(head.state().clone()), Some(writer.clone()));
        for record in &contents.records {
            replay(&mut editor, record, dir.path())?;
        }
        if editor.view.state.backlog.log_bytes > 0 {
            log::info!(
                "replayed {} log records in {}",
                contents.records.len(),
                dir.path().display()
            );
        }
        writer.commit(
            &mut head,
            editor.view.state,
            (!editor.unlogged).then_some(&[]),
        )?;
        writer.publish(head.state().clone())?;
        drop(head);
        Ok(writer)
    }
}

/// Only once the recovered log is marked as synced: readers would leave out what is not.
fn lock_syncing(dir: &Dir, options: &Options) -> Result<Option<DirFile>> {
    if options.durability != Durability::PowerLoss {
        return Ok(None);
    }
    // Another user may have created it, and a lock needs no right to write.
    let file = (dir.open(SYNCING_LOCK, Access::Read))
        .or_else(|_| dir.open(SYNCING_LOCK, Access::Create))?;
    let locked = wait_for_lock(&file, Lock::Exclusive, PATIENCE_WITH_READERS)?;
    if !locked {
        log::warn!("a reader holds {SYNCING_LOCK}, so readers may see commits before their sync");
    }
    Ok(locked.then_some(file))
}

fn recover_page_file(dir: &Dir) -> Result<Arc<PageFile>> {
    match dir.remove(UNFINISHED_PAGE_FILE) {
        Err(error) if !error.is_not_found() => return Err(error.into()),
        _ => {}
    }
    let file = open_page_file(dir, Access::Write)?;
    PageFile::check_bookkeeping(&file)?;
    let recovery_lock = dir.open(RECOVERY_LOCK, Access::Create)?;
    if wait_for_lock(&recovery_lock, Lock::Exclusive, PATIENCE_WITH_READERS)? {
        return PageFile::writable(&file);
    }

    // A reader has opened the crashed file behind redb's back, so that nothing protects its
    // pages. It keeps that file, and this writer goes on in a copy.
    let (copy, size) = (dir.open_empty(UNFINISHED_PAGE_FILE)?, file.size()?);
    let mut buffer = vec![0; 1 << 20];
    for at in (0..size).step_by(buffer.len()) {
        let part = &mut buffer[..(size - at).min(1 << 20) as usize];
        file.read_at(at, part)?;
        copy.write_at(at, part)?;
    }
    copy.sync()?;
    let pages = PageFile::writable(&copy)?;
    dir.rename(UNFINISHED_PAGE_FILE, PAGE_FILE)?;
    Ok(pages)
}
