//! Threads that help with a job, and then wait a moment for the next.
//!
//! Starting a thread and waiting for its end take about as long as a small query. Queries come in
//! bursts, as a report's do, so a helper that lingers saves most of them that. It never sleeps, and
//! ends when the burst does, so an idle application is left with no thread.

use std::any::Any;
use std::cell::RefCell;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use bitshelf_wal::host::without_signals;
use parking_lot::Mutex;

/// About twice what it takes to start a thread or to wake one.
const LINGER: Duration = Duration::from_micros(200);
/// A pause this long between two looks shows that another thread has had the core.
const DISPLACED: Duration = Duration::from_micros(30);

/// Helpers that may still be waiting for work. No caller blocks on this lock or an inbox's, since
/// a forked child can inherit them taken.
static LINGERING: Mutex<Vec<Arc<Mutex<Inbox>>>> = Mutex::new(Vec::new());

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
        while let Some(inbox) = LINGERING.try_lock().and_then(|mut all| all.pop()) {
            if let Some(mut inbox) = wait_for(|| inbox.try_lock()).filter(|it| !it.is_closed) {
                inbox.offer = Some(offer);
                return;
            }
        }
        without_signals(|| thread::Builder::new().spawn(|| help(offer))).ok();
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
    let inbox = Arc::new(Mutex::new(Inbox::default()));
    let (mut next, mut has_own_core) = (Some(first), true);
    while let Some(offer) = next {
        let mut progress = offer.lock();
        if let Some(work) = progress.work.take() {
            progress.panic = catch_unwind(AssertUnwindSafe(work)).err();
        }
        // It is listed before the job can end, so that the caller's next job finds it. One that
        // shares a core leaves: it may be the caller's, and a new thread would get an idle one.
        match LINGERING.try_lock().filter(|_| has_own_core) {
            Some(mut all) => all.push(inbox.clone()),
            None => return,
        }
        drop(progress);
        let mut last_look = Instant::now();
        next = wait_for(|| {
            has_own_core &= std::mem::replace(&mut last_look, Instant::now()).elapsed() < DISPLACED;
            inbox.lock().offer.take()
        });
        next = next.or_else(|| inbox.lock().take_or_close());
    }
}

impl Inbox {
    fn take_or_close(&mut self) -> Option<Arc<Offer>> {
        self.is_closed = self.offer.is_none();
        self.offer.take()
    }
}

/// Tries for up to [`LINGER`], and lets any other thread have the core meanwhile.
fn wait_for<T>(mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        match attempt() {
            None if start.elapsed() < LINGER => thread::yield_now(),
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
    fn no_work_outlives_its_job() {
        for _ in 0..2000 {
            let witness = Arc::new(());
            let held = witness.clone();
            with_helpers(|helpers| helpers.offer(|| drop(held)));
            assert_eq!(Arc::strong_count(&witness), 1);
        }
    }
}
