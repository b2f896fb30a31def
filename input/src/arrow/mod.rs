//! Arrow record batches, as DataFrames hand them over. Columns that are not wanted are never read.

mod column;
mod paths;

use arrow_array::{RecordBatch, RecordBatchReader};

use self::column::Dictionaries;
use self::paths::Paths;
use crate::batch::{Batch, Lines, Text};
use crate::{Chooser, Failure, Pieces, Schema, Watch};

/// A DataFrame may be one record batch, so workers take slices of this many rows.
const PIECE_ROWS: usize = 1 << 17;
/// A batch has as many rows as keep it in a core's cache.
const BATCH_ROWS: usize = 8192;

/// Some rows, and the number of the first.
type Piece = Option<(RecordBatch, u64)>;

pub fn open<'a>(
    mut batches: Box<dyn RecordBatchReader + Send + 'a>,
    chooser: &dyn Chooser,
    watch: &'a Watch,
) -> Result<Pieces<'a>, Failure> {
    let paths = Paths::of(&batches.schema());
    let selection = chooser.select(&Schema {
        open: paths.open(),
        ..Schema::closed("Arrow", paths.names())
    })?;
    let wanted = (selection.columns.iter()).map(|(at, name)| paths.locate(*at, name));
    let wanted = wanted.collect::<Result<Vec<_>, _>>()?;

    let (mut rest, mut rows_read) = (RecordBatch::new_empty(batches.schema()), 0);
    let next = move |piece: &mut Piece| {
        while rest.num_rows() == 0 {
            let Some(batch) = batches.next() else {
                return Ok(false);
            };
            rest = batch.map_err(|error| Failure::unreadable(error.to_string()))?;
        }
        let rows = rest.num_rows().min(PIECE_ROWS);
        let taken = rest.slice(0, rows);
        let sizes = taken
            .columns()
            .iter()
            .map(|it| it.to_data().get_slice_memory_size());
        watch.add(sizes.flatten().sum::<usize>() as u64);
        *piece = Some((taken, rows_read + 1));
        rest = rest.slice(rows, rest.num_rows() - rows);
        rows_read += rows as u64;
        Ok(true)
    };
    Ok(Pieces::new(next, move |piece, emit| {
        let Some((piece, first_row)) = piece else {
            return Ok(());
        };
        let mut dictionaries = Dictionaries::default();
        for done in (0..piece.num_rows()).step_by(BATCH_ROWS) {
            let rows = BATCH_ROWS.min(piece.num_rows() - done);
            let (slice, mut text) = (piece.slice(done, rows), Text::default());
            let columns = wanted
                .iter()
                .map(|it| it.read(&slice, &mut text, &mut dictionaries));
            let batch = Batch {
                columns: columns.collect::<Result<_, _>>()?,
                lines: Lines::Counted(first_row + done as u64),
                hashes: Vec::new(),
                refused: Vec::new(),
                text,
                rows,
            };
            if !emit(batch) {
                break;
            }
        }
        Ok(())
    }))
}
