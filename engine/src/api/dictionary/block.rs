//! Packs a block of cells into the bits in which they differ.
//!
//! Each of a cell's three numbers is stored as its distance from a line through those of the whole
//! block. So ids below a million take 20 bits, consecutive ones take one, and a common prefix takes
//! none. All cells of a block take the same number of bits, so each can be read by itself.

use super::cell::Cell;

pub const BLOCK_CELLS: usize = 1024;
/// The most words that one cell can touch.
pub const CELL_WORDS: usize = 4;

pub type Header = [u64; 8];

/// The cells of one block, with each of their three numbers in a column.
pub struct Columns([[u64; BLOCK_CELLS]; 3]);

impl Columns {
    pub const EMPTY: Self = Self([[0; _]; _]);

    #[inline]
    pub fn put(&mut self, place: usize, Cell([tag, low, high]): Cell) {
        (self.0[0][place], self.0[1][place], self.0[2][place]) = (tag, low, high);
    }

    #[inline]
    pub fn get(&self, place: usize) -> Cell {
        Cell([0, 1, 2].map(|part| self.0[part][place]))
    }
}

/// The number at a place is `base + step * place + (distance << shift)`, wrapping.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Line {
    base: u64,
    step: u64,
    shift: u32,
    /// The bits that a distance takes.
    width: u32,
}

/// How to read the cells of one block. A cell whose bits are all zero has been forgotten.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Block {
    /// Where its bits start among those of all blocks, in words.
    start: u64,
    lines: [Line; 3],
}

impl Line {
    /// The narrowest line with this step for numbers and their places. No distance from it is below
    /// `margin`, unless it is as wide as a number.
    fn fit(numbers: impl Iterator<Item = (u64, u64)>, step: u64, margin: u64) -> Self {
        let mut heights =
            numbers.map(|(place, number)| number.wrapping_sub(step.wrapping_mul(place)));
        let first = heights.next().unwrap_or(0);
        let (mut least, mut most, mut differing) = (0, 0, 0);
        for height in heights {
            let apart = height.wrapping_sub(first) as i64;
            (least, most, differing) = (least.min(apart), most.max(apart), differing | apart);
        }
        let shift = differing.trailing_zeros() % u64::BITS;
        let range = most.abs_diff(least) >> shift;
        let below = first
            .wrapping_add_signed(least)
            .wrapping_sub(margin << shift);
        // The base outlives an id that is forgotten, so it is rounded down to say little about it.
        let slack = (below >> shift) % (1 << bit_width(range).saturating_sub(4));
        let width = bit_width(range.saturating_add(margin + slack)).min(u64::BITS - shift);
        Self {
            base: below - (slack << shift),
            step,
            shift,
            width,
        }
    }

    /// Whether distances may wrap around, so that any of them can be zero.
    fn is_full(&self) -> bool {
        self.shift + self.width == u64::BITS
    }

    #[inline]
    fn at(&self, place: u64) -> u64 {
        self.base.wrapping_add(self.step.wrapping_mul(place))
    }
}

impl Block {
    /// Appends the bits of `cells` to `words`, the first of which is word `first_word` of all blocks.
    pub fn pack(cells: &Columns, first_word: u64, words: &mut Vec<u64>) -> Self {
        let part = |part: usize| {
            let kept = (0..BLOCK_CELLS).filter(|place| !cells.get(*place).is_forgotten());
            kept.map(move |place| (place as u64, cells.0[part][place]))
        };
        // The margin in one of the parts keeps each cell from being all zeros.
        let mut low = Line::fit(part(1), 0, 1);
        if let Some(step) = cells.0[1][BLOCK_CELLS - 1].checked_sub(cells.0[1][0]) {
            let step = step.saturating_add(BLOCK_CELLS as u64 / 2) / (BLOCK_CELLS as u64 - 1);
            let sloping = Line::fit(part(1), step, 1);
            low = std::cmp::min_by_key(low, sloping, |line| line.width);
        }
        let tag = Line::fit(part(0), 0, low.is_full().into());
        let block = Self {
            start: first_word + words.len() as u64,
            lines: [tag, low, Line::fit(part(2), 0, 0)],
        };

        let (start, cell_bits) = (words.len(), block.cell_bits() as usize);
        let end = start + cell_bits * BLOCK_CELLS / 64;
        words.resize(end + 1, 0);
        let mut first_bit = start * 64;
        for (index, line) in block
            .lines
            .iter()
            .enumerate()
            .filter(|(_, it)| it.width > 0)
        {
            for (place, number) in part(index) {
                let bit = first_bit + place as usize * cell_bits;
                let distance = number.wrapping_sub(line.at(place)) >> line.shift;
                let moved = u128::from(distance) << (bit % 64);
                words[bit / 64] |= moved as u64;
                words[bit / 64 + 1] |= (moved >> 64) as u64;
            }
            first_bit += line.width as usize;
        }
        words.truncate(end);
        block
    }

    #[inline]
    fn cell_bits(&self) -> u64 {
        self.lines.iter().map(|line| u64::from(line.width)).sum()
    }

    /// The bits of the cell at `place`, among those of all blocks.
    #[inline]
    pub fn bits_of(&self, place: u64) -> std::ops::Range<u64> {
        let first = self.start * 64 + place * self.cell_bits();
        first..first + self.cell_bits()
    }

    /// The cell at `place`, given the words from the one in which it starts.
    #[inline]
    pub fn unpack(&self, place: u64, words: &[u64; CELL_WORDS + 1]) -> Cell {
        let (mut bit, mut any) = ((self.bits_of(place).start % 64) as usize, 0);
        let parts = self.lines.map(|line| {
            let pair = u128::from(words[bit / 64 + 1]) << 64 | u128::from(words[bit / 64]);
            let distance = (pair >> (bit % 64)) as u64 & u64::MAX.unbounded_shr(64 - line.width);
            (bit, any) = (bit + line.width as usize, any | distance);
            line.at(place).wrapping_add(distance << line.shift)
        });
        if any == 0 {
            Cell::default()
        } else {
            Cell(parts)
        }
    }

    pub fn encode(&self) -> Header {
        let [tag, low, high] = self.lines;
        let [a, b, c] = self
            .lines
            .map(|line| u64::from(line.width << 8 | line.shift));
        let sizes = a | b << 16 | c << 32;
        [
            sizes, self.start, tag.base, tag.step, low.base, low.step, high.base, high.step,
        ]
    }

    /// Any words make a block that can be read.
    pub fn decode(header: &Header) -> Self {
        let lines = [0, 1, 2].map(|index| {
            let [shift, width] = ((header[0] >> (16 * index)) as u16).to_le_bytes();
            Line {
                base: header[2 + 2 * index],
                step: header[3 + 2 * index],
                shift: u32::from(shift) % u64::BITS,
                width: u32::from(width).min(u64::BITS),
            }
        });
        let start = header[1] % (1 << 48);
        Self { start, lines }
    }
}

fn bit_width(number: u64) -> u32 {
    u64::BITS - number.leading_zeros()
}

#[test]
fn cells_come_back_from_any_block() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..400 {
        let shapes = [(); 2].map(|()| {
            let base = [0, 1, 1 << 63, u64::MAX, rng.u64(..)][rng.usize(..5)];
            let step = [0, 0, 1, rng.u64(..1 << 54)][rng.usize(..4)];
            (
                base,
                step,
                rng.u32(..64),
                [0, 1, 64, rng.u32(..=64)][rng.usize(..4)],
            )
        });
        let (tags, forgotten) = (rng.u64(1..65), [0, 1, 15, 16][rng.usize(..4)]);
        let cells: [_; BLOCK_CELLS] = std::array::from_fn(|place| {
            let [low, high] = shapes.map(|(base, step, shift, width)| {
                let noise = rng.u64(..).unbounded_shr(64 - width) << shift;
                base.wrapping_add(step * place as u64).wrapping_add(noise)
            });
            let cell = Cell([rng.u64(1..=tags), low, high]);
            if rng.u32(..16) < forgotten {
                Cell::default()
            } else {
                cell
            }
        });
        let (mut words, mut columns) = (vec![7], Columns::EMPTY);
        (0..)
            .zip(cells)
            .for_each(|(place, cell)| columns.put(place, cell));
        let block = Block::decode(&Block::pack(&columns, 0, &mut words).encode());
        words.extend([u64::MAX; CELL_WORDS + 1]);
        for (place, cell) in (0..).zip(cells) {
            let words = words[block.bits_of(place).start as usize / 64..].first_chunk();
            assert_eq!(block.unpack(place, words.unwrap()), cell);
        }
    }
}
