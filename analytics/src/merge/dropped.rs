//! Carries what remains of the days that a source has dropped.
//!
//! Such a day is whole here if it was merged in time. Otherwise it counts as dropped here too, and the
//! source's archive says who was seen. Its counts and sums come along only if none of the dropped days
//! has been merged before, since the archive cannot tell its days apart.

use bitshelf::Transaction;

use super::carrier::Carrier;
use super::events::{SeenEvent, Theirs, translated};
use super::users::NO_DATE;
use crate::Result;
use crate::calendar::{Day, Span};
use crate::store::origins::Stamp;
use crate::store::rows::{Who, spans};
use crate::store::{DayState, History};
use crate::write::EventWriter;

#[derive(Clone, Copy, PartialEq)]
enum News {
    Nothing,
    /// Its users are here, but not all of their rows.
    Rows,
    /// It has users who are not here, or has lost some who are.
    Users,
    /// Nothing of it has ever been merged.
    Everything,
}

/// Returns how many days have come to count as dropped.
pub fn carry(
    tx: &mut Transaction,
    carrier: &mut Carrier,
    event: &mut EventWriter,
    (mut ours, theirs): (History, &Theirs),
    seen: &mut SeenEvent,
) -> Result<u64> {
    let mut days = Vec::new();
    for day in theirs.history.lost.days_in(Span::SUPPORTED) {
        days.push((day, news_of(tx, theirs, day, seen)?));
    }
    if days.iter().all(|(_, news)| *news == News::Nothing) {
        return Ok(0);
    }
    let takes_summaries = days.iter().all(|(_, news)| *news == News::Everything);
    let mut unseen = 0;
    for (day, news) in days.into_iter().filter(|(_, news)| *news != News::Nothing) {
        let (states, there) = (theirs.states(day), theirs.rows.state(day));
        if news == News::Rows && ours.lacks(day) {
            continue;
        }
        let mut writer = event.day(tx, day)?;
        writer.begin_merge(tx)?;
        if news == News::Users && !writer.is_lost {
            let mut outdated = Vec::new();
            for state in states {
                let had = writer.stamp_of(tx, state.origin)?;
                outdated.extend(had.filter(|had| *had < state.stamp).map(|_| state.origin));
            }
            writer.withdraw(tx, &outdated)?;
            writer.set_share(tx, carrier.number, None)?;
        }
        let can_add_up = !writer.is_lost || DayState::load(tx, event.name, day)?.has_summaries;
        match takes_summaries
            && there.is_whole
            && there.has_summaries
            && can_add_up
            && !carrier.has_files(&writer)?
        {
            true => writer.gain_summaries(),
            false => writer.lack_rows(),
        }
        for state in states {
            if writer.stamp_of(tx, state.origin)? < Some(state.stamp) {
                state.stamp.save(tx, event.name, day, state.origin)?;
            }
        }
        writer.end_merge(tx)?;
        if news != News::Rows {
            let (users, fingerprint) = theirs.history.lost.users_on(day).unwrap_or_default();
            seen.users
                .insert(day, users.max(seen.users.get(&day).copied().unwrap_or(0)));
            seen.fingerprints.extend(fingerprint.map(|it| (day, it)));
            ours.lost.insert_unknown(day);
            unseen += 1;
        }
    }
    if unseen > 0 {
        carry_archive(tx, carrier, theirs, takes_summaries)?;
        ours.record.archive.widen_by(&theirs.history.record.archive);
        ours.save_archive(tx)?;
        event.record = ours.record;
    }
    Ok(unseen)
}

fn news_of(tx: &Transaction, theirs: &Theirs, day: Day, seen: &SeenEvent) -> Result<News> {
    let (states, event) = (theirs.states(day), &theirs.history.event);
    let (mut is_known, mut is_newer) = (seen.users.contains_key(&day), false);
    for state in states {
        let had = Stamp::load(tx, event, day, state.origin)?;
        is_known |= had.is_some();
        is_newer |=
            had < Some(state.stamp) && !(state.is_inherited && seen.users.contains_key(&day));
    }
    let (users, fingerprint) = theirs.history.lost.users_on(day).unwrap_or_default();
    let has_same_users =
        fingerprint.is_some() && seen.fingerprints.get(&day).copied() == fingerprint;
    Ok(match is_newer {
        _ if !is_known => News::Everything,
        true if has_same_users => News::Rows,
        true => News::Users,
        // Its rows may have come through another database.
        false if theirs.rows.state(day).is_whole && states.iter().any(|it| !it.is_inherited) => {
            News::Nothing
        }
        false if seen.users.get(&day) >= Some(&users) => News::Nothing,
        false => News::Users,
    })
}

fn carry_archive(
    tx: &mut Transaction,
    carrier: &mut Carrier,
    theirs: &Theirs,
    takes_summaries: bool,
) -> Result<()> {
    let (history, event) = (&theirs.history, &theirs.history.event);
    for (_, holding) in history.record.archive.holdings() {
        let bitmap = holding.bitmap(event);
        if carrier.source.count(&bitmap)? > 0 {
            carrier.bits(tx, &bitmap, &bitmap, None)?;
        }
        for who in Who::BOTH.into_iter().filter(|_| takes_summaries) {
            let stored = theirs.rows.open(history, holding)?.of(who).clone();
            for span in spans([&stored]) {
                let rows = translated(tx, carrier, (who, stored.read(span)?), NO_DATE, |_| true)?;
                who.add(tx, carrier.settings, &holding.rows(event, who), &rows)?;
            }
        }
    }
    Ok(())
}
