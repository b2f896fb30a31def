//! Shows that the crash tests bite: with a sync taken out, they find a broken promise.

use std::sync::Arc;

use bitshelf::testing::{Action, Fault};
use parking_lot::Mutex;

use super::file_name;
use super::judge::{Judge, Moment, Reaction, Recorder};
use super::scenarios::{self, Scenario};

/// A later sync of the same file covers for a missing one, so the harm shows soon or never.
const SYNCS_WATCHED: usize = 4;

/// A sync, known by its file and by the changes since the sync before it.
#[derive(Clone, Default)]
struct Sync {
    index: usize,
    file: String,
    changes: Vec<(Action, String)>,
}

impl Sync {
    fn follows(&self, action: Action, name: &str) -> bool {
        self.changes
            .iter()
            .any(|change| change.0 == action && change.1.starts_with(name))
    }

    fn is_of(&self, name: &str) -> bool {
        self.file.starts_with(name)
    }
}

type Purpose = (&'static str, &'static Scenario, fn(&Sync) -> bool);

#[rustfmt::skip]
const PURPOSES: &[Purpose] = {
    use {Action::*, scenarios::*};
    &[
        ("the name of a new parent directory", &CREATION, |s| s.is_of("/")),
        ("the name of the database's directory", &CREATION, |s| s.is_of("data")),
        ("the format file", &CREATION, |s| s.is_of("FORMAT")),
        ("the sign of an unfinished creation", &CREATION, |s| s.is_of("db") && s.changes.is_empty()),
        ("the name of the first page file", &CREATION, |s| s.is_of("db") && s.index > 8 && s.changes.is_empty()),
        ("a commit", &COMMITS, |s| s.is_of("log.000000000002")),
        ("a new segment", &COMMITS, |s| s.is_of("log.new")),
        ("a new segment's name", &COMMITS, |s| s.follows(Rename, "log.new")),
        ("the end of a full segment", &UNSYNCED_COMMITS, |s| s.is_of("log.000000000001")),
        ("the log up to a checkpoint, and a flush", &UNSYNCED_COMMITS, |s| s.is_of("log.000000000002")),
        ("a recycled segment", &LOG_RECYCLING, |s| s.is_of("log.000000000003")),
        ("a recycled segment's name", &LOG_RECYCLING, |s| s.follows(Rename, "log.0")),
        ("a checkpoint's pages", &CHECKPOINT, |s| s.is_of("pages.redb") && s.changes.len() > 1),
        ("a checkpoint's header", &CHECKPOINT, |s| s.is_of("pages.redb") && s.changes.len() == 1),
        ("a staged commit", &STAGED_COMMIT, |s| s.is_of("pages.redb") && s.changes.len() == 1),
        ("a rewritten page file", &COMPACTION, |s| s.is_of("pages.new")),
        ("a rewritten page file's name", &COMPACTION, |s| s.follows(Rename, "pages.new")),
        ("the log that recovery found", &RECOVERY, |s| s.is_of("log.0") && s.index < 5),
        ("the names that recovery found", &RECOVERY_OF_A_NEW_DATABASE, |s| s.is_of("db")),
    ]
};

#[test]
fn the_absence_of_each_kind_of_sync_is_detected() {
    for (purpose, scenario, is_taken_out) in PURPOSES {
        let caught = is_caught_without(scenario, *is_taken_out, 100);
        assert_eq!(caught, Some(true), "taking out the sync of {purpose}");
    }
}

/// Many single syncs are covered by the next one, such as redb's of a file that is not yet in use.
#[test]
#[ignore = "takes half a minute, and prints its counts"]
fn report_on_every_single_sync() {
    for (name, scenario) in scenarios::ALL {
        let outcomes = (0..)
            .map_while(|index| is_caught_without(scenario, move |sync| sync.index == index, 12));
        let outcomes: Vec<_> = outcomes.collect();
        let caught = outcomes.iter().filter(|caught| **caught).count();
        println!(
            "{name}: {caught} of {} syncs are detected when taken out alone",
            outcomes.len()
        );
        assert!(caught > 0);
    }
}

/// Whether a crash shows that syncs were taken out, or `None` if none was.
fn is_caught_without(
    scenario: &Scenario,
    is_taken_out: impl Fn(&Sync) -> bool + Send + 'static,
    crashes: u64,
) -> Option<bool> {
    let mut work = scenario.prepare(0).unwrap();
    let (mut sync, last_taken_out) = (Sync::default(), Arc::new(Mutex::new(None)));
    let last = last_taken_out.clone();
    let recorder = Recorder::start(&work.rig, &work.promises, move |step| {
        if !step.action.is_sync() {
            sync.changes.extend(
                step.action
                    .changes_disk()
                    .then(|| (step.action, file_name(step))),
            );
            return Reaction::default();
        }
        sync.file = file_name(step);
        let record = last
            .lock()
            .is_some_and(|last| sync.index <= last + SYNCS_WATCHED);
        let fault = is_taken_out(&sync).then_some(Fault::SkipSync);
        if fault.is_some() {
            *last.lock() = Some(sync.index);
        }
        sync = Sync {
            index: sync.index + 1,
            ..Sync::default()
        };
        Reaction { record, fault }
    });
    (scenario.act)(&mut work).unwrap();
    (*last_taken_out.lock())?;
    let mut moments = recorder.take();
    moments.push(Moment::now(&work.rig, &work.promises));

    let mut judge = Judge::new(0);
    Some((0..crashes).any(|luck| {
        moments
            .iter()
            .any(|moment| judge.lose_power(moment, luck).is_err())
    }))
}
