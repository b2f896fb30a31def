//! Which processes have the database open.
//!
//! Every writer holds one lock file, shared. Whoever can have it exclusively is alone, which the
//! first to open and the last to close make use of. An exclusive writer keeps it that way.

use std::time::Duration;

use bitshelf_wal::{Access, Dir, Lock};

use super::directory::{self, WRITER_LOCK};
use super::{LockFile, Patience};
use crate::blobs::has_range_locks;
use crate::{Error, Options, Result};

pub struct Presence {
    dir: Dir,
    lock: LockFile,
    timeout: Duration,
    is_alone: bool,
    /// Whether it stays alone until it closes.
    pub is_exclusive: bool,
}

impl Presence {
    /// Joins the database's writers, and creates it if there is none.
    pub fn of_writer(dir: &Dir, options: &Options) -> Result<Self> {
        let exists = match options.create {
            true => directory::inspect(dir)?.is_some(),
            false => directory::require(dir).map(|_| true)?,
        };
        let presence = if exists {
            Self::enter(&directory::with_permissions(dir)?, options)?
        } else {
            dir.create()?;
            Self::enter(dir, options)?
        };
        // Another process may have created it while this one waited.
        if presence.is_alone && directory::inspect(dir)?.is_none() {
            directory::create(dir, options)?;
        }
        Ok(presence)
    }

    /// Creates a database to hold a copy of the one in `source`, with the same owner and permissions.
    pub fn of_copy(dir: &Dir, source: &Dir, options: &Options) -> Result<Self> {
        directory::require_vacant(dir)?;
        dir.create()?;
        dir.make_like(source)?;
        let presence = Self::alone(dir, options)?;
        directory::create_for_copy(dir, options).map(|()| presence)
    }

    /// Keeps every other writer out, whatever the directory holds.
    pub fn alone(dir: &Dir, options: &Options) -> Result<Self> {
        Self::enter(dir, &options.clone().exclusive(true))
    }

    /// A reader needs none, unless the system has no byte-range locks. Those are what keeps a
    /// writer from reusing the pages that it reads, so it then has to keep writers out.
    pub fn of_reader(dir: &Dir, options: &Options) -> Result<Option<Self>> {
        match dir.open(WRITER_LOCK, Access::Read) {
            Ok(file) if !has_range_locks(&file) => {
                let mut presence = Self::new(dir, options);
                presence.share().map(|()| Some(presence))
            }
            _ => Ok(None),
        }
    }

    fn new(dir: &Dir, options: &Options) -> Self {
        Self {
            dir: dir.clone(),
            lock: LockFile::new(dir, WRITER_LOCK),
            timeout: options.lock_timeout,
            is_alone: false,
            is_exclusive: false,
        }
    }

    fn enter(dir: &Dir, options: &Options) -> Result<Self> {
        let mut presence = Self::new(dir, options);
        presence.is_exclusive = options.exclusive || !has_range_locks(presence.lock.file()?);
        presence.wait_until(|presence| {
            if presence.try_to_be_alone()? {
                return Ok(true);
            }
            // The others may be trying to create the database, and failing.
            Ok(!presence.is_exclusive
                && presence.lock.try_lock(Lock::Shared)?
                && directory::inspect(dir)?.is_some())
        })?;
        Ok(presence)
    }

    pub fn is_alone(&self) -> bool {
        self.is_alone
    }

    /// Says whether no other writer is there, and if so keeps them out. If not, this process no
    /// longer counts as present.
    pub fn try_to_be_alone(&mut self) -> Result<bool> {
        if !self.is_alone {
            self.lock.unlock();
            self.is_alone = self.lock.try_lock(Lock::Exclusive)?;
        }
        Ok(self.is_alone)
    }

    /// Lets others in, unless it is exclusive.
    pub fn share(&mut self) -> Result<()> {
        if self.is_exclusive {
            return Ok(());
        }
        self.lock.unlock();
        self.is_alone = false;
        self.wait_until(|presence| presence.lock.try_lock(Lock::Shared))
    }

    fn wait_until(&mut self, mut attempt: impl FnMut(&mut Self) -> Result<bool>) -> Result<()> {
        if Patience::default()
            .or_timeout(self.timeout)
            .retry(|| attempt(self))?
        {
            return Ok(());
        }
        Err(Error::Locked {
            path: self.dir.path().to_owned(),
        })
    }
}
