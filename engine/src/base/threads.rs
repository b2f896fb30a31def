//! Shares tasks out among threads, when the work pays for starting them.
//!
//! Each job starts its own. With a shared pool, a short query would queue behind a long one.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use parking_lot::Mutex;

use crate::Result;

/// The least work that is worth another thread.
const NANOS_PER_THREAD: u64 = 100_000;

/// How many threads, of `allowed`, a job of about `nanos` should use. 0 allows one for each core.
pub fn useful(allowed: usize, nanos: u64) -> usize {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));
    match (nanos / NANOS_PER_THREAD) as usize {
        0 | 1 => 1,
        useful => useful.min(if allowed == 0 { *CORES } else { allowed }),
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

/// Runs `work` on each task, and returns the accumulator of each thread.
pub fn share_out<T: Sync, A: Send>(
    tasks: &[T],
    threads: usize,
    init: impl Fn() -> A + Sync,
    work: impl Fn(&mut A, &T) -> Result<()> + Sync,
) -> Result<Vec<A>> {
    let threads = threads.min(tasks.len());
    if threads <= 1 {
        let mut accumulator = init();
        tasks
            .iter()
            .try_for_each(|task| work(&mut accumulator, task))?;
        return Ok(vec![accumulator]);
    }
    let claimed: Vec<_> = tasks.iter().map(|_| AtomicBool::new(false)).collect();
    // Each thread starts in a region of its own, so that two seldom load the same chunk.
    let worker = |thread: usize| {
        let mut accumulator = init();
        let start = thread * tasks.len() / threads;
        for task in (start..tasks.len()).chain(0..start) {
            if !claimed[task].swap(true, Relaxed) {
                work(&mut accumulator, &tasks[task])?;
                // With every core busy, a get or a set would wait for a whole time slice.
                thread::yield_now();
            }
        }
        Ok(accumulator)
    };
    // Joining would also wait for the threads to be torn down.
    let outcomes = Mutex::new(Vec::new());
    let run = |thread: usize| {
        let outcome = worker(thread);
        outcomes.lock().push(outcome);
    };
    thread::scope(|scope| {
        for thread in 1..threads {
            // If a thread cannot be started, the others take its tasks.
            thread::Builder::new()
                .spawn_scoped(scope, move || run(thread))
                .ok();
        }
        run(0);
    });
    outcomes.into_inner().into_iter().collect()
}
