//! A set of days that stays small when they are consecutive.

use serde::{Deserialize, Serialize};

use crate::calendar::{Day, Span};

/// Ascending spans that do not touch.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Days(Vec<Span>);

impl Days {
    pub fn holds(&self, day: Day) -> bool {
        self.within(Span::day(day)).next().is_some()
    }

    /// Its days in `span`, oldest first.
    pub fn within(&self, span: Span) -> impl DoubleEndedIterator<Item = Span> {
        self.0.iter().filter_map(move |own| own.overlap(span))
    }
}

/// The spans must ascend.
impl FromIterator<Span> for Days {
    fn from_iter<I: IntoIterator<Item = Span>>(spans: I) -> Days {
        let mut joined: Vec<Span> = Vec::new();
        for span in spans {
            match joined.last_mut() {
                Some(last) if last.last + 1 >= span.first => *last = last.hull(span),
                _ => joined.push(span),
            }
        }
        Days(joined)
    }
}
