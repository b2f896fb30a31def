//! Arrow's own files: Feather, which has an index at its end, and streams.

use std::fs::File;

use arrow_ipc::reader::{FileReader, StreamReader};

use super::{Decoder, guarded};
use crate::source::Stream;
use crate::{Chooser, Failure, Pieces, Watch};

pub fn open_file<'a>(
    file: File,
    chooser: &dyn Chooser,
    watch: &'a Watch,
) -> Result<Pieces<'a>, Failure> {
    let bytes = file.metadata()?.len();
    let mut batches = guarded("Feather", || FileReader::try_new_buffered(file, None))?;
    let bytes_of_batch = bytes / batches.num_batches().max(1) as u64;
    let decoder = Decoder::new("Feather", &batches.schema(), chooser)?;
    Ok(decoder.pieces(move || {
        let batch = guarded("Feather", || batches.next().transpose())?;
        Ok(batch.inspect(|_| watch.add(bytes_of_batch)))
    }))
}

pub fn open_stream<'a>(stream: Stream<'a>, chooser: &dyn Chooser) -> Result<Pieces<'a>, Failure> {
    let mut batches = guarded("Arrow", || StreamReader::try_new_buffered(stream, None))?;
    let decoder = Decoder::new("Arrow stream", &batches.schema(), chooser)?;
    Ok(decoder.pieces(move || guarded("Arrow", || batches.next().transpose())))
}
