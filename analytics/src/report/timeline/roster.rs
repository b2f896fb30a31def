//! Cuts a report's users into rosters, and finds their rows.

use std::ops::RangeInclusive;

use bitshelf::{Expr, PerUser, Result, RowChunk, RowMask, StoredRows, View, words};

use crate::report::part::positions;

/// The offsets in one of the engine's pages.
const PAGE: u64 = 1 << 16;
/// A span is an eighth of the crowd, so that threads can share a small one, but within these numbers
/// of users. It ends with a page, so it may have up to a page more.
const USERS_PER_SPAN: RangeInclusive<u64> = 1 << 9..=1 << 16;
/// The most users of a roster, so that what a report knows of them stays in the processor's cache.
const USERS_PER_ROSTER: usize = 1 << 15;
/// Users whose offsets lie closer together than this are looked up in a table.
const WIDEST_TABLE: u64 = 1 << 18;
/// Finding one user's rows in a chunk costs about as much as unpacking this many.
const ROWS_PER_LOOKUP: u64 = 8;

/// All users whose rows a report reads.
pub struct Crowd {
    pub view: View,
    users: Expr,
    /// Ascending whole pages, each with about as many of the users.
    pub spans: Vec<RangeInclusive<u64>>,
}

impl Crowd {
    pub fn new(view: &View, users: Expr) -> Result<Crowd> {
        let threads = view.scan(std::slice::from_ref(&users), Vec::new, |blocks, block| {
            if let Some(first) = positions(block.input(0)).next() {
                blocks.push((block.offset(first) / PAGE, words::count(block.input(0))));
            }
        })?;
        let mut blocks = threads.concat();
        blocks.sort_unstable();
        let eighth = blocks.iter().map(|(_, count)| count).sum::<u64>() / 8;
        let enough = eighth.clamp(*USERS_PER_SPAN.start(), *USERS_PER_SPAN.end());
        let (mut spans, mut first, mut held) = (Vec::new(), 0, 0);
        for (page, count) in blocks {
            if held >= enough && page * PAGE > first {
                spans.push(first..=page * PAGE - 1);
                (first, held) = (page * PAGE, 0);
            }
            held += count;
        }
        spans.extend((held > 0).then_some(first..=u64::MAX));
        let view = view.duplicate();
        Ok(Crowd { view, users, spans })
    }

    /// Shows `visit` the users of a span in order.
    pub fn rosters(
        &self,
        span: RangeInclusive<u64>,
        mut visit: impl FnMut(&Roster) -> Result<()>,
    ) -> Result<()> {
        let mut offsets = self.view.iter(self.users.clone() & Expr::range(span))?;
        let mut users = Vec::new();
        while let Some(batch) = offsets.next_batch()? {
            users.extend_from_slice(batch);
        }
        (users.chunks(USERS_PER_ROSTER)).try_for_each(|users| visit(&Roster::new(users)))
    }

    /// Shows `visit` every roster, on the view's threads.
    pub fn for_each_roster(&self, visit: impl Fn(&Roster) -> Result<()> + Sync) -> Result<()> {
        let rosters = |span: &RangeInclusive<u64>| self.rosters(span.clone(), &visit);
        self.view.map_in_parallel(&self.spans, rosters).map(drop)
    }

    /// The users that `pick` appends for each roster, as an input of expressions.
    pub fn into_picked(
        self,
        per_user: PerUser,
        pick: impl Fn(&Roster, &mut Vec<u64>) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Expr> {
        let (view, spans) = (self.view.duplicate(), self.spans.clone());
        view.computed_offsets(Some(per_user), &spans, move |span, users| {
            self.rosters(span, |roster| pick(roster, users))
        })
    }
}

/// Some users. A user's *place* is their index, and all other offsets share the place after the last.
pub struct Roster<'a> {
    /// They ascend, and there is at least one.
    pub users: &'a [u64],
    /// The place of each offset from the first user to just after the last, unless those are too many.
    table: Vec<u32>,
}

/// Some rows, as the places of their users and their times.
#[derive(Default)]
pub struct Unpacked {
    offsets: Vec<u64>,
    pub places: Vec<u32>,
    pub times: Vec<i64>,
}

impl<'a> Roster<'a> {
    fn new(users: &'a [u64]) -> Self {
        let (width, mut table) = (users[users.len() - 1] - users[0], Vec::new());
        if width < WIDEST_TABLE {
            table.resize(width as usize + 2, users.len() as u32);
            for (place, user) in (0..).zip(users) {
                table[(user - users[0]) as usize] = place;
            }
        }
        Roster { users, table }
    }

    /// The number of places, with that of the others.
    pub fn places(&self) -> usize {
        self.users.len() + 1
    }

    /// Fills `batch` with the rows in the mask.
    pub fn unpack<'b>(
        &self,
        chunk: &RowChunk,
        mask: &RowMask,
        batch: &'b mut Unpacked,
    ) -> &'b Unpacked {
        batch.offsets.clear();
        batch.times.clear();
        chunk.append_offsets(mask, &mut batch.offsets);
        chunk.times().append(mask, &mut batch.times);
        batch.places.resize(batch.offsets.len(), 0);
        let (users, table) = (self.users, &self.table[..]);
        let rows = batch.places.iter_mut().zip(&batch.offsets);
        if let Some(last) = (table.len() as u64).checked_sub(1) {
            let first = users[0];
            for (place, offset) in rows {
                *place = table[offset.wrapping_sub(first).min(last) as usize];
            }
        } else {
            let mut next = 0;
            for (place, offset) in rows {
                next += count_below(&users[next..], *offset);
                let is_listed = users.get(next) == Some(offset);
                *place = if is_listed { next } else { users.len() } as u32;
            }
        }
        batch
    }
}

/// How many of some ascending users are below `offset`. It is quick when few are.
fn count_below(users: &[u64], offset: u64) -> usize {
    let mut reach = 1;
    while users.get(reach - 1).is_some_and(|user| *user < offset) {
        reach *= 2;
    }
    users[..users.len().min(reach - 1)].partition_point(|user| *user < offset)
}

/// Shows `visit` each chunk that may have rows of some ascending users, with a mask that holds those
/// rows, and perhaps rows of offsets between them.
pub fn for_each_chunk(
    rows: &StoredRows,
    users: &[u64],
    mut visit: impl FnMut(&RowChunk, RowMask),
) -> Result<()> {
    for found in rows.chunks_at(users) {
        let (chunk, users) = found?;
        let mut mask = chunk.within(users[0]..=users[users.len() - 1]);
        if users.len() as u64 * ROWS_PER_LOOKUP < mask.count() {
            mask = chunk.among(users);
        }
        visit(&chunk, mask);
    }
    Ok(())
}
