//! Tells the format of an input and finds the cells in it.

mod aligned;
mod chunks;
mod delimited;
mod header;
mod json;
#[cfg(feature = "parquet")]
mod parquet;
mod table;

use super::FileSummary;
use super::input::{Content, Counter, Input};
use super::pipeline::Job;
use crate::Result;

/// Reads one input to its end. One that is blank has no summary.
pub(super) fn read<'a>(
    input: Input<'a>,
    counter: &'a Counter,
    job: Job,
) -> Result<Option<FileSummary>> {
    let stream = match input.open(counter).map_err(|cause| job.unreadable(cause))? {
        Content::Text(stream) => stream,
        #[cfg(feature = "parquet")]
        Content::Parquet(stream, path) => {
            return parquet::read(stream, path, counter, job).map(Some);
        }
        #[cfg(not(feature = "parquet"))]
        Content::Parquet(..) => {
            let problem = "this is Parquet, and bitshelf was built without its `parquet` feature";
            return Err(job.unreadable(std::io::Error::other(problem)));
        }
    };
    let mut chunks = chunks::Chunks::new(stream).map_err(|cause| job.unreadable(cause))?;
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
        _ => table::read(chunks, job).map(Some),
    }
}
