//! Amplitude's Export API.
//!
//! Amplitude counts an `amplitude_id` as one user, on however many devices.

use super::{PLAIN, Person, Preset};

#[rustfmt::skip]
pub const EXPORT: Preset = Preset {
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
    // Its `event_id` is only a counter on each device.
    event_id: &["$insert_id", "uuid"],
    zone: Some("UTC"),
    scopes: &["event_properties", "user_properties"],
    own_objects: &["plan", "data", "groups"],
    call: &["event_type"],
    silent_calls: &["$identify", "$groupidentify"],
    unmergeable: &["0", "-1"],
    person: Some(Person::Numbered { column: "amplitude_id", prefix: "amplitude_id:", is_user: &[] }),
    ..PLAIN
};
