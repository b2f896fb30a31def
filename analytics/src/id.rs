//! What counts as a user id or an event name.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;

pub(crate) use bitshelf_input::trim;

/// Why a value was refused, worded to follow the value in a sentence.
pub(crate) type Reason = &'static str;

/// The longest user id, event name or segment value.
pub(crate) const LONGEST_TEXT: usize = 4096;
pub(crate) const MISSING: Reason = "is a missing user id";
const TOO_LONG: Reason = "is longer than 4096 bytes";

/// The number that `text` spells in decimal digits.
#[inline]
pub(crate) fn integer(text: &[u8]) -> Option<u64> {
    let digit = |byte: u8| Some(u64::from(byte.wrapping_sub(b'0'))).filter(|&digit| digit < 10);
    // Nineteen digits cannot overflow.
    let (head, tail) = text.split_at(text.len().min(19));
    let mut value = digit(*head.first()?)?;
    for &byte in &head[1..] {
        value = value * 10 + digit(byte)?;
    }
    for &byte in tail {
        value = value.checked_mul(10)?.checked_add(digit(byte)?)?;
    }
    Some(value)
}

/// The offset that an id is in a database with direct ids.
#[inline]
pub(crate) fn direct(id: &[u8]) -> Result<u64, Reason> {
    let whole = || integer(bitshelf::plain_id(id));
    integer(id)
        .or_else(whole)
        .ok_or_else(|| match check_user(id) {
            Err(reason) => reason,
            Ok(()) if is_placeholder(id) => MISSING,
            Ok(()) => "is not an integer from 0 to 2^64 - 1, which direct ids must be",
        })
}

/// What languages, databases and trackers write where there is no id.
#[rustfmt::skip]
pub(crate) const PLACEHOLDERS: [&str; 33] = [
    "NULL", "null", "Null", "(null)", "\\N", "NaN", "nan", "#N/A", "N/A", "n/a", "NA", "<NA>",
    "None", "(none)", "<nil>", "undefined", "(not set)", "-", "[object Object]", "\"\"",
    "NONE", "none", "(None)", "Undefined", "UNDEFINED", "NAN", "NaT", "nil", "(NULL)", "<null>", "<NULL>",
    "00000000000000000000000000000000", "00000000-0000-0000-0000-000000000000",
];

#[inline]
pub(crate) fn is_placeholder(id: &[u8]) -> bool {
    // Most ids are told from them by their length and first byte, without a branch for each.
    const STARTS: [u64; 256] = {
        let (mut lengths, mut index) = ([0; 256], 0);
        while index < PLACEHOLDERS.len() {
            let placeholder = PLACEHOLDERS[index].as_bytes();
            lengths[placeholder[0] as usize] |= 1 << placeholder.len();
            index += 1;
        }
        lengths
    };
    id.first()
        .is_some_and(|&first| STARTS[usize::from(first)] >> (id.len() % 64) & 1 == 1)
        && PLACEHOLDERS
            .iter()
            .any(|placeholder| placeholder.as_bytes() == id)
}

/// Whether an id is surely good as it stands, and no integer. It may say no to such an id.
#[inline(always)]
pub(crate) fn is_plain_text(id: &[u8]) -> bool {
    let (Some(first), Some(last)) = (id.first_chunk(), id.last_chunk()) else {
        return false;
    };
    // The words at both ends cover most ids, so that their lengths need no branch.
    let middle = id.get(8..id.len() - 8).unwrap_or_default();
    let ends = u64::from_le_bytes(*first) | u64::from_le_bytes(*last);
    let is_ascii =
        ends & u64::from_le_bytes([0x80; 8]) == 0 && (id.len() <= 16 || middle.is_ascii());
    // No integer or rounded number starts with a letter or is that long.
    let is_no_number = first[0].is_ascii_alphabetic() | (id.len() > 30);
    is_ascii & is_no_number & (first[0] > b' ') & (last[7] > b' ') & (id.len() <= LONGEST_TEXT)
        && !is_placeholder(id)
}

/// Refuses what can never be an id. A [placeholder](is_placeholder) may be a real name.
#[inline]
pub(crate) fn check_user(id: &[u8]) -> Result<(), Reason> {
    match id {
        [] => Err(MISSING),
        _ if id.len() > LONGEST_TEXT => Err(TOO_LONG),
        _ if is_rounded(id) => Err(
            "is an id that a spreadsheet has rounded, which would merge users: \
             export the column as text",
        ),
        _ => Ok(()),
    }
}

/// `7.2389E+15`, `7,2389E15` or `7E+15`, but not `7e15`, which may be hexadecimal.
fn is_rounded(id: &[u8]) -> bool {
    // No UUID is one, and hexadecimal digits would make the next test hard to predict.
    if id.len() > 30 || !matches!(id, [b'1'..=b'9', b'.' | b',' | b'e' | b'E', ..]) {
        return false;
    }
    let Some(e) = id.iter().position(|byte| byte.eq_ignore_ascii_case(&b'e')) else {
        return false;
    };
    let exponent = &id[e + 1..];
    let signed = exponent.strip_prefix(b"+");
    let mantissa = match e {
        1 => signed.is_some(),
        _ => id[2..e].iter().all(u8::is_ascii_digit),
    };
    mantissa && integer(signed.unwrap_or(exponent)).is_some()
}

/// An event name or a segment value, as it goes into a key.
pub(crate) fn name(text: &[u8]) -> Result<&str, Reason> {
    match text.len() {
        0 => Err("is empty"),
        1..=LONGEST_TEXT => str::from_utf8(text).map_err(|_| "is not UTF-8"),
        _ => Err(TOO_LONG),
    }
}

/// How reports name the rows or users that have no value.
pub(crate) const NO_VALUE: &str = "(none)";

/// A property's value in the one spelling that is stored. `7.0` is how pandas writes `7` in a column
/// with gaps, and macOS may write `é` as two characters.
#[inline]
pub(crate) fn plain_value(value: &str) -> Cow<'_, str> {
    match value.is_ascii() || unicode_normalization::is_nfc(value) {
        true => value[..bitshelf::plain_id(value.as_bytes()).len()].into(),
        false => value.nfc().collect(),
    }
}

/// The value of a property as it is stored, which is empty for none.
pub(crate) fn property(text: &[u8]) -> Result<Cow<'_, str>, Reason> {
    match trim(text) {
        b"" | b"NULL" | b"null" | b"\\N" => Ok("".into()),
        text if text == NO_VALUE.as_bytes() => Ok("".into()),
        text => name(text).map(plain_value),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounded_ids_are_told_from_ids_with_an_e() {
        for id in ["7.2389E+15", "7,2389E+15", "7.2389e15", "1E+17"] {
            assert!(check_user(id.as_bytes()).is_err(), "{id}");
        }
        for id in ["7e15", "1.2.3e4", "5.5", "1e+", "3.eve", "12e+4x"] {
            assert!(check_user(id.as_bytes()).is_ok(), "{id}");
        }
    }

    #[test]
    fn plain_text_passes_every_check() {
        let (mut rng, mut plain) = (fastrand::Rng::with_seed(1), 0);
        let pieces = [
            "user-",
            "7",
            "1.5E+",
            "00000000",
            " ",
            "\u{a0}",
            "undefined",
            "é",
            "a",
        ];
        for _ in 0..20_000 {
            let id = String::from_iter((0..rng.usize(1..7)).map(|_| pieces[rng.usize(..9)]));
            if is_plain_text(id.as_bytes()) {
                let bytes = id.as_bytes();
                assert!(
                    id.is_ascii() && trim(bytes) == bytes && !is_placeholder(bytes),
                    "{id}"
                );
                assert!(
                    check_user(bytes).is_ok() && (id.len() > 19 || integer(bytes).is_none()),
                    "{id}"
                );
                plain += 1;
            }
        }
        assert!(plain > 500);
    }

    #[test]
    fn integers_use_all_64_bits_and_no_more() {
        assert_eq!(integer(b"18446744073709551615"), Some(u64::MAX));
        for text in ["18446744073709551616", "", "-1", "1.0", "1 2"] {
            assert_eq!(integer(text.as_bytes()), None, "{text}");
        }
    }
}
