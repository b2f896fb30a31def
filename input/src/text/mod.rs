//! The formats of text, and how they are told apart.

mod access_log;
mod aligned;
mod chunks;
mod header;
pub mod json;
mod separated;
mod snowplow;
mod table;
mod w3c;

use crate::source::Stream;
use crate::{Chooser, Failure, Options, Pieces};

#[cfg(feature = "xlsx")]
pub use header::no_header;

/// As many as a spreadsheet has.
pub const MOST_COLUMNS: usize = 16_384;
/// A header is among this many lines at the start of a table.
pub const LINES_SEARCHED: usize = 100;

pub fn open<'a>(
    stream: Stream<'a>,
    options: &Options,
    chooser: &dyn Chooser,
) -> Result<Option<Pieces<'a>>, Failure> {
    let text = encoding_rs_io::DecodeReaderBytesBuilder::new()
        .encoding(options.encoding)
        .bom_override(true)
        .utf8_passthru(true)
        .strip_bom(true)
        .build(stream);
    let mut chunks = chunks::Chunks::new(Box::new(text))?;
    if w3c::first_fields(chunks.head()).is_some() && !options.no_header {
        return w3c::open(chunks, chooser).map(Some);
    }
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
            json::open(chunks, chooser)
        }
        _ if access_log::is_meant(head, options) => access_log::open(chunks, chooser).map(Some),
        _ => table::open(chunks, options, chooser).map(Some),
    }
}
