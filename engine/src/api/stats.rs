//! Figures about a whole database.

use bitshelf_wal::Access;

use crate::runtime::directory;
use crate::{Db, Error, Phase, Result};

/// Sizes, cache figures and the state of background work. See [`Db::stats`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Stats {
    /// The version of the files' format.
    pub format_version: u32,
    /// The disk that the page file takes.
    pub page_file_bytes: u64,
    /// How much of that is in use.
    pub live_bytes: u64,
    /// The disk that the log's segments take.
    pub log_bytes: u64,
    /// The memory allowed for cached and unwritten pages together.
    pub cache_budget: u64,
    /// The memory that cached pages take.
    pub cache_bytes: u64,
    /// The memory that changes waiting for a checkpoint take.
    pub unwritten_bytes: u64,
    /// Lookups of a chunk or a catalog section that the cache answered, since opening.
    pub cache_hits: u64,
    /// Those that it did not.
    pub cache_misses: u64,
    /// Checkpoints in the database's whole life.
    pub checkpoints: u64,
    /// The expired keys that this handle's upkeep has dropped. A key is hidden before that.
    pub expired_keys: u64,
    /// What upkeep is doing in this process.
    pub upkeep: Option<Phase>,
    /// Why writes are refused, or else why upkeep failed when it last ran.
    pub last_error: Option<Error>,
}

impl Db {
    /// The database's figures. [`View::size`](crate::View::size) has those of one key.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// # for (day, users) in [("mon", &[1, 2, 3][..]), ("tue", &[2, 3, 4]), ("wed", &[3, 9])] { db.set_many(day, users)?; }
    /// let stats = db.stats()?;
    /// assert!(stats.cache_bytes + stats.unwritten_bytes <= stats.cache_budget);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn stats(&self) -> Result<Stats> {
        let (state, dir) = (self.view()?.state, &self.handle.dir);
        let checkpoint = &state.settled.checkpoint;
        let segments = dir
            .list()?
            .into_iter()
            .filter(|name| bitshelf_wal::is_log_file(name));
        // One that a writer has just removed takes no room.
        let sizes = segments.filter_map(|name| dir.open(&name, Access::Read).ok()?.size().ok());
        let writer = self.writer().ok();
        let status = writer
            .map(|writer| writer.background.status())
            .unwrap_or_default();
        let refusal = writer.and_then(|writer| writer.check_writable().err());
        Ok(Stats {
            format_version: directory::read_format(dir)?,
            page_file_bytes: checkpoint.blobs.file().disk_bytes(),
            live_bytes: checkpoint.root.live_bytes,
            log_bytes: sizes.sum(),
            cache_budget: checkpoint.cache.budget(),
            cache_bytes: checkpoint.cache.bytes(),
            unwritten_bytes: state.unwritten_bytes(),
            cache_hits: checkpoint.cache.hits(),
            cache_misses: checkpoint.cache.misses(),
            checkpoints: checkpoint.root.serial,
            expired_keys: status.expired_keys,
            upkeep: status.phase,
            last_error: refusal.or(status.last_error),
        })
    }
}
