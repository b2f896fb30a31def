//! The commands: `table` lists them, and the other files hold their handlers.

mod admin;
mod bit_run;
mod bit_search;
mod bitfield;
mod client;
mod command;
mod conditional;
mod counters;
mod expiry;
mod failure;
mod handshake;
mod info;
mod introspection;
mod keys;
mod multi;
mod parse;
mod scan;
mod shelf;
mod store;
mod strings;
mod table;
mod unsupported;
mod value;

use std::ops::Deref;
use std::sync::LazyLock;

use bitshelf::{Key, Snapshot, View};
use foldhash::HashMap;

pub use bit_run::BitRun;
pub use command::{Command, Handler, InMulti};
pub use failure::{Failure, Outcome, refuse};
pub use store::EarlyResult;
use value::byte_len;
pub use value::check_room;

use crate::protocol::Args;

/// The Redis release whose replies these commands match.
const REDIS_VERSION: &str = "8.8.0";

/// How many keys are prefetched together.
pub const KEYS_AHEAD: usize = 32;

/// What a read runs on. Only a snapshot can outlive the command, to stream a large reply.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    Snapshot(&'a Snapshot),
    Transaction(&'a View),
}

impl Deref for Source<'_> {
    type Target = View;

    fn deref(&self) -> &View {
        match self {
            Self::Snapshot(snapshot) => snapshot,
            Self::Transaction(view) => view,
        }
    }
}

/// The command that a request names, if its arguments have the right number and its keys fit.
pub fn find(args: Args) -> Outcome<&'static Command> {
    let mut command = named(&args[0]).ok_or_else(|| unsupported::command(args))?;
    if let (Handler::Family(members), Some(word)) = (command.handler, args.get(1)) {
        let is_named = |member: &&Command| word.eq_ignore_ascii_case(member.last_word().as_bytes());
        command = (members.iter().find(is_named)).ok_or_else(|| unsupported::subcommand(args))?;
    } else if command.name == "command" {
        command = &table::BARE_COMMAND;
    }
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
