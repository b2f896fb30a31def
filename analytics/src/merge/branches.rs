//! Notices two databases that record rows under one origin, also when they arrive through others.
//!
//! Devices that were cloned after their first event share an origin, so the rows of one would replace
//! those of the other. A merge therefore carries each origin's [`Course`] along with its rows, and asks
//! if two courses have branched.

use std::collections::BTreeSet;

use bitshelf::{Key, Transaction, View};
use serde::{Deserialize, Serialize};

use super::Copies;
use crate::store::origins::Origin;
use crate::store::rows::Kept;
use crate::store::{keys, record};
use crate::{Error, Result};

const COURSE: &str = "course:";

/// How the database of an origin has come to its latest known state.
#[derive(Default, Serialize, Deserialize)]
struct Course {
    /// Its [`View::epochs`].
    epochs: Vec<(u64, u32)>,
    version: u64,
    /// The turns of the courses that a caller has given up for this one. It spares other databases
    /// the same question.
    abandoned: BTreeSet<(usize, u32)>,
}

impl Course {
    fn key(origin: Origin) -> Key {
        keys::hidden(COURSE, origin)
    }

    fn load(view: &View, origin: Origin) -> Result<Course> {
        Ok(record::read_json(view, &Course::key(origin))?.unwrap_or_default())
    }

    /// The course of the database itself.
    fn of(view: &View, origin: Origin) -> Result<Course> {
        Ok(Course {
            epochs: view.epochs()?,
            version: view.lineage()?.version,
            ..Course::load(view, origin)?
        })
    }

    fn leads_to(&self, later: &Course) -> bool {
        let next = later.epochs.get(self.epochs.len());
        later.epochs.starts_with(&self.epochs)
            && next.map_or(later.version, |(after, _)| *after) >= self.version
    }

    /// The random number of the epoch at `index`, or 0 if the course ends just before that.
    fn turn_at(&self, index: usize) -> Option<(usize, u32)> {
        let number = self.epochs.get(index).map_or(0, |(_, number)| *number);
        (index <= self.epochs.len()).then_some((index, number))
    }

    fn has_abandoned(&self, other: &Course) -> bool {
        (self.abandoned.iter()).any(|turn| other.turn_at(turn.0) == Some(*turn))
    }

    fn abandon(&mut self, other: &Course) {
        let shared = self.epochs.iter().zip(&other.epochs);
        let shared = shared.take_while(|(a, b)| a == b).count();
        self.abandoned.extend(other.turn_at(shared));
        // A copy of the other course may have been taken before its turn.
        (self.abandoned).extend((shared < self.epochs.len()).then_some((shared, 0)));
    }
}

/// Takes over the courses of the source and of all that it has merged. `origin` is the one that the
/// source's own rows have here. Returns whether the caller has given up another course for the source's.
pub fn follow(
    tx: &mut Transaction,
    source: &View,
    origin: Origin,
    copies: Option<Copies>,
) -> Result<bool> {
    // Bitmaps alone are united, so there a clone replaces nothing.
    if Kept::events(source)?.is_empty() {
        return Ok(false);
    }
    let own_there = Origin::load_own(source)?.map(|own| own.origin);
    for name in keys::events_with(source, COURSE)? {
        if let Some(relayed) = Origin::parse(&name).filter(|it| Some(*it) != own_there) {
            take(tx, relayed, Course::load(source, relayed)?, (copies, false))?;
        }
    }
    own_there.map_or(Ok(false), |there| {
        take(tx, origin, Course::of(source, there)?, (copies, true))
    })
}

/// `is_direct` says that the course is that of the source itself. Returns what [`follow`] does.
fn take(
    tx: &mut Transaction,
    origin: Origin,
    theirs: Course,
    (copies, is_direct): (Option<Copies>, bool),
) -> Result<bool> {
    let is_own = Origin::load_own(tx)?.is_some_and(|own| own.origin == origin);
    let ours = match is_own {
        true => Course::of(tx, origin)?,
        false => Course::load(tx, origin)?,
    };
    let is_put_back = is_direct && copies == Some(Copies::Same);
    let takes_theirs = if theirs.has_abandoned(&ours) {
        true
    } else if ours.has_abandoned(&theirs) {
        is_put_back
    } else if ours.leads_to(&theirs) || theirs.leads_to(&ours) {
        is_put_back || ours.leads_to(&theirs)
    } else {
        match copies {
            Some(Copies::Same) => true,
            None => return Err(super::origin::copied()),
            Some(Copies::Separate) if is_own => {
                return Err(Error::Invalid(
                    "it holds rows of a clone of this database, which would replace this database's \
                     own; merge from the clones, and not into them"
                        .into(),
                ));
            }
            Some(Copies::Separate) => {
                return Err(Error::Invalid(
                    "rows of two clones of one database would arrive by different ways, and replace \
                     each other; merge both clones directly into one database first"
                        .into(),
                ));
            }
        }
    };
    let (mut kept, mut other) = match takes_theirs && !is_own {
        true => (theirs, ours),
        false => (ours, theirs),
    };
    let has_turned = takes_theirs && !other.leads_to(&kept);
    if has_turned {
        kept.abandon(&other);
    }
    kept.abandoned.append(&mut other.abandoned);
    record::write_json(tx, &Course::key(origin), &kept)?;
    Ok(is_put_back && has_turned)
}
