//! What each vendor's export looks like, as its own documentation describes it.
//!
//! A vendor is one file of data in this folder, and a line in [`PRESETS`].

mod amplitude;
mod ga4;
mod mixpanel;
mod posthog;
mod segment;
mod snowplow;

use bitshelf_input::Schema;

pub const ACCESS_LOG: &str = "access-log";
/// Turns presets off.
pub const NO_PRESET: &str = "none";

/// In the order in which they are tried.
pub const PRESETS: [Preset; 8] = [
    mixpanel::EXPORT,
    mixpanel::PIPELINE,
    amplitude::EXPORT,
    posthog::EXPORT,
    segment::EXPORT,
    ga4::EXPORT,
    snowplow::EXPORT,
    WEB_LOG,
];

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
    /// The vendor's own top-level objects. A property of the same name is meant instead.
    pub own_objects: Names,
    /// What marks the user's column as holding an anonymous id, besides repeating that id.
    pub device_prefix: Option<&'static str>,
    /// Whether the column of users may hold anonymous ids without any mark.
    pub has_bare_anonymous_ids: bool,
    /// The column that says what kind of call a row is, and the kinds that are no activity.
    pub call: Names,
    pub silent_calls: Names,
    pub merges: &'static [Merge],
    /// Ids, in any letter case, that the vendor refuses to merge because many people share them.
    unmergeable: Names,
    pub person: Option<Person>,
    /// Whether the vendor exports rows without any id by design.
    pub has_nameless_rows: bool,
}

/// A call that names an earlier id, and the user whom it belongs to.
pub struct Merge {
    pub call: &'static str,
    pub earlier: Names,
    pub user: Names,
    pub rule: Rule,
}

/// Which two ids a call may make one user of. An id is *taken* once it has been joined to another,
/// or another to it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rule {
    /// The earlier id must not be taken.
    FreeEarlier,
    /// One of the two must not be taken.
    FreeEither,
    /// Any two users, but an anonymous id stays with its first user.
    Users,
    /// Any two ids. Such a call needs no time and no user of its own.
    Any,
}

/// The vendor's own verdict on who a row belongs to. It knows of logins that the export lacks.
pub enum Person {
    /// This column holds one of the person's ids, the same in all their rows.
    OneOfTheIds(Names),
    /// The vendor gives each person a number of its own.
    Numbered {
        column: &'static str,
        /// What keeps the numbers apart from users' ids in the dictionary.
        prefix: &'static str,
        /// Where anonymous ids and users share a column, the field that is `true` for a user.
        is_user: Names,
    },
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
    own_objects: &[],
    device_prefix: None,
    has_bare_anonymous_ids: false,
    call: &[],
    silent_calls: &[],
    merges: &[],
    unmergeable: &[],
    person: None,
    has_nameless_rows: false,
};

/// The readers of access logs and of W3C logs both give these columns.
#[rustfmt::skip]
const WEB_LOG: Preset = Preset {
    name: ACCESS_LOG,
    signs: &[&["address", "login", "time", "method", "path", "status", "referrer", "agent"]],
    user: &["address"],
    time: &["time"],
    as_event: Some("request"),
    ..PLAIN
};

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

    pub fn refuses_to_merge(&self, id: &[u8]) -> bool {
        let id = match id {
            [b'"', inner @ .., b'"'] | [b'\'', inner @ .., b'\''] => inner,
            _ => id,
        };
        self.unmergeable
            .iter()
            .any(|it| it.as_bytes().eq_ignore_ascii_case(id))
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
