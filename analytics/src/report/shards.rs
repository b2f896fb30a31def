//! How an application split its users' offsets over several keys.

use std::num::NonZeroU64;
use std::str::FromStr;

use crate::{Error, Result};

/// The rule by which a user's offset became a shard and an offset within it. Reports on a pattern
/// with `{shard}` count without it; it is needed to choose users or to name them.
///
/// ```
/// use bitshelf_analytics::Shards;
///
/// assert_eq!("mod:16".parse::<Shards>()?, Shards::Modulo(16.try_into()?));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shards {
    /// `mod:N`: offset `o` is bit `o / N` of shard `o % N`.
    Modulo(NonZeroU64),
    /// `range:N`: offset `o` is bit `o % N` of shard `o / N`.
    Range(NonZeroU64),
}

impl Shards {
    /// The shard and the bit of an offset.
    pub(crate) fn split(self, offset: u64) -> (u64, u64) {
        match self {
            Shards::Modulo(n) => (offset % n, offset / n),
            Shards::Range(n) => (offset / n, offset % n),
        }
    }

    /// The offset that a bit of a shard stands for.
    pub(crate) fn join(self, shard: u64, bit: u64) -> Result<u64> {
        let (high, low, n) = match self {
            Shards::Modulo(n) => (bit, shard, n.get()),
            Shards::Range(n) => (shard, bit, n.get()),
        };
        let offset = high.checked_mul(n).and_then(|base| base.checked_add(low));
        offset.filter(|_| low < n).ok_or_else(|| {
            Error::Mismatch(format!(
                "bit {bit} of shard {shard} does not fit the rule by which offsets are said to be split"
            ))
        })
    }

    /// The number in a shard's name.
    pub(super) fn number(self, name: &str) -> Result<u64> {
        let number = name.parse().map_err(|_| {
            Error::Mismatch(format!(
                "the shard {name:?} is not a number, so no rule can place its users"
            ))
        })?;
        self.join(number, 0).map(|_| number)
    }
}

impl FromStr for Shards {
    type Err = Error;

    fn from_str(text: &str) -> Result<Shards> {
        match text.split_once(':').map(|(rule, n)| (rule, n.parse())) {
            Some(("mod", Ok(n))) => Ok(Shards::Modulo(n)),
            Some(("range", Ok(n))) => Ok(Shards::Range(n)),
            _ => Err(Error::Invalid(format!(
                "{text:?} is neither mod:N nor range:N, with N from 1"
            ))),
        }
    }
}
