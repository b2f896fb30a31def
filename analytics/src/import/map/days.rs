//! Finds the day bitmap of each row, and sums up what each one gets.

use foldhash::HashMap;

use super::sieve::Sieve;
use super::times::NO_CLOCK;
use super::{Columns, NO_TARGET, Rules, Target, Targets};
use crate::calendar::Day;
use crate::import::fault::Failure;
use crate::import::ids::mix;

const RECENT: usize = 1024;
const MOST_REMEMBERED: usize = 1 << 16;

/// The rows of one event on one day.
#[derive(Clone, Copy)]
pub struct Cover {
    pub rows: u64,
    /// Those of them that are left out, since their users have been forgotten.
    pub forgotten: u64,
    /// The earliest and the latest second of the day. A row without a clock spans the whole day.
    pub first: u32,
    pub last: u32,
    /// The sum of a hash of each row's user and second, which no order of the rows changes.
    pub digest: u64,
}

impl Default for Cover {
    fn default() -> Cover {
        Cover {
            rows: 0,
            forgotten: 0,
            first: u32::MAX,
            last: 0,
            digest: 0,
        }
    }
}

impl Cover {
    #[inline(always)]
    pub fn add(&mut self, other: Cover) {
        self.rows += other.rows;
        self.forgotten += other.forgotten;
        self.first = self.first.min(other.first);
        self.last = self.last.max(other.last);
        self.digest = self.digest.wrapping_add(other.digest);
    }
}

#[derive(Clone, Copy)]
struct Recent {
    event: u32,
    days: [Day; 2],
    target: u32,
    cover: Cover,
}

pub struct Days {
    /// Each event and day has one place here. A look-up in a hash map would double a row's time.
    recent: Box<[Recent; RECENT]>,
    /// Keeps the worker away from the shared table.
    numbers: HashMap<Target, u32>,
}

impl Days {
    pub fn new() -> Days {
        let unused = Recent {
            event: NO_TARGET,
            days: [Day(0); 2],
            target: NO_TARGET,
            cover: Cover::default(),
        };
        Days {
            recent: Box::new([unused; RECENT]),
            numbers: HashMap::default(),
        }
    }

    pub fn number(&mut self, target: Target, targets: &Targets) -> Result<u32, Failure> {
        if let Some(&number) = self.numbers.get(&target) {
            return Ok(number);
        }
        if self.numbers.len() >= MOST_REMEMBERED {
            self.numbers.clear();
        }
        let number = targets.number(target.clone())?;
        self.numbers.insert(target, number);
        Ok(number)
    }

    /// Each row's target. What the targets got is added to `covers`.
    pub(super) fn read(
        &mut self,
        (ids, events, moments): Columns,
        sieve: &Sieve,
        rules: &Rules,
        covers: &mut Vec<(u32, Cover)>,
    ) -> Result<Vec<u32>, Failure> {
        let mut flush = |recent: &mut Recent| {
            let cover = std::mem::take(&mut recent.cover);
            covers.extend((cover.rows > 0).then_some((recent.target, cover)));
        };
        let mut targets = vec![NO_TARGET; events.len()];
        let rows = events.iter().zip(moments).zip(&ids.codes).zip(&mut targets);
        for (row, (((&event, moment), &code), target)) in rows.enumerate() {
            if event == NO_TARGET || !sieve.holds(row) {
                continue;
            }
            // The days of one event take neighbouring places, and events lie far apart.
            let place = event
                .wrapping_mul(397)
                .wrapping_add(moment.days[0].0 as u32) as usize
                % RECENT;
            let Recent {
                event: held,
                days: [a, b],
                ..
            } = self.recent[place];
            if (held != event) | (a != moment.days[0]) | (b != moment.days[1]) {
                let target = self.number(Target::Day(event, moment.days), &rules.targets)?;
                let recent = &mut self.recent[place];
                flush(recent);
                (recent.event, recent.days, recent.target) = (event, moment.days, target);
            }
            let recent = &mut self.recent[place];
            recent.cover.add(Cover {
                rows: 1,
                forgotten: 0,
                first: if moment.second == NO_CLOCK {
                    0
                } else {
                    moment.second
                },
                last: moment.second.min(NO_CLOCK - 1),
                digest: mix(ids.word(code) ^ rules.seed, moment.second.into()),
            });
            *target = recent.target;
        }
        self.recent.iter_mut().for_each(flush);
        Ok(targets)
    }
}
