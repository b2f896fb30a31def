//! The difference between the conversion of two groups, as in an experiment.

use bitshelf::Expr;

use super::Reports;
use super::selection::Selection;
use crate::{Error, Result, Window};

/// How many of a group converted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Conversion {
    /// The users who could have. There is at least one.
    pub users: u64,
    /// Those who did.
    pub converted: u64,
}

/// Two groups that share no user.
///
/// ```
/// use bitshelf_analytics::{Confidence, Reports};
///
/// # let dir = tempfile::tempdir()?;
/// # let db = bitshelf::Db::open(dir.path())?;
/// db.transaction(|tx| {
///     tx.set_range("arm:a", 0..1000)?;
///     tx.set_range("arm:b", 1000..2000)?;
///     tx.set_range("buy:2025-01-01", 900..1150)
/// })?;
/// let snapshot = db.snapshot()?;
/// let result = Reports::new(&snapshot)?.compare(&["buy"], 7, "arm:a", "arm:b")?.unwrap();
/// assert_eq!((result.control.converted, result.variant.converted), (100, 150));
/// let (low, high) = result.interval(Confidence::NinetyFive);
/// assert!(0.02 < low && high < 0.08);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Comparison {
    /// The group to compare with.
    pub control: Conversion,
    /// The group that was treated differently.
    pub variant: Conversion,
}

/// The share, in percent, of experiments whose interval holds the true difference.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Confidence {
    /// 90%.
    Ninety = 90,
    /// 95%.
    NinetyFive = 95,
    /// 99%.
    NinetyNine = 99,
}

impl Confidence {
    /// The two-sided quantile of the normal distribution.
    fn z(self) -> f64 {
        match self {
            Confidence::Ninety => 1.644_853_626_951_472,
            Confidence::NinetyFive => 1.959_963_984_540_054,
            Confidence::NinetyNine => 2.575_829_303_548_901,
        }
    }
}

impl Conversion {
    /// The share who converted, from 0 to 1.
    pub fn rate(self) -> f64 {
        self.converted as f64 / self.users as f64
    }

    /// How far Wilson's score interval reaches below the rate, and above it.
    fn margins(self, z: f64) -> (f64, f64) {
        let (rate, users) = (self.rate(), self.users as f64);
        let centre = (self.converted as f64 + z * z / 2.0) / (users + z * z);
        let radius = z * (users * rate * (1.0 - rate) + z * z / 4.0).sqrt() / (users + z * z);
        (rate - (centre - radius), centre + radius - rate)
    }
}

impl Comparison {
    pub(crate) fn of([control, variant]: [Conversion; 2]) -> Option<Comparison> {
        (control.users > 0 && variant.users > 0).then_some(Comparison { control, variant })
    }

    /// The variant's rate less the control's.
    pub fn difference(self) -> f64 {
        self.variant.rate() - self.control.rate()
    }

    /// The confidence interval of the difference, by Newcombe's hybrid score method. Unlike the
    /// normal approximation, it stays sound for small groups and for rates near 0 or 1.
    pub fn interval(self, confidence: Confidence) -> (f64, f64) {
        let (variant_below, variant_above) = self.variant.margins(confidence.z());
        let (control_below, control_above) = self.control.margins(confidence.z());
        (
            self.difference() - variant_below.hypot(control_above),
            self.difference() + variant_above.hypot(control_below),
        )
    }
}

impl Reports<'_> {
    /// Compares two groups of users. With one step, all of a group could convert, by doing it in the
    /// range. With several, those could who entered that funnel early enough to have had their whole
    /// `window`. It is the [exact](Self::exact_funnel) one unless [`check_times`](Self::check_times)
    /// fails. There is no comparison if nobody could convert in one of the groups.
    pub fn compare(
        &self,
        steps: &[impl AsRef<str>],
        window: impl Into<Window>,
        control: impl Into<Expr>,
        variant: impl Into<Expr>,
    ) -> Result<Option<Comparison>> {
        let groups = [control.into(), variant.into()];
        Ok(Comparison::of(
            self.conversions(steps, window.into(), groups)?.0,
        ))
    }

    /// The counts of both groups, which may be empty, and whether both are exact.
    pub(crate) fn conversions(
        &self,
        steps: &[impl AsRef<str>],
        window: Window,
        groups: [Expr; 2],
    ) -> Result<([Conversion; 2], bool)> {
        let Some(first) = steps.first() else {
            return Err(Error::Invalid("a comparison needs an event".into()));
        };
        let events = self.select(first.as_ref())?;
        self.check_disjoint(&events, &groups)?;
        let mut is_exact = true;
        let [control, variant] = groups.map(|group| {
            let reports = self.clone().only_known(&group)?;
            let (users, converted) = match steps {
                [event] => (
                    self.count_unsharded(&events, group)?,
                    reports.distinct_users(event.as_ref())?,
                ),
                _ => {
                    let found = reports.finishers(steps, window)?;
                    is_exact &= found.is_exact;
                    (found.entered, found.finished)
                }
            };
            Ok::<_, Error>(Conversion { users, converted })
        });
        Ok(([control?, variant?], is_exact))
    }

    pub(super) fn check_disjoint(&self, events: &Selection, [a, b]: &[Expr; 2]) -> Result<()> {
        match self.count_unsharded(events, a.clone() & b)? {
            0 => Ok(()),
            shared => Err(Error::Invalid(format!(
                "the groups have {shared} of their users in common; take those out of both"
            ))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected values are those of `confint_proportions_2indep` in statsmodels.
    #[test]
    fn intervals_are_newcombes() {
        for (variant, control, confidence, expected) in [
            ((56, 70), (48, 80), Confidence::NinetyFive, "0.0524 0.3339"),
            ((0, 10), (0, 20), Confidence::NinetyFive, "-0.1611 0.2775"),
            ((9, 10), (3, 10), Confidence::Ninety, "0.2421 0.7896"),
            ((5, 56), (29, 29), Confidence::NinetyNine, "-0.9697 -0.6741"),
        ] {
            let [variant, control] =
                [variant, control].map(|(converted, users)| Conversion { users, converted });
            let (low, high) = Comparison { control, variant }.interval(confidence);
            assert_eq!(format!("{low:.4} {high:.4}"), expected);
        }
    }
}
