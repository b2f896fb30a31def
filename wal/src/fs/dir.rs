//! A directory and its files, with errors that name the path.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Access, File, FileSystem, Lock};
use crate::{Error, Result};

fn at<T>(path: &Path, outcome: io::Result<T>) -> Result<T> {
    outcome.map_err(|cause| Error::Io {
        path: path.to_owned(),
        cause: Arc::new(cause),
    })
}

/// One directory of a [`FileSystem`].
#[derive(Clone, Debug)]
pub struct Dir {
    fs: Arc<dyn FileSystem>,
    /// The path as it was given, for messages.
    path: PathBuf,
    /// The same place, wherever the working directory moves to.
    place: PathBuf,
    model: Option<DirFile>,
}

impl Dir {
    /// Names a directory without touching it. A relative path starts at today's working directory.
    pub fn new(fs: Arc<dyn FileSystem>, path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        // If the working directory is gone, the first use of the path says so.
        let place = fs.absolute(&path).unwrap_or_else(|_| path.clone());
        Self {
            fs,
            path,
            place,
            model: None,
        }
    }

    /// The same directory, in which new files get the owner and permissions of `model`.
    pub fn creating_like(&self, model: &DirFile) -> Self {
        Self {
            model: Some(model.clone()),
            ..self.clone()
        }
    }

    /// The path that names the directory in messages.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Creates the directory and any missing parents, durably.
    pub fn create(&self) -> Result<()> {
        let parent = match self.place.parent() {
            None => return Ok(()),
            Some(parent) if parent.as_os_str().is_empty() => Path::new("."),
            Some(parent) => parent,
        };
        let parent = Self::new(self.fs.clone(), parent);
        let mut outcome = self.fs.create_dir(&self.place);
        if matches!(&outcome, Err(error) if error.kind() == io::ErrorKind::NotFound)
            && parent.place != self.place
        {
            parent.create()?;
            outcome = self.fs.create_dir(&self.place);
        }
        if !matches!(&outcome, Err(error) if error.kind() == io::ErrorKind::AlreadyExists) {
            at(&self.path, outcome)?;
        }
        match self.fs.sync_dir(&parent.place) {
            // A parent that may not be listed cannot be synced. On a journaling file system,
            // syncing the new directory also makes its name durable.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => self.sync()?,
            other => at(&parent.path, other)?,
        }
        // Whoever made the directories above may not have synced them. Some will not be ours to open.
        for ancestor in parent.place.ancestors().skip(1) {
            self.fs.sync_dir(&Path::new(".").join(ancestor)).ok();
        }
        Ok(())
    }

    /// Gives the directory the owner and permissions of `model`, if both are on one [`FileSystem`].
    pub fn make_like(&self, model: &Self) -> Result<()> {
        if !Arc::ptr_eq(&self.fs, &model.fs) {
            return Ok(());
        }
        at(&self.path, self.fs.make_dir_like(&self.place, &model.place))
    }

    /// The names in the directory, sorted.
    pub fn list(&self) -> Result<Vec<String>> {
        let mut names = at(&self.path, self.fs.list(&self.place))?;
        names.sort_unstable();
        Ok(names)
    }

    /// Opens the file `name`.
    pub fn open(&self, name: &str, access: Access) -> Result<DirFile> {
        let (path, place) = (self.path.join(name), self.place.join(name));
        let file = match (&self.model, access) {
            (Some(model), Access::Create) => self.fs.create_like(&place, model.raw()),
            _ => self.fs.open(&place, access),
        };
        let file = at(&path, file)?.into();
        Ok(DirFile { file, path })
    }

    /// Opens the file `name` for writing, empty whether or not it existed.
    pub fn open_empty(&self, name: &str) -> Result<DirFile> {
        let file = self.open(name, Access::Create)?;
        file.resize(0)?;
        Ok(file)
    }

    /// Renames a file, replacing `to`, and makes that durable.
    pub fn rename(&self, from: &str, to: &str) -> Result<()> {
        let renamed = self.fs.rename(&self.place.join(from), &self.place.join(to));
        at(&self.path.join(from), renamed)?;
        self.sync()
    }

    /// Removes a file, if it is there. After a crash it may be back.
    pub fn remove(&self, name: &str) -> Result<()> {
        match self.fs.remove(&self.place.join(name)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            other => at(&self.path.join(name), other),
        }
    }

    /// Makes the directory's entries durable.
    pub fn sync(&self) -> Result<()> {
        at(&self.path, self.fs.sync_dir(&self.place))
    }
}

/// An open [`File`] that knows its path. Clones share the handle.
#[derive(Clone, Debug)]
pub struct DirFile {
    file: Arc<dyn File>,
    path: PathBuf,
}

impl DirFile {
    /// The path the file was opened by.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The file itself, for callers that report errors in their own way.
    pub fn raw(&self) -> &dyn File {
        &*self.file
    }

    /// See [`File::size`].
    pub fn size(&self) -> Result<u64> {
        at(&self.path, self.file.size())
    }

    /// See [`File::read_at`].
    pub fn read_at(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        at(&self.path, self.file.read_at(offset, out))
    }

    /// See [`File::write_at`].
    pub fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        at(&self.path, self.file.write_at(offset, bytes))
    }

    /// See [`File::resize`].
    pub fn resize(&self, size: u64) -> Result<()> {
        at(&self.path, self.file.resize(size))
    }

    /// See [`File::allocate`].
    pub fn allocate(&self, size: u64) -> Result<()> {
        at(&self.path, self.file.allocate(size))
    }

    pub(crate) fn write_zeros(&self, bytes: std::ops::Range<u32>) -> Result<()> {
        let bytes = bytes.start.into()..bytes.end.into();
        at(&self.path, super::write_zeros(self.raw(), bytes))
    }

    /// See [`File::sync`].
    pub fn sync(&self) -> Result<()> {
        at(&self.path, self.file.sync())
    }

    /// See [`File::try_lock`].
    pub fn try_lock(&self, lock: Lock) -> Result<bool> {
        at(&self.path, self.file.try_lock(lock))
    }
}
