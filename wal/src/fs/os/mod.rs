//! The operating system's files.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod platform;

use std::io::{Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::{Access, File, FileSystem, Lock, Unforked};

/// The real file system.
#[derive(Clone, Copy, Debug, Default)]
pub struct OsFileSystem;

impl FileSystem for OsFileSystem {
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn File>> {
        let mut options = fs::OpenOptions::new();
        options
            .read(true)
            .write(access != Access::Read)
            .create(access == Access::Create);
        Ok(Box::new(OsFile::open(&options, path)?))
    }

    fn create_like(&self, path: &Path, model: &dyn File) -> io::Result<Box<dyn File>> {
        let Some(model) = model.os_handle().map(fs::File::metadata).transpose()? else {
            return self.open(path, Access::Create);
        };
        let mut options = fs::OpenOptions::new();
        platform::restrict(options.read(true).write(true).create_new(true), &model);
        match OsFile::open(&options, path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                self.open(path, Access::Write)
            }
            Err(error) => Err(error),
            Ok(file) => {
                platform::imitate(file.0.get()?, &model)?;
                Ok(Box::new(file))
            }
        }
    }

    fn make_dir_like(&self, dir: &Path, model: &Path) -> io::Result<()> {
        platform::imitate(&platform::open_dir(dir)?, &fs::metadata(model)?)
    }

    fn absolute(&self, path: &Path) -> io::Result<PathBuf> {
        std::path::absolute(Path::new(".").join(path))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        fs::read_dir(dir)?
            .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
            .collect()
    }

    fn create_dir(&self, dir: &Path) -> io::Result<()> {
        fs::create_dir(dir)
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        platform::sync(&platform::open_dir(dir)?, fs::File::sync_all)
    }
}

#[derive(Debug)]
struct OsFile(Unforked<fs::File>);

impl OsFile {
    fn open(options: &fs::OpenOptions, path: &Path) -> io::Result<Self> {
        Unforked::open(|| options.open(path), |file| file).map(Self)
    }
}

impl File for OsFile {
    fn size(&self) -> io::Result<u64> {
        // Once its times have been looked at, Linux updates them with each write to a file, and
        // that can double the cost of a sync. Reads and writes here do not use the position.
        self.0.get()?.seek(SeekFrom::End(0))
    }

    fn allocated(&self) -> Option<u64> {
        platform::allocated(&self.0.get().ok()?.metadata().ok()?)
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        platform::read_at(self.0.get()?, offset, out)
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        platform::write_at(self.0.get()?, offset, bytes)
    }

    fn resize(&self, size: u64) -> io::Result<()> {
        platform::resize(self.0.get()?, size)
    }

    fn allocate(&self, size: u64) -> io::Result<()> {
        match platform::allocate(self.0.get()?, size) {
            Err(error) if error.kind() == io::ErrorKind::Unsupported => {
                super::write_zeros(self, self.size()?..size)
            }
            outcome => outcome,
        }
    }

    #[cfg(any(target_os = "linux", target_os = "android", target_vendor = "apple"))]
    fn punch_hole(&self, bytes: std::ops::Range<u64>) -> io::Result<()> {
        platform::punch_hole(self.0.get()?, bytes)
    }

    fn identity(&self) -> Option<u128> {
        platform::identity(&self.0.get().ok()?.metadata().ok()?)
    }

    fn sync(&self) -> io::Result<()> {
        platform::sync(self.0.get()?, fs::File::sync_data)
    }

    fn try_lock(&self, lock: Lock) -> io::Result<bool> {
        platform::try_lock(self.0.get()?, lock)
    }

    fn unlock(&self) -> io::Result<()> {
        platform::unlock(self.0.get()?)
    }

    fn os_handle(&self) -> Option<&fs::File> {
        self.0.get().ok()
    }
}
