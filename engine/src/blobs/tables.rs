//! Checksummed byte strings by number, cut to fit redb's leaves.
//!
//! redb rounds a leaf up to 4 KiB × 2ⁿ, which could double the file. So a blob is stored as parts
//! that each fill a leaf exactly, and a short stub with the checksum, the length and what is left.

use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use parking_lot::RwLock;
use redb::{ReadOnlyDatabase, ReadTransaction, ReadableTable, TableDefinition, TableHandle};
use smallvec::SmallVec;

use super::PageFile;
use super::faults::guarded;
use super::header::Header;
use super::trees::{Tree, Trees};
use crate::base::BlobId;
use crate::{Error, Result};

type Definition = TableDefinition<'static, u64, &'static [u8]>;

/// By id. Beside a full leaf, redb would give each stub a leaf of its own, so they are kept apart.
/// The table's name is fixed by the format.
const STUBS: Definition = TableDefinition::new("heads");
/// By id and then the part's number.
const PARTS: Definition = TableDefinition::new("parts");
const PART_BITS: u32 = 16;
pub const ID_END: BlobId = 1 << (u64::BITS - PART_BITS);
/// What a leaf with one value holds besides: its header, the value's length and the key.
const LEAF_OVERHEAD: usize = 16;
const STUB_PREFIX: usize = 8;

/// The key and size of each part, after the stub, of a blob of `len` bytes.
fn parts(id: BlobId, mut len: usize) -> impl Iterator<Item = (u64, usize)> {
    (0..1 << PART_BITS).map_while(move |number: u64| {
        let leaf = 1 << (len + LEAF_OVERHEAD).ilog2().min(16);
        let size = (leaf >= 4096).then(|| leaf - LEAF_OVERHEAD)?;
        len -= size;
        Some((id << PART_BITS | number, size))
    })
}

fn checksum(id: BlobId, bytes: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&id.to_le_bytes());
    hasher.update(bytes);
    hasher.finalize()
}

/// The checksum, the blob's length, and its last bytes.
fn split_stub(stub: &[u8]) -> Option<(u32, usize, &[u8])> {
    let (prefix, rest) = stub.split_first_chunk::<STUB_PREFIX>()?;
    let [crc, len] = bytemuck::cast::<_, [u32; 2]>(*prefix);
    Some((crc, len as usize, rest))
}

/// Tells whether two files hold the same blob under an id, without reading all of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fingerprint {
    pub id: BlobId,
    /// The blob's length, above its checksum.
    pub digest: u64,
}

impl Fingerprint {
    pub fn of(id: BlobId, bytes: &[u8]) -> Self {
        Self::new(id, checksum(id, bytes), bytes.len())
    }

    fn new(id: BlobId, crc: u32, len: usize) -> Self {
        let digest = (len as u64) << 32 | u64::from(crc);
        Self { id, digest }
    }

    pub fn blob_bytes(&self) -> u64 {
        self.digest >> 32
    }
}

/// The stretches of the file that a blob lay in when it was read, in order: each one's place and length.
#[derive(Default)]
pub struct Places(SmallVec<[(u64, usize); 4]>);

/// The two tables as of one commit.
pub struct Tables {
    trees: Trees,
    stubs: Tree,
    parts: Tree,
    /// While this transaction is open, no writer reuses the commit's pages.
    _hold: (ReadTransaction, Arc<ReadOnlyDatabase>),
}

impl Tables {
    pub fn open(
        trees: Trees,
        header: &Header,
        hold: (ReadTransaction, Arc<ReadOnlyDatabase>),
    ) -> io::Result<Self> {
        let tables = trees.tables(header.roots()?.0, drop)?;
        let tree_of = |table: Definition| {
            let found = (tables.iter()).find(|(name, _)| name == table.name().as_bytes());
            found.map_or_else(Tree::default, |(_, tree)| *tree)
        };
        Ok(Self {
            trees,
            stubs: tree_of(STUBS),
            parts: tree_of(PARTS),
            _hold: hold,
        })
    }

    pub fn read_all(&self) -> io::Result<()> {
        let read = |tree| self.trees.each_page(tree, |_, _| Some(()));
        read(self.stubs).and_then(|()| read(self.parts))
    }

    /// What `read` makes of the first `most` stubs in `ids`.
    fn stubs<T>(
        &self,
        ids: Range<BlobId>,
        most: usize,
        read: impl Fn(BlobId, &[u8]) -> T,
    ) -> io::Result<Vec<T>> {
        let mut found = Vec::new();
        self.trees.each_row(self.stubs, ids, |id, stub, _| {
            found.extend((found.len() < most).then(|| read(id, stub)));
            found.len() < most
        })?;
        Ok(found)
    }

    /// A blob's stored checksum and length, and what there is of its bytes.
    fn blob(&self, id: BlobId, places: &mut Places) -> io::Result<Option<(u32, usize, Vec<u8>)>> {
        let (mut stub, mut stub_place) = (Vec::new(), 0);
        self.trees
            .each_row(self.stubs, only(id), |_, found, place| {
                (stub, stub_place) = (found.to_vec(), place);
                false
            })?;
        let Some((crc, len, rest)) = split_stub(&stub) else {
            return Ok(None);
        };
        let mut bytes = Vec::with_capacity(len.min(1 << 20));
        let first = id << PART_BITS;
        let keys = first..first.saturating_add(parts(id, len).count() as u64);
        self.trees.each_row(self.parts, keys, |_, part, place| {
            places.0.push((place, part.len()));
            bytes.extend_from_slice(part);
            true
        })?;
        places.0.push((stub_place + STUB_PREFIX as u64, rest.len()));
        bytes.extend_from_slice(rest);
        Ok(Some((crc, len, bytes)))
    }
}

fn only(id: BlobId) -> Range<BlobId> {
    id..id.saturating_add(1)
}

/// The blobs of one commit.
pub struct Blobs {
    pin: RwLock<Pin>,
    file: Arc<PageFile>,
}

enum Pin {
    Own(Tables),
    /// After an I/O error in [`Blobs::unpinned`]: a later commit, or none until the next read. A blob
    /// never changes, so any that is still there is the right one.
    Later(Option<Tables>),
    Closed,
}

impl Blobs {
    pub(super) fn new(file: Arc<PageFile>, tables: Tables) -> Self {
        Self {
            pin: RwLock::new(Pin::Own(tables)),
            file,
        }
    }

    fn lost_hold(&self) -> Error {
        let text = "this snapshot lost its hold on the file after an I/O error; take a new one";
        Error::io(self.file.path(), io::Error::other(text))
    }

    pub fn file(&self) -> &Arc<PageFile> {
        &self.file
    }

    /// Runs `work` without holding on to any commit, so that the file can shrink. Reads wait
    /// meanwhile. `work` must leave every blob of this commit in place.
    pub fn unpinned<T>(&self, work: impl FnOnce() -> T) -> T {
        let mut pin = self.pin.write();
        *pin = Pin::Later(None);
        let outcome = work();
        // If this fails, the next read tries again.
        *pin = self.file.pin(false).map_or(Pin::Later(None), Pin::Own);
        outcome
    }

    /// Holds on to the file's latest commit in place of its own, if it can. That one must have every
    /// blob of this one.
    pub fn move_to_latest(&self) {
        if let Ok(latest) = self.file.pin(false)
            && let Pin::Own(tables) = &mut *self.pin.write()
        {
            *tables = latest;
        }
    }

    /// Lets go of the commit and of redb's handle for good.
    pub fn close(&self) {
        *self.pin.write() = Pin::Closed;
        self.file.forget_reader();
    }

    fn read<T>(&self, call: impl FnOnce(&Tables) -> io::Result<T>) -> Result<T> {
        loop {
            if let Pin::Own(tables) | Pin::Later(Some(tables)) = &*self.pin.read() {
                return call(tables).map_err(|cause| self.file.fault(cause));
            }
            match &mut *self.pin.write() {
                Pin::Later(tables @ None) => *tables = Some(self.file.pin(false)?),
                Pin::Closed => return Err(Error::Closed),
                _ => {}
            }
        }
    }

    fn missing(&self, id: BlobId) -> Error {
        match *self.pin.read() {
            Pin::Own(_) => self.damaged(id, "is missing"),
            Pin::Closed => Error::Closed,
            Pin::Later(_) => self.lost_hold(),
        }
    }

    pub fn get(&self, id: BlobId) -> Result<Vec<u8>> {
        self.get_with_places(id).map(|(bytes, _)| bytes)
    }

    pub fn get_with_places(&self, id: BlobId) -> Result<(Vec<u8>, Places)> {
        let mut places = Places::default();
        match self.read(|tables| tables.blob(id, &mut places))? {
            Some((crc, len, bytes)) if len == bytes.len() && crc == checksum(id, &bytes) => {
                Ok((bytes, places))
            }
            Some(_) => Err(self.damaged(id, "fails its checksum")),
            None => Err(self.missing(id)),
        }
    }

    /// Fills `out` from where a blob's bytes from `start` on once lay, and says whether it could. The
    /// blob may have moved since, so the caller has to check them.
    pub fn read_unchecked(&self, places: &Places, mut start: usize, mut out: &mut [u8]) -> bool {
        let file = self.file.file.raw();
        for (place, len) in &places.0 {
            let (here, later) = out.split_at_mut(len.saturating_sub(start).min(out.len()));
            if !here.is_empty() && file.read_at(place + start as u64, here).is_err() {
                return false;
            }
            (start, out) = (start.saturating_sub(*len), later);
        }
        out.is_empty()
    }

    pub fn len_of(&self, id: BlobId) -> Result<u64> {
        let found = self.fingerprints(only(id), 1)?.pop();
        Ok(found.ok_or_else(|| self.missing(id))?.blob_bytes())
    }

    pub fn ids(&self, range: Range<BlobId>) -> Result<Vec<BlobId>> {
        self.read(|tables| tables.stubs(range, usize::MAX, |id, _| id))
    }

    /// Those of the first `most` blobs in `range`.
    pub fn fingerprints(&self, range: Range<BlobId>, most: usize) -> Result<Vec<Fingerprint>> {
        self.read(|tables| {
            tables.stubs(range, most, |id, stub| {
                let (crc, len, _) = split_stub(stub).unwrap_or_default();
                Fingerprint::new(id, crc, len)
            })
        })
    }

    pub fn damaged(&self, id: BlobId, how: &str) -> Error {
        Error::damaged(self.file.path(), format!("blob {id} {how}"))
    }
}

pub struct BlobWriter<'a> {
    stubs: redb::Table<'a, u64, &'static [u8]>,
    parts: redb::Table<'a, u64, &'static [u8]>,
    path: &'a Path,
}

impl<'a> BlobWriter<'a> {
    pub fn open(
        transaction: &'a redb::WriteTransaction,
        path: &'a Path,
    ) -> Result<Self, redb::Error> {
        Ok(Self {
            stubs: transaction.open_table(STUBS)?,
            parts: transaction.open_table(PARTS)?,
            path,
        })
    }

    /// Stores a blob under an id that is not in use.
    pub fn put(&mut self, id: BlobId, bytes: &[u8]) -> Result<()> {
        guarded(self.path, || {
            let mut rest = bytes;
            for (key, size) in parts(id, bytes.len()) {
                self.parts.insert(key, &rest[..size])?;
                rest = &rest[size..];
            }
            let prefix = [checksum(id, bytes), bytes.len() as u32];
            self.stubs
                .insert(id, &*[bytemuck::bytes_of(&prefix), rest].concat())?;
            Ok(())
        })
    }

    /// Removes a blob if it is there, and returns its length.
    pub fn remove(&mut self, id: BlobId) -> Result<u64> {
        guarded(self.path, || {
            let len = self
                .stubs
                .remove(id)?
                .and_then(|stub| Some(split_stub(stub.value())?.1));
            let len = len.unwrap_or(0);
            for (key, _) in parts(id, len) {
                self.parts.remove(key)?;
            }
            Ok(len as u64)
        })
    }

    pub fn ids(&self, range: Range<BlobId>) -> Result<Vec<BlobId>> {
        guarded(self.path, || {
            let ids = self.stubs.range(range)?.map(|row| Ok(row?.0.value()));
            ids.collect()
        })
    }
}
