//! Chunks of a key of rows: for each offset any number of rows, each with a time and named cells.
//!
//! A chunk is sorted by offset and time. Its distinct offsets, the *members*, are an ordinary
//! chunk, and a mask says at which row each member starts. Times and cells are bit-sliced columns,
//! as in a key of values. Unlike the chunks of other keys, those of one key may overlap: `runs.rs`
//! says how they are kept few.

mod batch;
mod build;
mod column;
mod encoding;
mod gather;
mod mask;
mod runs;
mod schema;
mod texts;

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

pub use batch::{Cells, Rows};
pub use build::chunks_of;
pub use column::RowColumn;
pub use gather::Gatherer;
pub use mask::RowMask;
pub use runs::{due_for_merging, merge};
pub use schema::Schema;

use self::column::PackedColumn;
use super::chunk::Chunk;
use super::page::simd::vectorized;
use super::sorted::gallop;

/// The most rows of a chunk. With usual columns, that is about the size of other chunks.
const MAX_ROWS: usize = 1 << 14;
/// Up to this many offsets are ranked one by one, which saves listing all members.
const FEW_OFFSETS: usize = 32;

/// Some rows of a key, sorted by offset and time. It is cheap to clone.
///
/// Filters narrow a [`RowMask`] without unpacking the columns. A mask belongs to the chunk that made
/// it: with any other chunk, a call may panic.
///
/// ```
/// use bitshelf::{Cells, Rows, StoredRows};
/// let mut rows = Rows { offsets: vec![7, 7, 9], times: vec![1, 2, 1], ..Rows::default() };
/// rows.columns.insert("amount".into(), Cells { values: vec![30, 500, 200], texts: None });
/// for chunk in StoredRows::of(&rows)?.chunks(0..=u64::MAX) {
///     let (chunk, mut buyers) = (chunk?, Vec::new());
///     let (amounts, mut large) = (chunk.column("amount").unwrap(), chunk.all());
///     amounts.keep_within(100..=i64::MAX, &mut large);
///     chunk.append_distinct_offsets(&large, &mut buyers);
///     assert_eq!((amounts.sum(&large), buyers), (700, vec![7, 9]));
/// }
/// # Ok::<(), bitshelf::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct RowChunk(Arc<Contents>);

#[derive(Debug)]
struct Contents {
    members: Arc<Chunk>,
    /// The first row of each member.
    starts: RowMask,
    /// For each word of `starts`, how many members start before it.
    ranks: Vec<u32>,
    times: PackedColumn,
    /// In order of name.
    columns: Vec<(Box<str>, PackedColumn)>,
}

#[expect(clippy::len_without_is_empty, reason = "a chunk is never empty")]
impl RowChunk {
    fn new(
        members: Chunk,
        starts: RowMask,
        times: PackedColumn,
        columns: Vec<(Box<str>, PackedColumn)>,
    ) -> Self {
        let ranks = starts.words().iter().scan(0, |rank, word| {
            Some(std::mem::replace(rank, *rank + word.count_ones()))
        });
        Self(Arc::new(Contents {
            members: Arc::new(members),
            ranks: ranks.collect(),
            starts,
            times,
            columns,
        }))
    }

    /// Its number of rows, which is at least 1.
    pub fn len(&self) -> usize {
        self.0.times.len()
    }

    /// A mask of every row.
    pub fn all(&self) -> RowMask {
        RowMask::of_range(self.len(), 0..self.len())
    }

    /// A mask of the rows of these offsets.
    pub fn within(&self, offsets: RangeInclusive<u64>) -> RowMask {
        RowMask::of_range(self.len(), self.rows_of(self.ranks_of(offsets)))
    }

    /// The ranks of the members among these offsets.
    fn ranks_of(&self, offsets: RangeInclusive<u64>) -> Range<usize> {
        let up_to = |offset| self.0.members.count_between(0, offset) as usize;
        let before = offsets.start().checked_sub(1).map_or(0, up_to);
        before..up_to(*offsets.end()).max(before)
    }

    /// A mask of the rows of some ascending offsets.
    pub fn among(&self, offsets: &[u64]) -> RowMask {
        let (members, mut mask) = (&self.0.members, RowMask::none(self.len()));
        if offsets.len() <= FEW_OFFSETS {
            for offset in offsets.iter().filter(|offset| members.contains(**offset)) {
                let up_to = members.count_between(0, *offset) as usize;
                mask.insert(self.rows_of(up_to - 1..up_to));
            }
            return mask;
        }
        let ranks = self.ranks_of(offsets[0]..=offsets[offsets.len() - 1]);
        let (mut rank, listed) = (ranks.start, self.list_members(ranks));
        let mut members = &listed[..];
        for offset in offsets {
            let passed = gallop(members, |member| member < offset);
            (members, rank) = (&members[passed..], rank + passed);
            if members.first() == Some(offset) {
                mask.insert(self.rows_of(rank..rank + 1));
            }
        }
        mask
    }

    /// The rows' times. A time of `i64::MIN` counts as a missing cell.
    pub fn times(&self) -> RowColumn<'_> {
        RowColumn(&self.0.times)
    }

    /// A column, unless every row of this chunk lacks it.
    pub fn column(&self, name: &str) -> Option<RowColumn<'_>> {
        let columns = &self.0.columns;
        let index = columns.binary_search_by_key(&name, |(own, _)| own).ok()?;
        Some(RowColumn(&columns[index].1))
    }

    /// The columns that some row has, in order of name.
    pub fn columns(&self) -> impl ExactSizeIterator<Item = (&str, RowColumn<'_>)> {
        let columns = self.0.columns.iter();
        columns.map(|(name, column)| (&**name, RowColumn(column)))
    }

    /// Appends the offset of each row in the mask.
    pub fn append_offsets(&self, mask: &RowMask, out: &mut Vec<u64>) {
        self.append_members::<false>(mask, out);
    }

    /// Appends each offset that has a row in the mask, once.
    pub fn append_distinct_offsets(&self, mask: &RowMask, out: &mut Vec<u64>) {
        self.append_members::<true>(mask, out);
    }

    fn append_members<const DISTINCT: bool>(&self, mask: &RowMask, out: &mut Vec<u64>) {
        let Some(rows) = mask.hull() else { return };
        let (starts, ranks) = (self.0.starts.words(), &self.0.ranks);
        let rank_of = |row: usize| {
            let begun = starts[row / 64] << (63 - row % 64);
            (ranks[row / 64] + begun.count_ones()) as usize - 1
        };
        let skipped = rank_of(rows.start);
        let members = self.list_members(skipped..rank_of(rows.end - 1) + 1);
        let (mut len, mut previous) = (out.len(), usize::MAX);
        out.resize(len + mask.count() as usize, 0);
        let room = &mut out[..];
        vectorized!(_ => for word in rows.start / 64..rows.end.div_ceil(64) {
            let (mut chosen, begun, before) = (mask.words()[word], starts[word], ranks[word]);
            if chosen == u64::MAX && !DISTINCT {
                let mut begun_so_far = before as usize;
                for (row, offset) in room[len..len + 64].iter_mut().enumerate() {
                    begun_so_far += (begun >> row & 1) as usize;
                    *offset = members[begun_so_far - 1 - skipped];
                }
                (len, chosen) = (len + 64, 0);
            }
            while chosen != 0 {
                let up_to_row = chosen ^ (chosen - 1);
                let rank = (before + (begun & up_to_row).count_ones()) as usize - 1;
                room[len] = members[rank - skipped];
                len += usize::from(!DISTINCT || rank != previous);
                (previous, chosen) = (rank, chosen & (chosen - 1));
            }
        });
        out.truncate(len);
    }

    /// The members with these ranks.
    fn list_members(&self, ranks: Range<usize>) -> Vec<u64> {
        let (mut members, mut start) = (Vec::with_capacity(ranks.len().min(self.len())), 0);
        for (piece, count) in self.0.members.pieces() {
            let end = start + count as usize;
            if start.max(ranks.start) < end.min(ranks.end) {
                let member = |rank: usize| piece.select((rank - start) as u64);
                let first = (start < ranks.start).then(|| member(ranks.start));
                let last = (ranks.end < end).then(|| member(ranks.end - 1));
                let (first, last) = (first.flatten(), last.flatten());
                piece.append_between(first.unwrap_or(0), last.unwrap_or(u64::MAX), &mut members);
            }
            start = end;
        }
        members
    }

    /// The rows of the members with these ranks.
    fn rows_of(&self, ranks: Range<usize>) -> Range<usize> {
        let first_row = |rank: usize| {
            let word = (self.0.ranks).partition_point(|before| *before as usize <= rank) - 1;
            let earlier = self.0.ranks[word] as usize..rank;
            match earlier.fold(self.0.starts.words()[word], |bits, _| bits & (bits - 1)) {
                0 => self.len(),
                bits => word * 64 + bits.trailing_zeros() as usize,
            }
        };
        first_row(ranks.start)..first_row(ranks.end)
    }

    pub(crate) fn members(&self) -> &Arc<Chunk> {
        &self.0.members
    }

    pub(crate) fn lacks_times(&self) -> bool {
        self.0.times.has_missing()
    }

    /// Its first and last offset.
    pub(crate) fn bounds(&self) -> (u64, u64) {
        let members = &self.0.members;
        let bounds = members.piece(0).first_from(0).zip(members.last());
        bounds.expect("a chunk is never empty")
    }

    /// The memory that its contents take.
    pub(crate) fn bytes(&self) -> usize {
        let own = &*self.0;
        let columns = (own.columns.iter()).map(|(name, column)| name.len() + column.bytes());
        let starts = own.starts.bytes() + size_of_val(&*own.ranks);
        own.members.bytes() + starts + own.times.bytes() + columns.sum::<usize>()
    }

    /// Whether each offset's rows are in order of time. Decoding leaves this slow check out.
    pub(crate) fn is_sorted(&self) -> bool {
        let (all, mut offsets, mut times) = (self.all(), Vec::new(), Vec::new());
        self.append_offsets(&all, &mut offsets);
        self.times().append(&all, &mut times);
        offsets.iter().zip(&times).is_sorted()
    }
}
