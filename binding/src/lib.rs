//! What the Python package and the C library share, so that each is only a translation of types.
//!
//! Both pass options as one JSON object whose names are the command line's flags: the [`Keywords`].

#![cfg_attr(
    not(feature = "analytics"),
    allow(dead_code, reason = "only the options of analytics are of every sort")
)]

mod failure;
pub mod keys;
mod keywords;
mod members;
mod open;
#[cfg(feature = "analytics")]
mod report;

pub use failure::{Error, Failure, Result};
pub use keywords::Keywords;
pub use members::Members;
pub use open::{Opening, close};
#[cfg(feature = "analytics")]
pub use report::question;
