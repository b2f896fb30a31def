//! Carries one event: its days, buckets and details, and what remains of the days that it dropped.
//!
//! A day that the source has dropped is whole here if it was merged in time. Otherwise it counts as
//! dropped here too, and the source's archive says who was seen.

use std::collections::{BTreeMap, BTreeSet};

use bitshelf::{Key, Transaction, View};
use serde::{Deserialize, Serialize};

use super::carrier::{Amounts, Carrier};
use crate::calendar::{Day, Span};
use crate::decimal::MOST_PLACES;
use crate::store::details::{Details, Family, Held, Part, Series, places_of, widen_places};
use crate::store::{History, keys};
use crate::{Measure, Result};

/// The users of a dropped day that other sources may have too. No key that comes back has as many,
/// so none is taken for the whole day.
const BEYOND_COUNTING: u64 = 1 << 62;

/// What has been merged of one event of one source.
#[derive(Default, Serialize, Deserialize)]
pub struct SeenEvent {
    /// The number of each day's users.
    users: BTreeMap<Day, u64>,
    /// The days whose counts and sums are here with no share to tell them by: those that came with
    /// the archive, and those whose shares were no longer needed.
    unshared: BTreeSet<Day>,
    totals: Totals,
}

/// An event's counts and sums, all added up. They show whether a day has grown.
#[derive(Default, Serialize, Deserialize)]
struct Totals {
    days: BTreeMap<Day, i128>,
    archive: i128,
}

/// The source's dropped days.
struct Dropped {
    /// Those with users who have not been merged.
    unseen: Vec<Day>,
    /// Those that may have rows of known users which have not been.
    doubtful: Vec<Day>,
    /// Whether none was merged before, so that all the archive's counts and sums are new here.
    are_all_new: bool,
}

/// Returns how many days have come to count as dropped.
pub fn carry(
    tx: &mut Transaction,
    carrier: &mut Carrier,
    event: &str,
    seen: &mut SeenEvent,
) -> Result<u64> {
    carrier.settings.check_event(tx, event)?;
    let (theirs, mut ours) = (
        History::load(carrier.source, event)?,
        History::load(tx, event)?,
    );
    let their_details = Details::load(carrier.source, event)?;
    let totals = Totals::of(carrier.source, &theirs.event, &their_details)?;
    let dropped = seen.dropped_of(&theirs, &totals);
    carry_details(
        tx,
        carrier,
        [&ours, &theirs],
        &their_details,
        &dropped,
        seen,
    )?;

    let record_before = ours.record.clone();
    carry_buckets(tx, carrier, &mut ours, &theirs)?;
    for day in &theirs.days {
        carrier.bits(tx, &day.key, &keys::day(event, day.day))?;
    }
    if !dropped.unseen.is_empty() {
        carry_archive(tx, carrier, &mut ours, &theirs, &dropped.unseen)?;
    }
    if ours.record != record_before {
        ours.record.save(tx, event)?;
    }
    seen.update(&theirs, &dropped.unseen, totals);
    Ok(dropped.unseen.len() as u64)
}

fn carry_buckets(
    tx: &mut Transaction,
    carrier: &mut Carrier,
    ours: &mut History,
    theirs: &History,
) -> Result<()> {
    if !ours.exists() {
        ours.record.policy.buckets = theirs.record.policy.buckets;
    }
    if ours.record.policy.buckets.is_none() {
        return Ok(());
    }
    // Reports check that the buckets of days before this second hold all of the day's users.
    let mut since = theirs
        .span()
        .map_or(0, |span| (span.last + 2).first_second());
    if ours.record.policy.buckets == theirs.record.policy.buckets {
        since = theirs.record.buckets_since;
        for (_, key, _) in keys::buckets(carrier.source, &theirs.event)? {
            carrier.bits(tx, &key, &key)?;
        }
    }
    ours.record.buckets_since = ours.record.buckets_since.max(since);
    Ok(())
}

fn carry_archive(
    tx: &mut Transaction,
    carrier: &mut Carrier,
    ours: &mut History,
    theirs: &History,
    unseen: &[Day],
) -> Result<()> {
    let (archive, own) = (&theirs.record.archive, &mut ours.record.archive);
    for key in archive.keys(&theirs.event) {
        if carrier.source.count(&key)? > 0 {
            carrier.bits(tx, &key, &key)?;
        }
    }
    let hull = |a: Option<Span>, b| a.into_iter().chain(b).reduce(Span::hull);
    (own.merged, own.totals) = (
        hull(own.merged, archive.merged),
        hull(own.totals, archive.totals),
    );
    own.uses_ids |= archive.uses_ids;
    unseen
        .iter()
        .for_each(|day| ours.lost.insert(*day, BEYOND_COUNTING));
    ours.lost.save(tx, &ours.event)
}

/// `ours` is the history from before this source's days are added.
fn carry_details(
    tx: &mut Transaction,
    carrier: &mut Carrier,
    [ours, theirs]: [&History; 2],
    their_details: &Details,
    dropped: &Dropped,
    seen: &mut SeenEvent,
) -> Result<()> {
    let before = Details::load(tx, &ours.event)?;
    let mut details = before.clone();
    details.keep(their_details.families().cloned().collect(), ours.span())?;
    if details.is_empty() {
        return Ok(());
    }
    let days = theirs
        .days
        .iter()
        .map(|day| day.day)
        .chain(dropped.unseen.iter().copied());
    let days = BTreeSet::from_iter(days);
    let new_days = Vec::from_iter(days.iter().copied().filter(|day| ours.lacks(*day)));
    if !new_days.is_empty() {
        details.clear(tx, &new_days, |_| true)?;
    }
    for &day in &days {
        let is_new = ours.lacks(day);
        details.set_covered(day, |family, was| {
            (is_new || was) && their_details.covers(family, day)
        });
        // Nothing is known of the times of these rows, so an import must not take its own for others.
        details.tracked.put(day, true);
    }
    let is_back = |day: &Day| theirs.lost.users_on(*day).is_none() && !theirs.lacks(*day);
    // The source has imported these anew, so their rows are about to count twice.
    let mut doubled = Vec::from_iter(seen.unshared.extract_if(.., is_back));
    doubled.retain(|day| !ours.lacks(*day));
    for day in doubled.iter().chain(&dropped.doubtful) {
        details.set_covered(*day, |_, _| false);
    }
    let has_news = !dropped.unseen.is_empty();
    if has_news && (!dropped.are_all_new || their_details.has_stale_archive()) {
        details.spoil_archive();
    }

    let mut changed = BTreeSet::new();
    for family in before.families().filter(|it| it.measure.is_some()) {
        for series in Series::all(tx, &ours.event, family)? {
            changed.extend(review_shares(tx, carrier, [ours, theirs], &series, seen)?);
        }
    }
    for family in their_details.families() {
        let takes_archive = has_news && (dropped.are_all_new || family.measure.is_none());
        changed.extend(carry_family(tx, carrier, theirs, family, takes_archive)?);
    }
    details.unroll(tx, |month| {
        changed.range(month.first..=month.last).next().is_some()
    })?;
    if details != before {
        details.save(tx)?;
    }
    Ok(())
}

/// Takes off the source's shares that it has corrected to nothing, and returns their days. Deletes
/// those of days that are over: the source no longer has them, and one of the two has dropped them.
fn review_shares(
    tx: &mut Transaction,
    carrier: &mut Carrier,
    [ours, theirs]: [&History; 2],
    series: &Series,
    seen: &mut SeenEvent,
) -> Result<Vec<Day>> {
    let (own, mut changed) = (carrier.origin, Vec::new());
    for (_, day) in series.shares(tx)?.into_iter().filter(|(it, _)| *it == own) {
        let (key, share) = (
            series.key(Part::Day(day)),
            series.key(Part::Share(own, day)),
        );
        let is_dropped_by = |history: &History| history.lost.users_on(day).is_some();
        if theirs.kept_in(Span::day(day)).is_empty() {
            if is_dropped_by(theirs) || is_dropped_by(ours) {
                tx.delete(share)?;
                seen.unshared.insert(day);
            }
        } else if carrier.source.info(&key)?.is_none() {
            let share = Some(share);
            carrier.values(tx, &key, &Amounts { share, factor: 1 })?;
            changed.push(day);
        }
    }
    Ok(changed)
}

/// Returns the days that changed.
fn carry_family(
    tx: &mut Transaction,
    carrier: &mut Carrier,
    theirs: &History,
    family: &Family,
    takes_archive: bool,
) -> Result<BTreeSet<Day>> {
    let (mut factor, mut changed) = (1, BTreeSet::new());
    if let Some(Measure::Sum(column)) = &family.measure {
        let places = places_of(carrier.source, column)?;
        factor = 10i64.pow((widen_places(tx, column, places)? - places).into());
    }
    for series in Series::all(carrier.source, &theirs.event, family)? {
        for (key, held) in series.held(carrier.source)? {
            let day = match held {
                Held::Day(day) if !theirs.kept_in(Span::day(day)).is_empty() => Some(day),
                Held::Archive { .. } if takes_archive => None,
                _ => continue,
            };
            let amounts = Amounts {
                share: day.map(|day| series.key(Part::Share(carrier.origin, day))),
                factor,
            };
            let has_changed = match series.is_measure {
                true => carrier.values(tx, &key, &amounts)?,
                false => carrier.bits(tx, &key, &key)?,
            };
            changed.extend(day.filter(|_| has_changed));
        }
    }
    Ok(changed)
}

impl SeenEvent {
    fn dropped_of(&self, theirs: &History, totals: &Totals) -> Dropped {
        let all = Vec::from_iter(dropped_days(theirs));
        let days = || all.iter().map(|(day, _)| *day);
        let are_all_new = !days().any(|day| self.users.contains_key(&day));
        let is_unseen = |(day, users): &&(Day, u64)| self.users.get(day) < Some(users);
        let unseen = Vec::from_iter(all.iter().filter(is_unseen).map(|(day, _)| *day));

        let has_moved = |day: &Day| !totals.days.contains_key(day);
        let moved = days()
            .filter(has_moved)
            .filter_map(|day| self.totals.days.get_key_value(&day));
        let (moved_days, moved_totals): (Vec<Day>, Vec<i128>) = moved.unzip();
        let expected = self.totals.archive + moved_totals.iter().sum::<i128>();
        let doubtful = match moved_days.is_empty() {
            _ if are_all_new || totals.archive <= expected => Vec::new(),
            true if unseen.is_empty() => days().collect(),
            _ => moved_days,
        };
        Dropped {
            unseen,
            doubtful,
            are_all_new,
        }
    }

    fn update(&mut self, theirs: &History, archived: &[Day], totals: Totals) {
        let kept = theirs.days.iter().map(|day| (day.day, day.info.count));
        for (day, users) in kept.chain(dropped_days(theirs)) {
            let most = self.users.entry(day).or_default();
            *most = users.max(*most);
        }
        self.unshared.extend(archived);
        self.totals = totals;
    }
}

/// Each with the number of its users.
fn dropped_days(history: &History) -> impl Iterator<Item = (Day, u64)> {
    let days = history
        .record
        .archive
        .span()
        .into_iter()
        .flat_map(Span::days);
    days.filter_map(|day| Some((day, history.lost.users_on(day)?)))
}

impl Totals {
    fn of(view: &View, event: &str, details: &Details) -> Result<Totals> {
        let mut totals = Totals::default();
        for family in details.families().filter(|it| it.property.is_empty()) {
            let places = match &family.measure {
                Some(Measure::Sum(column)) => places_of(view, column)?,
                _ => 0,
            };
            let unit = 10i128.pow(MOST_PLACES.saturating_sub(places).into());
            let total = |key: &Key| view.sum_values(key).map(|sum| sum * unit);
            for (key, held) in Series::new(event, family, &[""; 0]).held(view)? {
                match held {
                    Held::Day(day) => *totals.days.entry(day).or_default() += total(&key)?,
                    Held::Archive { is_week: false } => totals.archive += total(&key)?,
                    Held::Archive { is_week: true } => {}
                }
            }
        }
        Ok(totals)
    }
}
