//! Files that exist only in this process's memory.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};

use super::blocks::Blocks;
use super::{Access, File, FileSystem, Lock};

/// A [`FileSystem`] for one database that nothing else opens. Every directory exists, and every lock
/// is granted.
#[derive(Debug, Default)]
pub struct MemoryFileSystem(Mutex<BTreeMap<PathBuf, MemoryFile>>);

#[derive(Clone, Default)]
struct MemoryFile(Arc<RwLock<Blocks>>);

impl FileSystem for MemoryFileSystem {
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn File>> {
        let mut files = self.0.lock();
        let file = match access {
            Access::Create => files.entry(path.to_owned()).or_default(),
            _ => files.get(path).ok_or(ErrorKind::NotFound)?,
        };
        Ok(Box::new(file.clone()))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut files = self.0.lock();
        let file = files.remove(from).ok_or(ErrorKind::NotFound)?;
        files.insert(to.to_owned(), file);
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.0.lock().remove(path).ok_or(ErrorKind::NotFound)?;
        Ok(())
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        let files = self.0.lock();
        let names = files.keys().filter_map(|path| path.strip_prefix(dir).ok());
        Ok(names.map(|name| name.display().to_string()).collect())
    }

    fn create_dir(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn sync_dir(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }
}

fn in_memory(bytes: u64) -> io::Result<usize> {
    Ok(bytes.try_into().map_err(|_| ErrorKind::FileTooLarge)?)
}

impl File for MemoryFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.0.read().len() as u64)
    }

    fn allocated(&self) -> Option<u64> {
        Some(self.0.read().allocated_bytes())
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        self.0.read().read_exact(offset, out)
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.0.write().write(in_memory(offset)?, bytes);
        Ok(())
    }

    fn resize(&self, size: u64) -> io::Result<()> {
        self.0.write().resize(in_memory(size)?);
        Ok(())
    }

    /// There is no disk that could fill up, so no memory is set aside.
    fn allocate(&self, size: u64) -> io::Result<()> {
        self.resize(size)
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    fn try_lock(&self, _: Lock) -> io::Result<bool> {
        Ok(true)
    }

    fn unlock(&self) -> io::Result<()> {
        Ok(())
    }
}

impl fmt::Debug for MemoryFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "MemoryFile({} bytes)", self.0.read().len())
    }
}
