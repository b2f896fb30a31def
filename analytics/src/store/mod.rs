//! How events lie in the database: their keys, and the hidden records that go with them.

mod archive;
pub(crate) mod contributions;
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
mod unused;
pub(crate) mod upkeep;

pub use details::Measure;
pub(crate) use history::{DayKey, History};
pub(crate) use keys::event_of;
pub(crate) use policy::EventRecord;
pub use policy::{BucketWidth, Policy};
pub use removal::{delete_keys, note_expiry};
pub(crate) use settings::Settings;
pub use settings::Setup;
pub use upkeep::{roll_up, upkeep};
