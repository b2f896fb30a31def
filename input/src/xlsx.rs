//! Excel workbooks. One sheet is read, as a table whose header is among its first rows.

use std::fs::File;
use std::io::{BufReader, Write};
use std::sync::mpsc::sync_channel;

use calamine::{Data, DataRef, ExcelDateTime, Reader, SheetType, SheetVisible, Xlsx, XlsxError};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::batch::write_clock;
use crate::text::{LINES_SEARCHED, MOST_COLUMNS, no_header};
use crate::{
    Batch, Chooser, Column, Failure, Lines, Options, Pieces, Schema, Selection, Text, Values,
    Watch, trim,
};

const FORMAT: &str = "Excel";
const PIECE_CELLS: usize = 1 << 15;
/// Excel keeps 15 digits of a number, so an id of this size has been rounded.
const ROUNDED: f64 = 1e15;

type Workbook = Xlsx<BufReader<File>>;

/// A row that is not blank.
#[derive(Default)]
struct Row {
    /// From 1, as Excel shows it.
    number: u64,
    cells: Vec<Data>,
}

struct Header {
    /// The number of its row, or 0 if the columns are only numbered.
    row: u64,
    schema: Schema,
}

pub fn open<'a>(
    (file, sheet): (File, Option<String>),
    options: &Options,
    chooser: &dyn Chooser,
    watch: &Watch,
) -> Result<Pieces<'a>, Failure> {
    watch.add(file.metadata()?.len());
    let mut book = Xlsx::new(BufReader::new(file)).map_err(damaged)?;
    let (sheet, header) = choose_sheet(&mut book, sheet, options, chooser)?;
    let selection = chooser.select(&header.schema)?;

    // The reader of a sheet borrows its workbook, so the two need a thread of their own.
    let (sender, pieces) = sync_channel(2);
    std::thread::spawn(move || {
        let (mut piece, mut cells) = (Vec::new(), 0);
        let read = each_row(&mut book, &sheet, |row| {
            cells += row.cells.len();
            piece.extend((row.number > header.row).then_some(row));
            cells < PIECE_CELLS || {
                cells = 0;
                sender.send(Ok(Some(std::mem::take(&mut piece)))).is_ok()
            }
        });
        // Nobody may be left to receive these.
        let _ = sender.send(read.map(|()| Some(piece)));
        let _ = sender.send(Ok(None));
    });
    let next = move |rows: &mut Vec<Row>| {
        let piece = pieces.recv().map_err(|_| damaged("a sheet is damaged"))??;
        Ok(piece.map(|piece| *rows = piece).is_some())
    };
    Ok(Pieces::new(next, move |rows, emit| {
        emit(decode(rows, &selection));
        Ok(())
    }))
}

fn damaged(cause: impl std::fmt::Display) -> Failure {
    Failure::unreadable(format!("cannot read the workbook: {cause}"))
}

/// The sheet that was named, or else the only visible one that has the columns.
fn choose_sheet(
    book: &mut Workbook,
    named: Option<String>,
    options: &Options,
    chooser: &dyn Chooser,
) -> Result<(String, Header), Failure> {
    let sheets = book.sheets_metadata().iter().filter(|sheet| match &named {
        Some(name) => sheet.name == *name,
        None => sheet.typ == SheetType::WorkSheet && sheet.visible == SheetVisible::Visible,
    });
    let (mut found, mut misses) = (Vec::new(), Vec::new());
    for sheet in Vec::from_iter(sheets.map(|sheet| sheet.name.clone())) {
        let mut head = Vec::new();
        each_row(book, &sheet, |row| {
            head.push(row);
            head.len() < LINES_SEARCHED
        })?;
        match find_header(&head, options, chooser) {
            Ok(header) => found.push((sheet, Ok(header))),
            // Such a sheet may go on with the rows of another, so it must not be passed over.
            Err(_) if starts_with_rows(&head, options) => found.push((sheet, Err(no_header()))),
            Err(failure) => misses.extend((!head.is_empty()).then_some(failure)),
        }
    }
    if let [(first, _), _, ..] = &found[..] {
        let names = Vec::from_iter(found.iter().map(|(name, _)| format!("{name:?}"))).join(", ");
        let problem = format!(
            "the sheets {names} all have rows; choose one by adding \"/{first}\" to the file's path"
        );
        return Err(Failure::Layout(problem, None));
    }
    match (found.pop(), misses.into_iter().next()) {
        (Some((sheet, header)), _) => Ok((sheet, header?)),
        (_, Some(failure)) => Err(failure),
        _ => Err(Failure::unreadable(format!(
            "there are no such rows among the sheets {:?}",
            book.sheet_names()
        ))),
    }
}

/// The first row in which all columns are found. Without one, the nearest miss gives the message.
fn find_header(head: &[Row], options: &Options, chooser: &dyn Chooser) -> Result<Header, Failure> {
    let width = head.iter().map(|row| row.cells.len()).max().unwrap_or(0);
    let mut nearest = (None, Failure::unreadable("the sheet is empty"));
    for row in head {
        let (row, names) = match options.no_header {
            true => (0, (1..=width).map(|number| number.to_string()).collect()),
            false => (row.number, row.texts()),
        };
        let schema = Schema::closed(FORMAT, names);
        let score = Some((chooser.recognised(&schema.names), schema.names.len()));
        match chooser.select(&schema) {
            Ok(Selection {
                time: Some(time), ..
            }) if (options.is_time)(schema.names[time].as_bytes()) => {
                return Err(no_header());
            }
            // A title above the table may be a column's name.
            Ok(_) if schema.names.len() == 1 && width > 1 => {}
            Ok(_) => return Ok(Header { row, schema }),
            Err(failure) if score > nearest.0 => nearest = (score, failure),
            Err(_) => {}
        }
    }
    Err(nearest.1)
}

/// Whether the first two rows have times in the same places.
fn starts_with_rows(head: &[Row], options: &Options) -> bool {
    let time = |row: &Row| {
        row.texts()
            .iter()
            .position(|it| (options.is_time)(it.as_bytes()))
    };
    !options.no_header
        && matches!(head, [first, second, ..] if time(first).is_some() && time(first) == time(second))
}

/// Shows `visit` each row that is not blank, until it returns false.
fn each_row(
    book: &mut Workbook,
    sheet: &str,
    mut visit: impl FnMut(Row) -> bool,
) -> Result<(), Failure> {
    let mut read = || -> Result<(), XlsxError> {
        let (mut cells, mut row) = (book.worksheet_cells_reader(sheet)?, Row::default());
        while let Some(cell) = cells.next_cell()? {
            let (number, column) = (
                u64::from(cell.get_position().0) + 1,
                cell.get_position().1 as usize,
            );
            let is_blank = match cell.get_value() {
                DataRef::String(text) => text.trim().is_empty(),
                DataRef::SharedString(text) => text.trim().is_empty(),
                other => *other == DataRef::Empty,
            };
            if is_blank || column >= MOST_COLUMNS {
                continue;
            }
            if number != row.number && !row.cells.is_empty() && !visit(std::mem::take(&mut row)) {
                return Ok(());
            }
            row.number = number;
            row.cells
                .resize(row.cells.len().max(column + 1), Data::Empty);
            row.cells[column] = cell.get_value().clone().into();
        }
        if !row.cells.is_empty() {
            visit(row);
        }
        Ok(())
    };
    read().map_err(damaged)
}

impl Row {
    fn texts(&self) -> Vec<String> {
        let text = |cell| {
            let mut out = Vec::new();
            spell(cell, false, &mut out);
            String::from_utf8_lossy(trim(&out)).into_owned()
        };
        self.cells.iter().map(text).collect()
    }

    fn cell(&self, position: Option<usize>) -> &Data {
        position
            .and_then(|at| self.cells.get(at))
            .unwrap_or(&Data::Empty)
    }
}

fn decode(rows: &[Row], selection: &Selection) -> Batch<'static> {
    let is_header = |row: &Row| {
        let is_name = |(at, name): &(_, String)| matches!(row.cell(*at), Data::String(it) if it.trim() == name);
        selection.columns.iter().all(is_name)
    };
    let (rows, mut text) = (
        Vec::from_iter(rows.iter().filter(|row| !is_header(row))),
        Text::default(),
    );
    let column = |(position, _): &(Option<usize>, String)| {
        let cells = || rows.iter().map(|row| row.cell(*position));
        // Excel stores a date as its midnight, so only the other rows tell the two apart.
        let has_clocks =
            cells().any(|it| matches!(it, Data::DateTime(time) if time.as_f64().fract() != 0.0));
        let places = cells().map(|cell| text.make(|out| spell(cell, has_clocks, out)));
        Column {
            numbers: cells()
                .map(|it| matches!(it, Data::Float(_) | Data::Int(_)))
                .collect(),
            ..Values::Text(places.collect()).into()
        }
    };
    let columns = selection.columns.iter().map(column).collect();
    let hash = |row: &&Row| {
        (row.texts().iter()).fold(0, |all, cell| xxh3_64_with_seed(cell.as_bytes(), all))
    };
    Batch {
        text,
        columns,
        rows: rows.len(),
        lines: Lines::Listed(rows.iter().map(|row| row.number).collect()),
        hashes: rows
            .iter()
            .filter(|_| selection.hashes_records)
            .map(hash)
            .collect(),
        refused: Vec::new(),
    }
}

/// Writes a cell as a CSV file of the same table would hold it.
fn spell(cell: &Data, has_clocks: bool, out: &mut Vec<u8>) {
    // Writing to a vector cannot fail.
    let _ = match cell {
        Data::Float(number) if number.abs() >= ROUNDED => write!(out, "{number:.14e}"),
        Data::DateTime(time) => spell_time(time, has_clocks, out),
        other => write!(out, "{other}"),
    };
}

fn spell_time(time: &ExcelDateTime, has_clocks: bool, out: &mut Vec<u8>) -> std::io::Result<()> {
    let days = time.as_f64();
    if time.is_duration() || days < 1.0 {
        write_clock(
            ((days * 86_400_000.0).round() as i64).saturating_mul(1000),
            out,
        );
        return Ok(());
    }
    // No later date can be shown in Excel.
    if !(1.0..3e6).contains(&days) {
        return write!(out, "{days}");
    }
    let (year, month, day, hour, minute, second, millis) = time.to_ymd_hms_milli();
    write!(out, "{year:04}-{month:02}-{day:02}")?;
    if has_clocks || days.fract() != 0.0 {
        write!(out, " {hour:02}:{minute:02}:{second:02}")?;
    }
    match millis {
        0 => Ok(()),
        _ => write!(out, ".{millis:03}"),
    }
}
