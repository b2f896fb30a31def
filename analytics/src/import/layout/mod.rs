//! How one file is read: which columns there are in its batches, and what each is for.

mod choose;
mod columns;
mod derived;
mod guess;
mod kept;
mod kinds;
mod presets;

use crate::Setting;
use crate::time::Zone;
use bitshelf_input::{Batch, Schema, Selection, Values, field_of};

pub(super) use choose::{Chooser, Purpose};
pub(super) use kept::{Kept, Wanted};
pub(super) use kinds::{Kind, Kinds};
pub(super) use presets::{ACCESS_LOG, Merge, NO_PRESET, PRESETS, Person, Preset, Rule};

/// Roles are positions among the columns of a [completed](Layout::complete) batch.
pub(super) struct Layout {
    pub format: &'static str,
    pub preset: &'static Preset,
    columns: Vec<InputColumn>,
    pub user: Option<usize>,
    pub anonymous: Option<usize>,
    pub time: Option<usize>,
    pub event: Option<usize>,
    /// Each with the name that its keys start with.
    pub segments: Vec<(String, usize)>,
    /// The column of the rows' own ids. An empty cell is no id.
    #[allow(dead_code, reason = "stored rows are about to use it")]
    pub event_id: Option<usize>,
    /// The properties and sums: those that were wanted, in their order, and then any others.
    pub kept: Vec<Kept>,
    pub hashes_records: bool,
    pub filters: Vec<Test>,
    /// What kind of call a row is, in the preset's terms.
    pub call: Option<usize>,
    /// A kind of call, and its columns of an earlier id and of that id's user.
    pub merges: Vec<(&'static Merge, usize, usize)>,
    /// The column of the preset's [`Person`], and the one that tells users from anonymous ids.
    pub person: Option<usize>,
    pub is_user: Option<usize>,
    /// A field that would have been taken for the user, had it occurred in the first records.
    pub late_user: Option<usize>,
    /// The columns that the caller asked for by name.
    pub asked: Vec<Asked>,
    pub source_zone: Option<Zone>,
    /// What to remember, and whether something was remembered already.
    pub kind: Kind,
    pub is_recalled: bool,
}

struct InputColumn {
    name: String,
    origin: Origin,
    /// Whether it is known to exist before any row is read.
    is_listed: bool,
}

/// A column may be made of those before it.
#[derive(PartialEq)]
enum Origin {
    /// The reader yields it. It has this position in the schema, if it is listed.
    Read(Option<usize>),
    Folder(String),
    Constant(String),
    /// A field of the JSON objects in another column.
    Inside(usize, String),
    /// In each row, the first of these that has a value.
    FirstOf(Vec<usize>),
    /// A column of dates, and one of their times of day.
    DateAndClock(usize, usize),
}

/// A row passes if its cell is among `allowed`, where there are any, and not among `excluded`.
pub(super) struct Test {
    pub column: usize,
    pub allowed: Vec<String>,
    pub excluded: Vec<String>,
}

pub(super) struct Asked {
    pub name: String,
    pub setting: Setting,
    pub column: usize,
    pub is_listed: bool,
}

impl Layout {
    /// The columns that the reader must yield.
    pub fn selection(&self) -> Selection {
        let columns = self
            .columns
            .iter()
            .filter_map(|source| match source.origin {
                Origin::Read(position) => Some((position, source.name.clone())),
                _ => None,
            });
        let position = |role: Option<usize>| self.position(role?);
        let who = [self.user, self.anonymous].into_iter().filter_map(position);
        let needed = [who.min(), position(self.time), position(self.event)];
        Selection {
            columns: columns.collect(),
            time: position(self.time),
            has_local_times: self.kind.source_zone.is_some(),
            hashes_records: self.hashes_records,
            least_cells: needed
                .into_iter()
                .flatten()
                .max()
                .map_or(0, |last| last + 1),
        }
    }

    /// A column's place in the schema, if the reader yields it as it is.
    fn position(&self, column: usize) -> Option<usize> {
        match self.columns[column].origin {
            Origin::Read(position) => position,
            Origin::DateAndClock(date, _) => self.position(date),
            _ => None,
        }
    }

    /// Whether a column is known to exist before any row is read.
    pub fn is_listed(&self, column: usize) -> bool {
        self.columns[column].is_listed
    }

    /// Whether a column's cells come from JSON, whose numbers have a decimal point.
    pub fn is_json(&self, column: usize) -> bool {
        match &self.columns[column].origin {
            Origin::Inside(..) => true,
            Origin::FirstOf(columns) => columns.iter().any(|it| self.is_json(*it)),
            _ => self.format.starts_with("JSON"),
        }
    }

    pub fn name(&self, column: usize) -> &str {
        &self.columns[column].name
    }

    /// The name of the event's column, unless one event was given to all rows.
    pub fn event_name(&self) -> Option<&str> {
        let source = &self.columns[self.event?];
        (!matches!(source.origin, Origin::Constant(_))).then_some(&source.name)
    }

    /// Adds the columns that the reader does not yield.
    pub fn complete(&self, batch: &mut Batch) {
        let mut read = std::mem::take(&mut batch.columns).into_iter();
        for source in &self.columns {
            let column = match &source.origin {
                Origin::Read(_) => read.next().expect("readers yield what is wanted"),
                Origin::Folder(value) | Origin::Constant(value) => {
                    Values::Same(batch.text.add(value.as_bytes())).into()
                }
                Origin::Inside(objects, path) => {
                    field_of(&batch.columns[*objects], path, batch.rows, &mut batch.text)
                }
                Origin::FirstOf(columns) => derived::first_of(batch, columns),
                Origin::DateAndClock(date, clock) => {
                    derived::date_and_clock(batch, [*date, *clock], self.kind.time_format.is_some())
                }
            };
            batch.columns.push(column);
        }
    }
}
