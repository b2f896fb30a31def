//! Runs the real binary, as a user or a script would.

mod apps;
mod bits;
mod cases;
mod erasure;
mod events;
mod files;
mod ids;
mod imports;
mod keys;
mod machines;
mod old_events;
mod output;
mod queries;
mod redis;
mod refusals;
mod served;
mod shell;
mod upkeep;
mod values;

use shell::Shell;
