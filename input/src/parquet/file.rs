//! A file that several threads read at once. Clones of a `File` would share one position.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use parquet::errors::{ParquetError, Result};
use parquet::file::reader::{ChunkReader, Length};

/// More than most page headers take.
const HEADER_BYTES: usize = 1024;

#[derive(Clone)]
pub struct SharedFile {
    file: Arc<Mutex<File>>,
    length: u64,
    position: u64,
}

impl SharedFile {
    pub fn new(file: File) -> io::Result<SharedFile> {
        Ok(SharedFile {
            length: file.metadata()?.len(),
            file: Arc::new(Mutex::new(file)),
            position: 0,
        })
    }
}

impl Read for SharedFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut file = self.file.lock();
        file.seek(SeekFrom::Start(self.position))?;
        file.read(buffer)
            .inspect(|&read| self.position += read as u64)
    }
}

impl Length for SharedFile {
    fn len(&self) -> u64 {
        self.length
    }
}

impl ChunkReader for SharedFile {
    type T = BufReader<SharedFile>;

    fn get_read(&self, position: u64) -> Result<Self::T> {
        let file = SharedFile {
            position,
            ..self.clone()
        };
        Ok(BufReader::with_capacity(HEADER_BYTES, file))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        let mut bytes = Vec::with_capacity(length.min(self.length.saturating_sub(start) as usize));
        let mut file = self.file.lock();
        file.seek(SeekFrom::Start(start))?;
        match (&*file).take(length as u64).read_to_end(&mut bytes)? == length {
            true => Ok(bytes.into()),
            false => Err(ParquetError::EOF("a page is cut off".into())),
        }
    }
}
