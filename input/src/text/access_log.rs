//! Web servers' access logs, in the common and the combined format.
//!
//! A line may start with its virtual host, or with the list of addresses that proxies forwarded.

use std::net::{IpAddr, SocketAddr};
use std::ops::Range;

use memchr::{memchr, memchr_iter, memchr2};

use super::chunks::{self, Cells, Chunk, Chunks};
use crate::batch::Place;
use crate::{Chooser, Failure, Options, Pieces, Schema};

pub const COLUMNS: [&str; 11] = [
    "address",
    "login",
    "time",
    "method",
    "path",
    "status",
    "bytes",
    "referrer",
    "agent",
    "host",
    "forwarded",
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

/// Splits `CLIENT IDENT LOGIN [TIME] "REQUEST" STATUS BYTES "REFERRER" "AGENT" "FORWARDED"`.
fn split(text: &[u8], line: Range<usize>) -> Option<[Place; COLUMNS.len()]> {
    let mut rest = Rest(&text[..line.end], line.start);
    let (start, time) = (rest.until(b" [")?, rest.until(b"] ")?);
    let [host, address, login] = client(text, start)?;
    let request = rest.quoted()?;
    let (status, bytes) = (rest.word(), rest.word());
    let [referrer, agent, mut forwarded] = [(); 3].map(|()| rest.quoted().unwrap_or(0..0));
    forwarded.end = memchr(b',', &text[forwarded.clone()])
        .map_or(forwarded.end, |comma| forwarded.start + comma);
    // Of a request that is not HTTP, only the method is filled.
    let mut request = Rest(&text[..request.end], request.start);
    let (method, mut path) = (request.word(), request.word());
    path.end = memchr(b'?', &text[path.clone()]).map_or(path.end, |query| path.start + query);
    let cells = [
        address, login, time, method, path, status, bytes, referrer, agent, host, forwarded,
    ];
    Some(cells.map(|cell| match &text[cell.clone()] {
        b"-" => Place::default(),
        _ => cell.into(),
    }))
}

/// The host, the client's address and the login, from all that stands before the time.
#[inline]
fn client(text: &[u8], start: Range<usize>) -> Option<[Range<usize>; 3]> {
    let mut rest = Rest(&text[..start.end], start.start);
    let (first, second) = (rest.word(), rest.word());
    let is_plain = |byte: &u8| byte.is_ascii_digit() || *byte == b'.';
    match text[second] == *b"-" && text[first.clone()].iter().all(is_plain) {
        true => Some([0..0, first, rest.1..start.end]),
        false => client_among_several(text, start),
    }
}

/// Reads starts such as `shop.example:443 192.0.2.1 - -` and `192.0.2.1, 10.0.0.1 - ada`.
fn client_among_several(text: &[u8], start: Range<usize>) -> Option<[Range<usize>; 3]> {
    let mut rest = Rest(&text[..start.end], start.start);
    let words = std::iter::from_fn(|| (rest.1 < start.end).then(|| rest.word()));
    let words = Vec::from_iter(words.filter(|word| !word.is_empty()));
    let is_dash = |word: &Range<usize>| text[word.clone()] == *b"-";
    // The ident is nearly always a dash. A login follows it, and may have several words.
    let ident = (1..words.len().checked_sub(1)?).find(|&at| is_dash(&words[at]));
    let ident = ident.unwrap_or(words.len().saturating_sub(2).max(1));
    let login = words.get(ident + 1)?.start..start.end;

    // Of a forwarded list, the first is the client and the others are proxies.
    let is_in_list = |at: usize| at > 0 && text[words[at - 1].end - 1] == b',';
    let mut heads = Vec::new();
    for word in (0..ident)
        .filter(|&at| !is_in_list(at))
        .map(|at| words[at].clone())
    {
        let length = memchr(b',', &text[word.clone()]).unwrap_or(word.len());
        let head = word.start..word.start + length;
        let address = address_in(text, head.clone());
        // The start of a CSV row is no list of addresses.
        if address.is_none()
            && text[head.clone()] != *b"unknown"
            && text[word].iter().any(|it| b",;\t|".contains(it))
        {
            return None;
        }
        heads.push((head, address));
    }
    // Before another word, a name or an address with a port is the site's.
    let is_host = heads.len() > 1
        && heads[0]
            .1
            .as_ref()
            .is_none_or(|(bare, _)| *bare != heads[0].0);
    let host = if is_host { heads.remove(0).0 } else { 0..0 };
    let addresses = || heads.iter().filter_map(|(_, address)| address.clone());
    let address = addresses()
        .find(|(_, ip)| !is_private(ip))
        .or(addresses().next());
    let address = address.map_or(heads.last()?.0.clone(), |(bare, _)| bare);
    Some([host, address, login])
}

/// The IP address that a word is, and its place without any port.
fn address_in(text: &[u8], word: Range<usize>) -> Option<(Range<usize>, IpAddr)> {
    let spelled = str::from_utf8(&text[word.clone()]).ok()?;
    if let Ok(ip) = spelled.parse() {
        return Some((word, ip));
    }
    let ip = spelled.parse::<SocketAddr>().ok()?.ip();
    let bracket = usize::from(ip.is_ipv6());
    Some((
        word.start + bracket..word.start + spelled.rfind(':')? - bracket,
        ip,
    ))
}

fn is_private(ip: &IpAddr) -> bool {
    match ip.to_canonical() {
        IpAddr::V4(ip) => ip.is_private() || ip.is_loopback(),
        IpAddr::V6(ip) => ip.is_unique_local() || ip.is_loopback(),
    }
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

    fn until(&mut self, end: &[u8; 2]) -> Option<Range<usize>> {
        // Each end is a bracket and a space, and brackets are the rarer.
        let (rest, at) = (&self.0[self.1..], usize::from(end[0] == b' '));
        let mut starts = memchr_iter(end[at], rest).filter_map(|found| found.checked_sub(at));
        let length = starts.find(|&start| rest[start..].starts_with(end))?;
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
