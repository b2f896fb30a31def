//! Parquet. Row groups are decoded side by side into Arrow arrays, and only the selected columns.

mod file;
mod types;

use std::fs::File;

use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};

use self::file::SharedFile;
use crate::arrow::{BATCH_ROWS, Decoder, guarded};
use crate::{Chooser, Emit, Failure, Pieces, Watch};

const FORMAT: &str = "Parquet";
/// A batch of wide rows has fewer of them, so that it stays in a core's cache.
const BATCH_BYTES: u64 = 1 << 20;

#[derive(Default)]
struct Group {
    index: usize,
    first_row: u64,
}

struct Reader {
    file: SharedFile,
    metadata: ArrowReaderMetadata,
    /// The file's columns to decode.
    columns: Vec<usize>,
    decoder: Decoder,
}

pub fn open<'a>(
    file: File,
    chooser: &dyn Chooser,
    watch: &'a Watch,
) -> Result<Pieces<'a>, Failure> {
    let file = SharedFile::new(file)?;
    let written = guarded(FORMAT, || {
        ArrowReaderMetadata::load(&file, ArrowReaderOptions::new())
    })?;
    let footer = written.metadata().clone();
    let retyped = |is_local| {
        let schema = types::preferred(written.schema(), &footer, is_local);
        let options = ArrowReaderOptions::new().with_schema(schema.into());
        guarded(FORMAT, || {
            ArrowReaderMetadata::try_new(footer.clone(), options)
        })
    };
    let mut metadata = retyped(false)?;
    let decoder = Decoder::new(FORMAT, metadata.schema(), chooser)?;
    if decoder.selection.has_local_times {
        metadata = retyped(true)?;
    }
    let columns = match decoder.selection.hashes_records {
        true => (0..metadata.parquet_schema().num_columns()).collect(),
        false => decoder
            .wanted
            .iter()
            .flat_map(|(leaf, _)| leaf.primitives.clone())
            .collect(),
    };
    let reader = Reader {
        file,
        metadata,
        columns,
        decoder,
    };

    let (mut groups, mut rows_read) = (0..footer.num_row_groups(), 0u64);
    let next = move |group: &mut Group| {
        let Some(index) = groups.next() else {
            return Ok(false);
        };
        (group.index, group.first_row) = (index, rows_read.saturating_add(1));
        rows_read = rows_read.saturating_add(footer.row_group(index).num_rows().unsigned_abs());
        let sizes = footer
            .row_group(index)
            .columns()
            .iter()
            .map(|it| it.compressed_size());
        sizes.for_each(|size| watch.add(size.unsigned_abs()));
        Ok(true)
    };
    Ok(Pieces::new(next, move |group, emit| {
        reader.decode(group, emit)
    }))
}

impl Reader {
    fn decode(&self, group: &Group, emit: &mut Emit) -> Result<(), Failure> {
        let counts = self.metadata.metadata().row_group(group.index);
        let total = counts.num_rows().unsigned_abs();
        let mut batches = guarded(FORMAT, || {
            let sizes = self
                .columns
                .iter()
                .map(|&at| counts.column(at).uncompressed_size());
            let bytes = sizes.fold(1u64, |sum, size| sum.saturating_add(size.unsigned_abs()));
            let rows = (BATCH_BYTES.saturating_mul(total) / bytes).clamp(16, BATCH_ROWS as u64);
            let columns = self.columns.iter().copied();
            ParquetRecordBatchReaderBuilder::new_with_metadata(
                self.file.clone(),
                self.metadata.clone(),
            )
            .with_row_groups(vec![group.index])
            .with_projection(ProjectionMask::leaves(
                self.metadata.parquet_schema(),
                columns,
            ))
            .with_batch_size(rows as usize)
            .build()
        })?;
        let (mut done, mut dictionaries) = (0, Vec::new());
        while let Some(rows) = guarded(FORMAT, || batches.next().transpose())? {
            let first_row = group.first_row.saturating_add(done);
            if !emit(self.decoder.decode(&rows, first_row, &mut dictionaries)?) {
                return Ok(());
            }
            done += rows.num_rows() as u64;
        }
        match done == total {
            true => Ok(()),
            false => Err(Failure::unreadable(format!(
                "the Parquet file is damaged: a row group has {done} rows, and should have {total}"
            ))),
        }
    }
}
