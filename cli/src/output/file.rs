//! Results that go to a file.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};

/// Writes beside `path` and renames, so that a failure leaves an earlier file as it was.
pub fn replace_file<T>(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<T>) -> Result<T> {
    let existing = fs::metadata(path).ok();
    if existing.as_ref().is_some_and(|found| !found.is_file()) {
        // A device or a named pipe must be written to, not replaced.
        return write(&mut File::options().write(true).open(path)?);
    }
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let directory = path.parent().context("it is not a file")?;
    let mut file = tempfile::Builder::new().make_in(directory, |name| File::create_new(name))?;
    if let Some(existing) = existing {
        file.as_file().set_permissions(existing.permissions())?;
    }
    let value = write(&mut file)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(value)
}
