//! The user ids of some rows, each as one word.

use xxhash_rust::xxh3::xxh3_128_with_seed;

use crate::id;
use bitshelf_input::Place;

/// Marks a code as a position among the texts. Mapped integers stay below it, and direct ids have
/// no texts.
const TEXT: u64 = 1 << 63;
/// Copying this many bytes and dropping the surplus is quicker than copying a varying number.
const SHORT_TEXT: usize = 48;

#[derive(Default)]
pub(super) struct Ids {
    /// For each row, its id if that is an integer, and otherwise a reference to a text.
    pub codes: Vec<u64>,
    texts: Vec<(Fingerprint, Place)>,
    bytes: Vec<u8>,
}

/// Stands for an id while an import runs. It is 128 bits of a hash with a secret seed. Tables keep
/// 96, which two of 100 million ids share in fewer than one of 10^13 imports.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Fingerprint(pub [u8; 16]);

impl Fingerprint {
    #[inline(always)]
    pub fn of_text(text: &[u8], seed: u64) -> Fingerprint {
        Fingerprint(xxh3_128_with_seed(text, seed).to_le_bytes())
    }

    #[inline]
    fn of_integer(integer: u64, seed: u64) -> Fingerprint {
        let hash = mix(mix(integer, seed), 0);
        Fingerprint((u128::from(integer) << 64 | u128::from(hash)).to_le_bytes())
    }

    /// Its well-mixed half.
    #[inline]
    pub fn hash(self) -> u64 {
        u128::from_le_bytes(self.0) as u64
    }
}

/// Hashes two words. Digests that are stored rest on it, so it must never change.
#[inline]
pub(super) fn mix(a: u64, b: u64) -> u64 {
    let product = u128::from(a ^ 0x243f_6a88_85a3_08d3) * u128::from(b ^ 0x9e37_79b9_7f4a_7c15);
    product as u64 ^ (product >> 64) as u64
}

impl Ids {
    pub fn len(&self) -> usize {
        self.codes.len()
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.codes[..]) + size_of_val(&self.texts[..]) + self.bytes.len()
    }

    /// Makes room for this many ids like those of `other`.
    pub fn reserve_for(&mut self, other: &Ids, ids: usize) {
        let share = |all: usize| (all as u64 * ids as u64 / other.len().max(1) as u64) as usize;
        self.codes.reserve(ids);
        self.texts.reserve(share(other.texts.len()));
        self.bytes.reserve(share(other.bytes.len()) + SHORT_TEXT);
    }

    /// Adds a mapped id. `007` and `7` are two ids, so only the plain spelling is an integer.
    #[inline]
    pub fn push(&mut self, id: &[u8], seed: u64) {
        let is_plain = id.len() <= 19 && (id.len() == 1 || !id.starts_with(b"0"));
        match is_plain.then(|| id::integer(id)).flatten() {
            Some(integer) if integer < TEXT => self.codes.push(integer),
            _ => self.push_text(id, id.len(), seed),
        }
    }

    /// Adds the first `length` bytes of `text`, which are no integer.
    #[inline(always)]
    pub fn push_text(&mut self, text: &[u8], length: usize, seed: u64) {
        self.push_hashed(Fingerprint::of_text(&text[..length], seed), text, length);
    }

    #[inline(always)]
    fn push_hashed(&mut self, fingerprint: Fingerprint, text: &[u8], length: usize) {
        let place = self.bytes.len()..self.bytes.len() + length;
        match text.first_chunk::<SHORT_TEXT>() {
            Some(longer) if length <= SHORT_TEXT => self.bytes.extend_from_slice(longer),
            _ => self.bytes.extend_from_slice(&text[..length]),
        }
        self.bytes.truncate(place.end);
        self.codes.push(TEXT | self.texts.len() as u64);
        self.texts.push((fingerprint, place.into()));
    }

    /// Adds the id behind one of `other`'s codes.
    #[inline(always)]
    pub fn push_from(&mut self, other: &Ids, code: u64) {
        match other.entry(code) {
            Some(&(fingerprint, place)) => self.push_hashed(
                fingerprint,
                &other.bytes[place.start as usize..],
                place.range().len(),
            ),
            None => self.codes.push(code),
        }
    }

    #[inline(always)]
    fn entry(&self, code: u64) -> Option<&(Fingerprint, Place)> {
        self.texts.get(usize::try_from(code ^ TEXT).ok()?)
    }

    /// The text that a code refers to, unless it is an integer.
    #[inline]
    pub fn text(&self, code: u64) -> Option<&[u8]> {
        self.entry(code)
            .map(|(_, place)| &self.bytes[place.range()])
    }

    #[inline]
    pub fn fingerprint(&self, code: u64, seed: u64) -> Fingerprint {
        let integer = || Fingerprint::of_integer(code, seed);
        self.entry(code)
            .map_or_else(integer, |(fingerprint, _)| *fingerprint)
    }

    /// A word that is the same for an id wherever it occurs.
    #[inline(always)]
    pub fn word(&self, code: u64) -> u64 {
        self.entry(code)
            .map_or(code, |(fingerprint, _)| fingerprint.hash())
    }

    /// Every id as text. Integers are spelled into `digits`.
    pub fn spell<'a>(&'a self, digits: &'a mut Vec<u8>) -> Vec<&'a [u8]> {
        let (mut buffer, mut lengths) = (itoa::Buffer::new(), Vec::new());
        for &code in self
            .codes
            .iter()
            .filter(|&&code| self.entry(code).is_none())
        {
            let spelled = buffer.format(code);
            digits.extend_from_slice(spelled.as_bytes());
            lengths.push(spelled.len() as u8);
        }
        let (mut digits, mut lengths) = (&digits[..], lengths.into_iter());
        let mut integer = || digits.split_off(..usize::from(lengths.next()?));
        let spelled = self
            .codes
            .iter()
            .map(|&code| self.text(code).or_else(&mut integer));
        spelled.map(Option::unwrap_or_default).collect()
    }
}
