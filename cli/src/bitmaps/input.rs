//! Offsets, ranges and ids, as arguments and on standard input.

use std::io::{self, BufRead, Read};
use std::ops::Bound;

use anyhow::{Context, Result, anyhow, bail, ensure};
use bitshelf::View;

use crate::output;

/// Standard input is read this many bytes at a time.
const CHUNK_BYTES: u64 = 256 << 10;
/// A batch is full once it takes this much memory. Working on one takes up to three times as much.
const BATCH_BYTES: usize = 12 << 20;
/// No offset or id is this long. Input with no separators is refused instead of being buffered.
const LONGEST_ITEM: u64 = 1 << 17;
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

pub type Range = (Bound<u64>, Bound<u64>);

/// How many offsets a range holds.
pub fn width((start, end): Range) -> u128 {
    let start = match start {
        Bound::Included(start) => u128::from(start),
        Bound::Excluded(before) => u128::from(before) + 1,
        Bound::Unbounded => 0,
    };
    let end = match end {
        Bound::Included(last) => u128::from(last) + 1,
        Bound::Excluded(end) => u128::from(end),
        Bound::Unbounded => 1 << 64,
    };
    end.saturating_sub(start)
}

pub fn offset(text: &str) -> Result<u64> {
    text.parse().map_err(|_| {
        anyhow!(
            "`{text:.60}` is not an offset: expected a whole number from 0 to {}",
            u64::MAX
        )
    })
}

/// Parses `A..B`, `A..=B`, `A..` or `..B`.
pub fn range(text: &str) -> Result<Range> {
    let Some((start, end)) = text.split_once("..") else {
        bail!("`{text:.60}` is not a range: expected A..B");
    };
    let bound = |part| offset(part).map_err(|error| anyhow!("in `{text:.60}`: {error}"));
    let start = if start.is_empty() { 0 } else { bound(start)? };
    let end = match end.strip_prefix('=') {
        Some(last) => Bound::Included(bound(last)?),
        None if end.is_empty() => Bound::Unbounded,
        None => Bound::Excluded(bound(end)?),
    };
    if let Bound::Included(end) | Bound::Excluded(end) = end {
        ensure!(start <= end, "the range `{text}` ends before it starts");
    }
    Ok((Bound::Included(start), end))
}

/// Items that arrive in batches.
pub trait Batch: Default {
    fn is_separator(byte: u8) -> bool;
    /// Adds an item, and returns about how much memory that takes.
    fn push(&mut self, item: &[u8]) -> Result<usize>;
}

#[derive(Default)]
pub struct Bits {
    pub offsets: Vec<u64>,
    pub ranges: Vec<Range>,
}

impl Batch for Bits {
    fn is_separator(byte: u8) -> bool {
        byte.is_ascii_whitespace() || matches!(byte, b',' | b';')
    }

    fn push(&mut self, item: &[u8]) -> Result<usize> {
        // Nineteen digits cannot overflow, and nearly all input is of this kind.
        if (1..20).contains(&item.len()) && item.iter().all(u8::is_ascii_digit) {
            let append = |number, digit: &u8| number * 10 + u64::from(digit - b'0');
            self.offsets.push(item.iter().fold(0, append));
            return Ok(size_of::<u64>());
        }
        // Some programs quote every cell of a CSV file.
        let unquoted = item
            .strip_prefix(b"\"")
            .and_then(|it| it.strip_suffix(b"\""));
        let text = String::from_utf8_lossy(unquoted.unwrap_or(item));
        if text.contains("..") {
            self.ranges.push(range(&text)?);
            Ok(size_of::<Range>())
        } else {
            self.offsets.push(offset(&text)?);
            Ok(size_of::<u64>())
        }
    }
}

#[derive(Default)]
pub struct Ids(pub Vec<Vec<u8>>);

impl Ids {
    /// The ids as the dictionary has them. Some ids are printed with escapes, and such a line stands
    /// for that id again, unless the dictionary has the line itself.
    pub fn known_to(self, view: &View) -> Result<Vec<Vec<u8>>> {
        let mut ids = self.0;
        for id in &mut ids {
            if let Some(plain) = output::unescape(id)
                && let [None, Some(_)] = view.offsets_of(&[&*id, &plain])?[..]
            {
                *id = plain;
            }
        }
        Ok(ids)
    }
}

impl Batch for Ids {
    fn is_separator(byte: u8) -> bool {
        matches!(byte, b'\n' | b'\r')
    }

    fn push(&mut self, item: &[u8]) -> Result<usize> {
        // An id has an allocation of its own, and the dictionary needs room to work on it.
        const OVERHEAD_BYTES: usize = 128;
        ensure!(!item.is_empty(), "an id cannot be empty");
        self.0.push(item.to_vec());
        Ok(OVERHEAD_BYTES + item.len())
    }
}

/// The items that a command's arguments give, where `-` stands for standard input.
pub struct Input<B> {
    ready: Option<B>,
    stdin: Option<Stdin>,
}

impl<B: Batch> Input<B> {
    /// Reads the first batch at once, so that most mistakes are found before the database is
    /// opened, and a slow producer does not keep other writers waiting.
    pub fn new(arguments: &[String]) -> Result<Self> {
        let mut batch = B::default();
        let mut stdin = None;
        for argument in arguments {
            if argument != "-" {
                batch.push(argument.as_bytes())?;
            } else if stdin.is_none() {
                stdin.insert(Stdin::default()).read_into(&mut batch)?;
            }
        }
        Ok(Self {
            ready: Some(batch),
            stdin,
        })
    }

    /// The first batch, until it is taken.
    pub fn peek(&self) -> Option<&B> {
        self.ready.as_ref()
    }

    pub fn next_batch(&mut self) -> Result<Option<B>> {
        if self.ready.is_none()
            && let Some(stdin) = self.stdin.as_mut().filter(|stdin| !stdin.ended)
        {
            stdin.read_into(self.ready.insert(B::default()))?;
        }
        Ok(self.ready.take())
    }
}

#[derive(Default)]
struct Stdin {
    lines_read: usize,
    ended: bool,
}

impl Stdin {
    /// Fills `batch`, unless the input ends first.
    fn read_into<B: Batch>(&mut self, batch: &mut B) -> Result<()> {
        let mut bytes = 0;
        while !self.ended && bytes < BATCH_BYTES {
            bytes += self.read_chunk_into(batch)?;
        }
        Ok(())
    }

    /// Returns the memory that `batch` has gained.
    fn read_chunk_into<B: Batch>(&mut self, batch: &mut B) -> Result<usize> {
        let chunk = read_chunk::<B>().context("cannot read standard input")?;
        self.ended = (chunk.len() as u64) < CHUNK_BYTES;
        let text = chunk.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&chunk);
        let count_lines = |text: &[u8]| text.iter().filter(|&&byte| byte == b'\n').count();
        let (mut position, mut bytes) = (0, 0);
        for padded in text.split(|&byte| B::is_separator(byte)) {
            let item = padded.trim_ascii();
            if !item.is_empty() {
                bytes += batch.push(item).with_context(|| {
                    let line = self.lines_read + count_lines(&text[..position]) + 1;
                    format!("standard input, line {line}")
                })?;
            }
            position += padded.len() + 1;
        }
        self.lines_read += count_lines(text);
        Ok(bytes)
    }
}

/// Reads a chunk of standard input that ends where an item does.
fn read_chunk<B: Batch>() -> Result<Vec<u8>> {
    let mut stdin = io::stdin().lock();
    let mut chunk = Vec::new();
    (&mut stdin).take(CHUNK_BYTES).read_to_end(&mut chunk)?;
    while chunk.len() as u64 >= CHUNK_BYTES
        && let Some(&byte) = stdin.fill_buf()?.first().filter(|&&b| !B::is_separator(b))
    {
        stdin.consume(1);
        chunk.push(byte);
        let excess = chunk.len() as u64 - CHUNK_BYTES;
        ensure!(
            excess < LONGEST_ITEM,
            "an item is over {LONGEST_ITEM} bytes"
        );
    }
    Ok(chunk)
}
