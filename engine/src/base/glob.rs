use std::ops::RangeInclusive;

use smallvec::{SmallVec, smallvec};

/// A pattern over key names, in the syntax of Redis's `KEYS`.
///
/// `*` is any bytes, `?` any one, `[a-c]` and `[^a-c]` one in or not in a class, and `\` makes the
/// next byte plain. Every pattern is valid, and matching takes at most pattern × name steps.
///
/// ```
/// let week = bitshelf::Glob::new("login:2025-01-0[1-7]");
/// assert!(week.matches(b"login:2025-01-03"));
/// assert!(!week.matches(b"login:2025-01-08"));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Glob(Vec<u8>);

impl Glob {
    /// The glob with this pattern.
    pub fn new(pattern: impl AsRef<[u8]>) -> Self {
        Self(pattern.as_ref().to_vec())
    }

    /// Whether the whole of `name` matches.
    pub fn matches(&self, mut name: &[u8]) -> bool {
        let mut pattern = self.0.as_slice();
        // Only the latest star ever needs to take more.
        let mut after_star = None;
        while let [byte, rest @ ..] = name {
            if let [b'*', later @ ..] = pattern {
                (pattern, after_star) = (later, Some((later, rest)));
            } else if let Some(later) = match_one(pattern, *byte) {
                (pattern, name) = (later, rest);
            } else if let Some(resume) = after_star {
                (pattern, name) = resume;
                after_star = name.get(1..).map(|rest| (pattern, rest));
            } else {
                return false;
            }
        }
        pattern.iter().all(|byte| *byte == b'*')
    }

    pub(crate) fn pattern(&self) -> &[u8] {
        &self.0
    }

    /// The pattern that matches `name` and nothing else, to build a longer one from.
    ///
    /// ```
    /// use bitshelf::Glob;
    /// let pattern = [&Glob::escape("album:[2025]?")[..], b":*"].concat();
    /// assert!(Glob::new(pattern).matches(b"album:[2025]?:cover"));
    /// ```
    pub fn escape(name: impl AsRef<[u8]>) -> Vec<u8> {
        let escaped = |byte: &u8| {
            b"*?[\\{"
                .contains(byte)
                .then_some(b'\\')
                .into_iter()
                .chain([*byte])
        };
        name.as_ref().iter().flat_map(escaped).collect()
    }

    /// The bytes that every match starts with.
    pub(crate) fn prefix(&self) -> Vec<u8> {
        let (mut prefix, mut pattern) = (Vec::new(), self.0.as_slice());
        loop {
            match pattern {
                [] | [b'*' | b'?' | b'[', ..] => return prefix,
                [b'\\', plain, rest @ ..] | [plain, rest @ ..] => {
                    prefix.push(*plain);
                    pattern = rest;
                }
            }
        }
    }

    /// All names that match, unless a `*`, a `?` or a `[^...]` leaves them open.
    pub(crate) fn names(&self) -> Option<Names> {
        let (mut choices, mut pattern) = (Vec::with_capacity(self.0.len()), self.0.as_slice());
        loop {
            pattern = match pattern {
                [] => return Some(Names(choices)).filter(|names| names.count() > 0),
                [b'*' | b'?', ..] | [b'[', b'^', ..] => return None,
                [b'[', class @ ..] => {
                    let mut bytes = SmallVec::new();
                    let rest = read_class(class, |range| bytes.extend(range));
                    bytes.sort_unstable();
                    bytes.dedup();
                    choices.push(bytes);
                    rest
                }
                [b'\\', plain, rest @ ..] | [plain, rest @ ..] => {
                    choices.push(smallvec![*plain]);
                    rest
                }
            };
        }
    }
}

/// The names that a glob spells out, as the bytes that can stand in each place.
pub struct Names(Vec<SmallVec<[u8; 16]>>);

impl Names {
    pub fn count(&self) -> u64 {
        let choices = self.0.iter().map(|bytes| bytes.len() as u64);
        choices.fold(1, u64::saturating_mul)
    }

    /// The name with `index` others before it.
    pub fn get(&self, mut index: u64) -> Vec<u8> {
        let mut name = vec![0; self.0.len()];
        for (byte, choices) in name.iter_mut().zip(&self.0).rev() {
            *byte = choices[index as usize % choices.len()];
            index /= choices.len() as u64;
        }
        name
    }
}

/// The rest of `pattern`, if its first element matches `byte`.
fn match_one(pattern: &[u8], byte: u8) -> Option<&[u8]> {
    let (matched, rest) = match pattern {
        [] => return None,
        [b'?', rest @ ..] => (true, rest),
        [b'[', b'^', class @ ..] => {
            let (inside, rest) = match_class(class, byte);
            (!inside, rest)
        }
        [b'[', class @ ..] => match_class(class, byte),
        [b'\\', plain, rest @ ..] | [plain, rest @ ..] => (*plain == byte, rest),
    };
    matched.then_some(rest)
}

fn match_class(class: &[u8], byte: u8) -> (bool, &[u8]) {
    let mut inside = false;
    let rest = read_class(class, |range| inside |= range.contains(&byte));
    (inside, rest)
}

/// Shows `visit` each range of a class, and returns the pattern after the class.
fn read_class(mut class: &[u8], mut visit: impl FnMut(RangeInclusive<u8>)) -> &[u8] {
    loop {
        let (a, b, rest) = match class {
            [] => return class,
            [b']', rest @ ..] => return rest,
            [b'\\', plain, rest @ ..] => (plain, plain, rest),
            [a, b'-', b, rest @ ..] => (a, b, rest),
            [plain, rest @ ..] => (plain, plain, rest),
        };
        visit(*a.min(b)..=*a.max(b));
        class = rest;
    }
}

#[test]
fn patterns_match_as_in_redis() {
    let cases = [
        ("*", "", true),
        ("a*b*c", "axxbxbxc", true),
        ("a*b", "abx", false),
        ("*ab", "aab", true),
        ("h?llo", "hllo", false),
        ("h[^e]llo", "hallo", true),
        ("h[^e]llo", "hello", false),
        ("[z-a]", "m", true),
        (r"\*", "*", true),
        (r"\*", "a", false),
        ("a[b", "ab", true),
    ];
    for (pattern, name, expected) in cases {
        assert_eq!(
            Glob::new(pattern).matches(name.as_bytes()),
            expected,
            "{pattern} {name}"
        );
    }
}
