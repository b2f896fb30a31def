//! Google Analytics 4, as it is exported to BigQuery.
//!
//! Visitors who refuse cookies have no id.

use super::{PLAIN, Preset};

pub const EXPORT: Preset = Preset {
    name: "ga4",
    signs: &[&["event_name", "event_timestamp", "user_pseudo_id"]],
    user: &["user_id"],
    anonymous: &["user_pseudo_id"],
    time: &["event_timestamp"],
    event: &["event_name"],
    scopes: &["event_params", "user_properties", "geo", "device"],
    has_nameless_rows: true,
    ..PLAIN
};
