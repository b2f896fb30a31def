//! Finds the keys of the users that `SHELF.FORGET` and `SHELF.ALIAS` name, while other clients write.

use super::Runner;
use crate::commands::{self, Outcome};
use crate::protocol::Args;

/// The requests of a pipeline that share a survey.
pub const REQUESTS_PER_SURVEY: usize = 128;
/// A request with more words names so many users that a pass over all keys is as quick.
const MOST_WORDS: usize = 2048;

impl Runner<'_, '_> {
    /// Surveys the users of these requests. If there are any, it gives up the writer lock for that.
    pub(super) fn survey<'r>(&mut self, requests: impl Iterator<Item = Args<'r>>) -> Outcome {
        let mut ids = Vec::new();
        for args in requests.filter(|args| args.len() <= MOST_WORDS) {
            let moved_ids = commands::find(args).ok().and_then(|it| it.moved_ids);
            if let Some(moved_ids) = moved_ids.filter(|_| ids.len() <= MOST_WORDS) {
                // After a failure here or below, the command runs under the lock and reports what it meets.
                ids.extend(moved_ids(self.session, args, &*self.batch.view()?).unwrap_or_default());
            }
        }
        if !ids.is_empty() {
            (self.call_relief)();
            self.settle()?;
            self.batch.survey(&ids).ok();
        }
        Ok(())
    }
}
