//! Which databases a state has come from.
//!
//! Each delivery to a copy ends by stamping it: the key `copy-of:ID` takes the database's version
//! without moving it on. Any write does move it on, which leaves the stamp behind at the version
//! where the two histories parted.

use std::sync::Arc;

use crate::apply::{Op, Payload};
use crate::base::codec::Encode;
use crate::base::time::Millis;
use crate::bitmap::entry::Entry;
use crate::catalog::State;
use crate::{Glob, Key, Result, Space, View};

const STAMP_PREFIX: &str = "copy-of:";

/// Where a state stands in its own database's history, and in those of the databases that it was
/// copied from. See [`View::lineage`].
///
/// A directory that is copied by other means than [`backup`](crate::Db::backup) keeps its id, and
/// cannot be told from the original here.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lineage {
    /// The state's version, which every write raises.
    pub version: u64,
    /// The id of each database, its own first, with the last version that the two have in common.
    pub databases: Vec<(u64, u64)>,
}

impl Lineage {
    /// Without the databases that it was copied from.
    pub(crate) fn own(view: &View) -> Self {
        let (version, root) = (view.state.version, &view.state.settled.checkpoint.root);
        let databases = vec![(root.database_id, version)];
        Self { version, databases }
    }

    pub(crate) fn of(view: &View) -> Result<Self> {
        let Self {
            version,
            mut databases,
        } = Self::own(view);
        for stamp in view.matching(Space::ENGINE, &Glob::new(format!("{STAMP_PREFIX}*"))) {
            let stamp = stamp?;
            let digits = String::from_utf8_lossy(&stamp.key.name()[STAMP_PREFIX.len()..]);
            databases.extend(u64::from_str_radix(&digits, 16).map(|id| (id, stamp.version)));
        }
        Ok(Self { version, databases })
    }

    /// Whether the two have come from one database.
    pub fn is_related_to(&self, other: &Self) -> bool {
        (other.databases.iter()).any(|(id, _)| self.shares(*id, 0))
    }

    /// Whether this state is `earlier`, or has come of it by further writes.
    pub fn continues(&self, earlier: &Self) -> bool {
        let mut whole = (earlier.databases.iter()).filter(|(_, last)| *last == earlier.version);
        whole.any(|(id, _)| self.shares(*id, earlier.version))
    }

    fn shares(&self, database: u64, version: u64) -> bool {
        (self.databases.iter()).any(|(id, last)| *id == database && *last >= version)
    }

    /// The same without its own database. Only a copy has any left.
    pub(super) fn sources(mut self) -> Self {
        self.databases.remove(0);
        self
    }

    /// Whether it is in step with none of its databases.
    pub(super) fn has_parted(&self) -> bool {
        self.databases.iter().all(|(_, last)| *last != self.version)
    }

    /// Marks a state that was salvaged from this one. It is related to the same databases, but may
    /// lack anything that they ever held.
    pub(crate) fn mark_salvaged(&self, state: &mut State) {
        for (id, _) in &self.databases {
            state.insert(Arc::new(Entry::new(stamp_key(*id))));
        }
    }
}

fn stamp_key(database: u64) -> Key {
    Key::in_space(Space::ENGINE, format!("{STAMP_PREFIX}{database:016x}"))
}

/// Adds the commit that stamps a copy of `database` to a list of commits.
pub(super) fn add_stamp(database: u64, purges_done: u64, now: Millis, commits: &mut Vec<u8>) {
    let mut commit = Vec::new();
    Payload::start_commit(now, &mut commit);
    Op::Stamp { purges_done }.encode(&stamp_key(database), &mut commit);
    commits.put_bytes(&commit);
}
