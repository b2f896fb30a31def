//! How events lie in the database: their keys, and the hidden records that go with them.

mod archive;
pub(crate) mod contributions;
pub(crate) mod days;
mod dropping;
mod history;
pub(crate) mod keys;
pub(crate) mod loads;
mod lost;
mod manifest;
pub(crate) mod origins;
mod policy;
pub(crate) mod record;
pub(crate) mod removal;
pub(crate) mod rollup;
pub(crate) mod rows;
mod settings;
pub(crate) mod shares;
mod state;
pub(crate) mod upkeep;

pub(crate) use history::{DayKey, History};
pub(crate) use keys::event_of;
pub use loads::{Load, LoadKind, LoadedEvent, LoadedFile, loads};
pub(crate) use lost::{LostDays, fingerprint};
pub(crate) use policy::EventRecord;
pub use policy::{BucketWidth, Policy};
pub use removal::{delete_all_keys, delete_each, delete_keys, note_expiry};
pub(crate) use settings::Settings;
pub use settings::Setup;
pub(crate) use state::DayState;
pub(crate) use upkeep::tend_alone;
pub use upkeep::upkeep;
