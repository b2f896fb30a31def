//! Moves the users of one roster through a funnel in true order.

use std::sync::Arc;

use bitshelf::Result;

use super::ties::steps_served;
use crate::report::funnel::Entry;
use crate::report::funnel::window::Closing;
use crate::report::timeline::{Direction, Roster, Timeline, Unpacked};

/// In place of a time, says that a step has not been taken.
pub const NEVER: i64 = i64::MAX;
/// A roster's users times the funnel's steps, which bounds the memory of each thread.
const MOST_STATES: usize = 1 << 19;

/// A funnel that is ready to run. A row's marks are a bit for each step that it can serve.
pub struct Course {
    pub timeline: Arc<Timeline>,
    pub steps: usize,
    pub entry: Entry,
    /// For each day of the timeline.
    pub closings: Vec<Closing>,
    /// The time from which rows may be yet to come.
    pub unknown_from: i64,
}

/// How far each user of a roster got, by their place.
pub struct Progress {
    /// For each step, the microseconds from entry to it, or [`NEVER`].
    pub took: Vec<Vec<i64>>,
    /// The most steps taken in an attempt whose window is still open.
    pub in_time: Vec<u8>,
    /// The day of entry, by its index in the timeline.
    pub entry_days: Vec<u32>,
}

impl Progress {
    /// `step` counts from 1.
    pub fn has_taken(&self, step: usize, place: usize) -> bool {
        self.took[step - 1][place] != NEVER
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Attempt {
    entry: i64,
    deadline: i64,
}

impl Attempt {
    const NONE: Attempt = Attempt {
        entry: i64::MIN,
        deadline: i64::MIN,
    };
}

impl Course {
    pub fn most_users(&self) -> usize {
        MOST_STATES / self.steps
    }

    pub fn run(&self, roster: &Roster) -> Result<Progress> {
        match self.entry == Entry::First && self.timeline.has_single_marks() {
            true => self.step_by_step(roster),
            false => self.in_order_of_time(roster),
        }
    }

    /// With one attempt for each user, and no row that could serve two steps, each step is the
    /// earliest of its rows between two times. So rows need no sorting, which is most of the work.
    fn step_by_step(&self, roster: &Roster) -> Result<Progress> {
        let (users, mut batch) = (roster.users, Unpacked::default());
        let mut times = vec![vec![NEVER; roster.places()]; self.steps];
        let mut entry_days = vec![0; roster.places()];
        for (day, track) in self.timeline.tracks_with(1) {
            let entries = &mut times[0];
            track.read(roster, users, &mut batch, |rows, _| {
                for (place, time) in rows.places.iter().zip(&rows.times) {
                    let (entry, entry_day) = (
                        &mut entries[*place as usize],
                        &mut entry_days[*place as usize],
                    );
                    *entry_day =
                        std::hint::select_unpredictable(*time < *entry, day as u32, *entry_day);
                    *entry = (*entry).min(*time);
                }
            })?;
        }
        let deadline = |(entry, day): (&i64, &u32)| self.closings[*day as usize].deadline(*entry);
        let deadlines = Vec::from_iter(times[0].iter().zip(&entry_days).map(deadline));
        for step in 1..self.steps {
            let (earlier, later) = times.split_at_mut(step);
            let (before, taken) = (&earlier[step - 1], &mut later[0]);
            // Chunks that hold none of those who have come this far are not read.
            let left = users.iter().zip(before).filter(|(_, time)| **time != NEVER);
            let left = Vec::from_iter(left.map(|(user, _)| *user));
            for (_, track) in self.timeline.tracks_with(1 << step) {
                track.read(roster, &left, &mut batch, |rows, _| {
                    for (place, time) in rows.places.iter().zip(&rows.times) {
                        let place = *place as usize;
                        let fits = (before[place] <= *time) & (*time <= deadlines[place]);
                        taken[place] =
                            taken[place].min(std::hint::select_unpredictable(fits, *time, NEVER));
                    }
                })?;
            }
        }

        let (entries, mut in_time) = (times[0].clone(), vec![0; users.len()]);
        for times in &mut times {
            for (((time, entry), deadline), in_time) in times
                .iter_mut()
                .zip(&entries)
                .zip(&deadlines)
                .zip(&mut in_time)
            {
                let is_taken = *time != NEVER;
                *in_time += u8::from(is_taken & (*deadline >= self.unknown_from));
                *time = if is_taken { *time - entry } else { NEVER };
            }
        }
        Ok(Progress {
            took: times,
            in_time,
            entry_days,
        })
    }

    /// For each step, a user needs only the latest attempt that has taken it, since that one has
    /// the most time left and will be the quickest.
    fn in_order_of_time(&self, roster: &Roster) -> Result<Progress> {
        let (steps, users) = (self.steps, roster.users.len());
        let mut attempts = vec![Attempt::NONE; users * steps];
        let (mut took, mut entry_days) = (vec![vec![NEVER; users]; steps], vec![0; users]);
        self.timeline
            .walk(roster, Direction::Forwards, |day, place, moments| {
                let latest = &mut attempts[place * steps..][..steps];
                for rows in moments.chunk_by(|a, b| a.time == b.time) {
                    let (time, marks) = (
                        rows[0].time,
                        rows.iter().fold(0, |all, row| all | row.marks),
                    );
                    // Later steps come first, so that no attempt meets these rows twice.
                    for step in (0..steps).rev().filter(|step| marks >> step & 1 == 1) {
                        let attempt = match step.checked_sub(1) {
                            Some(before) if time <= latest[before].deadline => latest[before],
                            None if self.entry == Entry::Any || latest[0] == Attempt::NONE => {
                                entry_days[place] = day as u32;
                                let (entry, deadline) = (time, self.closings[day].deadline(time));
                                Attempt { entry, deadline }
                            }
                            _ => continue,
                        };
                        for step in step..step + steps_served(rows, step) {
                            latest[step] = latest[step].max(attempt);
                            took[step][place] = took[step][place].min(time - attempt.entry);
                        }
                    }
                }
                latest[0].deadline
            })?;
        let is_open = |attempt: &&Attempt| attempt.deadline >= self.unknown_from;
        let in_time =
            (attempts.chunks(steps)).map(|it| it.iter().take_while(is_open).count() as u8);
        Ok(Progress {
            in_time: in_time.collect(),
            took,
            entry_days,
        })
    }
}
