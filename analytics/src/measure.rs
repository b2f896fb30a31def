//! What a total adds up.

use serde::{Deserialize, Serialize};

/// What a total adds up.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", from = "String")]
pub enum Measure {
    /// How often users did it.
    Count,
    /// The sum of this column, or of the amounts of this name.
    Sum(String),
}

impl From<Measure> for String {
    fn from(measure: Measure) -> String {
        match measure {
            Measure::Count => String::new(),
            Measure::Sum(column) => column,
        }
    }
}

/// The sum of a column. Without a column's name, it is the count.
impl From<String> for Measure {
    fn from(column: String) -> Measure {
        if column.is_empty() {
            Measure::Count
        } else {
            Measure::Sum(column)
        }
    }
}
