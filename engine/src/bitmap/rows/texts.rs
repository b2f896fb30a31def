//! The dictionaries of text columns.

use std::cmp::Ordering;
use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::Cells;
use crate::base::codec::{Decoded, Decoder, Encode, Malformed, ensure};

/// A table with a place for each text pays while it has at most this many places for each cell.
const PLACES_PER_CELL: usize = 16;

/// Distinct texts in byte order, end to end.
#[derive(Debug, Default)]
pub struct SortedTexts {
    joined: String,
    ends: Vec<u32>,
}

impl SortedTexts {
    pub fn none() -> &'static Self {
        static NONE: SortedTexts = SortedTexts {
            joined: String::new(),
            ends: Vec::new(),
        };
        &NONE
    }

    /// Sorts `texts`, which may repeat, and changes each cell from an index into them to an index
    /// into the result.
    pub fn of(texts: &[&str], cells: &mut [i64]) -> Self {
        let mut order: Vec<_> = texts.iter().copied().zip(0..).collect();
        order.sort_unstable_by_key(|(text, _): &(&str, usize)| *text);
        let (mut sorted, mut places) = (Self::default(), vec![0; texts.len()]);
        (sorted.joined).reserve_exact(texts.iter().map(|text| text.len()).sum());
        for same in order.chunk_by(|a, b| a.0 == b.0) {
            (same.iter()).for_each(|(_, index)| places[*index] = sorted.len() as i64);
            sorted.joined.push_str(same[0].0);
            sorted.ends.push(sorted.joined.len() as u32);
        }
        for cell in cells.iter_mut().filter(|cell| **cell != Cells::MISSING) {
            *cell = places[*cell as usize];
        }
        sorted
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn get(&self, index: usize) -> &str {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.joined[start as usize..self.ends[index] as usize]
    }

    pub fn find(&self, text: &str) -> Option<usize> {
        let (mut low, mut high) = (0, self.len());
        while low < high {
            let middle = low.midpoint(high);
            match self.get(middle).cmp(text) {
                Ordering::Less => low = middle + 1,
                Ordering::Equal => return Some(middle),
                Ordering::Greater => high = middle,
            }
        }
        None
    }

    pub fn bytes(&self) -> usize {
        self.joined.len() + size_of_val(&*self.ends)
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        out.put_number(self.len() as u64);
        (0..self.len()).for_each(|index| out.put_number(self.get(index).len() as u64));
        out.extend_from_slice(self.joined.as_bytes());
    }

    pub fn decode(input: &mut Decoder<'_>) -> Decoded<Self> {
        let (count, mut end) = (input.count()?, 0u32);
        let mut ends = Vec::with_capacity(count);
        for _ in 0..count {
            let len = input.number_to(u32::MAX.into())? as u32;
            end = end.checked_add(len).ok_or(Malformed)?;
            ends.push(end);
        }
        let joined = str::from_utf8(input.take(end as usize)?).map_err(|_| Malformed)?;
        ensure((ends.iter()).all(|end| joined.is_char_boundary(*end as usize)))?;
        let joined = joined.to_owned();
        Ok(Self { joined, ends })
    }
}

/// Numbers texts in the order in which they first come.
#[derive(Default)]
pub struct TextNumbers {
    texts: Vec<String>,
    index: HashTable<usize>,
    hasher: RandomState,
}

impl TextNumbers {
    /// Goes on from texts that are numbered by their places.
    pub fn after(texts: Vec<String>) -> Self {
        let (mut index, hasher) = (HashTable::new(), RandomState::default());
        let hash = |place: &usize| hasher.hash_one(texts[*place].as_str());
        index.reserve(texts.len(), hash);
        for place in 0..texts.len() {
            index.insert_unique(hash(&place), place, hash);
        }
        Self {
            texts,
            index,
            hasher,
        }
    }

    pub fn number_of(&mut self, text: &str) -> i64 {
        let (texts, hasher) = (&self.texts, &self.hasher);
        let place = self.index.entry(
            hasher.hash_one(text),
            |place| texts[*place] == text,
            |place| hasher.hash_one(texts[*place].as_str()),
        );
        let place = *place.or_insert(texts.len()).get();
        if place == texts.len() {
            self.texts.push(text.to_owned());
        }
        place as i64
    }

    pub fn into_texts(self) -> Vec<String> {
        self.texts
    }
}

/// Replaces each cell that is present, an index below `texts`, with what `new` makes of it. It asks
/// once for each distinct index, and its time does not grow with `texts`.
pub fn renumber(cells: &mut [i64], texts: usize, mut new: impl FnMut(usize) -> i64) {
    let has_table = texts <= cells.len() * PLACES_PER_CELL;
    let present = cells.iter_mut().filter(|cell| **cell != Cells::MISSING);
    if has_table {
        let mut known = vec![Cells::MISSING; texts];
        for cell in present {
            let known = &mut known[*cell as usize];
            if *known == Cells::MISSING {
                *known = new(*cell as usize);
            }
            *cell = *known;
        }
    } else {
        let mut known = HashMap::default();
        present.for_each(|cell| *cell = *known.entry(*cell).or_insert_with(|| new(*cell as usize)));
    }
}
