//! From a field to the positions at which its item may be.
//!
//! Each field has the bit `level << 62 | hash << 32 | place`, where `hash` has 30 bits and `place`
//! is the low 32 bits of the item's position, counted in units of the heap's alignment.
//!
//! Hashes are scattered, so in one large list every few new fields would change another chunk,
//! and each checkpoint would write the whole index. New fields go to a small level instead. A
//! level that is too full passes a slice of neighbouring hashes down, which changes few chunks.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::header::Header;
use super::heap::ALIGNMENT;
use crate::apply::Op;
use crate::bitmap::page::Change;
use crate::{Key, Result, Transaction};

pub const LEVELS: usize = 3;
/// The longest stretch of the heap in which places are unambiguous.
pub const REACH_BYTES: u64 = ALIGNMENT << 32;
const LEVEL_SHIFT: u32 = 62;
const HASH_BITS: u64 = ((1 << 30) - 1) << 32;

/// The first level's capacity, which keeps it in the processor's cache.
const FRESH_FIELDS: u64 = if cfg!(test) { 1 << 6 } else { 1 << 14 };
/// The middle level holds this multiple of the first, or this share of all fields if that is more.
const GROWTH: u64 = 16;
/// The least that is passed down at a time.
const SLICE_FIELDS: u64 = FRESH_FIELDS / 4;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Level {
    pub fields: u32,
    /// Where its next slice begins. Slices go round, so that each takes the most that has gathered.
    pub next_hash: u32,
}

/// The bits that a field's index bit has in any level.
pub fn hash(header: &Header, field: &[u8]) -> u64 {
    xxh3_64_with_seed(field, header.seed) & HASH_BITS
}

pub fn hash_of(bit: u64) -> u64 {
    bit & HASH_BITS
}

pub fn level_start(level: usize) -> u64 {
    (level as u64) << LEVEL_SHIFT
}

/// The bit of a new item, which is in the first level.
pub fn bit(hash: u64, position: u64) -> u64 {
    hash | u64::from((position / ALIGNMENT) as u32)
}

pub fn position(header: &Header, bit: u64) -> u64 {
    let past_front = (bit as u32).wrapping_sub((header.front / ALIGNMENT) as u32);
    header.front + u64::from(past_front) * ALIGNMENT
}

/// The levels that have any field, fullest first.
pub fn levels_in_use(header: &Header) -> impl Iterator<Item = usize> + use<> {
    let [fresh, middle] = header.upper_levels.map(|level| u64::from(level.fields));
    let fields = [fresh, middle, header.fields - fresh - middle];
    (0..LEVELS).rev().filter(move |level| fields[*level] > 0)
}

/// Clears the bits `removed`, and sets the bits `added`. The header already counts the fields.
pub fn update(
    tx: &mut Transaction,
    key: &Key,
    header: &mut Header,
    mut removed: Vec<u64>,
    mut added: Vec<u64>,
) -> Result<()> {
    for bit in &removed {
        if let Some(level) = header.upper_levels.get_mut((bit >> LEVEL_SHIFT) as usize) {
            level.fields -= 1;
        }
    }
    header.upper_levels[0].fields += added.len() as u32;
    change(tx, key, Change::Clear, &mut removed)?;
    change(tx, key, Change::Set, &mut added)?;

    let capacities = [
        FRESH_FIELDS,
        (FRESH_FIELDS * GROWTH).max(header.fields / GROWTH),
    ];
    for (level, capacity) in capacities.into_iter().enumerate() {
        while let Some(excess) = u64::from(header.upper_levels[level].fields).checked_sub(capacity)
        {
            pass_down(tx, key, header, level, excess.max(SLICE_FIELDS))?;
        }
    }
    Ok(())
}

/// Moves up to `most` bits from a level to the next.
fn pass_down(
    tx: &mut Transaction,
    key: &Key,
    header: &mut Header,
    from: usize,
    most: u64,
) -> Result<()> {
    let level = &mut header.upper_levels[from];
    let rest = level_start(from) | u64::from(level.next_hash) << 32..level_start(from + 1);
    let slice = tx.iter_range(key, rest)?.take(most as usize);
    let mut bits: Vec<u64> = slice.collect::<Result<_>>()?;
    if bits.is_empty() && level.next_hash == 0 {
        return Err(super::malformed(key));
    }
    level.fields -= bits.len() as u32;
    level.next_hash = bits
        .get(most as usize - 1)
        .map_or(0, |last| (hash_of(*last) >> 32) as u32);
    if let Some(next) = header.upper_levels.get_mut(from + 1) {
        next.fields += bits.len() as u32;
    }
    change(tx, key, Change::Clear, &mut bits)?;
    bits.iter_mut().for_each(|bit| *bit += level_start(1));
    change(tx, key, Change::Set, &mut bits)
}

fn change(tx: &mut Transaction, key: &Key, change: Change, bits: &mut [u64]) -> Result<()> {
    if !bits.is_empty() {
        crate::bitmap::sorted::sort(bits);
        tx.run(key, Op::Bits(change, (&*bits).into()))?;
    }
    Ok(())
}
