//! Each report's columns and rows.
//!
//! A row is made in two steps. What is counted adds up over disjoint users, and finishing it, in
//! `counted`, works out what does not.

use std::ops::RangeInclusive;

use bitshelf::Expr;

use super::ColumnKind::{Amount, Count, Day, Flag, Number, Seconds, Share, Text};
use super::counted::{Counted, Spread};
use super::{Cell, Column, DaysOptions, Report, Request};
use crate::{Bucket, Decimal, Error, Measure, Policy, Reports, Result};

/// A row from values of any type that makes a cell.
macro_rules! row {
    ($($value:expr),+) => {
        vec![$(Cell::from($value)),+]
    };
}

/// The column that a report by days gains if earlier days were dropped.
pub(super) const CAPPED: Column = Flag.named("capped");
pub(super) const USERS: Column = Count.named("users");
const COMPLETE: Column = Flag.named("complete");
const COMPARISON: [Column; 9] = [
    Count.named("control_users"),
    Count.named("control_converted"),
    Count.named("variant_users"),
    Count.named("variant_converted"),
    Share.named("difference"),
    Share.named("low"),
    Share.named("high"),
    Number.named("confidence"),
    Text.named("method"),
];

type Emit<'a, E> = dyn FnMut(Counted) -> Result<(), E> + 'a;

impl Request {
    pub(super) fn columns(&self) -> Vec<Column> {
        let segment = self.split.iter().map(|_| Text.named("segment"));
        segment.chain(self.own_columns()).collect()
    }

    pub(super) fn own_columns(&self) -> Vec<Column> {
        let total = |measure: &Measure| match measure {
            Measure::Count => Count.named("total"),
            Measure::Sum(_) => Amount.named("total"),
        };
        match &self.report {
            Report::Events => {
                let days = [Day.named("first_day"), Day.named("last_day")];
                let sizes = [Number.named("days"), USERS];
                [&[Text.named("event")][..], &days, &sizes, &Policy::COLUMNS].concat()
            }
            Report::Active { buckets, .. } if buckets.is_some() || self.recent().is_some() => {
                vec![Text.named("period"), USERS, COMPLETE]
            }
            Report::Active { .. } => vec![Day.named("period"), USERS, COMPLETE],
            Report::Retention { sum, options, .. } => {
                let cohort = [Day.named("cohort"), Count.named("size")];
                let cell = [Number.named("offset"), USERS, COMPLETE];
                let total = sum.iter().map(|_| Amount.named("total"));
                let per_user = options.cumulative.then_some(Share.named("per_user"));
                cohort
                    .into_iter()
                    .chain(cell)
                    .chain(total)
                    .chain(per_user)
                    .collect()
            }
            Report::Lifecycle { .. } => {
                let stages = ["new", "returning", "resurrected", "dormant"];
                let stages = stages.map(|name| Count.named(name));
                [&[Day.named("period")][..], &stages, &[COMPLETE]].concat()
            }
            Report::Stickiness(days) | Report::Streaks(days) if days.is_one_number() => vec![USERS],
            Report::Stickiness(_)
            | Report::Streaks(_)
            | Report::Funnel {
                days_to_convert: true,
                ..
            } => vec![Number.named("days"), USERS],
            Report::Funnel { trend, .. } => {
                let counts = ["same_day_or_later", "later_day", "open", "users"];
                let mut columns = Vec::from_iter(trend.then_some(Day.named("period")));
                columns.extend([Number.named("step"), Text.named("event")]);
                columns.extend(counts.map(|name| Count.named(name)));
                columns.push(Seconds.named("median_seconds"));
                columns.extend(trend.then_some(COMPLETE));
                columns
            }
            Report::Paths { .. } => vec![Text.named("path"), USERS, Count.named("times")],
            Report::Total { measure, .. } => {
                vec![Day.named("period"), USERS, total(measure), COMPLETE]
            }
            Report::Top { measure, .. } => vec![Text.named("user"), total(measure)],
            Report::Compare { funnel, .. } => {
                let exact = (funnel.steps.len() > 1).then_some(Flag.named("exact"));
                COMPARISON.into_iter().chain(exact).collect()
            }
            Report::CompareMeans { .. } => {
                let means = [Share.named("control_mean"), Share.named("variant_mean")];
                [&COMPARISON[..], &means].concat()
            }
            Report::User { .. } => vec![
                Text.named("user"),
                Number.named("active_days"),
                Number.named("current_streak"),
                Number.named("longest_streak"),
                Text.named("days"),
                Flag.named("current_capped"),
                Flag.named("longest_capped"),
            ],
        }
    }

    /// Emits the counted rows of one segment.
    pub(super) fn count<E: From<Error>>(
        &self,
        reports: &Reports,
        emit: &mut Emit<E>,
    ) -> Result<(), E> {
        // A triangle may be too large to hold.
        let Report::Retention { event, options, .. } = &self.report else {
            return self.count_all(reports)?.into_iter().try_for_each(emit);
        };
        reports.for_each_cohort(event, options, |cohort| {
            let cells = cohort.cells.iter().enumerate();
            for (offset, it) in cells.filter(|(offset, _)| options.wants(*offset)) {
                let mut row = row![cohort.period, cohort.size, offset, it.users, it.complete];
                row.extend(it.total.map(Cell::Amount));
                emit(row.into())?;
            }
            Ok(())
        })
    }

    fn count_all(&self, reports: &Reports) -> Result<Vec<Counted>> {
        Ok(match &self.report {
            Report::Events => each(reports.events()?, |it| {
                let mut row = row![it.name, it.first_day, it.last_day, it.days, it.users];
                row.extend(it.policy.cells());
                row
            }),
            Report::Active {
                event,
                buckets,
                window,
                ..
            } => {
                let periods = match (self.recent(), *buckets, *window) {
                    (Some(last), ..) => {
                        return Ok(each([reports.recent(event, last)?], bucket_row));
                    }
                    (_, Some(width), _) => {
                        return Ok(each(reports.active_by_bucket(event, width)?, bucket_row));
                    }
                    (.., Some(days)) => reports.rolling_active(event, days)?,
                    _ => reports.active(event)?,
                };
                each(periods, |it| row![it.period, it.users, it.complete])
            }
            Report::Retention { .. } => unreachable!("its rows are emitted as they are counted"),
            Report::Lifecycle { event, .. } => each(reports.lifecycle(event)?, |it| {
                let (period, complete) = (it.period, it.complete);
                row![
                    period,
                    it.new,
                    it.returning,
                    it.resurrected,
                    it.dormant,
                    complete
                ]
            }),
            Report::Stickiness(days) | Report::Streaks(days) => self.by_days(reports, days)?,
            Report::Funnel {
                funnel,
                days_to_convert: true,
                step,
                order,
                ..
            } => {
                let step = step.unwrap_or(funnel.steps.len());
                let users = reports.days_to_convert(&funnel.steps, funnel.days(), step, *order)?;
                each((0u64..).zip(users), |(days, users)| row![days, users])
            }
            Report::Funnel { funnel, trend, .. } => match trend {
                true => funnel.trend_rows(reports)?,
                false => funnel.rows(reports)?,
            },
            Report::Paths { event, options, .. } => {
                let paths = reports.paths(event, options)?.paths;
                each(paths, |it| row![it.text, it.users, it.times])
            }
            Report::Total { event, measure } => each(reports.totals(event, measure)?, |it| {
                row![it.period, it.users, total(measure, it.total), it.complete]
            }),
            Report::Top {
                event,
                measure,
                limit,
            } => {
                let limit = match *limit {
                    usize::MAX => reports.distinct_users(event)? as usize,
                    limit => limit,
                };
                each(reports.top(event, measure, limit)?, |(user, sum)| {
                    vec![Cell::Text(user), total(measure, sum)]
                })
            }
            Report::Compare {
                funnel,
                control,
                variant,
                ..
            } => {
                let groups = groups(control, variant)?;
                let ([a, b], is_exact) =
                    reports.conversions(&funnel.steps, funnel.window, groups)?;
                let mut row = row![a.users, a.converted, b.users, b.converted];
                row.extend((funnel.steps.len() > 1).then_some(Cell::Flag(is_exact)));
                vec![row.into()]
            }
            Report::CompareMeans {
                event,
                measure,
                control,
                variant,
                ..
            } => {
                let [a, b] = reports.samples(event, measure, groups(control, variant)?)?;
                vec![Counted {
                    cells: row![a.users, a.converted, b.users, b.converted],
                    spread: Some(Box::new(Spread::Samples([a, b]))),
                }]
            }
            Report::User { id, event } => {
                let user = reports.user(id, event)?;
                vec![
                    row![
                        &id[..],
                        user.days.len(),
                        user.current_streak,
                        user.longest_streak,
                        Vec::from_iter(user.days.iter().map(ToString::to_string)).join(" "),
                        user.current_capped,
                        user.longest_capped
                    ]
                    .into(),
                ]
            }
        })
    }

    fn by_days(&self, reports: &Reports, days: &DaysOptions) -> Result<Vec<Counted>> {
        let found = match self.report {
            Report::Streaks(_) => reports.streaks(&days.event)?,
            _ => reports.stickiness(&days.event)?,
        };
        if !days.is_one_number() {
            return Ok(each(found.rows(), |(days, users)| {
                match found.is_capped() {
                    true => row![days, users, true],
                    false => row![days, users],
                }
            }));
        }
        let wanted = found.rows().filter(|(n, _)| days.wanted().contains(n));
        let users: u64 = wanted.map(|(_, users)| users).sum();
        if users == 0 && found.is_capped() {
            // This refuses a number of days that is longer than what was kept.
            self.pick(reports)?;
        }
        Ok(vec![row![users].into()])
    }
}

impl DaysOptions {
    /// Whether the report is one number, and not a row for each number of days.
    pub fn is_one_number(&self) -> bool {
        self.min.or(self.days).is_some()
    }

    pub(super) fn wanted(&self) -> RangeInclusive<u32> {
        self.days.or(self.min).unwrap_or(1)..=self.days.unwrap_or(u32::MAX)
    }
}

fn each<T>(items: impl IntoIterator<Item = T>, row: impl FnMut(T) -> Vec<Cell>) -> Vec<Counted> {
    items.into_iter().map(row).map(Counted::from).collect()
}

fn groups(control: &str, variant: &str) -> Result<[Expr; 2]> {
    Ok([Expr::parse(control)?, Expr::parse(variant)?])
}

fn bucket_row(bucket: Bucket) -> Vec<Cell> {
    let start = bucket.start.strftime("%Y-%m-%dT%H:%M%:z").to_string();
    row![start, bucket.users, bucket.complete]
}

fn total(measure: &Measure, total: Decimal) -> Cell {
    match measure {
        Measure::Count => Cell::Integer(total.units() as u64),
        Measure::Sum(_) => Cell::Amount(total),
    }
}
