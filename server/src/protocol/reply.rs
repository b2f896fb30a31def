//! Encodes replies in RESP2 or RESP3 and holds them until the client takes them.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::ops::Range;

use bitshelf::{Key, Snapshot};

const STREAM_CHUNK_BYTES: u64 = 256 * 1024;

/// The replies that one client has yet to read.
#[derive(Default)]
pub struct Reply {
    pub resp3: bool,
    bytes: Vec<u8>,
    sent: usize,
    streams: VecDeque<Stream>,
    streamed_bytes: u64,
}

/// A large value that is spelled out only as fast as the client reads it.
struct Stream {
    /// Its place among the encoded bytes.
    position: usize,
    snapshot: Snapshot,
    key: Key,
    unread: Range<u64>,
    chunk: Vec<u8>,
    chunk_sent: usize,
}

/// A point to which replies can be taken back, valid until the next [`Reply::send`].
#[derive(Clone, Copy)]
pub struct Mark(usize);

impl Reply {
    pub fn ok(&mut self) {
        self.status("OK");
    }

    pub fn status(&mut self, status: &str) {
        self.line(b'+', status.as_bytes());
    }

    /// Messages quote users' text, which must not end the line or drive a terminal.
    pub fn error(&mut self, message: &str) {
        self.line(b'-', message.replace(char::is_control, " ").as_bytes());
    }

    pub fn bit(&mut self, bit: bool) {
        (self.bytes).extend_from_slice(if bit { b":1\r\n" } else { b":0\r\n" });
    }

    pub fn integer(&mut self, value: i64) {
        self.number(b':', value);
    }

    /// RESP's integers are signed, so the upper half of the range goes as digits in a string.
    pub fn unsigned(&mut self, value: u64) {
        match i64::try_from(value) {
            Ok(value) => self.integer(value),
            Err(_) if self.resp3 => self.number(b'(', value),
            Err(_) => self.bulk(value.to_string()),
        }
    }

    pub fn bulk(&mut self, value: impl AsRef<[u8]>) {
        let value = value.as_ref();
        self.bulk_space(value.len()).copy_from_slice(value);
    }

    /// Adds a string of `len` bytes for the caller to fill.
    pub fn bulk_space(&mut self, len: usize) -> &mut [u8] {
        self.number(b'$', len);
        let start = self.bytes.len();
        self.bytes.resize(start + len, 0);
        self.bytes.extend_from_slice(b"\r\n");
        &mut self.bytes[start..start + len]
    }

    /// Adds some of a key's bytes as a string, to be read from `snapshot` when their turn comes.
    pub fn bulk_stream(&mut self, snapshot: Snapshot, key: Key, range: Range<u64>) {
        self.number(b'$', range.end - range.start);
        self.streamed_bytes += range.end - range.start;
        self.streams.push_back(Stream {
            position: self.bytes.len(),
            snapshot,
            key,
            unread: range,
            chunk: Vec::new(),
            chunk_sent: 0,
        });
        self.bytes.extend_from_slice(b"\r\n");
    }

    /// Text for people to read, which `redis-cli` prints as it is.
    pub fn text(&mut self, text: &str) {
        if self.resp3 {
            self.number(b'=', text.len() + 4);
            self.bytes.extend_from_slice(b"txt");
            self.line(b':', text.as_bytes());
        } else {
            self.bulk(text);
        }
    }

    /// Adds `value` by means of `add`, or a null.
    pub fn optional<T>(&mut self, value: Option<T>, add: impl FnOnce(&mut Self, T)) {
        match value {
            Some(value) => add(self, value),
            None => self.null(),
        }
    }

    pub fn null(&mut self) {
        self.null_of(b'$');
    }

    pub fn null_array(&mut self) {
        self.null_of(b'*');
    }

    pub fn array(&mut self, len: usize) {
        self.number(b'*', len);
    }

    pub fn map(&mut self, pairs: usize) {
        if self.resp3 {
            self.number(b'%', pairs);
        } else {
            self.array(pairs * 2);
        }
    }

    pub fn mark(&self) -> Mark {
        Mark(self.bytes.len())
    }

    pub fn rewind(&mut self, Mark(position): Mark) {
        self.bytes.truncate(position);
        while let Some(stream) = self.streams.pop_back_if(|last| last.position > position) {
            self.streamed_bytes -= stream.unread.end - stream.unread.start;
        }
    }

    pub fn memory_bytes(&self) -> usize {
        self.bytes.len() + self.streams.len() * size_of::<Stream>()
    }

    pub fn unsent_bytes(&self) -> u64 {
        (self.bytes.len() - self.sent) as u64 + self.streamed_bytes
    }

    /// Writes once, and returns how many bytes went.
    pub fn send(&mut self, mut socket: impl Write) -> io::Result<usize> {
        match self.streams.front_mut() {
            Some(stream) if stream.position == self.sent => {
                let written = socket.write(stream.next_bytes()?)?;
                stream.chunk_sent += written;
                stream.unread.start += written as u64;
                self.streamed_bytes -= written as u64;
                self.streams.pop_front_if(|first| first.unread.is_empty());
                Ok(written)
            }
            next => {
                let end = next.map_or(self.bytes.len(), |stream| stream.position);
                let written = socket.write(&self.bytes[self.sent..end])?;
                self.sent += written;
                self.drop_sent();
                Ok(written)
            }
        }
    }

    /// Gives back the memory that a burst took, beyond `keep` bytes.
    pub fn shrink(&mut self, keep: usize) {
        self.bytes.shrink_to(keep);
        self.streams.shrink_to(keep / size_of::<Stream>());
    }

    /// Waits until half has gone, so that each byte moves once on average.
    fn drop_sent(&mut self) {
        if self.sent * 2 >= self.bytes.len() {
            let sent = std::mem::take(&mut self.sent);
            self.bytes.drain(..sent);
            (self.streams.iter_mut()).for_each(|stream| stream.position -= sent);
        }
    }

    fn null_of(&mut self, marker: u8) {
        if self.resp3 {
            self.line(b'_', b"");
        } else {
            self.line(marker, b"-1");
        }
    }

    fn number(&mut self, marker: u8, number: impl itoa::Integer) {
        self.line(marker, itoa::Buffer::new().format(number).as_bytes());
    }

    fn line(&mut self, marker: u8, content: &[u8]) {
        self.bytes.push(marker);
        self.bytes.extend_from_slice(content);
        self.bytes.extend_from_slice(b"\r\n");
    }
}

impl Stream {
    fn next_bytes(&mut self) -> io::Result<&[u8]> {
        if self.chunk_sent == self.chunk.len() {
            let len = (self.unread.end - self.unread.start).min(STREAM_CHUNK_BYTES);
            self.chunk.resize(len as usize, 0);
            self.chunk_sent = 0;
            // The string's length has been sent, so a failure can only end the connection.
            (self.snapshot)
                .read_bytes(&self.key, self.unread.start, &mut self.chunk)
                .inspect_err(|error| log::error!("cannot send {}: {error}", self.key))
                .map_err(io::Error::other)?;
        }
        Ok(&self.chunk[self.chunk_sent..])
    }
}
