//! The text of single cells.

/// `text` without the white space around it.
///
/// ```
/// assert_eq!(bitshelf_input::trim("\u{a0} ada\t".as_bytes()), b"ada");
/// ```
#[inline]
pub fn trim(text: &[u8]) -> &[u8] {
    #[cold]
    fn padded(text: &[u8]) -> &[u8] {
        str::from_utf8(text).map_or(text.trim_ascii(), |text| text.trim().as_bytes())
    }
    match (text.first(), text.last()) {
        (Some(first), Some(last)) if first.is_ascii_graphic() && last.is_ascii_graphic() => text,
        _ => padded(text),
    }
}
