//! Takes numbers, words and spaces from the front of a text.

use crate::id::integer;

/// The text that is still to be read.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    /// Takes the fraction of a second, such as `.25`, if one comes next. Returns its microseconds.
    #[inline]
    pub fn fraction(&mut self) -> u32 {
        let [b'.' | b',', rest @ ..] = self.0 else {
            return 0;
        };
        let (mut micros, mut digits) = (0, 0);
        while let Some(digit @ b'0'..=b'9') = rest.get(digits) {
            let weight = [100_000, 10_000, 1000, 100, 10, 1].get(digits);
            micros += u32::from(digit - b'0') * weight.unwrap_or(&0);
            digits += 1;
        }
        if digits > 0 {
            self.0 = &rest[digits..];
        }
        micros
    }

    pub fn spaces(&mut self) {
        while self.word(&[" ", "\u{a0}", "\u{202f}"]) {}
    }

    pub fn number(&mut self, fewest: usize, most: usize) -> Option<i32> {
        let digits = self.0.iter().take(most).take_while(|b| b.is_ascii_digit());
        let (digits, rest) = self
            .0
            .split_at(Some(digits.count()).filter(|&n| n >= fewest)?);
        self.0 = rest;
        Some(integer(digits)? as i32)
    }

    /// Takes the first of `words` that comes next, in any letter case.
    #[inline]
    pub fn word(&mut self, words: &[&str]) -> bool {
        let rest = words.iter().find_map(|word| {
            let (start, rest) = self.0.split_at_checked(word.len())?;
            start.eq_ignore_ascii_case(word.as_bytes()).then_some(rest)
        });
        self.0 = rest.unwrap_or(self.0);
        rest.is_some()
    }

    #[inline]
    pub fn take(&mut self, wanted: impl Fn(&u8) -> bool) -> &'a [u8] {
        let length = self.0.iter().take_while(|byte| wanted(byte)).count();
        let (taken, rest) = self.0.split_at(length);
        self.0 = rest;
        taken
    }
}
