//! Moves the users of one block through a funnel.
//!
//! Each step takes the earliest day that fits, so one walk over the days moves every user along.

use bitshelf::Block;

use super::plan::{DayPlan, Plan};
use super::{Entry, StepOrder};
use crate::report::part::{positions, unite};

/// Sets of the users of a block, one for each number of steps taken.
#[derive(Default)]
pub(super) struct Rows {
    words: Vec<u64>,
    width: usize,
}

impl Rows {
    fn reset(&mut self, steps: usize, width: usize) {
        self.words.clear();
        self.words.resize((steps + 1) * width, 0);
        self.width = width;
    }

    pub fn row(&self, steps: usize) -> &[u64] {
        &self.words[steps * self.width..][..self.width]
    }

    fn row_mut(&mut self, steps: usize) -> &mut [u64] {
        &mut self.words[steps * self.width..][..self.width]
    }
}

/// How far the users of a block got.
#[derive(Default)]
pub(super) struct Outcome {
    /// Those who took that many steps.
    pub reached: Rows,
    /// Those who did so in an attempt whose window is still open.
    pub in_time: Rows,
    attempt: Attempt,
    /// Those whose entry lies behind, or who need no further attempt.
    passed: Vec<u64>,
}

#[derive(Default)]
struct Attempt {
    /// Row 0 holds those who take part.
    reached: Rows,
    /// Those who took each step on the present day.
    today: Rows,
    /// Those whose window has closed.
    out: Vec<u64>,
    /// Those who cannot take the present step today.
    busy: Vec<u64>,
}

/// What a walk needs to know.
#[derive(Clone, Copy)]
pub(super) struct Walk<'a> {
    pub plan: &'a Plan,
    pub block: &'a Block<'a>,
    pub order: StepOrder,
    pub entry: Entry,
}

impl Walk<'_> {
    /// Finds how far each of the `counted` users got.
    pub fn run(self, counted: &[u64], outcome: &mut Outcome) {
        let (steps, width) = (self.plan.steps, self.block.words());
        let Outcome {
            reached,
            in_time,
            attempt,
            passed,
        } = outcome;
        reached.reset(steps, width);
        in_time.reset(steps, width);
        if self.entry == Entry::First {
            self.all_at_once(counted, attempt, passed);
            reached.words.copy_from_slice(&attempt.reached.words);
            for (index, word) in in_time.words.iter_mut().enumerate() {
                *word = reached.words[index] & !passed[index % width];
            }
            return;
        }
        for (entered, days) in self.windows() {
            if attempt.start(self, [entered, counted], reached.row(steps)) {
                days.iter().for_each(|day| attempt.advance(self, day));
                unite(&mut reached.words, &attempt.reached.words);
                if self.is_open(&days[0]) {
                    unite(&mut in_time.words, &attempt.reached.words);
                }
            }
        }
    }

    /// Calls `visit` for each user who took every step, with the fewest days that they needed.
    pub fn durations(self, counted: &[u64], outcome: &mut Outcome, mut visit: impl FnMut(usize)) {
        let Outcome {
            attempt, passed, ..
        } = outcome;
        let mut fewest = vec![i32::MAX; self.block.words() * 64];
        passed.clear();
        passed.resize(self.block.words(), 0);
        for (entered, days) in self.windows() {
            if attempt.start(self, [entered, counted], passed) {
                for day in days {
                    attempt.advance(self, day);
                    for user in positions(attempt.today.row(self.plan.steps)) {
                        fewest[user] = fewest[user].min(day.day.0 - days[0].day.0);
                    }
                }
            }
            if self.entry == Entry::First {
                unite(passed, entered);
            }
        }
        let converted = fewest.into_iter().filter(|days| *days != i32::MAX);
        converted.for_each(|days| visit(days as usize));
    }

    /// Everyone has one attempt, so all can be walked together. Leaves in `closed` those whose
    /// window has ended.
    fn all_at_once(self, counted: &[u64], attempt: &mut Attempt, closed: &mut Vec<u64>) {
        closed.clear();
        closed.resize(self.block.words(), 0);
        attempt.start(self, [counted, counted], closed);
        let mut windows = self.windows().peekable();
        for day in &self.plan.days {
            let has_closed = |(_, days): &(_, &[DayPlan])| days[0].day + self.plan.window < day.day;
            while let Some((entered, _)) = windows.next_if(has_closed) {
                unite(&mut attempt.out, entered);
            }
            attempt.advance(self, day);
        }
        for (entered, _) in self.windows().filter(|(_, days)| !self.is_open(&days[0])) {
            unite(closed, entered);
        }
    }

    /// For each day on which users of this block can enter, those users and the days of their window.
    fn windows(&self) -> impl Iterator<Item = (&[u64], &[DayPlan])> {
        let all = &self.plan.days;
        all.iter().enumerate().filter_map(move |(index, first)| {
            let input = first
                .entrants()
                .filter(|&input| !self.block.is_empty(input))?;
            let end = all.partition_point(|day| day.day <= first.day + self.plan.window);
            Some((self.block.input(input), &all[index..end]))
        })
    }

    fn is_open(&self, entry: &DayPlan) -> bool {
        entry.day + self.plan.window > self.plan.settled
    }
}

impl Attempt {
    /// Begins anew with those in both of `users` but not in `except`, and says whether there are any.
    fn start(&mut self, walk: Walk, users: [&[u64]; 2], except: &[u64]) -> bool {
        let width = walk.block.words();
        self.reached.reset(walk.plan.steps, width);
        self.today.reset(walk.plan.steps, width);
        self.out.clear();
        self.out.resize(width, 0);
        let mut any = 0;
        for (i, word) in self.reached.row_mut(0).iter_mut().enumerate() {
            *word = users[0][i] & users[1][i] & !except[i];
            any |= *word;
        }
        any != 0
    }

    fn advance(&mut self, walk: Walk, day: &DayPlan) {
        let (block, width) = (walk.block, walk.block.words());
        self.today.words.fill(0);
        for plan in day.steps.iter().filter(|plan| !block.is_empty(plan.input)) {
            self.busy.clone_from(&self.out);
            if walk.order == StepOrder::LaterDay {
                unite(&mut self.busy, self.today.row(plan.step));
            } else {
                for &(earlier, enough) in &plan.clashes {
                    let took = self.today.row(earlier + 1);
                    let Some(enough) = enough else {
                        unite(&mut self.busy, took);
                        continue;
                    };
                    for ((busy, took), enough) in
                        self.busy.iter_mut().zip(took).zip(block.input(enough))
                    {
                        *busy |= took & !enough;
                    }
                }
            }
            let (ready, done) = self.reached.words[plan.step * width..].split_at_mut(width);
            let (done, moved) = (
                &mut done[..width],
                &mut self.today.row_mut(plan.step + 1)[..width],
            );
            let (active, busy) = (&block.input(plan.input)[..width], &self.busy[..width]);
            for i in 0..width {
                moved[i] = active[i] & ready[i] & !(done[i] | busy[i]);
                done[i] |= moved[i];
            }
        }
    }
}
