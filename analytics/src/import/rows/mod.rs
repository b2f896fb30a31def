//! The rows that an import keeps, on their way from the files to the one writer.
//!
//! The rows of one file, event and day are a *pile*. Whether a row is new can be told only when every
//! file has been read, so the piles wait until then.
//!
//! | Module | Job |
//! |---|---|
//! | `plan` | Which events keep rows, and with which columns |
//! | `cells` | Turns a batch's rows into words |
//! | `gather`, `piles` | Keep the words, in memory or in a temporary file |
//! | `slices` | Turns piles into sorted rows, as many at a time as memory holds |
//! | `load` | Hands those to the writer, day by day |

mod cells;
mod gather;
mod load;
mod piles;
mod plan;
mod slices;

pub(super) use cells::CellMapper;
pub(super) use gather::Gathered;
pub(super) use load::{Reading, load};
pub(super) use plan::Plan;
