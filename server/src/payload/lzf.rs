//! LZF, with which Redis compresses a string.
//!
//! A stream is a list of items. A first byte below 32 announces that many literal bytes, plus one.
//! Any other item repeats earlier output: three bits of length, a further byte of length if those
//! are all set, and thirteen bits of distance.

use super::{Input, Parsed, require};

const LONGEST_LITERAL: usize = 32;
const SHORTEST_REPEAT: usize = 3;
const LONGEST_REPEAT: usize = 264;
const FARTHEST: usize = 8192;

enum Item<'a> {
    Literal(&'a [u8]),
    Repeat { distance: usize, len: usize },
}

fn item<'a>(input: &mut Input<'a>) -> Parsed<Item<'a>> {
    let first = input.byte()?;
    let len = match usize::from(first >> 5) {
        0 => return input.bytes(u64::from(first) + 1).map(Item::Literal),
        7 => 9 + usize::from(input.byte()?),
        short => 2 + short,
    };
    let distance = 1 + (usize::from(first & 31) << 8 | usize::from(input.byte()?));
    Ok(Item::Repeat { distance, len })
}

/// A stream that is known to expand to `len` bytes.
#[derive(Clone, Copy)]
pub struct Stream<'a> {
    items: &'a [u8],
    pub len: u64,
}

impl<'a> Stream<'a> {
    pub fn check(items: &'a [u8], len: u64) -> Parsed<Self> {
        let (mut input, mut expanded) = (Input(items), 0);
        while !input.0.is_empty() {
            expanded += match item(&mut input)? {
                Item::Literal(bytes) => bytes.len(),
                Item::Repeat { distance, len } => {
                    require(distance as u64 <= expanded).map(|()| len)?
                }
            } as u64;
        }
        require(expanded == len).map(|()| Self { items, len })
    }

    /// Passes the output to `take` in pieces of about `piece_bytes`.
    pub fn expand<E>(
        self,
        piece_bytes: usize,
        mut take: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let (mut input, mut out, mut taken) = (Input(self.items), Vec::new(), 0);
        while let Ok(item) = item(&mut input) {
            match item {
                Item::Literal(bytes) => out.extend_from_slice(bytes),
                Item::Repeat { distance, len } => {
                    // A repeat may be longer than its distance, and then repeats its own output.
                    let (start, end) = (out.len() - distance, out.len() + len);
                    while out.len() < end {
                        out.extend_from_within(start..out.len().min(start + end - out.len()));
                    }
                }
            }
            if out.len() - taken >= piece_bytes {
                take(&out[taken..])?;
                out.drain(..out.len().saturating_sub(FARTHEST));
                taken = out.len();
            }
        }
        take(&out[taken..])
    }
}

/// The most bytes that [`compress`] takes at a time.
pub const PIECE_BYTES: usize = 1 << 16;

/// Adds the items of one piece to `out`. The items of several pieces, end to end, are one stream.
pub fn compress(piece: &[u8], out: &mut Vec<u8>) {
    debug_assert!(piece.len() <= PIECE_BYTES);
    let add_literals = |bytes: &[u8], out: &mut Vec<u8>| {
        for literal in bytes.chunks(LONGEST_LITERAL) {
            out.push(literal.len() as u8 - 1);
            out.extend_from_slice(literal);
        }
    };
    // Where three bytes with each hash were last seen.
    let mut seen = [0u16; 1 << 12];
    let (mut at, mut unwritten) = (0, 0);
    while let Some(&[a, b, c]) = piece[at..].first_chunk() {
        let hash = u32::from_le_bytes([a, b, c, 0]).wrapping_mul(0x9e37_79b1) >> 20;
        let earlier = usize::from(std::mem::replace(&mut seen[hash as usize], at as u16));
        let pairs = piece[earlier..].iter().zip(&piece[at..]);
        let len = (pairs.take(LONGEST_REPEAT).take_while(|(x, y)| x == y)).count();
        if len < SHORTEST_REPEAT || !(1..=FARTHEST).contains(&(at - earlier)) {
            at += 1;
            continue;
        }
        add_literals(&piece[unwritten..at], out);
        let [high, low] = ((at - earlier - 1) as u16).to_be_bytes();
        match len {
            ..9 => out.extend([((len - 2) as u8) << 5 | high, low]),
            _ => out.extend([7 << 5 | high, (len - 9) as u8, low]),
        }
        at += len;
        unwritten = at;
    }
    add_literals(&piece[unwritten..], out);
}
