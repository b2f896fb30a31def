//! Segment's calls, as its storage destinations write them.
//!
//! Only a `track` call has an event. The event of a `page` or `screen` call is that word. The
//! `previousId` of an `alias` may be an anonymous id or a user's.

use super::{Merge, PLAIN, Preset, Rule};

#[rustfmt::skip]
pub const EXPORT: Preset = Preset {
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
    merges: &[Merge { call: "alias", earlier: &["previousId"], user: &["userId"], rule: Rule::Users }],
    ..PLAIN
};
