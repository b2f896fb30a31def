//! Keys of values: an `i64` for each of some offsets.

mod mean;
mod page;
mod read;
mod write;

pub use mean::Mean;
pub use page::Order;
