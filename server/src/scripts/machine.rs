//! The Lua state in which scripts run.

use std::cell::RefCell;
use std::sync::Arc;

use foldhash::HashMap;
use mlua::chunk::ChunkMode;
use mlua::{
    Function, HookTriggers, Lua, LuaOptions, LuaString, StdLib, Table, Value, Variadic, VmState,
};

use super::calls::{Access, Calls, CommandError};
use super::library::{self, Script};
use super::watchdog::Watchdog;
use super::{Invocation, arguments, bit, builtins, convert, json};
use crate::commands::{Failure, Outcome, REDIS_VERSION, refuse};
use crate::memory::{Lease, Need, Pool};
use crate::protocol::Requests;
use crate::session::Session;

/// Instructions between two looks at the watchdog.
const WATCH_EVERY: u32 = 10_000;
/// What the machine may hold between scripts, and use at any time without a lease.
const OWN_BYTES: usize = 4 << 20;
/// What a script may use under any budget. Lua keeps some lengths in an `int`, which a string of
/// 2 GiB would overflow.
const MOST_BYTES: usize = 1 << 30;
/// Each compiled script takes one of the 8,000 places in which mlua can hold a value.
const MOST_COMPILED: usize = 1000;
/// What Lua takes for a string in a table, besides its bytes.
const STRING_OVERHEAD_BYTES: usize = 48;
/// Redis's name for a script in its errors.
const CHUNK_NAME: &str = "@user_script";

pub struct Machine {
    lua: Lua,
    watchdog: Arc<Watchdog>,
    /// The tables behind the globals and behind `redis`, which scripts cannot write.
    globals: Table,
    redis: Table,
    /// Runs a script, and returns whether that went well, and its result or error.
    runner: Function,
    compiled: HashMap<String, Function>,
}

impl From<mlua::Error> for Failure {
    /// Lua fails outside a script's own errors only if it has no memory.
    fn from(error: mlua::Error) -> Self {
        Self::Undone(format!("OOM the script needs more memory than it may have ({error})").into())
    }
}

impl Machine {
    pub fn new(watchdog: Arc<Watchdog>) -> mlua::Result<Self> {
        let libraries = StdLib::TABLE | StdLib::STRING | StdLib::MATH;
        let lua = Lua::new_with(libraries, LuaOptions::new())?;
        let (for_hook, for_lua) = (Arc::clone(&watchdog), Arc::clone(&watchdog));
        let every = HookTriggers::new().every_nth_instruction(WATCH_EVERY);
        lua.set_global_hook(every, move |_, _| {
            for_hook.check().map(|()| VmState::Continue)
        })?;

        builtins::install(&lua)?;
        let host = lua.create_table()?;
        host.set("check", lua.create_function(move |_, ()| for_lua.check())?)?;
        host.set("unwrap", lua.create_function(unwrap_error)?)?;
        host.set("describe", lua.create_function(describe_error)?)?;
        host.set("bit", bit::library(&lua)?)?;
        host.set("cjson", json::library(&lua)?)?;
        host.set("redis", redis_library(&lua)?)?;
        let sandbox = lua.load(include_str!("sandbox.lua")).set_name("=sandbox");
        let (globals, redis, runner) = sandbox.call(host)?;
        lua.set_memory_limit(OWN_BYTES)?;
        Ok(Self {
            lua,
            watchdog,
            globals,
            redis,
            runner,
            compiled: HashMap::default(),
        })
    }

    pub fn compile(&mut self, script: &Script) -> Outcome<Function> {
        if let Some(function) = self.compiled.get(&script.digest) {
            return Ok(function.clone());
        }
        if self.compiled.len() == MOST_COMPILED {
            self.compiled.clear();
        }
        self.lua
            .set_memory_limit(self.lua.used_memory() + OWN_BYTES)?;
        let chunk = self.lua.load(&script.code).set_name(CHUNK_NAME);
        let problem = match chunk.set_mode(ChunkMode::Text).into_function() {
            Ok(function) => {
                self.compiled
                    .insert(script.digest.clone(), function.clone());
                return Ok(function);
            }
            Err(mlua::Error::SyntaxError { message, .. }) => message,
            Err(other) => other.to_string(),
        };
        refuse(format!(
            "ERR Error compiling script (new function): {problem}"
        ))
    }

    pub fn run(
        &mut self,
        session: &mut Session,
        invocation: Invocation,
        access: Access,
    ) -> Outcome {
        let function = self.compile(invocation.script)?;
        let lease = lease_memory(&session.server.pool);
        // The other half is for the copies that a command and its reply need.
        let limit = MOST_BYTES.min(OWN_BYTES + lease.as_ref().map_or(0, Lease::bytes) / 2);
        self.lua.set_app_data(json::Limit(limit));

        // The arguments are made with no limit in force, so their size is checked here.
        if Requests::cost_of(invocation.words) + invocation.words.len() * STRING_OVERHEAD_BYTES
            > limit
        {
            return Err(Failure::out_of_memory("this script's arguments"));
        }
        self.lua.set_memory_limit(0)?;

        let calls = RefCell::new(Calls::new(
            session,
            access,
            invocation.write_refusal,
            &self.watchdog,
            limit,
        ));
        self.watchdog.start();
        let result = self.call(function, invocation, &calls, limit);
        let (stopped, resp3) = (self.watchdog.finish(), calls.into_inner().finish());
        if let Some(cause) = stopped {
            return Err(cause);
        }
        let resp3 = resp3?;
        match result? {
            (true, value) => convert::reply(session, &value, resp3),
            (false, Value::Table(error)) => {
                let (message, place): (LuaString, Option<usize>) = (error.get(1)?, error.get(2)?);
                let digest = &invocation.script.digest;
                let place = place.map(|line| format!(" script: {digest}, on {CHUNK_NAME}:{line}."));
                refuse(format!(
                    "{:.4096}{}",
                    message.to_string_lossy(),
                    place.unwrap_or_default()
                ))
            }
            // No handler is called for a lack of memory.
            (false, _) => Err(mlua::Error::MemoryError(format!("{limit} bytes")).into()),
        }
    }

    fn call(
        &self,
        function: Function,
        invocation: Invocation,
        calls: &RefCell<Calls>,
        limit: usize,
    ) -> mlua::Result<(bool, Value)> {
        let (lua, Invocation { words, keys, .. }) = (&self.lua, invocation);
        for (name, places) in [("KEYS", 0..keys), ("ARGV", keys..words.len())] {
            self.globals
                .raw_set(name, arguments::table_of(lua, words, places)?)?;
        }
        lua.set_memory_limit(limit)?;
        lua.scope(|scope| {
            for (name, raises) in [("call", true), ("pcall", false)] {
                let call = move |lua: &Lua, words| calls.borrow_mut().call(lua, words, raises);
                self.redis.raw_set(name, scope.create_function(call)?)?;
            }
            let set_protocol = |_: &Lua, version| calls.borrow_mut().set_protocol(version);
            (self.redis).raw_set("setresp", scope.create_function(set_protocol)?)?;
            self.runner.call(function)
        })
    }

    /// Gives back what a script has left. Returns nothing if a new machine is the way to do that.
    pub fn tidy(self) -> Option<Self> {
        if self.lua.used_memory() > OWN_BYTES / 2 {
            self.lua.set_memory_limit(0).ok()?;
            self.globals.raw_set("KEYS", Value::Nil).ok()?;
            self.globals.raw_set("ARGV", Value::Nil).ok()?;
            self.lua.gc_collect().ok()?;
            return (self.lua.used_memory() < OWN_BYTES / 4).then_some(self);
        }
        Some(self)
    }
}

/// Half of the clients' memory, or as much of that as is free.
fn lease_memory(pool: &Arc<Pool>) -> Option<Lease> {
    (1..8).find_map(|halvings| pool.lease(pool.capacity() >> halvings, Need::Required))
}

fn redis_library(lua: &Lua) -> mlua::Result<Table> {
    let sha1hex = |_: &Lua, text: LuaString| Ok(library::digest(&text.as_bytes()));
    let log = |_: &Lua, (level, words): (u8, Variadic<LuaString>)| {
        let words: Vec<_> = words.iter().map(LuaString::to_string_lossy).collect();
        let levels = [log::Level::Trace, log::Level::Debug, log::Level::Info];
        let level = *levels.get(usize::from(level)).unwrap_or(&log::Level::Warn);
        log::log!(
            level,
            "script: {:.1024}",
            words.join(" ").escape_debug().to_string()
        );
        Ok(())
    };
    let parts = REDIS_VERSION
        .split('.')
        .filter_map(|part| part.parse::<u32>().ok());
    let redis = lua.create_table()?;
    redis.set("sha1hex", lua.create_function(sha1hex)?)?;
    redis.set("log", lua.create_function(log)?)?;
    redis.set("REDIS_VERSION", REDIS_VERSION)?;
    redis.set(
        "REDIS_VERSION_NUM",
        parts.fold(0, |number, part| number << 8 | part),
    )?;
    Ok(redis)
}

/// Turns an error that Rust raised into what Redis would have raised.
fn unwrap_error(lua: &Lua, problem: Value) -> mlua::Result<Value> {
    let Value::Error(error) = problem else {
        return Ok(problem);
    };
    let mut cause = &*error;
    while let mlua::Error::CallbackError { cause: inner, .. } = cause {
        cause = inner;
    }
    match (cause.downcast_ref(), cause) {
        (Some(CommandError(message)), _) => convert::single(lua, "err", message.as_str()),
        (_, mlua::Error::MemoryError(_)) => Ok(Value::Nil),
        (_, mlua::Error::RuntimeError(message)) => lua.pack(with_place(lua, message)),
        (_, other) => lua.pack(with_place(lua, &other.to_string())),
    }
}

fn with_place(lua: &Lua, message: &str) -> String {
    match script_line(lua) {
        Some(line) => format!("{}:{line}: {message}", &CHUNK_NAME[1..]),
        None => message.to_owned(),
    }
}

/// The handler of an error that ends a script. Returns the error reply and the script's line.
fn describe_error(lua: &Lua, problem: Value) -> mlua::Result<Option<Table>> {
    let was_nil = problem.is_nil();
    let message = match unwrap_error(lua, problem)? {
        Value::Nil if !was_nil => return Ok(None),
        Value::Table(error) => match error.raw_get("err")? {
            Value::String(message) => message.to_string_lossy(),
            _ => "ERR unknown error".into(),
        },
        Value::String(message) => format!("ERR {}", message.to_string_lossy()),
        other => format!("ERR {}", other.to_string()?),
    };
    let description = lua.create_sequence_from([message])?;
    description.raw_set(2, script_line(lua))?;
    Ok(Some(description))
}

/// The line that the innermost function of the script is at.
fn script_line(lua: &Lua) -> Option<usize> {
    let line_at = |level| {
        lua.inspect_stack(level, |frame| {
            let is_script = frame.source().source.as_deref() == Some(CHUNK_NAME);
            frame.current_line().filter(|_| is_script)
        })
    };
    (1..10).map_while(line_at).flatten().next()
}
