//! How events lie in the database: their keys, and the hidden records that go with them.

mod archive;
pub(crate) mod claims;
pub(crate) mod details;
mod dropping;
mod history;
pub(crate) mod keys;
mod lost;
mod manifest;
mod policy;
pub(crate) mod record;
pub(crate) mod removal;
pub(crate) mod rollup;
mod settings;
mod stray;
mod unused;
pub(crate) mod upkeep;

pub use details::Measure;
pub(crate) use history::{DayKey, History};
pub(crate) use policy::EventRecord;
pub use policy::{BucketWidth, Policy};
pub use removal::{delete_keys, note_expiry};
pub(crate) use settings::Settings;
pub use settings::{IdMode, Setup};
pub use stray::check_offsets;
pub(crate) use stray::event_of;
pub use upkeep::{roll_up, upkeep};
