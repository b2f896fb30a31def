//! Takes numbers, words and spaces from the front of a text.

use crate::id::integer;

/// The text that is still to be read.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    #[inline]
    pub fn fraction(&mut self) {
        if let [b'.' | b',', b'0'..=b'9', rest @ ..] = self.0 {
            self.0 = rest;
            self.take(u8::is_ascii_digit);
        }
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
