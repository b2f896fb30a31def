//! A short cell as one integer, which is compared, hashed and parsed without a loop over its bytes.

/// Up to 15 bytes, the first one lowest, with their number in the top byte.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Short(pub u128);

const ONES: u64 = u64::from_le_bytes([1; 8]);

impl Short {
    pub fn new(text: &[u8]) -> Option<Short> {
        let mut bytes = [0; 16];
        bytes[..15].get_mut(..text.len())?.copy_from_slice(text);
        Short::start_of(&bytes, text.len())
    }

    /// The first `length` bytes of `text`, if it goes on far enough to load sixteen at once.
    #[inline]
    pub fn start_of(text: &[u8], length: usize) -> Option<Short> {
        const MASKS: [u128; 16] = {
            let (mut masks, mut length) = ([0; 16], 0);
            while length < 16 {
                masks[length] = (1 << (8 * length)) - 1;
                length += 1;
            }
            masks
        };
        let bytes = u128::from_le_bytes(*text.first_chunk()?);
        Some(Short(bytes & MASKS.get(length)? | (length as u128) << 120))
    }

    /// Its value, if it is a number of up to eight digits in its one plain spelling: `007` and `7`
    /// are two ids.
    #[inline]
    pub fn number(self) -> Option<u64> {
        let (length, text) = ((self.0 >> 120) as u32, self.0 as u64);
        if !(1..=8).contains(&length) || text as u8 == b'0' {
            return None;
        }
        // Shifted up, it is an eight-digit number with leading zeros.
        eight_digits((text ^ (ONES * 0x30)) << (64 - 8 * length))
    }

    /// Its hundredths, if it is a number of up to five digits, a point and two more.
    #[inline]
    pub fn cents(self) -> Option<u64> {
        let (length, text) = ((self.0 >> 120) as u32, self.0 as u64);
        if !(4..=8).contains(&length) {
            return None;
        }
        let digits = (text ^ (ONES * 0x30)) << (64 - 8 * length);
        let (whole, point, cents) = (digits & 0xff_ffff_ffff, (digits >> 40) as u8, digits >> 48);
        eight_digits(whole << 8 | cents << 48).filter(|_| point == b'.' ^ 0x30)
    }
}

/// The number whose digits are these bytes, the first one lowest, if all are below ten.
#[inline(always)]
fn eight_digits(digits: u64) -> Option<u64> {
    if (digits.wrapping_add(ONES * 0x76) | digits) & (ONES * 0x80) != 0 {
        return None;
    }
    let pairs = (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    Some((fours as u32 as u64) * 10_000 + (fours >> 32))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cents_need_a_point_and_two_places() {
        let cents = |text: &str| Short::new(text.as_bytes()).unwrap().cents();
        assert_eq!(
            ["0.05", "12.50", "99999.99"].map(cents),
            [5, 1250, 9_999_999].map(Some)
        );
        for text in [
            ".05",
            "12.5",
            "1,50",
            "1250",
            "-1.50",
            "1.5x",
            "1..50",
            "100000.00",
        ] {
            assert_eq!(cents(text), None, "{text}");
        }
    }

    #[test]
    fn numbers_are_read_as_the_standard_library_reads_them() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..100_000 {
            let length = rng.usize(..11);
            let byte = |_| {
                if rng.u8(..16) == 0 {
                    rng.u8(..)
                } else {
                    rng.u8(b'0'..=b'9')
                }
            };
            let text: Vec<u8> = (0..length).map(byte).collect();
            let number = String::from_utf8_lossy(&text).parse::<u64>().ok();
            let plain =
                number.filter(|n| (1..100_000_000).contains(n) && n.to_string().as_bytes() == text);
            assert_eq!(Short::new(&text).unwrap().number(), plain, "{text:?}");
        }
    }
}
