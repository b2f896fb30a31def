//! Which terms of a `WHERE` clause the index answers.
//!
//! A plan is a string with one letter for each value that the cursor is to get. SQLite checks every
//! term but `MATCH` again, so the cursor only has to leave out no row that passes.

use crate::sql::{Operator, Query};
use crate::table::{EXPRESSION, KEY, MEMBER};
use crate::{Error, Result};

pub const MATCHES: u8 = b'm';
pub const KEY_IS: u8 = b'k';
pub const MEMBER_IS: u8 = b'=';
pub const MEMBER_FROM: u8 = b'>';
pub const MEMBER_UP_TO: u8 = b'<';
/// This comes last, and has no value.
pub const DESCENDING: u8 = b'd';

pub fn choose(query: &mut Query) -> Result<()> {
    let (terms, mut plan) = (query.terms(), Vec::new());
    let has_term_on = |column| terms.iter().any(|term| term.column == column);
    if has_term_on(EXPRESSION) && has_term_on(KEY) {
        return Err(Error::new(
            "MATCH gives members, which have no one key; put the key into its expression",
        ));
    }
    for term in &terms {
        let letter = match (term.column, term.operator) {
            (EXPRESSION, Operator::Match | Operator::Equal) if !term.is_usable => {
                return query.decline();
            }
            _ if !term.is_usable => continue,
            (EXPRESSION, Operator::Match | Operator::Equal) => MATCHES,
            (KEY, Operator::Equal) if term.is_binary && !plan.contains(&KEY_IS) => KEY_IS,
            (MEMBER, Operator::Equal) => MEMBER_IS,
            (MEMBER, Operator::Above) => MEMBER_FROM,
            (MEMBER, Operator::Below) => MEMBER_UP_TO,
            _ => continue,
        };
        plan.push(letter);
        query.pass_value(term, plan.len(), letter == MATCHES);
    }

    // The figures are guesses, for a thousand keys of ten thousand members.
    let has = |letter| plan.contains(&letter);
    let keys = if has(MATCHES) || has(KEY_IS) {
        1.0
    } else {
        1000.0
    };
    let members = match (has(MEMBER_IS), has(MEMBER_FROM) || has(MEMBER_UP_TO)) {
        (true, _) => 0.01,
        (false, true) => 1000.0,
        (false, false) => 10_000.0,
    };
    // An expression is parsed anew for each row of an outer loop.
    let start = if has(MATCHES) { 1000.0 } else { 10.0 * keys };
    query.estimate(start + keys * members, keys * members);

    if let (1.0, [(MEMBER, is_descending)]) = (keys, &query.order()[..]) {
        plan.extend(is_descending.then_some(DESCENDING));
        query.keep_order();
    }
    query.set_plan(&plan)
}
