//! Rows of cells, written as an aligned table, CSV or JSON.

use std::io::{BufWriter, Write};

use anyhow::Result;

use super::aligned::Aligned;
use super::{Cell, Stdout, stdout};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// Aligned columns, for people
    Table,
    /// A header, then one record a line
    Csv,
    /// An array with one object a row
    Json,
}

/// The `--format` flag, for commands to flatten into their arguments.
#[derive(Clone, Copy, clap::Args)]
pub struct FormatArg {
    /// How to print the result
    #[arg(long, value_enum, ignore_case = true, default_value = "table")]
    pub format: Format,
}

/// A table on its way to standard output, in bounded memory however long it is.
pub struct Table(Sink);

enum Sink {
    Aligned(Aligned),
    Csv(Box<csv::Writer<BufWriter<Stdout>>>),
    Json {
        out: BufWriter<Stdout>,
        names: Vec<String>,
        has_rows: bool,
    },
}

impl Table {
    pub fn new(format: Format, columns: impl IntoIterator<Item: Into<Cell>>) -> Result<Self> {
        let columns = columns.into_iter().map(Into::into);
        Ok(Self(match format {
            Format::Table => {
                let mut aligned = Aligned::default();
                aligned.row(columns)?;
                Sink::Aligned(aligned)
            }
            Format::Csv => {
                let mut out = csv::Writer::from_writer(stdout());
                out.write_record(columns.map(|column| column.for_csv()))?;
                Sink::Csv(Box::new(out))
            }
            Format::Json => Sink::Json {
                out: stdout(),
                names: columns.map(|column| column.for_json()).collect(),
                has_rows: false,
            },
        }))
    }

    /// Adds a row with one cell for each column.
    pub fn row(&mut self, cells: impl IntoIterator<Item = Cell>) -> Result<()> {
        let cells = cells.into_iter();
        match &mut self.0 {
            Sink::Aligned(aligned) => aligned.row(cells)?,
            Sink::Csv(out) => out.write_record(cells.map(|cell| cell.for_csv()))?,
            Sink::Json {
                out,
                names,
                has_rows,
            } => {
                out.write_all(if *has_rows { b",\n  {" } else { b"[\n  {" })?;
                for (column, (name, cell)) in names.iter().zip(cells).enumerate() {
                    let comma = if column == 0 { "" } else { ", " };
                    write!(out, "{comma}{name}: {}", cell.for_json())?;
                }
                out.write_all(b"}")?;
                *has_rows = true;
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        match self.0 {
            Sink::Aligned(mut aligned) => aligned.flush()?,
            Sink::Csv(mut out) => out.flush()?,
            Sink::Json {
                mut out, has_rows, ..
            } => {
                out.write_all(if has_rows { b"\n]\n" } else { b"[]\n" })?;
                out.flush()?;
            }
        }
        Ok(())
    }

    /// Prints one record: a name and its value on each line for people, one row for programs.
    pub fn record(format: Format, fields: Vec<(&str, Cell)>) -> Result<()> {
        if format == Format::Table {
            let mut aligned = Aligned::default();
            for (name, value) in fields {
                aligned.row([name.replace('_', " ").into(), value])?;
            }
            return aligned.flush();
        }
        let (names, values): (Vec<_>, Vec<_>) = fields.into_iter().unzip();
        let mut table = Self::new(format, names)?;
        table.row(values)?;
        table.finish()
    }
}
