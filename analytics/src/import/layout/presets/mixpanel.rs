//! Mixpanel's raw export and its data pipelines.
//!
//! Mixpanel picks one id of each person, which may be a device's, and exports it as `distinct_id`.
//! An alias is a new name for an existing id. One id may have many, and each belongs to one id.

use super::{Merge, PLAIN, Person, Preset, Rule};

#[rustfmt::skip]
pub const EXPORT: Preset = Preset {
    name: "mixpanel",
    signs: &[
        &["event", "properties.time", "properties.distinct_id"],
        &["event", "time", "distinct_id", "$insert_id"],
    ],
    user: &[
        "properties.$identified_id", "properties.$user_id", "properties.distinct_id",
        "$user_id", "distinct_id",
    ],
    anonymous: &["properties.$device_id", "$device_id"],
    time: &["properties.time", "time"],
    event: &["event"],
    event_id: &["properties.$insert_id", "$insert_id"],
    has_local_epochs: true,
    scopes: &["properties"],
    device_prefix: Some("$device:"),
    has_bare_anonymous_ids: true,
    call: &["event"],
    silent_calls: &["$identify", "$create_alias", "$merge"],
    merges: &[
        Merge {
            call: "$identify",
            earlier: &["properties.$anon_id", "properties.$anon_distinct_id", "$anon_id"],
            user: &["properties.$identified_id", "$identified_id", "properties.distinct_id", "distinct_id"],
            rule: Rule::FreeEarlier,
        },
        Merge {
            call: "$create_alias",
            earlier: &["properties.distinct_id", "distinct_id"],
            user: &["properties.alias", "alias"],
            rule: Rule::FreeEither,
        },
        Merge {
            call: "$merge",
            earlier: &["properties.$distinct_ids.0", "$distinct_ids.0"],
            user: &["properties.$distinct_ids.1", "$distinct_ids.1"],
            rule: Rule::Any,
        },
    ],
    person: Some(Person::OneOfTheIds(&["properties.distinct_id", "distinct_id"])),
    has_nameless_rows: true,
    ..PLAIN
};

/// A pipeline lifts the ids and the time out of the properties, and renames them.
#[rustfmt::skip]
pub const PIPELINE: Preset = Preset {
    name: "mixpanel-pipeline",
    signs: &[
        &["event_name", "time", "distinct_id", "insert_id"],
        &["event_name", "time", "distinct_id", "device_id", "user_id"],
    ],
    user: &["user_id", "distinct_id"],
    anonymous: &["device_id"],
    time: &["time"],
    event: &["event_name"],
    event_id: &["insert_id"],
    call: &["event_name"],
    ..EXPORT
};
