//! A few numbers that processes share through a file.

use std::sync::atomic::{AtomicU64, Ordering::Acquire};

use memmap2::{MmapOptions, MmapRaw};

use super::DirFile;
use crate::Result;

const WORD_BYTES: usize = size_of::<u64>();
/// Elsewhere a mapping of a file need not show what has been written to it.
const MAPPINGS_ARE_COHERENT: bool = cfg!(any(
    target_os = "linux",
    target_os = "android",
    target_os = "freebsd",
    target_vendor = "apple",
    windows
));

/// `N` numbers that every process with the file open can read and set. They are never synced, so
/// they mean nothing after a restart of the machine.
///
/// Reading one from a mapped file costs a load from memory. Setting one is an ordinary write, so a
/// full disk is an error and not a signal.
#[derive(Debug)]
pub struct Board<const N: usize> {
    file: DirFile,
    mapping: Option<MmapRaw>,
}

impl<const N: usize> Board<N> {
    /// Keeps the numbers in `file`. Those that it does not hold yet start at zero.
    ///
    /// With `may_map`, a read raises `SIGBUS` if something has emptied the file. Without, it takes a
    /// system call, and fails.
    pub fn new(file: DirFile, may_map: bool) -> Result<Self> {
        let (size, wanted) = (file.size()?, N * WORD_BYTES);
        if size < wanted as u64 {
            file.write_at(size, &vec![0; wanted - size as usize])?;
        }
        // A mapping keeps its file open in a forked child, so nothing locks this file.
        let handle = file
            .raw()
            .os_handle()
            .filter(|_| may_map && MAPPINGS_ARE_COHERENT);
        let mapping =
            handle.and_then(|it| MmapOptions::new().len(wanted).map_raw_read_only(it).ok());
        Ok(Self { file, mapping })
    }

    /// Whether `other` is this board's file, and is whole. Where files have no identity, it is if it
    /// holds the same numbers.
    pub fn is_kept_in(&self, other: &DirFile) -> Result<bool> {
        if other.size()? < (N * WORD_BYTES) as u64 {
            return Ok(false);
        }
        if let Some(identity) = self.file.raw().identity() {
            return Ok(other.raw().identity() == Some(identity));
        }
        let read = |file: &DirFile| {
            let mut words = [[0; WORD_BYTES]; N];
            file.read_at(0, words.as_flattened_mut()).map(|()| words)
        };
        loop {
            let (before, found) = (read(&self.file)?, read(other)?);
            // Another process may have set a number between the two reads.
            if found == before || read(&self.file)? == before {
                return Ok(found == before);
            }
        }
    }

    /// The number at `index`.
    #[inline]
    #[allow(unsafe_code)]
    pub fn get(&self, index: usize) -> Result<u64> {
        assert!(index < N);
        let Some(mapping) = &self.mapping else {
            let mut bytes = [0; WORD_BYTES];
            self.file.read_at((index * WORD_BYTES) as u64, &mut bytes)?;
            return Ok(u64::from_ne_bytes(bytes));
        };
        // SAFETY: The mapping starts on a page and holds `N` words. They are only ever loaded, and
        // atomically, so other processes may change them meanwhile.
        let word = unsafe { &*mapping.as_ptr().cast::<AtomicU64>().add(index) };
        // Only a relaxed load is allowed on memory that is mapped read-only.
        let number = word.load(std::sync::atomic::Ordering::Relaxed);
        std::sync::atomic::fence(Acquire);
        Ok(number)
    }

    /// Sets the numbers from `index` on.
    pub fn set<const M: usize>(&self, index: usize, numbers: [u64; M]) -> Result<()> {
        assert!(index + M <= N);
        let bytes = numbers.map(u64::to_ne_bytes);
        self.file
            .write_at((index * WORD_BYTES) as u64, bytes.as_flattened())
    }
}
