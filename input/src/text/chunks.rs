//! Cuts a stream of text into chunks of whole records.

use std::io::{self, Read};
use std::ops::Range;

use memchr::{memchr, memchr_iter};
use xxhash_rust::xxh3::xxh3_64;

use crate::batch::{Batch, Lines, Place, Refused, Text, Values};
use crate::source::Stream;
use crate::{Failure, Remedy, Selection};

/// Small enough that a chunk and its batch stay in a core's cache.
const CHUNK_BYTES: usize = 256 << 10;
const HEAD_BYTES: usize = 512 << 10;
const LONGEST_RECORD: usize = 16 << 20;
/// How many refused records of a chunk are described in detail.
const EXAMPLES: usize = 10;

#[derive(Default)]
pub struct Chunk {
    /// Longer than the text, so that it need not be zeroed before each read.
    buffer: Vec<u8>,
    length: usize,
    first_line: u64,
    pub lines: usize,
    line_end: u8,
    /// The places of the records, if cutting had to find them anyway.
    pub records: Vec<Range<usize>>,
}

impl Chunk {
    pub fn text(&self) -> &[u8] {
        &self.buffer[..self.length]
    }

    pub fn line_at(&self, position: usize) -> u64 {
        self.first_line + memchr_iter(self.line_end, &self.buffer[..position]).count() as u64
    }
}

/// Collects the rows of a chunk as columns of text.
pub struct Cells<'a> {
    pub text: Text<'a>,
    chunk: &'a Chunk,
    columns: Vec<Vec<Place>>,
    starts: Vec<u32>,
    hashes: Option<Vec<u64>>,
    refused: Vec<Refused>,
}

impl<'a> Cells<'a> {
    pub fn new(chunk: &'a Chunk, selection: &Selection) -> Cells<'a> {
        let columns = selection.columns.len();
        let rows = chunk.lines.min(CHUNK_BYTES / 16 / columns.max(1) * 4) + 1;
        Cells {
            text: Text::new(chunk.text()),
            chunk,
            columns: (0..columns).map(|_| Vec::with_capacity(rows)).collect(),
            starts: Vec::with_capacity(rows),
            hashes: selection.hashes_records.then(Vec::new),
            refused: Vec::new(),
        }
    }

    /// Adds a record as a row, with a cell for each column.
    #[inline(always)]
    pub fn push(&mut self, record: Range<usize>, cells: impl Iterator<Item = Place>) {
        self.starts.push(record.start as u32);
        if let Some(hashes) = &mut self.hashes {
            hashes.push(xxh3_64(self.text.source[record].trim_ascii()));
        }
        for (column, cell) in self.columns.iter_mut().zip(cells) {
            column.push(cell);
        }
    }

    /// Takes all rows at once: their records, and the cells of each column.
    pub fn set(
        &mut self,
        records: impl Iterator<Item = Range<usize>> + Clone,
        columns: Vec<Vec<Place>>,
    ) {
        self.starts = records.clone().map(|record| record.start as u32).collect();
        if let Some(hashes) = &mut self.hashes {
            hashes.extend(records.map(|record| xxh3_64(self.text.source[record].trim_ascii())));
        }
        self.columns = columns;
    }

    /// Notes a record that cannot be split into cells.
    #[cold]
    pub fn refuse(
        &mut self,
        record: Range<usize>,
        reason: &'static str,
        remedy: Option<Remedy>,
        detail: impl FnOnce() -> String,
    ) {
        let is_example = self.refused.len() < EXAMPLES;
        self.refused.push(Refused {
            record: record.into(),
            detail: if is_example { detail() } else { String::new() },
            reason,
            remedy,
        });
    }

    pub fn finish(self) -> Batch<'a> {
        let columns = self.columns.into_iter();
        Batch {
            text: self.text,
            columns: columns.map(|cells| Values::Text(cells).into()).collect(),
            rows: self.starts.len(),
            lines: Lines::Text {
                starts: self.starts,
                first: self.chunk.first_line,
                line_end: self.chunk.line_end,
            },
            hashes: self.hashes.unwrap_or_default(),
            refused: self.refused,
        }
    }
}

pub struct Chunks<'a> {
    stream: Stream<'a>,
    /// Read, but not yet in a chunk.
    carry: Vec<u8>,
    ended: bool,
    line: u64,
    line_end: u8,
}

impl<'a> Chunks<'a> {
    pub fn new(mut stream: Stream<'a>) -> io::Result<Chunks<'a>> {
        let mut carry = Vec::new();
        let ended = stream
            .by_ref()
            .take(HEAD_BYTES as u64)
            .read_to_end(&mut carry)?
            < HEAD_BYTES;
        let only_returns = memchr(b'\n', &carry).is_none() && memchr(b'\r', &carry).is_some();
        let line_end = if only_returns { b'\r' } else { b'\n' };
        if ended {
            carry.push(line_end);
        }
        Ok(Chunks {
            stream,
            carry,
            ended,
            line: 1,
            line_end,
        })
    }

    /// The start of the text, from which to tell its layout.
    pub fn head(&self) -> &[u8] {
        &self.carry
    }

    /// Reads on until the head is twice as long. Returns false if it cannot grow.
    pub fn widen_head(&mut self) -> io::Result<bool> {
        let more = self.carry.len().max(HEAD_BYTES);
        if self.ended || more >= LONGEST_RECORD {
            return Ok(false);
        }
        let mut stream = self.stream.by_ref().take(more as u64);
        self.ended = stream.read_to_end(&mut self.carry)? < more;
        self.carry.extend(self.ended.then_some(self.line_end));
        Ok(true)
    }

    /// The line of a position in the head.
    pub fn line_at(&self, position: usize) -> u64 {
        self.line + memchr_iter(self.line_end, &self.carry[..position]).count() as u64
    }

    /// Whether the head is all there is.
    pub fn is_whole(&self) -> bool {
        self.ended
    }

    /// Passes over the start of the head.
    pub fn skip(&mut self, bytes: usize) {
        self.line = self.line_at(bytes);
        self.carry.drain(..bytes);
    }

    /// Fills `chunk`, unless the text is over. `cut` returns the length of the whole records at the
    /// start of a text.
    pub fn next(
        &mut self,
        chunk: &mut Chunk,
        mut cut: impl FnMut(&[u8], &mut Vec<Range<usize>>) -> usize,
    ) -> Result<bool, Failure> {
        let mut filled = self.carry.len();
        let mut wanted = CHUNK_BYTES.max(filled + CHUNK_BYTES / 2);
        if chunk.buffer.len() > 2 * wanted {
            chunk.buffer = Vec::new();
        }
        chunk.buffer.resize(chunk.buffer.len().max(wanted + 1), 0);
        chunk.buffer[..filled].copy_from_slice(&self.carry);
        loop {
            filled = self.fill(&mut chunk.buffer[..=wanted], filled)?;
            if filled == 0 {
                return Ok(false);
            }
            chunk.records.clear();
            chunk.length = cut(&chunk.buffer[..filled], &mut chunk.records);
            if chunk.length > 0 {
                break;
            }
            if self.ended || filled > LONGEST_RECORD {
                return Err(self.unfinished(&chunk.buffer[..filled]));
            }
            wanted = (wanted + wanted / 4)
                .min(LONGEST_RECORD + 1)
                .max(filled + 1);
            chunk.buffer.resize(chunk.buffer.len().max(wanted + 1), 0);
        }
        (chunk.first_line, chunk.line_end) = (self.line, self.line_end);
        self.line = chunk.line_at(chunk.length);
        chunk.lines = (self.line - chunk.first_line) as usize;
        self.carry = chunk.buffer[chunk.length..filled].to_vec();
        Ok(true)
    }

    fn unfinished(&self, record: &[u8]) -> Failure {
        let start = format!("the record that starts on line {}", self.line);
        let is_json = record.trim_ascii_start().starts_with(b"{");
        if !is_json && whole_lines(record) > 0 {
            let problem = format!("{start} has a quote that is never closed");
            return Failure::Layout(problem, Some(Remedy::Quoting));
        }
        Failure::unreadable(match self.ended {
            true => format!("{start} is cut off"),
            false => format!("{start} is longer than 16 MiB"),
        })
    }

    /// Reads into all of `buffer` but its last byte, which is spare for ending the last line.
    fn fill(&mut self, buffer: &mut [u8], mut filled: usize) -> io::Result<usize> {
        let room = buffer.len() - 1;
        while !self.ended && filled < room {
            match self.stream.read(&mut buffer[filled..room]) {
                Ok(0) => {
                    self.ended = true;
                    buffer[filled] = self.line_end;
                    filled += 1;
                }
                Ok(read) => filled += read,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(filled)
    }
}

/// The length of the whole lines at the start of `text`.
pub fn whole_lines(text: &[u8]) -> usize {
    memchr::memrchr2(b'\n', b'\r', text).map_or(0, |end| end + 1)
}

/// The places of the lines of `text` that are ended and not blank.
pub fn lines(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    let all = memchr::memchr2_iter(b'\n', b'\r', text);
    let all = all.map(move |end| std::mem::replace(&mut start, end + 1)..end);
    all.filter(|line| !text[line.clone()].trim_ascii().is_empty())
}
