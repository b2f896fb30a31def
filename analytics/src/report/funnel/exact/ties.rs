//! Shares a user's rows of one time out among a funnel's steps.
//!
//! Such rows have no order, so they count in whichever order gets furthest. With the steps `view`
//! and `view[page=pay]`, and a view of each page in one second, the first step must leave the view of
//! `pay` to the second. This is a matching, which Kuhn's method finds a step at a time.

use crate::report::timeline::Moment;

/// How many steps from `first` on can each have one of `rows`, of which one can serve `first`.
#[inline]
pub fn steps_served(rows: &[Moment], first: usize) -> usize {
    if rows.len() == 1 {
        return 1;
    }
    let mut matching = Matching {
        rows,
        first,
        taken: Vec::new(),
    };
    while first + matching.taken.len() < u64::BITS as usize {
        let next = matching.taken.len();
        match matching.free_row_for(next, &mut 0) {
            Some(row) => matching.taken.push(row),
            None => break,
        }
    }
    matching.taken.len()
}

/// Its steps count from `first`.
struct Matching<'a> {
    rows: &'a [Moment],
    first: usize,
    /// The row of each step.
    taken: Vec<usize>,
}

impl Matching<'_> {
    /// A row that can serve `step`. To free one, it moves steps that are not yet in `moved`.
    fn free_row_for(&mut self, step: usize, moved: &mut u64) -> Option<usize> {
        let (rows, mark) = (self.rows, 1 << (self.first + step));
        for row in (0..rows.len()).filter(|row| rows[*row].marks & mark != 0) {
            let Some(holder) = self.taken.iter().position(|taken| *taken == row) else {
                return Some(row);
            };
            if *moved >> holder & 1 == 0 {
                *moved |= 1 << holder;
                if let Some(other) = self.free_row_for(holder, moved) {
                    self.taken[holder] = other;
                    return Some(row);
                }
            }
        }
        None
    }
}
