use std::cmp::Ordering;
use std::fmt::{self, Write};

use smallvec::SmallVec;

use crate::codec::{Decoded, Malformed};
use crate::error::check_limit;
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
    pub(crate) const ENGINE: Self = Self(255);
}

/// The name of a bitmap: any bytes, up to 64 KiB. Calls that take a key also take a string or bytes.
///
/// ```
/// let key = bitshelf::Key::new(b"login\n\xff");
/// assert_eq!(key.to_string(), r"login\n\xff");
/// ```
#[derive(PartialEq, Eq, Hash)]
pub struct Key(SmallVec<[u8; 32]>);

impl Key {
    /// The longest name that can be written.
    pub const MAX_BYTES: usize = 64 << 10;

    /// The key of this name in [`Space::MAIN`].
    pub fn new(name: impl AsRef<[u8]>) -> Self {
        Self::in_space(Space::MAIN, name)
    }

    /// The key of this name in `space`.
    pub fn in_space(space: Space, name: impl AsRef<[u8]>) -> Self {
        let mut bytes = SmallVec::with_capacity(name.as_ref().len() + 1);
        bytes.push(space.0);
        bytes.extend_from_slice(name.as_ref());
        Self(bytes)
    }

    /// The name, without the space.
    pub fn name(&self) -> &[u8] {
        &self.0[1..]
    }

    /// The space that the name is in.
    pub fn space(&self) -> Space {
        Space(self.0[0])
    }

    /// It has not even a space, so every key starts with it. Only for comparing.
    pub(crate) fn before_all() -> Self {
        Self(SmallVec::new())
    }

    /// The space and then the name, which sorts as keys do.
    pub(crate) fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub(crate) fn decode(bytes: &[u8]) -> Decoded<Self> {
        let (space, name) = bytes.split_first().ok_or(Malformed)?;
        Ok(Self::in_space(Space(*space), name))
    }

    /// This key, if a caller may write to it.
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

impl Ord for Key {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        // Keys are short, and a call of `memcmp` would take longer than the comparison.
        let (mut a, mut b) = (self.bytes(), other.bytes());
        while let (Some((x, later_a)), Some((y, later_b))) =
            (a.split_first_chunk(), b.split_first_chunk())
        {
            if x != y {
                return u64::from_be_bytes(*x).cmp(&u64::from_be_bytes(*y));
            }
            (a, b) = (later_a, later_b);
        }
        a.iter().cmp(b)
    }
}

impl PartialOrd for Key {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

// The derived form copies byte by byte.
impl Clone for Key {
    fn clone(&self) -> Self {
        Self(SmallVec::from_slice(&self.0))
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
