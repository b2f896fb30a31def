//! The `SHELF.` commands on events and their users. Events are in database 0, where reports read.

use std::collections::HashSet;

use bitshelf::{Space, Transaction, View};
use bitshelf_analytics::jiff::civil::Date;
use bitshelf_analytics::{
    Decimal, Error, Event, Reports, Time, User, UserActivity, ids_to_alias, track_all,
};

use super::failure::{SYNTAX, excerpt};
use super::{Failure, Outcome, ReadView, bitfield, parse, refuse};
use crate::protocol::{Args, Requests};
use crate::session::Session;

/// Bounds the memory of a run of `SHELF.TRACK`, and how long it holds the writer lock.
const LONGEST_RUN: usize = 1024;

fn check_database(session: &Session, args: Args) -> Outcome {
    if session.space != Space::MAIN {
        let name = excerpt(&args[0]).to_uppercase();
        return refuse(format!(
            "ERR {name} works in database 0 only, where reports read"
        ));
    }
    Ok(())
}

/// `SHELF.TRACK event user [AT time] [COUNT] [PROPERTY name value] [TOGETHER names] [SUM name amount]`.
fn event(args: Args<'_>) -> Outcome<Event<'_>> {
    let [name, user] = [1, 2].map(|at| args.get(at).unwrap_or_default());
    let (mut event, mut words) = (User::id(user).did(parse::text(name)?), args.iter_from(3));
    while let Some(word) = words.next() {
        let mut text = || parse::text(parse::value(&mut words)?);
        event = match &*parse::keyword(word) {
            b"at" => event.at(text()?.parse::<Time>()?),
            b"count" => event.counted(),
            b"property" => event.property(text()?, text()?),
            b"together" => event.together(text()?),
            b"sum" => event.amount(text()?, text()?.parse::<Decimal>()?),
            _ => return Err(SYNTAX),
        };
    }
    Ok(event)
}

/// Neighbours in a pipeline share their look at the settings and the dictionary.
pub fn track(
    session: &mut Session,
    requests: &Requests,
    at: usize,
    tx: &mut Transaction,
) -> Outcome<usize> {
    let leader = requests.get(at);
    let mut events = vec![event(leader)?];
    check_database(session, leader)?;
    let later = requests.iter_from(at + 1).take(LONGEST_RUN - 1);
    events.extend(
        later
            .take_while(|args| args.len() >= 3 && args[0] == leader[0])
            .map_while(|args| event(args).ok()),
    );
    match record(session, tx, &events) {
        // A refusal has changed nothing. It is for some of the events, so each is tried by itself.
        Err(failure) if events.len() > 1 && !failure.loses_transaction() => {
            for event in events.chunks(1) {
                match record(session, tx, event) {
                    Err(failure) if !failure.loses_transaction() => session.reply_error(failure),
                    recorded => recorded?,
                }
            }
        }
        recorded => recorded?,
    }
    Ok(events.len())
}

fn record(session: &mut Session, tx: &mut Transaction, events: &[Event]) -> Outcome {
    let firsts = track_all(tx, events).map_err(|error| Failure::from(error).during_write())?;
    (session.server.changes).add(firsts.iter().filter(|is_first| **is_first).count());
    (firsts.into_iter()).for_each(|is_first| session.reply.bit(is_first));
    Ok(())
}

/// `SHELF.ALIAS anonymous user [anonymous user ...]`.
pub fn alias(session: &mut Session, args: Args, tx: &mut Transaction) -> Outcome {
    if args.len().is_multiple_of(2) {
        return Err(Failure::arity("shelf.alias"));
    }
    check_database(session, args)?;
    let joined = bitshelf_analytics::alias(tx, &pairs(args))?.joined;
    session.server.changes.add(joined as usize);
    session.reply.unsigned(joined);
    Ok(())
}

/// Leaves out the ids that have no data of their own: new ones, and those that are joined already.
pub fn aliased_ids(_: &Session, args: Args, view: &View) -> Outcome<Vec<Vec<u8>>> {
    let mut ids = ids_to_alias(&pairs(args));
    let offsets = Vec::from_iter(view.offsets_of(&ids)?.into_iter().flatten());
    let owners = HashSet::<_>::from_iter(view.ids_of(&offsets)?.into_iter().flatten());
    ids.retain(|id| owners.contains(id));
    Ok(ids)
}

fn pairs(args: Args<'_>) -> Vec<(&[u8], &[u8])> {
    Vec::from_iter(args.iter_from(1).zip(args.iter_from(2)).step_by(2))
}

/// `SHELF.DECLARE key [type] [MAPPED|DIRECT]` says that a key holds a bit, or such a counter, for
/// each user.
pub fn declare(session: &mut Session, args: Args, tx: &mut Transaction) -> Outcome {
    let (key, mut counter, mut ids) = (session.key(&args[1]), None, None);
    for word in args.iter_from(2) {
        match parse::text(word)?.parse() {
            _ if ids.is_some() => return Err(SYNTAX),
            Ok(mode) => ids = Some(mode),
            Err(_) if counter.is_some() => return Err(SYNTAX),
            Err(_) => counter = Some(bitfield::parse_field(word)?),
        }
    }
    tx.declare_users(&key, counter, ids)?;
    session.note_changes(&key, 1);
    session.reply.ok();
    Ok(())
}

/// `SHELF.CALENDAR event user [FROM day] [TO day]`.
pub fn calendar(session: &mut Session, args: Args, view: ReadView) -> Outcome {
    let days = activity(session, args, &view)?.map_or(Vec::new(), |activity| activity.days);
    session.reply.array(days.len());
    Ok((days.iter()).try_for_each(|day| session.reply.long_bulk(day.to_string().as_bytes()))?)
}

/// `SHELF.STREAKS event user [FROM day] [TO day]`.
pub fn streaks(session: &mut Session, args: Args, view: ReadView) -> Outcome {
    let figures = activity(session, args, &view)?.map_or([0; 4], |user| {
        let capped = [user.current_capped, user.longest_capped].map(u32::from);
        [
            user.current_streak,
            user.longest_streak,
            capped[0],
            capped[1],
        ]
    });
    let names = ["current", "longest", "current_capped", "longest_capped"];
    session.reply.map(names.len());
    for (name, figure) in names.into_iter().zip(figures) {
        session.reply.bulk(name);
        session.reply.integer(figure.into());
    }
    Ok(())
}

/// `None` if nobody has done the event yet. The range ends today unless `TO` is given.
fn activity(session: &Session, args: Args, view: &View) -> Outcome<Option<UserActivity>> {
    check_database(session, args)?;
    let reports = Reports::new(view)?;
    let (mut from, mut to, mut words) = (None, reports.today(), args.iter_from(3));
    while let Some(word) = words.next() {
        match &*parse::keyword(word) {
            b"from" => from = Some(day(parse::value(&mut words)?)?),
            b"to" => to = day(parse::value(&mut words)?)?,
            _ => return Err(SYNTAX),
        }
    }
    match reports
        .from(from)
        .to(to)
        .user(&args[2], parse::text(&args[1])?)
    {
        Err(Error::UnknownEvent { .. }) => Ok(None),
        activity => Ok(Some(activity?)),
    }
}

fn day(word: &[u8]) -> Outcome<Date> {
    match parse::text(word)?.parse()? {
        Time::Day(day) => Ok(day),
        _ => refuse("ERR give a day without a time, such as 2025-02-17"),
    }
}
