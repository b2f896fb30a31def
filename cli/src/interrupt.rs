//! Ctrl-C during a command that writes.
//!
//! Dying at once would be safe, but it would leave staged pages or half a copy on the disk, and no
//! word on whether the write was made. So the command is cancelled, and ends by itself.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use bitshelf::Cancel;
use signal_hook::consts::SIGINT;
use signal_hook::flag;

use crate::output;

/// What a shell reports for a program that Ctrl-C has ended.
pub const STATUS: u8 = 130;
const POLL: Duration = Duration::from_millis(20);
/// A command that is waiting for its input never sees that it has been cancelled.
const GRACE: Duration = Duration::from_secs(1);

static WAS_PRESSED: AtomicBool = AtomicBool::new(false);
static HAS_COMMITTED: AtomicBool = AtomicBool::new(false);

/// A flag that the first Ctrl-C sets. A second ends the process at once.
pub fn watch() -> Result<Cancel> {
    let (cancel, pressed) = (Cancel::new(), Arc::new(AtomicBool::new(false)));
    flag::register_conditional_default(SIGINT, pressed.clone())?;
    flag::register(SIGINT, pressed.clone())?;
    let flag = cancel.clone();
    thread::Builder::new().spawn(move || {
        while !pressed.load(Relaxed) {
            thread::sleep(POLL);
        }
        WAS_PRESSED.store(true, Relaxed);
        flag.cancel();
        thread::sleep(GRACE);
        if !has_committed() {
            output::note("interrupted; the write is whole or absent, and a read tells which");
            std::process::exit(STATUS.into());
        }
    })?;
    Ok(cancel)
}

pub fn was_pressed() -> bool {
    WAS_PRESSED.load(Relaxed)
}

/// From here on the command has done its work, whatever becomes of the rest.
pub fn note_commit() {
    HAS_COMMITTED.store(true, Relaxed);
}

pub fn has_committed() -> bool {
    HAS_COMMITTED.load(Relaxed)
}
