//! The options of opening a database.

use std::path::{Path, PathBuf};
use std::time::Duration;

use bitshelf::{Db, Durability, Options};
#[cfg(feature = "analytics")]
use bitshelf_analytics::{Setup, options::Dialect};
use bytesize::ByteSize;

use crate::{Error, Keywords, Result};

/// The path that stands for a new database without files, as in SQLite.
const IN_MEMORY: &str = ":memory:";

/// A database and how to open it.
pub struct Opening {
    /// Its directory, which stays the same when the process changes its own.
    pub path: PathBuf,
    options: Options,
    is_read_only: bool,
    #[cfg(feature = "analytics")]
    setup: Setup,
}

impl Opening {
    /// Takes `read_only`, `create`, `cache`, `durability`, `threads`, `timeout`, `exclusive`, `tz`
    /// and `ids`.
    pub fn new(path: &Path, keywords: &mut Keywords) -> Result<Opening> {
        let is_read_only = keywords.flag("read_only")?;
        let mut options = Options::new()
            .read_only(is_read_only)
            .create(keywords.yes_or_no("create")?.unwrap_or(true))
            .exclusive(keywords.flag("exclusive")?)
            .threads(keywords.one("threads")?.unwrap_or(0));
        if let Some(size) = keywords.one::<ByteSize>("cache")? {
            options = options.cache_size(size.as_u64());
        }
        let levels = [
            ("power_loss", Durability::PowerLoss),
            ("process_crash", Durability::ProcessCrash),
            ("close", Durability::Close),
        ];
        if let Some(level) = keywords.choice("durability", &levels)? {
            options = options.durability(level);
        }
        let seconds = |text: &str| {
            let time = text.parse().ok().map(Duration::try_from_secs_f32);
            time.and_then(Result::ok).ok_or("it is a number of seconds")
        };
        if let Some(timeout) = keywords.one_with("timeout", seconds)? {
            options = options.lock_timeout(timeout);
        }
        let absolute = match path == Path::new(IN_MEMORY) {
            true => Ok(path.to_owned()),
            false => std::path::absolute(path),
        };
        Ok(Opening {
            path: absolute.map_err(|error| Error::Invalid(format!("{path:?}: {error}")))?,
            #[cfg(feature = "analytics")]
            setup: keywords.options(&Setup::OPTIONS, Dialect::Json)?,
            options,
            is_read_only,
        })
    }

    /// Opens it. A zone or an id mode that was given is fixed in a new database, and checked in an
    /// old one.
    pub fn open(&self) -> Result<Db> {
        let db = match self.is_in_memory() {
            true => self.options.open_in_memory()?,
            false => self.options.open(&self.path)?,
        };
        #[cfg(feature = "analytics")]
        if self.setup.zone.is_some() || self.setup.ids.is_some() {
            match self.is_read_only {
                true => self.setup.check(&*db.snapshot()?)?,
                false => db.transaction(|tx| self.setup.apply(tx))?,
            }
        }
        Ok(db)
    }

    /// Whether each opening gives a new database that has no files.
    pub fn is_in_memory(&self) -> bool {
        self.path == Path::new(IN_MEMORY)
    }

    /// Copies what is sound to the new directory `to`.
    pub fn salvage(&self, to: &Path) -> Result<bitshelf::Salvage> {
        Ok(self.options.salvage(&self.path, to)?)
    }
}

/// Closes a database. If a user was forgotten, it first removes their bytes from the files, since a
/// program that ends now may not run again for a long time.
pub fn close(db: Db) -> Result<()> {
    let purged = match db.owes_purge() {
        Ok(true) if !db.is_in_memory() => db.purge(),
        _ => Ok(()),
    };
    db.close()?;
    match purged {
        // The process that writes has the purge to do.
        Err(bitshelf::Error::ReadOnly | bitshelf::Error::Busy { .. }) => Ok(()),
        purged => Ok(purged?),
    }
}
