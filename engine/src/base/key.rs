use std::cmp::Ordering;
use std::fmt::{self, Write};

use crate::base::codec::{Decoded, Malformed};
use crate::base::error::check_limit;
use crate::{Error, Result};

/// One of 255 separate sets of key names. Most programs need only [`Space::MAIN`].
///
/// `bitshelf-server` keeps Redis databases 1 to 15 in the spaces of those numbers. It and
/// `bitshelf-analytics` keep their bookkeeping in 128. The engine reserves 255.
///
/// ```
/// use bitshelf::{Key, Space};
/// assert_ne!(Key::in_space(Space(32), "seen"), Key::new("seen"));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Space(pub u8);

impl Space {
    /// The space of every key given by name alone.
    pub const MAIN: Self = Self(0);
    /// Where analytics and the server keep their records.
    pub(crate) const BOOKKEEPING: Self = Self(128);
    pub(crate) const ENGINE: Self = Self(255);
}

/// The name of a bitmap: any bytes, up to 64 KiB. Calls that take a key also take a string or bytes.
///
/// ```
/// let key = bitshelf::Key::new(b"login\n\xff");
/// assert_eq!(key.to_string(), r"login\n\xff");
/// ```
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key(Bytes);

/// The space and the name. A short one is padded with zeros, so that it compares by whole words.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Bytes {
    Short([u8; SHORT_BYTES], u8),
    Long(Box<[u8]>),
}

const SHORT_BYTES: usize = 32;

impl Key {
    /// The longest name that can be written.
    pub const MAX_BYTES: usize = 64 << 10;

    /// The key of this name in [`Space::MAIN`].
    pub fn new(name: impl AsRef<[u8]>) -> Self {
        Self::in_space(Space::MAIN, name)
    }

    /// The key of this name in `space`.
    pub fn in_space(space: Space, name: impl AsRef<[u8]>) -> Self {
        let (name, mut short) = (name.as_ref(), [0; SHORT_BYTES]);
        let Some(room) = short.get_mut(1..=name.len()) else {
            return Self(Bytes::Long([&[space.0], name].concat().into()));
        };
        room.copy_from_slice(name);
        short[0] = space.0;
        Self(Bytes::Short(short, name.len() as u8 + 1))
    }

    /// The name, without the space.
    pub fn name(&self) -> &[u8] {
        &self.bytes()[1..]
    }

    /// The space that the name is in.
    pub fn space(&self) -> Space {
        Space(self.bytes()[0])
    }

    /// It has not even a space, so every key starts with it. Only for comparing.
    pub(crate) fn before_all() -> Self {
        Self(Bytes::Short([0; _], 0))
    }

    /// The next key in the order.
    pub(crate) fn successor(&self) -> Self {
        Self::in_space(self.space(), [self.name(), &[0]].concat())
    }

    /// The space and then the name, which sorts as keys do.
    #[inline]
    pub(crate) fn bytes(&self) -> &[u8] {
        match &self.0 {
            Bytes::Short(bytes, len) => &bytes[..usize::from(*len)],
            Bytes::Long(bytes) => bytes,
        }
    }

    pub(crate) fn decode(bytes: &[u8]) -> Decoded<Self> {
        let (space, name) = bytes.split_first().ok_or(Malformed)?;
        Ok(Self::in_space(Space(*space), name))
    }

    /// This key, if a caller may write to it.
    #[inline(always)]
    pub(crate) fn writable(self) -> Result<Self> {
        check_limit(
            "the length of a key's name",
            self.name().len(),
            Self::MAX_BYTES as u64,
        )?;
        if self.space() == Space::ENGINE {
            return Err(Error::invalid("space 255 is reserved for the engine"));
        }
        Ok(self)
    }
}

impl Key {
    /// Its first 16 bytes as a number. Of two keys with different ones, the lower has the lower.
    #[inline]
    pub(crate) fn leading_bytes(&self) -> u128 {
        let bytes = match &self.0 {
            Bytes::Short(padded, _) => &padded[..],
            Bytes::Long(bytes) => bytes,
        };
        u128::from_be_bytes(
            *bytes
                .first_chunk()
                .expect("even a short key is padded to more"),
        )
    }
}

impl Ord for Key {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        let (Bytes::Short(a, a_len), Bytes::Short(b, b_len)) = (&self.0, &other.0) else {
            return self.bytes().cmp(other.bytes());
        };
        let mut words = a.as_chunks().0.iter().zip(b.as_chunks().0);
        match words.find(|(a, b)| a != b) {
            Some((a, b)) => u64::from_be_bytes(*a).cmp(&u64::from_be_bytes(*b)),
            None => a_len.cmp(b_len),
        }
    }
}

impl PartialOrd for Key {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// Prints the name, with control characters and bytes that are not UTF-8 escaped.
impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for chunk in self.name().utf8_chunks() {
            for character in chunk.valid().chars() {
                if character.is_control() {
                    write!(f, "{}", character.escape_default())?;
                } else {
                    f.write_char(character)?;
                }
            }
            write!(f, "{}", chunk.invalid().escape_ascii())?;
        }
        Ok(())
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Key({}, \"{self}\")", self.space().0)
    }
}

impl<T: AsRef<[u8]> + ?Sized> From<&T> for Key {
    fn from(name: &T) -> Self {
        Self::new(name)
    }
}

impl From<&Key> for Key {
    fn from(key: &Key) -> Self {
        key.clone()
    }
}

impl From<String> for Key {
    fn from(name: String) -> Self {
        Self::new(name)
    }
}

impl From<Vec<u8>> for Key {
    fn from(name: Vec<u8>) -> Self {
        Self::new(name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_of_any_length_sort_as_their_bytes() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut random = || {
            let mut name = vec![0; rng.usize(..40)];
            for _ in 0..name.len().min(rng.usize(..3)) {
                let at = rng.usize(..name.len());
                name[at] = [1, 255][rng.usize(..2)];
            }
            (Key::new(&name), name)
        };
        for _ in 0..20_000 {
            let ((a, a_name), (b, b_name)) = (random(), random());
            assert_eq!(a.name(), a_name);
            assert_eq!((a.cmp(&b), a == b), (a_name.cmp(&b_name), a_name == b_name));
        }
    }
}
