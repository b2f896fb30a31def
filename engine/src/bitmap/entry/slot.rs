//! A slot: one chunk of a key, plus the bits flipped since that chunk was built.
//!
//! Snapshots forbid changing a chunk in place, and copying 64 KiB for each bit would be slow. So
//! small writes gather in a short list, which is folded into a new chunk when it gets long. Only
//! a chunk that the transaction has built, and shares with no one, is changed where it is.

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use crate::Result;
use crate::base::BlobId;
use crate::bitmap::chunk::{Chunk, SMALL_BYTES, SPLIT_BYTES};
use crate::bitmap::page::{Change, first_offset, last_offset, page_of};
use crate::bitmap::{ChunkSource, Span, sorted};

/// A slot holds at most one flip for this many bytes of its chunk.
const BYTES_PER_FLIP: usize = 128;
/// A write with more than one offset for this many bytes of the chunk rebuilds it, which is then
/// quicker than looking each offset up.
const BYTES_PER_LOOKUP: usize = 256;

#[derive(Clone, Debug)]
pub enum Base {
    Blob(BlobId),
    Memory(Arc<Chunk>),
    /// Only in a computed input of a query, never in a key.
    Computed(Recipe),
}

/// A way to compute a chunk that memory has no room for. The box keeps a slot as small as it is.
#[derive(Clone)]
pub struct Recipe(Arc<Box<dyn Fn() -> Result<Chunk> + Send + Sync>>);

impl Recipe {
    pub fn new(compute: impl Fn() -> Result<Chunk> + Send + Sync + 'static) -> Self {
        Self(Arc::new(Box::new(compute)))
    }

    #[cold]
    pub fn follow(&self) -> Result<Arc<Chunk>> {
        self.0().map(Arc::new)
    }
}

impl fmt::Debug for Recipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Recipe")
    }
}

#[derive(Clone, Debug)]
pub struct Slot {
    /// Page numbers that bound its offsets. In a key of rows, its first and last offset themselves.
    pub first: u64,
    pub last: u64,
    pub count: u64,
    /// About the memory that the chunk takes once loaded.
    pub bytes: u32,
    /// Whether the chunk is, or is to be, stored compressed.
    pub cold: bool,
    pub base: Base,
    pub flips: Option<Arc<Vec<u64>>>,
}

pub struct Edit {
    pub slots: SmallVec<[Slot; 1]>,
    pub changed: u64,
}

impl From<Arc<Chunk>> for Slot {
    fn from(chunk: Arc<Chunk>) -> Self {
        let (first, last) = match &*chunk {
            Chunk::Rows(rows) => rows.bounds(),
            other => other.span(),
        };
        Self {
            first,
            last,
            count: chunk.count(),
            bytes: chunk.bytes() as u32,
            cold: false,
            base: Base::Memory(chunk),
            flips: None,
        }
    }
}

impl From<Chunk> for Slot {
    fn from(chunk: Chunk) -> Self {
        Arc::new(chunk).into()
    }
}

impl Slot {
    pub fn span(&self) -> Span {
        Span {
            first: self.first,
            last: self.last,
        }
    }

    /// In a key of rows, whether it may hold some of these offsets.
    pub fn overlaps(&self, offsets: &RangeInclusive<u64>) -> bool {
        self.first.max(*offsets.start()) <= self.last.min(*offsets.end())
    }

    /// In a key of rows, those of some ascending offsets that it may hold.
    pub fn offsets_among<'a>(&self, offsets: &'a [u64]) -> &'a [u64] {
        let later = &offsets[offsets.partition_point(|offset| *offset < self.first)..];
        &later[..later.partition_point(|offset| *offset <= self.last)]
    }

    #[inline]
    pub fn flips(&self) -> &[u64] {
        self.flips.as_deref().map_or(&[], Vec::as_slice)
    }

    /// The blob that holds exactly its contents.
    pub fn blob(&self) -> Option<BlobId> {
        match self.base {
            Base::Blob(id) if self.flips.is_none() => Some(id),
            _ => None,
        }
    }

    /// The chunk in memory that holds exactly its contents.
    pub fn in_memory(&self) -> Option<&Chunk> {
        match &self.base {
            Base::Memory(chunk) if self.flips.is_none() => Some(chunk),
            _ => None,
        }
    }

    pub fn unwritten(&self) -> u64 {
        let base = match &self.base {
            Base::Blob(_) | Base::Computed(_) => 0,
            Base::Memory(_) => self.bytes.into(),
        };
        base + size_of_val(self.flips()) as u64
    }

    /// Whether both certainly hold the same offsets.
    pub fn is_same(&self, other: &Self) -> bool {
        let same_base = match (&self.base, &other.base) {
            (Base::Blob(a), Base::Blob(b)) => a == b,
            (Base::Memory(a), Base::Memory(b)) => Arc::ptr_eq(a, b),
            _ => false,
        };
        same_base && self.flips() == other.flips()
    }

    /// Whether the slot holds `offset`, given its chunk without the flips.
    #[inline]
    pub fn contains(&self, base: &Chunk, offset: u64) -> bool {
        base.contains(offset) != self.find_flip(offset).is_ok()
    }

    /// The index of `offset` among the flips, or else where it would go.
    #[inline]
    fn find_flip(&self, offset: u64) -> Result<usize, usize> {
        const NEAR: usize = 16;
        let flips = self.flips();
        let offsets = (first_offset(self.first), last_offset(self.last));
        let guess = || sorted::guess(flips.len(), offsets, offset);
        let at = sorted::search_near(flips, NEAR, guess, |flip| *flip < offset);
        if flips.get(at) == Some(&offset) {
            Ok(at)
        } else {
            Err(at)
        }
    }

    /// Tells `found` whether it holds each of some ascending offsets, in turn.
    #[inline]
    pub fn contains_each(&self, base: &Chunk, offsets: &[u64], mut found: impl FnMut(bool)) {
        let (mut offsets_left, mut flips) = (offsets.iter(), self.flips());
        base.contains_each(offsets, |in_base| {
            let offset = offsets_left.next();
            flips = sorted::skip_below(flips, offset.copied().unwrap_or(0));
            found(in_base != (flips.first() == offset));
        });
    }

    /// The flips from `first` to `last`.
    pub fn flips_between(&self, first: u64, last: u64) -> &[u64] {
        let later = &self.flips()[self.flips().partition_point(|flip| *flip < first)..];
        &later[..sorted::gallop(later, |flip| *flip <= last)]
    }

    /// Flips one bit of its pages without copying the chunk, and says whether it could.
    pub fn flip(&mut self, offset: u64, was_set: bool) -> bool {
        if was_set && self.count == 1 {
            return false;
        }
        let bytes = self.bytes as usize;
        if let Base::Memory(chunk) = &mut self.base
            && let Some(unshared) = Arc::get_mut(chunk)
            && unshared.flip(offset)
        {
            self.bytes = unshared.bytes() as u32;
        } else if takes_flips(bytes) && (self.flips().len() + 1) * BYTES_PER_FLIP <= bytes {
            let place = self.find_flip(offset);
            match (self.flips.as_mut().and_then(Arc::get_mut), place) {
                (Some(unshared), Ok(at)) => drop(unshared.remove(at)),
                (Some(unshared), Err(at)) => unshared.insert(at, offset),
                (None, _) => {
                    let flips = sorted::edit(self.flips(), &[offset], Change::Flip);
                    self.flips = Some(Arc::new(flips));
                }
            }
            self.flips.take_if(|flips| flips.is_empty());
        } else {
            return false;
        }
        self.count = if was_set {
            self.count - 1
        } else {
            self.count + 1
        };
        self.cold = false;
        true
    }

    /// What replaces `slot` when `change` is applied to some ascending offsets.
    pub fn edit(
        slot: Option<&Self>,
        source: &impl ChunkSource,
        offsets: &[u64],
        change: Change,
    ) -> Result<Edit> {
        let Some(slot) = slot else {
            return Ok(Self::rebuild(&Chunk::EMPTY, offsets, change));
        };
        let base = source.base(slot)?;
        let bytes = base.bytes();
        if !takes_flips(bytes) || offsets.len() * BYTES_PER_LOOKUP > bytes {
            return Ok(Self::rebuild(&*source.chunk(slot)?, offsets, change));
        }

        let mut held = SmallVec::<[bool; 128]>::new();
        slot.contains_each(&base, offsets, |was_set| held.push(was_set));
        let (mut toggled, mut count) = (SmallVec::<[u64; 128]>::new(), slot.count);
        for (offset, was_set) in offsets.iter().zip(held) {
            if change.apply(was_set) != was_set {
                toggled.push(*offset);
                count = if was_set { count - 1 } else { count + 1 };
            }
        }
        let changed = toggled.len() as u64;
        if toggled.is_empty() || count == 0 {
            return Ok(Edit {
                slots: SmallVec::new(),
                changed,
            });
        }
        let flips = sorted::edit(slot.flips(), &toggled, Change::Flip);
        if flips.len() * BYTES_PER_FLIP > bytes {
            return Ok(Edit {
                changed,
                ..Self::rebuild(&base, &flips, Change::Flip)
            });
        }
        let slots = smallvec![Self {
            first: slot.first.min(page_of(toggled[0])),
            last: slot.last.max(page_of(toggled[toggled.len() - 1])),
            count,
            bytes: bytes as u32,
            cold: slot.cold && flips.is_empty(),
            base: slot.base.clone(),
            flips: (!flips.is_empty()).then(|| Arc::new(flips)),
        }];
        Ok(Edit { slots, changed })
    }

    fn rebuild(chunk: &Chunk, offsets: &[u64], change: Change) -> Edit {
        let slots: SmallVec<[Self; 1]> = chunk
            .edited(offsets, change)
            .into_iter()
            .map(Self::from)
            .collect();
        let changed = match change {
            Change::Flip => offsets.len() as u64,
            _ => chunk
                .count()
                .abs_diff(slots.iter().map(|slot| slot.count).sum()),
        };
        Edit { slots, changed }
    }
}

/// Whether a chunk of this size gathers flips. A smaller one is quicker to copy, and a larger one
/// has to be rebuilt anyway, to split it.
fn takes_flips(bytes: usize) -> bool {
    (SMALL_BYTES..=SPLIT_BYTES).contains(&bytes)
}
