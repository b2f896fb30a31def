//! The states that a crash is allowed to leave.

use std::sync::Arc;

use bitshelf::{Durability, Error, Result, View};
use parking_lot::Mutex;

use crate::model::Model;

/// The last state that is promised to survive, then the state after each later commit.
#[derive(Clone, Debug)]
pub struct Allowed(pub Vec<Model>);

impl Allowed {
    /// The allowed states that `view` cannot be told from, or else what is wrong with it.
    pub fn matching(&self, view: &View) -> Result<Result<Vec<Model>, String>> {
        let found = Model::read(view)?;
        let (mut matches, mut differences) = (Vec::new(), Vec::new());
        for mut model in self.0.iter().cloned() {
            model.advance_to(found.now);
            match model.difference(&found) {
                Some(difference) => differences.push(difference),
                None => matches.push(model),
            }
        }
        Ok(match matches.is_empty() {
            true => Err(format!(
                "the state is none of those allowed: {differences:#?}"
            )),
            false => Ok(matches),
        })
    }

    fn keep_last(&mut self) {
        self.0.drain(..self.0.len() - 1);
    }
}

#[derive(Clone, Debug)]
pub struct Outcomes {
    pub after_power_loss: Allowed,
    pub after_kill: Allowed,
}

/// Kept up to date by a workload, and read by the disk's hook in the middle of its calls.
#[derive(Clone, Debug)]
pub struct Promises(Arc<Mutex<Outcomes>>);

impl Promises {
    pub fn new(model: &Model) -> Self {
        let allowed = Allowed(vec![model.clone()]);
        Outcomes {
            after_power_loss: allowed.clone(),
            after_kill: allowed,
        }
        .into()
    }

    pub fn now(&self) -> Outcomes {
        self.0.lock().clone()
    }

    pub fn about_to_commit(&self, model: &Model) {
        let mut outcomes = self.0.lock();
        outcomes.after_power_loss.0.push(model.clone());
        outcomes.after_kill.0.push(model.clone());
    }

    /// A call has failed with the database at `model`. Unless the error says that its outcome is
    /// unknown, a commit that it was about to make is not there.
    pub fn failed_with(&self, error: &Error, model: &Model) {
        let outcomes = &mut *self.0.lock();
        for allowed in [&mut outcomes.after_power_loss, &mut outcomes.after_kill] {
            if !matches!(error, Error::UnknownOutcome { .. }) && allowed.0.len() > 1 {
                allowed.0.pop_if(|last| last.difference(model).is_some());
            }
        }
    }

    /// Every commit so far has been acknowledged at this level.
    pub fn acknowledged(&self, level: Durability) {
        let mut outcomes = self.0.lock();
        if level != Durability::Close {
            outcomes.after_kill.keep_last();
        }
        if level == Durability::PowerLoss {
            outcomes.after_power_loss.keep_last();
        }
    }
}

impl From<Outcomes> for Promises {
    fn from(outcomes: Outcomes) -> Self {
        Self(Arc::new(Mutex::new(outcomes)))
    }
}
