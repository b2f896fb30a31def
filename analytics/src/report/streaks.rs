//! Each user's longest run of consecutive days.
//!
//! Run lengths are bit-sliced: plane `p` holds bit `p` of the length of 512 users at once.

use std::ops::RangeInclusive;

use bitshelf::{Block, Expr};
use fearless_simd::{Level, dispatch};

use super::part::{add_up, unite};
use super::selection::Events;
use super::users::Set;
use super::{Distribution, Reports, Users};
use crate::Result;
use crate::calendar::Span;

/// Every block is a whole number of these.
type Lanes = [u64; 8];

impl Reports<'_> {
    /// Users by their longest run of consecutive active days in the range.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let db = bitshelf::Db::open(dir.path())?;
    /// db.set_many("login:2025-01-01", &[1, 2])?;
    /// db.set_many("login:2025-01-02", &[1])?;
    /// db.set_many("login:2025-01-03", &[1, 2])?;
    /// let snapshot = db.snapshot()?;
    /// let streaks = bitshelf_analytics::Reports::new(&snapshot)?.streaks("login")?;
    /// assert_eq!(streaks.rows().collect::<Vec<_>>(), [(1, 1), (2, 0), (3, 1)]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn streaks(&self, event: &str) -> Result<Distribution> {
        let events = self.select(event)?;
        let frame = self.daily_frame(&[&events])?;
        let counts = add_up(self.parts(&[&events])?, frame.range.length() + 1, |part| {
            let (inputs, unbroken) = days(part.of(&events), frame.range)?;
            part.tally(self.view, inputs, unbroken.len() + 1, |counts, (): &mut (), block, counted| {
                dispatch!(Level::new(), _ => longest_runs(block, &unbroken, Some(counted), #[inline(always)] |_, length, users| {
                    counts[length] += users.iter().map(|word| u64::from(word.count_ones())).sum::<u64>();
                }));
            })
        })?;
        Ok(Distribution::new(counts, &frame))
    }

    /// The users whose longest run has a length in `lengths`.
    pub fn streak_users(&self, event: &str, lengths: RangeInclusive<u32>) -> Result<Users> {
        let events = self.select(event)?;
        let range = self.range_for_days(&events, *lengths.start())?;
        self.users(&[&events], |part| {
            let ((inputs, unbroken), lengths) = (days(part.of(&events), range)?, lengths.clone());
            Ok(Set::picked(inputs, move |block, found| {
                dispatch!(Level::new(), _ => longest_runs(block, &unbroken, None, #[inline(always)] |first, length, users| {
                    if lengths.contains(&(length as u32)) {
                        unite(&mut found[first..], users);
                    }
                }));
            }))
        })
    }
}

/// The days with users, and for each the number of such days in an unbroken line up to it. No run
/// is longer.
fn days(events: &Events, range: Span) -> Result<(Vec<Expr>, Vec<usize>)> {
    let days = events.days_in(range)?;
    let lines = days.chunk_by(|a, b| a.0 + 1 == b.0);
    let unbroken = lines.flat_map(|line| 1..=line.len()).collect();
    Ok((days.into_iter().map(|(_, users)| users).collect(), unbroken))
}

/// Calls `found` with a first word, a length, and the users there, of those `counted`, whose longest
/// run has that length.
#[inline(always)]
fn longest_runs(
    block: &Block,
    unbroken: &[usize],
    counted: Option<&[u64]>,
    mut found: impl FnMut(usize, usize, &Lanes),
) {
    let input = |index| block.input(index).as_chunks::<8>().0;
    let active: Vec<&[Lanes]> = (0..unbroken.len()).map(input).collect();
    let counted = counted.map(|users| users.as_chunks::<8>().0);
    let most = unbroken.iter().max().unwrap_or(&0);
    let planes = (usize::BITS - most.leading_zeros()) as usize;
    let (mut run, mut longest) = (vec![[0; 8]; planes], vec![[0; 8]; planes]);
    let mut pending = Vec::new();

    for tile in 0..block.words() / 8 {
        longest.fill([0; 8]);
        for (day, &unbroken) in active.iter().zip(unbroken) {
            if unbroken == 1 {
                run.fill([0; 8]);
            }
            extend(&mut run, &mut longest, &day[tile]);
        }

        // Sorts the users by length, one plane at a time, leaving out empty branches.
        pending.push((planes, 0, counted.map_or([!0; 8], |users| users[tile])));
        while let Some((plane, length, users)) = pending.pop() {
            if plane == 0 {
                if length > 0 {
                    found(tile * 8, length, &users);
                }
                continue;
            }
            for (bit, flip) in [(0, !0), (1, 0)] {
                let half: Lanes =
                    std::array::from_fn(|i| users[i] & (longest[plane - 1][i] ^ flip));
                if half.iter().fold(0, |any, word| any | word) != 0 {
                    pending.push((plane - 1, length * 2 + bit, half));
                }
            }
        }
    }
}

/// Adds a day: the run of `active` users grows by one and that of the others ends. A run that
/// equalled the longest before it grew is the new longest.
#[inline(always)]
fn extend(run: &mut [Lanes], longest: &mut [Lanes], active: &Lanes) {
    let (mut record, mut carry) = (*active, *active);
    for (run, longest) in run.iter_mut().zip(&*longest) {
        let before = *run;
        record = std::array::from_fn(|i| record[i] & !(before[i] ^ longest[i]));
        *run = std::array::from_fn(|i| (before[i] ^ carry[i]) & active[i]);
        carry = std::array::from_fn(|i| carry[i] & before[i]);
    }
    for (run, longest) in run.iter().zip(longest) {
        *longest = std::array::from_fn(|i| (run[i] & record[i]) | (longest[i] & !record[i]));
    }
}
