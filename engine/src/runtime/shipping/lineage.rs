//! Which databases a state has come from.
//!
//! Each delivery to a copy ends by labelling it: the key `copy-of:ID` takes the database's version
//! without moving it on. Any write does move it on, which leaves the label behind at the version
//! where the two histories parted.

use std::sync::Arc;

use super::epochs;
use crate::apply::{Op, Payload};
use crate::base::codec::Encode;
use crate::base::time::Millis;
use crate::bitmap::entry::Entry;
use crate::catalog::State;
use crate::{Glob, Key, Result, Space, View};

const LABEL_PREFIX: &str = "copy-of:";

/// Where a state stands in history. See [`View::lineage`] and [`View::continues`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lineage {
    /// The state's version, which every write raises.
    pub version: u64,
    /// The id of its own database and of each that it was copied from, with the last version that
    /// the two have in common.
    pub databases: Vec<(u64, u64)>,
    /// How many handles have written to it, and a random number of the last. Before format 3 none
    /// was counted.
    pub epochs: (u64, u32),
}

impl Lineage {
    /// With nothing that has to be read.
    pub(crate) fn bare(view: &View) -> Self {
        let (version, root) = (view.state.version, &view.state.settled.checkpoint.root);
        Self {
            version,
            databases: vec![(root.database_id, version)],
            epochs: (0, 0),
        }
    }

    pub(crate) fn of(view: &View) -> Result<Self> {
        let mut lineage = Self::bare(view);
        for label in view.matching(Space::ENGINE, &Glob::new(format!("{LABEL_PREFIX}*"))) {
            let label = label?;
            let digits = String::from_utf8_lossy(&label.key.name()[LABEL_PREFIX.len()..]);
            let id = u64::from_str_radix(&digits, 16);
            lineage.databases.extend(id.map(|id| (id, label.version)));
        }
        let count = epochs::count(view)?;
        let last = epochs::at(view, count.wrapping_sub(1))?;
        lineage.epochs = (count, last.map_or(0, |last| last.number));
        Ok(lineage)
    }

    pub(crate) fn all_epochs(view: &View) -> Result<Vec<(u64, u32)>> {
        let all = (0..epochs::count(view)?).filter_map(|index| epochs::at(view, index).transpose());
        all.map(|epoch| epoch.map(|it| (it.after_version, it.number)))
            .collect()
    }

    /// Whether the two have come from one database.
    pub fn is_related_to(&self, other: &Self) -> bool {
        (other.databases.iter()).any(|(id, _)| self.shares(*id, 0))
    }

    /// Whether `view` is this state, or has come of it by further writes.
    pub(crate) fn leads_to(&self, view: &View) -> Result<bool> {
        let (later, (count, number)) = (Self::of(view)?, self.epochs);
        let mut in_step = (self.databases.iter()).filter(|(_, last)| *last == self.version);
        let (last, next) = (
            epochs::at(view, count.wrapping_sub(1))?,
            epochs::at(view, count)?,
        );
        Ok(in_step.any(|(id, _)| later.shares(*id, self.version))
            && (count == 0 || last.is_some_and(|last| last.number == number))
            && next.is_none_or(|next| next.after_version >= self.version))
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
            state.insert(Arc::new(Entry::new(label_key(*id))));
        }
    }
}

fn label_key(database: u64) -> Key {
    Key::in_space(Space::ENGINE, format!("{LABEL_PREFIX}{database:016x}"))
}

/// Adds the commit that labels a copy of `database` to a list of commits.
pub(super) fn add_label(database: u64, purges_done: u64, now: Millis, commits: &mut Vec<u8>) {
    let mut commit = Vec::new();
    Payload::start_commit(now, &mut commit);
    Op::Label { purges_done }.encode(&label_key(database), &mut commit);
    commits.put_bytes(&commit);
}
