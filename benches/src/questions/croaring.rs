//! The questions, put to CRoaring's run-optimised bitmaps in memory.

use std::hint::black_box;

use anyhow::{Context, Result};
use croaring::{Bitmap, Bitmap64, Portable};

use super::{Arguments, Call, PAGE, Question, WEEK, digest, pairs, sum};
use crate::workload::Workload;

pub trait Sets {
    fn first(&self) -> Vec<u64>;
    /// `None` where CRoaring has no such call.
    fn prepare<'a>(&'a self, question: Question, with: &'a Arguments) -> Option<Call<'a>>;
}

/// The first `count` sets of a workload.
pub fn load(workload: &Workload, count: usize) -> Result<Box<dyn Sets>> {
    fn all<T>(files: &[Vec<u8>], read: fn(&[u8]) -> Option<T>) -> Result<Vec<T>> {
        let sets: Option<_> = files.iter().map(|file| read(file)).collect();
        sets.context("damaged workload")
    }
    let files = &workload.sets[..count.min(workload.sets.len())];
    Ok(if workload.kind.is_wide() {
        Box::new(all(files, Bitmap64::try_deserialize::<Portable>)?)
    } else {
        Box::new(all(files, Bitmap::try_deserialize::<Portable>)?)
    })
}

fn call<'a>(mut answer: impl FnMut() -> u64 + 'a) -> Call<'a> {
    Box::new(move || Ok(answer()))
}

fn narrow_union(sets: &[Bitmap]) -> Bitmap {
    Bitmap::fast_or(&sets.iter().collect::<Vec<_>>())
}

/// The 64-bit API has no many-way union.
fn wide_union(sets: &[Bitmap64]) -> Bitmap64 {
    let mut union = sets[0].or(&sets[1]);
    sets[2..].iter().for_each(|set| union.or_inplace(set));
    union
}

/// The two widths have the same methods but share no trait.
macro_rules! implement_sets {
    ($Set:ident, $Offset:ident, $union:ident) => {
        #[allow(
            clippy::useless_conversion,
            clippy::unnecessary_cast,
            reason = "either width"
        )]
        impl Sets for Vec<$Set> {
            fn first(&self) -> Vec<u64> {
                self[0].iter().map(u64::from).collect()
            }

            fn prepare<'a>(&'a self, question: Question, with: &'a Arguments) -> Option<Call<'a>> {
                let (a, b, week) = (&self[0], &self[1], &self[..WEEK]);
                let middle = with.middle as $Offset;
                let range = || with.range.start as $Offset..with.range.end as $Offset;
                let from_middle = move || {
                    let mut cursor = a.cursor();
                    cursor.reset_at_or_after(middle);
                    cursor
                };
                let digest_page = |page: &[$Offset]| digest(page.iter().map(|&it| it.into()));
                // Element n holds the offsets that are in more than n sets of the week.
                let levels = move |depth: usize| {
                    let mut levels = vec![$Set::new(); depth];
                    for set in week {
                        for level in (1..depth).rev() {
                            let promoted = levels[level - 1].and(set);
                            levels[level].or_inplace(&promoted);
                        }
                        levels[0].or_inplace(set);
                    }
                    levels.iter().map($Set::cardinality).collect::<Vec<_>>()
                };
                Some(match question {
                    Question::Count => call(move || a.cardinality()),
                    Question::Union(inputs) => call(move || $union(&self[..inputs]).cardinality()),
                    Question::Intersection => call(move || {
                        let mut common = a.and(b);
                        week[2..WEEK - 1]
                            .iter()
                            .for_each(|set| common.and_inplace(set));
                        common.and_cardinality(&week[WEEK - 1])
                    }),
                    Question::Pairs(inputs) => call(move || {
                        digest(pairs(inputs).map(|(a, b)| self[a].and_cardinality(&self[b])))
                    }),
                    Question::Get | Question::GetBatch => call(move || {
                        with.probes
                            .iter()
                            .map(|&it| u64::from(a.contains(it as $Offset)))
                            .sum()
                    }),
                    Question::Xor => call(move || a.xor_cardinality(b)),
                    Question::Difference => call(move || a.andnot_cardinality(b)),
                    Question::Complement => call(move || {
                        with.range.end - with.range.start - a.range_cardinality(range())
                    }),
                    Question::AtLeastThree => call(move || levels(3)[2]),
                    Question::ExactlyOne => call(move || {
                        let counts = levels(2);
                        counts[0] - counts[1]
                    }),
                    Question::Histogram => {
                        call(move || digest(levels(WEEK + 1).windows(2).map(|it| it[0] - it[1])))
                    }
                    Question::Overlaps => call(move || a.intersect(b).into()),
                    Question::Subset => call(move || a.is_subset(b).into()),
                    Question::RangeCount => call(move || a.range_cardinality(range())),
                    Question::FirstSet => {
                        call(move || digest(from_middle().current().map(u64::from)))
                    }
                    Question::Min => call(move || digest(a.minimum().map(u64::from))),
                    Question::Max => call(move || digest(a.maximum().map(u64::from))),
                    Question::Rank => call(move || a.rank(middle)),
                    Question::Select => {
                        call(move || digest(a.select(with.half as $Offset).map(u64::from)))
                    }
                    Question::List => call(move || {
                        let (mut cursor, mut batch, mut total) = (a.cursor(), [0; 4096], 0u64);
                        while let read @ 1.. = cursor.read_many(&mut batch) {
                            total = total.wrapping_add(sum(&batch[..read]));
                        }
                        total
                    }),
                    Question::Page | Question::PageBack => call(move || {
                        let mut page = [0; PAGE];
                        let read = match question {
                            Question::Page => from_middle().read_many(&mut page),
                            _ => from_middle().read_many_rev(&mut page),
                        };
                        digest_page(&page[..read])
                    }),
                    Question::Sample => call(move || {
                        let (mut rng, count) = (fastrand::Rng::with_seed(1), a.cardinality());
                        let ranks = (0..count.min(PAGE as u64)).map(|_| rng.u64(..count));
                        ranks.filter_map(|rank| a.select(rank as $Offset)).count() as u64
                    }),
                    Question::Export => {
                        let mut file = Vec::new();
                        call(move || {
                            file.clear();
                            black_box(a.serialize_into_vec::<Portable>(&mut file));
                            a.cardinality()
                        })
                    }
                    Question::Store => call(move || $union(week).cardinality()),
                    Question::Copy => call(move || (!black_box(a.clone()).is_empty()).into()),
                    Question::RangeSet => {
                        let mut scratch = a.clone();
                        call(move || {
                            scratch.add_range(range());
                            scratch.remove_range(range());
                            scratch.cardinality()
                        })
                    }
                    Question::RangeFlip => {
                        let mut scratch = a.clone();
                        call(move || {
                            scratch.flip_inplace(range());
                            let flipped = scratch.cardinality();
                            scratch.flip_inplace(range());
                            flipped
                        })
                    }
                    // Validated, as a file from elsewhere must be and as bitshelf's load is.
                    Question::Load => call(move || {
                        let set = $Set::try_deserialize::<Portable>(&with.workload.sets[0]);
                        let valid = set.filter(|set| set.internal_validate().is_ok());
                        digest(valid.map(|set| set.cardinality()))
                    }),
                    _ => return None,
                })
            }
        }
    };
}

implement_sets!(Bitmap, u32, narrow_union);
implement_sets!(Bitmap64, u64, wide_union);
