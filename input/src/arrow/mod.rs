//! Arrow record batches: those of a DataFrame, of a Feather file, or decoded from Parquet.

mod column;
mod hash;
pub mod ipc;
mod pandas;
mod paths;

use std::panic::{AssertUnwindSafe, catch_unwind};

use arrow_array::{RecordBatch, RecordBatchReader};

use self::column::LastDictionary;
use self::paths::{Leaf, Paths};
use crate::{Batch, Chooser, Failure, Lines, Pieces, Schema, Selection, Text, Watch};

#[cfg(feature = "parquet")]
pub use self::paths::UUID;

/// A DataFrame may be one record batch, so workers take slices of this many rows.
const PIECE_ROWS: usize = 1 << 17;
/// A batch has as many rows as keep it in a core's cache.
pub const BATCH_ROWS: usize = 8192;

/// Some rows, and the number of the first.
type Piece = Option<(RecordBatch, u64)>;

/// Turns record batches of one schema into batches of the selected columns.
pub struct Decoder {
    pub selection: Selection,
    /// For each selected column its leaf, and the key to look for if that holds pairs.
    pub wanted: Vec<(Leaf, Option<String>)>,
}

/// Reads record batches that are in memory.
pub fn open<'a>(
    mut batches: Box<dyn RecordBatchReader + Send + 'a>,
    chooser: &dyn Chooser,
    watch: &'a Watch,
) -> Result<Pieces<'a>, Failure> {
    let decoder = Decoder::new("Arrow", &batches.schema(), chooser)?;
    Ok(decoder.pieces(move || {
        let batch = batches.next().transpose();
        let batch = batch.map_err(|error| Failure::unreadable(error.to_string()))?;
        let columns = batch.iter().flat_map(RecordBatch::columns);
        let sizes = columns.flat_map(|it| it.to_data().get_slice_memory_size());
        watch.add(sizes.sum::<usize>() as u64);
        Ok(batch)
    }))
}

impl Decoder {
    pub fn new(
        format: &'static str,
        schema: &arrow_schema::Schema,
        chooser: &dyn Chooser,
    ) -> Result<Decoder, Failure> {
        let paths = Paths::of(schema);
        let selection = chooser.select(&Schema {
            open: paths.open(),
            unreadable: paths.unreadable(),
            ..Schema::closed(format, paths.names())
        })?;
        let wanted =
            (selection.columns.iter()).map(|(at, name)| paths.locate(*at, name, &selection));
        let wanted = wanted.collect::<Result<_, _>>()?;
        Ok(Decoder { selection, wanted })
    }

    /// Cuts the record batches that `next_batch` returns into pieces.
    fn pieces<'a>(
        self,
        mut next_batch: impl FnMut() -> Result<Option<RecordBatch>, Failure> + Send + 'a,
    ) -> Pieces<'a> {
        let (mut rest, mut rows_read) = (None::<RecordBatch>, 0);
        let next = move |piece: &mut Piece| {
            let batch = match rest.take() {
                Some(rest) => rest,
                None if let Some(batch) = next_batch()? => batch,
                None => return Ok(false),
            };
            let (all, rows) = (batch.num_rows(), batch.num_rows().min(PIECE_ROWS));
            *piece = Some((batch.slice(0, rows), rows_read + 1));
            rest = (rows < all).then(|| batch.slice(rows, all - rows));
            rows_read += rows as u64;
            Ok(true)
        };
        Pieces::new(next, move |piece, emit| {
            let Some((piece, first_row)) = piece else {
                return Ok(());
            };
            let mut dictionaries = Vec::new();
            for done in (0..piece.num_rows()).step_by(BATCH_ROWS) {
                let slice = piece.slice(done, BATCH_ROWS.min(piece.num_rows() - done));
                if !emit(self.decode(&slice, first_row + done as u64, &mut dictionaries)?) {
                    break;
                }
            }
            Ok(())
        })
    }

    /// `dictionaries` is kept from one call to the next, so that a dictionary is copied only once.
    pub fn decode(
        &self,
        rows: &RecordBatch,
        first_row: u64,
        dictionaries: &mut Vec<LastDictionary>,
    ) -> Result<Batch<'static>, Failure> {
        dictionaries.resize_with(self.wanted.len(), Default::default);
        let mut text = Text::default();
        let columns = (self.wanted.iter().zip(dictionaries)).map(|((leaf, key), dictionary)| {
            leaf.read(rows, key.as_deref(), &mut text, dictionary)
        });
        Ok(Batch {
            columns: columns.collect::<Result<_, _>>()?,
            text,
            rows: rows.num_rows(),
            lines: Lines::Counted(first_row),
            hashes: match self.selection.hashes_records {
                true => hash::of_rows(rows),
                false => Vec::new(),
            },
            refused: Vec::new(),
        })
    }
}

/// Runs a decoder of the Arrow project. Those panic on some damaged files.
pub fn guarded<T, E: ToString>(
    format: &str,
    read: impl FnOnce() -> Result<T, E>,
) -> Result<T, Failure> {
    let problem = match catch_unwind(AssertUnwindSafe(read)) {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) => {
            let cause = error.to_string();
            let cause = cause.rsplit("error: ").next().unwrap_or_default();
            format!("cannot read the {format} file: {cause}")
        }
        Err(_) => format!("the {format} file is damaged"),
    };
    Err(Failure::unreadable(problem))
}
