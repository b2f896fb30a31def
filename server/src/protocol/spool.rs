//! A nameless file for the replies that do not fit in memory. All clients share it, so that it
//! takes one descriptor however many they are.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

pub const BLOCK_BYTES: usize = 32 * 1024;

pub struct Spool {
    folder: PathBuf,
    /// Open only while it holds something, so that neither its space nor users' data lingers.
    file: Mutex<Option<Blocks>>,
}

struct Blocks {
    file: File,
    count: u64,
    free: Vec<u64>,
}

/// Up to [`BLOCK_BYTES`] of the file, given back when dropped.
pub struct Block {
    spool: Arc<Spool>,
    number: u64,
}

impl Spool {
    pub fn new(folder: PathBuf) -> Arc<Self> {
        let file = Mutex::default();
        Arc::new(Self { folder, file })
    }

    pub fn store(self: &Arc<Self>, bytes: &[u8]) -> io::Result<Block> {
        let block = Block {
            number: self.allot()?,
            spool: Arc::clone(self),
        };
        block.at(0, |file| file.write_all(bytes)).map(|()| block)
    }

    fn allot(&self) -> io::Result<u64> {
        let mut open = self.file.lock();
        let blocks = match &mut *open {
            Some(blocks) => blocks,
            closed => closed.insert(Blocks {
                file: tempfile::tempfile_in(&self.folder)?,
                count: 0,
                free: Vec::new(),
            }),
        };
        Ok(blocks.free.pop().unwrap_or_else(|| {
            blocks.count += 1;
            blocks.count - 1
        }))
    }
}

impl Block {
    pub fn read(&self, start: u64, out: &mut [u8]) -> io::Result<()> {
        self.at(start, |file| file.read_exact(out))
    }

    fn at(&self, start: u64, transfer: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
        let mut open = self.spool.file.lock();
        let file = &mut open.as_mut().expect("a block keeps the file open").file;
        file.seek(SeekFrom::Start(self.number * BLOCK_BYTES as u64 + start))?;
        transfer(file)
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        self.spool.file.lock().take_if(|blocks| {
            blocks.free.push(self.number);
            blocks.free.len() as u64 == blocks.count
        });
    }
}
