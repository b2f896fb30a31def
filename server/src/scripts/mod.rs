//! Lua scripts, on Lua 5.1 as in Redis.
//!
//! `library` keeps their text, `machine` runs them one at a time in the sandbox that `sandbox.lua`
//! builds, `calls` carries out their commands, and `convert` turns replies into values and back.

mod arguments;
mod bit;
mod builtins;
mod calls;
mod convert;
mod json;
mod library;
mod machine;
mod pending;
mod watchdog;

use std::sync::Arc;

use parking_lot::Mutex;

pub use self::calls::Access;
use self::library::{Library, Script};
use self::machine::Machine;
use self::watchdog::Watchdog;
use crate::commands::{Failure, Outcome, refuse};
use crate::protocol::Args;
use crate::session::Session;

#[derive(Default)]
pub struct Scripts {
    library: Mutex<Library>,
    /// Made at its first use. A script that writes takes the writer lock before this one.
    machine: Mutex<Option<Machine>>,
    pub watchdog: Arc<Watchdog>,
}

/// A script with its `KEYS` and `ARGV`.
#[derive(Clone, Copy)]
pub struct Invocation<'a> {
    pub script: &'a Script,
    pub words: Args<'a>,
    /// How many of the words are keys.
    pub keys: usize,
    /// The error that a write gets, unless the script may write.
    pub write_refusal: Option<&'a Failure>,
}

impl Scripts {
    pub fn find(&self, digest: &[u8]) -> Outcome<Arc<Script>> {
        match self.library.lock().get(digest) {
            Some(script) => Ok(script),
            None => refuse("NOSCRIPT No matching script. Please use EVAL."),
        }
    }

    /// Keeps a script, if it compiles.
    pub fn load(&self, text: &[u8]) -> Outcome<Arc<Script>> {
        let digest = library::digest(text);
        if let Some(known) = self.library.lock().get(digest.as_bytes()) {
            return Ok(known);
        }
        let script = Arc::new(Script::new(digest, text)?);
        self.with_machine(|machine| machine.compile(&script).map(drop))?;
        self.library.lock().insert(Arc::clone(&script));
        Ok(script)
    }

    pub fn flush(&self) {
        *self.library.lock() = Library::default();
    }

    pub fn run(&self, session: &mut Session, invocation: Invocation, access: Access) -> Outcome {
        self.with_machine(|machine| machine.run(session, invocation, access))
    }

    fn with_machine(&self, work: impl FnOnce(&mut Machine) -> Outcome) -> Outcome {
        let mut place = self.machine.lock();
        // It is out of its place meanwhile, so that one which has seen a panic is not used again.
        let mut machine = match place.take() {
            Some(machine) => machine,
            None => Machine::new(Arc::clone(&self.watchdog))?,
        };
        let outcome = work(&mut machine);
        *place = machine.tidy();
        outcome
    }
}
