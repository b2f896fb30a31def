//! Random arguments, placed where the engine changes its ways: at word, page and chunk borders, at
//! the densities where encodings change, and at the ends of the offset range.

use std::ops::RangeInclusive;

use bitshelf::{Key, Space};
use fastrand::Rng;

const PAGE: u64 = 1 << 16;

/// How much data a run makes.
#[derive(Clone, Copy, Debug)]
pub struct Scale {
    /// The most offsets that one write names.
    pub batch: u64,
    /// The most pages that one region of offsets covers.
    pub pages: u64,
}

impl Scale {
    pub const TINY: Self = Self {
        batch: 40,
        pages: 2,
    };
    pub const PAGES: Self = Self {
        batch: 6_000,
        pages: 4,
    };
    pub const CHUNKS: Self = Self {
        batch: 120_000,
        pages: 40,
    };
}

/// The few regions and keys that one run keeps coming back to, so that its writes collide.
pub struct Terrain {
    pub rng: Rng,
    scale: Scale,
    regions: Vec<RangeInclusive<u64>>,
    /// Scattered ids are a fixed pseudo-random sequence, so that keys share some.
    scatter: Option<u64>,
    keys: usize,
}

impl Terrain {
    pub fn new(seed: u64, scale: Scale) -> Self {
        let mut rng = Rng::with_seed(seed);
        let regions = (0..rng.usize(1..=3))
            .map(|_| {
                let width = [
                    200,
                    3_000,
                    PAGE + 200,
                    scale.pages * PAGE,
                    scale.pages * PAGE,
                ][rng.usize(..5)];
                let start = match rng.u8(..7) {
                    0..3 => 0,
                    3 => PAGE - 100,
                    4 => (1 << 32) - width / 2,
                    5 => rng.u64(..1 << 63),
                    _ => u64::MAX - width,
                };
                start..=start + width
            })
            .collect();
        let scatter = (rng.u8(..3) == 0).then(|| [0, 20, 30, 34][rng.usize(..4)]);
        let keys = rng.usize(2..=7);
        Self {
            rng,
            scale,
            regions,
            scatter,
            keys,
        }
    }

    pub fn one_in(&mut self, chances: u32) -> bool {
        self.rng.u32(..chances) == 0
    }

    /// From 0 to `most`, with small and large both common.
    pub fn size(&mut self, most: u64) -> u64 {
        match self.rng.bool() {
            true => self.rng.u64(..=most),
            false => self.rng.u64(..=most) >> self.rng.u32(..=most.max(1).ilog2()),
        }
    }

    pub fn batch_size(&mut self) -> u64 {
        self.size(self.scale.batch)
    }

    pub fn key(&mut self) -> Key {
        let index = self.rng.usize(..self.keys);
        match self.rng.u8(..40) {
            0 => Key::in_space(Space(1), format!("k{index}")),
            1 => Key::new(&b""[..]),
            2 => Key::new(&b"k\xff\0"[..]),
            3 => Key::new(format!("k{index}0")),
            _ => Key::new(format!("k{index}")),
        }
    }

    pub fn id(&mut self) -> Vec<u8> {
        let number = self.size(self.scale.batch.min(3_000));
        match number % 5 {
            _ if number == 7 => Vec::new(),
            0 => number.to_string().into(),
            1 => format!("user{number}@example.com").into(),
            2 => format!("{number:08x}-0000-4000-8000-00000000abcd").into(),
            3 => number.to_le_bytes().into(),
            _ => format!("{number:0width$}", width = number as usize % 300).into(),
        }
    }

    pub fn ids(&mut self) -> Vec<Vec<u8>> {
        (0..self.batch_size().min(1_500))
            .map(|_| self.id())
            .collect()
    }

    pub fn offset(&mut self) -> u64 {
        if self.scatter.is_some() && self.one_in(3) {
            return self.scattered();
        }
        let region = self.region();
        let offset = self.rng.u64(region.clone());
        match self.rng.u8(..10) {
            0 => *region.start(),
            1 => *region.end(),
            2 => offset - offset % PAGE,
            3 => offset | (PAGE - 1),
            4 => offset | 63,
            _ => offset,
        }
    }

    /// A range small enough for the model to spell out.
    pub fn range(&mut self) -> RangeInclusive<u64> {
        let start = self.offset();
        let end = start.saturating_add(self.size(self.scale.batch * 2));
        match self.rng.u8(..16) {
            0 if end > start => end..=start,
            1 if self.scale.batch > PAGE / 16 => start..=end | (PAGE - 1),
            _ => start..=end,
        }
    }

    /// A range of any width.
    pub fn window(&mut self) -> RangeInclusive<u64> {
        let (a, b) = (self.offset(), self.offset());
        match self.rng.u8(..8) {
            0 => 0..=a,
            1 => a..=u64::MAX,
            2..5 => self.range(),
            _ => a.min(b)..=a.max(b),
        }
    }

    /// A batch of offsets: sorted or not, perhaps with duplicates.
    pub fn offsets(&mut self) -> Vec<u64> {
        let count = self.batch_size() as usize;
        let (region, start) = (self.region(), self.offset());
        let mut offsets: Vec<u64> = match self.rng.u8(..6) {
            0 => (0..count.min(50)).map(|_| self.offset()).collect(),
            1 if self.scatter.is_some() => (0..count).map(|_| self.scattered()).collect(),
            1 | 2 => (0..count).map(|_| self.rng.u64(region.clone())).collect(),
            3 => {
                let gap = [2, 8, 28, 32, 500, 20_000][self.rng.usize(..6)];
                walk(*region.start(), count, || self.rng.u64(..=gap))
            }
            4 => {
                let run = self.rng.u32(2..500);
                walk(start, count, || {
                    if self.one_in(run) {
                        self.rng.u64(..900)
                    } else {
                        1
                    }
                })
            }
            _ => {
                let step = self.rng.u64(1..=17);
                walk(start, count, || step)
            }
        };
        match self.rng.u8(..3) {
            0 => self.rng.shuffle(&mut offsets),
            1 => offsets.sort(),
            _ => {}
        }
        offsets
    }

    /// Words of one density: from nearly empty to nearly full.
    pub fn words(&mut self, most: u64) -> Vec<u64> {
        let (len, density) = (self.size(most), self.rng.u8(..5));
        let mut word = || match (density, self.rng.u64(..)) {
            (0, bits) => u64::from(bits % 4 == 0) << (bits >> 58),
            (1, bits) => (0..3).fold(bits, |bits, _| bits & self.rng.u64(..)),
            (2, bits) => (bits % 2) * u64::MAX,
            (3, bits) => !(u64::from(bits % 9 == 0) << (bits >> 58)),
            (_, bits) => bits,
        };
        (0..len).map(|_| word()).collect()
    }

    fn region(&mut self) -> RangeInclusive<u64> {
        self.regions[self.rng.usize(..self.regions.len())].clone()
    }

    fn scattered(&mut self) -> u64 {
        let index = self.rng.u64(..self.scale.batch);
        index.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> self.scatter.unwrap_or(0)
    }
}

fn walk(start: u64, count: usize, mut gap: impl FnMut() -> u64) -> Vec<u64> {
    std::iter::successors(Some(start), |offset| offset.checked_add(gap()))
        .take(count)
        .collect()
}
