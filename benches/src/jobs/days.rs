//! The `days` group: twelve days of 80 million users, at three densities.
//!
//! Each round asks about other days than the last, so that the processor's cache does not hold them.

use std::fs::File;
use std::io::Write;
use std::thread;

use anyhow::Result;
use bitshelf::{Db, Expr, Format, Key, Options};
use croaring::{Bitmap, Portable};

use super::check;
use crate::report::{Report, Row, Unit};
use crate::settings::Settings;
use crate::timing::{Timed, median, once};
use crate::workload::{Activity, keys};

const USERS: u64 = 80_000_000;
const DAYS: usize = 12;
const DENSE: f64 = 0.12;

struct Days<'a> {
    settings: &'a Settings,
    name: String,
    keys: Vec<Key>,
    sets: Vec<Bitmap>,
    /// The same days in a database that may use every thread, and in one that may use one.
    dbs: [Db; 2],
}

pub fn run(settings: &Settings, report: &mut Report) -> Result<()> {
    let wants = |job| settings.wants("days", job);
    let jobs = ["both", "all-7", "any-7", "sets", "files"];
    for density in [DENSE, 0.013, 0.001] {
        if !jobs.into_iter().any(wants) {
            break;
        }
        let (activity, directory) = (Activity::uniform(USERS, density), settings.scratch()?);
        let days = Days::new(settings, &activity, density, directory.path())?;
        if wants("both") {
            let theirs = |days: &[&Bitmap]| days[0].and_cardinality(days[1]);
            let row = days.ask("both", 2, Expr::all, theirs)?;
            report.add(if density == DENSE {
                let bare = days.bare::<2>(&activity, Expr::all, |a, b| a & b)?;
                row.beside("bare loop", bare).target("bare loop", 0.85)
            } else {
                row.target("CRoaring", 2.0)
            })?;
        }
        if wants("all-7") {
            report.add(
                days.ask("all-7", 7, Expr::all, intersect)?
                    .target("CRoaring", 2.0),
            )?;
        }
        if wants("any-7") && density == DENSE {
            let theirs = |days: &[&Bitmap]| Bitmap::fast_or(days).cardinality();
            let row = days.ask("any-7", 7, Expr::any, theirs)?;
            let bare = days.bare::<7>(&activity, Expr::any, |a, b| a | b)?;
            report.add(row.beside("bare loop", bare).target("bare loop", 0.85))?;
        }
        if wants("files") && density == DENSE {
            report.add(days.export()?.target("CRoaring", 1.0))?;
            report.add(days.load()?.target("bare write", 0.5))?;
        }
        if wants("sets") {
            report.add(days.set_singly()?.target("CRoaring", 0.7))?;
        }
    }
    Ok(())
}

/// The days of each round. Neighbouring rounds share as few as they can.
fn rounds(inputs: usize) -> impl Iterator<Item = Vec<usize>> {
    (0..DAYS).map(move |round| {
        (0..inputs)
            .map(|day| (round * inputs + day) % DAYS)
            .collect()
    })
}

fn intersect(days: &[&Bitmap]) -> u64 {
    let (mut shared, last) = (days[0].and(days[1]), days.len() - 1);
    days[2..last].iter().for_each(|day| shared.and_inplace(day));
    shared.and_cardinality(days[last])
}

impl<'a> Days<'a> {
    fn new(
        settings: &'a Settings,
        activity: &Activity,
        density: f64,
        path: &std::path::Path,
    ) -> Result<Self> {
        let (keys, db) = (keys(DAYS), Db::open(path)?);
        let mut sets = Vec::new();
        for (day, key) in keys.iter().enumerate() {
            let mut set = Bitmap::of(&activity.day(day));
            set.run_optimize();
            let file = set.serialize::<Portable>();
            db.transaction(|tx| tx.load(key, Format::Roaring32, &file[..]))?;
            sets.push(set);
        }
        db.close()?;
        Ok(Self {
            settings,
            name: format!("{:.1}% of 80 M", density * 100.0),
            keys,
            sets,
            dbs: [Db::open(path)?, Options::new().threads(1).open(path)?],
        })
    }

    /// The mean time of a round, and the sum of the answers of all.
    fn time<T>(&self, rounds: &[T], mut ask: impl FnMut(&T) -> Result<u64>) -> Result<Timed> {
        let mut all = || rounds.iter().map(&mut ask).sum();
        all()?;
        let timed = median(self.settings.patience(), all)?;
        let seconds = timed.seconds / rounds.len() as f64;
        Ok(Timed { seconds, ..timed })
    }

    fn ask(
        &self,
        job: &str,
        inputs: usize,
        combine: fn(Vec<Key>) -> Expr,
        theirs: impl Fn(&[&Bitmap]) -> u64,
    ) -> Result<Row> {
        let exprs = Vec::from_iter(rounds(inputs).map(|days| combine(self.keys_of(days))));
        let sets = |days: Vec<usize>| Vec::from_iter(days.iter().map(|day| &self.sets[*day]));
        let sets = Vec::from_iter(rounds(inputs).map(sets));
        let theirs = self.time(&sets, |days| Ok(theirs(days)))?;
        let mut seconds = Vec::new();
        for db in &self.dbs {
            let ours = self.time(&exprs, |expr| Ok(db.count(expr)?))?;
            check("bitshelf", job, ours.answer, theirs.answer)?;
            seconds.push(ours.seconds);
        }
        let row = Row::new(&self.name, job, Unit::Seconds, seconds[0]);
        Ok(row
            .one_thread(seconds[1])
            .beside("CRoaring", theirs.seconds))
    }

    /// What memory allows: every thread combines and counts its share of plain bitsets. The threads
    /// are started once for all rounds.
    fn bare<const INPUTS: usize>(
        &self,
        activity: &Activity,
        combine: fn(Vec<Key>) -> Expr,
        combine_words: impl Fn(u64, u64) -> u64 + Sync,
    ) -> Result<f64> {
        const STEP: usize = 512;
        let words = |day| Vec::from_iter(activity.chunks().flat_map(|at| activity.words(day, at)));
        let bitsets = Vec::from_iter((0..DAYS).map(words));
        let (len, threads) = (bitsets[0].len(), thread::available_parallelism()?.get());
        let count_share = |days: &[usize], share: usize| {
            let (mut result, end) = ([0; STEP], len * (share + 1) / threads);
            let count_step = |start: usize| {
                let result = &mut result[..STEP.min(end - start)];
                let inputs: [_; INPUTS] =
                    std::array::from_fn(|at| &bitsets[days[at]][start..][..result.len()]);
                for (index, word) in result.iter_mut().enumerate() {
                    let later = inputs[1..].iter().map(|input| input[index]);
                    *word = later.fold(inputs[0][index], &combine_words);
                }
                bitshelf::words::count(result)
            };
            (len * share / threads..end)
                .step_by(STEP)
                .map(count_step)
                .sum::<u64>()
        };
        let all_rounds = |share| rounds(INPUTS).map(|days| count_share(&days, share)).sum();
        let timed = self.time(&[()], |()| {
            Ok(thread::scope(|scope| {
                let others = (1..threads).map(|share| scope.spawn(move || all_rounds(share)));
                let (others, own): (_, u64) = (Vec::from_iter(others), all_rounds(0));
                own + others.into_iter().flat_map(|it| it.join()).sum::<u64>()
            }))
        })?;
        let count = |days| self.dbs[0].count(combine(self.keys_of(days)));
        let expected = rounds(INPUTS).map(count).sum::<Result<u64, _>>()?;
        check("the bare loop", "days", timed.answer, expected)?;
        Ok(timed.seconds / DAYS as f64)
    }

    fn keys_of(&self, days: Vec<usize>) -> Vec<Key> {
        days.iter().map(|day| self.keys[*day].clone()).collect()
    }

    fn export(&self) -> Result<Row> {
        let (mut file, view) = (Vec::new(), self.dbs[0].snapshot()?);
        let ours = self.time(&self.keys, |key| {
            file.clear();
            view.export(key, Format::Roaring32, &mut file)?;
            Ok(file.len() as u64)
        })?;
        let theirs = self.time(&self.sets, |set| {
            file.clear();
            Ok(set.serialize_into_vec::<Portable>(&mut file).len() as u64)
        })?;
        check("bitshelf", "export", ours.answer, theirs.answer)?;
        Ok(Row::new(&self.name, "export", Unit::Seconds, ours.seconds)
            .beside("CRoaring", theirs.seconds))
    }

    /// Each day goes durably to a new key, or to a new file.
    fn load(&self) -> Result<Row> {
        let files = Vec::from_iter(self.sets.iter().map(Bitmap::serialize::<Portable>));
        let (directory, plain) = (self.settings.scratch()?, self.settings.scratch()?);
        let (db, mut ours, mut bare) = (Db::open(&directory)?, 0.0, 0.0);
        for ((key, file), set) in self.keys.iter().zip(&files).zip(&self.sets) {
            let (seconds, count) =
                once(|| Ok(db.transaction(|tx| tx.load(key, Format::Roaring32, &file[..]))?))?;
            check("bitshelf", "load", count, set.cardinality())?;
            ours += seconds / DAYS as f64;
            let (seconds, ()) = once(|| {
                let mut out = File::create(plain.path().join(key.to_string().replace(':', "-")))?;
                out.write_all(file)?;
                Ok(out.sync_data()?)
            })?;
            bare += seconds / DAYS as f64;
        }
        Ok(Row::new(&self.name, "load", Unit::Seconds, ours).beside("bare write", bare))
    }

    /// A million random bits, one call each, to the days in turn, in one transaction. Its commit
    /// is left out, since it writes all twelve days and CRoaring writes nothing.
    fn set_singly(mut self) -> Result<Row> {
        let mut rng = fastrand::Rng::with_seed(5);
        let offsets = Vec::from_iter((0..1_000_000).map(|_| rng.u32(..USERS as u32)));
        let bits = || (0..DAYS).cycle().zip(offsets.iter().copied());
        let mut tx = self.dbs[0].begin()?;
        let set = |(day, offset)| Ok(u64::from(tx.set(&self.keys[day], u64::from(offset))?));
        let (ours, new) = once(|| bits().map(set).sum::<Result<u64>>())?;
        tx.commit()?;
        let add = |(day, offset): (usize, u32)| u64::from(self.sets[day].add_checked(offset));
        let (theirs, expected) = once(|| Ok(bits().map(add).sum()))?;
        check("bitshelf", "sets", new, expected)?;
        let [ours, theirs] = [ours, theirs].map(|seconds| seconds / offsets.len() as f64);
        Ok(Row::new(&self.name, "sets", Unit::Rate, ours).beside("CRoaring", theirs))
    }
}
