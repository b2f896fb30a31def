//! Jobs on a loaded workload, each put to bitshelf, CRoaring and Redis in its own best way.

pub mod croaring;
pub mod redis;
pub mod shelf;

use std::ops::Range;

use anyhow::Result;

use crate::workload::Workload;

/// How many offsets a page of a listing, or a sample, holds.
const PAGE: usize = 100;
const PROBES: usize = 100_000;
const WEEK: usize = 7;

/// A prepared call. It returns its answer as one number, which all who answer must agree on.
pub type Call<'a> = Box<dyn FnMut() -> Result<u64> + 'a>;

/// Unless it says otherwise, a question is about the first set, the first two, or the first week.
#[derive(Clone, Copy, PartialEq)]
pub enum Question {
    Count,
    Union(usize),
    Intersection,
    Pairs(usize),
    Get,
    GetBatch,
    Xor,
    Difference,
    Complement,
    AtLeastThree,
    ExactlyOne,
    Histogram,
    Overlaps,
    Subset,
    RangeCount,
    FirstSet,
    FirstClear,
    Min,
    Max,
    Rank,
    Select,
    List,
    Page,
    PageBack,
    Sample,
    Export,
    ReadBytes,
    Store,
    Copy,
    Rename,
    RangeSet,
    RangeFlip,
    Load,
    WriteBytes,
}

/// The group, name and question of each job on a workload of `sets` sets.
pub fn all(sets: usize) -> Vec<(&'static str, &'static str, Question)> {
    use Question::*;
    let queries = [
        ("count", Count),
        ("union-7", Union(WEEK)),
        ("union-30", Union(30)),
        ("union-all", Union(sets.min(365))),
        ("intersection-7", Intersection),
        ("pairs", Pairs(30)),
        ("get", Get),
        ("get-batch", GetBatch),
    ];
    let calls = [
        ("xor", Xor),
        ("difference", Difference),
        ("complement", Complement),
        ("at-least", AtLeastThree),
        ("exactly", ExactlyOne),
        ("histogram", Histogram),
        ("overlaps", Overlaps),
        ("subset", Subset),
        ("range-count", RangeCount),
        ("first-set", FirstSet),
        ("first-clear", FirstClear),
        ("min", Min),
        ("max", Max),
        ("rank", Rank),
        ("select", Select),
        ("list", List),
        ("page", Page),
        ("page-back", PageBack),
        ("sample", Sample),
        ("export", Export),
        ("read-bytes", ReadBytes),
        ("store", Store),
        ("copy", Copy),
        ("rename", Rename),
        ("range-set", RangeSet),
        ("range-flip", RangeFlip),
        ("load", Load),
        ("write-bytes", WriteBytes),
    ];
    let bound = [
        ("bound-union-7", Union(WEEK)),
        ("bound-intersection-7", Intersection),
        ("bound-xor", Xor),
        ("bound-overlaps", Overlaps),
        ("bound-subset", Subset),
        ("bound-range-count", RangeCount),
        ("bound-first-set", FirstSet),
    ];
    let queries = queries
        .into_iter()
        .filter(|it| sets > 30 || it.0 != "union-all");
    (queries.map(|(name, question)| ("queries", name, question)))
        .chain(calls.map(|(name, question)| ("calls", name, question)))
        .chain(bound.map(|(name, question)| ("bound", name, question)))
        .collect()
}

impl Question {
    /// How many operations one call makes.
    pub fn operations(self) -> usize {
        match self {
            Self::Get | Self::GetBatch => PROBES,
            Self::Rename | Self::RangeSet | Self::RangeFlip => 2,
            _ => 1,
        }
    }

    /// Whether it spells out a stretch of offsets, which makes no sense among scattered ids.
    pub fn needs_dense_offsets(self) -> bool {
        use Question::*;
        matches!(
            self,
            Complement | ReadBytes | RangeSet | RangeFlip | WriteBytes
        )
    }
}

/// The arguments of the questions, chosen to suit the workload's first set.
pub struct Arguments<'a> {
    pub workload: &'a Workload,
    /// Half of the first set's count.
    half: u64,
    /// The first set's median offset.
    middle: u64,
    /// From the first set's lower quartile to its upper one.
    range: Range<u64>,
    /// Random offsets, half of them set.
    probes: Vec<u64>,
    /// As many bytes as `range` covers.
    bytes: Vec<u8>,
}

impl<'a> Arguments<'a> {
    pub fn new(workload: &'a Workload, first_set: &[u64]) -> Self {
        let mut rng = fastrand::Rng::with_seed(7);
        let count = first_set.len();
        let probe = |_| match rng.bool() {
            true => first_set[rng.usize(..count)],
            false => rng.u64(..=first_set[count - 1]),
        };
        let probes = (0..PROBES).map(probe).collect();
        let range = first_set[count / 4]..first_set[count * 3 / 4] + 1;
        let mut bytes = Vec::new();
        if !workload.kind.is_wide() {
            bytes.resize((range.end - range.start).div_ceil(8) as usize, 0);
            rng.fill(&mut bytes);
        }
        Self {
            workload,
            half: count as u64 / 2,
            middle: first_set[count / 2],
            range,
            probes,
            bytes,
        }
    }
}

/// Folds numbers into one that depends on their order. A single number stands for itself.
fn digest(numbers: impl IntoIterator<Item = u64>) -> u64 {
    let fold = |digest: u64, number| digest.wrapping_mul(31).wrapping_add(number);
    numbers.into_iter().fold(0, fold)
}

fn sum<T: Copy + Into<u64>>(numbers: &[T]) -> u64 {
    numbers
        .iter()
        .fold(0, |sum, &it| sum.wrapping_add(it.into()))
}

fn pairs(count: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..count).flat_map(move |a| (a + 1..count).map(move |b| (a, b)))
}
