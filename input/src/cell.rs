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

/// Writes the integer `units` with its point moved left by `scale` places. A whole number gets no
/// point, so that it is the same id as that integer.
#[cfg(any(feature = "arrow", feature = "parquet"))]
pub(crate) fn write_decimal(units: &str, scale: i32, out: &mut Vec<u8>) {
    let (digits, places) = (units.trim_start_matches('-'), scale.max(0) as usize);
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(places));
    let (zeros, fraction) = (places - fraction.len(), fraction.trim_end_matches('0'));
    out.extend(units.starts_with('-').then_some(b'-'));
    out.extend(if whole.is_empty() { "0" } else { whole }.as_bytes());
    if scale < 0 && digits != "0" {
        out.extend(std::iter::repeat_n(b'0', scale.unsigned_abs() as usize));
    } else if !fraction.is_empty() {
        out.push(b'.');
        out.extend(std::iter::repeat_n(b'0', zeros).chain(fraction.bytes()));
    }
}
