//! The readers. Each finds the names of a file's columns, has the job's chooser pick among them,
//! and then yields those as [batches](super::batch).

mod access_log;
mod aligned;
#[cfg(feature = "arrow")]
mod arrow;
mod chunks;
mod header;
pub(super) mod json;
#[cfg(feature = "parquet")]
mod parquet;
mod separated;
mod table;

use super::fault::Failure;
use super::input::Content;
use super::layout::Layout;
use super::pipeline::Job;

/// Reads one file to its end, and returns how. One that is blank has no layout.
pub(super) fn read(content: Content, job: Job) -> Result<Option<Layout>, Failure> {
    let stream = match content {
        Content::Text(stream) => stream,
        #[cfg(feature = "parquet")]
        Content::Parquet(file) => return parquet::read(file, job).map(Some),
        #[cfg(not(feature = "parquet"))]
        Content::Parquet(_file) => {
            let problem = "this is Parquet, and bitshelf was built without its `parquet` feature";
            return Err(Failure::unreadable(problem));
        }
        #[cfg(feature = "arrow")]
        Content::Arrow(batches) => return arrow::read(batches, job).map(Some),
        Content::Zip(_) => unreachable!("inputs open their archives"),
    };
    let text = encoding_rs_io::DecodeReaderBytesBuilder::new()
        .encoding(job.rules.encoding)
        .bom_override(true)
        .utf8_passthru(true)
        .strip_bom(true)
        .build(stream);
    let mut chunks = chunks::Chunks::new(Box::new(text))?;
    let is_comment = |line: &[u8]| line.starts_with(b"#") || line.starts_with(b"//");
    let first =
        chunks::lines(chunks.head()).take_while(|line| is_comment(&chunks.head()[line.clone()]));
    let comments = first.last().map_or(0, |line| line.end);
    let head = chunks.head()[comments..].trim_ascii_start();
    let is_array = head
        .strip_prefix(b"[")
        .map(|rest| rest.trim_ascii_start().first());
    match (head.first(), is_array) {
        (None, _) if chunks.is_whole() && comments == 0 => Ok(None),
        (Some(b'{'), _) | (_, Some(None | Some(b'{' | b']'))) => {
            chunks.skip(comments);
            json::read(chunks, job)
        }
        _ if access_log::is_meant(head, job.rules.import) => {
            access_log::read(chunks, job).map(Some)
        }
        _ => table::read(chunks, job).map(Some),
    }
}
