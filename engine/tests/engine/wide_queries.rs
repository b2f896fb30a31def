//! Queries with more inputs than can be held side by side, and queries that are cancelled.

use std::collections::BTreeMap;
use std::io;

use bitshelf::{Cancel, Error, Expr, Format, Result, Space, View};

use crate::model::{assert_same, listed};
use crate::support::Rig;

/// Checks every way to combine the keys `k:*`, given how many of them hold each offset.
fn check(view: &View, inputs: usize, holders: &BTreeMap<u64, usize>) -> Result<()> {
    let keys = || [Expr::glob("k:*")];
    let cases = [
        (Expr::any(keys()), 1..=inputs),
        (Expr::all(keys()), inputs..=inputs),
        (Expr::at_least(3, keys()), 3..=inputs),
        (Expr::exactly(2, keys()), 2..=2),
    ];
    for (expr, wanted) in cases {
        let truth = holders.iter().filter(|(_, held)| wanted.contains(held));
        let truth: Vec<_> = truth.map(|(offset, _)| *offset).collect();
        assert!(!truth.is_empty());
        assert_same(&listed(view.iter(&expr)?)?, &truth, &expr);
        assert_eq!(view.max(&expr)?, truth.last().copied());
    }
    let mut histogram = vec![0; inputs + 1];
    holders.values().for_each(|held| histogram[*held] += 1);
    assert_same(&view.histogram_of_keys(&keys())?, &histogram, &"histogram");
    Ok(())
}

fn check_keys(inputs: usize, mut offsets: impl FnMut(usize) -> Vec<u64>) -> Result<()> {
    let db = Rig::default().open()?;
    let (mut tx, mut holders) = (db.begin()?, BTreeMap::new());
    for index in 0..inputs {
        let mut offsets = offsets(index);
        offsets.push(7);
        offsets.sort_unstable();
        offsets.dedup();
        tx.set_many(format!("k:{index}"), &offsets)?;
        for offset in offsets {
            *holders.entry(offset).or_default() += 1;
        }
    }
    tx.commit()?;
    check(&db.snapshot()?.with_query_budget(0), inputs, &holders)
}

#[test]
fn very_many_small_keys_are_pooled() -> Result<()> {
    // Held side by side, they would take twice the memory that is allowed.
    let mut rng = fastrand::Rng::with_seed(1);
    check_keys(100_000, |index| {
        let len = if index % 1000 == 0 { 500 } else { 3 };
        (0..len).map(|_| rng.u64(..300_000) * 9).collect()
    })
}

#[test]
fn many_large_keys_are_walked_in_excerpts() -> Result<()> {
    let mut rng = fastrand::Rng::with_seed(2);
    // Pages of a few offsets each and scattered offsets take the most memory for their number.
    check_keys(700, |index| {
        let (pages, each) = [(1_500, 1), (1_200, 8), (9_000, 1)][index % 3];
        let pages = (0..pages)
            .map(|_| rng.u64(..20_000) << 16)
            .collect::<Vec<_>>();
        let offsets = pages.into_iter().flat_map(|page| vec![page; each]);
        offsets.map(|page| page + rng.u64(..64) * 3).collect()
    })
}

#[test]
fn a_query_that_cannot_fit_is_refused() -> Result<()> {
    let db = Rig::default().open()?;
    db.transaction(|tx| tx.set_words("dense", 0, &[0x5555; 4096]))?;
    let (view, inputs) = (db.snapshot()?, vec![Expr::key("dense"); 20_000]);
    let refusals = [
        view.count(Expr::at_least(2, &inputs)).err(),
        view.scan(&inputs, || (), |(), _| {}).err(),
        view.pairwise(&inputs[..4_000]).err(),
        view.sample(Expr::range(..1 << 36), 1 << 30, 0).err(),
    ];
    for refusal in refusals {
        assert!(
            matches!(refusal, Some(Error::TooLarge { .. })),
            "{refusal:?}"
        );
    }
    let roomy = view.with_query_budget(1 << 30);
    assert_eq!(roomy.count(Expr::at_least(2, &inputs))?, 8 * 4096);
    Ok(())
}

#[test]
fn a_large_sample_is_streamed() -> Result<()> {
    let view = Rig::default().open()?.snapshot()?;
    for (end, n) in [(1 << 32, 1_100_000), (1_100_001, 1_100_000)] {
        let sample = view.sample(Expr::range(..end), n, 1)?;
        assert_eq!(sample.len(), n);
        assert!(sample.is_sorted_by(|a, b| a < b));
        assert!(sample[n / 2].abs_diff(end / 2) < end / 100);
    }
    Ok(())
}

#[test]
fn a_stored_glob_is_replayed_on_the_keys_that_it_met() -> Result<()> {
    let rig = Rig::default();
    let db = rig.open()?;
    db.set("day:1", 1)?;
    db.store("days", Expr::glob("day:*"))?;
    db.set("day:2", 2)?;
    assert_eq!(
        listed(rig.open_read_only()?.snapshot()?.iter("days")?)?,
        [1]
    );
    Ok(())
}

#[test]
fn long_calls_notice_a_cancel() -> Result<()> {
    let (db, cancel) = (Rig::default().open()?, Cancel::new());
    db.transaction(|tx| {
        tx.set_range("a", ..1 << 20)?;
        tx.set_ids("users", &["ada"])?;
        tx.set_range("b", 5..1 << 20)
    })?;
    let job = db.cancellable(&cancel);
    let (view, mut tx) = (job.snapshot()?, job.begin()?);
    let (both, inputs) = (Expr::all(["a", "b"]), ["a".into(), "b".into()]);
    let mut listing = view.iter("a")?;
    listing.next_batch()?;
    cancel.cancel();

    let outcomes = [
        listing.next_batch().err(),
        view.count(&both).err(),
        view.count(Expr::glob("*")).err(),
        view.histogram(&inputs).err(),
        view.pairwise(&inputs).err(),
        view.sample("a", 10, 0).err(),
        view.get_many("a", &[1, 2]).err(),
        view.ids_of(&[0]).err(),
        view.offsets_of(&["ada"]).err(),
        view.export("a", Format::Roaring32, io::sink()).err(),
        view.keys(Space::MAIN, "*").last().unwrap().err(),
        // This input never ends, and has no bits that would have to be stored.
        tx.load("c", Format::Redis, io::repeat(0)).err(),
    ];
    for (index, outcome) in outcomes.into_iter().enumerate() {
        assert!(
            matches!(outcome, Some(Error::Cancelled)),
            "{index}: {outcome:?}"
        );
    }
    Ok(())
}

#[test]
fn facets_of_any_number_of_keys_fit_a_small_budget() -> Result<()> {
    let dir = tempfile::tempdir().unwrap();
    let db = bitshelf::Options::new().cache_size(1 << 20).open(&dir)?;
    // The filter is too large for one sieve, and the keys are too many for one batch.
    let chosen = Vec::from_iter((0..20_000_000).step_by(200));
    let members =
        |tag: u64| Vec::from_iter((0..20).map(|n| (n * 1_000_000 + tag * 200) + n % (tag % 7 + 1)));
    db.transaction(|tx| {
        (0..5000).try_for_each(|tag| {
            tx.set_many(format!("tag:{tag:04}"), &members(tag))
                .map(drop)
        })?;
        tx.set_values("tag:values", &[(0, 1)])?;
        tx.set_many("chosen", &chosen)
    })?;
    let count = |tag| members(tag).iter().filter(|it| *it % 200 == 0).count() as u64;
    let mut truth =
        Vec::from_iter((0..5000).map(|tag| (format!("tag:{tag:04}").into(), count(tag))));
    truth.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    let facets = |limit| {
        db.snapshot()?
            .facets("chosen", bitshelf::Space::MAIN, "tag:*", limit)
    };
    assert!(facets(usize::MAX)? == truth && facets(800)? == truth[..800]);

    let cleared =
        db.transaction(|tx| tx.clear_in(bitshelf::Space::MAIN, "tag:*", &[0, 200 * 4999]))?;
    assert_eq!(cleared, 3);
    db.transaction(|tx| tx.set_ids("tag:users", &["ada"]))?;
    assert!(facets(1).unwrap_err().to_string().contains("mapped ids"));
    Ok(())
}
