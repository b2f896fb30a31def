//! Counts a funnel for all values of a split in one run.
//!
//! A split repeats the funnel for each value, and each run would read nearly all chunks of rows. So when
//! a question comes a second time, it is answered for every value, and the answers are kept.

use std::collections::HashMap;
use std::sync::Arc;

use bitshelf::{Expr, MemoryLoan};
use parking_lot::Mutex;

use super::ExactStep;
use super::counts::Groups;
use crate::Result;
use crate::calendar::{Day, Span};
use crate::report::Reports;
use crate::report::funnel::{Entry, Funnel, Window};
use crate::report::part::Part;

/// What a run for all values takes at most: for each step of a user, and for each step of a group.
const BYTES_PER_USER_STEP: u64 = 16;
const BYTES_PER_GROUP_STEP: u64 = 512;

/// By shard, the latest question.
#[derive(Default)]
pub(in crate::report) struct SplitFunnels(Mutex<HashMap<Option<String>, Arc<Asked>>>);

struct Asked {
    question: Question,
    /// As [`Groups::count`] gives them.
    answers: Option<(Vec<ExactStep>, MemoryLoan)>,
}

/// All that the counts depend on, except the value.
#[derive(PartialEq)]
struct Question {
    column: String,
    steps: Vec<String>,
    window: Window,
    whole: Span,
    range: Span,
    starts: Vec<Day>,
    entrants: Expr,
}

impl Reports<'_> {
    /// This report's steps in one part, for each period, if a run for all values gives them.
    pub(super) fn count_with_other_values(
        &self,
        funnel: &Funnel,
        part: &Part,
        starts: &[Day],
    ) -> Result<Option<Vec<ExactStep>>> {
        let Some((column, _)) = self.property.clone().filter(|_| self.entry == Entry::First) else {
            return Ok(None);
        };
        let Some(first) = self.first_value(part, &funnel.steps[0], [funnel.whole])? else {
            return Ok(None);
        };
        let (unsplit, shard) = (self.unsplit(), part.shard().map(str::to_owned));
        let question = Question {
            steps: funnel.steps.iter().map(|step| step.text.clone()).collect(),
            entrants: unsplit.entrants_of(funnel, part)?,
            starts: starts.to_vec(),
            window: funnel.window,
            whole: funnel.whole,
            range: funnel.range,
            column,
        };
        let (known, len) = (
            &self.shared.split_funnels.0,
            starts.len() * funnel.steps.len(),
        );
        let earlier = known
            .lock()
            .remove(&shard)
            .filter(|it| it.question == question);
        let asked = match earlier {
            Some(asked) if asked.answers.is_some() => asked,
            _ => {
                let users = self.view.count(question.entrants.clone())?;
                let bytes = users * (funnel.steps.len() as u64 - 1) * BYTES_PER_USER_STEP
                    + (first.values * len) as u64 * BYTES_PER_GROUP_STEP;
                let values = Some((&first.indices, first.values));
                let run = |memory| {
                    let steps = unsplit.count_part(funnel, part, &Groups { starts, values });
                    steps.map(|steps| (steps, memory))
                };
                let memory = earlier.and_then(|_| self.view.borrow_memory(bytes));
                let answers = memory.map(run).transpose()?;
                Arc::new(Asked { question, answers })
            }
        };
        known.lock().insert(shard, asked.clone());
        let answers = asked.answers.as_ref();
        Ok(answers.map(|(steps, _)| steps[first.own * len..][..len].to_vec()))
    }
}
