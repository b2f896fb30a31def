//! Upkeep for the events that a selector names.

use bitshelf::Db;

use crate::store::tend_alone;
use crate::{Error, Reports, Result};

/// Does the [`upkeep`](crate::upkeep) of the events that a report on `events` would read. A key pattern such as
/// `login:stat:%Y%m%d` has roll-ups from this call on.
pub fn roll_up(db: &Db, events: &str) -> Result<()> {
    let names = match Reports::new(&*db.snapshot()?)?.event_names(events) {
        // Its days may all have been deleted, and their roll-ups not yet.
        Err(Error::UnknownEvent { .. }) => vec![events.to_owned()],
        names => names?,
    };
    names.iter().try_for_each(|event| tend_alone(db, event))
}
