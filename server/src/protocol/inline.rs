//! Inline commands, as typed into telnet: words apart, with Redis's quotes and escapes.

use super::Malformed;
use super::requests::Span;

const TLS_HANDSHAKE: u8 = 0x16;

/// Splits `bytes[start..]`, one line, into words. Quoted words are unescaped in place.
pub fn split(bytes: &mut [u8], start: usize, words: &mut Vec<Span>) -> Result<(), Malformed> {
    if is_from_a_browser(&bytes[start..]) {
        return Err(Malformed::Web);
    }
    let mut at = start;
    while at < bytes.len() {
        if bytes[at].is_ascii_whitespace() {
            at += 1;
        } else {
            let (len, consumed) = unquote(&mut bytes[at..])?;
            words.push(Span::new(at..at + len));
            at += consumed;
        }
    }
    Ok(())
}

/// A web page can make a browser send lines of its choosing to a local port. Refusing the request
/// line, whatever its method, ends the connection before any of them runs.
fn is_from_a_browser(line: &[u8]) -> bool {
    let mut words = line.trim_ascii().split(|&byte| byte == b' ');
    let [first, target, version] = [(); 3].map(|()| words.next().unwrap_or_default());
    let is_target = target.starts_with(b"/") || target == b"*" || target.starts_with(b"http://");
    (is_target && version.starts_with(b"HTTP/"))
        || first.eq_ignore_ascii_case(b"host:")
        || first.eq_ignore_ascii_case(b"post")
        || first.first() == Some(&TLS_HANDSHAKE)
}

/// Rewrites the word that opens `text`; returns its new length and the bytes it took up.
fn unquote(text: &mut [u8]) -> Result<(usize, usize), Malformed> {
    let (mut len, mut at, mut quote) = (0, 0, None);
    loop {
        let (byte, size) = match (quote, &text[at..]) {
            (None, []) => return Ok((len, at)),
            (None, [space, ..]) if space.is_ascii_whitespace() => return Ok((len, at)),
            (None, [opening @ (b'"' | b'\''), ..]) => {
                quote = Some(*opening);
                at += 1;
                continue;
            }
            (Some(_), []) => return Err(Malformed::Quotes),
            (Some(b'"'), [b'\\', escaped @ ..]) if !escaped.is_empty() => unescape(escaped),
            (Some(b'\''), [b'\\', b'\'', ..]) => (b'\'', 2),
            (Some(quote), [closing, rest @ ..]) if *closing == quote => {
                let ends_word = rest.first().is_none_or(u8::is_ascii_whitespace);
                return ends_word.then_some((len, at + 1)).ok_or(Malformed::Quotes);
            }
            (_, [plain, ..]) => (*plain, 1),
        };
        text[len] = byte;
        len += 1;
        at += size;
    }
}

/// The byte that a backslash and `escaped` stand for, and their size.
fn unescape(escaped: &[u8]) -> (u8, usize) {
    let hex = |at: usize| char::from(*escaped.get(at)?).to_digit(16);
    match (escaped[0], hex(1), hex(2)) {
        (b'x', Some(high), Some(low)) => ((high * 16 + low) as u8, 4),
        (b'n', ..) => (b'\n', 2),
        (b'r', ..) => (b'\r', 2),
        (b't', ..) => (b'\t', 2),
        (b'b', ..) => (0x08, 2),
        (b'a', ..) => (0x07, 2),
        (other, ..) => (other, 2),
    }
}
