//! Asks a database and its books the same questions.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use bitshelf_analytics::{Decimal, Error, Measure, Period, Reports, Result};
use fastrand::Rng;

use super::books::{Books, Way};
use super::happenings::{DAYS, EVENTS, Happening, Who, date_of};
use super::step::Mix;
use crate::shelf::{Shelf, ids};

/// Every keep policy keeps the days from this one on.
pub const SURELY_KEPT: i64 = 7;

#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub answered: u64,
    pub written: u64,
    /// Reports and writes, by the kind of error.
    pub refused: BTreeMap<String, u64>,
}

impl Tally {
    pub fn add(&mut self, other: &Tally) {
        self.answered += other.answered;
        self.written += other.written;
        for (kind, count) in &other.refused {
            *self.refused.entry(kind.clone()).or_default() += count;
        }
    }

    pub fn refuse(&mut self, what: &str, error: &Error) {
        let kind = String::from_iter(
            format!("{error:?}")
                .chars()
                .take_while(|it| it.is_alphabetic()),
        );
        *self.refused.entry(format!("{what} {kind}")).or_default() += 1;
    }
}

#[derive(Debug)]
struct Question {
    event: &'static str,
    country: Option<&'static str>,
    only_pros: bool,
    days: RangeInclusive<i64>,
    by: Period,
}

fn id(who: Who) -> Option<String> {
    match who {
        Who::User(person) => Some(person.to_string()),
        Who::Device(person) => Some(format!("anonymous:d{person}")),
        Who::Guest => None,
    }
}

fn total(measure: &Measure, rows: &[&(Happening, Way)]) -> Decimal {
    let rows = rows.iter().filter(|(_, way)| *way != Way::Bit);
    match measure {
        Measure::Count => (rows.count() as i64).into(),
        Measure::Sum(_) => Decimal::new(rows.filter_map(|(it, _)| it.cents).sum::<u64>().into(), 2),
    }
}

impl Question {
    fn selector(&self) -> String {
        let filter = self.country.map(|country| format!("[country={country}]"));
        self.event.to_owned() + &filter.unwrap_or_default()
    }

    fn reports<'a>(&self, reports: Reports<'a>) -> Reports<'a> {
        let reports = reports
            .from(date_of(*self.days.start()))
            .to(date_of(*self.days.end()));
        match self.only_pros {
            true => reports.by(self.by).only("plan:pro"),
            false => reports.by(self.by),
        }
    }

    fn rows<'a>(&self, books: &'a Books, days: RangeInclusive<i64>) -> Vec<&'a (Happening, Way)> {
        let picks = |it: &Happening| {
            (it.event == self.event && days.contains(&it.day()) && self.days.contains(&it.day()))
                && self.country.is_none_or(|country| country == it.country)
                && (!self.only_pros || books.is_pro(books.user(it.who)))
        };
        books.rows().filter(|(it, _)| picks(it)).collect()
    }

    /// Returns what is wrong with the users.
    fn users(&self, shelf: &Shelf, books: &Books) -> Result<Option<String>> {
        let view = shelf.db.snapshot()?;
        let reports = self.reports(Reports::new(&view)?).by(Period::Total);
        let found = BTreeSet::from_iter(ids(&view, &reports.active_users(&self.selector(), None)?));
        let rows = self.rows(books, self.days.clone());
        let expected =
            BTreeSet::from_iter(rows.iter().filter_map(|(it, _)| id(books.user(it.who))));
        let leftovers = books.leftovers.iter().filter(|((event, day), _)| {
            *event == self.event && self.days.contains(day) && self.country.is_none()
        });
        let leftovers = BTreeSet::from_iter(leftovers.filter_map(|(_, who)| id(books.user(*who))));
        let is_right = expected.is_subset(&found) && (&found - &expected).is_subset(&leftovers);
        Ok((!is_right).then(|| format!("users {found:?}, not {expected:?}")))
    }

    /// Returns what is wrong with the totals, or with the users beside them.
    fn totals(&self, shelf: &Shelf, books: &Books, measure: &Measure) -> Result<Option<String>> {
        let periods = shelf.report(|it| self.reports(it).totals(&self.selector(), measure))?;
        let day = |date| (0..DAYS).find(|day| date_of(*day) >= date).unwrap_or(DAYS);
        let starts = periods.iter().skip(1).map(|it| day(it.period));
        let starts = Vec::from_iter([0].into_iter().chain(starts).chain([DAYS]));
        let expected = starts.windows(2).map(|ends| {
            let rows = self.rows(books, ends[0]..=ends[1] - 1);
            let users =
                BTreeSet::from_iter(rows.iter().filter_map(|(it, _)| id(books.user(it.who))));
            (users.len() as u64, total(measure, &rows))
        });
        let found = Vec::from_iter(periods.iter().map(|it| (it.users, it.total)));
        let expected = Vec::from_iter(expected);
        let is_right =
            found == expected || (found.is_empty() && self.rows(books, 0..=DAYS).is_empty());
        Ok((!is_right).then(|| format!("{measure:?} {found:?}, not {expected:?}")))
    }

    fn top(&self, shelf: &Shelf, books: &Books, measure: &Measure) -> Result<Option<String>> {
        let top = shelf.report(|it| self.reports(it).top(&self.selector(), measure, 100))?;
        let mut by_user: BTreeMap<Vec<u8>, Vec<_>> = BTreeMap::new();
        for row in self.rows(books, self.days.clone()) {
            id(books.user(row.0.who))
                .into_iter()
                .for_each(|id| by_user.entry(id.into()).or_default().push(row));
        }
        let expected = by_user
            .into_iter()
            .map(|(id, rows)| (id, total(measure, &rows)));
        let [found, expected] = [top, expected.collect()].map(|totals| {
            BTreeMap::from_iter(totals.into_iter().filter(|(_, total)| total.units() != 0))
        });
        Ok((found != expected).then(|| format!("top {measure:?} {found:?}, not {expected:?}")))
    }

    /// Whether an error says no more than that there is nothing to report.
    fn has_no_answer(&self, books: &Books, error: &Error) -> bool {
        let mut rows = books
            .rows()
            .filter(|(it, _)| it.event == self.event && it.who != Who::Guest);
        match error {
            Error::UnknownEvent { .. } | Error::NotKept { last: None, .. } => rows.next().is_none(),
            Error::UnknownValue { .. } => !rows
                .any(|(it, _)| Some(it.country) == self.country && self.days.contains(&it.day())),
            _ => false,
        }
    }
}

/// Asks of each event, on the days from `first` on. In an ordinary mix, a refusal is a fault.
pub fn ask(
    shelf: &Shelf,
    books: &Books,
    (mix, first): (Mix, i64),
    luck: u64,
) -> std::result::Result<Tally, String> {
    let (mut rng, mut tally) = (Rng::with_seed(luck), Tally::default());
    for (event, round) in EVENTS
        .into_iter()
        .flat_map(|event| [0, 1, 2].map(|it| (event, it)))
    {
        let start = rng.i64(first..DAYS);
        let (days, by) = match round {
            0 => (first..=DAYS - 1, Period::Total),
            1 => (SURELY_KEPT..=DAYS - 1, Period::Day),
            _ => (
                start..=rng.i64(start..DAYS),
                [Period::Day, Period::WEEK][rng.usize(..2)],
            ),
        };
        let question = Question {
            country: (rng.u8(..3) == 0).then_some("DE"),
            only_pros: rng.u8(..5) == 0 && shelf.db.count("plan:pro").unwrap() > 0,
            event,
            days,
            by,
        };
        let measure = [Measure::Count, Measure::Sum("amount".into())][rng.usize(..2)].clone();
        for outcome in [
            question.users(shelf, books),
            match round {
                2 if rng.bool() => question.top(shelf, books, &measure),
                _ => question.totals(shelf, books, &measure),
            },
        ] {
            match outcome {
                Ok(None) => tally.answered += 1,
                Ok(Some(fault)) => return Err(format!("{question:?}: {fault}")),
                Err(error) if question.has_no_answer(books, &error) => {}
                Err(
                    error @ (Error::Dropped { .. }
                    | Error::NotKept { .. }
                    | Error::UnknownValue { .. }
                    | Error::WrittenDirectly { .. }),
                ) if mix == Mix::Everything => {
                    tally.refuse("report", &error);
                }
                Err(error) => return Err(format!("{question:?}: {error}")),
            }
        }
    }
    let pros = (1..=super::happenings::PERSONS).filter(|it| books.is_pro(Who::User(*it)));
    match shelf.db.count("plan:pro").unwrap() == pros.count() as u64 {
        true => Ok(tally),
        false => Err("the segment has other users".into()),
    }
}
