//! Reads one input through the crate `bitshelf-input`, and has the job's chooser pick its columns.

use std::cell::Cell;

use bitshelf::Db;
use bitshelf_input::{Content, Input, Options, Schema, Selection};

use super::fault::Failure;
use super::layout::{ACCESS_LOG, Chooser, Layout};
use super::pipeline::Job;
use crate::{Result, time};

/// Follows the reading of all inputs: counts their bytes, and stops it if the import is cancelled.
pub(super) struct Watch {
    db: Db,
    reading: bitshelf_input::Watch,
}

impl Watch {
    pub fn new(db: &Db) -> Watch {
        let (db, watched) = (db.clone(), db.clone());
        let reading = bitshelf_input::Watch::new(move || check(&watched).is_err());
        Watch { db, reading }
    }

    /// Fails once the import is cancelled.
    pub fn check(&self) -> Result<()> {
        check(&self.db)
    }

    /// The bytes read so far, as they lie in the files.
    pub fn bytes(&self) -> u64 {
        self.reading.bytes()
    }
}

fn check(db: &Db) -> Result<()> {
    Ok(db.snapshot()?.check_cancelled()?)
}

/// Calls `visit` with the name and content of a file, or of each file in an archive.
pub(super) fn each_file(
    input: Input,
    watch: &Watch,
    visit: &mut dyn FnMut(&str, Content) -> Result<(), Failure>,
) -> Result<()> {
    let read = bitshelf_input::each_file(input, &watch.reading, &mut |file, content| {
        visit(file, content).map_err(|failure| failure.in_file(file))
    });
    // A cancelled stream fails in whatever way its decoder chooses.
    watch.check().and(read)
}

/// Reads one file to its end, and returns how. One that is blank has no layout.
pub(super) fn read(content: Content, job: Job) -> Result<Option<Layout>, Failure> {
    let import = job.rules.import;
    let options = Options {
        no_header: import.no_header,
        separator: import.separator,
        quoting: import.quoting,
        encoding: job.rules.encoding,
        is_access_log: (import.preset.as_ref()).map(|name| name.eq_ignore_ascii_case(ACCESS_LOG)),
        is_time: |cell| time::parse(cell).is_ok(),
    };
    let selector = Selector {
        file: job.file,
        chooser: &job.chooser,
        last: Cell::new(None),
    };
    let pieces = bitshelf_input::open(content, &options, &selector, &job.watch.reading)?;
    let Some((pieces, layout)) = pieces.zip(selector.last.into_inner()) else {
        return Ok(None);
    };
    job.run(&layout, pieces)?;
    Ok(Some(layout))
}

/// Answers a reader with the columns of a layout, and keeps the layout of its last answer.
struct Selector<'a> {
    file: &'a str,
    chooser: &'a Chooser<'a>,
    last: Cell<Option<Layout>>,
}

impl bitshelf_input::Chooser for Selector<'_> {
    fn select(&self, schema: &Schema) -> Result<Selection, bitshelf_input::Failure> {
        let declined =
            |it: Failure| bitshelf_input::Failure::Declined(it.in_file(self.file).into());
        let layout = self.chooser.choose(schema).map_err(declined)?;
        let selection = layout.selection();
        self.last.set(Some(layout));
        Ok(selection)
    }

    fn recognised(&self, names: &[String]) -> usize {
        self.chooser.recognised(names)
    }
}
