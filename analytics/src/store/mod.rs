//! How events lie in the database: their keys, and the hidden records that go with them.

mod archive;
mod history;
pub(crate) mod keys;
mod manifest;
mod policy;
mod record;
pub(crate) mod rollup;
mod settings;
pub(crate) mod upkeep;

pub(crate) use history::History;
pub(crate) use policy::EventRecord;
pub use policy::{BucketWidth, Policy};
pub(crate) use settings::Settings;
pub use settings::{IdMode, Setup};
pub use upkeep::{roll_up, upkeep};
