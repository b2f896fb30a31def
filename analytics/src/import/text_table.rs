//! A hash table from ids to offsets, with linear probing. Unlike `HashMap`, it can fetch ahead.

use super::ids::Text;

/// Ids fetched together: few enough that they are still cached when they are looked up.
pub(super) const STRIDE: usize = 256;

pub(super) struct TextTable {
    /// An id's hash above the position of its entry, or 0.
    slots: Vec<u64>,
    /// Entries: an offset in four bytes, a length in two, and the id.
    entries: Vec<u8>,
    count: usize,
    budget: usize,
}

const ENTRY_HEADER: usize = 6;

impl TextTable {
    pub fn new(budget: usize) -> TextTable {
        // No entry starts at 0, which marks a free slot.
        TextTable {
            slots: vec![0; 64],
            entries: vec![0],
            count: 0,
            budget: budget.min(u32::MAX as usize),
        }
    }

    /// Brings the slots of these ids, and the entries they point to, into the cache.
    pub fn fetch(&self, texts: &[Text]) {
        let mask = self.slots.len() - 1;
        let mut slots = [0; STRIDE];
        for (slot, text) in slots.iter_mut().zip(texts) {
            *slot = self.slots[text.hash as usize & mask];
        }
        let mut touched = 0;
        for (slot, text) in slots.iter_mut().zip(texts) {
            for step in 1..4 {
                let next = self.slots[(text.hash as usize + step) & mask];
                *slot =
                    std::hint::select_unpredictable((next >> 32) as u32 == text.hash, next, *slot);
            }
            let start = *slot as u32 as usize;
            let end = start + ENTRY_HEADER + text.len() - 1;
            touched ^= self.entries[start] ^ self.entries[end.min(self.entries.len() - 1)];
        }
        std::hint::black_box(touched);
    }

    #[inline]
    pub fn get(&self, hash: u32, id: &[u8]) -> Option<u32> {
        self.probe(hash, id).ok()
    }

    /// The offset of an id, or else the free slot where it belongs.
    #[inline]
    fn probe(&self, hash: u32, id: &[u8]) -> Result<u32, usize> {
        let mask = self.slots.len() - 1;
        let mut at = hash as usize & mask;
        while self.slots[at] != 0 {
            if (self.slots[at] >> 32) as u32 == hash
                && let [a, b, c, d, low, high, ref rest @ ..] =
                    self.entries[self.slots[at] as u32 as usize..]
                && rest[..usize::from(u16::from_le_bytes([low, high]))] == *id
            {
                return Ok(u32::from_le_bytes([a, b, c, d]));
            }
            at = (at + 1) & mask;
        }
        Err(at)
    }

    /// Remembers an id, if there is room.
    pub fn insert(&mut self, hash: u32, id: &[u8], offset: u32) {
        let crowded = self.count * 8 >= self.slots.len() * 5;
        let slot_bytes = self.slots.len() * if crowded { 24 } else { 8 };
        let fits = slot_bytes + self.entries.len() + ENTRY_HEADER + id.len() <= self.budget;
        if !fits {
            return;
        }
        if crowded {
            self.grow();
        }
        if let Err(at) = self.probe(hash, id) {
            self.slots[at] = u64::from(hash) << 32 | self.entries.len() as u64;
            self.entries.extend_from_slice(&offset.to_le_bytes());
            self.entries
                .extend_from_slice(&(id.len() as u16).to_le_bytes());
            self.entries.extend_from_slice(id);
            self.count += 1;
        }
    }

    fn grow(&mut self) {
        let mut slots = vec![0; self.slots.len() * 2];
        let mask = slots.len() - 1;
        for &slot in self.slots.iter().filter(|&&slot| slot != 0) {
            let mut at = (slot >> 32) as usize & mask;
            while slots[at] != 0 {
                at = (at + 1) & mask;
            }
            slots[at] = slot;
        }
        self.slots = slots;
    }
}
