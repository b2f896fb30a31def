//! From an offset to its id.

use super::cell::{CELL_BYTES, Cell, Contents};
use super::{CELLS, HEAP, MAX_ID_BYTES, key};
use crate::{Bitmap, Result, View};

/// Holds one chunk at a time, so it is quickest with ascending offsets.
pub struct Cells {
    cells: Bitmap,
    heap: Bitmap,
}

impl Cells {
    pub fn open(view: &View) -> Result<Self> {
        Ok(Self {
            cells: view.open(&key(CELLS), 1)?,
            heap: view.open(&key(HEAP), 1)?,
        })
    }

    /// The next free offset, and the next free byte of the heap.
    pub fn ends(&self) -> (u64, u64) {
        (
            self.cells.byte_len() / CELL_BYTES as u64,
            self.heap.byte_len(),
        )
    }

    pub fn cell(&mut self, offset: u64) -> Result<Cell> {
        let mut cell = Cell::default();
        self.cells
            .read_bytes(offset.saturating_mul(CELL_BYTES as u64), &mut cell.0)
            .map(|()| cell)
    }

    pub fn id(&mut self, offset: u64) -> Result<Option<Vec<u8>>> {
        match self.cell(offset)?.unpack() {
            Contents::Forgotten => Ok(None),
            Contents::Id(id) => Ok(Some(id)),
            Contents::InHeap(start, len) => {
                let mut id = vec![0; len.min(MAX_ID_BYTES) as usize];
                self.heap.read_bytes(start, &mut id).map(|()| Some(id))
            }
        }
    }

    pub fn holds(&mut self, offset: u64, id: &[u8]) -> Result<bool> {
        Ok(match Cell::pack(id) {
            Some(packed) => self.cell(offset)? == packed,
            None => self.id(offset)?.is_some_and(|held| held == id),
        })
    }
}
