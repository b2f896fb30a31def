//! Sets aside what memory has no room for, in parts that share no id.
//!
//! Read back a part at a time, each id takes the dictionary's time once, and not once for every row.

use std::ops::Range;
use std::path::Path;

use crate::Result;
use crate::import::ids::mix;
use crate::import::records::Records;
use crate::import::scratch::Scratch;

const PARTS: usize = 16;

pub struct Spill {
    file: Scratch,
    block_bytes: usize,
    /// Seeds the hash, so that a part which is still too large is cut another way.
    round: u64,
    filling: [(Partition, Records); PARTS],
    finished: Vec<Partition>,
}

type Partition = Vec<Block>;

/// Some records. The last of a part never leave memory, so a small import makes no file.
pub enum Block {
    InFile(Range<u64>),
    InMemory(Records),
}

impl Spill {
    pub fn new(folder: &Path, memory: usize) -> Spill {
        Spill {
            file: Scratch::new(folder),
            block_bytes: (memory / PARTS).clamp(4 << 10, 256 << 10),
            round: 0,
            filling: Default::default(),
            finished: Vec::new(),
        }
    }

    /// Adds the record that `write` appends. Those with one `id` stay together, and in order.
    #[inline]
    pub fn add(&mut self, id: u64, write: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        let part = mix(mix(id, 0), self.round) as usize % PARTS;
        self.filling[part].1.push(write);
        match self.filling[part].1.bytes() >= self.block_bytes {
            true => self.write_block(part),
            false => Ok(()),
        }
    }

    fn write_block(&mut self, part: usize) -> Result<()> {
        let ((part, Records(block)), start) = (&mut self.filling[part], self.file.end());
        self.file.append(|out| out.write_all(block))?;
        part.push(Block::InFile(start..self.file.end()));
        block.clear();
        Ok(())
    }

    /// Takes out a part. Records added from now on go to new ones.
    pub fn next_part(&mut self) -> Option<Partition> {
        for (mut part, rest) in std::mem::take(&mut self.filling) {
            part.extend((rest.bytes() > 0).then_some(Block::InMemory(rest)));
            self.finished.extend((!part.is_empty()).then_some(part));
        }
        self.round += 1;
        self.finished.pop()
    }

    pub fn read(&self, block: Block) -> Result<Records> {
        match block {
            Block::InMemory(records) => Ok(records),
            Block::InFile(place) => {
                let mut bytes = vec![0; (place.end - place.start) as usize];
                self.file.read(place.start, &mut bytes)?;
                Ok(Records(bytes))
            }
        }
    }
}
