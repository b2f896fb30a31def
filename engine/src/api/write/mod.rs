//! The calls of a [`Transaction`](crate::Transaction), each as one or more operations.

mod appender;
mod bits;
mod door;
mod keys;
mod kinds;
mod many_keys;

pub use appender::Appender;
pub(crate) use door::Added;
pub use door::event_of;
pub use keys::Prepared;
