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
