//! Locks that applications take on a database for purposes of their own.

use bitshelf_wal::Lock;

use crate::runtime::LockFile;
use crate::{Db, Error, Result};

/// The sole right to some role in a database, until it is dropped or its process ends. See
/// [`Db::claim`].
#[must_use = "dropping it gives the role up"]
pub struct Claim {
    _lock: LockFile,
}

impl Db {
    /// Takes a role that one handle at a time can have, such as being the database's server, or
    /// fails with [`Error::Locked`]. The name is of up to 32 lower-case letters.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// let claim = db.claim("importer")?;
    /// assert!(db.claim("importer").is_err());
    /// drop(claim);
    /// assert!(db.claim("importer").is_ok());
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn claim(&self, role: &str) -> Result<Claim> {
        if !(1..=32).contains(&role.len()) || !role.bytes().all(|byte| byte.is_ascii_lowercase()) {
            return Err(Error::invalid(
                "a role's name is of 1 to 32 lower-case letters",
            ));
        }
        let dir = &self.writer()?.dir;
        let mut lock = LockFile::new(dir, format!("role-{role}.lock"));
        if !lock.try_lock(Lock::Exclusive)? {
            return Err(Error::Locked {
                path: dir.path().to_owned(),
            });
        }
        Ok(Claim { _lock: lock })
    }
}
