//! A mean, kept as a fraction.

use std::fmt;

const PLACES: usize = 15;

/// The exact mean of some values. It displays as a decimal, rounded to 15 places if it has more.
///
/// ```
/// # let dir = tempfile::tempdir().unwrap();
/// # let db = bitshelf::Db::open(&dir)?;
/// db.transaction(|tx| tx.set_values("score", &[(1, -1), (2, -1), (3, 0)]))?;
/// let mean = db.snapshot()?.mean_value("score")?.unwrap();
/// assert_eq!((mean.sum, mean.count), (-2, 3));
/// assert_eq!(mean.to_string(), "-0.666666666666667");
/// # Ok::<(), bitshelf::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mean {
    /// The sum of the values.
    pub sum: i128,
    /// How many they are. It is not 0.
    pub count: u64,
}

impl fmt::Display for Mean {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (size, count) = (self.sum.unsigned_abs(), u128::from(self.count.max(1)));
        let one = 10u128.pow(PLACES as u32);
        let rounded = (size % count * one + count / 2) / count;
        let (whole, fraction) = (size / count + rounded / one, rounded % one);
        let sign = if self.sum < 0 && whole + fraction > 0 {
            "-"
        } else {
            ""
        };
        let text = format!("{sign}{whole}.{fraction:0PLACES$}");
        f.pad(text.trim_end_matches('0').trim_end_matches('.'))
    }
}
