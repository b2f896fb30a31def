//! A file as programs see it, as the disk holds it, and the changes in between.

use std::ops::Range;
use std::sync::Arc;

use super::luck::Luck;
use crate::fs::blocks::{Blocks, pieces};

pub const SECTOR: usize = 512;

#[derive(Clone)]
enum Change {
    Write { offset: usize, bytes: Arc<[u8]> },
    Resize(usize),
    Hole(Range<usize>),
}

#[derive(Clone, Default)]
pub struct Inode {
    cached: Blocks,
    durable: Blocks,
    unsynced: Vec<Change>,
    /// Whether a failed sync has left bytes in the cache that no sync will write.
    has_lost_writes: bool,
}

impl Inode {
    pub fn cached(&self) -> &Blocks {
        &self.cached
    }

    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        if !bytes.is_empty() {
            self.cached.write(offset, bytes);
            let bytes = bytes.into();
            self.unsynced.push(Change::Write { offset, bytes });
        }
    }

    pub fn resize(&mut self, len: usize) {
        self.cached.resize(len);
        self.unsynced.push(Change::Resize(len));
    }

    pub fn allocate(&mut self, len: usize) {
        self.cached.allocate(len);
        self.unsynced.push(Change::Resize(self.cached.len()));
    }

    pub fn punch_hole(&mut self, bytes: Range<usize>) {
        self.cached.punch_hole(&bytes);
        self.unsynced.push(Change::Hole(bytes));
    }

    pub fn sync(&mut self) {
        let changes = std::mem::take(&mut self.unsynced);
        if !self.has_lost_writes {
            self.durable = self.cached.clone();
            return;
        }
        for change in changes {
            match change {
                Change::Write { offset, bytes } => self.durable.write(offset, &bytes),
                Change::Resize(len) => self.durable.resize(len),
                Change::Hole(bytes) => self.durable.punch_hole(&bytes),
            }
        }
    }

    pub fn fail_sync(&mut self, luck: &mut Luck) {
        self.settle(luck);
        self.has_lost_writes = true;
        // The length is metadata, which the next sync does write.
        self.unsynced.push(Change::Resize(self.cached.len()));
    }

    pub fn lose_power(&mut self, luck: &mut Luck) {
        self.settle(luck);
        self.cached = self.durable.clone();
        self.has_lost_writes = false;
    }

    /// Lets some unsynced changes reach the disk, and forgets the others.
    fn settle(&mut self, luck: &mut Luck) {
        for change in std::mem::take(&mut self.unsynced) {
            match change {
                _ if !luck.keeps() => {}
                Change::Resize(len) => self.durable.resize(len),
                Change::Hole(bytes) => self.durable.punch_hole(&bytes),
                Change::Write { offset, bytes } if luck.tears() => self.tear(offset, &bytes, luck),
                Change::Write { offset, bytes } => self.durable.write(offset, &bytes),
            }
        }
    }

    fn tear(&mut self, offset: usize, bytes: &[u8], luck: &mut Luck) {
        let end = offset + bytes.len();
        for sector in pieces(offset..end, SECTOR) {
            if luck.coin() {
                let part = &bytes[sector.start - offset..sector.end - offset];
                self.durable.write(sector.start, part);
            }
        }
        // The new length can arrive without the data.
        if luck.coin() {
            self.durable.grow(end);
        }
    }
}
