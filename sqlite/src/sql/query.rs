//! What SQLite's planner asks of a virtual table, and the answer.

use std::ffi::{CStr, c_int};

use super::{allocate, ffi, slice};
use crate::{Error, Result};

pub struct Query<'a> {
    pub(super) api: ffi::Api,
    /// SQLite finds its own data from this address, so it is kept as it was given.
    pub(super) info: *mut ffi::IndexInfo,
    pub(super) callback: std::marker::PhantomData<&'a ()>,
}

/// A comparison of a column with a value, in the `WHERE` clause.
pub struct Term {
    index: usize,
    pub column: c_int,
    pub operator: Operator,
    /// Whether the value is known at this place in the join.
    pub is_usable: bool,
    /// Whether text is compared byte for byte.
    pub is_binary: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Operator {
    Equal,
    /// `>` or `>=`.
    Above,
    /// `<` or `<=`.
    Below,
    Match,
    Other,
}

impl Query<'_> {
    fn info(&mut self) -> &mut ffi::IndexInfo {
        // SAFETY: It is valid during the callback, and only this uses it.
        unsafe { &mut *self.info }
    }

    pub fn terms(&mut self) -> Vec<Term> {
        // SAFETY: SQLite passes that many constraints, and has a collation's name for each.
        unsafe {
            let constraints = slice(self.info().constraints, self.info().constraint_count);
            let term = |(index, constraint): (usize, &ffi::Constraint)| {
                let operator = match constraint.operator {
                    2 => Operator::Equal,
                    4 | 32 => Operator::Above,
                    8 | 16 => Operator::Below,
                    64 => Operator::Match,
                    // `LIMIT` and `OFFSET` are on no column.
                    73 | 74 => return None,
                    _ => Operator::Other,
                };
                let collation = CStr::from_ptr(self.api.vtab_collation(self.info, index as c_int));
                Some(Term {
                    index,
                    column: constraint.column,
                    operator,
                    is_usable: constraint.is_usable != 0,
                    is_binary: collation.to_bytes().eq_ignore_ascii_case(b"binary"),
                })
            };
            constraints.iter().enumerate().filter_map(term).collect()
        }
    }

    /// The columns of `ORDER BY`, and whether each is descending.
    pub fn order(&mut self) -> Vec<(c_int, bool)> {
        // SAFETY: SQLite passes that many.
        let order = unsafe { slice(self.info().order, self.info().order_count) };
        order
            .iter()
            .map(|by| (by.column, by.is_descending != 0))
            .collect()
    }

    /// Has the term's value passed to the cursor at `position`, which counts from 1.
    pub fn pass_value(&mut self, term: &Term, position: usize, is_exact: bool) {
        let usage = ffi::Usage {
            argument: position as c_int,
            omits_check: is_exact.into(),
        };
        assert!(term.index < self.info().constraint_count as usize);
        // SAFETY: There is one usage for each constraint.
        unsafe { self.info().usage.add(term.index).write(usage) }
    }

    pub fn estimate(&mut self, cost: f64, rows: f64) {
        (self.info().cost, self.info().rows) = (cost, rows.ceil() as i64);
    }

    pub fn keep_order(&mut self) {
        self.info().keeps_order = 1;
    }

    pub fn set_plan(&mut self, plan: &[u8]) -> Result<()> {
        let plan = allocate(self.api, plan);
        (self.info().plan, self.info().frees_plan) = (plan, 1);
        match plan.is_null() {
            true => Err(Error::new("out of memory")),
            false => Ok(()),
        }
    }

    /// Makes the planner try another order of the join.
    pub fn decline(&self) -> Result<()> {
        Err(Error::with_code(Error::CONSTRAINT, ""))
    }
}
