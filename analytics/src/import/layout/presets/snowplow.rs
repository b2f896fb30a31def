//! Snowplow's enriched events, from its stream or from the table `atomic.events`.
//!
//! `domain_userid` is a browser's cookie. `network_userid` is passed over, since a collector makes
//! a new one for each request that has no cookie.

use super::{PLAIN, Preset};

pub const EXPORT: Preset = Preset {
    name: "snowplow",
    signs: &[&["collector_tstamp", "domain_userid"]],
    user: &["user_id"],
    anonymous: &["domain_userid"],
    // The derived time corrects a device's clock by that of the collector.
    time: &["derived_tstamp", "collector_tstamp"],
    // All structured events have one name, and differ in their action.
    event: &["se_action", "event_name", "event"],
    event_id: &["event_id"],
    zone: Some("UTC"),
    has_nameless_rows: true,
    ..PLAIN
};
