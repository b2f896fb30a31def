//! One page of a redb tree, parsed without trusting a byte of it.
//!
//! | Page | Holds, after a type byte, a spare byte and the number of keys in two bytes |
//! |---|---|
//! | Leaf | Where each key ends, where each value ends, the keys, the values |
//! | Branch | Four spare bytes, each child's checksum, each child's number, where each key ends, the keys |
//!
//! Ends are left out where the width is fixed. A branch has one child more than keys, and a key is
//! at least as great as all those in the child before it.

use std::ops::Range;

use xxhash_rust::xxh3::xxh3_128;

pub const PAGE_BYTES: u64 = 4096;
pub const PAGES_PER_REGION: u64 = 1 << 20;
/// A page is `PAGE_BYTES << order` long. The largest in use is redb's map of a region's free pages.
const MAX_ORDER: u64 = 10;
const LEAF: u8 = 1;
const BRANCH: u8 = 2;

/// A reference to a page: its number and its checksum.
#[derive(Clone, Copy, Debug)]
pub struct Link {
    number: u64,
    pub checksum: u128,
}

impl Link {
    /// The root of a tree, as a header or a table's definition stores it.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        Some(Self {
            number: u64::from_le_bytes(array_at(bytes, 0)?),
            checksum: u128::from_le_bytes(array_at(bytes, 8)?),
        })
    }

    /// The bytes of the file that the page takes. The file's first page is its header.
    pub fn place(&self) -> Option<Range<u64>> {
        let order = Some(self.number >> 59).filter(|order| *order <= MAX_ORDER)?;
        let index = self.number % (PAGES_PER_REGION >> order);
        let region = self.number / PAGES_PER_REGION % (1 << 20);
        let start = (1 + region * PAGES_PER_REGION + (index << order)) * PAGE_BYTES;
        Some(start..start + (PAGE_BYTES << order))
    }
}

/// The widths of a tree's keys and values, where they are fixed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Widths {
    pub key: Option<usize>,
    pub value: Option<usize>,
}

/// Each method returns `None` if the page is malformed.
#[derive(Clone, Copy)]
pub struct Page<'a> {
    bytes: &'a [u8],
    widths: Widths,
    pub is_leaf: bool,
    /// At least 1.
    pub key_count: usize,
}

impl<'a> Page<'a> {
    pub fn new(bytes: &'a [u8], widths: Widths) -> Option<Self> {
        let key_count = u16::from_le_bytes(array_at(bytes, 2)?).into();
        ([LEAF, BRANCH].contains(&bytes[0]) && key_count > 0).then_some(Self {
            bytes,
            widths,
            is_leaf: bytes[0] == LEAF,
            key_count,
        })
    }

    pub fn key(&self, index: usize) -> Option<&'a [u8]> {
        self.bytes.get(self.key_range(index)?)
    }

    /// A key of one of the tables of blobs.
    pub fn id(&self, index: usize) -> Option<u64> {
        Some(u64::from_le_bytes(self.key(index)?.try_into().ok()?))
    }

    /// The index of the first key that is not below `id`. In a branch, that child would hold it.
    pub fn place_of(&self, id: u64) -> Option<usize> {
        let (mut low, mut high) = (0, self.key_count);
        while low < high {
            let middle = low.midpoint(high);
            if self.id(middle)? < id {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        Some(low)
    }

    /// For a leaf.
    pub fn value(&self, index: usize) -> Option<&'a [u8]> {
        self.bytes.get(self.value_range(index)?)
    }

    /// For a branch.
    pub fn child(&self, index: usize) -> Option<Link> {
        let numbers = 8 + 16 * (self.key_count + 1);
        Some(Link {
            number: u64::from_le_bytes(array_at(self.bytes, numbers + 8 * index)?),
            checksum: u128::from_le_bytes(array_at(self.bytes, 8 + 16 * index)?),
        })
    }

    pub fn checksum(&self) -> Option<u128> {
        let last = match self.is_leaf {
            true => self.value_range(self.key_count - 1)?,
            false => self.key_range(self.key_count - 1)?,
        };
        Some(xxh3_128(self.bytes.get(..last.end)?))
    }

    /// Where the list of the keys' ends starts, and where that of the values' ends does.
    fn lists_of_ends(&self) -> (usize, usize) {
        let key_ends = match self.is_leaf {
            true => 4,
            false => 8 + 24 * (self.key_count + 1),
        };
        (key_ends, key_ends + self.list_bytes(self.widths.key))
    }

    fn list_bytes(&self, width: Option<usize>) -> usize {
        width.map_or(4 * self.key_count, |_| 0)
    }

    fn key_range(&self, index: usize) -> Option<Range<usize>> {
        let (key_ends, value_ends) = self.lists_of_ends();
        let first = value_ends + usize::from(self.is_leaf) * self.list_bytes(self.widths.value);
        self.item_range(first, key_ends, self.widths.key, index)
    }

    pub fn value_range(&self, index: usize) -> Option<Range<usize>> {
        let first = self.key_range(self.key_count - 1)?.end;
        self.item_range(first, self.lists_of_ends().1, self.widths.value, index)
    }

    /// One of the items that start at `first`, and have one width or else their ends listed at `ends`.
    fn item_range(
        &self,
        first: usize,
        ends: usize,
        width: Option<usize>,
        index: usize,
    ) -> Option<Range<usize>> {
        let end_of_first = |count: usize| match (width, count) {
            (_, 0) => Some(first),
            (Some(width), _) => width.checked_mul(count)?.checked_add(first),
            (None, _) => Some(u32::from_le_bytes(array_at(self.bytes, ends + 4 * count - 4)?) as _),
        };
        Some(end_of_first(index)?..end_of_first(index + 1)?)
    }
}

pub fn array_at<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}
