//! Takes the disk at each I/O step, crashes it, and judges what recovery makes of the remains.

use std::sync::Arc;

use bitshelf::testing::{Fault, SimDisk, Step};
use bitshelf::{Db, Error};
use fastrand::Rng;
use parking_lot::Mutex;

use crate::model::Model;
use crate::promises::{Allowed, Outcomes, Promises};
use crate::support::{Rig, verify};

/// The reason that a crash state is not acceptable.
pub type Verdict<T = ()> = Result<T, Box<dyn std::error::Error>>;

/// The disk just before one step, and what had been promised by then.
pub struct Moment {
    rig: Rig,
    outcomes: Outcomes,
    place: String,
}

impl Moment {
    pub fn now(rig: &Rig, promises: &Promises) -> Self {
        let (rig, outcomes) = (rig.on(rig.disk.after_kill()), promises.now());
        Self {
            rig,
            outcomes,
            place: "at the end".into(),
        }
    }

    /// What a power loss leaves, or one time in five a kill.
    pub fn remains(&self, rng: &mut Rng) -> (Rig, Promises) {
        match rng.u8(..10) {
            0 | 1 => (
                self.rig.on(self.rig.disk.after_kill()),
                self.outcomes.clone().into(),
            ),
            2 => self.after_power_loss(0),
            _ => self.after_power_loss(rng.u64(..)),
        }
    }

    fn after_power_loss(&self, luck: u64) -> (Rig, Promises) {
        let mut outcomes = self.outcomes.clone();
        outcomes.after_kill = outcomes.after_power_loss.clone();
        (
            self.rig.on(self.rig.disk.after_power_loss(luck)),
            outcomes.into(),
        )
    }
}

#[derive(Clone, Default)]
pub struct Recorder(Arc<Mutex<Vec<Moment>>>);

/// What a recorder does about a step.
#[derive(Default)]
pub struct Reaction {
    pub record: bool,
    pub fault: Option<Fault>,
}

impl Recorder {
    pub fn every_step(rig: &Rig, promises: &Promises) -> Self {
        Self::start(rig, promises, |step| Reaction {
            record: step.action.changes_disk(),
            fault: None,
        })
    }

    pub fn start(
        rig: &Rig,
        promises: &Promises,
        react: impl FnMut(&Step) -> Reaction + Send + 'static,
    ) -> Self {
        let recorder = Self::default();
        let (moments, promises, react) = (recorder.clone(), promises.clone(), Mutex::new(react));
        // A hook that held its own disk would keep it alive for good.
        let settings = Rig {
            disk: SimDisk::new(),
            ..rig.clone()
        };
        rig.disk.intercept(move |disk, step| {
            let reaction = react.lock()(step);
            if reaction.record {
                let place = format!("before {:?} of {}", step.action, step.path.display());
                let rig = Rig {
                    disk: disk.clone(),
                    ..settings.clone()
                };
                moments.0.lock().push(Moment {
                    place,
                    ..Moment::now(&rig, &promises)
                });
            }
            reaction.fault
        });
        recorder
    }

    pub fn take(&self) -> Vec<Moment> {
        std::mem::take(&mut self.0.lock())
    }
}

pub struct Judge {
    pub rng: Rng,
    /// The crash states recovered and checked so far.
    pub states: u64,
}

impl Judge {
    pub fn new(seed: u64) -> Self {
        Self {
            rng: Rng::with_seed(seed),
            states: 0,
        }
    }

    pub fn crash(&mut self, moment: &Moment) -> Verdict {
        let remains = moment.remains(&mut self.rng);
        self.restart(remains)
            .map_err(|why| format!("crashed {}: {why}", moment.place).into())
    }

    pub fn lose_power(&mut self, moment: &Moment, luck: u64) -> Verdict {
        let verdict = self.restart(moment.after_power_loss(luck));
        verdict.map_err(|why| format!("lost power {}: {why}", moment.place).into())
    }

    fn restart(&mut self, (rig, promises): (Rig, Promises)) -> Verdict {
        self.states += 1;
        let (rig, allowed) = (&rig, &promises.now().after_kill);
        if self.rng.u8(..4) == 0 {
            read_without_writing(rig, allowed)?;
        }
        let recorder = Recorder::every_step(rig, &promises);
        let db = rig.open()?;
        rig.disk.stop_intercepting();
        let recovered = judge(&db, allowed)?;

        match self.rng.u8(..8) {
            // Recovery itself crashes.
            0 => {
                let moments = recorder.take();
                let moment = &moments[self.rng.usize(..moments.len())];
                self.crash(moment)
                    .map_err(|why| format!("then, in recovery, {why}").into())
            }
            1 => self
                .go_on(rig, &db, recovered)
                .map_err(|why| format!("after recovery, {why}").into()),
            _ => Ok(()),
        }
    }

    /// The recovered database takes a write, and the next crash undoes neither that nor recovery.
    fn go_on(&mut self, rig: &Rig, db: &Db, mut model: Model) -> Verdict {
        let offset = self.rng.u64(..);
        db.set("after recovery", offset)?;
        db.flush()?;
        model.set(&"after recovery".into(), [offset]);
        self.crash(&Moment::now(rig, &Promises::new(&model)))
    }
}

fn judge(db: &Db, allowed: &Allowed) -> Verdict<Model> {
    let mut matches = allowed.matching(&*db.snapshot()?)??;
    verify(db)?;
    Ok(matches.remove(0))
}

fn read_without_writing(rig: &Rig, allowed: &Allowed) -> Verdict {
    let rig = rig.on(rig.disk.after_kill());
    rig.disk.set_read_only(true);
    let verdict = match rig.open_read_only() {
        Err(Error::NotFound { .. }) if allowed.0[0].keys.is_empty() => Ok(()),
        Err(error) => Err(error.into()),
        Ok(db) => judge(&db, allowed).map(drop),
    };
    verdict.map_err(|why| format!("opened read-only, {why}").into())
}
