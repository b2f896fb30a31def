//! Every bound on what a client can make the server hold. `docs/redis.md` lists them.

use std::time::Duration;

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

/// Databases that `SELECT` offers; database n is the engine's space n.
pub const DATABASES: u8 = 16;
/// The longest value spelled out as bytes, in a request, a reply or a complement.
pub const STRING_BYTES: u64 = 512 * MIB as u64;
/// The longest inline command.
pub const LINE_BYTES: usize = 64 * KIB;
/// The longest client name, library name or library version.
pub const LABEL_BYTES: usize = KIB;
/// Requests queued by one `MULTI`.
pub const QUEUED_BYTES: usize = 512 * MIB;
/// Names of the keys one client watches.
pub const WATCHED_BYTES: usize = 64 * MIB;
/// Replies held in memory for one client. Large values are streamed and do not count.
pub const REPLY_BYTES: usize = 1024 * MIB;
/// Offsets in one `SHELF.LIST` reply.
pub const LISTED_OFFSETS: usize = 10_000_000;
/// How long a client may leave waiting replies untouched.
pub const STALL: Duration = Duration::from_secs(60);
/// How long a client has to give the password.
pub const LOGIN: Duration = Duration::from_secs(30);
/// How long clients have to take their last replies when the server stops.
pub const FAREWELL: Duration = Duration::from_secs(2);

/// The limits that depend on whether a client has authenticated.
#[derive(Debug)]
pub struct Allowance {
    pub arguments: usize,
    pub argument_bytes: usize,
    pub request_bytes: usize,
    /// Requests parsed before any of them runs.
    pub batch_requests: usize,
    /// Unread replies past which requests wait, and waiting requests past which reading stops.
    pub backlog_bytes: usize,
}

pub const AUTHENTICATED: Allowance = Allowance {
    arguments: 4 * 1024 * 1024,
    argument_bytes: STRING_BYTES as usize,
    request_bytes: 1024 * MIB,
    batch_requests: usize::MAX,
    backlog_bytes: 64 * MIB,
};

/// One request at a time, since any of them may be the `AUTH` that lifts these limits.
pub const STRANGER: Allowance = Allowance {
    arguments: 10,
    argument_bytes: 16 * KIB,
    request_bytes: 64 * KIB,
    batch_requests: 1,
    backlog_bytes: 64 * KIB,
};
