//! One file of the log. It has its full size from the start, so that a sync has no metadata to
//! write and a cut file shows.
//!
//! | Bytes  | Holds |
//! |--------|-------|
//! | 0..8   | `bshelfLG` |
//! | 8..16  | the log's id |
//! | 16..24 | the segment's number |
//! | 24..28 | the file's size |
//! | 28..32 | CRC-32 of bytes 0..28, also the salt of every frame in the segment |

use std::ops::Range;

use crate::{Access, Dir, DirFile, Error, Result};

pub const HEADER_LEN: u32 = 32;
pub const MIN_SIZE: u32 = 16 << 10;
/// Segments grow to this size as the log gets busy. Only a larger record makes a larger one.
pub const FULL_SIZE: u32 = 4 << 20;
/// The name a new segment has until it is durable.
pub const UNFINISHED: &str = "log.new";

pub fn name_of(number: u64) -> String {
    format!("log.{number:012}")
}

pub fn number_of(name: &str) -> Option<u64> {
    let number = name.strip_prefix("log.")?.parse().ok()?;
    (name == name_of(number)).then_some(number)
}

pub fn damaged(dir: &Dir, number: u64, detail: impl Into<String>) -> Error {
    Error::Damaged {
        path: dir.path().join(name_of(number)),
        detail: detail.into(),
    }
}

#[derive(Clone, Debug)]
pub struct Segment {
    pub file: DirFile,
    pub number: u64,
    pub size: u32,
    pub salt: u32,
}

impl Segment {
    /// Writes a file of zeros for [`recycle`](Self::recycle), and returns its name. A failure leaves
    /// the log as it was.
    pub fn blank_file(dir: &Dir, size: u32) -> Result<String> {
        let written = dir.open_empty(UNFINISHED)?.write_zeros(0..size);
        written.inspect_err(|_| {
            // On a full disk, the room that it took may be what recovery needs.
            dir.remove(UNFINISHED).ok();
        })?;
        Ok(UNFINISHED.to_owned())
    }

    /// Turns the file `old` into a segment. Its old frames fail their checksums under the new salt.
    pub fn recycle(dir: &Dir, id: u64, number: u64, size: u32, old: &str) -> Result<Self> {
        let file = dir.open(old, Access::Write)?;
        file.write_at(0, &header(id, number, size).0)?;
        file.sync()?;
        dir.rename(old, &name_of(number))?;
        Self::open(dir, id, number, Access::Write)
    }

    pub fn open(dir: &Dir, id: u64, number: u64, access: Access) -> Result<Self> {
        let file = match dir.open(&name_of(number), access) {
            Err(error) if error.is_not_found() => {
                return Err(damaged(dir, number, "this log segment is missing"));
            }
            other => other?,
        };
        let size = u32::try_from(file.size()?).unwrap_or(0);
        if size < MIN_SIZE {
            return Err(damaged(dir, number, "the file has the wrong size"));
        }
        let (expected, salt) = header(id, number, size);
        let mut found = [0; HEADER_LEN as usize];
        file.read_at(0, &mut found)?;
        if found != expected {
            let detail = "its header does not match its name, its size or this database";
            return Err(damaged(dir, number, detail));
        }
        Ok(Self {
            file,
            number,
            size,
            salt,
        })
    }

    /// Has the next sync write these bytes. After a failed sync, the system's cache may hold bytes
    /// that it wrongly takes for written.
    pub fn write_again(&self, bytes: Range<u32>) -> Result<()> {
        let contents = self.read(bytes.start, bytes.len() as u32)?;
        self.file.write_at(bytes.start.into(), &contents)
    }

    pub fn read(&self, from: u32, len: u32) -> Result<Vec<u8>> {
        let mut bytes = vec![0; len.min(self.size.saturating_sub(from)) as usize];
        self.file.read_at(from.into(), &mut bytes)?;
        Ok(bytes)
    }
}

fn header(id: u64, number: u64, size: u32) -> ([u8; HEADER_LEN as usize], u32) {
    let mut bytes = [0; HEADER_LEN as usize];
    bytes[0..8].copy_from_slice(b"bshelfLG");
    bytes[8..16].copy_from_slice(&id.to_le_bytes());
    bytes[16..24].copy_from_slice(&number.to_le_bytes());
    bytes[24..28].copy_from_slice(&size.to_le_bytes());
    let salt = crc32fast::hash(&bytes[..28]);
    bytes[28..].copy_from_slice(&salt.to_le_bytes());
    (bytes, salt)
}
