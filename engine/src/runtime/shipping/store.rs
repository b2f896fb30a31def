//! A copy's log and page file, open for writing.
//!
//! The commits that go with a new root are logged first, as a delivery that counts only for a root
//! whose replay begins right there. Writing the root thus takes the copy from one whole state to
//! the next in one step.

use bitshelf_wal::{Contents, Dir, Log, Position};

use super::feed::add_commits;
use crate::Result;
use crate::apply::{Payload, check_log_continues};
use crate::base::error::check_limit;
use crate::blobs::{BlobWriter, Pace, PageFile, PageWriter, RESERVE_FILE, UNFINISHED_PAGE_FILE};
use crate::catalog::{Cache, Checkpoint, Rewrite, Root};
use crate::runtime::directory;

/// Below the longest record that a log takes, and far above the longest log between checkpoints.
const MOST_DELIVERED_BYTES: u64 = 512 << 20;
/// Free space that is never worth a rewrite.
const TOLERATED_BYTES: u64 = 8 << 20;

pub struct Store {
    dir: Dir,
    log: Log,
    pub pages: PageWriter,
    pub root: Root,
}

impl Store {
    /// Recovers the files. The caller is the only writer.
    pub fn open(dir: &Dir) -> Result<Self> {
        dir.remove(UNFINISHED_PAGE_FILE)?;
        dir.remove(RESERVE_FILE)?;
        let pages = PageWriter::open(&PageFile::current(dir, None)?, true)?;
        let checkpoint = read(&pages)?;
        let root = checkpoint.root.clone();
        let contents = Contents::read(dir, root.database_id, root.log_position);
        check_log_continues(&checkpoint, &contents)?;
        directory::upgrade(dir, true)?;
        let store = Self {
            dir: dir.clone(),
            log: Log::resume(dir, root.database_id, &contents)?,
            pages,
            root,
        };
        // Windows refuses this while a reader lingers.
        store.pages.file().remove_predecessors().ok();
        // The last writer may have died before it could.
        store.announce_root().map(|()| store)
    }

    pub fn checkpoint(&self) -> Result<Checkpoint> {
        read(&self.pages)
    }

    /// Durably adds a list of commits to the present state.
    pub fn append(&self, commits: &[u8]) -> Result<()> {
        self.deliver(self.root.log_position, commits)
    }

    /// Replaces the state with `root` and a list of commits. `change_blobs` leaves exactly the blobs
    /// that the root reaches.
    pub fn switch(
        &mut self,
        root: Root,
        commits: &[u8],
        change_blobs: impl FnOnce(&mut BlobWriter<'_>) -> Result<()>,
    ) -> Result<()> {
        // With this record in between, the two roots cannot begin their replay at one place.
        let start = self.log.append(&Payload::checkpoint(self.root.serial))?;
        let root = Root {
            database_id: self.root.database_id,
            serial: self.root.serial + 1,
            log_position: start,
            overhead_bytes: self.root.overhead_bytes,
            ..root
        };
        self.pages.write(|writer| {
            change_blobs(writer)?;
            self.deliver(start, commits)?;
            root.write(writer)
        })?;
        self.root = root;
        self.announce_root()?;
        Ok(self.log.release(start)?)
    }

    /// An update frees about as much as it writes, for the next to reuse. So up to half of the
    /// file is in turnover.
    pub fn is_wasteful(&self) -> bool {
        let needed = 2 * self.root.live_bytes + self.root.overhead_bytes + TOLERATED_BYTES;
        self.pages.file().disk_bytes() > needed
    }

    /// Moves the state to a fresh log and a fresh page file, which leaves nothing else in any file.
    pub fn rewrite(&mut self) -> Result<()> {
        let (id, start) = (self.root.database_id, self.root.log_position);
        let (log, mut commits) = (Contents::read(&self.dir, id, start), Vec::new());
        check_log_continues(&self.checkpoint()?, &log)?;
        add_commits(log.records, start, &mut commits);
        self.log.restart_small()?;
        self.switch(self.root.clone(), &commits, |_| Ok(()))?;
        self.log.remove_unneeded()?;

        let source = std::sync::Arc::new(self.checkpoint()?);
        let mut copy = Rewrite::start(source.clone())?;
        while !copy.is_ready() {
            copy.step(Pace::Plain)?;
        }
        let (checkpoint, pages) = copy.finish(&source, false)?;
        pages.file().install()?;
        (self.root, self.pages) = (checkpoint.root, pages);
        self.announce_root()?;
        drop(source);
        self.pages.file().remove_predecessors()?;
        Ok(self.dir.sync()?)
    }

    pub fn close(self) -> Result<()> {
        self.log.sync(self.log.end())?;
        self.log.remove_spares()?;
        self.pages.close()
    }

    fn deliver(&self, log_start: Position, commits: &[u8]) -> Result<()> {
        let what = "the size in bytes of the commits since a checkpoint";
        check_limit(what, commits.len(), MOST_DELIVERED_BYTES)?;
        let end = self.log.append(&Payload::delivery(log_start, commits))?;
        Ok(self.log.sync(end)?)
    }

    /// Tells readers of the root.
    fn announce_root(&self) -> Result<()> {
        let end = self.log.append(&Payload::checkpoint(self.root.serial))?;
        Ok(self.log.write(end)?)
    }
}

/// Nothing is read twice, so it has no cache to speak of.
fn read(pages: &PageWriter) -> Result<Checkpoint> {
    Checkpoint::read(pages.file().read()?, Cache::new(0))
}
