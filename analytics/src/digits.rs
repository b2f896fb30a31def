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

/// A length of time in its two largest units, as reports for people print it.
///
/// ```
/// assert_eq!(bitshelf_analytics::elapsed_time(93_784.0), "1d 2h");
/// assert_eq!(bitshelf_analytics::elapsed_time(1800.0), "30m");
/// ```
pub fn elapsed_time(seconds: f64) -> String {
    let all = seconds.round() as u64;
    let units = [
        (all / 86_400, 'd'),
        (all / 3600 % 24, 'h'),
        (all / 60 % 60, 'm'),
        (all % 60, 's'),
    ];
    let largest = units
        .into_iter()
        .skip_while(|(count, _)| *count == 0)
        .take(2);
    let parts = largest.filter(|(count, _)| *count > 0);
    let parts = Vec::from_iter(parts.map(|(count, unit)| format!("{count}{unit}")));
    if parts.is_empty() {
        "0s".into()
    } else {
        parts.join(" ")
    }
}
