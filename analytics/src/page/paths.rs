//! Paths as a picture: a column of boxes for each step, each as tall as its share of all paths.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use maud::{Markup, html};

use super::{Cards, Width, text};
use crate::{Error, PathOptions, Reports, Result, elapsed_time};

const STEPS_ON_THE_PAGE: usize = 2;
/// A box with a smaller share of all paths has no room for its name, and joins the others like it.
const LEAST_SHARE: f64 = 6.0;
/// The number of colours in `charts.css`. Further events share the last.
const COLOURS: usize = 6;
const END: &str = "(end)";

/// One path, nearest event first, and how often it was taken.
pub struct Path<'a> {
    pub events: Vec<&'a str>,
    pub times: u64,
}

/// Adds what users did before one event, and after it, if it has times.
pub fn add(cards: &mut Cards, reports: &Reports, event: &str) -> Result<()> {
    for (title, before) in [("What came before", true), ("What came next", false)] {
        let options = PathOptions {
            before,
            steps: STEPS_ON_THE_PAGE,
            ..PathOptions::default()
        };
        let found = match reports.paths(event, &options) {
            Err(Error::NoTimes { .. } | Error::Dropped { .. } | Error::TooLarge { .. }) => continue,
            found => found?,
        };
        if found.paths.iter().all(|path| path.events.is_empty()) {
            continue;
        }
        let paths = found.paths.iter().map(|path| {
            let mut events = Vec::from_iter(path.events.iter().map(String::as_str));
            if before {
                events.reverse();
            }
            events.extend(path.ends.then_some(END));
            let times = path.times;
            Path { events, times }
        });
        let mut about = about(&options) + &text::shortened(reports, &[event]);
        if !found.left_out.is_empty() {
            about += &format!(". Left out, without times: {}", found.left_out.join(", "));
        }
        let picture = picture(&Vec::from_iter(paths), event, before);
        cards.add(title, &about, Width::Half, Ok(picture))?;
    }
    Ok(())
}

pub fn about(options: &PathOptions) -> String {
    let gap = elapsed_time(options.gap.as_secs_f64());
    format!("Each box is its share of all paths. One ends where no event comes within {gap}")
}

/// The paths from `event`, which stands on the left, or to it, and then it stands on the right.
pub fn picture(paths: &[Path], event: &str, before: bool) -> Markup {
    let paths = Vec::from_iter(paths);
    let all = times(&paths);
    let depth = depth(&paths, 0, all);
    let mut colours = Vec::new();
    for (name, _) in (0..depth).flat_map(|step| branches(&paths, step)) {
        if name != END && !colours.contains(&name) && colours.len() < COLOURS - 1 {
            colours.push(name);
        }
    }
    let picture = Picture {
        all,
        depth,
        before,
        colours,
    };
    html! {
        div.paths.before[before] {
            div.start { span { (event) } }
            (picture.step(&paths, 0))
        }
    }
}

struct Picture<'a> {
    all: u64,
    depth: usize,
    before: bool,
    /// The events that have a colour of their own.
    colours: Vec<&'a str>,
}

impl Picture<'_> {
    /// The boxes of `paths`, which agree up to `step`, each followed by those of its later steps.
    fn step(&self, paths: &[&Path], step: usize) -> Markup {
        let mut large = branches(paths, step);
        let is_large = |paths: &[&Path]| text::share(times(paths), self.all) >= LEAST_SHARE;
        let small = large.split_off(large.partition_point(|(_, paths)| is_large(paths)));
        let others: u64 = small.iter().map(|(_, paths)| times(paths)).sum();
        let width = format!("width:{:.2}%", 100.0 / (self.depth - step).max(1) as f64);
        let node = |class: &str, name: &str, path: &str, count: u64| {
            let (share, all) = (
                text::percent(count, self.all),
                text::count(self.all, "time"),
            );
            let tip = format!("{path}\n{share}: {} of {all}", text::grouped(count));
            html! {
                div class={ "node " (class) } style=(width) role="img" tabindex="0" aria-label=(tip) data-tip=(tip) {
                    @if text::share(count, self.all) >= LEAST_SHARE { span { (name) } b { (share) } }
                }
            }
        };
        html! {
            div.branches {
                @for (name, paths) in &large {
                    div.branch style={ "flex-grow:" (times(paths)) } {
                        (node(&self.colour(name), name, &self.text(paths[0], step), times(paths)))
                        (self.step(paths, step + 1))
                    }
                }
                @if others > 0 {
                    @let names = Vec::from_iter(small.iter().take(5).map(|(name, _)| *name)).join(", ");
                    @let names = names + if small.len() > 5 { ", …" } else { "" };
                    div.branch style={ "flex-grow:" (others) } { (node("others", &names, &names, others)) }
                }
            }
        }
    }

    fn colour(&self, event: &str) -> String {
        match self.colours.iter().position(|it| *it == event) {
            None if event == END => "end".into(),
            found => format!("c{}", found.unwrap_or(COLOURS - 1)),
        }
    }

    /// A path's events up to `step`, in order of time.
    fn text(&self, path: &Path, step: usize) -> String {
        let mut events = path.events[..=step].to_vec();
        if self.before {
            events.reverse();
        }
        events.join(" > ")
    }
}

/// How many columns the boxes of `paths` take from `step` on. Small boxes have none after them.
fn depth(paths: &[&Path], step: usize, all: u64) -> usize {
    let depths = branches(paths, step).into_iter().map(|(_, paths)| {
        let is_large = text::share(times(&paths), all) >= LEAST_SHARE;
        1 + if is_large {
            depth(&paths, step + 1, all)
        } else {
            0
        }
    });
    depths.max().unwrap_or(0)
}

fn times(paths: &[&Path]) -> u64 {
    paths.iter().map(|path| path.times).sum()
}

/// The events that `paths` have at `step`, each with its paths, most frequent first.
fn branches<'a, 'p>(paths: &[&'p Path<'a>], step: usize) -> Vec<(&'a str, Vec<&'p Path<'a>>)> {
    let mut by_event: BTreeMap<&str, Vec<&Path>> = BTreeMap::new();
    for path in paths.iter().filter(|path| step < path.events.len()) {
        by_event.entry(path.events[step]).or_default().push(path);
    }
    let mut branches = Vec::from_iter(by_event);
    branches.sort_by_cached_key(|(_, paths)| Reverse(times(paths)));
    branches
}
