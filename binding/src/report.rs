//! A report, named in JSON.

use bitshelf_analytics::options::Dialect;
use bitshelf_analytics::{Question, Result};

use crate::Keywords;

/// Reads `report`, which is the name of a command, and that command's arguments and flags.
pub fn question(json: &str, dialect: Dialect) -> Result<Question> {
    Keywords::read(json, |keywords| {
        let name: String = keywords.required("report")?;
        keywords.options(Question::options(&name)?, dialect)
    })
}
