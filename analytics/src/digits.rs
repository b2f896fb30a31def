//! Numbers as messages and reports print them.

/// A number with commas between its thousands, as reports for people print it.
///
/// ```
/// assert_eq!(bitshelf_analytics::grouped(1234567), "1,234,567");
/// ```
pub fn grouped(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}
