//! The figures of a long hash.

use super::index::{LEVELS, Level};

/// Where the header lies, in bytes. The heap follows it.
pub const START: u64 = (LEVELS as u64) << 59;
pub const BYTES: usize = 64;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Header {
    /// Random, so that no choice of fields makes lookups slow.
    pub seed: u64,
    pub fields: u64,
    /// The stretch of the heap that has items, in bytes from the heap's start. Both only grow.
    pub front: u64,
    pub tail: u64,
    /// How much of that is items, and not the zeros that removed ones have left.
    pub live_bytes: u64,
    /// The longest item there has been.
    pub longest_bytes: u64,
    /// All levels of the index but the last, which has the remaining fields.
    pub upper_levels: [Level; LEVELS - 1],
}

impl Header {
    pub fn encode(&self) -> [u8; BYTES] {
        let [fresh, middle] = (self.upper_levels)
            .map(|level| u64::from(level.next_hash) << 32 | u64::from(level.fields));
        bytemuck::cast([
            self.seed,
            self.fields,
            self.front,
            self.tail,
            self.live_bytes,
            self.longest_bytes,
            fresh,
            middle,
        ])
    }

    pub fn decode(bytes: [u8; BYTES]) -> Self {
        let words: [u64; 8] = bytemuck::cast(bytes);
        let [
            seed,
            fields,
            front,
            tail,
            live_bytes,
            longest_bytes,
            upper_levels @ ..,
        ] = words;
        Self {
            seed,
            fields,
            front,
            tail,
            live_bytes,
            longest_bytes,
            upper_levels: upper_levels.map(|word| Level {
                fields: word as u32,
                next_hash: (word >> 32) as u32,
            }),
        }
    }
}
