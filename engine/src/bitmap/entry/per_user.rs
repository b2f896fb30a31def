//! Whose data a key holds, so that erasing or joining users can find it.

use std::fmt;
use std::str::FromStr;

use crate::Error;
use crate::base::codec::{Decoded, ensure};

/// How a user's id becomes their offset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "lowercase"))]
pub enum IdMode {
    /// Any text is an id, and the database's dictionary gives it a dense offset.
    #[default]
    Mapped,
    /// The id is a whole number, and is the offset itself.
    Direct,
}

/// `mapped` or `direct`.
impl fmt::Display for IdMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Mapped => "mapped",
            Self::Direct => "direct",
        })
    }
}

impl FromStr for IdMode {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match &*text.to_ascii_lowercase() {
            "mapped" => Ok(Self::Mapped),
            "direct" => Ok(Self::Direct),
            _ => Err(Error::invalid("ids are mapped or direct")),
        }
    }
}

/// What a key holds for each user: one bit, or one packed counter. See
/// [`Transaction::declare`](crate::Transaction::declare).
///
/// ```
/// use bitshelf::{Field, IdMode};
/// let streaks = Field::unsigned(6)?.per_user(IdMode::Mapped);
/// assert_eq!((streaks.bits(), streaks.ids()), (6, IdMode::Mapped));
/// # Ok::<(), bitshelf::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PerUser {
    pub(crate) ids: IdMode,
    /// From 1 to 64.
    pub(crate) bits: u8,
}

/// In the encoded byte, this is added to the number of bits.
const DIRECT: u8 = 0x80;

impl PerUser {
    pub(crate) const MAPPED_BIT: Self = Self::bit(IdMode::Mapped);

    /// One bit, at the user's offset.
    pub const fn bit(ids: IdMode) -> Self {
        Self { ids, bits: 1 }
    }

    /// How ids become offsets.
    pub fn ids(self) -> IdMode {
        self.ids
    }

    /// How many bits each user has. They start at the user's offset times this number.
    pub fn bits(self) -> u32 {
        self.bits.into()
    }

    /// What a combination of two keys holds. A set of users stays one, whatever it is masked with.
    pub(crate) fn of_combination(a: Option<Self>, b: Option<Self>) -> Option<Self> {
        a.into_iter().chain(b).min_by_key(|it| (it.bits, it.ids))
    }

    pub(crate) fn encode(self) -> u8 {
        match self.ids {
            IdMode::Mapped => self.bits,
            IdMode::Direct => self.bits | DIRECT,
        }
    }

    pub(crate) fn decode(byte: u8) -> Decoded<Self> {
        let ids = match byte & DIRECT {
            0 => IdMode::Mapped,
            _ => IdMode::Direct,
        };
        let bits = byte & !DIRECT;
        ensure((1..=64).contains(&bits)).map(|()| Self { ids, bits })
    }
}

/// Such as `mapped ids`, or `6-bit counters of direct ids`.
impl fmt::Display for PerUser {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.bits > 1 {
            write!(f, "{}-bit counters of ", self.bits)?;
        }
        write!(f, "{} ids", self.ids)
    }
}
