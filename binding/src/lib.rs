//! What the Python package and the C library share, so that each is only a translation of types.
//!
//! Both pass options as one JSON object whose names are the command line's flags: the [`Keywords`].

mod events;
mod failure;
mod keywords;
mod members;
mod merge;
mod open;
mod report;

pub use events::{Details, keep};
pub use failure::Failure;
pub use keywords::Keywords;
pub use members::Members;
pub use merge::merge;
pub use open::Opening;
pub use report::question;
