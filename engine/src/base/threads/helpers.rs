//! Threads that help with a job, and then wait for the next.
//!
//! Queries come in bursts, as a report's do, so a helper first stays awake for a moment. Then it
//! sleeps, for a query that comes alone: the system wakes a sleeping thread on an idle core, but may
//! start a new one on its parent's and leave it there. After a minute without work it ends.

use std::any::Any;
use std::cell::RefCell;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use bitshelf_wal::Process;
use bitshelf_wal::crowding::give_way;
use bitshelf_wal::host::without_signals;
use parking_lot::Mutex;

/// About twice what it takes to start a thread or to wake one.
const LINGER: Duration = Duration::from_micros(200);
/// A pause this long between two looks shows that another thread has had the core.
const DISPLACED: Duration = Duration::from_micros(30);
const RETIREMENT: Duration = Duration::from_secs(60);

/// Helpers that may still be waiting for work, the latest last. No caller blocks on this lock or an
/// inbox's, since a forked child can inherit them taken.
static WAITING: Mutex<Vec<Arc<Helper>>> = Mutex::new(Vec::new());

struct Helper {
    inbox: Mutex<Inbox>,
    thread: Thread,
    /// A forked child inherits the list, and none of the threads.
    process: Process,
}

#[derive(Default)]
struct Inbox {
    offer: Option<Arc<Offer>>,
    is_closed: bool,
}

type Work<'a> = Box<dyn FnOnce() + Send + 'a>;

/// A helper holds the lock for as long as it works.
type Offer = Mutex<Progress>;

#[derive(Default)]
struct Progress {
    work: Option<Work<'static>>,
    panic: Option<Box<dyn Any + Send>>,
}

/// The offers of one job. Dropping it waits for the work that has begun, and withdraws the rest.
pub struct Helpers<'a> {
    offers: RefCell<Vec<Arc<Offer>>>,
    /// Makes `'a` invariant, so that it cannot shrink to let in work that borrows something shorter.
    borrows: PhantomData<&'a mut &'a ()>,
}

/// Runs `job`. No helper is at work for it once this returns or unwinds.
pub fn with_helpers<'a>(job: impl FnOnce(&Helpers<'a>)) {
    job(&Helpers {
        offers: RefCell::default(),
        borrows: PhantomData,
    });
}

impl<'a> Helpers<'a> {
    /// Offers `work` to another thread. The job must not depend on any taking it up.
    #[allow(unsafe_code)]
    pub fn offer(&self, work: impl FnOnce() + Send + 'a) {
        // SAFETY: Only the lifetime changes. `with_helpers` drops `self` within `'a`, and that takes
        // the offer's lock and empties it. A helper runs and drops the work under the same lock.
        let work = unsafe { std::mem::transmute::<Work<'a>, Work<'static>>(Box::new(work)) };
        let offer = Arc::new(Mutex::new(Progress {
            work: Some(work),
            panic: None,
        }));
        self.offers.borrow_mut().push(offer.clone());
        while let Some(helper) = wait_for(|| WAITING.try_lock()).and_then(|mut all| all.pop()) {
            if helper.process.is_current()
                && let Some(mut inbox) = wait_for(|| helper.inbox.try_lock())
                && !inbox.is_closed
            {
                inbox.offer = Some(offer);
                drop(inbox);
                return helper.thread.unpark();
            }
        }
        without_signals(|| {
            thread::Builder::new()
                .name("bitshelf-helper".into())
                .spawn(|| help(offer))
        })
        .ok();
    }
}

impl Drop for Helpers<'_> {
    fn drop(&mut self) {
        // Nothing that could panic is dropped until every helper is done.
        let mut ended = Vec::new();
        for offer in self.offers.get_mut() {
            let mut progress = wait_for(|| offer.try_lock()).unwrap_or_else(|| offer.lock());
            ended.push(std::mem::take(&mut *progress));
        }
        let panic = ended.into_iter().find_map(|progress| progress.panic);
        if let Some(panic) = panic.filter(|_| !thread::panicking()) {
            resume_unwind(panic);
        }
    }
}

fn help(first: Arc<Offer>) {
    let helper = Arc::new(Helper {
        inbox: Mutex::default(),
        thread: thread::current(),
        process: Process::current(),
    });
    // Waking from the shortest of sleeps takes the thread off its parent's core.
    thread::sleep(Duration::from_nanos(1));
    let mut next = Some(first);
    while let Some(offer) = next {
        let mut progress = offer.lock();
        if let Some(work) = progress.work.take() {
            progress.panic = catch_unwind(AssertUnwindSafe(work)).err();
        }
        // It is listed before the job can end, so that the caller's next job finds it.
        match wait_for(|| WAITING.try_lock()) {
            Some(mut all) => all.push(helper.clone()),
            None => return,
        }
        drop(progress);
        next = helper.wait_awake().or_else(|| helper.wait_asleep());
    }
    if let Some(mut all) = WAITING.try_lock() {
        all.retain(|other| !Arc::ptr_eq(other, &helper));
    }
}

impl Helper {
    /// It gives up early if it shares its core, which may be the caller's.
    fn wait_awake(&self) -> Option<Arc<Offer>> {
        let mut last_look = Instant::now();
        wait_for(|| {
            let pause = std::mem::replace(&mut last_look, Instant::now()).elapsed();
            let offer = self.inbox.lock().offer.take();
            (offer.is_some() || pause > DISPLACED).then_some(offer)
        })?
    }

    fn wait_asleep(&self) -> Option<Arc<Offer>> {
        let start = Instant::now();
        loop {
            let (mut inbox, left) = (self.inbox.lock(), RETIREMENT.checked_sub(start.elapsed()));
            inbox.is_closed = left.is_none() && inbox.offer.is_none();
            if let Some(offer) = inbox.offer.take() {
                return Some(offer);
            }
            drop(inbox);
            thread::park_timeout(left?);
        }
    }
}

/// Tries for up to [`LINGER`], and lets any other thread have the core meanwhile. It tries only once
/// while the cores are crowded.
fn wait_for<T>(mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        match attempt() {
            None if start.elapsed() < LINGER && give_way() => {}
            outcome => return outcome,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

    use super::*;

    /// Runs `work` on a helper, and then `own` once that has begun.
    fn beside(work: impl Fn() + Sync, own: impl FnOnce()) {
        let has_begun = AtomicBool::new(false);
        with_helpers(|helpers| {
            while !has_begun.load(SeqCst) {
                helpers.offer(|| {
                    if !has_begun.swap(true, SeqCst) {
                        work();
                    }
                });
                thread::sleep(Duration::from_millis(1));
            }
            own();
        });
    }

    #[test]
    fn a_job_that_panics_still_waits_for_its_helper() {
        let is_done = AtomicBool::new(false);
        let work = || {
            thread::sleep(Duration::from_millis(50));
            is_done.store(true, SeqCst);
        };
        assert!(catch_unwind(|| beside(work, || panic!("the job's"))).is_err());
        assert!(is_done.into_inner());
    }

    #[test]
    fn a_helper_s_panic_reaches_the_caller() {
        let panic = catch_unwind(|| beside(|| panic!("the helper's"), || {})).unwrap_err();
        assert_eq!(panic.downcast_ref(), Some(&"the helper's"));
    }

    #[test]
    fn a_helper_that_has_gone_to_sleep_takes_a_later_job() {
        let helpers = Mutex::new(Vec::new());
        let is_known = || {
            thread::sleep(20 * LINGER);
            beside(|| helpers.lock().push(thread::current().id()), || {});
            let helpers = helpers.lock();
            let (last, earlier) = helpers.split_last().unwrap();
            earlier.contains(last)
        };
        // Other tests may take the same helpers in between.
        assert!(std::iter::repeat_with(is_known).take(100).any(|it| it));
    }

    #[test]
    fn no_work_outlives_its_job() {
        for _ in 0..2000 {
            let witness = Arc::new(());
            let held = witness.clone();
            with_helpers(|helpers| helpers.offer(|| drop(held)));
            assert_eq!(Arc::strong_count(&witness), 1);
        }
    }
}
