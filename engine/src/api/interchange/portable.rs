//! The layout of portable Roaring, as RoaringFormatSpec defines it. All numbers are little-endian.
//!
//! A 32-bit bitmap is a header, then a container for each page that is not empty:
//!
//! | Part | Without runs | With runs |
//! |---|---|---|
//! | Cookie | `u32` 12346, `u32` containers | `u16` 12347, `u16` containers − 1 |
//! | Kinds | | A bit for each container, set if it holds runs |
//! | Descriptions | `u16` page, `u16` count − 1, for each container | The same |
//! | Positions | `u32` for each container | The same, from four containers on |
//!
//! A 64-bit bitmap is a `u64` number of buckets, each the `u32` high half of its offsets and a
//! 32-bit bitmap of their low halves.

pub const COOKIE: u32 = 12346;
pub const COOKIE_WITH_RUNS: u16 = 12347;
pub const BITSET_BYTES: usize = 8192;
const LONGEST_ARRAY: u32 = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Container {
    /// Ascending `u16` values.
    Array,
    /// 1,024 `u64` words.
    Bitset,
    /// A `u16` number of runs, each a `u16` start and a `u16` length − 1.
    Runs,
}

impl Container {
    /// Only runs are marked in the header. The count tells the others apart.
    pub fn of(count: u32, has_runs: bool) -> Self {
        match count {
            _ if has_runs => Self::Runs,
            ..=LONGEST_ARRAY => Self::Array,
            _ => Self::Bitset,
        }
    }
}

pub fn has_positions(containers: usize, has_runs: bool) -> bool {
    !has_runs || containers >= 4
}
