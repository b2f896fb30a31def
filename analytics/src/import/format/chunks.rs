//! Cuts a stream of text into chunks of whole records.

use std::io::{self, Read};
use std::ops::Range;

use memchr::{memchr, memchr_iter};

use crate::import::input::Stream;

/// Small enough that a chunk and its batch stay in a core's cache.
const CHUNK_BYTES: usize = 512 << 10;
const LONGEST_RECORD: usize = 16 << 20;

#[derive(Default)]
pub struct Chunk {
    /// Longer than the text, so that it need not be zeroed before each read.
    buffer: Vec<u8>,
    length: usize,
    first_line: u64,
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
            .take(CHUNK_BYTES as u64)
            .read_to_end(&mut carry)?
            < CHUNK_BYTES;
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

    /// Whether the head is all there is.
    pub fn is_whole(&self) -> bool {
        self.ended
    }

    /// Passes over the start of the head.
    pub fn skip(&mut self, bytes: usize) {
        self.line += memchr_iter(self.line_end, &self.carry[..bytes]).count() as u64;
        self.carry.drain(..bytes);
    }

    /// Fills `chunk`, unless the text is over. `cut` returns the length of the whole records at the
    /// start of a text; `unfinished` says what is wrong if the last one has no end.
    pub fn next(
        &mut self,
        chunk: &mut Chunk,
        unfinished: &str,
        mut cut: impl FnMut(&[u8], &mut Vec<Range<usize>>) -> usize,
    ) -> io::Result<bool> {
        let mut filled = self.carry.len();
        let mut wanted = filled + CHUNK_BYTES;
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
                let limit = if self.ended {
                    ""
                } else {
                    ", or is longer than 16 MiB"
                };
                let problem = format!(
                    "the record that starts on line {} {unfinished}{limit}",
                    self.line
                );
                return Err(io::Error::new(io::ErrorKind::InvalidData, problem));
            }
            wanted *= 2;
            chunk.buffer.resize(chunk.buffer.len().max(wanted + 1), 0);
        }
        (chunk.first_line, chunk.line_end) = (self.line, self.line_end);
        self.line = chunk.line_at(chunk.length);
        self.carry.clear();
        self.carry
            .extend_from_slice(&chunk.buffer[chunk.length..filled]);
        Ok(true)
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
