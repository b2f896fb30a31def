//! `redis.call` and `redis.pcall`.

use bitshelf::{Space, Transaction, View};
use mlua::{Lua, Value};

use super::arguments::{Argument, Arguments};
use super::convert;
use super::pending::PendingBits;
use super::watchdog::Watchdog;
use crate::commands::{self, Command, Failure, Handler, Outcome, ReadView, refuse};
use crate::protocol::{Outbox, Overflow, Reply, Requests};
use crate::session::Session;

/// Lua's numbers are exact up to here.
const EXACT: f64 = (1u64 << 53) as f64;

/// What a script's commands run on.
pub enum Access<'a, 'db> {
    Read(&'a View),
    Write(&'a mut Transaction<'db>),
}

/// The error reply of a command, on its way through Lua.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct CommandError(pub String);

/// The commands of one run of a script.
pub struct Calls<'a, 'server, 'db> {
    /// While the script runs, its replies are those of the script's commands.
    session: &'a mut Session<'server>,
    /// What the session gets back at the end.
    client_reply: Reply,
    client_space: Space,
    access: Access<'a, 'db>,
    write_refusal: Option<&'a Failure>,
    watchdog: &'a Watchdog,
    longest_reply: usize,
    pending: PendingBits,
    request: Requests,
    encoded: Vec<u8>,
}

impl<'a, 'server, 'db> Calls<'a, 'server, 'db> {
    pub fn new(
        session: &'a mut Session<'server>,
        access: Access<'a, 'db>,
        write_refusal: Option<&'a Failure>,
        watchdog: &'a Watchdog,
        longest_reply: usize,
    ) -> Self {
        let own_reply = Reply::new(Outbox::new(&session.server.pool, &session.server.spool));
        Self {
            client_reply: std::mem::replace(&mut session.reply, own_reply),
            client_space: session.space,
            write_refusal,
            session,
            access,
            watchdog,
            longest_reply,
            pending: PendingBits::default(),
            request: Requests::default(),
            encoded: Vec::new(),
        }
    }

    /// Writes what is pending, and returns whether the script had chosen RESP3.
    pub fn finish(mut self) -> Outcome<bool> {
        let written = match &mut self.access {
            Access::Write(tx) => self.pending.write(self.session, tx),
            Access::Read(_) => Ok(()),
        };
        self.session.space = self.client_space;
        self.session.client.profile.lock().database = self.client_space.0;
        let own_reply = std::mem::replace(&mut self.session.reply, self.client_reply);
        written.map(|()| own_reply.resp3)
    }

    pub fn set_protocol(&mut self, version: Option<u8>) -> mlua::Result<()> {
        let Some(version @ (2 | 3)) = version else {
            let message = "ERR RESP version must be 2 or 3.";
            return Err(mlua::Error::external(CommandError(message.into())));
        };
        self.session.reply.resp3 = version == 3;
        Ok(())
    }

    /// A command's error is raised if `raises`, and otherwise returned.
    pub fn call(&mut self, lua: &Lua, words: Arguments, raises: bool) -> mlua::Result<Value> {
        let start = self.session.reply.mark();
        let failure = match self.run(words) {
            Ok(Some(bit)) => return Ok(Value::Integer(bit.into())),
            Ok(None) => {
                self.encoded.clear();
                while self.session.reply.unsent_bytes() > 0 {
                    self.session.reply.send(&mut self.encoded)?;
                }
                return convert::value(lua, &mut &self.encoded[..]);
            }
            Err(failure) => failure,
        };
        self.session.reply.rewind(start);
        let message = failure.to_string();
        if failure.loses_transaction() {
            self.watchdog.stop(failure);
        }
        self.watchdog.check()?;
        match raises {
            true => Err(mlua::Error::external(CommandError(message))),
            false => convert::single(lua, "err", message),
        }
    }

    /// Returns the reply if it is a bit that was never encoded.
    fn run(&mut self, words: Arguments) -> Outcome<Option<bool>> {
        let has_inexact_number = self.take_request(words)?;
        let (session, request) = (&mut *self.session, &self.request);
        if let Access::Write(tx) = &mut self.access
            && self.write_refusal.is_none()
        {
            if has_inexact_number {
                self.pending.write(session, tx)?;
            } else if let Some(bit) = self.pending.offer(session, tx, request.get(0))? {
                return Ok(Some(bit));
            }
        }
        let command = find(session, request, self.write_refusal)?;
        if has_inexact_number && takes_offsets(command) {
            return refuse("ERR a Lua number above 2^53 is not exact; pass the offset as a string");
        }
        session.server.stats.of(command).calls.add(1);
        match (command.handler, &mut self.access) {
            (Handler::Local(handler), _) => handler(session, request.get(0)).map(|()| 1),
            (_, Access::Write(tx)) if command.writes() => command.write(session, request, 0, tx),
            (_, Access::Write(tx)) => command.read(session, request, 0, ReadView::Transaction(tx)),
            (_, Access::Read(view)) => {
                command.read(session, request, 0, ReadView::Transaction(view))
            }
        }?;
        // Instructions are counted, but one command can take as long as millions of them.
        if command.is_long.is_some() || matches!(command.handler, Handler::Write(_)) {
            self.watchdog
                .check()
                .or(refuse("ERR the script is stopped"))?;
        }
        if session.reply.unsent_bytes() > self.longest_reply as u64 {
            let overflow = Overflow::TooLong(self.longest_reply).to_string();
            return Err(Failure::Undone(overflow.into()));
        }
        Ok(None)
    }

    /// Returns whether a number among the words was too large to be exact.
    fn take_request(&mut self, words: Arguments) -> Outcome<bool> {
        if words.is_empty() {
            return refuse("ERR Please specify at least one argument for this redis lib call");
        }
        self.request.clear();
        let mut has_inexact_number = false;
        for word in words.iter() {
            match word {
                Argument::Text(text) => self.request.push_word(text),
                Argument::Number(number) => {
                    has_inexact_number |= number.abs() > EXACT;
                    match number as i64 {
                        whole if whole as f64 == number && whole < i64::MAX => {
                            (self.request).push_word(itoa::Buffer::new().format(whole).as_bytes());
                        }
                        _ => self.request.push_word(convert::spell(number).as_bytes()),
                    }
                }
                Argument::Other => {
                    return refuse(
                        "ERR Lua redis lib command arguments must be strings or integers",
                    );
                }
            }
            if self.request.memory_bytes() > self.longest_reply {
                return Err(Failure::out_of_memory("this command"));
            }
        }
        self.request.end_request();
        Ok(has_inexact_number)
    }
}

/// Redis refuses offsets from 2^32 on, so no script that ran there passes an inexact one.
fn takes_offsets(command: &Command) -> bool {
    matches!(command.name, "setbit" | "getbit") || command.name.starts_with("shelf.")
}

fn find(
    session: &Session,
    request: &Requests,
    write_refusal: Option<&Failure>,
) -> Outcome<&'static Command> {
    let args = request.get(0);
    let command = commands::find_for(session, args).map_err(|failure| {
        match failure.to_string().as_bytes() {
            cause if cause.starts_with(b"ERR unknown") => {
                Failure::fixed("ERR Unknown Redis command called from script")
            }
            cause if cause.starts_with(b"ERR wrong number") => {
                Failure::fixed("ERR Wrong number of args calling Redis command from script")
            }
            _ => failure,
        }
    })?;
    if !command.in_scripts {
        return refuse("ERR This Redis command is not allowed from script");
    }
    // Redis counts `BITFIELD` as a write even if it only reads.
    match write_refusal {
        Some(refusal) if command.writes() || args[0].eq_ignore_ascii_case(b"bitfield") => {
            Err(refusal.clone())
        }
        _ => Ok(command),
    }
}
