//! Walks JSON text without building its values.
//!
//! An import wants three or four fields of each record, as places in the text. `serde_json` takes
//! several times as long to hand them over, so it only decodes escapes and words the errors.

use std::borrow::Cow;
use std::ops::Range;

const DEEPEST: u32 = 128;
const ONES: u64 = u64::from_le_bytes([1; 8]);

/// Each method returns `None` if the text is not JSON.
#[derive(Clone)]
pub struct Scanner<'a> {
    pub text: &'a [u8],
    pub at: usize,
    depth: u32,
}

/// The inside of a string, or the spelling of any other single value.
pub struct Scalar {
    pub range: Range<usize>,
    pub is_escaped: bool,
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a [u8], at: usize) -> Scanner<'a> {
        Scanner { text, at, depth: 0 }
    }

    /// The next byte that is not white space.
    #[inline(always)]
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.text.get(self.at)? {
                byte if byte > b' ' || !byte.is_ascii_whitespace() => return Some(byte),
                _ => self.at += 1,
            }
        }
    }

    #[inline(always)]
    fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    /// Calls `value` with each key of an object. It must pass over that key's value.
    #[inline(always)]
    pub fn members(&mut self, mut value: impl FnMut(&mut Self, &[u8]) -> Option<()>) -> Option<()> {
        self.list(*b"{}", |scanner| {
            let key = scanner.string()?;
            scanner.eat(b':').then_some(())?;
            value(scanner, &scanner.decode(&key)?)
        })
    }

    /// Calls `item` at each item of an array. It must pass over that item.
    pub fn items(&mut self, item: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        self.list(*b"[]", item)
    }

    #[inline(always)]
    fn list(
        &mut self,
        [open, close]: [u8; 2],
        mut item: impl FnMut(&mut Self) -> Option<()>,
    ) -> Option<()> {
        self.depth += 1;
        (self.eat(open) && self.depth <= DEEPEST).then_some(())?;
        if !self.eat(close) {
            loop {
                item(self)?;
                if !self.eat(b',') {
                    break;
                }
            }
            self.eat(close).then_some(())?;
        }
        self.depth -= 1;
        Some(())
    }

    /// Passes over any value.
    #[inline(always)]
    pub fn skip(&mut self) -> Option<()> {
        match self.peek()? {
            b'{' | b'[' => self.skip_nested(),
            _ => self.scalar().map(drop),
        }
    }

    fn skip_nested(&mut self) -> Option<()> {
        match self.peek()? {
            b'{' => self.members(|scanner, _| scanner.skip()),
            _ => self.items(Self::skip),
        }
    }

    /// A number keeps its digits, since a float would round ids above 2^53. Null is empty.
    #[inline(always)]
    pub fn scalar(&mut self) -> Option<Scalar> {
        let (first, start) = (self.peek()?, self.at);
        match first {
            b'"' => return self.string(),
            b'0'..=b'9' | b'-' => self.number()?,
            _ => {
                let words = [&b"null"[..], b"true", b"false"];
                let rest = &self.text[start..];
                self.at += words.iter().find(|word| rest.starts_with(word))?.len();
            }
        }
        Some(Scalar {
            range: start..if first == b'n' { start } else { self.at },
            is_escaped: false,
        })
    }

    #[inline(always)]
    fn number(&mut self) -> Option<()> {
        self.one_of(b"-");
        self.digits()?;
        if self.one_of(b".") {
            self.digits()?;
        }
        if self.one_of(b"eE") {
            self.one_of(b"+-");
            self.digits()?;
        }
        Some(())
    }

    #[inline(always)]
    fn one_of<const N: usize>(&mut self, bytes: &[u8; N]) -> bool {
        let found = bytes
            .iter()
            .any(|byte| self.text.get(self.at) == Some(byte));
        self.at += usize::from(found);
        found
    }

    #[inline(always)]
    fn digits(&mut self) -> Option<()> {
        let start = self.at;
        self.run_until(|word| {
            let digits = word ^ (ONES * 0x30);
            digits.wrapping_add(ONES * 0x76) | digits
        });
        (self.at > start).then_some(())
    }

    #[inline(always)]
    fn string(&mut self) -> Option<Scalar> {
        self.eat(b'"').then_some(())?;
        let (start, mut is_escaped) = (self.at, false);
        loop {
            self.run_until(|word| {
                let below = |word: u64, limit: u64| word.wrapping_sub(ONES * limit) & !word;
                below(word ^ (ONES * 0x22), 1) | below(word ^ (ONES * 0x5c), 1) | below(word, 0x20)
            });
            match self.text.get(self.at)? {
                b'"' => break,
                b'\\' if *self.text.get(self.at + 1)? >= b' ' => {
                    (self.at, is_escaped) = (self.at + 2, true)
                }
                _ => return None,
            }
        }
        self.at += 1;
        let range = start..self.at - 1;
        Some(Scalar { range, is_escaped })
    }

    /// Goes on, eight bytes at a time, to the first one whose top bit `stops` sets. Zeros follow
    /// the text, and must stop it.
    #[inline(always)]
    fn run_until(&mut self, stops: impl Fn(u64) -> u64) {
        loop {
            let rest = &self.text[self.at..];
            let word = rest.first_chunk().copied().unwrap_or_else(|| {
                let mut padded = [0; 8];
                padded[..rest.len()].copy_from_slice(rest);
                padded
            });
            let found = stops(u64::from_le_bytes(word)) & (ONES * 0x80);
            if found != 0 {
                self.at += found.trailing_zeros() as usize / 8;
                return;
            }
            self.at += 8;
        }
    }

    /// A scalar's text, without its escapes.
    #[inline(always)]
    pub fn decode(&self, scalar: &Scalar) -> Option<Cow<'a, [u8]>> {
        #[cold]
        fn unescape(quoted: &[u8]) -> Option<Vec<u8>> {
            serde_json::from_slice(quoted).ok().map(String::into_bytes)
        }
        let Range { start, end } = scalar.range;
        match scalar.is_escaped {
            true => unescape(&self.text[start - 1..=end]).map(Cow::Owned),
            false => Some(Cow::Borrowed(&self.text[start..end])),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_accepts_what_serde_json_accepts() {
        let seed = br#"{"a": [1, -25e+3, 7.5, true, null, {}], "long key": {"c": "some text"}}"#;
        let (mut rng, mut accepted) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..50_000 {
            let mut text = seed.to_vec();
            for _ in 0..rng.usize(1..3) {
                let at = rng.usize(..text.len());
                let new = rng.choice(*b"\"{}[],: \n1.e-t").filter(|_| rng.bool());
                text.splice(at..at + rng.usize(..2), new);
            }
            let mut scanner = Scanner::new(&text, 0);
            let ours = scanner.skip().is_some() && scanner.peek().is_none();
            let theirs = serde_json::from_slice::<serde::de::IgnoredAny>(&text).is_ok();
            assert_eq!(ours, theirs, "{}", String::from_utf8_lossy(&text));
            accepted += usize::from(ours);
        }
        assert!((5_000..45_000).contains(&accepted), "{accepted}");
    }
}
