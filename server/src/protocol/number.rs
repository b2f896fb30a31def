//! Integers as Redis reads them: no plus sign, spaces, leading zeros or minus zero.

/// Reads a signed 64-bit integer.
pub fn integer(text: &[u8]) -> Option<i64> {
    wide_integer(text)?.try_into().ok()
}

/// Reads any integer from -2^63 to 2^64 - 1, since offsets use all 64 bits.
pub fn wide_integer(text: &[u8]) -> Option<i128> {
    match text {
        b"0" => Some(0),
        [b'-', digits @ ..] => positive(digits)
            .filter(|&size| size <= 1 << 63)
            .map(|size| -i128::from(size)),
        digits => positive(digits).map(i128::from),
    }
}

fn positive(digits: &[u8]) -> Option<u64> {
    if *digits.first()? == b'0' {
        return None;
    }
    digits.iter().try_fold(0u64, |value, digit| {
        let digit = char::from(*digit).to_digit(10)?;
        value.checked_mul(10)?.checked_add(digit.into())
    })
}
