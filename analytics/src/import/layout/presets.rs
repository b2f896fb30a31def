//! What each vendor's export looks like, as its own documentation describes it.

use super::Schema;

pub const ACCESS_LOG: &str = "access-log";
/// Turns presets off.
pub const NO_PRESET: &str = "none";

type Names = &'static [&'static str];

/// Where a role has several columns, the first with a value counts in each row.
pub struct Preset {
    pub name: &'static str,
    /// A file that has all the columns of one of these lists is recognised.
    signs: &'static [Names],
    pub user: Names,
    pub anonymous: Names,
    pub time: Names,
    pub event: Names,
    /// What the vendor knows a row by, when it delivers one twice.
    pub event_id: Names,
    /// The event of all rows, where there is no column for it.
    pub as_event: Option<&'static str>,
    /// The zone of times without an offset.
    pub zone: Option<&'static str>,
    /// Whether epoch times count from midnight in the source's zone, if one is given.
    pub has_local_epochs: bool,
    /// Where properties lie, so that they can be named without their path.
    pub scopes: Names,
    /// What marks the user's column as holding an anonymous id, besides repeating that id.
    pub device_prefix: Option<&'static str>,
    /// Whether the column of users may hold anonymous ids without any mark.
    pub has_bare_anonymous_ids: bool,
    /// The column that says what kind of call a row is, and the kinds that are no activity.
    pub call: Names,
    pub silent_calls: Names,
    pub merges: &'static [Merge],
    /// Whether the vendor exports rows without any id by design.
    pub has_nameless_rows: bool,
}

/// A call that names an id, of a user or anonymous, and the user whom it belongs to.
pub struct Merge {
    pub call: &'static str,
    pub earlier: Names,
    pub user: Names,
    /// Whether it makes one user of two, even if both have ids of their own already.
    pub unites: bool,
}

pub const PLAIN: Preset = Preset {
    name: NO_PRESET,
    signs: &[],
    user: &[],
    anonymous: &[],
    time: &[],
    event: &[],
    event_id: &[],
    as_event: None,
    zone: None,
    has_local_epochs: false,
    scopes: &[],
    device_prefix: None,
    has_bare_anonymous_ids: false,
    call: &[],
    silent_calls: &[],
    merges: &[],
    has_nameless_rows: false,
};

#[rustfmt::skip]
pub const PRESETS: [Preset; 6] = [
    Preset {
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
                earlier: &["properties.$anon_id", "properties.$anon_distinct_id"],
                user: &["properties.$identified_id", "properties.distinct_id"],
                unites: false,
            },
            Merge {
                call: "$create_alias",
                earlier: &["properties.distinct_id"],
                user: &["properties.alias"],
                unites: false,
            },
            Merge {
                call: "$merge",
                earlier: &["properties.$distinct_ids.0", "$distinct_ids.0"],
                user: &["properties.$distinct_ids.1", "$distinct_ids.1"],
                unites: true,
            },
        ],
        has_nameless_rows: true,
        ..PLAIN
    },
    Preset {
        name: "amplitude",
        signs: &[
            &["event_type", "event_time", "amplitude_id"],
            &["event_type", "event_time", "device_id", "server_upload_time"],
            &["event_type", "event_time", "device_id", "event_properties"],
        ],
        user: &["user_id"],
        anonymous: &["device_id"],
        time: &["event_time"],
        event: &["event_type"],
        event_id: &["$insert_id", "uuid"],
        zone: Some("UTC"),
        scopes: &["event_properties", "user_properties"],
        call: &["event_type"],
        silent_calls: &["$identify", "$groupidentify"],
        ..PLAIN
    },
    // PostHog keeps anonymous and known ids in one column, and they never clash.
    Preset {
        name: "posthog",
        signs: &[
            &["event", "distinct_id", "timestamp", "properties"],
            &["event", "distinct_id", "timestamp", "uuid"],
        ],
        user: &["distinct_id"],
        time: &["timestamp"],
        event: &["event"],
        event_id: &["uuid"],
        zone: Some("UTC"),
        scopes: &["properties", "person_properties"],
        has_bare_anonymous_ids: true,
        call: &["event"],
        silent_calls: &["$identify", "$create_alias", "$merge_dangerously", "$set", "$groupidentify"],
        merges: &[
            Merge { call: "$identify", earlier: &["properties.$anon_distinct_id"], user: &["distinct_id"], unites: false },
            Merge { call: "$create_alias", earlier: &["properties.alias"], user: &["distinct_id"], unites: false },
            Merge { call: "$merge_dangerously", earlier: &["properties.alias"], user: &["distinct_id"], unites: true },
        ],
        ..PLAIN
    },
    // Only a `track` call has an event. The event of a `page` or `screen` call is that word.
    Preset {
        name: "segment",
        signs: &[
            &["type", "timestamp", "anonymousId"],
            &["type", "timestamp", "userId", "messageId"],
        ],
        user: &["userId"],
        anonymous: &["anonymousId"],
        time: &["timestamp"],
        event: &["event", "type"],
        event_id: &["messageId"],
        scopes: &["properties", "traits", "context", "context.traits"],
        call: &["type"],
        silent_calls: &["identify", "alias", "group"],
        merges: &[Merge { call: "alias", earlier: &["previousId"], user: &["userId"], unites: false }],
        ..PLAIN
    },
    // Visitors who refuse cookies have no id.
    Preset {
        name: "ga4",
        signs: &[&["event_name", "event_timestamp", "user_pseudo_id"]],
        user: &["user_id"],
        anonymous: &["user_pseudo_id"],
        time: &["event_timestamp"],
        event: &["event_name"],
        scopes: &["event_params", "user_properties", "geo", "device"],
        has_nameless_rows: true,
        ..PLAIN
    },
    Preset {
        name: ACCESS_LOG,
        signs: &[&["address", "login", "time", "method", "path", "status", "referrer", "agent"]],
        user: &["address"],
        time: &["time"],
        as_event: Some("request"),
        ..PLAIN
    },
];

impl Preset {
    pub fn named(name: &str) -> Option<&'static Preset> {
        let mut all = PRESETS.iter().chain([&PLAIN]);
        all.find(|preset| preset.name.eq_ignore_ascii_case(name))
    }

    /// Splits a path into the number of its scope, from 1, and the rest. Any other path has scope 0.
    pub fn without_scope<'a>(&self, path: &'a str) -> (usize, &'a str) {
        let rests = (1..).zip(self.scopes).filter_map(|(number, scope)| {
            Some((number, path.strip_prefix(scope)?.strip_prefix('.')?))
        });
        rests
            .min_by_key(|(_, rest)| rest.len())
            .unwrap_or((0, path))
    }

    pub fn recognise(schema: &Schema) -> Option<&'static Preset> {
        let has = |sign: &&str| {
            let mut rests = schema
                .names
                .iter()
                .filter_map(|name| name.strip_prefix(sign));
            rests.any(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        let fits = |preset: &&Preset| preset.signs.iter().any(|signs| signs.iter().all(has));
        PRESETS.iter().find(fits)
    }
}
