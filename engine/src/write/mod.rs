//! The writing half of the API.
//!
//! Every call on a [`Transaction`] becomes one or more operations. The [`Editor`] applies each to
//! the transaction's own state, and the log records the operation, not its result. Replay runs the
//! same editor over the same operations.

mod bits;
mod bytes;
mod editor;
mod keys;
mod op;
mod replay;
mod splice;
mod transaction;

pub use editor::Editor;
pub use keys::Prepared;
pub use op::{Op, Record};
pub use replay::replay;
pub use transaction::{Pending, Transaction};
