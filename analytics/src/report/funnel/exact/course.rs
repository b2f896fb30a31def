//! Moves the users of one roster through a funnel in true order.

use std::hint::select_unpredictable;
use std::sync::Arc;

use bitshelf::Result;

use super::ties::steps_served;
use crate::report::funnel::Entry;
use crate::report::funnel::window::Closing;
use crate::report::timeline::{Direction, LEADING, Roster, Timeline, Unpacked};

/// In place of a time, says that a step has not been taken.
pub const NEVER: i64 = i64::MAX;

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

/// The time of a user's last step, and the earliest row since that can be their next.
#[derive(Clone, Copy)]
struct Leg {
    from: i64,
    taken: i64,
}

impl Leg {
    fn offer(legs: &mut [Leg], rows: &Unpacked) {
        for (place, time) in rows.places.iter().zip(&rows.times) {
            let leg = &mut legs[*place as usize];
            let fitting = select_unpredictable(leg.from <= *time, *time, NEVER);
            leg.taken = leg.taken.min(fitting);
        }
    }
}

impl Course {
    pub fn run(&self, roster: &Roster) -> Result<Progress> {
        match self.entry == Entry::First && self.timeline.has_single_marks() {
            true => self.step_by_step(roster),
            false => self.in_order_of_time(roster),
        }
    }

    /// With one attempt for each user, and no row that could serve two steps, each step is the
    /// earliest of its rows between two times. So rows need no sorting, which is most of the work.
    fn step_by_step(&self, roster: &Roster) -> Result<Progress> {
        let mut batch = Unpacked::default();
        let (entries, entry_days) = self.first_entries(roster, &mut batch)?;
        let deadline = |(entry, day): (&i64, &u32)| self.closings[*day as usize].deadline(*entry);
        let deadlines = Vec::from_iter(entries.iter().zip(&entry_days).map(deadline));
        let mut legs = Vec::from_iter(entries.iter().map(|&from| Leg { from, taken: from }));
        let (mut took, mut in_time) = (Vec::new(), vec![0; roster.users.len()]);
        let mut left = roster.users.to_vec();
        for step in 0..self.steps {
            for (_, track) in self.timeline.tracks_with(1 << step & !LEADING) {
                track.read(roster, &left, &mut batch, |rows, _| {
                    Leg::offer(&mut legs, rows)
                })?;
            }
            // The next step reads no chunk that holds none of those who have come this far.
            let (mut micros, mut going_on) = (vec![NEVER; in_time.len()], 0);
            left.resize(in_time.len(), 0);
            for (place, user) in roster.users.iter().enumerate() {
                let (taken, deadline) = (legs[place].taken, deadlines[place]);
                let is_taken = (taken != NEVER) & (taken <= deadline);
                micros[place] =
                    select_unpredictable(is_taken, taken.wrapping_sub(entries[place]), NEVER);
                in_time[place] += u8::from(is_taken & (deadline >= self.unknown_from));
                let from = select_unpredictable(is_taken, taken, NEVER);
                (legs[place], left[going_on]) = (Leg { from, taken: NEVER }, *user);
                going_on += usize::from(is_taken);
            }
            left.truncate(going_on);
            took.push(micros);
        }
        Ok(Progress {
            took,
            in_time,
            entry_days,
        })
    }

    /// By place, the time of the first row of the first step, and the index of its day.
    fn first_entries(&self, roster: &Roster, batch: &mut Unpacked) -> Result<(Vec<i64>, Vec<u32>)> {
        let (mut entries, mut days) = (vec![NEVER; roster.places()], vec![0; roster.places()]);
        for (day, track) in self.timeline.tracks_with(LEADING) {
            let (entries, days) = (&mut entries[..], &mut days[..]);
            track.read(roster, roster.users, batch, |rows, _| {
                for (place, time) in rows.places.iter().zip(&rows.times) {
                    let (entry, entry_day) =
                        (&mut entries[*place as usize], &mut days[*place as usize]);
                    *entry_day = select_unpredictable(*time < *entry, day as u32, *entry_day);
                    *entry = (*entry).min(*time);
                }
            })?;
        }
        Ok((entries, days))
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
                    let (time, mut marks) = (
                        rows[0].time,
                        rows.iter().fold(0, |all, row| all | row.marks),
                    );
                    // Later steps come first, so that no attempt meets these rows twice.
                    while let Some(step) = marks.checked_ilog2().map(|step| step as usize) {
                        marks ^= 1 << step;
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
