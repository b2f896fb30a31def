//! What a key can hold.

use std::fmt;

use super::codec::{Decoded, Malformed};

/// What a key holds. A key keeps its kind until it is deleted or replaced, and using it as another
/// kind is an [`Error::WrongKind`](crate::Error::WrongKind).
///
/// ```
/// # let dir = tempfile::tempdir().unwrap();
/// # let db = bitshelf::Db::open(&dir)?;
/// db.set("seen", 7)?;
/// assert_eq!(db.snapshot()?.info("seen")?.unwrap().kind, bitshelf::KeyKind::Bitmap);
/// # Ok::<(), bitshelf::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum KeyKind {
    /// A set of offsets.
    #[default]
    Bitmap = 0,
    /// An integer for each of some offsets.
    Values = 1,
    /// Fields that each have a text, as in a Redis hash.
    Hash = 2,
    /// Any number of rows for each offset, each with a time and named cells.
    Rows = 3,
}

impl KeyKind {
    /// The kind that is stored as this number.
    pub(crate) fn decode(number: u8) -> Decoded<Self> {
        let kinds = [Self::Bitmap, Self::Values, Self::Hash, Self::Rows];
        kinds.get(usize::from(number)).copied().ok_or(Malformed)
    }

    /// `bitmap`, `values`, `hash` or `rows`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Bitmap => "bitmap",
            Self::Values => "values",
            Self::Hash => "hash",
            Self::Rows => "rows",
        }
    }
}

/// As it reads after "holds".
impl fmt::Display for KeyKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let article = match self {
            Self::Bitmap | Self::Hash => "a ",
            Self::Values | Self::Rows => "",
        };
        write!(f, "{article}{}", self.name())
    }
}
