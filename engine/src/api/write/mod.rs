//! The calls of a [`Transaction`](crate::Transaction), each as one or more operations.

mod bits;
mod keys;
mod kinds;

pub use keys::Prepared;
