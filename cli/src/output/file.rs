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
        // Only root can give a file away. For anyone else this fails, and the file stays theirs.
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, fchown};
            let _ = fchown(file.as_file(), Some(existing.uid()), Some(existing.gid()));
        }
        file.as_file().set_permissions(existing.permissions())?;
    }
    let value = write(&mut file)?;
    file.as_file().sync_all()?;
    file.persist(&path)?;
    // The new name is durable only once its folder is. Some systems cannot open a folder.
    if let Ok(directory) = File::open(directory) {
        let _ = directory.sync_all();
    }
    Ok(value)
}
