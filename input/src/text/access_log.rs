//! Web servers' access logs, in the common and the combined format.

use std::ops::Range;

use memchr::{memchr, memchr2, memmem};

use super::chunks::{self, Cells, Chunk, Chunks};
use crate::batch::Place;
use crate::{Chooser, Failure, Options, Pieces, Schema};

const COLUMNS: [&str; 9] = [
    "address", "login", "time", "method", "path", "status", "bytes", "referrer", "agent",
];

/// Whether a file that starts with `head` is to be read as an access log. Its first line may have
/// been cut by rotation.
pub fn is_meant(head: &[u8], options: &Options) -> bool {
    let is_entry =
        |line| split(head, line).is_some_and(|cells| (options.is_time)(&head[cells[2].range()]));
    match options.is_access_log {
        Some(is_meant) => is_meant,
        None if options.no_header || options.separator.is_some() => false,
        None => chunks::lines(head).take(2).any(is_entry),
    }
}

pub fn open<'a>(mut chunks: Chunks<'a>, chooser: &dyn Chooser) -> Result<Pieces<'a>, Failure> {
    let schema = Schema::closed("access log", COLUMNS.map(String::from).into());
    let selection = chooser.select(&schema)?;
    let wanted = selection.positions();
    let next = move |chunk: &mut Chunk| chunks.next(chunk, |text, _| chunks::whole_lines(text));
    Ok(Pieces::new(next, move |chunk, emit| {
        let (text, mut out) = (chunk.text(), Cells::new(chunk, &selection));
        for line in chunks::lines(text).filter(|line| text[line.start] != b'#') {
            match split(text, line.clone()) {
                Some(cells) => out.push(line, wanted.iter().map(|&at| cells[at])),
                None => out.refuse(line, "is not a line of an access log", None, String::new),
            }
        }
        emit(out.finish());
        Ok(())
    }))
}

/// Splits `ADDRESS IDENT LOGIN [TIME] "REQUEST" STATUS BYTES "REFERRER" "AGENT"`.
fn split(text: &[u8], line: Range<usize>) -> Option<[Place; COLUMNS.len()]> {
    let mut rest = Rest(&text[..line.end], line.start);
    let (address, _ident) = (rest.word(), rest.word());
    let (login, time) = (rest.until(b" [")?, rest.until(b"] ")?);
    let request = rest.quoted()?;
    let (status, bytes) = (rest.word(), rest.word());
    let (referrer, agent) = (rest.quoted(), rest.quoted());
    // Of a request that is not HTTP, only the method is filled.
    let mut request = Rest(&text[..request.end], request.start);
    let (method, mut path) = (request.word(), request.word());
    path.end = memchr(b'?', &text[path.clone()]).map_or(path.end, |query| path.start + query);
    let (referrer, agent) = (referrer.unwrap_or(0..0), agent.unwrap_or(0..0));
    // A single address is never a list, as the first cell of a CSV row with these marks would be.
    let is_address = !text[address.clone()]
        .iter()
        .any(|byte| b",;\t|".contains(byte));
    let cells = [
        address, login, time, method, path, status, bytes, referrer, agent,
    ];
    is_address.then(|| {
        cells.map(|cell| match &text[cell.clone()] {
            b"-" => Place::default(),
            _ => cell.into(),
        })
    })
}

/// A line, and how much of it has been read.
struct Rest<'a>(&'a [u8], usize);

impl Rest<'_> {
    fn take(&mut self, length: usize, gap: usize) -> Range<usize> {
        let start = self.1;
        self.1 = self.0.len().min(start + length + gap);
        start..start + length
    }

    fn word(&mut self) -> Range<usize> {
        let rest = &self.0[self.1..];
        self.take(memchr(b' ', rest).unwrap_or(rest.len()), 1)
    }

    fn until(&mut self, end: &[u8]) -> Option<Range<usize>> {
        let length = memmem::find(&self.0[self.1..], end)?;
        Some(self.take(length, end.len()))
    }

    fn quoted(&mut self) -> Option<Range<usize>> {
        let (inner, mut length) = (self.0[self.1..].strip_prefix(b"\"")?, 0);
        loop {
            length += memchr2(b'"', b'\\', inner.get(length..)?)?;
            if inner[length] == b'"' {
                self.1 += 1;
                return Some(self.take(length, 2));
            }
            length += 2;
        }
    }
}
