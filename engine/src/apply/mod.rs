//! Operations, and applying them to a state.
//!
//! Every write becomes one or more operations. The [`Editor`] applies each to a private state, and
//! the log records the operation, not its result. Replay runs the same editor over the same
//! operations. This layer knows nothing of locks or files: it stages through [`Stager`].

mod bytes;
mod editor;
mod op;
mod remap;
mod replay;
mod rows;
mod splice;
mod values;

pub use editor::{Editor, Stager};
pub use op::{Op, Payload};
pub use remap::Mapping;
pub use replay::{check_log_continues, replay};
