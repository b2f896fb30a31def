//! Where a log comes from, and its bytes once decompressed.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::{Error, Result};

const GZIP: &[u8] = &[0x1f, 0x8b];
const ZSTD: &[u8] = &[0x28, 0xb5, 0x2f, 0xfd];
const ZIP: &[u8] = b"PK\x03\x04";
const PARQUET: &[u8] = b"PAR1";

pub(super) type Stream<'a> = Box<dyn Read + Send + 'a>;

/// One log to import. Its format and compression are told from its content.
pub struct Input<'a> {
    name: String,
    source: Source<'a>,
}

enum Source<'a> {
    File(PathBuf),
    Reader(Stream<'a>),
}

pub(super) enum Content<'a> {
    Text(Stream<'a>),
    /// With the path, if the stream is a plain file that can be read out of order.
    #[cfg_attr(not(feature = "parquet"), expect(dead_code))]
    Parquet(Stream<'a>, Option<PathBuf>),
}

impl<'a> Input<'a> {
    /// A file.
    pub fn file(path: impl Into<PathBuf>) -> Input<'a> {
        let path = path.into();
        Input {
            name: path.display().to_string(),
            source: Source::File(path),
        }
    }

    /// A stream, with the name that messages give it.
    pub fn reader(name: impl Into<String>, reader: impl Read + Send + 'a) -> Input<'a> {
        Input {
            name: name.into(),
            source: Source::Reader(Box::new(reader)),
        }
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn size(&self) -> Result<Option<u64>> {
        let Source::File(path) = &self.source else {
            return Ok(None);
        };
        let file = self.name.clone();
        let metadata = path
            .metadata()
            .map_err(|cause| Error::Read { file, cause })?;
        Ok(metadata.is_file().then_some(metadata.len()))
    }

    pub(super) fn open(self, counter: &'a Counter) -> io::Result<Content<'a>> {
        let (inner, path): (Stream, _) = match self.source {
            Source::File(path) => (Box::new(File::open(&path)?), Some(path)),
            Source::Reader(reader) => (reader, None),
        };
        let (magic, stream) = peek(Box::new(Counted { inner, counter }))?;
        let plain = !magic.starts_with(GZIP) && magic != ZSTD;
        let (magic, stream) = match &magic[..] {
            _ if plain => (magic, stream),
            ZSTD => peek(Box::new(zstd::Decoder::new(stream)?))?,
            _ => peek(Box::new(flate2::read::MultiGzDecoder::new(stream)))?,
        };
        match &magic[..] {
            PARQUET => Ok(Content::Parquet(
                stream,
                path.filter(|path| plain && path.is_file()),
            )),
            ZIP => Err(io::Error::other(
                "this is a zip archive or a spreadsheet; unpack it, or save it as CSV",
            )),
            _ => {
                let mut decoder = encoding_rs_io::DecodeReaderBytesBuilder::new();
                let decoder = decoder.utf8_passthru(true).strip_bom(true);
                Ok(Content::Text(Box::new(decoder.build(stream))))
            }
        }
    }
}

/// The first four bytes, and the stream with them put back.
fn peek(mut stream: Stream<'_>) -> io::Result<(Vec<u8>, Stream<'_>)> {
    let mut magic = Vec::new();
    stream.by_ref().take(4).read_to_end(&mut magic)?;
    Ok((magic.clone(), Box::new(Cursor::new(magic).chain(stream))))
}

/// The bytes read from all inputs so far.
#[derive(Default)]
pub(super) struct Counter(AtomicU64);

impl Counter {
    pub fn add(&self, bytes: u64) {
        self.0.fetch_add(bytes, Ordering::Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

struct Counted<'a> {
    inner: Stream<'a>,
    counter: &'a Counter,
}

impl Read for Counted<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.inner.read(buffer)?;
        self.counter.add(read as u64);
        Ok(read)
    }
}
