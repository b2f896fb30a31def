//! An id as the dictionary works with it.

/// Each id has exactly one form, so two ids are the same if their forms are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Id<'a> {
    /// Stands for the number's decimal digits, without leading zeros.
    Number(u64),
    Bytes(&'a [u8]),
}

impl<'a> Id<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        let with_digit = |number: u64, digit: &u8| {
            let digit = digit.checked_sub(b'0').filter(|digit| *digit < 10)?;
            number.checked_mul(10)?.checked_add(digit.into())
        };
        let number = match bytes {
            [b'0'] => Some(0),
            [b'1'..=b'9', later @ ..] if later.len() < 20 => bytes.iter().try_fold(0, with_digit),
            _ => None,
        };
        number.map_or(Self::Bytes(bytes), Self::Number)
    }

    pub fn all(ids: &'a [impl AsRef<[u8]>]) -> Vec<Self> {
        ids.iter().map(|id| Self::new(id.as_ref())).collect()
    }
}

/// An id without a fraction of zeros: `17` for `17.0`, which is what a column of floats makes of
/// it. Any other id is returned as it is. Every call that takes ids reads them so.
///
/// ```
/// assert_eq!(bitshelf::plain_id(b"17.0"), b"17");
/// assert_eq!(bitshelf::plain_id(b"17.50"), b"17.50");
/// ```
#[inline]
pub fn plain_id(id: &[u8]) -> &[u8] {
    let zeros = id.iter().rev().take_while(|&&byte| byte == b'0').count();
    let (1.., [whole @ .., b'.']) = (zeros, &id[..id.len() - zeros]) else {
        return id;
    };
    match whole.strip_prefix(b"-").unwrap_or(whole) {
        [] | [b'0', _, ..] => id,
        digits if digits.iter().all(u8::is_ascii_digit) => whole,
        _ => id,
    }
}

/// The offset that an id stands for in a key of direct ids.
pub fn direct_offset(id: &[u8]) -> Option<u64> {
    let digits = str::from_utf8(plain_id(id)).ok()?;
    digits.parse().ok().filter(|_| !digits.starts_with('+'))
}

#[test]
fn only_plain_decimal_digits_are_a_number() {
    for number in [0, 7, 10, u64::MAX] {
        assert_eq!(Id::new(number.to_string().as_bytes()), Id::Number(number));
    }
    for id in [
        "",
        "00",
        "07",
        "+7",
        "7 ",
        "7.0",
        "1:",
        "18446744073709551616",
    ] {
        assert_eq!(Id::new(id.as_bytes()), Id::Bytes(id.as_bytes()));
    }
}
