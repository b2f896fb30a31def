//! `SHELF.VALUES`: an integer for each offset.

use bitshelf::{Transaction, Values};

use super::command::Handler::{Read, Write};
use super::command::{Command, KeyPositions};
use super::failure::SYNTAX;
use super::{Failure, Outcome, ReadView, parse, refuse, shelf};
use crate::protocol::{Args, Reply};
use crate::session::Session;

const KEY: KeyPositions = KeyPositions(2, 2, 1);
/// A glob is no key.
const NAMES: KeyPositions = KeyPositions(0, 0, 0);

pub const COMMANDS: &[Command] = &[
    Command::new("shelf.values|set", -5, KEY, Write(set)),
    Command::new("shelf.values|add", -5, KEY, Write(add)),
    Command::new("shelf.values|clear", -4, KEY, Write(clear)),
    Command::new("shelf.values|get", -4, KEY, Read(get)),
    Command::new("shelf.values|sum", -3, NAMES, Read(sum)).long(),
    Command::new("shelf.values|min", -3, NAMES, Read(min)).long(),
    Command::new("shelf.values|max", -3, NAMES, Read(max)).long(),
    Command::new("shelf.values|mean", -3, NAMES, Read(mean)).long(),
    Command::new("shelf.values|quantile", -4, NAMES, Read(quantile)).long(),
    Command::new("shelf.values|top", -4, NAMES, Read(top)).long(),
];

fn set(session: &mut Session, args: Args, tx: &mut Transaction) -> Outcome {
    let key = session.key(&args[2]);
    let changed = tx.set_values(&key, &rows(args, "shelf.values|set")?)?;
    session.note_changes(&key, changed as usize);
    session.reply.unsigned(changed);
    Ok(())
}

/// Replies with the value that each offset has after the whole command.
fn add(session: &mut Session, args: Args, tx: &mut Transaction) -> Outcome {
    let (key, rows) = (session.key(&args[2]), rows(args, "shelf.values|add")?);
    let changed = tx.add_values(&key, &rows)?;
    session.note_changes(&key, changed as usize);
    let offsets: Vec<_> = rows.iter().map(|(offset, _)| *offset).collect();
    send_values(&mut session.reply, tx.values_at(key, &offsets)?);
    Ok(())
}

fn clear(session: &mut Session, args: Args, tx: &mut Transaction) -> Outcome {
    let key = session.key(&args[2]);
    let cleared = tx.clear_values(&key, &shelf::offsets(args, 3)?)?;
    session.note_changes(&key, cleared as usize);
    session.reply.unsigned(cleared);
    Ok(())
}

fn get(session: &mut Session, args: Args, view: ReadView) -> Outcome {
    let values = view.values_at(session.key(&args[2]), &shelf::offsets(args, 3)?)?;
    send_values(&mut session.reply, values);
    Ok(())
}

/// A sum that is no integer of the protocol goes as text.
fn sum(session: &mut Session, args: Args, view: ReadView) -> Outcome {
    let sum = view.sum_values(selection(session, args, 3)?)?;
    match i64::try_from(sum) {
        Ok(sum) => session.reply.integer(sum),
        Err(_) => session.reply.bulk(sum.to_string()),
    }
    Ok(())
}

fn min(session: &mut Session, args: Args, view: ReadView) -> Outcome {
    let min = view.min_value(selection(session, args, 3)?)?;
    session.reply.optional(min, Reply::integer);
    Ok(())
}

fn max(session: &mut Session, args: Args, view: ReadView) -> Outcome {
    let max = view.max_value(selection(session, args, 3)?)?;
    session.reply.optional(max, Reply::integer);
    Ok(())
}

fn mean(session: &mut Session, args: Args, view: ReadView) -> Outcome {
    let mean = view.mean_value(selection(session, args, 3)?)?;
    (session.reply).optional(mean.map(|mean| mean.to_string()), Reply::bulk);
    Ok(())
}

fn quantile(session: &mut Session, args: Args, view: ReadView) -> Outcome {
    let Ok(share) = parse::text(&args[3])?.parse() else {
        return refuse("ERR value is not a valid float");
    };
    let quantile = view.quantile(selection(session, args, 4)?, share)?;
    session.reply.optional(quantile, Reply::integer);
    Ok(())
}

fn top(session: &mut Session, args: Args, view: ReadView) -> Outcome {
    let Ok(wanted) = parse::integer(&args[3])?.try_into() else {
        return refuse("ERR the number of rows cannot be negative");
    };
    let rows = view.top_values(selection(session, args, 4)?, wanted)?;
    session.reply.array(rows.len() * 2);
    for (offset, value) in rows {
        session.reply.unsigned(offset);
        session.reply.integer(value);
        session.reply.relieve()?;
    }
    Ok(())
}

/// The values that the third word names, under the `WHERE` that may start at word `rest`.
fn selection(session: &Session, args: Args, rest: usize) -> Outcome<Values> {
    let values = Values::parse(parse::text(&args[2])?)?.in_space(session.space);
    match args.len() - rest {
        0 => Ok(values),
        2 if args[rest].eq_ignore_ascii_case(b"where") => {
            Ok(values.only(shelf::expression(session, &args[rest + 1])?))
        }
        _ => Err(SYNTAX),
    }
}

fn rows(args: Args, command: &str) -> Outcome<Vec<(u64, i64)>> {
    if args.len().is_multiple_of(2) {
        return Err(Failure::arity(command));
    }
    let row = |word: usize| {
        Ok((
            parse::offset(&args[word])?,
            parse::integer(&args[word + 1])?,
        ))
    };
    (3..args.len()).step_by(2).map(row).collect()
}

fn send_values(reply: &mut Reply, values: Vec<Option<i64>>) {
    reply.array(values.len());
    (values.into_iter()).for_each(|value| reply.optional(value, Reply::integer));
}
