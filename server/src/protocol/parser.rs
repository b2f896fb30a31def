//! Cuts a client's bytes into requests, in place, resuming wherever the last read ended.
//!
//! Memory grows only with bytes that have arrived, never with a length that a client claims.

use std::io::{self, Read};

use super::requests::Span;
use super::{Malformed, Requests, inline, integer};
use crate::limits::{ARGUMENT_OVERHEAD_BYTES, Allowance, LINE_BYTES};

pub const FIRST_BUFFER_BYTES: usize = 16 * 1024;
/// Most requests fit the first read, and a buffer of this size costs next to nothing to make.
const FIRST_READ_BYTES: usize = 1024;
const LARGEST_GROWTH_BYTES: usize = 16 * 1024 * 1024;
/// A marker, a sign, 19 digits and CRLF.
const HEADER_BYTES: usize = 23;

#[derive(Default)]
pub struct Parser {
    /// Its buffer is initialised past `filled`; its spans run on into the unfinished request.
    requests: Requests,
    filled: usize,
    /// Where the unfinished request begins.
    started: usize,
    /// Where parsing resumes.
    cursor: usize,
    /// Arguments that the unfinished request still lacks.
    lacking: usize,
    /// All its arguments, and the length that it is known to reach.
    arguments: usize,
    known_bytes: usize,
}

impl Parser {
    /// The complete requests parsed since the last [`Parser::clear`].
    pub fn requests(&self) -> &Requests {
        &self.requests
    }

    pub fn buffered_bytes(&self) -> usize {
        self.filled
    }

    /// Whether the last read filled the buffer, so that more is probably waiting.
    pub fn is_full(&self) -> bool {
        self.filled == self.requests.bytes.len()
    }

    /// The memory that it holds.
    pub fn memory_bytes(&self) -> usize {
        self.requests.memory_bytes()
    }

    /// The bytes that the unfinished request is known to have, and what its arguments cost besides.
    pub fn unfinished(&self) -> (usize, usize) {
        match self.lacking {
            0 => (0, 0),
            _ => (self.known_bytes, self.arguments * ARGUMENT_OVERHEAD_BYTES),
        }
    }

    /// Reads once, into a buffer of at most `room` bytes, which must be more than it holds. Zero
    /// means the end of the input.
    pub fn fill(&mut self, mut source: impl Read, room: usize) -> io::Result<usize> {
        if self.is_full() {
            let growth = match self.filled {
                0 => FIRST_READ_BYTES,
                filled => filled.clamp(FIRST_BUFFER_BYTES, LARGEST_GROWTH_BYTES),
            };
            let size = room.min(self.filled + growth);
            self.requests.bytes.reserve_exact(size - self.filled);
            self.requests.bytes.resize(size, 0);
        }
        let read = source.read(&mut self.requests.bytes[self.filled..])?;
        self.filled += read;
        Ok(read)
    }

    /// Parses as far as the input goes. Requests ahead of a malformed one are kept.
    pub fn parse(&mut self, allowance: &Allowance) -> Result<(), Malformed> {
        while self.requests.len() < allowance.batch_requests && self.parse_request(allowance)? {
            self.started = self.cursor;
        }
        Ok(())
    }

    /// Forgets the complete requests and moves the unfinished one to the front.
    pub fn clear(&mut self) {
        let Requests { bytes, spans, ends } = &mut self.requests;
        let gone = std::mem::take(&mut self.started);
        if gone == 0 {
            return;
        }
        spans.drain(..ends.last().copied().unwrap_or(0));
        spans.iter_mut().for_each(|span| span.start -= gone as u32);
        ends.clear();
        bytes.copy_within(gone..self.filled, 0);
        self.filled -= gone;
        self.cursor -= gone;
    }

    /// Gives back the memory beyond `keep` bytes and what it holds.
    pub fn shrink(&mut self, keep: usize) {
        let Requests { bytes, spans, ends } = &mut self.requests;
        bytes.truncate(keep.max(self.filled));
        bytes.shrink_to_fit();
        spans.shrink_to_fit();
        ends.shrink_to_fit();
    }

    /// Returns whether a request, perhaps an empty one, was completed.
    fn parse_request(&mut self, allowance: &Allowance) -> Result<bool, Malformed> {
        if self.lacking == 0 {
            match self.unparsed().first() {
                None => return Ok(false),
                Some(b'*') => {}
                Some(_) => return self.parse_line(allowance),
            }
            let Some((count, size)) = header(self.unparsed(), Malformed::ArgumentCount)? else {
                return Ok(false);
            };
            if count > allowance.arguments as i64 {
                return Err(Malformed::TooManyArguments(allowance.arguments));
            }
            self.cursor += size;
            if count <= 0 {
                return Ok(true);
            }
            self.lacking = count as usize;
            (self.arguments, self.known_bytes) = (self.lacking, 0);
        }
        while self.lacking > 0 {
            if !self.parse_argument(allowance)? {
                return Ok(false);
            }
            self.lacking -= 1;
        }
        self.requests.ends.push(self.requests.spans.len());
        Ok(true)
    }

    fn parse_argument(&mut self, allowance: &Allowance) -> Result<bool, Malformed> {
        let input = self.unparsed();
        match input.first() {
            None => return Ok(false),
            Some(b'$') => {}
            Some(&other) => return Err(Malformed::NotAnArgument(other)),
        }
        let Some((len, start)) = header(input, Malformed::ArgumentLength)? else {
            return Ok(false);
        };
        let len = usize::try_from(len).map_err(|_| Malformed::ArgumentLength)?;
        if len > allowance.argument_bytes {
            return Err(Malformed::LongArgument(allowance.argument_bytes));
        }
        let end = start + len;
        let known_bytes = self.cursor - self.started + end + 2;
        if known_bytes + self.arguments * ARGUMENT_OVERHEAD_BYTES > allowance.request_bytes {
            return Err(Malformed::LongRequest(allowance.request_bytes));
        }
        match input.get(end..end + 2) {
            None => {
                self.known_bytes = known_bytes;
                return Ok(false);
            }
            Some(b"\r\n") => {}
            Some(_) => return Err(Malformed::Unterminated),
        }
        let span = Span::new(self.cursor + start..self.cursor + end);
        self.requests.spans.push(span);
        self.cursor += end + 2;
        Ok(true)
    }

    fn parse_line(&mut self, allowance: &Allowance) -> Result<bool, Malformed> {
        let input = self.unparsed();
        let Some(len) = memchr::memchr(b'\n', &input[..input.len().min(LINE_BYTES)]) else {
            let too_long = input.len() >= LINE_BYTES;
            return if too_long {
                Err(Malformed::LongLine)
            } else {
                Ok(false)
            };
        };
        let Requests { bytes, spans, ends } = &mut self.requests;
        let before = spans.len();
        inline::split(&mut bytes[..self.cursor + len], self.cursor, spans)?;
        if spans.len() - before > allowance.arguments {
            return Err(Malformed::TooManyArguments(allowance.arguments));
        }
        if spans.len() > before {
            ends.push(spans.len());
        }
        self.cursor += len + 1;
        Ok(true)
    }

    fn unparsed(&self) -> &[u8] {
        &self.requests.bytes[self.cursor..self.filled]
    }
}

/// Reads a line such as `$5\r\n`, giving its number and size, or `None` if it is unfinished.
#[inline]
fn header(input: &[u8], invalid: Malformed) -> Result<Option<(i64, usize)>, Malformed> {
    // Nearly every count and length has one digit.
    if let [_, digit @ b'0'..=b'9', b'\r', b'\n', ..] = input {
        return Ok(Some((i64::from(digit - b'0'), 4)));
    }
    let end = (input.iter().take(HEADER_BYTES)).position(|&byte| byte == b'\n');
    match end {
        None if input.len() < HEADER_BYTES => Ok(None),
        None => Err(invalid),
        Some(end) => {
            let number = input[1..end].strip_suffix(b"\r").and_then(integer);
            Ok(Some((number.ok_or(invalid)?, end + 1)))
        }
    }
}
