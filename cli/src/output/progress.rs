//! Progress on standard error. It shows on a terminal only, and is erased when dropped.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Progress through `total` steps. `set_length` changes the total.
pub fn steps(label: &'static str, total: u64) -> ProgressBar {
    start(label, Some(total), "{msg} {wide_bar} {percent}% {eta}")
}

/// Progress through bytes, whose total is unknown for a pipe.
pub fn bytes(label: &'static str, total: Option<u64>) -> ProgressBar {
    let template = match total {
        Some(_) => "{msg} {wide_bar} {bytes}/{total_bytes} {eta}",
        None => "{spinner} {msg} {bytes}",
    };
    start(label, total, template)
}

/// A sign of life during work that reports no progress.
pub fn spinner(label: &'static str) -> ProgressBar {
    start(label, None, "{spinner} {msg} {elapsed}")
}

fn start(label: &'static str, total: Option<u64>, template: &str) -> ProgressBar {
    let bar = total
        .map_or_else(ProgressBar::no_length, ProgressBar::new)
        .with_style(ProgressStyle::with_template(template).expect("the templates are valid"))
        .with_message(label)
        .with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(100));
    }
    bar
}
