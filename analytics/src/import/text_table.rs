//! A hash table from ids to numbers, within a budget of bytes.
//!
//! Unlike `HashMap`, it can fetch ahead, and most lookups touch one place in memory.

use foldhash::quality::RandomState;

use super::ids::{self, Ids, Kind, Text};
use super::zeros::Zeros;

/// Ids fetched together: few enough that they are still cached when they are looked up.
const STRIDE: usize = 128;
const NUMBER_BITS: u32 = 30;
/// An empty table has room for some ids, however long.
const LEAST_BUDGET: usize = 16 << 10;

/// An id's code, then its kind above its number; zeros when free. In the code of a long id, the
/// last four bytes are the place of its text.
type Slot = [u8; 20];

pub(super) struct TextTable {
    hasher: RandomState,
    slots: Zeros<20>,
    long_ids: Vec<u8>,
    count: usize,
    is_full: bool,
}

fn split(slot: &Slot) -> ([u8; 16], u32, u32) {
    let [code @ .., a, b, c, d] = *slot;
    let word = u32::from_le_bytes([a, b, c, d]);
    (code, word >> NUMBER_BITS, word & ((1 << NUMBER_BITS) - 1))
}

fn home(hash: u32, slots: usize) -> usize {
    ((u64::from(hash) * slots as u64) >> 32) as usize
}

impl TextTable {
    pub fn new(hasher: RandomState) -> TextTable {
        TextTable {
            hasher,
            slots: Zeros::new(16),
            long_ids: Vec::new(),
            count: 0,
            is_full: false,
        }
    }

    /// Calls `found` with each of the ids that the table holds, and its number.
    pub fn recall(&self, ids: &Ids, mut found: impl FnMut(&Text, u32)) {
        for texts in ids.texts.chunks(STRIDE) {
            self.fetch(texts);
            for text in texts {
                if let Ok(number) = self.probe(ids, text) {
                    found(text, number);
                }
            }
        }
    }

    pub fn is_full(&self) -> bool {
        self.is_full
    }

    /// Brings the memory that these ids need into the cache. Without branches, the misses overlap.
    fn fetch(&self, texts: &[Text]) {
        let (slots, mut touched) = (&self.slots[..], 0);
        for text in texts {
            let at = home(text.hash, slots.len());
            touched ^= slots[at][0] ^ slots[(at + 2).min(slots.len() - 1)][19];
        }
        for text in texts.iter().filter(|_| !self.long_ids.is_empty()) {
            let near = slots[home(text.hash, slots.len())..].iter().take(3);
            let same = |place, slot: &Slot| {
                std::hint::select_unpredictable(
                    slot[..8] == text.code[..8],
                    long_place(slot),
                    place,
                )
            };
            let place = near.fold(0, same);
            let last = self.long_ids.len() - 1;
            touched ^=
                self.long_ids[place.min(last)] ^ self.long_ids[place.saturating_add(40).min(last)];
        }
        std::hint::black_box(touched);
    }

    /// The number of an id, or else the free slot where it belongs.
    #[inline]
    fn probe(&self, ids: &Ids, text: &Text) -> Result<u32, usize> {
        let slots = &self.slots[..];
        let mut at = home(text.hash, slots.len());
        loop {
            let (code, kind, number) = split(&slots[at]);
            let same = match text.kind {
                Kind::Long => {
                    let place = self.long_ids.get(long_place(&slots[at])..);
                    code[..12] == text.code[..12]
                        && place.is_some_and(|id| id.starts_with(ids.bytes(text)))
                }
                _ => code == text.code,
            };
            if same && kind == text.kind as u32 {
                return Ok(number);
            } else if kind == 0 {
                return Err(at);
            }
            at = if at + 1 == slots.len() { 0 } else { at + 1 };
        }
    }

    /// The id's number. If it has none, that is `next`, which is remembered if there is room.
    pub fn get_or_insert(&mut self, ids: &Ids, text: &Text, next: u32, budget: usize) -> u32 {
        let budget = budget.clamp(LEAST_BUDGET, u32::MAX as usize);
        if self.count * 8 >= self.slots.len() * 5 {
            self.grow(budget);
        }
        let long = if text.kind == Kind::Long {
            ids.bytes(text)
        } else {
            &[]
        };
        let bytes = size_of_val(&self.slots[..]) + self.long_ids.len() + long.len();
        let fits =
            self.count * 4 < self.slots.len() * 3 && bytes <= budget && next >> NUMBER_BITS == 0;
        let at = match self.probe(ids, text) {
            Ok(number) => return number,
            Err(at) => at,
        };
        self.is_full |= !fits;
        if fits {
            let slot = &mut self.slots[at];
            slot[..16].copy_from_slice(&text.code);
            slot[16..].copy_from_slice(&((text.kind as u32) << NUMBER_BITS | next).to_le_bytes());
            if text.kind == Kind::Long {
                slot[12..16].copy_from_slice(&(self.long_ids.len() as u32).to_le_bytes());
                self.long_ids.extend_from_slice(long);
            }
            self.count += 1;
        }
        next
    }

    /// Grows in steps of eight that end at the most slots the budget can fill, so that the old and
    /// the new table together exceed it by little.
    fn grow(&mut self, budget: usize) {
        let mut length = budget / (size_of::<Slot>() + self.long_ids.len() / self.count * 3 / 4);
        while length / 8 > self.slots.len() * 3 / 2 {
            length /= 8;
        }
        if length <= self.slots.len() * 3 / 2 {
            return;
        }
        let mut bigger = Zeros::new(length);
        let slots = &mut bigger[..];
        for slot in self.slots.iter() {
            let (code, kind, _) = split(slot);
            if let Some(kind) = [Kind::Short, Kind::Uuid, Kind::Long]
                .into_iter()
                .find(|&k| k as u32 == kind)
            {
                let mut at = home(ids::hash(code, kind, &self.hasher), length);
                while split(&slots[at]).1 != 0 {
                    at = (at + 1) % length;
                }
                slots[at] = *slot;
            }
        }
        self.slots = bigger;
    }
}

fn long_place(slot: &Slot) -> usize {
    u32::from_le_bytes([slot[12], slot[13], slot[14], slot[15]]) as usize
}
