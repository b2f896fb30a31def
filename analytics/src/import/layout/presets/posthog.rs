//! PostHog's batch exports.
//!
//! Anonymous and known ids share one column, and never clash. PostHog merges no id that it has
//! identified already, unless it is forced to.

use super::{Merge, PLAIN, Person, Preset, Rule};

#[rustfmt::skip]
pub const EXPORT: Preset = Preset {
    name: "posthog",
    signs: &[
        &["event", "distinct_id", "timestamp", "properties"],
        &["event", "distinct_id", "timestamp", "uuid"],
        &["event", "distinct_id", "timestamp", "person_id"],
    ],
    user: &["distinct_id"],
    time: &["timestamp"],
    event: &["event"],
    event_id: &["uuid"],
    zone: Some("UTC"),
    scopes: &[
        "properties", "properties.$set", "set", "person_properties", "properties.$set_once", "set_once",
    ],
    has_bare_anonymous_ids: true,
    call: &["event"],
    silent_calls: &["$identify", "$create_alias", "$merge_dangerously", "$set", "$groupidentify"],
    merges: &[
        Merge { call: "$identify", earlier: &["properties.$anon_distinct_id"], user: &["distinct_id"], rule: Rule::FreeEarlier },
        Merge { call: "$create_alias", earlier: &["properties.alias"], user: &["distinct_id"], rule: Rule::FreeEarlier },
        Merge { call: "$merge_dangerously", earlier: &["properties.alias"], user: &["distinct_id"], rule: Rule::Any },
    ],
    unmergeable: &[
        "anonymous", "guest", "distinctid", "distinct_id", "id", "not_authenticated", "email", "true",
        "false", "0", "undefined", "null", "none", "NaN", "[object Object]",
    ],
    person: Some(Person::Numbered {
        column: "person_id",
        prefix: "posthog_person:",
        is_user: &["properties.$is_identified"],
    }),
    ..PLAIN
};
