//! The columns that a file has, and the caller's selection of them.

use crate::Failure;

/// The columns that a reader has found.
#[derive(Clone, Debug)]
pub struct Schema {
    /// The format's name, such as `CSV`.
    pub format: &'static str,
    /// The columns' names. A nested field goes by its path, as in `context.user.id`.
    pub names: Vec<String>,
    /// The positions of the columns that cannot be read as single values, such as lists.
    pub unreadable: Vec<usize>,
    /// Other names that start with one of these may turn up in later rows.
    pub open: Vec<String>,
    /// Whether so much of the file is unseen that any column may still turn up.
    pub is_partial: bool,
}

/// The columns to read.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// The columns of each batch, in order: each one's position in the schema, and its name. A
    /// column that may only turn up later has no position.
    pub columns: Vec<(Option<usize>, String)>,
    /// The position of a column of times. Its cells tell rows from rules and repeated headers.
    pub time: Option<usize>,
    /// How many cells a row of a table needs. Spreadsheets leave out empty ones at the end.
    pub least_cells: usize,
    /// Whether times whose type does not name a clock are on a local one. Otherwise Parquet's INT96
    /// times are in UTC.
    pub has_local_times: bool,
    /// Whether to hash all of each record, with the columns that are not selected.
    pub hashes_records: bool,
}

/// Selects the columns to read.
///
/// A reader may offer several schemas, such as one for each line that could be the header. The
/// file is read with the last selection that was returned.
pub trait Chooser {
    /// Selects among the columns, or [declines](Failure::Declined) them.
    fn select(&self, schema: &Schema) -> Result<Selection, Failure>;

    /// How many of the two columns that a header needs are among `names`. If no line is a header,
    /// the failure of the line that came nearest is reported.
    fn recognised(&self, _names: &[String]) -> usize {
        0
    }
}

impl Schema {
    /// A schema in which every column is listed.
    pub fn closed(format: &'static str, names: Vec<String>) -> Schema {
        Schema {
            format,
            names,
            unreadable: Vec::new(),
            open: Vec::new(),
            is_partial: false,
        }
    }
}

impl Selection {
    /// The positions of the columns, in a schema that lists all.
    pub(crate) fn positions(&self) -> Vec<usize> {
        self.columns.iter().filter_map(|(at, _)| *at).collect()
    }
}
