//! Bitmaps large enough for a query to be split across threads, against plain arrays of words.

use std::collections::BTreeSet;

use bitshelf::{Expr, Result, View};
use fastrand::Rng;

use crate::model::{assert_same, listed};
use crate::support::{Rig, for_seeds, verify};

const PAGE_WORDS: usize = 1024;
const PAGES: usize = 250;
const KEYS: usize = 7;

/// One page of one of these kinds, which lie on both sides of each change of encoding.
fn page(rng: &mut Rng, kind: usize) -> Vec<u64> {
    let mut words = vec![0u64; PAGE_WORDS];
    match kind {
        0 => {}
        1..=6 => {
            for _ in 0..rng.usize(..[8, 40, 600, 2_500, 4_500, 9_000][kind - 1]) {
                words[rng.usize(..PAGE_WORDS)] |= 1 << rng.u8(..64);
            }
        }
        7 => words.fill_with(|| rng.u64(..)),
        8 => {
            for run in words.chunks_mut(rng.usize(2..300)).step_by(2) {
                run.fill(u64::MAX);
                run[0] <<= rng.u8(..64);
            }
        }
        _ => words.fill(u64::MAX),
    }
    words
}

fn ones(words: &[u64]) -> u64 {
    words.iter().map(|word| u64::from(word.count_ones())).sum()
}

fn combined(a: &[u64], b: &[u64], operator: fn(u64, u64) -> u64) -> Vec<u64> {
    a.iter().zip(b).map(|(a, b)| operator(*a, *b)).collect()
}

/// `[n]` holds the bits that at least `n` inputs have.
fn levels(inputs: &[Vec<u64>]) -> Vec<Vec<u64>> {
    let mut levels = vec![vec![0; inputs[0].len()]; inputs.len() + 2];
    levels[0].fill(u64::MAX);
    for (seen, input) in inputs.iter().enumerate() {
        for n in (1..=seen + 1).rev() {
            levels[n] = combined(
                &levels[n],
                &combined(&levels[n - 1], input, |a, b| a & b),
                |a, b| a | b,
            );
        }
    }
    levels
}

fn assert_holds(view: &View, expr: &Expr, truth: &[u64], rng: &mut Rng) -> Result<()> {
    assert_eq!(view.count(expr)?, ones(truth), "{expr:?}");
    let first = rng.usize(..truth.len() - 3_000) as u64 * 64;
    assert_eq!(
        view.count_range(expr, first..)?,
        ones(&truth[first as usize / 64..]),
        "{expr:?}"
    );
    let window = first..first + 3_000 * 64;
    let inside: Vec<_> = window
        .clone()
        .filter(|at| truth[*at as usize / 64] >> (at % 64) & 1 == 1)
        .collect();
    assert_same(&listed(view.iter_range(expr, window)?)?, &inside, expr);
    if let Some(offset) = inside.first() {
        assert_eq!(
            view.select(expr, ones(&truth[..first as usize / 64]))?,
            Some(*offset),
            "{expr:?}"
        );
    }
    Ok(())
}

#[test]
fn on_several_threads() {
    for_seeds(10, |seed| {
        let mut rng = Rng::with_seed(seed);
        let cache_size = [4 << 20, 64 << 20][rng.usize(..2)];
        let db = Rig {
            threads: 3,
            cache_size,
            ..Rig::default()
        }
        .open()?;
        // The keys are alike, or each has its own kind, or each page does.
        let (mixing, common) = (seed % 3, rng.usize(1..9));
        let (mut keys, mut inputs) = (Vec::new(), Vec::new());
        for index in 0..KEYS {
            let own = rng.usize(1..10);
            let mut kind_and_page = |_| {
                let kind = [common, own, rng.usize(..10)][mixing as usize];
                page(&mut rng, kind)
            };
            let mut words: Vec<_> = (0..PAGES).flat_map(&mut kind_and_page).collect();
            let key = format!("k{index}");
            db.transaction(|tx| tx.set_words(&key, 0, &words))?;
            // Single bits wait beside their chunks, and queries have to apply them.
            for offset in (0..20).map(|_| rng.usize(..PAGES * PAGE_WORDS * 64)) {
                words[offset / 64] ^= 1 << (offset % 64);
                db.transaction(|tx| {
                    tx.put(
                        &key,
                        offset as u64,
                        words[offset / 64] >> (offset % 64) & 1 == 1,
                    )
                })?;
            }
            keys.push(Expr::key(key));
            inputs.push(words);
        }

        let (view, levels, n) = (db.snapshot()?, levels(&inputs), rng.usize(2..KEYS));
        let exactly = |n: usize| combined(&levels[n], &levels[n + 1], |a, b| a & !b);
        let (a, b, others) = (|| keys[0].clone(), &keys[1], Expr::any(&keys[2..]));
        let pair = |operator| combined(&inputs[0], &inputs[1], operator);
        let cases = [
            (Expr::any(&keys), levels[1].clone()),
            (Expr::all(&keys), levels[KEYS].clone()),
            (Expr::at_least(n, &keys), levels[n].clone()),
            (Expr::exactly(n, &keys), exactly(n)),
            (a() & b, pair(|a, b| a & b)),
            (a() | b, pair(|a, b| a | b)),
            (a() ^ b, pair(|a, b| a ^ b)),
            (a() - b, pair(|a, b| a & !b)),
            (
                (a() ^ b) - others,
                combined(&pair(|a, b| a ^ b), &exactly(1), |a, b| a & b),
            ),
            (
                Expr::range(..(PAGES * PAGE_WORDS * 64) as u64) - a(),
                pair(|a, _| !a),
            ),
        ];
        for (expr, truth) in &cases {
            assert_holds(&view, expr, truth, &mut rng)?;
        }
        let histogram: Vec<_> = (1..=KEYS).map(|n| ones(&exactly(n))).collect();
        assert_eq!(view.histogram(&keys)?[1..], histogram);
        let row = |a: &Vec<u64>| {
            inputs
                .iter()
                .map(|b| ones(&combined(a, b, |a, b| a & b)))
                .collect()
        };
        assert_eq!(
            view.pairwise(&keys)?,
            inputs.iter().map(row).collect::<Vec<Vec<_>>>()
        );

        for (expr, truth) in rng.choose_multiple(&cases, 3) {
            db.store("stored", expr)?;
            let mut bytes = vec![0; truth.len() * 8];
            db.snapshot()?.read_bytes("stored", 0, &mut bytes)?;
            let words: Vec<_> = bytes
                .as_chunks()
                .0
                .iter()
                .map(|word| u64::from_be_bytes(*word).reverse_bits())
                .collect();
            assert_same(&words, truth, expr);
        }
        db.checkpoint()?;
        verify(&db)
    });
}

#[test]
fn a_union_of_many_tiny_keys_misses_none() -> bitshelf::Result<()> {
    let db = crate::support::Rig::default().open()?;
    let (mut rng, mut all) = (
        fastrand::Rng::with_seed(1),
        std::collections::BTreeSet::new(),
    );
    let mut tx = db.begin()?;
    for key in 0..2000 {
        let (count, reach) = [(3, 1 << 30), (20, 1000), (100, 1 << 20)][key % 3];
        let offsets: Vec<_> = (0..count).map(|_| rng.u64(..reach)).collect();
        tx.set_many(format!("k{key}"), &offsets)?;
        all.extend(offsets);
    }
    tx.commit()?;
    let prepared = db.snapshot()?.prepare(bitshelf::Expr::glob("k*"))?;
    db.set("k999", 1 << 50)?;
    all.insert(1 << 50);
    db.transaction(|tx| tx.store_prepared("union", prepared))?;

    let view = db.snapshot()?;
    assert!(view.iter("union")?.map(Result::unwrap).eq(all));
    assert_eq!(view.info("union")?.unwrap().byte_len, (1 << 47) + 1);
    Ok(())
}

#[test]
fn a_large_batch_of_gets_agrees_with_the_words() -> Result<()> {
    let (db, mut rng) = (Rig::default().open()?, Rng::with_seed(2));
    let mut words = vec![0; 3 * PAGE_WORDS];
    words.extend((0..40 * PAGE_WORDS).map(|at| rng.u64(..) * u64::from(at / PAGE_WORDS != 7)));
    db.transaction(|tx| tx.set_words("k", 0, &words))?;
    let cleared: Vec<_> = (0..50)
        .map(|_| rng.u64(..words.len() as u64 * 64))
        .collect();
    db.clear_many("k", &cleared)?;

    let mut probes: Vec<_> = (0..5000).map(|_| rng.u64(..50 << 16)).collect();
    probes.extend(cleared.iter().chain(&[u64::MAX]));
    let expected = probes.iter().map(|at| {
        let word = words.get((at / 64) as usize).unwrap_or(&0);
        word >> (at % 64) & 1 == 1 && !cleared.contains(at)
    });
    assert!(expected.eq(db.snapshot()?.get_many("k", &probes)?));
    Ok(())
}

/// Many thin inputs are joined and not compared in pairs, unless they share too much.
#[test]
fn matrices_of_many_thin_inputs_agree_with_plain_sets() {
    for_seeds(6, |seed| {
        let (mut rng, db) = (Rng::with_seed(seed), Rig::default().open()?);
        let mut sets = vec![BTreeSet::new(); rng.usize(20..45)];
        for first in (0..40).map(|page| page << 16) {
            let mut draw = |most| -> Vec<u64> {
                let (len, run) = (rng.usize(..most), [1, 1, 6][rng.usize(..3)]);
                let starts = (0..len / run).map(|_| first + rng.u64(..65_000));
                starts.flat_map(|start| start..start + run as u64).collect()
            };
            let common = draw(if first % (19 << 16) == 0 { 400 } else { 3 });
            for set in &mut sets {
                set.extend(draw(200).iter().chain(&common));
            }
        }
        let mut inputs = Vec::new();
        for (index, set) in sets.iter().enumerate() {
            db.set_many(index.to_string(), &Vec::from_iter(set.iter().copied()))?;
            inputs.push(Expr::key(index.to_string()));
        }
        let row = |a: &BTreeSet<u64>| {
            Vec::from_iter(sets.iter().map(|b| a.intersection(b).count() as u64))
        };
        let (matrix, view) = (Vec::from_iter(sets.iter().map(row)), db.snapshot()?);
        assert_eq!(view.pairwise(&inputs)?, matrix);
        let split = rng.usize(5..15);
        let corner: Vec<_> = matrix[..split].iter().map(|row| &row[split..]).collect();
        assert_eq!(
            view.intersections(&inputs[..split], &inputs[split..])?,
            corner
        );
        Ok(())
    });
}
