//! Shortcuts past the grammar, for the forms that most logs use.

use super::cursor::Cursor;
use super::parts::{day, second_of_day};
use super::{Clock, Form, Written};

/// Reads `2025-02-17` and `2025-02-17T09:30:00.123Z`.
#[inline(always)]
pub(crate) fn plain_iso(text: &[u8]) -> Option<Written> {
    let (date, rest) = text.split_first_chunk::<10>()?;
    let [century, _, year, _, _, month, ..] = pairs(date.first_chunk()?, b"0000-00-")?;
    let [.., of_month, _] = pairs(date.last_chunk()?, b"00-00-00")?;
    let day = day(century * 100 + year, month, of_month)?;
    let clock = match rest {
        [] => Clock::Absent,
        [b'T' | b' ', rest @ ..] => {
            let (clock, rest) = rest.split_first_chunk()?;
            let [hour, _, _, minute, _, _, second, _] = pairs(clock, b"00:00:00")?;
            let second = second_of_day(hour, minute, second)?;
            let mut rest = Cursor(rest);
            rest.fraction();
            match rest.0 {
                b"" => Clock::Local(second),
                b"Z" | b" UTC" | b"+00:00" | b"+00" => Clock::Utc(second),
                _ => return None,
            }
        }
        _ => return None,
    };
    Some(Written::new(day, clock, Form::Iso))
}

/// Reads an epoch time from 2001 on, whose size leaves no doubt about its unit.
#[inline(always)]
pub(crate) fn plain_epoch(number: u64) -> Option<Written> {
    let (second, form) = match number {
        1_000_000_000..10_000_000_000 => (number, Form::Seconds),
        1_000_000_000_000..10_000_000_000_000 => (number / 1_000, Form::Milliseconds),
        1_000_000_000_000_000..10_000_000_000_000_000 => (number / 1_000_000, Form::Microseconds),
        1_000_000_000_000_000_000..10_000_000_000_000_000_000 => {
            (number / 1_000_000_000, Form::Nanoseconds)
        }
        _ => return None,
    };
    Some(Written::since_epoch(second as i64, Clock::Utc, form))
}

/// The two-digit number at each position of `text`, if it has a digit wherever `pattern` has a zero
/// and is the same elsewhere. All eight bytes are handled as one word.
#[inline(always)]
fn pairs(text: &[u8; 8], pattern: &[u8; 8]) -> Option<[i32; 8]> {
    let digits = u64::from_le_bytes(*text) ^ u64::from_le_bytes(*pattern);
    let headroom = u64::from_le_bytes(pattern.map(|byte| if byte == b'0' { 127 - 9 } else { 127 }));
    let fits = (digits.wrapping_add(headroom) | digits) & u64::from_le_bytes([128; 8]) == 0;
    fits.then(|| (digits * 10 + (digits >> 8)).to_le_bytes().map(i32::from))
}
