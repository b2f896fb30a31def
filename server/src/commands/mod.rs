//! The commands: `table` lists them, and the other files hold their handlers.

mod admin;
mod bit_run;
mod bit_search;
mod bitfield;
mod client;
mod command;
mod conditional;
mod counters;
mod dump;
mod events;
mod expiry;
mod failure;
mod forget;
mod handshake;
mod hash_scan;
mod hashes;
mod info;
mod introspection;
mod key_runs;
mod keys;
mod lookups;
mod multi;
pub mod parse;
mod replication;
mod scan;
#[cfg(feature = "lua")]
mod scripts;
mod settings;
mod shelf;
mod slowlog;
mod store;
mod strings;
mod table;
mod unsupported;
mod value;
mod values;

use std::ops::Deref;
use std::sync::LazyLock;

use bitshelf::{Key, Snapshot, View};
use foldhash::HashMap;

#[cfg(feature = "lua")]
pub use bit_run::write_bits;
pub use command::{Command, Handler, InMulti};
pub use expiry::unix_millis;
pub use failure::{Failure, Outcome, refuse};
pub use store::EarlyResult;
use unsupported::Unknown;
use value::byte_len;

use crate::protocol::Args;
use crate::session::Session;

/// The Redis release whose replies these commands match.
pub const REDIS_VERSION: &str = "8.8.0";

/// How many keys are prefetched together.
pub const KEYS_AHEAD: usize = 32;

/// What a read runs on. Only a snapshot can outlive the command, to stream a large reply.
#[derive(Clone, Copy)]
pub enum ReadView<'a> {
    Snapshot(&'a Snapshot),
    Transaction(&'a View),
}

impl Deref for ReadView<'_> {
    type Target = View;

    fn deref(&self) -> &View {
        match self {
            Self::Snapshot(snapshot) => snapshot,
            Self::Transaction(view) => view,
        }
    }
}

/// Every command and subcommand.
pub fn all() -> impl Iterator<Item = &'static Command> {
    (table::COMMANDS.iter()).flat_map(|command| [command].into_iter().chain(command.subcommands()))
}

/// The command that a request names, if its arguments have the right number and its keys fit.
pub fn find(args: Args) -> Outcome<&'static Command> {
    check(
        resolve(args).map_err(|unknown| unknown.failure(args))?,
        args,
    )
}

/// Like [`find`], and counts what it refuses.
pub fn find_for(session: &Session, args: Args) -> Outcome<&'static Command> {
    let stats = &session.server.stats;
    match resolve(args) {
        Ok(mut command) => {
            if session.server.following().is_some() {
                command = command.on_standby();
            }
            check(command, args).inspect_err(|_| stats.of(command).rejected.add(1))
        }
        Err(unknown) => {
            if !session.is_stranger() {
                stats.note_unsupported(&unknown.name(args));
            }
            Err(unknown.failure(args))
        }
    }
}

fn resolve(args: Args) -> Result<&'static Command, Unknown> {
    let command = named(&args[0]).ok_or(Unknown::Command)?;
    match (command.handler, args.get(1)) {
        (Handler::Family(members), Some(word)) => (members.iter())
            .find(|member| word.eq_ignore_ascii_case(member.last_word().as_bytes()))
            .ok_or(Unknown::Subcommand),
        _ if command.name == "command" => Ok(&table::BARE_COMMAND),
        _ => Ok(command),
    }
}

fn check(command: &'static Command, args: Args) -> Outcome<&'static Command> {
    if !command.takes(args.len()) {
        return Err(Failure::arity(command.name));
    }
    if command.keys(args).any(|key| key.len() > Key::MAX_BYTES) {
        return refuse(format!(
            "ERR a key may be at most {} bytes long",
            Key::MAX_BYTES
        ));
    }
    if command.name == "bitfield" && bitfield::only_reads(args) {
        return Ok(&table::BITFIELD_RO);
    }
    Ok(command)
}

fn named(name: &[u8]) -> Option<&'static Command> {
    static BY_NAME: LazyLock<HashMap<&[u8], &Command>> = LazyLock::new(|| {
        (table::COMMANDS
            .iter()
            .map(|command| (command.name.as_bytes(), command)))
        .collect()
    });
    BY_NAME.get(&*parse::keyword(name)).copied()
}
