//! Shares tasks out among threads, when the work pays for starting them.
//!
//! A job always runs on its caller's thread, so a short one never queues behind a long one. It
//! starts helpers only while all jobs of the process together use fewer threads than it may, and
//! a helper stops when other jobs need its place.

mod helpers;

use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;

use parking_lot::Mutex;

use self::helpers::with_helpers;
use crate::Result;

/// The least work that is worth another thread.
const NANOS_PER_THREAD: u64 = 50_000;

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
        useful => useful.min(allowed(setting)),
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
    let numbered: Vec<_> = tasks.iter().enumerate().collect();
    let done = share_out(&numbered, threads, Vec::new, |done, (index, task)| {
        work(task).map(|result| done.push((*index, result)))
    })?;
    let mut done: Vec<_> = done.into_iter().flatten().collect();
    done.sort_unstable_by_key(|(index, _)| *index);
    Ok(done.into_iter().map(|(_, result)| result).collect())
}

/// Runs `work` on each task, and returns the accumulators: at least one, and at most `threads`.
pub fn share_out<T: Sync, A: Send>(
    tasks: &[T],
    threads: usize,
    init: impl Fn() -> A + Sync,
    work: impl Fn(&mut A, &T) -> Result<()> + Sync,
) -> Result<Vec<A>> {
    let mut own = init();
    if threads.min(tasks.len()) <= 1 {
        tasks.iter().try_for_each(|task| work(&mut own, task))?;
        return Ok(vec![own]);
    }
    let claimed: Vec<_> = tasks.iter().map(|_| AtomicBool::new(false)).collect();
    let (unclaimed, failure) = (AtomicUsize::new(tasks.len()), Mutex::new(None));
    // Does tasks from `start` on for as long as `goes_on` says, which it asks before each.
    let run = |accumulator: &mut A, start: usize, goes_on: &mut dyn FnMut() -> bool| {
        for task in (start..tasks.len()).chain(0..start) {
            if claimed[task].load(Relaxed) {
                continue;
            }
            if failure.lock().is_some() || !goes_on() {
                return;
            }
            if !claimed[task].swap(true, Relaxed) {
                unclaimed.fetch_sub(1, Relaxed);
                if let Err(error) = work(accumulator, &tasks[task]) {
                    failure.lock().get_or_insert(error);
                }
                // With every core busy, a get or a set would wait for a whole time slice.
                thread::yield_now();
            }
        }
    };

    // Each helper starts in a region of its own, so that two threads seldom load the same chunk.
    // It keeps its accumulator for the next time that it is started.
    let most = threads.min(tasks.len());
    let helpers: Vec<(AtomicBool, Mutex<Option<A>>)> =
        (1..most).map(|_| Default::default()).collect();
    let help = |index: usize, _seat: Seat| {
        let ((is_running, accumulator), start) =
            (&helpers[index], (index + 1) * tasks.len() / most);
        let mut has_room = || BUSY.load(Relaxed) <= threads;
        run(
            accumulator.lock().get_or_insert_with(&init),
            start,
            &mut has_room,
        );
        is_running.store(false, Relaxed);
    };
    let help = &help;
    with_helpers(|others| {
        let _seat = Seat::take(usize::MAX);
        run(&mut own, 0, &mut || {
            for (index, (is_running, _)) in helpers.iter().enumerate() {
                if !is_running.load(Relaxed)
                    && unclaimed.load(Relaxed) > 1
                    && let Some(seat) = Seat::take(threads)
                {
                    is_running.store(true, Relaxed);
                    others.offer(move || help(index, seat));
                }
            }
            true
        });
    });
    let helped = helpers.into_iter().filter_map(|(_, it)| it.into_inner());
    let accumulators = [own].into_iter().chain(helped).collect();
    failure.into_inner().map_or(Ok(accumulators), Err)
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
