//! Who the source is, and whether a copy of its keys would be the whole truth.

use bitshelf::View;
use redis::InfoDict;
use xxhash_rust::xxh3::xxh3_64;

use super::ledger;
use crate::Error;
use crate::remote::Link;

/// The field of `INFO` in which a bitshelf server reports [`has_hidden_state`].
pub const HIDDEN_STATE_FIELD: &str = "bitshelf_has_ids_or_events";

/// The bits of an [`Identity`] that stand for the server's run. The others are for its address.
const RUN_BITS: u64 = u32::MAX as u64;

/// Whether the database holds anything that gives its keys their meaning and that no Redis
/// command can read: ids, or the settings and records of events.
pub fn has_hidden_state(view: &View) -> bitshelf::Result<bool> {
    let ledger = ledger::key();
    for entry in view.keys(ledger.space(), "*") {
        if entry?.0 != ledger {
            return Ok(true);
        }
    }
    Ok(view.id_count()? > 0)
}

/// One database of one run of a server. An address alone proves nothing: a tunnel can lead
/// elsewhere the next time, and a server can restart without its keys.
#[derive(Clone, Copy, PartialEq)]
pub struct Identity(pub u64);

impl Identity {
    /// A server that does not tell its `run_id` counts as a new one each time.
    pub fn new(address: &str, info: Option<&InfoDict>) -> Self {
        let run = info.and_then(|info| info.get::<String>("run_id"));
        let run = run.map_or(fastrand::u64(..), |run| xxh3_64(run.as_bytes()));
        Self(xxh3_64(address.as_bytes()) & !RUN_BITS | run & RUN_BITS)
    }

    pub fn has_address_of(self, other: Self) -> bool {
        (self.0 ^ other.0) & !RUN_BITS == 0
    }
}

/// Reads `INFO`, if the source allows that, and refuses a source whose keys are not all it has, or
/// not all it should have.
pub fn vet(connection: &mut Link) -> Result<Option<InfoDict>, Error> {
    let info: InfoDict = match redis::cmd("INFO").query(connection) {
        Ok(info) => info,
        Err(refusal) if refusal.code().is_some() => return Ok(None),
        Err(error) => return Err(error.into()),
    };
    let field = |name| info.get::<String>(name);
    let is_set = |name| field(name).is_some_and(|value| value != "0");
    if field("master_link_status").is_some_and(|status| status != "up")
        || ["master_sync_in_progress", "loading", "async_loading"].map(is_set) != [false; 3]
    {
        return Err(Error::SourceBehind);
    }
    if is_set(HIDDEN_STATE_FIELD) || (field("bitshelf_version").is_some() && has_ids(connection)?) {
        return Err(Error::SourceHasIds);
    }
    Ok(Some(info))
}

/// Earlier bitshelf servers have no [`HIDDEN_STATE_FIELD`], but give ids their offsets from 0 up.
fn has_ids(connection: &mut Link) -> Result<bool, Error> {
    let offsets: Vec<u64> = (0..1000).collect();
    let ids: Vec<Option<Vec<u8>>> = redis::cmd("SHELF.IDS").arg(offsets).query(connection)?;
    Ok(ids.iter().any(Option::is_some))
}
