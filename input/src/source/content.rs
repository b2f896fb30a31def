//! Tells what a file holds from its first bytes, and decompresses it.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek};

use super::Watch;
use crate::failure::invalid;

pub type Stream<'a> = Box<dyn Read + Send + 'a>;

/// One file, decompressed, and ready to be [opened](crate::open).
pub struct Content<'a>(pub(crate) Kind<'a>);

/// A format with an index at its end needs a file.
#[allow(dead_code, reason = "a build may lack the reader of a format")]
pub enum Kind<'a> {
    Text(Stream<'a>),
    ArrowStream(Stream<'a>),
    Parquet(File),
    Feather(File),
    Zip(File),
    /// With the name of the sheet to read, if one was given.
    Workbook((File, Option<String>)),
    #[cfg(feature = "arrow")]
    Arrow(Box<dyn arrow_array::RecordBatchReader + Send + 'a>),
    /// The list of an export's files, which holds no rows.
    Manifest,
}

/// Enough to reach the mark of a tar archive.
const MAGIC_BYTES: u64 = 262;

/// Formats that would otherwise be taken for garbled text: where their mark is, and their name.
const FOREIGN: [(usize, &[u8], &str); 13] = [
    (4, b"1AY&SY", "compressed with bzip2"),
    (0, b"\xfd7zXZ\0", "compressed with xz"),
    (0, b"\x04\x22\x4d\x18", "compressed with LZ4"),
    (0, b"\xff\x06\0\0sNaPpY", "compressed with Snappy"),
    (0, b"\x1f\x9d", "compressed with Unix compress"),
    (0, b"7z\xbc\xaf\x27\x1c", "a 7z archive"),
    (0, b"Rar!\x1a\x07", "a RAR archive"),
    (256, b"\0ustar", "a tar archive"),
    (
        0,
        b"\xd0\xcf\x11\xe0",
        "an Excel workbook that is encrypted or in the old xls format",
    ),
    (0, b"Obj\x01", "an Avro file"),
    (0, b"FEA1\0\0\0\0", "a Feather file of version 1"),
    (0, b"SQLite format 3\0", "an SQLite database"),
    (0, b"PARE\x15", "an encrypted Parquet file"),
];

/// Formats whose mark could start a header, as in `ORCID`. Bytes that are no text must follow it.
const FOREIGN_WORDS: [(&[u8], &str); 5] = [
    (b"ORC", "an ORC file"),
    (
        b"REDIS0",
        "a Redis dump, from which a Redis server can be started and migrated",
    ),
    (
        b"VALKEY0",
        "a Valkey dump, from which a Valkey server can be started and migrated",
    ),
    (b"PGDMP", "a PostgreSQL dump"),
    (b"%PDF-", "a PDF document"),
];

impl<'a> Kind<'a> {
    pub fn of_file(name: &str, mut file: File, watch: &'a Watch) -> io::Result<Kind<'a>> {
        let magic = magic(&mut file)?;
        file.rewind()?;
        match Kind::indexed(&magic) {
            Some(kind) => Ok(kind(file)),
            None => Kind::of_stream(name, watch.counted(Box::new(file)), watch),
        }
    }

    pub fn of_stream(name: &str, stream: Stream<'a>, watch: &'a Watch) -> io::Result<Kind<'a>> {
        let (magic, stream) = peek(stream)?;
        let (magic, stream) = match magic[..] {
            [0x1f, 0x8b, ..] => peek(Box::new(flate2::read::MultiGzDecoder::new(stream)))?,
            // Parallel compressors start with a frame that decoders skip.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                peek(Box::new(zstd::Decoder::new(stream)?))?
            }
            _ => (magic, stream),
        };
        let mut stream = watch.cancellable(stream);
        if let Some(kind) = Kind::indexed(&magic) {
            let mut copy = tempfile::tempfile()?;
            io::copy(&mut stream, &mut copy)?;
            return Ok(kind(copy));
        }
        match foreign(&magic) {
            Some(what) => Err(invalid(format!(
                "this is {what}; an import reads text, Parquet, Arrow and xlsx, plain or in gzip, zstd or zip"
            ))),
            None if magic.starts_with(&[0xff; 4]) => Ok(Kind::ArrowStream(stream)),
            None if is_manifest(name, &magic) => Ok(Kind::Manifest),
            None => Ok(Kind::Text(stream)),
        }
    }

    fn indexed(magic: &[u8]) -> Option<fn(File) -> Kind<'a>> {
        match magic.first_chunk()? {
            b"PAR1" => Some(Kind::Parquet),
            b"PK\x03\x04" | b"PK\x05\x06" => Some(Kind::Zip),
            _ if magic.starts_with(b"ARROW1\0\0") => Some(Kind::Feather),
            _ => None,
        }
    }
}

fn foreign(magic: &[u8]) -> Option<&'static str> {
    let is_marked = |at, mark| magic.get(at..).is_some_and(|rest| rest.starts_with(mark));
    let marked = FOREIGN.iter().find(|(at, mark, _)| is_marked(*at, mark));
    let is_binary = magic.iter().any(|byte| matches!(byte, ..b'\t' | 0xfe..));
    let worded = FOREIGN_WORDS
        .iter()
        .find(|(word, _)| is_binary && is_marked(0, word));
    marked.map(|it| it.2).or(worded.map(|it| it.1))
}

/// PostHog, Redshift and others write a list of an export's files beside them. Its name alone is no
/// proof, since a log may be called `manifest.json` too.
fn is_manifest(name: &str, magic: &[u8]) -> bool {
    let name = name
        .rsplit(['/', '\\'])
        .next()
        .unwrap_or(name)
        .to_ascii_lowercase();
    let mut start = magic.to_vec();
    start.retain(|byte| !byte.is_ascii_whitespace());
    let lists = [r#"{"files":["#, r#"{"entries":["#, r#"{"fileLocations":["#];
    name.contains("manifest") && lists.iter().any(|list| start.starts_with(list.as_bytes()))
}

fn magic(reader: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut magic = Vec::new();
    reader.take(MAGIC_BYTES).read_to_end(&mut magic)?;
    Ok(magic)
}

/// The first bytes, and the stream with them put back.
fn peek(mut stream: Stream<'_>) -> io::Result<(Vec<u8>, Stream<'_>)> {
    let magic = magic(&mut stream)?;
    Ok((magic.clone(), Box::new(Cursor::new(magic).chain(stream))))
}
