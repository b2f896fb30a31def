//! Every kernel, at every vector level this machine has and the scalar one, against plain vectors
//! of booleans.

use fastrand::Rng;
use fearless_simd::Level;

use super::*;

struct Sample {
    held: Vec<bool>,
    suffixes: Vec<u16>,
    runs: Vec<Run>,
    words: Words,
    encoding: u8,
}

impl Sample {
    fn new(rng: &mut Rng, encoding: u8) -> Self {
        let reach = [40, 700, 1 << 16, 1 << 16][rng.usize(..4)];
        let (pieces, longest) = [(3, 1), (400, 1), (20_000, 3), (5, 30_000)][rng.usize(..4)];
        let mut held = vec![false; 1 << 16];
        for _ in 0..rng.usize(1..=pieces) {
            let start = rng.usize(..reach);
            held[start..(start + rng.usize(1..=longest)).min(reach)].fill(true);
        }
        Self::holding(held, encoding)
    }

    fn holding(held: Vec<bool>, encoding: u8) -> Self {
        let suffixes = positions(|at| held[at]);
        let (mut runs, mut words) = (Vec::new(), Words::default());
        let array = Page::Array(&suffixes);
        array.append_runs(&mut runs);
        array.paint(words.reset(array.extent(), 0), Change::Set);
        Self {
            held,
            suffixes,
            runs,
            words,
            encoding,
        }
    }

    fn page(&self) -> Page<'_> {
        match self.encoding {
            0 => Page::Array(&self.suffixes),
            1 => Page::Runs(&self.runs),
            _ => Page::Bits(&self.words),
        }
    }
}

fn positions(holds: impl Fn(usize) -> bool) -> Vec<u16> {
    (0..=u16::MAX)
        .filter(|at| holds(usize::from(*at)))
        .collect()
}

fn suffixes_of(page: Page<'_>) -> Vec<u16> {
    let mut suffixes = Vec::new();
    page.append_to(&mut suffixes, |suffix| suffix);
    assert_eq!(page.count() as usize, suffixes.len());
    suffixes
}

fn at_every_level(mut check: impl FnMut()) {
    let levels = simd::available().into_iter().map(|(_, level)| level);
    for level in levels.chain([Level::fallback()]) {
        simd::FORCED.set(Some(level));
        check();
    }
}

fn samples(rng: &mut Rng) -> Vec<Sample> {
    let shared = rng.u8(..6);
    let count = [2, 2, 3, 9, 17][rng.usize(..5)];
    let sample = |_| {
        let encoding = if shared < 3 { shared } else { rng.u8(..3) };
        Sample::new(rng, encoding)
    };
    (0..count).map(sample).collect()
}

fn holders(samples: &[Sample]) -> Vec<usize> {
    let count = |at: usize| samples.iter().filter(|sample| sample.held[at]).count();
    (0..1 << 16).map(count).collect()
}

#[test]
fn operators_agree_with_the_model() {
    let mut buf = PageBuf::default();
    for seed in 0..120 {
        let samples = samples(&mut Rng::with_seed(seed));
        let times = holders(&samples);
        let cases = [
            (Operator::Any, positions(|at| times[at] > 0)),
            (Operator::All, positions(|at| times[at] == samples.len())),
            (Operator::Odd, positions(|at| times[at] % 2 == 1)),
            (
                Operator::Minus,
                positions(|at| samples[0].held[at] && times[at] == 1),
            ),
            (
                Operator::Between { min: 2, max: 3 },
                positions(|at| (2..=3).contains(&times[at])),
            ),
            (
                Operator::Between {
                    min: 3,
                    max: u32::MAX,
                },
                positions(|at| times[at] >= 3),
            ),
        ];
        at_every_level(|| {
            for (operator, expected) in &cases {
                let pages = || samples.iter().map(Sample::page).map(Some);
                let found = suffixes_of(buf.combine(*operator, pages()));
                assert_eq!(buf.count(*operator, pages()) as usize, expected.len());
                assert!(found == *expected, "seed {seed}, {operator:?}");
            }
        });
    }
}

#[test]
fn pairs_agree_with_the_model_however_much_they_share() {
    let mut buf = PageBuf::default();
    for seed in 0..400 {
        let mut rng = Rng::with_seed(seed);
        let (len, spacing) = (
            rng.usize(..[40, 150, 3000][seed as usize % 3]),
            rng.u16(1..20),
        );
        let start = [0, u16::MAX - len as u16 * spacing][rng.usize(..2)];
        let [a, b] = [(); 2].map(|()| {
            let (share, encoding) = ([0.1, 0.5, 0.97, 1.0][rng.usize(..4)], rng.u8(..9) / 4 * 2);
            let mut held = vec![false; 1 << 16];
            for step in 0..=len {
                held[usize::from(start + step as u16 * spacing)] = rng.f32() < share;
            }
            Sample::holding(held, encoding)
        });
        let filtered = |wanted| positions(|at| a.held[at] && b.held[at] == wanted);
        let (shared, own) = (filtered(true), filtered(false));
        at_every_level(|| {
            let (a, b) = (a.page(), b.page());
            assert_eq!(buf.count_shared(a, b) as usize, shared.len(), "seed {seed}");
            for (operator, expected) in [(Operator::All, &shared), (Operator::Minus, &own)] {
                let found = suffixes_of(buf.combine(operator, [Some(a), Some(b)]));
                assert!(found == *expected, "seed {seed}, {operator:?}");
                let has_any = buf.has_any(a, b, operator == Operator::All);
                assert_eq!(has_any, !expected.is_empty(), "seed {seed}, {operator:?}");
            }
        });
    }
}

#[test]
fn histograms_and_matrices_agree_with_the_model() {
    for seed in 0..25 {
        let mut samples = samples(&mut Rng::with_seed(seed));
        let n = samples.len();
        let mut histogram = vec![0; n + 1];
        for times in holders(&samples).into_iter().filter(|times| *times > 0) {
            histogram[times] += 1;
        }
        for sample in &mut samples {
            sample.words.grow(PAGE_WORDS - sample.words.len());
        }
        let shared = |a: &Sample, b: &Sample| {
            a.suffixes
                .iter()
                .filter(|v| b.held[usize::from(**v)])
                .count()
        };
        let matrix: Vec<_> = (0..n * n)
            .map(|at| shared(&samples[at / n], &samples[at % n]) as u64)
            .collect();
        at_every_level(|| {
            let (mut tally, mut totals) = (Tally::default(), vec![0; n + 1]);
            tally.count(&samples.iter().map(Sample::page).collect::<Vec<_>>());
            tally.histogram(&mut totals);
            assert_eq!(totals, histogram, "seed {seed}");

            let words: Vec<_> = samples.iter().map(|sample| &*sample.words).collect();
            let mut totals = vec![0; n * n];
            intersections(&words, &words, &mut totals);
            assert_eq!(totals, matrix, "seed {seed}");

            let mut totals = vec![0; n * n];
            pairwise(&words, |row, column, count| {
                totals[row * n + column] += count
            });
            let upper = |at: &usize| at / n <= at % n;
            assert!(
                (0..n * n).filter(upper).all(|at| totals[at] == matrix[at]),
                "seed {seed}"
            );
        });
    }
}

#[test]
fn a_join_finds_each_shared_suffix_once_or_gives_up() {
    let mut join = Join::default();
    for seed in 0..25 {
        let mut samples = samples(&mut Rng::with_seed(seed));
        samples
            .iter_mut()
            .for_each(|sample| sample.suffixes.truncate(1500));
        let arrays: Vec<_> = samples.iter().map(|sample| &sample.suffixes[..]).collect();
        let mut expected = Vec::new();
        for (a, b) in (0..arrays.len()).flat_map(|a| (a + 1..arrays.len()).map(move |b| (a, b))) {
            let shared = arrays[a]
                .iter()
                .filter(|suffix| arrays[b].binary_search(suffix).is_ok());
            expected.extend(shared.map(|_| (a, b)));
        }
        at_every_level(|| {
            let mut found: Vec<_> = join.run(&arrays, expected.len()).unwrap().collect();
            found.sort_unstable();
            assert!(found == expected, "seed {seed}");
            assert!(expected.is_empty() || join.run(&arrays, expected.len() - 1).is_none());
        });
    }
}

#[test]
fn single_pages_agree_with_the_model() {
    let mut buf = PageBuf::default();
    for seed in 0..90 {
        let mut rng = Rng::with_seed(seed);
        let (sample, edits) = (
            Sample::new(&mut rng, seed as u8 % 3),
            Sample::new(&mut rng, 0),
        );
        let offsets: Vec<_> = edits
            .suffixes
            .iter()
            .map(|suffix| u64::from(*suffix))
            .collect();
        let change = [Change::Set, Change::Clear, Change::Flip][rng.usize(..3)];
        let edited = positions(|at| match (edits.held[at], change) {
            (false, _) => sample.held[at],
            (true, Change::Flip) => !sample.held[at],
            (true, _) => change == Change::Set,
        });
        let page = sample.page();
        at_every_level(|| {
            assert!(
                suffixes_of(buf.edit(page, &offsets, change)) == edited,
                "seed {seed}"
            );
            let mut runs = Vec::new();
            page.append_runs(&mut runs);
            assert_eq!(
                (page.count_runs(), &runs),
                (sample.runs.len().min(MANY_RUNS), &sample.runs)
            );
            let n = rng.usize(..sample.suffixes.len());
            let suffix = sample.suffixes[n];
            assert_eq!(page.select(n as u32), Some(suffix));
            assert_eq!(page.last(), sample.suffixes.last().copied());
            let first = rng.u16(..=suffix);
            let (range, mut found) = (
                Run {
                    first,
                    last: rng.u16(first..),
                },
                Vec::new(),
            );
            let inside =
                positions(|at| sample.held[at] && (first..=range.last).contains(&(at as u16)));
            page.append_between(range, &mut found, |suffix| suffix);
            assert!(found == inside, "seed {seed}");
            assert_eq!(page.count_between(range) as usize, inside.len());
            assert_eq!(
                page.first_from(first),
                sample.suffixes.iter().copied().find(|v| *v >= first)
            );
            assert!(page.contains(suffix));
            for probe in [0, first, range.last, u16::MAX] {
                assert_eq!(page.contains(probe), sample.held[usize::from(probe)]);
            }
            let (first, mut word) = (usize::from(suffix) / 64, [0]);
            page.read_words(first, &mut word);
            assert_eq!(word[0], sample.words[first]);
        });
    }
}
