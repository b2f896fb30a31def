//! A backend that keeps redb's writes in memory, so that a reader can recover a crashed file
//! without changing it.

use bitshelf_wal::DirFile;
use parking_lot::RwLock;
use redb::{BackendError, StorageBackend};

#[derive(Debug)]
pub struct Overlay {
    file: DirFile,
    changes: RwLock<Changes>,
}

#[derive(Debug)]
struct Changes {
    len: u64,
    /// How much of the real file has never been cut off.
    real_len: u64,
    /// Recovery writes a handful of pages, so a list will do.
    writes: Vec<(u64, Vec<u8>)>,
}

impl Overlay {
    pub fn new(file: &DirFile) -> std::io::Result<Self> {
        let len = file.raw().size()?;
        let changes = Changes {
            len,
            real_len: len,
            writes: Vec::new(),
        };
        Ok(Self {
            file: file.clone(),
            changes: RwLock::new(changes),
        })
    }
}

impl StorageBackend for Overlay {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.changes.read().len)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let changes = self.changes.read();
        let end = offset.saturating_add(out.len() as u64);
        if end > changes.len {
            return Err(std::io::Error::from(std::io::ErrorKind::UnexpectedEof).into());
        }
        let (real, beyond) =
            out.split_at_mut((changes.real_len.clamp(offset, end) - offset) as usize);
        if !real.is_empty() {
            self.file.raw().read_at(offset, real)?;
        }
        beyond.fill(0);
        for (at, bytes) in &changes.writes {
            let (from, to) = (offset.max(*at), end.min(at + bytes.len() as u64));
            if from < to {
                let source = &bytes[(from - at) as usize..(to - at) as usize];
                out[(from - offset) as usize..(to - offset) as usize].copy_from_slice(source);
            }
        }
        Ok(())
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        let mut changes = self.changes.write();
        (changes.len, changes.real_len) = (len, changes.real_len.min(len));
        for (at, bytes) in &mut changes.writes {
            bytes.truncate(len.saturating_sub(*at).try_into().unwrap_or(usize::MAX));
        }
        Ok(())
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        let mut changes = self.changes.write();
        changes.len = changes.len.max(offset + data.len() as u64);
        changes.writes.push((offset, data.to_vec()));
        Ok(())
    }
}
