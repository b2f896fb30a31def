//! Shares tasks out among threads, when the work pays for starting them.
//!
//! A job always runs on its caller's thread, so a short one never queues behind a long one. It
//! starts helpers only while all jobs of the process together use fewer threads than it may, and
//! a helper stops when other jobs need its place.

mod helpers;

use std::sync::LazyLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::thread;
use std::time::Instant;

use bitshelf_wal::crowding::{give_way, is_crowded};
use parking_lot::Mutex;

use self::helpers::with_helpers;
use crate::Result;

/// The least work that is worth another thread.
const NANOS_PER_THREAD: u64 = 50_000;
/// On crowded cores a helper may lose a time slice in the middle of a task. A shorter job than this
/// cannot make up for that.
const NANOS_WORTH_A_SLICE: u64 = 10_000_000;

/// The callers and helpers that are at work on shared-out jobs.
static BUSY: AtomicUsize = AtomicUsize::new(0);

/// One thread's place in [`BUSY`].
struct Seat;

impl Seat {
    /// Takes a place if fewer than `limit` are taken.
    fn take(limit: usize) -> Option<Self> {
        let taken = BUSY.try_update(Relaxed, Relaxed, |busy| (busy < limit).then(|| busy + 1));
        taken.ok().map(|_| Self)
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        BUSY.fetch_sub(1, Relaxed);
    }
}

/// How many threads a setting allows. 0 allows one for each core.
#[inline]
pub fn allowed(setting: usize) -> usize {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));
    if setting == 0 { *CORES } else { setting }
}

/// How many of the threads that a setting allows a job of about `nanos` should use.
pub fn useful(setting: usize, nanos: u64) -> usize {
    match (nanos / NANOS_PER_THREAD) as usize {
        0 | 1 => 1,
        _ if nanos < NANOS_WORTH_A_SLICE && is_crowded() => 1,
        useful => useful.min(allowed(setting)),
    }
}

/// [`useful`] for a query. Waking a helper takes its caller longer than a short query would gain, so
/// such a query shares its work only when another has just come before it.
pub fn useful_for_query(setting: usize, nanos: u64) -> usize {
    const NANOS_WORTH_WAKING: u64 = 250_000;
    const BURST_MICROS: u64 = 2000;
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    static BURST_END: AtomicU64 = AtomicU64::new(0);
    let threads = useful(setting, nanos);
    if threads == 1 {
        return 1;
    }
    let now = START.elapsed().as_micros() as u64;
    let is_in_burst = now < BURST_END.swap(now + BURST_MICROS, Relaxed);
    if is_in_burst || nanos >= NANOS_WORTH_WAKING {
        threads
    } else {
        1
    }
}

/// The result of `work` on each task, in order.
pub fn map<T: Sync, R: Send>(
    tasks: &[T],
    threads: usize,
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    if threads <= 1 {
        return tasks.iter().map(work).collect();
    }
    let results = Vec::from_iter(tasks.iter().map(|_| Mutex::new(None)));
    run(tasks.len(), threads, &|_, task| {
        work(&tasks[task]).map(|result| *results[task].lock() = Some(result))
    })?;
    Ok(results.into_iter().filter_map(Mutex::into_inner).collect())
}

/// Runs `work` on each task, and returns the accumulators: at least one, and at most `threads`.
pub fn share_out<T: Sync, A: Send>(
    tasks: &[T],
    threads: usize,
    init: impl Fn() -> A + Sync,
    work: impl Fn(&mut A, &T) -> Result<()> + Sync,
) -> Result<Vec<A>> {
    let most = threads.min(tasks.len());
    if most <= 1 {
        let mut own = init();
        tasks.iter().try_for_each(|task| work(&mut own, task))?;
        return Ok(vec![own]);
    }
    let accumulators = Vec::from_iter((0..most).map(|_| Mutex::new(None)));
    run(tasks.len(), threads, &|worker, task| {
        // It lies on the thread's own stack while in use, where no other thread's writes disturb it.
        let mut own = accumulators[worker].lock().take().unwrap_or_else(&init);
        work(&mut own, &tasks[task]).map(|()| *accumulators[worker].lock() = Some(own))
    })?;
    let accumulators = accumulators.into_iter();
    Ok(accumulators.filter_map(Mutex::into_inner).collect())
}

/// Gives `work` the number of each task, and that of the worker that is to do it. The caller is
/// worker 0, and no two threads have one number at the same time.
fn run(
    tasks: usize,
    threads: usize,
    work: &(dyn Fn(usize, usize) -> Result<()> + Sync),
) -> Result<()> {
    let most = threads.min(tasks);
    if most <= 1 {
        return (0..tasks).try_for_each(|task| work(0, task));
    }
    let claimed = Vec::from_iter((0..tasks).map(|_| AtomicBool::new(false)));
    let (unclaimed, failure) = (AtomicUsize::new(tasks), Mutex::new(None));
    // Does tasks for as long as `goes_on` says, which it asks before each. Each worker starts in a
    // region of its own, so that two threads seldom load the same chunk.
    let take_tasks = |worker: usize, goes_on: &dyn Fn() -> bool| {
        let start = worker * tasks / most;
        for task in (start..tasks).chain(0..start) {
            if claimed[task].load(Relaxed) {
                continue;
            }
            if failure.lock().is_some() || !goes_on() {
                return;
            }
            if !claimed[task].swap(true, Relaxed) {
                unclaimed.fetch_sub(1, Relaxed);
                if let Err(error) = work(worker, task) {
                    failure.lock().get_or_insert(error);
                }
                // With every core busy, a get or a set would wait for a whole time slice.
                give_way();
            }
        }
    };

    let are_running = Vec::from_iter((0..most).map(|_| AtomicBool::new(false)));
    let help = &|worker: usize, _seat: Seat| {
        take_tasks(worker, &|| BUSY.load(Relaxed) <= threads);
        are_running[worker].store(false, Release);
    };
    with_helpers(|others| {
        let _seat = Seat::take(usize::MAX);
        take_tasks(0, &|| {
            for (worker, is_running) in are_running.iter().enumerate().skip(1) {
                if !is_running.load(Acquire)
                    && unclaimed.load(Relaxed) > 1
                    && let Some(seat) = Seat::take(threads)
                {
                    is_running.store(true, Relaxed);
                    others.offer(move || help(worker, seat));
                }
            }
            true
        });
    });
    failure.into_inner().map_or(Ok(()), Err)
}

#[test]
fn jobs_at_the_same_time_share_their_threads() {
    const THREADS: usize = 4;
    let (helping, most) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let job = || {
        let (caller, tasks) = (thread::current().id(), Vec::from_iter(0..200));
        let sums = share_out(&tasks, THREADS, u64::default, |sum, task| {
            let is_helper = usize::from(thread::current().id() != caller);
            most.fetch_max(helping.fetch_add(is_helper, Relaxed) + is_helper, Relaxed);
            thread::sleep(std::time::Duration::from_micros(100));
            helping.fetch_sub(is_helper, Relaxed);
            *sum += task;
            Ok(())
        });
        let sums = sums.unwrap();
        assert!(sums.len() <= THREADS);
        assert_eq!(sums.iter().sum::<u64>(), 199 * 100);
    };
    thread::scope(|scope| (0..8).for_each(|_| drop(scope.spawn(job))));
    assert!(most.into_inner() < THREADS);
}
