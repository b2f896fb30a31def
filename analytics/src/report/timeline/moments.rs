//! Puts each user's rows of a day in order of time, across events.

use std::collections::BTreeMap;

use bitshelf::Result;

use super::{LEADING, Roster, Timeline, Track, Unpacked};
use crate::report::part::positions;
use crate::store::rows::spans;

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

/// The rows of some users on one day, while they are being sorted.
struct Sorter {
    direction: Direction,
    /// By place, the time up to which the user's rows matter.
    until: Vec<i64>,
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
    /// `visit` returns the time up to which it needs that user's rows. It gets later ones only on
    /// a day on which the user has a [`LEADING`] row.
    pub fn walk(
        &self,
        roster: &Roster,
        direction: Direction,
        mut visit: impl FnMut(usize, usize, &[Moment]) -> i64,
    ) -> Result<()> {
        let mut days = Vec::from_iter(self.tracks.values().enumerate());
        if direction == Direction::Backwards {
            days.reverse();
        }
        let (mut sorter, mut batch) = (Sorter::new(roster, direction), Unpacked::default());
        for (day, tracks) in days {
            for users in pieces(tracks, roster.users) {
                for track in tracks.values() {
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

/// Cuts users into pieces that have a bounded number of rows on one day.
fn pieces<'a>(tracks: &BTreeMap<String, Track>, mut users: &'a [u64]) -> Vec<&'a [u64]> {
    let spans = spans(tracks.values().map(|track| &track.rows)).into_iter();
    let piece = |span: std::ops::RangeInclusive<u64>| {
        let len = users.partition_point(|user| user <= span.end());
        users.split_off(..len).filter(|_| len > 0)
    };
    spans.filter_map(piece).collect()
}

impl Sorter {
    fn new(roster: &Roster, direction: Direction) -> Self {
        Sorter {
            direction,
            until: vec![i64::MIN; roster.places()],
            counts: vec![0; roster.places()],
            active: vec![0; roster.places().div_ceil(64)],
            places: Vec::new(),
            gathered: Vec::new(),
            sorted: Vec::new(),
        }
    }

    fn gather(&mut self, rows: &Unpacked, marks: u64) {
        if marks & LEADING != 0 {
            (rows.places.iter()).for_each(|place| self.until[*place as usize] = i64::MAX);
        }
        let is_backwards = self.direction == Direction::Backwards;
        self.places.extend_from_slice(&rows.places);
        self.gathered.extend(rows.times.iter().map(|time| Moment {
            time: if is_backwards { -time } else { *time },
            marks,
        }));
    }

    /// Sorts the gathered rows that matter by counting each user's, and shows them to `visit`.
    fn drain(&mut self, mut visit: impl FnMut(usize, &[Moment]) -> i64) {
        if let Some(of_others) = self.until.last_mut() {
            *of_others = i64::MIN;
        }
        // Whether a row matters cannot be predicted, so this loop has no branch on it.
        let mut kept = 0;
        for row in 0..self.places.len() {
            let (place, moment) = (self.places[row], self.gathered[row]);
            (self.places[kept], self.gathered[kept]) = (place, moment);
            kept += usize::from(moment.time <= self.until[place as usize]);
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
            self.until[place] = visit(place, moments);
        }
        self.active.fill(0);
        self.places.clear();
        self.gathered.clear();
    }
}
