//! Criterion benchmarks of the kernels and of single API calls.

#![allow(missing_docs, reason = "criterion's macros define public functions")]

use std::hint::black_box;

use bitshelf::{Durability, Expr, Field, Format, Key, Options, Overflow, words};
use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use fastrand::Rng;

const PAGE_WORDS: usize = 1024;
const USERS: u64 = 1 << 22;

fn kernels(criterion: &mut Criterion) {
    let mut rng = Rng::with_seed(1);
    let page = |_| (0..PAGE_WORDS).map(|_| rng.u64(..)).collect();
    let pages: Vec<Vec<u64>> = (0..16).map(page).collect();
    let pages: Vec<&[u64]> = pages.iter().map(Vec::as_slice).collect();
    let mut group = criterion.benchmark_group("words");
    group.throughput(Throughput::Bytes(8 * PAGE_WORDS as u64));
    group.bench_function("count", |it| it.iter(|| words::count(black_box(pages[0]))));
    for side in [1, 4, 8] {
        let (rows, columns) = (&pages[..side], &pages[side..2 * side]);
        let mut totals = vec![0; side * side];
        group.throughput(Throughput::Bytes((8 * PAGE_WORDS * side * side) as u64));
        group.bench_function(format!("intersections/{side}x{side}"), |it| {
            it.iter(|| words::intersections(black_box(rows), columns, &mut totals));
        });
    }
}

fn calls(criterion: &mut Criterion) {
    for (name, one_in) in [("dense", 5), ("sparse", 200)] {
        calls_on(criterion, name, USERS / one_in).expect("the database failed");
    }
}

/// Commits are not synced, so that the engine is timed and not the disk.
fn calls_on(criterion: &mut Criterion, name: &str, bits: u64) -> anyhow::Result<()> {
    let directory = tempfile::tempdir()?;
    let db = Options::new()
        .durability(Durability::ProcessCrash)
        .open(directory.path())?;
    let mut rng = Rng::with_seed(2);
    let mut random = |count| (0..count).map(|_| rng.u64(..USERS)).collect::<Vec<_>>();
    let keys: Vec<Key> = (0..7).map(|day| Key::new(format!("day:{day}"))).collect();
    for key in &keys {
        db.set_many(key, &random(bits))?;
    }
    let (day, batch, view) = (&keys[0], random(1000), db.snapshot()?);
    let week: Vec<Expr> = keys.iter().map(Expr::key).collect();
    let (any, all, three) = (Expr::any(&week), Expr::all(&week), Expr::at_least(3, &week));
    let field = Field::unsigned(6)?;

    let mut group = criterion.benchmark_group(name);
    macro_rules! time {
        ($name:literal, $call:expr) => {
            group.bench_function($name, |it| it.iter(|| $call.expect($name)));
        };
    }
    time!("snapshot", db.snapshot());
    time!("get", view.get(day, rng.u64(..USERS)));
    time!("get_many", view.get_many(day, &batch));
    time!("count", view.count(day));
    time!("count_any", view.count(&any));
    time!("count_all", view.count(&all));
    time!("count_at_least", view.count(&three));
    time!("histogram", view.histogram(&week));
    time!("pairwise", view.pairwise(&week));
    time!("iter", view.iter(day).map(Iterator::count));
    time!("rank", view.rank(day, USERS / 2));
    time!("select", view.select(day, bits / 2));
    time!(
        "export",
        view.export(day, Format::Roaring32, std::io::sink())
    );
    time!("parse", Expr::parse("all(day:[0-6]) - (banned | staff)"));
    time!("store", db.store("week", &any));
    time!("flip", db.transaction(|tx| tx.flip_range(day, 100..101)));
    time!(
        "set_and_clear_many",
        db.set_many(day, &batch)
            .and_then(|_| db.clear_many(day, &batch))
    );
    time!(
        "increment_fields",
        db.transaction(|tx| tx.increment_fields("streak", field, day, 1, Overflow::Wrap))
    );
    time!(
        "allot",
        db.transaction(|tx| tx.allot(&[rng.u128(..).to_le_bytes()]))
    );
    group.finish();
    Ok(db.close()?)
}

criterion_group!(benches, kernels, calls);
criterion_main!(benches);
