//! Kernels over runs of consecutive suffixes.

use bytemuck::{Pod, Zeroable};

use super::bits::paint_word;
use super::positions::append_positions;
use super::simd::vectorized;
use super::{Change, PAGE_WORDS};

/// The suffixes from `first` to `last`, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Run {
    pub first: u16,
    pub last: u16,
}

impl Run {
    pub const FULL: Self = Self {
        first: 0,
        last: u16::MAX,
    };

    pub fn count(&self) -> u32 {
        u32::from(self.last - self.first) + 1
    }
}

#[inline]
pub fn contains(runs: &[Run], suffix: u16) -> bool {
    let index = runs.partition_point(|run| run.last < suffix);
    runs.get(index).is_some_and(|run| run.first <= suffix)
}

/// The runs, cut to `range`.
#[inline]
pub fn between(runs: &[Run], range: Run) -> impl Iterator<Item = Run> {
    let later = &runs[runs.partition_point(|run| run.last < range.first)..];
    let begun = later.iter().take_while(move |run| run.first <= range.last);
    begun.map(move |run| Run {
        first: run.first.max(range.first),
        last: run.last.min(range.last),
    })
}

pub fn select(runs: &[Run], mut n: u32) -> Option<u16> {
    for run in runs {
        if n < run.count() {
            return Some(run.first + n as u16);
        }
        n -= run.count();
    }
    None
}

pub fn from_suffixes(suffixes: &[u16], out: &mut Vec<Run>) {
    let groups = suffixes.chunk_by(|a, b| b - a == 1);
    out.extend(groups.map(|group| Run {
        first: group[0],
        last: group[group.len() - 1],
    }));
}

pub fn from_words(words: &[u64], out: &mut Vec<Run>) {
    // A bit that differs from the one before opens a run, or follows its end.
    let before = [0].iter().chain(words);
    let edges = words
        .iter()
        .zip(before)
        .map(|(word, before)| word ^ (word << 1 | before >> 63));
    let mut positions = Vec::new();
    append_positions(&edges.collect::<Vec<_>>(), &mut positions, |position| {
        position
    });
    let (closed, open) = positions.as_chunks();
    out.extend(closed.iter().map(|&[first, end]| Run {
        first,
        last: end - 1,
    }));
    out.extend(open.iter().map(|&first| Run {
        first,
        last: (words.len() * 64 - 1) as u16,
    }));
}

pub fn paint(runs: &[Run], words: &mut [u64], change: Change) {
    vectorized!(_ => match change {
        Change::Set => paint_each(runs, words, Change::Set),
        Change::Clear => paint_each(runs, words, Change::Clear),
        Change::Flip => paint_each(runs, words, Change::Flip),
    });
}

#[inline(always)]
fn paint_each(runs: &[Run], words: &mut [u64], change: Change) {
    let Some(page) = words.first_chunk_mut::<PAGE_WORDS>() else {
        return paint_from(runs, 0, words, change);
    };
    for run in runs {
        paint_run(page, run.first.into(), run.last.into(), change);
    }
}

pub fn read_words(runs: &[Run], first: usize, out: &mut [u64]) {
    let start = runs.partition_point(|run| usize::from(run.last) / 64 < first);
    paint_from(&runs[start..], first * 64, out, Change::Set);
}

/// `words` starts at position `base`, and no run ends before that.
#[inline(always)]
fn paint_from(runs: &[Run], base: usize, words: &mut [u64], change: Change) {
    let limit = words.len() * 64;
    for run in runs {
        let first = usize::from(run.first).saturating_sub(base);
        if first >= limit {
            break;
        }
        let last = (usize::from(run.last) - base).min(limit - 1);
        paint_run(words, first, last, change);
    }
}

#[inline(always)]
fn paint_run(words: &mut [u64], first: usize, last: usize, change: Change) {
    let (head, tail) = (u64::MAX << (first % 64), u64::MAX >> (63 - last % 64));
    let (first, last) = (first / 64, last / 64);
    if first == last {
        return paint_word(&mut words[first], head & tail, change);
    }
    paint_word(&mut words[first], head, change);
    paint_word(&mut words[last], tail, change);
    if first + 1 < last {
        for word in &mut words[first + 1..last] {
            paint_word(word, u64::MAX, change);
        }
    }
}

/// Makes `out` the suffixes for which `keep(in a, in b)` holds. `keep(false, false)` must be false.
#[inline]
pub fn merge(a: &[Run], b: &[Run], keep: impl Fn(bool, bool) -> bool, out: &mut Vec<Run>) {
    // The edges of a list are the starts and ends of its runs, in turn. After an odd number of
    // them, the merge is inside one of its runs.
    let edge = |runs: &[u16], passed: usize| match runs.get(passed) {
        Some(suffix) => u32::from(*suffix) + (passed % 2) as u32,
        None => u32::MAX,
    };
    let (a, b) = (bytemuck::cast_slice(a), bytemuck::cast_slice(b));
    out.clear();
    out.resize((a.len() + b.len()) / 2 + 1, Run::FULL);
    let edges: &mut [u16] = bytemuck::cast_slice_mut(out);
    let (mut passed_a, mut passed_b, mut len) = (0, 0, 0);
    while passed_a < a.len() || passed_b < b.len() {
        let (next_a, next_b) = (edge(a, passed_a), edge(b, passed_b));
        passed_a += usize::from(next_a <= next_b);
        passed_b += usize::from(next_b <= next_a);
        edges[len] = (next_a.min(next_b) - (len % 2) as u32) as u16;
        len += usize::from(keep(passed_a % 2 == 1, passed_b % 2 == 1) != (len % 2 == 1));
    }
    out.truncate(len / 2);
}
