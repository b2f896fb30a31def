//! What Windows does its own way.

use std::fs::{File, Metadata, OpenOptions, TryLockError};
use std::io;
use std::os::windows::fs::{FileExt, OpenOptionsExt};
use std::os::windows::io::AsRawHandle;
use std::path::Path;
use std::ptr::{null, null_mut};

use windows_sys::Win32::System::IO::DeviceIoControl;
use windows_sys::Win32::System::Ioctl::FSCTL_SET_SPARSE;

use crate::Lock;

/// Without this flag Windows does not open a directory.
const FILE_FLAG_BACKUP_SEMANTICS: u32 = 0x0200_0000;

pub fn open_dir(dir: &Path) -> io::Result<File> {
    File::options()
        .write(true)
        .custom_flags(FILE_FLAG_BACKUP_SEMANTICS)
        .open(dir)
}

pub fn read_at(file: &File, offset: u64, out: &mut [u8]) -> io::Result<()> {
    let mut done = 0;
    while done < out.len() {
        match file.seek_read(&mut out[done..], offset + done as u64)? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            read => done += read,
        }
    }
    Ok(())
}

pub fn write_at(file: &File, offset: u64, bytes: &[u8]) -> io::Result<()> {
    let mut done = 0;
    while done < bytes.len() {
        match file.seek_write(&bytes[done..], offset + done as u64)? {
            0 => return Err(io::ErrorKind::WriteZero.into()),
            written => done += written,
        }
    }
    Ok(())
}

pub fn allocated(_: &Metadata) -> Option<u64> {
    None
}

pub fn identity(_: &Metadata) -> Option<u128> {
    None
}

/// A file that grows is marked as sparse, or its new length would take room at once. FAT refuses
/// the mark, and the file grows without it.
#[allow(unsafe_code)]
pub fn resize(file: &File, size: u64) -> io::Result<()> {
    if size > file.metadata()?.len() {
        let (handle, code, mut returned) = (file.as_raw_handle(), FSCTL_SET_SPARSE, 0);
        // SAFETY: `file` keeps the handle open. The call has no buffers, and writes only `returned`.
        unsafe {
            DeviceIoControl(
                handle,
                code,
                null(),
                0,
                null_mut(),
                0,
                &raw mut returned,
                null_mut(),
            )
        };
    }
    file.set_len(size)
}

/// A file that is not marked as sparse has no holes.
pub fn allocate(file: &File, size: u64) -> io::Result<()> {
    file.set_len(size)
}

pub fn sync(file: &File, sync: fn(&File) -> io::Result<()>) -> io::Result<()> {
    sync(file)
}

pub fn try_lock(file: &File, lock: Lock) -> io::Result<bool> {
    let outcome = match lock {
        Lock::Shared => file.try_lock_shared(),
        Lock::Exclusive => file.try_lock(),
    };
    match outcome {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

pub fn unlock(file: &File) -> io::Result<()> {
    file.unlock()
}

/// A new file takes its access list from its directory, so there is nothing to copy.
pub fn restrict(_: &mut OpenOptions, _: &Metadata) {}

pub fn imitate(_: &File, _: &Metadata) -> io::Result<()> {
    Ok(())
}
