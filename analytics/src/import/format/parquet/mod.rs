//! Parquet, read column by column so that those not wanted are never decoded.

mod column;

use std::fs::File;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;

use parquet::column::reader::ColumnReader;
use parquet::file::reader::{FileReader, SerializedFileReader};

use crate::Result;
use crate::import::FileSummary;
use crate::import::columns::Columns;
use crate::import::input::{Counter, Stream};
use crate::import::pipeline::Job;
use crate::import::rows::{Row, Rows};
use crate::time::Written;
use column::{Cells, Kind, Values};

const ROWS_PER_CHUNK: usize = 16_384;

#[derive(Default)]
struct Chunk {
    first_row: u64,
    rows: usize,
    /// In the order of [`Columns::used`].
    columns: Vec<Values>,
}

struct Source<'a> {
    file: SerializedFileReader<File>,
    columns: Vec<usize>,
    next_group: usize,
    readers: Vec<ColumnReader>,
    rows: u64,
    counter: Option<&'a Counter>,
}

pub fn read(
    mut stream: Stream,
    path: Option<PathBuf>,
    counter: &Counter,
    job: Job,
) -> Result<FileSummary> {
    let file = guarded(|| {
        let file = match &path {
            Some(path) => File::open(path)?,
            // The index is at the end of the file.
            None => {
                let mut copy = tempfile::tempfile()?;
                io::copy(&mut stream, &mut copy)?;
                copy
            }
        };
        Ok(SerializedFileReader::new(file)?)
    });
    let file = file.map_err(|cause| job.unreadable(cause))?;
    let schema = file.metadata().file_metadata().schema_descr_ptr();
    let names = schema
        .columns()
        .iter()
        .map(|column| column.path().string())
        .collect();
    let columns = Columns::choose(names, job.import).map_err(|problem| job.bad_columns(problem))?;
    let kinds = columns
        .used()
        .map(|column| Kind::of(&schema.column(column)));
    let kinds = kinds
        .collect::<Result<Vec<_>, _>>()
        .map_err(|problem| job.bad_columns(problem))?;

    let mut source = Source {
        file,
        columns: columns.used().collect(),
        next_group: 0,
        readers: Vec::new(),
        rows: 0,
        counter: path.map(|_| counter),
    };
    let next = |chunk: &mut Chunk| guarded(|| source.next(chunk));
    job.run("Parquet", &columns, next, |chunk, rows| {
        parse(chunk, &kinds, rows)
    })
}

/// The `parquet` crate panics on some damaged files.
fn guarded<T>(read: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    catch_unwind(AssertUnwindSafe(read))
        .unwrap_or_else(|_| Err(io::Error::other("the Parquet file is damaged")))
}

impl Source<'_> {
    fn next(&mut self, chunk: &mut Chunk) -> io::Result<bool> {
        loop {
            let schema = self.file.metadata().file_metadata().schema_descr();
            let values = self.readers.iter_mut().zip(&self.columns);
            let values = values.map(|(reader, &column)| {
                Values::read(reader, &schema.column(column), ROWS_PER_CHUNK)
            });
            chunk.columns = values.collect::<Result<_, _>>()?;
            chunk.rows = chunk.columns.first().map_or(0, Values::rows);
            if chunk
                .columns
                .iter()
                .any(|column| column.rows() != chunk.rows)
            {
                return Err(io::Error::other(
                    "the Parquet file's columns differ in length",
                ));
            }
            if chunk.rows > 0 {
                chunk.first_row = self.rows + 1;
                self.rows += chunk.rows as u64;
                return Ok(true);
            }
            if self.next_group == self.file.num_row_groups() {
                return Ok(false);
            }
            let group = self.file.get_row_group(self.next_group)?;
            let readers = self
                .columns
                .iter()
                .map(|&column| group.get_column_reader(column));
            self.readers = readers.collect::<Result<_, _>>()?;
            self.next_group += 1;
            if let Some(counter) = self.counter {
                counter.add(group.metadata().compressed_size().unsigned_abs());
            }
        }
    }
}

struct ParquetRow<'a> {
    /// By the file's column numbers.
    columns: &'a [Cells],
    time: usize,
    first_row: u64,
    index: usize,
}

impl Row for ParquetRow<'_> {
    fn cell(&self, column: usize) -> &[u8] {
        self.columns[column].text(self.index)
    }

    fn line(&self) -> u64 {
        self.first_row + self.index as u64
    }

    fn typed_time(&self) -> Option<Written> {
        self.columns[self.time].time(self.index)
    }
}

fn parse(chunk: &Chunk, kinds: &[Kind], rows: &mut Rows) {
    let chosen = rows.columns();
    let mut columns: Vec<Cells> = chosen.names.iter().map(|_| Cells::default()).collect();
    for ((column, values), &kind) in chosen.used().zip(&chunk.columns).zip(kinds) {
        let only_time = chosen.used().filter(|&used| used == chosen.time).count() == 1;
        columns[column] = values.cells(kind, column == chosen.time && only_time);
    }
    for index in 0..chunk.rows {
        let row = ParquetRow {
            columns: &columns,
            time: chosen.time,
            first_row: chunk.first_row,
            index,
        };
        if let Err(fault) = rows.push(&row) {
            rows.reject(&row, fault);
        }
    }
}
