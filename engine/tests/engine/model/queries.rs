//! Asks a view random questions, and compares its answers with the model's.

use std::ops::RangeInclusive;

use bitshelf::{Expr, Key, Offsets, Result, Space, View};

use super::formula::holders;
use super::{Counter, Formula, Model, Terrain, assert_same};

/// A bound query keeps its place between calls, so it is asked in no order.
fn ask_bound(view: &View, expr: &Expr, truth: &[u64], terrain: &mut Terrain) -> Result<()> {
    let mut query = view.bind(expr)?;
    for _ in 0..3 {
        let (at, window) = (terrain.offset(), terrain.window());
        let first = truth.iter().copied().find(|it| *it >= at);
        let inside = truth.iter().filter(|it| window.contains(it)).count() as u64;
        for _ in 0..6 {
            match terrain.rng.u8(..4) {
                0 => assert_eq!(query.first_set(at)?, first),
                1 => assert_eq!(query.count_range(window.clone())?, inside),
                2 => assert_eq!(query.is_empty()?, truth.is_empty()),
                _ => assert_eq!(query.count()?, truth.len() as u64),
            }
        }
    }
    Ok(())
}

pub fn ask_anything(view: &View, model: &Model, terrain: &mut Terrain) -> Result<()> {
    match terrain.rng.u8(..10) {
        0..5 => ask_of_a_formula(view, model, terrain),
        5 => ask_across_formulas(view, model, terrain),
        6..9 => ask_of_a_key(view, model, terrain),
        _ => ask_for_names(view, model, terrain),
    }
}

pub fn listed(mut offsets: Offsets) -> Result<Vec<u64>> {
    let mut all = Vec::new();
    while let Some(batch) = offsets.next_batch()? {
        all.extend_from_slice(batch);
    }
    Ok(all)
}

fn ask_of_a_formula(view: &View, model: &Model, terrain: &mut Terrain) -> Result<()> {
    let formula = Formula::random(terrain);
    let (expr, truth) = (&formula.expr(), formula.evaluate(model));
    let count = truth.len() as u64;
    ask_bound(view, expr, &truth, terrain)?;
    assert_eq!(view.count(expr)?, count, "count of {formula:?}");
    assert_same(&listed(view.iter(expr)?)?, &truth, &formula);
    if let Some(text) = formula.text() {
        assert_eq!(view.count(Expr::parse(&text)?)?, count, "{text}");
    }
    assert_eq!(
        view.min(expr)?,
        truth.first().copied(),
        "min of {formula:?}"
    );
    assert_eq!(view.max(expr)?, truth.last().copied(), "max of {formula:?}");

    for _ in 0..2 {
        let window = terrain.window();
        let about = (&formula, &window);
        let mut inside: Vec<_> = truth
            .iter()
            .copied()
            .filter(|at| window.contains(at))
            .collect();
        assert_eq!(
            view.count_range(expr, window.clone())?,
            inside.len() as u64,
            "{about:?}"
        );
        ask_for_runs(view, expr, &window, &inside)?;
        let forward: Result<Vec<_>> = view.iter_range(expr, window.clone())?.collect();
        assert_same(&forward?, &inside, &about);
        inside.reverse();
        assert_same(
            &listed(view.iter_range_rev(expr, window.clone())?)?,
            &inside,
            &about,
        );

        let n = terrain.rng.usize(..=truth.len());
        assert_eq!(
            view.select(expr, n as u64)?,
            truth.get(n).copied(),
            "select {n} of {formula:?}"
        );
        let at = *truth
            .get(n)
            .filter(|_| terrain.rng.bool())
            .unwrap_or(window.start());
        let about = (&formula, at);
        let later = &truth[truth.partition_point(|offset| *offset < at)..];
        assert_eq!(
            view.first_set(expr, at)?,
            later.first().copied(),
            "{about:?}"
        );
        let run = later
            .iter()
            .zip(at..=u64::MAX)
            .take_while(|(a, b)| *a == b)
            .count();
        assert_eq!(
            view.first_clear(expr, at)?,
            at.checked_add(run as u64),
            "{about:?}"
        );
        let rank = truth.partition_point(|offset| *offset <= at);
        assert_eq!(view.rank(expr, at)?, rank as u64, "{about:?}");
    }

    let (pattern, limit) = ("k{0..6}*", terrain.size(12) as usize);
    let is_named =
        |key: &Key| key.space() == Space::MAIN && matches!(key.name(), [b'k', b'0'..=b'6', ..]);
    let keys = model.keys.keys().filter(|key| is_named(key));
    let mut facets =
        Vec::from_iter(keys.map(|key| (key.clone(), common(&truth, &model.offsets(key)))));
    facets.retain(|(_, count)| *count > 0);
    facets.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    facets.truncate(limit);
    assert_eq!(
        view.facets(expr, Space::MAIN, pattern, limit)?,
        facets,
        "{formula:?}"
    );

    let wanted = terrain.size(200) as usize;
    let mut sample = view.sample(expr, wanted, terrain.rng.u64(..))?;
    sample.sort();
    sample.dedup();
    assert_eq!(
        sample.len(),
        wanted.min(truth.len()),
        "sample of {formula:?}"
    );
    assert!(
        sample
            .iter()
            .all(|offset| truth.binary_search(offset).is_ok())
    );
    Ok(())
}

fn ask_for_runs(
    view: &View,
    expr: &Expr,
    window: &RangeInclusive<u64>,
    inside: &[u64],
) -> Result<()> {
    let runs = inside.chunk_by(|a, b| a + 1 == *b);
    let runs = Vec::from_iter(runs.map(|run| run[0]..=run[run.len() - 1]));
    let found: Result<Vec<_>> = view.runs(expr, window.clone())?.collect();
    assert_same(&found?, &runs, &(expr, window));

    let (first, last) = (i128::from(*window.start()), i128::from(*window.end()));
    let members = inside.iter().map(|offset| i128::from(*offset));
    let posts = Vec::from_iter([first - 1].into_iter().chain(members).chain([last + 1]));
    let apart = posts.array_windows().filter(|[a, b]| a + 1 < *b);
    let gaps = Vec::from_iter(apart.map(|[a, b]| (a + 1) as u64..=(b - 1) as u64));
    let found: Result<Vec<_>> = view.gaps(expr, window.clone())?.collect();
    assert_same(&found?, &gaps, &(expr, window));
    Ok(())
}

fn ask_across_formulas(view: &View, model: &Model, terrain: &mut Terrain) -> Result<()> {
    let formulas: Vec<_> = (0..1 + terrain.size(8))
        .map(|_| match terrain.one_in(4) {
            true => Formula::random(terrain),
            false => Formula::Key(terrain.key()),
        })
        .collect();
    let exprs: Vec<_> = formulas.iter().map(Formula::expr).collect();
    let truths: Vec<_> = formulas
        .iter()
        .map(|formula| formula.evaluate(model))
        .collect();

    let mut histogram = vec![0; truths.len() + 1];
    holders(&truths)
        .iter()
        .for_each(|(_, n)| histogram[*n] += 1);
    assert_eq!(view.histogram(&exprs)?, histogram, "{formulas:?}");

    let matrix: Vec<Vec<_>> = (truths.iter())
        .map(|row| truths.iter().map(|column| common(row, column)).collect())
        .collect();
    assert_eq!(view.pairwise(&exprs)?, matrix, "{formulas:?}");
    let split = terrain.rng.usize(..exprs.len());
    let corner: Vec<_> = matrix[..split].iter().map(|row| &row[split..]).collect();
    assert_eq!(
        view.intersections(&exprs[..split], &exprs[split..])?,
        corner,
        "{formulas:?}"
    );
    let (a, b, both) = (&exprs[0], &exprs[split], matrix[0][split]);
    assert_eq!(view.overlaps(a, b)?, both > 0, "{formulas:?}");
    assert_eq!(view.is_subset(a, b)?, both == matrix[0][0], "{formulas:?}");

    let start = || vec![Vec::new(); exprs.len()];
    let parts = view.scan(&exprs, start, |found, block| {
        for (input, found) in found.iter_mut().enumerate() {
            assert_eq!(block.input(input).len(), block.words());
            for (index, mut word) in block.input(input).iter().copied().enumerate() {
                while word != 0 {
                    found.push(block.offset(index * 64 + word.trailing_zeros() as usize));
                    word &= word - 1;
                }
            }
        }
    })?;
    for (input, truth) in truths.iter().enumerate() {
        let mut found: Vec<u64> = parts
            .iter()
            .flat_map(|part| &part[input])
            .copied()
            .collect();
        found.sort();
        assert_same(&found, truth, &formulas);
    }
    Ok(())
}

fn common(a: &[u64], b: &[u64]) -> u64 {
    let mut b = b.iter().peekable();
    let shared = a.iter().filter(|offset| {
        while b.next_if(|other| other < offset).is_some() {}
        b.peek() == Some(offset)
    });
    shared.count() as u64
}

fn ask_of_a_key(view: &View, model: &Model, terrain: &mut Terrain) -> Result<()> {
    let key = &terrain.key();
    let entry = model.keys.get(key).cloned().unwrap_or_default();
    assert_eq!(view.size(key)?.is_some(), model.keys.contains_key(key));

    let offsets = terrain.offsets();
    let truth: Vec<_> = offsets
        .iter()
        .map(|offset| entry.bits.contains(offset))
        .collect();
    assert_same(&view.get_many(key, &offsets)?, &truth, key);
    let mut bitmap = view.bitmap(key)?;
    assert_eq!(bitmap.count(), entry.bits.len() as u64);
    for (offset, truth) in offsets.iter().zip(truth).take(40) {
        assert_eq!(view.get(key, *offset)?, truth, "{key} at {offset}");
        assert_eq!(bitmap.get(*offset)?, truth, "{key} at {offset}");
    }

    let start = terrain.offset() / 8;
    let len = (terrain.batch_size() / 4).min((1 << 61) - start);
    let (mut bytes, mut truth) = (vec![0xaa; len as usize], vec![0u8; len as usize]);
    view.read_bytes(key, start, &mut bytes)?;
    for offset in entry
        .bits
        .range(start * 8..)
        .take_while(|offset| **offset / 8 < start + len)
    {
        truth[(offset / 8 - start) as usize] |= 0x80 >> (offset % 8);
    }
    assert_same(&bytes, &truth, &(key, start));

    let counter = Counter::random(terrain);
    let at = counter.place(terrain);
    assert_eq!(
        view.field(key, counter.field(), at)?,
        counter.read(&entry.bits, at),
        "{key} {counter:?} {at}"
    );
    Ok(())
}

fn ask_for_names(view: &View, model: &Model, terrain: &mut Terrain) -> Result<()> {
    let after = terrain.key();
    let found: Result<Vec<_>> = (view.keys(Space::MAIN, "k?").after(after.name()))
        .map(|entry| Ok(entry?.0))
        .collect();
    let truth = model.keys.keys().filter(|key| {
        key.space() == Space::MAIN && matches!(key.name(), [b'k', _]) && key.name() > after.name()
    });
    assert_eq!(found?, truth.cloned().collect::<Vec<_>>());
    let missing = !model.keys.contains_key(&after);
    assert_eq!(
        view.unmatched(&Expr::key(&after))?.len(),
        usize::from(missing)
    );

    let ids = terrain.ids();
    let truth: Vec<_> = ids.iter().map(|id| model.ids.get(id).copied()).collect();
    assert_same(&view.offsets_of(&ids)?, &truth, &"offsets of ids");
    for (id, offset) in ids.iter().zip(truth).take(5) {
        assert_eq!(view.offset_of(id)?, offset);
        if let Some(offset) = offset {
            assert_eq!(view.id_of(offset)?.as_ref(), Some(id));
        }
    }
    Ok(())
}
