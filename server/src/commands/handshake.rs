//! What a client sends to open, test and end its connection.

use std::time::Instant;

use bitshelf::Space;

use super::failure::{SYNTAX, excerpt};
use super::{Failure, Outcome, REDIS_VERSION, client, parse, refuse};
use crate::protocol::{self, Args};
use crate::session::Session;

/// Health checks rely on it, so it fails while writes do, with the code that Redis gives then.
pub fn ping(session: &mut Session, args: Args) -> Outcome {
    if let Some(error) = session.server.write_refusal() {
        return refuse(format!("MISCONF {error}"));
    }
    match args.len() {
        1 => session.reply.status("PONG"),
        2 => session.reply.long_bulk(&args[1])?,
        _ => return Err(Failure::arity("ping")),
    }
    Ok(())
}

pub fn echo(session: &mut Session, args: Args) -> Outcome {
    Ok(session.reply.long_bulk(&args[1])?)
}

pub fn select(session: &mut Session, args: Args) -> Outcome {
    session.space = parse::database(&args[1])?;
    session.client.profile.lock().database = session.space.0;
    session.reply.ok();
    Ok(())
}

/// `READONLY` and `READWRITE`, which clients send to a replica before they read from it.
pub fn readonly(session: &mut Session, _: Args) -> Outcome {
    session.reply.ok();
    Ok(())
}

pub fn quit(session: &mut Session, _: Args) -> Outcome {
    session.closing = true;
    session.reply.ok();
    Ok(())
}

pub fn reset(session: &mut Session, _: Args) -> Outcome {
    session.end_multi();
    session.space = Space::MAIN;
    session.reply.resp3 = false;
    if session.server.config.has_password() {
        session.stranger_since.get_or_insert_with(Instant::now);
    }
    let mut profile = session.client.profile.lock();
    (profile.name, profile.database, profile.resp3) = (String::new(), 0, false);
    session.reply.status("RESET");
    Ok(())
}

pub fn auth(session: &mut Session, args: Args) -> Outcome {
    match args.len() {
        2 if !session.server.config.has_password() => refuse(
            "ERR AUTH <password> called without any password configured for the default user. \
             Are you sure your configuration is correct?",
        ),
        2 => log_in(session, b"default", &args[1]),
        3 => log_in(session, &args[1], &args[2]),
        _ => Err(SYNTAX),
    }?;
    session.reply.ok();
    Ok(())
}

fn log_in(session: &mut Session, user: &[u8], password: &[u8]) -> Outcome {
    if user != b"default" || !session.server.config.admits(password) {
        return refuse("WRONGPASS invalid username-password pair or user is disabled.");
    }
    session.stranger_since = None;
    Ok(())
}

pub fn hello(session: &mut Session, args: Args) -> Outcome {
    let resp3 = match args.get(1).map(protocol::integer) {
        None => session.reply.resp3,
        Some(Some(version @ (2 | 3))) => version == 3,
        Some(Some(_)) => return refuse("NOPROTO unsupported protocol version"),
        Some(None) => return refuse("ERR Protocol version is not an integer or out of range"),
    };
    let (mut credentials, mut name) = (None, None);
    let mut words = args.iter().skip(2);
    while let Some(word) = words.next() {
        match (&*parse::keyword(word), words.len()) {
            (b"auth", 2..) => credentials = words.next().zip(words.next()),
            (b"setname", 1..) => name = Some(client::name(parse::value(&mut words)?)?),
            _ => {
                return refuse(format!(
                    "ERR Syntax error in HELLO option '{}'",
                    excerpt(word)
                ));
            }
        }
    }
    if let Some((user, password)) = credentials {
        log_in(session, user, password)?;
    }
    if session.is_stranger() {
        return refuse(
            "NOAUTH give the password first, with AUTH or HELLO 3 AUTH default <password>",
        );
    }
    let mut profile = session.client.profile.lock();
    if let Some(name) = name {
        profile.name = name;
    }
    (profile.resp3, session.reply.resp3) = (resp3, resp3);

    // Clients choose features by the server's name and version, so these are the ones matched.
    let reply = &mut session.reply;
    reply.map(7);
    for word in ["server", "redis", "version", REDIS_VERSION, "proto"] {
        reply.bulk(word);
    }
    reply.integer(if resp3 { 3 } else { 2 });
    reply.bulk("id");
    reply.unsigned(session.client.id);
    let role = session.server.following().map_or("master", |_| "replica");
    for word in ["mode", "standalone", "role", role, "modules"] {
        reply.bulk(word);
    }
    reply.array(0);
    Ok(())
}
