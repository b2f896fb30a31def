//! Everything a command prints: results on standard output, notes and progress on standard error.

mod aligned;
mod cell;
mod file;
pub mod progress;
mod table;
mod text;

use std::fmt::Display;
use std::io::{self, BufWriter, ErrorKind, StdoutLock, Write};
use std::sync::atomic::{AtomicBool, Ordering};

pub use cell::Cell;
pub use file::replace_file;
pub use table::{Format, FormatArg, Table};
pub use text::{id_line, inert, unescape};

static HAS_FAILED: AtomicBool = AtomicBool::new(false);
static READER_LEFT: AtomicBool = AtomicBool::new(false);

/// Standard output, noticing a closed pipe. A broken socket gives the same error and is a failure.
pub struct Stdout(StdoutLock<'static>);

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect_err(notice_failure)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush().inspect_err(notice_failure)
    }
}

fn notice_failure(error: &io::Error) {
    HAS_FAILED.store(true, Ordering::Relaxed);
    if error.kind() == ErrorKind::BrokenPipe {
        READER_LEFT.store(true, Ordering::Relaxed);
    }
}

/// Whether a write to standard output has failed.
pub fn has_failed() -> bool {
    HAS_FAILED.load(Ordering::Relaxed)
}

/// Whether the program reading our output has stopped, as `head` does. That is not a failure.
pub fn reader_left() -> bool {
    READER_LEFT.load(Ordering::Relaxed)
}

/// Buffered standard output. Flush it, or a failed write goes unreported.
pub fn stdout() -> BufWriter<Stdout> {
    BufWriter::with_capacity(1 << 16, Stdout(io::stdout().lock()))
}

/// Prints one line of results. Users' text goes through [`inert`] first.
pub fn line(result: impl Display) -> anyhow::Result<()> {
    let mut out = stdout();
    writeln!(out, "{result}")?;
    Ok(out.flush()?)
}

/// Prints a message on standard error, with control characters other than line ends escaped.
pub fn note(message: impl Display) {
    let mut out = io::stderr().lock();
    for line in message.to_string().split('\n') {
        // There is nowhere left to report a failure of standard error.
        let _ = writeln!(out, "{}", inert(line.as_bytes()));
    }
}

/// An error and its causes, leaving out a cause that the message before it already quotes.
pub fn describe(error: &anyhow::Error) -> String {
    let mut message = error.to_string();
    for cause in error.chain().skip(1).map(ToString::to_string) {
        if !message.contains(&cause) {
            message = format!("{message}: {cause}");
        }
    }
    message
}
