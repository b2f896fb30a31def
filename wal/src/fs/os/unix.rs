//! What Linux, Android, macOS and the BSDs do their own way.

use std::fs::{File, Metadata, OpenOptions, Permissions};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::Path;

use crate::Lock;

pub fn open_dir(dir: &Path) -> io::Result<File> {
    File::open(dir)
}

pub fn read_at(file: &File, offset: u64, out: &mut [u8]) -> io::Result<()> {
    file.read_exact_at(out, offset)
}

pub fn write_at(file: &File, offset: u64, bytes: &[u8]) -> io::Result<()> {
    file.write_all_at(bytes, offset)
}

pub fn resize(file: &File, size: u64) -> io::Result<()> {
    file.set_len(size)
}

pub fn allocated(metadata: &Metadata) -> Option<u64> {
    Some(metadata.blocks() * 512)
}

pub fn identity(metadata: &Metadata) -> Option<u128> {
    Some(u128::from(metadata.dev()) << 64 | u128::from(metadata.ino()))
}

/// Takes the room without writing to it.
#[cfg(any(target_os = "linux", target_os = "android"))]
#[allow(unsafe_code)]
pub fn allocate(file: &File, size: u64) -> io::Result<()> {
    let size = size.try_into().map_err(|_| ErrorKind::FileTooLarge)?;
    // SAFETY: The call takes only numbers and a descriptor, which `file` keeps open.
    match outcome(unsafe { libc::fallocate(file.as_raw_fd(), 0, 0, size) }) {
        // On tmpfs a signal undoes the whole call, so a frequent one could keep it from ever ending.
        Err(error) if matches!(error.raw_os_error(), Some(libc::EOPNOTSUPP | libc::EINTR)) => {
            Err(ErrorKind::Unsupported.into())
        }
        other => other,
    }
}

#[cfg(not(any(target_os = "linux", target_os = "android")))]
pub fn allocate(_: &File, _: u64) -> io::Result<()> {
    Err(ErrorKind::Unsupported.into())
}

#[cfg(any(target_os = "linux", target_os = "android", target_vendor = "apple"))]
#[allow(unsafe_code)]
pub fn punch_hole(file: &File, bytes: std::ops::Range<u64>) -> io::Result<()> {
    let offset = |at: u64| libc::off_t::try_from(at).map_err(|_| ErrorKind::Unsupported);
    let (start, len) = (offset(bytes.start)?, offset(bytes.end - bytes.start)?);
    #[cfg(target_vendor = "apple")]
    let status = {
        let hole = libc::fpunchhole_t {
            fp_flags: 0,
            reserved: 0,
            fp_offset: start,
            fp_length: len,
        };
        // SAFETY: The call only reads `hole`, and `file` keeps the descriptor open.
        unsafe { libc::fcntl(file.as_raw_fd(), libc::F_PUNCHHOLE, &raw const hole) }
    };
    #[cfg(not(target_vendor = "apple"))]
    let status = {
        let mode = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
        // SAFETY: The call takes only numbers and a descriptor, which `file` keeps open.
        unsafe { libc::fallocate(file.as_raw_fd(), mode, start, len) }
    };
    outcome(status).map_err(|error| match is_unknown_call(&error) {
        true => ErrorKind::Unsupported.into(),
        false => error,
    })
}

/// Whether the file system lacks the call that has failed.
fn is_unknown_call(error: &io::Error) -> bool {
    [libc::ENOTSUP, libc::ENOTTY, libc::EINVAL]
        .map(Some)
        .contains(&error.raw_os_error())
}

/// Runs the standard library's `sync`. On macOS that asks the drive to empty its cache, which a
/// network share cannot do. A plain `fsync` is all that such a share offers.
#[allow(unsafe_code)]
pub fn sync(file: &File, sync: fn(&File) -> io::Result<()>) -> io::Result<()> {
    match sync(file) {
        Err(error) if cfg!(target_vendor = "apple") && is_unknown_call(&error) => {
            // SAFETY: The call takes only a descriptor, which `file` keeps open.
            outcome(unsafe { libc::fsync(file.as_raw_fd()) })
        }
        other => other,
    }
}

pub fn try_lock(file: &File, lock: Lock) -> io::Result<bool> {
    let kind = match lock {
        Lock::Shared => libc::LOCK_SH,
        Lock::Exclusive => libc::LOCK_EX,
    };
    match flock(file, kind | libc::LOCK_NB) {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(false),
        other => other.map(|()| true),
    }
}

pub fn unlock(file: &File) -> io::Result<()> {
    flock(file, libc::LOCK_UN)
}

/// The standard library's file locks are not available on Android.
#[allow(unsafe_code)]
fn flock(file: &File, operation: libc::c_int) -> io::Result<()> {
    // SAFETY: The call takes only flags and a descriptor, which `file` keeps open.
    outcome(unsafe { libc::flock(file.as_raw_fd(), operation) })
}

fn outcome(status: libc::c_int) -> io::Result<()> {
    if status == 0 {
        return Ok(());
    }
    Err(io::Error::last_os_error())
}

/// Makes sure that a new file is at no moment open to more users than `model` is.
pub fn restrict(options: &mut OpenOptions, model: &Metadata) {
    options.mode(model.mode() & 0o600);
}

/// Gives `file` the owner, group and mode of `model`, as far as this user and file system may.
pub fn imitate(file: &File, model: &Metadata) -> io::Result<()> {
    let mut mode = model.mode() & 0o7777;
    let own = file.metadata()?;
    // Only root can give a file away, but its owner can give it to one of their groups.
    if (own.uid(), own.gid()) != (model.uid(), model.gid())
        && fchown(file, Some(model.uid()), Some(model.gid())).is_err()
        && fchown(file, None, Some(model.gid())).is_err()
    {
        // The file stays in another group, whose members get no more than everyone does.
        mode &= !0o070 | (mode & 0o007) << 3;
    }
    match file.set_permissions(Permissions::from_mode(mode)) {
        // FAT and some network shares have no modes.
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::PermissionDenied | ErrorKind::Unsupported
            ) =>
        {
            Ok(())
        }
        other => other,
    }
}
