//! Columns that are made of others.

use bitshelf_input::{Batch, Column, Place, Values, trim};

use crate::time;

/// In each row, the cell of the first of `columns` that has a value.
pub fn first_of(batch: &mut Batch, columns: &[usize]) -> Column {
    let (mut cells, mut scratch, mut copy) = (vec![Place::default(); batch.rows], vec![], vec![]);
    let mut numbers = vec![false; batch.rows];
    for column in columns.iter().map(|&column| &batch.columns[column]) {
        for (row, cell) in cells
            .iter_mut()
            .enumerate()
            .filter(|(_, cell)| cell.is_empty())
        {
            numbers[row] = column.is_number(row);
            *cell = match &column.values {
                Values::Text(places) => places[row],
                _ => {
                    column
                        .cell(&batch.text, row, &mut scratch)
                        .clone_into(&mut copy);
                    batch.text.add(&copy)
                }
            };
        }
    }
    Column {
        numbers,
        ..Values::Text(cells).into()
    }
}

/// Each date with its time of day. With `has_format`, the two are only put side by side.
pub fn date_and_clock(batch: &mut Batch, [dates, clocks]: [usize; 2], has_format: bool) -> Column {
    if let Values::Times { micros, utc } = &batch.columns[clocks].values {
        let (micros, utc, nulls) = (micros.clone(), *utc, batch.columns[clocks].nulls.clone());
        return Column {
            nulls,
            ..Values::Times { micros, utc }.into()
        };
    }
    let (mut cells, mut scratch, mut both) = (Vec::new(), [vec![], vec![]], vec![]);
    for row in 0..batch.rows {
        let [a, b] = &mut scratch;
        let (date, clock) = (
            trim(batch.cell(dates, row, a)),
            trim(batch.cell(clocks, row, b)),
        );
        let parts: [&[u8]; 3] = match clock {
            [] => [date, b"", b""],
            _ if has_format => [date, b" ", clock],
            // A spreadsheet writes a date as its midnight.
            _ if is_clock(clock) => [date.strip_suffix(b" 00:00:00").unwrap_or(date), b" ", clock],
            _ if time::parse(clock).is_ok() => [b"", b"", clock],
            // A bare number may be a duration, so it must not pass for an hour.
            _ => [date, b" + ", clock],
        };
        both.clear();
        parts.iter().for_each(|part| both.extend_from_slice(part));
        cells.push(batch.text.add(&both));
    }
    Values::Text(cells).into()
}

/// Whether a cell starts like `9:30` or `9 PM`.
fn is_clock(cell: &[u8]) -> bool {
    let digits = cell.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let rest = cell[digits..].trim_ascii_start();
    matches!(digits, 1 | 2)
        && matches!(
            rest,
            [b':', ..] | [b'a' | b'A' | b'p' | b'P', b'm' | b'M' | b'.', ..]
        )
}
