//! Bitmaps in the formats of other programs. See docs/interchange.md.

#[cfg(feature = "roaring")]
mod convert;
mod export;
mod load;
mod portable;
mod read;
#[cfg(test)]
mod tests;
mod write;

/// How a bitmap is spelled in a file, for [`Transaction::load`](crate::Transaction::load) and
/// [`View::export`](crate::View::export).
///
/// ```
/// # let dir = tempfile::tempdir().unwrap();
/// # let db = bitshelf::Db::open(&dir)?;
/// db.set_many("flags", &[1, 3, 4])?;
/// let mut bytes = Vec::new();
/// db.snapshot()?.export("flags", bitshelf::Format::Redis, &mut bytes)?;
/// assert_eq!(bytes, b"X");
/// # Ok::<(), bitshelf::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Portable Roaring, for offsets below 2³².
    Roaring32,
    /// The portable 64-bit extension of Roaring.
    Roaring64,
    /// What Redis's `GET` returns: offset 0 is the top bit of the first byte. Redis takes offsets
    /// below 2³².
    Redis,
}

/// Files are read and written this much at a time.
const BUFFER_BYTES: usize = 64 << 10;

/// Reads `roaring32`, `roaring64` or `redis`.
impl std::str::FromStr for Format {
    type Err = crate::Error;

    fn from_str(name: &str) -> crate::Result<Self> {
        match name {
            "roaring32" => Ok(Self::Roaring32),
            "roaring64" => Ok(Self::Roaring64),
            "redis" => Ok(Self::Redis),
            _ => Err(crate::Error::invalid(
                "the format is roaring32, roaring64 or redis",
            )),
        }
    }
}
