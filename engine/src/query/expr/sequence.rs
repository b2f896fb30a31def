//! Sequences in a pattern: `{1..7}`, `{01..12}` and `{2025-01-28..2025-02-03}`.
//!
//! Any other text in braces is plain, since Redis Cluster's hash tags put braces in ordinary names.

use crate::base::error::check_limit;
use crate::{Error, Glob, Result};

/// The most globs that one pattern's sequences may spell.
const MAX_SPELLINGS: u64 = 1 << 24;

/// A pattern, cut at its sequences.
pub struct Spellings {
    /// Each sequence, with the text before it.
    parts: Vec<(Vec<u8>, Sequence)>,
    tail: Vec<u8>,
    count: u64,
}

#[derive(Clone, Copy)]
struct Sequence {
    first: u64,
    len: u64,
    /// The least number of digits, or `None` if the numbers stand for days.
    width: Option<usize>,
}

impl Spellings {
    pub fn of(pattern: &[u8]) -> Result<Self> {
        let (mut parts, mut rest, mut count) = (Vec::new(), pattern, 1_u64);
        while let Some((before, (from, to), after)) = split_at_sequence(rest) {
            let sequence = Sequence::new(from, to).ok_or_else(|| {
                Error::invalid(format!(
                    "{{{from}..{to}}} must go up from one whole number to another, or from one \
                     date such as 2025-01-31 to another"
                ))
            })?;
            count = count.saturating_mul(sequence.len);
            parts.push((before.to_vec(), sequence));
            rest = after;
        }
        check_limit("the number of names in a pattern", count, MAX_SPELLINGS)?;
        let tail = rest.to_vec();
        Ok(Self { parts, tail, count })
    }

    pub fn has_sequences(&self) -> bool {
        !self.parts.is_empty()
    }

    /// A glob that matches all that the pattern does, and more.
    pub fn widened(&self) -> Glob {
        let texts = self.parts.iter().map(|(before, _)| &before[..]);
        Glob::new(Vec::from_iter(texts.chain([&self.tail[..]])).join(&b'*'))
    }

    /// Whether any of its [`globs`](Self::globs) matches `name`, without spelling them.
    pub fn matches(&self, name: &[u8]) -> bool {
        // The places in the name at which the parts so far can end.
        let mut ends = vec![0];
        for (before, sequence) in &self.parts {
            let before = Glob::new(before);
            let reaches = |start: usize| {
                let mut earlier = ends.iter().take_while(|end| **end <= start);
                earlier.any(|end| before.matches(&name[*end..start]))
            };
            let mut next = Vec::new();
            for start in (0..name.len()).filter(|at| name[*at].is_ascii_digit() && reaches(*at)) {
                let possible = start + 1..=name.len().min(start + sequence.longest());
                next.extend(possible.filter(|end| sequence.holds(&name[start..*end])));
            }
            next.sort_unstable();
            next.dedup();
            ends = next;
        }
        let tail = Glob::new(&self.tail);
        ends.iter().any(|end| tail.matches(&name[*end..]))
    }

    /// A glob for each choice from the sequences, with the last sequence changing fastest.
    pub fn globs(self) -> impl Iterator<Item = Glob> {
        (0..self.count).map(move |index| {
            let (mut text, mut later) = (Vec::new(), self.count);
            for (before, sequence) in &self.parts {
                later /= sequence.len;
                text.extend_from_slice(before);
                text.extend(sequence.spell(index / later % sequence.len).bytes());
            }
            text.extend_from_slice(&self.tail);
            Glob::new(text)
        })
    }
}

pub fn has_sequence(pattern: &[u8]) -> bool {
    split_at_sequence(pattern).is_some()
}

type Ends<'a> = (&'a str, &'a str);

/// The text before the first sequence, its two ends, and the text after it.
fn split_at_sequence(pattern: &[u8]) -> Option<(&[u8], Ends<'_>, &[u8])> {
    let is_inside = |byte: &&u8| byte.is_ascii_digit() || b"-.".contains(byte);
    let mut at = 0;
    while let Some(byte) = pattern.get(at) {
        if *byte == b'{' {
            let inside = &pattern[at + 1..];
            let (inside, after) = inside.split_at(inside.iter().take_while(is_inside).count());
            if let [b'}', after @ ..] = after
                && let Some(ends) = str::from_utf8(inside).ok()?.split_once("..")
            {
                return Some((&pattern[..at], ends, after));
            }
        }
        at += if *byte == b'\\' { 2 } else { 1 };
    }
    None
}

impl Sequence {
    fn new(from: &str, to: &str) -> Option<Self> {
        let (first, last, width) = match day_number(from).zip(day_number(to)) {
            Some((first, last)) => (first, last, None),
            None => {
                let is_padded = |end: &str| end.len() > 1 && end.starts_with('0');
                let widths = [from, to].into_iter().filter(|end| is_padded(end));
                let width = widths.map(str::len).max().unwrap_or(0);
                (from.parse().ok()?, to.parse::<u64>().ok()?, Some(width))
            }
        };
        let len = last.checked_sub(first)?.saturating_add(1);
        Some(Self { first, len, width })
    }

    /// The length of its last member.
    fn longest(self) -> usize {
        self.spell(self.len - 1).len()
    }

    fn holds(self, text: &[u8]) -> bool {
        let number = str::from_utf8(text).ok().and_then(|text| match self.width {
            Some(_) => text.parse().ok(),
            None => day_number(text),
        });
        let index = number.and_then(|number| number.checked_sub(self.first));
        index.is_some_and(|index| index < self.len && self.spell(index).as_bytes() == text)
    }

    fn spell(self, index: u64) -> String {
        match self.width {
            Some(width) => format!("{:0width$}", self.first + index),
            None => date(self.first + index),
        }
    }
}

/// The days from 0001-01-01 to the start of `year`.
fn year_start(year: u64) -> u64 {
    let past = year - 1;
    past * 365 + past / 4 - past / 100 + past / 400
}

fn month_lengths(year: u64) -> [u64; 12] {
    let february = year_start(year + 1) - year_start(year) - 337;
    [31, february, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31]
}

/// The days from 0001-01-01 to a date that is spelled exactly as [`date`] would.
fn day_number(text: &str) -> Option<u64> {
    let mut parts = text.split('-').map(|part| part.parse::<u16>().ok());
    let mut next = || parts.next()?.filter(|part| *part > 0).map(u64::from);
    let (year, month, day) = (next()?, next()?, next()?);
    let earlier: u64 = month_lengths(year).get(..month as usize - 1)?.iter().sum();
    Some(year_start(year) + earlier + day - 1).filter(|number| date(*number) == text)
}

fn date(number: u64) -> String {
    let mut year = number / 366 + 1;
    while year_start(year + 1) <= number {
        year += 1;
    }
    let (lengths, mut month, mut day) = (month_lengths(year), 0, number - year_start(year));
    while day >= lengths[month] {
        (month, day) = (month + 1, day - lengths[month]);
    }
    format!("{year:04}-{:02}-{:02}", month + 1, day + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spelled(pattern: &str) -> Result<String> {
        let globs = Spellings::of(pattern.as_bytes())?.globs();
        let texts = globs.map(|glob| String::from_utf8(glob.pattern().to_vec()).unwrap());
        Ok(texts.collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn matching_agrees_with_spelling() {
        let (mut rng, mut matched) = (fastrand::Rng::with_seed(1), 0);
        let pieces = [
            "{1..12}",
            "{08..10}",
            "{2024-02-28..2024-03-01}",
            "*",
            "?",
            "1",
            "a",
        ];
        let texts = ["1", "2", "09", "10", "2024-02-29", "2024-03-02", "a"];
        for _ in 0..5000 {
            let [pattern, name] = [pieces, texts]
                .map(|all| String::from_iter((0..rng.usize(..4)).map(|_| all[rng.usize(..7)])));
            let (parsed, name) = (Spellings::of(pattern.as_bytes()).unwrap(), name.as_bytes());
            let found = parsed.widened().matches(name) && parsed.matches(name);
            assert_eq!(
                found,
                parsed.globs().any(|glob| glob.matches(name)),
                "{pattern}"
            );
            matched += u32::from(found);
        }
        assert!(matched > 500);
    }

    #[test]
    fn sequences_spell_each_name() {
        let cases = [
            ("d{9..11}", "d9 d10 d11"),
            ("{08..10}x", "08x 09x 10x"),
            ("{0..1}:{1..2}*", "0:1* 0:2* 1:1* 1:2*"),
            (
                "{2024-02-28..2024-03-01}",
                "2024-02-28 2024-02-29 2024-03-01",
            ),
            ("{2100-02-28..2100-03-01}", "2100-02-28 2100-03-01"),
            ("{2000-12-31..2001-01-01}", "2000-12-31 2001-01-01"),
            (r"{user:7}{12}\{1..2}", r"{user:7}{12}\{1..2}"),
        ];
        for (pattern, expected) in cases {
            assert_eq!(spelled(pattern).unwrap(), expected);
        }
        let bad = [
            "{7..1}",
            "{1..}",
            "{2025-02-29..2025-03-01}",
            "{1..2025-01-01}",
        ];
        for pattern in bad.into_iter().chain(["{0..18446744073709551615}"]) {
            assert!(spelled(pattern).is_err(), "{pattern}");
        }
    }
}
