//! The `queries`, `calls` and `bound` groups: every question, on one workload held in memory.

use std::path::Path;

use anyhow::Result;
use bitshelf::{Durability, Options};

use super::check;
use crate::peers::{Peer, Server, Syncs};
use crate::questions::{self, Arguments, Question, croaring, redis, shelf};
use crate::report::{Report, Row, Target, Unit};
use crate::settings::Settings;
use crate::timing::{Timed, median};
use crate::workload::{Kind, Workload};

/// A bound query that is quicker than this need not be level with CRoaring.
const QUICK_ENOUGH: f64 = 100e-9;

pub fn run(settings: &Settings, kind: Kind, report: &mut Report) -> Result<()> {
    let select = |sets| {
        let mut jobs = questions::all(sets);
        jobs.retain(|&(group, name, question)| {
            // CRoaring needs most of the quick mode's minute for this one.
            let too_slow = settings.quick && kind.is_wide() && name == "pairs";
            let senseless = kind.is_wide() && question.needs_dense_offsets();
            settings.wants(group, name) && !too_slow && !senseless
        });
        jobs
    };
    if select(usize::MAX).is_empty() {
        return Ok(());
    }
    let workload = Workload::get(kind, settings)?;
    let jobs = select(workload.sets.len());
    let directory = settings.scratch()?;
    workload.write(usize::MAX, directory.path())?;
    let sets = croaring::load(&workload, 365)?;
    let with = Arguments::new(&workload, &sets.first());

    let asked = || jobs.iter().map(|job| (job.0 == "bound", job.2));
    let alone = time_shelf(
        settings,
        Options::new().threads(1),
        directory.path(),
        asked(),
        &with,
    )?;
    let ours = time_shelf(settings, Options::new(), directory.path(), asked(), &with)?;

    let mut servers = Vec::new();
    if !kind.is_wide() {
        servers.extend(Server::start(settings, Peer::Redis, Syncs::Never)?);
        servers.extend(Server::start(settings, Peer::Kvrocks, Syncs::Never)?);
    }
    for ((&(group, name, question), ours), alone) in jobs.iter().zip(ours).zip(alone) {
        check("bitshelf on one thread", name, alone.answer, ours.answer)?;
        let each = |timed: Timed| timed.seconds / question.operations() as f64;
        let mut row = Row::new(kind, name, Unit::Seconds, each(ours)).one_thread(each(alone));
        let mut calls = Vec::new();
        if settings.compares_with(Peer::Croaring) {
            calls.push((Peer::Croaring, sets.prepare(question, &with)));
        }
        for server in &mut servers {
            calls.push((server.peer, redis::prepare(server, question, &with)?));
        }
        for (peer, call) in calls {
            if let Some(call) = call {
                let theirs = median(settings.patience(), call)?;
                check(peer.name(), name, theirs.answer, ours.answer)?;
                row = row.beside(peer.name(), each(theirs));
            }
        }
        let is_scan = matches!(
            question,
            Question::Union(_) | Question::Intersection | Question::Pairs(_)
        );
        if is_scan && group != "bound" && !matches!(kind, Kind::Dense | Kind::Sparse) {
            report.pooled.extend(row.ratio("CRoaring"));
        }
        if group == "bound" {
            row = match each(ours) < QUICK_ENOUGH {
                true => row
                    .beside("the limit", QUICK_ENOUGH)
                    .target("the limit", 1.0),
                false => row.target("CRoaring", 1.0),
            };
        } else if let Some((peer, ratio)) = target(kind, question) {
            row = row.target(peer, ratio);
        }
        report.add(row)?;
    }
    Ok(())
}

fn time_shelf(
    settings: &Settings,
    options: Options,
    directory: &Path,
    questions: impl Iterator<Item = (bool, Question)>,
    with: &Arguments,
) -> Result<Vec<Timed>> {
    // The peers do not sync here either. The `writes` group times durable commits.
    let db = options.durability(Durability::Close).open(directory)?;
    let time = |(is_bound, question)| {
        let mut call = match is_bound {
            true => shelf::prepare_bound(&db, question, with)?,
            false => shelf::prepare(&db, question, with)?,
        };
        // The first call reads the file, and could pass for one too slow to repeat.
        call()?;
        median(settings.patience(), call)
    };
    let times = questions.map(time).collect();
    db.close()?;
    times
}

fn target(kind: Kind, question: Question) -> Option<Target> {
    use Question::{Get, GetBatch, Intersection, Pairs, Union};
    let ratio = match (kind, question) {
        (Kind::Dense, Intersection) => return Some(("Redis", 5.0)),
        (Kind::Dense, Union(7)) => 2.0,
        (Kind::Dense, Union(_)) => 1.6,
        (Kind::Sparse, Union(7)) => 3.0,
        (Kind::Sparse, Union(_) | Intersection) => 2.0,
        (Kind::Dense | Kind::Sparse, Pairs(_)) => 8.0,
        (Kind::Dense | Kind::Sparse, GetBatch) => 2.0,
        (_, Union(_) | Intersection | Pairs(_) | Get | GetBatch) => 1.0,
        _ => return None,
    };
    Some(("CRoaring", ratio))
}
