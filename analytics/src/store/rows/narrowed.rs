//! The users who have rows that pass a filter, as inputs of expressions.

use std::sync::Arc;

use bitshelf::{Expr, PerUser, RowChunk, RowMask};
use foldhash::HashMap;
use parking_lot::Mutex;

use super::breakdown::{Indices, Portion};
use super::{EventRows, Filter, Held, Holding, Picker, Who, offsets_picked, page_spans};
use crate::Result;
use crate::calendar::Span;
use crate::store::History;

/// Some of an event's rows. It remembers the users of each day that it has been asked about.
pub(crate) struct Narrowed {
    pub rows: Arc<EventRows>,
    pub filter: Filter,
    picker: Arc<Picker>,
    portion: Option<Portion<Vec<u64>>>,
    per_user: PerUser,
    users: Mutex<HashMap<Holding, Expr>>,
}

impl Narrowed {
    pub fn new(rows: Arc<EventRows>, filter: Filter, per_user: PerUser) -> Result<Narrowed> {
        Ok(Narrowed {
            picker: rows.picker(&[&filter], Vec::new())?,
            portion: rows.users_by_value.portion(&rows, &filter, None)?,
            users: Mutex::default(),
            rows,
            filter,
            per_user,
        })
    }

    /// Sets whose union is exactly the users of `span`. Those of kept days come last, one for each day.
    pub fn cover(&self, history: &History, span: Span) -> Result<Vec<Expr>> {
        let all = self.rows.covering(history, span, &self.picker)?;
        let mut unknown = all.clone();
        unknown.retain(|held| !self.users.lock().contains_key(&held.holding));
        let found = (self.rows.view).map_in_parallel(&unknown, |held| self.users_of(held))?;
        self.rows.check(history, &self.picker)?;
        let mut users = self.users.lock();
        users.extend(unknown.iter().map(|held| held.holding).zip(found));
        Ok(all
            .iter()
            .map(|held| users[&held.holding].clone())
            .collect())
    }

    fn users_of(&self, held: &Held) -> bitshelf::Result<Expr> {
        let (view, key) = (&self.rows.view, (held.holding, Who::Users));
        if let Some(portion) = &self.portion
            && let Some(users) = portion.of(view, key, &held.users, add_users)?
        {
            return view.computed_offsets(
                Some(self.per_user),
                &[0..=u64::MAX],
                move |span, out| {
                    out.extend(users.iter().filter(|user| span.contains(user)));
                    Ok(())
                },
            );
        }
        let (rows, picker) = (held.users.clone(), self.picker.clone());
        let spans = page_spans([&rows]);
        view.computed_offsets(Some(self.per_user), &spans, move |span, offsets| {
            offsets_picked(&rows, span, |chunk, mask| picker.pick(chunk, mask), offsets)
        })
    }
}

fn add_users(
    chunk: &RowChunk,
    mask: &RowMask,
    indices: Indices,
    users: &mut [Vec<u64>],
) -> Option<()> {
    let mut offsets = Vec::new();
    chunk.append_offsets(mask, &mut offsets);
    for (index, offset) in indices(mask).into_iter().zip(offsets) {
        users[index as usize].push(offset);
    }
    Some(())
}
