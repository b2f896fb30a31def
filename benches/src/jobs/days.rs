//! The `days` and `alone` groups: twelve days of 80 or 70 million users, at three densities.
//!
//! Each round asks about other days than the last, so that the processor's cache does not hold them.

use std::fs::File;
use std::hint::black_box;
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use bitshelf::{Db, Expr, Format, Key, Options, Transaction};
use croaring::{Bitmap, Portable};
use fearless_simd::prelude::*;
use fearless_simd::{Level, u64x8};

use super::check;
use crate::report::{Report, Row, Unit};
use crate::settings::Settings;
use crate::timing::{Timed, median, once, quantile};
use crate::workload::{Activity, keys};

const USERS: u64 = 80_000_000;
const DAYS: usize = 12;
const DENSE: f64 = 0.12;
const USERS_ALONE: u64 = 70_000_000;
/// Long enough for helper threads to fall asleep, and for the cores to go idle.
const PAUSE: Duration = Duration::from_millis(50);

/// A day and an offset.
type Bit = (usize, u32);

struct Days<'a> {
    settings: &'a Settings,
    name: String,
    keys: Vec<Key>,
    sets: Vec<Bitmap>,
    /// The same days in a database that may use every thread, and in one that may use one.
    dbs: [Db; 2],
    /// Whether each call comes after a pause.
    is_alone: bool,
}

pub fn run(settings: &Settings, report: &mut Report) -> Result<()> {
    back_to_back(settings, report)?;
    alone(settings, report)
}

fn back_to_back(settings: &Settings, report: &mut Report) -> Result<()> {
    let wants = |job| settings.wants("days", job);
    let jobs = ["both", "all-7", "any-7", "sets", "appends", "files"];
    for density in [DENSE, 0.013, 0.001] {
        if !jobs.into_iter().any(wants) {
            break;
        }
        let (activity, directory) = (Activity::uniform(USERS, density), settings.scratch()?);
        let mut days = Days::new(settings, &activity, density, directory.path())?;
        if wants("both") {
            let row = days.ask("both", 2, Expr::all, intersect_pair)?;
            report.add(if density == DENSE {
                let bare = days.bare::<2>(&activity, false)?;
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
            let row = days.ask("any-7", 7, Expr::any, unite)?;
            let bare = days.bare::<7>(&activity, true)?;
            report.add(row.beside("bare loop", bare).target("bare loop", 0.85))?;
        }
        if wants("files") && density == DENSE {
            report.add(days.export()?.target("CRoaring", 1.0))?;
            report.add(days.load()?.target("bare write", 0.5))?;
        }
        if wants("sets") {
            report.add(days.set_singly()?)?;
        }
        if wants("appends") {
            report.add(days.append()?.target("CRoaring", 1.0))?;
        }
    }
    Ok(())
}

fn alone(settings: &Settings, report: &mut Report) -> Result<()> {
    let wants = |job| settings.wants("alone", job);
    let jobs @ [both, all, any, busy] = ["alone-both", "alone-all-7", "alone-any-7", "alone-busy"];
    for (density, target_of_pair) in [(0.15, 1.5), (0.01, 2.0), (0.001, 2.0)] {
        if !jobs.into_iter().any(wants) {
            break;
        }
        let (activity, directory) = (Activity::uniform(USERS_ALONE, density), settings.scratch()?);
        let mut days = Days::new(settings, &activity, density, directory.path())?;
        days.is_alone = true;
        if wants(both) {
            let row = days.ask(both, 2, Expr::all, intersect_pair)?;
            report.add(row.target("CRoaring", target_of_pair))?;
        }
        if wants(all) {
            let row = days.ask(all, 7, Expr::all, intersect)?;
            report.add(row.target("CRoaring", 2.0))?;
        }
        if wants(any) {
            report.add(days.ask(any, 7, Expr::any, unite)?.target("CRoaring", 2.0))?;
        }
        if wants(busy) {
            report.add(on_busy_cores(|| days.ask(busy, 7, Expr::any, unite))?)?;
        }
    }
    Ok(())
}

/// Runs `job` beside a spinning thread for each core.
fn on_busy_cores<T>(job: impl FnOnce() -> Result<T>) -> Result<T> {
    let (cores, is_done) = (thread::available_parallelism()?, AtomicBool::new(false));
    thread::scope(|scope| {
        for _ in 0..cores.get() {
            scope.spawn(|| while !black_box(&is_done).load(Relaxed) {});
        }
        let outcome = job();
        is_done.store(true, Relaxed);
        outcome
    })
}

/// The days of each round. Neighbouring rounds share as few as they can.
fn rounds(inputs: usize) -> impl Iterator<Item = Vec<usize>> {
    (0..DAYS).map(move |round| {
        (0..inputs)
            .map(|day| (round * inputs + day) % DAYS)
            .collect()
    })
}

fn unite(days: &[&Bitmap]) -> u64 {
    Bitmap::fast_or(days).cardinality()
}

fn intersect_pair(days: &[&Bitmap]) -> u64 {
    days[0].and_cardinality(days[1])
}

fn intersect(days: &[&Bitmap]) -> u64 {
    let (mut shared, last) = (days[0].and(days[1]), days.len() - 1);
    days[2..last].iter().for_each(|day| shared.and_inplace(day));
    shared.and_cardinality(days[last])
}

/// A cache line of a bitset.
#[repr(align(64))]
struct Line([u64; 8]);

/// The count of the union or the intersection of bitsets, in one pass.
#[inline(always)]
fn count_lines<S: Simd, const N: usize>(simd: S, inputs: [&[Line]; N], is_union: bool) -> u64 {
    const LINES_AHEAD: usize = 16;
    let mut sums = u64x8::splat(simd, 0);
    for (index, first) in inputs[0].iter().enumerate() {
        let mut combined = u64x8::load_array_ref(simd, &first.0);
        for input in inputs {
            bitshelf::words::prefetch(input.as_ptr().wrapping_add(index + LINES_AHEAD));
            let line = u64x8::load_array_ref(simd, &input[index].0);
            combined = if is_union {
                combined | line
            } else {
                combined & line
            };
        }
        sums += combined.count_ones();
    }
    sums.reduce_sum()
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
            name: format!(
                "{:.1}% of {} M",
                density * 100.0,
                activity.users / 1_000_000
            ),
            keys,
            sets,
            dbs: [Db::open(path)?, Options::new().threads(1).open(path)?],
            is_alone: false,
        })
    }

    /// The mean time of a round, or the median of rounds that come alone, and the sum of the answers.
    fn time<T>(&self, rounds: &[T], mut ask: impl FnMut(&T) -> Result<u64>) -> Result<Timed> {
        let mut all = || rounds.iter().map(&mut ask).sum();
        all()?;
        if self.is_alone {
            let after_pause = |round| {
                thread::sleep(PAUSE);
                once(|| ask(round))
            };
            let (times, answers): (Vec<_>, Vec<_>) =
                rounds.iter().map(after_pause).collect::<Result<_>>()?;
            return Ok(Timed {
                seconds: quantile(times, 0.5),
                answer: answers.iter().sum(),
            });
        }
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
    fn bare<const INPUTS: usize>(&self, activity: &Activity, is_union: bool) -> Result<f64> {
        let lines = |day| {
            let words = Vec::from_iter(activity.chunks().flat_map(|at| activity.words(day, at)));
            Vec::from_iter(words.as_chunks().0.iter().copied().map(Line))
        };
        let bitsets = Vec::from_iter((0..DAYS).map(lines));
        let (len, threads) = (bitsets[0].len(), thread::available_parallelism()?.get());
        let count_share = |days: &[usize], share: usize| {
            let own = len * share / threads..len * (share + 1) / threads;
            let inputs: [_; INPUTS] = std::array::from_fn(|at| &bitsets[days[at]][own.clone()]);
            fearless_simd::dispatch!(Level::new(), simd => count_lines(simd, inputs, is_union))
        };
        let all_rounds = |share| rounds(INPUTS).map(|days| count_share(&days, share)).sum();
        let timed = self.time(&[()], |()| {
            Ok(thread::scope(|scope| {
                let others = (1..threads).map(|share| {
                    scope.spawn(move || {
                        // Waking from the shortest of sleeps takes a thread off its parent's core.
                        thread::sleep(Duration::from_nanos(1));
                        all_rounds(share)
                    })
                });
                thread::yield_now();
                let (others, own): (_, u64) = (Vec::from_iter(others), all_rounds(0));
                own + others.into_iter().flat_map(|it| it.join()).sum::<u64>()
            }))
        })?;
        let combine: fn(Vec<Key>) -> Expr = if is_union { Expr::any } else { Expr::all };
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

    /// Both sides say whether each bit was new.
    fn set_singly(&mut self) -> Result<Row> {
        let ours = |tx: &mut Transaction, keys: &[Key], bits: &[Bit]| {
            let set = |(day, offset): &Bit| Ok(u64::from(tx.set(&keys[*day], (*offset).into())?));
            bits.iter().map(set).sum()
        };
        self.write("sets", 5, ours, |set, offset| {
            black_box(set.add_checked(offset));
        })
    }

    /// Neither side says so.
    fn append(&mut self) -> Result<Row> {
        let ours = |tx: &mut Transaction, keys: &[Key], bits: &[Bit]| {
            let mut appender = tx.appender();
            for (day, offset) in bits {
                appender.set(&keys[*day], (*offset).into())?;
            }
            Ok(appender.finish()?)
        };
        self.write("appends", 6, ours, Bitmap::add)
    }

    /// A million random bits, one call each, to the days in turn, in one transaction. Its commit
    /// is left out, since it writes all twelve days and CRoaring writes nothing.
    fn write(
        &mut self,
        job: &str,
        seed: u64,
        ours: impl Fn(&mut Transaction, &[Key], &[Bit]) -> Result<u64>,
        theirs: impl Fn(&mut Bitmap, u32),
    ) -> Result<Row> {
        let mut rng = fastrand::Rng::with_seed(seed);
        let bits = Vec::from_iter((0..1_000_000).map(|at| (at % DAYS, rng.u32(..USERS as u32))));
        let total = |sets: &[Bitmap]| sets.iter().map(Bitmap::cardinality).sum::<u64>();
        // CRoaring has its days in memory, so bitshelf reads them first, with no checkpoint under way.
        self.dbs[0].checkpoint()?;
        self.dbs[0].count(Expr::any(&self.keys))?;
        let (before, mut tx) = (total(&self.sets), self.dbs[0].begin()?);
        let (ours, new) = once(|| ours(&mut tx, &self.keys, &bits))?;
        tx.commit()?;
        self.dbs[0].checkpoint()?;
        let (theirs, ()) = once(|| {
            for (day, offset) in &bits {
                theirs(&mut self.sets[*day], *offset);
            }
            Ok(())
        })?;
        check("bitshelf", job, new, total(&self.sets) - before)?;
        let [ours, theirs] = [ours, theirs].map(|seconds| seconds / bits.len() as f64);
        Ok(Row::new(&self.name, job, Unit::Rate, ours).beside("CRoaring", theirs))
    }
}
