//! Encodes replies in RESP2 or RESP3.

use std::ops::{Deref, DerefMut, Range};

use bitshelf::{Key, Snapshot};

use super::outbox::{Mark, Outbox, Overflow};
use super::spool::BLOCK_BYTES;

/// The replies that one client has yet to read: an [`Outbox`], and the protocol to write them in.
pub struct Reply {
    pub resp3: bool,
    outbox: Outbox,
}

impl Deref for Reply {
    type Target = Outbox;

    fn deref(&self) -> &Outbox {
        &self.outbox
    }
}

impl DerefMut for Reply {
    fn deref_mut(&mut self) -> &mut Outbox {
        &mut self.outbox
    }
}

impl Reply {
    pub fn new(outbox: Outbox) -> Self {
        let resp3 = false;
        Self { resp3, outbox }
    }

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
        (self.tail).extend_from_slice(if bit { b":1\r\n" } else { b":0\r\n" });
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

    /// Adds a string of bounded length, such as a key's name.
    pub fn bulk(&mut self, value: impl AsRef<[u8]>) {
        let value = value.as_ref();
        self.number(b'$', value.len());
        self.tail.extend_from_slice(value);
        self.end_line();
    }

    /// Adds a string of any length, or one of any number of strings.
    pub fn long_bulk(&mut self, value: &[u8]) -> Result<(), Overflow> {
        self.bulk_from(value.len() as u64, |start, out| {
            out.copy_from_slice(&value[start as usize..][..out.len()]);
            Ok(())
        })
    }

    /// Adds a string of `len` bytes, which `read` supplies piece by piece, given where each starts.
    pub fn bulk_from<E: From<Overflow>>(
        &mut self,
        len: u64,
        mut read: impl FnMut(u64, &mut [u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        self.number(b'$', len);
        let mut start = 0;
        while start < len {
            self.relieve()?;
            let filled = self.tail.len();
            let piece = (len - start).min((BLOCK_BYTES - filled) as u64);
            self.tail.resize(filled + piece as usize, 0);
            read(start, &mut self.tail[filled..])?;
            start += piece;
        }
        self.end_line();
        Ok(self.relieve()?)
    }

    /// Adds a string whose length is known only once `write` has passed all its pieces on.
    pub fn bulk_of_pieces<E: From<Overflow>>(
        &mut self,
        write: impl FnOnce(&mut dyn FnMut(&[u8]) -> Result<(), E>) -> Result<(), E>,
    ) -> Result<(), E> {
        let (start, mut len) = (self.mark(), 0);
        write(&mut |piece| {
            len += piece.len();
            piece.chunks(BLOCK_BYTES).try_for_each(|block| {
                self.tail.extend_from_slice(block);
                Ok(self.relieve()?)
            })
        })?;
        self.insert_at(start, |reply| reply.number(b'$', len));
        self.end_line();
        Ok(())
    }

    /// Adds some of a key's bytes as a string, to be read from `snapshot` when their turn comes.
    pub fn bulk_stream(
        &mut self,
        snapshot: Snapshot,
        key: Key,
        bytes: Range<u64>,
    ) -> Result<(), Overflow> {
        self.number(b'$', bytes.end - bytes.start);
        self.stream((snapshot, key), bytes)?;
        self.end_line();
        Ok(())
    }

    /// Text for people to read, which `redis-cli` prints as it is.
    pub fn text(&mut self, text: &str) {
        self.start_text(text.len());
        self.tail.extend_from_slice(text.as_bytes());
        self.end_line();
    }

    /// Like [`Reply::text`], for any number of lines.
    pub fn long_text(&mut self, lines: impl Iterator<Item = String>) -> Result<(), Overflow> {
        let (start, mut len) = (self.mark(), 0);
        for line in lines {
            len += line.len();
            self.tail.extend_from_slice(line.as_bytes());
            self.relieve()?;
        }
        self.insert_at(start, |reply| reply.start_text(len));
        self.end_line();
        Ok(())
    }

    fn start_text(&mut self, len: usize) {
        if self.resp3 {
            self.number(b'=', len + 4);
            self.tail.extend_from_slice(b"txt:");
        } else {
            self.number(b'$', len);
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

    /// Puts what `add` adds at `mark`, such as the length of an array whose items follow it.
    pub fn insert_at(&mut self, mark: Mark, add: impl FnOnce(&mut Self)) {
        let end = self.tail.len();
        add(self);
        let added = self.tail.split_off(end);
        self.insert(mark, added);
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
        self.tail.push(marker);
        self.tail.extend_from_slice(content);
        self.end_line();
    }

    fn end_line(&mut self) {
        self.tail.extend_from_slice(b"\r\n");
    }
}

/// The types that only scripts give.
#[cfg(feature = "lua")]
impl Reply {
    pub fn boolean(&mut self, truth: bool) {
        match self.resp3 {
            true => self.line(b'#', if truth { b"t" } else { b"f" }),
            false => self.bit(truth),
        }
    }

    /// A number of the RESP3 type that `marker` stands for. RESP2 has only a string for it.
    pub fn number_as_text(&mut self, marker: u8, text: &str) {
        match self.resp3 {
            true => self.line(marker, text.as_bytes()),
            false => self.bulk(text),
        }
    }

    pub fn set(&mut self, len: usize) {
        self.number(if self.resp3 { b'~' } else { b'*' }, len);
    }
}
