//! The difference between two groups' means for each user, as of revenue in an experiment.

use std::ops::AddAssign;

use bitshelf::Expr;
use serde::{Deserialize, Serialize};

use super::{Confidence, Reports, student};
use crate::{Decimal, Error, Measure, Result};

/// What the users of one group added up to. Those without the event count as 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Sample {
    /// The group's users.
    pub users: u64,
    /// Those of them who had the event.
    pub converted: u64,
    /// The mean of the users' totals.
    pub mean: f64,
    /// The sum of the squares of their distances from the mean.
    squares: f64,
}

/// The means of two groups that share no user, and have at least two users each.
///
/// ```
/// use bitshelf_analytics::{Confidence, Decimal, Measure, Reports, Tracker, User};
///
/// # let dir = tempfile::tempdir()?;
/// # let db = bitshelf::Db::open(dir.path())?;
/// let bought = |user, euros| User::id(user).did("buy").amount("price", Decimal::new(euros, 0));
/// Tracker::new(db.clone()).track_all([bought("ada", 10), bought("cy", 30), bought("di", 50)])?;
/// db.transaction(|tx| tx.set_ids("arm:a", &["ada", "bo"]).and(tx.set_ids("arm:b", &["cy", "di"])))?;
///
/// let (snapshot, price) = (db.snapshot()?, Measure::Sum("price".into()));
/// let means = Reports::new(&snapshot)?.compare_means("buy", &price, "arm:a", "arm:b")?.unwrap();
/// assert_eq!((means.control.mean, means.difference()), (5.0, 35.0));
/// assert!(means.interval(Confidence::NinetyFive).0 < 0.0);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Means {
    /// The group to compare with.
    pub control: Sample,
    /// The group that was treated differently.
    pub variant: Sample,
}

impl Sample {
    /// `users` who each have this total.
    fn of(users: u64, total: f64) -> Sample {
        Sample {
            users,
            mean: total,
            ..Sample::default()
        }
    }

    /// The variance of the mean.
    fn variance(self) -> f64 {
        self.squares / (self.users - 1) as f64 / self.users as f64
    }
}

/// Joins the samples of different users. Unlike a sum of raw squares, this loses no precision when
/// the totals are large and close together.
impl AddAssign for Sample {
    fn add_assign(&mut self, other: Sample) {
        let share = other.users as f64 / (self.users + other.users).max(1) as f64;
        let distance = other.mean - self.mean;
        self.squares += other.squares + distance * distance * self.users as f64 * share;
        self.mean += distance * share;
        self.users += other.users;
        self.converted += other.converted;
    }
}

impl Means {
    pub(crate) fn of([control, variant]: [Sample; 2]) -> Option<Means> {
        (control.users > 1 && variant.users > 1).then_some(Means { control, variant })
    }

    /// The variant's mean less the control's.
    pub fn difference(self) -> f64 {
        self.variant.mean - self.control.mean
    }

    /// Welch's confidence interval of the difference, which lets the groups' variances differ.
    pub fn interval(self, confidence: Confidence) -> (f64, f64) {
        let variance = self.control.variance() + self.variant.variance();
        if variance == 0.0 {
            return (self.difference(), self.difference());
        }
        let weight = |it: Sample| (it.variance() / variance).powi(2) / (it.users - 1) as f64;
        let freedom = 1.0 / (weight(self.control) + weight(self.variant));
        let margin = student::quantile(confidence, freedom) * variance.sqrt();
        (self.difference() - margin, self.difference() + margin)
    }
}

impl Reports<'_> {
    /// Compares what each user of two groups added up to in the range. There is no comparison if a
    /// group has fewer than two users. See [`Means`].
    pub fn compare_means(
        &self,
        event: &str,
        measure: &Measure,
        control: impl Into<Expr>,
        variant: impl Into<Expr>,
    ) -> Result<Option<Means>> {
        let groups = [control.into(), variant.into()];
        Ok(Means::of(self.samples(event, measure, groups)?))
    }

    /// The samples of both groups, which may be empty.
    pub(crate) fn samples(
        &self,
        event: &str,
        measure: &Measure,
        groups: [Expr; 2],
    ) -> Result<[Sample; 2]> {
        let events = self.select(event)?;
        self.check_disjoint(&events, &groups)?;
        let range = self.whole_range(&events)?;
        let [control, variant] = groups.map(|group| {
            let reports = self.clone().only_known(&group)?;
            let mut sample = Sample::default();
            for part in reports.parts(&[&events])? {
                let measured = reports.measured(&events, part.of(&events), measure)?;
                let totals = part.narrow_values(measured.over(range)?);
                self.view.for_each_value(totals, |_, totals| {
                    for &units in totals {
                        sample +=
                            Sample::of(1, Decimal::new(units.into(), measured.places).to_f64());
                    }
                    Ok::<_, Error>(())
                })?;
            }
            let without = self.count_unsharded(&events, group)? - sample.users;
            sample += Sample::of(without, 0.0);
            sample.converted = reports.distinct_users(event)?;
            Ok::<_, Error>(sample)
        });
        Ok([control?, variant?])
    }
}
