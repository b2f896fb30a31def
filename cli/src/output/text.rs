//! Keeps users' text from acting on the terminal, spreadsheet or program that shows it.

use std::borrow::Cow;
use std::fmt::Write;

/// Characters that move the cursor, start an escape sequence or reorder the text around them.
fn is_active(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Text that is safe on a terminal and stays on one line. Active characters and bytes that are
/// not UTF-8 become `\xNN`.
pub fn inert(bytes: &[u8]) -> Cow<'_, str> {
    match str::from_utf8(bytes) {
        Ok(text) if !text.contains(is_active) => text.into(),
        _ => escape(bytes, is_active).into(),
    }
}

fn escape(bytes: &[u8], unwanted: fn(char) -> bool) -> String {
    let spell = |text: &mut String, bytes: &[u8]| {
        for byte in bytes {
            let _ = write!(text, "\\x{byte:02x}");
        }
    };
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            if unwanted(character) {
                spell(&mut text, character.encode_utf8(&mut [0; 4]).as_bytes());
            } else {
                text.push(character);
            }
        }
        spell(&mut text, chunk.invalid());
    }
    text
}

/// An id on a line of its own. Space at its ends is spelled out too, since reading a line drops it.
pub fn id_line(id: &[u8]) -> Cow<'_, str> {
    match id.trim_ascii().len() == id.len() {
        true => inert(id),
        false => escape(id, |it| it == ' ' || is_active(it)).into(),
    }
}

/// The bytes that would be printed as `text` in a table or in CSV, if they are not `text` itself.
pub fn unescape(text: &[u8]) -> Option<Vec<u8>> {
    let mut rest = match text {
        [b'\'', b'=' | b'+' | b'-' | b'@', ..] => &text[1..],
        _ if text.contains(&b'\\') => text,
        _ => return None,
    };
    let (digit, mut bytes) = (|byte: &u8| char::from(*byte).to_digit(16), Vec::new());
    while let [byte, later @ ..] = rest {
        if let [b'\\', b'x', high, low, later @ ..] = rest
            && let Some((high, low)) = digit(high).zip(digit(low))
        {
            bytes.push((high << 4 | low) as u8);
            rest = later;
        } else {
            bytes.push(*byte);
            rest = later;
        }
    }
    (bytes != text).then_some(bytes)
}

/// [`inert`] text with an apostrophe before anything a spreadsheet would run as a formula.
pub fn for_spreadsheet(bytes: &[u8]) -> Cow<'_, str> {
    let text = inert(bytes);
    let is_negative_integer = text.starts_with('-') && text.parse::<i128>().is_ok();
    if text.trim_start().starts_with(['=', '+', '-', '@']) && !is_negative_integer {
        format!("'{text}").into()
    } else {
        text
    }
}

/// A JSON string that decodes to the exact text, if that is UTF-8, and is safe on a terminal.
pub fn for_json(bytes: &[u8]) -> String {
    let quoted = serde_json::Value::from(escape(bytes, |_| false)).to_string();
    let mut text = String::with_capacity(quoted.len());
    for character in quoted.chars() {
        if is_active(character) {
            let _ = write!(text, "\\u{:04x}", u32::from(character));
        } else {
            text.push(character);
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terminals_get_no_control_characters() {
        assert_eq!(inert("naïve 日本".as_bytes()), "naïve 日本");
        assert_eq!(inert(b"a\x1b[2J\n\xff"), r"a\x1b[2J\x0a\xff");
        assert_eq!(inert("\u{9b}\u{202e}".as_bytes()), r"\xc2\x9b\xe2\x80\xae");
    }

    #[test]
    fn spreadsheets_get_no_formulas() {
        for formula in ["=1+1", "+1", "-1+1", "@SUM(A1)", " =1"] {
            assert_eq!(for_spreadsheet(formula.as_bytes()), format!("'{formula}"));
        }
        assert_eq!(for_spreadsheet(b"-12"), "-12");
        assert_eq!(for_spreadsheet(b"a=b"), "a=b");
    }

    #[test]
    fn json_keeps_the_exact_text() {
        let text = "\"a\"\\\n\u{1b}\u{7f}\u{9b}é";
        let json = for_json(text.as_bytes());
        assert!(!json.contains(is_active));
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), text);
    }
}
