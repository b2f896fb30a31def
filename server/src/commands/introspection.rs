//! `COMMAND` and the `HELP` subcommands, all read from the command table.
//!
//! `COMMAND DOCS` is left out on purpose: `redis-cli` then shows its own built-in help.

use super::command::{Command, Handler, KeyPositions};
use super::table::COMMANDS;
use super::{Outcome, named, refuse};
use crate::protocol::{Args, Reply};
use crate::session::Session;

pub fn count(session: &mut Session, _: Args) -> Outcome {
    session.reply.unsigned(COMMANDS.len() as u64);
    Ok(())
}

pub fn list(session: &mut Session, _: Args) -> Outcome {
    session.reply.array(COMMANDS.len());
    (COMMANDS.iter()).for_each(|command| session.reply.bulk(command.name));
    Ok(())
}

pub fn info(session: &mut Session, args: Args) -> Outcome {
    let reply = &mut session.reply;
    if args.len() <= 2 {
        describe_all(reply, COMMANDS);
    } else {
        reply.array(args.len() - 2);
        for name in args.iter_from(2) {
            reply.optional(named(name), describe);
            reply.relieve()?;
        }
    }
    Ok(())
}

pub fn getkeys(session: &mut Session, args: Args) -> Outcome {
    let request = args.skip(2);
    if named(&request[0]).is_none() {
        return refuse("ERR Invalid command specified");
    }
    let Ok(command) = super::find(request) else {
        return refuse("ERR Invalid number of arguments specified for command");
    };
    let keys: Vec<_> = command.keys(request).collect();
    if keys.is_empty() {
        return refuse("ERR The command has no key arguments");
    }
    session.reply.array(keys.len());
    Ok((keys.iter()).try_for_each(|key| session.reply.long_bulk(key))?)
}

pub fn help(session: &mut Session, args: Args) -> Outcome {
    let members = named(&args[0]).map_or(&[][..], Command::subcommands);
    session.reply.array(members.len());
    for member in members {
        (session.reply).status(&member.name.replace('|', " ").to_uppercase());
    }
    Ok(())
}

fn describe_all(reply: &mut Reply, commands: &[Command]) {
    reply.array(commands.len());
    commands.iter().for_each(|command| describe(reply, command));
}

fn describe(reply: &mut Reply, command: &Command) {
    let flag = match command.handler {
        Handler::Read(_) | Handler::ReadRun(_) => Some("readonly"),
        _ if command.writes() => Some("write"),
        _ => command.open_to_strangers.then_some("no_auth"),
    };
    let KeyPositions(first, last, step) = command.key_positions;
    reply.array(10);
    reply.bulk(command.name);
    reply.integer(command.arity.into());
    reply.array(flag.iter().len());
    flag.iter().for_each(|flag| reply.status(flag));
    for position in [first as i64, last.into(), step as i64] {
        reply.integer(position);
    }
    // No access-control categories, tips or key specifications.
    (0..3).for_each(|_| reply.array(0));
    describe_all(reply, command.subcommands());
}
