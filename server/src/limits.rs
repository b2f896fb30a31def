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
/// What an argument counts for besides its bytes: its place in the request, what a command
/// parses it into, and its part of the reply.
pub const ARGUMENT_OVERHEAD_BYTES: usize = 64;
/// Replies held for one client, in memory or in the spool. Streamed values do not count.
pub const REPLY_BYTES: usize = 1024 * MIB;
/// Offsets in one `SHELF.LIST` reply.
pub const LISTED_OFFSETS: usize = 10_000_000;
/// The standbys that may follow one server.
pub const STANDBYS: usize = 16;
/// How long a client may leave waiting replies untouched, or a large request unfinished.
pub const STALL: Duration = Duration::from_secs(60);
/// How long a request waits for memory that other clients hold.
pub const MEMORY_WAIT: Duration = Duration::from_secs(10);
/// How long a write waits while another process has the turn, as a large import does.
pub const TURN_WAIT: Duration = Duration::from_secs(15 * 60);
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
    /// Input gathered before running it. More shares a sync more widely; less answers sooner.
    pub batch_bytes: usize,
    /// Unread replies past which requests wait.
    pub backlog_bytes: usize,
    /// The same for streamed values, each of which keeps a snapshot alive.
    pub streamed_backlog_bytes: usize,
}

impl Allowance {
    /// For an authenticated client, whose request may take `memory` bytes.
    pub fn within(memory: usize) -> Self {
        Self {
            arguments: 4 * 1024 * 1024,
            argument_bytes: STRING_BYTES as usize,
            request_bytes: memory.min(1024 * MIB),
            batch_requests: usize::MAX,
            batch_bytes: 4 * MIB,
            backlog_bytes: REPLY_BYTES / 4,
            streamed_backlog_bytes: 64 * MIB,
        }
    }
}

/// One request at a time, since any of them may be the `AUTH` that lifts these limits.
pub const STRANGER: Allowance = Allowance {
    arguments: 10,
    argument_bytes: 16 * KIB,
    request_bytes: 64 * KIB,
    batch_requests: 1,
    batch_bytes: 0,
    backlog_bytes: 16 * KIB,
    streamed_backlog_bytes: 16 * KIB,
};
