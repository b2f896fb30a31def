//! Puts each user's rows of a day in order of time, across events.

use bitshelf::Result;

use super::{LEADING, Roster, Timeline, Unpacked};
use crate::report::part::positions;

/// One row of a user.
#[derive(Clone, Copy, Default)]
pub struct Moment {
    /// Microseconds since 1970, negated in a walk backwards, so that they always ascend.
    pub time: i64,
    pub marks: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Forwards,
    Backwards,
}

/// The time between the end of what a user has under way, and their first leading row of the day.
#[derive(Clone, Copy)]
struct Lull {
    after: i64,
    before: i64,
}

impl Lull {
    const fn after(after: i64) -> Lull {
        let before = i64::MAX;
        Lull { after, before }
    }
}

/// The rows of some users on one day, while they are being sorted.
struct Sorter {
    direction: Direction,
    /// By place, the user's rows that do not matter.
    lulls: Vec<Lull>,
    /// By place. All are 0 between two days.
    counts: Vec<u32>,
    /// A bit for each place whose count is not 0.
    active: Vec<u64>,
    places: Vec<u32>,
    gathered: Vec<Moment>,
    sorted: Vec<Moment>,
}

impl Timeline {
    /// Goes through the days, and shows `visit` the index of the day, a user's place, and their rows
    /// of that day in order. Rows of one time are in the order of their marks, or the reverse.
    ///
    /// `visit` returns the time up to which it needs that user's rows. It gets later ones only
    /// from a [`LEADING`] row to the end of that day.
    pub fn walk(
        &self,
        roster: &Roster,
        direction: Direction,
        mut visit: impl FnMut(usize, usize, &[Moment]) -> i64,
    ) -> Result<()> {
        let mut days = Vec::from_iter(self.days.values().enumerate());
        if direction == Direction::Backwards {
            days.reverse();
        }
        let (mut sorter, mut batch) = (Sorter::new(roster, direction), Unpacked::default());
        for (day, tracks) in days {
            for users in tracks.pieces(roster.users) {
                for track in tracks.by_event.values() {
                    track.read(roster, users, &mut batch, |rows, marks| {
                        sorter.gather(rows, marks)
                    })?;
                }
                sorter.drain(|place, moments| visit(day, place, moments));
            }
        }
        Ok(())
    }
}

impl Sorter {
    fn new(roster: &Roster, direction: Direction) -> Self {
        Sorter {
            direction,
            lulls: vec![Lull::after(i64::MIN); roster.places()],
            counts: vec![0; roster.places()],
            active: vec![0; roster.places().div_ceil(64)],
            places: Vec::new(),
            gathered: Vec::new(),
            sorted: Vec::new(),
        }
    }

    fn gather(&mut self, rows: &Unpacked, marks: u64) {
        let sign = if self.direction == Direction::Backwards {
            -1
        } else {
            1
        };
        let times = rows.times.iter().map(|time| time * sign);
        if marks & LEADING != 0 {
            for (place, time) in rows.places.iter().zip(times.clone()) {
                let lull = &mut self.lulls[*place as usize];
                lull.before = lull.before.min(time);
            }
        }
        self.places.extend_from_slice(&rows.places);
        self.gathered
            .extend(times.map(|time| Moment { time, marks }));
    }

    /// Sorts the gathered rows that matter by counting each user's, and shows them to `visit`.
    fn drain(&mut self, mut visit: impl FnMut(usize, &[Moment]) -> i64) {
        if let Some(of_others) = self.lulls.last_mut() {
            *of_others = Lull::after(i64::MIN);
        }
        // Whether a row matters cannot be predicted, so this loop has no branch on it.
        let (places, lulls, mut kept) = (&mut self.places[..], &self.lulls[..], 0);
        let gathered = &mut self.gathered[..places.len()];
        for row in 0..places.len() {
            let (place, moment) = (places[row], gathered[row]);
            (places[kept], gathered[kept]) = (place, moment);
            let lull = lulls[place as usize];
            kept += usize::from((moment.time <= lull.after) | (moment.time >= lull.before));
        }
        for place in &self.places[..kept] {
            self.counts[*place as usize] += 1;
            self.active[*place as usize / 64] |= 1 << (place % 64);
        }
        // Each count becomes the index of its user's next row.
        let mut start = 0;
        for place in positions(&self.active) {
            start += std::mem::replace(&mut self.counts[place], start);
        }
        self.sorted
            .resize(kept.max(self.sorted.len()), Moment::default());
        for (place, moment) in self.places[..kept].iter().zip(&self.gathered) {
            let next = &mut self.counts[*place as usize];
            self.sorted[*next as usize] = *moment;
            *next += 1;
        }

        let mut start = 0;
        let reversal = if self.direction == Direction::Backwards {
            !0
        } else {
            0
        };
        for place in positions(&self.active) {
            let end = std::mem::take(&mut self.counts[place]) as usize;
            let moments = &mut self.sorted[std::mem::replace(&mut start, end)..end];
            if moments.len() > 1 {
                moments.sort_unstable_by_key(|moment| (moment.time, moment.marks ^ reversal));
            }
            self.lulls[place] = Lull::after(visit(place, moments));
        }
        self.active.fill(0);
        self.places.clear();
        self.gathered.clear();
    }
}
