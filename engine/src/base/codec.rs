//! The pieces that stored records and log records are made of.

/// Gaps that share one width in a packed list.
const GAP_GROUP: usize = 32;
/// A gap of up to this many bits can be read with one 8-byte load, wherever it starts.
const WIDEST_PACKED: u32 = 56;

/// Bytes that no version of bitshelf writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Malformed;

pub type Decoded<T> = Result<T, Malformed>;

pub fn ensure(holds: bool) -> Decoded<()> {
    if holds { Ok(()) } else { Err(Malformed) }
}

pub trait Encode {
    /// Seven bits a byte, lowest first; the top bit says that more follow.
    fn put_number(&mut self, number: u64);
    /// As a number: twice its size, less 1 if it is negative.
    fn put_signed(&mut self, number: i64);
    fn put_optional(&mut self, number: Option<u64>);
    fn put_bytes(&mut self, bytes: &[u8]);
    /// Ascending offsets as their count, the first, and then bit-packed groups of gaps.
    fn put_offsets(&mut self, offsets: &[u64]);
}

impl Encode for Vec<u8> {
    #[inline]
    fn put_number(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.push(number as u8);
    }

    fn put_signed(&mut self, number: i64) {
        self.put_number((number << 1 ^ number >> 63) as u64);
    }

    fn put_optional(&mut self, number: Option<u64>) {
        self.push(number.is_some().into());
        number
            .into_iter()
            .for_each(|number| self.put_number(number));
    }

    fn put_bytes(&mut self, bytes: &[u8]) {
        self.put_number(bytes.len() as u64);
        self.extend_from_slice(bytes);
    }

    fn put_offsets(&mut self, offsets: &[u64]) {
        self.put_number(offsets.len() as u64);
        let Some((first, later)) = offsets.split_first() else {
            return;
        };
        self.put_number(*first);
        for (group, before) in later.chunks(GAP_GROUP).zip(offsets.chunks(GAP_GROUP)) {
            let mut gaps = [0; GAP_GROUP];
            for ((gap, offset), before) in gaps.iter_mut().zip(group).zip(before) {
                *gap = offset - before - 1;
            }
            let width = match u64::BITS - gaps.iter().fold(0, |any, gap| any | gap).leading_zeros()
            {
                width @ ..=WIDEST_PACKED => width as usize,
                _ => 64,
            };
            let mut packed = [0; GAP_GROUP * 8 + 8];
            if 4 * width <= WIDEST_PACKED as usize {
                // Each step of packing waits for the one before, so narrow gaps go four at a time.
                let fours = gaps[..group.len().next_multiple_of(4)].as_chunks().0.iter();
                let join =
                    |[a, b, c, d]: &[u64; 4]| a | b << width | (c | d << width) << (2 * width);
                pack(fours.map(join), 4 * width, &mut packed);
            } else {
                pack(gaps[..group.len()].iter().copied(), width, &mut packed);
            }
            self.push(width as u8);
            self.extend_from_slice(&packed[..(group.len() * width).div_ceil(8)]);
        }
    }
}

/// Lays numbers of `width` bits end to end, lowest bit first. `out` needs 8 bytes to spare.
#[inline]
pub fn pack(numbers: impl Iterator<Item = u64>, width: usize, out: &mut [u8]) {
    let (mut at, mut pending, mut held) = (0, 0u64, 0);
    for number in numbers {
        pending |= number << held;
        out[at..at + 8].copy_from_slice(&pending.to_le_bytes());
        let whole = (held + width) / 8;
        pending = pending.unbounded_shr(whole as u32 * 8);
        (at, held) = (at + whole, (held + width) % 8);
    }
}

/// Reads what [`Encode`] wrote, and never trusts it.
#[derive(Clone, Debug)]
pub struct Decoder<'a>(pub &'a [u8]);

impl<'a> Decoder<'a> {
    pub fn is_done(&self) -> bool {
        self.0.is_empty()
    }

    pub fn take(&mut self, len: usize) -> Decoded<&'a [u8]> {
        self.0.split_off(..len).ok_or(Malformed)
    }

    pub fn byte(&mut self) -> Decoded<u8> {
        self.0.split_off_first().copied().ok_or(Malformed)
    }

    #[inline]
    pub fn number(&mut self) -> Decoded<u64> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err(Malformed)
    }

    pub fn signed(&mut self) -> Decoded<i64> {
        let number = self.number()?;
        Ok((number >> 1) as i64 ^ -((number & 1) as i64))
    }

    #[inline]
    pub fn number_to(&mut self, max: u64) -> Decoded<u64> {
        let number = self.number()?;
        ensure(number <= max).map(|()| number)
    }

    /// A number of items to come, each of which takes at least a byte.
    pub fn count(&mut self) -> Decoded<usize> {
        Ok(self.number_to(self.0.len() as u64)? as usize)
    }

    pub fn optional(&mut self) -> Decoded<Option<u64>> {
        (self.byte()? != 0).then(|| self.number()).transpose()
    }

    #[inline]
    pub fn bytes(&mut self) -> Decoded<&'a [u8]> {
        let len = self.count()?;
        self.take(len)
    }

    pub fn offsets(&mut self) -> Decoded<Vec<u64>> {
        let count = self.number_to((self.0.len() * GAP_GROUP) as u64)? as usize;
        let mut offsets = vec![0; count];
        let Some((first, later)) = offsets.split_first_mut() else {
            return Ok(offsets);
        };
        *first = self.number()?;
        let (mut offset, mut ascending) = (*first, true);
        let mut packed = [0; GAP_GROUP * 8 + 8];
        for group in later.chunks_mut(GAP_GROUP) {
            let width = u32::from(self.byte()?);
            ensure(width <= WIDEST_PACKED || width == 64)?;
            let bytes = self.take((group.len() * width as usize).div_ceil(8))?;
            packed[..bytes.len()].copy_from_slice(bytes);
            let mask = u64::MAX.unbounded_shr(64 - width);
            for (index, slot) in group.iter_mut().enumerate() {
                let bit = index * width as usize;
                let word: u64 = bytemuck::pod_read_unaligned(&packed[bit / 8..][..8]);
                *slot = offset
                    .wrapping_add(word >> (bit % 8) & mask)
                    .wrapping_add(1);
                ascending &= *slot > offset;
                offset = *slot;
            }
        }
        ensure(ascending).map(|()| offsets)
    }
}
