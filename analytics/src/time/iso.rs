//! Shortcuts past the grammar, for the forms that most logs use.

use super::cursor::Cursor;
use super::parts::{day, second_of_day};
use super::{Clock, Form, Written};

/// Reads `2025-02-17` and `2025-02-17T09:30:00.123Z`.
#[inline(always)]
pub(crate) fn plain_iso(text: &[u8]) -> Option<Written> {
    let (date, rest) = text.split_first_chunk::<10>()?;
    let start = Pairs::<{ word(b"0000-00-") }>::read(date.first_chunk()?)?;
    let end = Pairs::<{ word(b"00-00-00") }>::read(date.last_chunk()?)?;
    let day = day(start.at(0) * 100 + start.at(2), start.at(5), end.at(6))?;
    let mut micros = 0;
    let clock = match rest {
        [] => Clock::Absent,
        [b'T' | b' ', rest @ ..] => {
            let (clock, rest) = rest.split_first_chunk()?;
            let clock = Pairs::<{ word(b"00:00:00") }>::read(clock)?;
            let second = second_of_day(clock.at(0), clock.at(3), clock.at(6))?;
            let mut rest = Cursor(rest);
            micros = rest.fraction();
            match rest.0 {
                b"" => Clock::Local(second),
                b"Z" | b" UTC" | b"+00:00" | b"+00" => Clock::Utc(second),
                _ => return None,
            }
        }
        _ => return None,
    };
    Some(Written {
        micros,
        ..Written::new(day, clock, Form::Iso)
    })
}

/// Reads an epoch time from 2001 on, whose size leaves no doubt about its unit.
#[inline(always)]
pub(crate) fn plain_epoch(number: u64) -> Option<Written> {
    let (micros, form) = match number {
        1_000_000_000..10_000_000_000 => (number * 1_000_000, Form::Seconds),
        1_000_000_000_000..10_000_000_000_000 => (number * 1_000, Form::Milliseconds),
        1_000_000_000_000_000..10_000_000_000_000_000 => (number, Form::Microseconds),
        1_000_000_000_000_000_000..10_000_000_000_000_000_000 => {
            (number / 1_000, Form::Nanoseconds)
        }
        _ => return None,
    };
    Some(Written::since_epoch(micros as i64, Clock::Utc, form))
}

const fn word(bytes: &[u8; 8]) -> u64 {
    u64::from_le_bytes(*bytes)
}

/// The two-digit number at each position of eight bytes, which are handled as one word.
struct Pairs<const PATTERN: u64>(u64);

impl<const PATTERN: u64> Pairs<PATTERN> {
    /// What each byte's difference from the pattern leaves free below its top bit.
    const HEADROOM: u64 = {
        let (mut bytes, mut index) = (PATTERN.to_le_bytes(), 0);
        while index < bytes.len() {
            bytes[index] = if bytes[index] == b'0' { 127 - 9 } else { 127 };
            index += 1;
        }
        word(&bytes)
    };

    /// Reads a text that has a digit wherever the pattern has a zero, and is the same elsewhere.
    #[inline(always)]
    fn read(text: &[u8; 8]) -> Option<Self> {
        let digits = word(text) ^ PATTERN;
        let fits = (digits.wrapping_add(Self::HEADROOM) | digits) & word(&[128; 8]) == 0;
        fits.then(|| Pairs(digits * 10 + (digits >> 8)))
    }

    #[inline(always)]
    fn at(&self, position: u32) -> i32 {
        i32::from((self.0 >> (8 * position)) as u8)
    }
}
