//! What applications call: the [`Db`] handle, the reads of a view and the writes of a transaction,
//! and what is built from those, such as ids, counters and interchange.

mod claim;
mod copy;
mod db;
mod dictionary;
mod field;
mod hash;
mod interchange;
mod read;
mod remap;
mod rows;
mod salvage;
mod shortcuts;
mod stats;
mod survey;
mod values;
mod verify;
mod write;

pub use claim::Claim;
pub use db::Db;
pub use dictionary::{Forgotten, Joined, plain_id};
pub use field::{Field, Overflow};
pub use hash::HashView;
pub use interchange::Format;
pub use read::{
    Bitmap, Block, Census, Found, KeyInfo, KeySize, Keys, Offsets, Query, Runs, Snapshot,
};
pub use remap::{Remap, Remapped};
pub use rows::StoredRows;
pub use salvage::Salvage;
pub use stats::Stats;
pub use survey::Survey;
pub use values::{Mean, Order};
pub use verify::Verification;
pub use write::{Appender, Prepared, event_of};
