//! Computed inputs answer as keys with the same contents do, whether or not they fit in memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bitshelf::{Expr, Membership, Result, Values, View};

use crate::support::{Rig, for_seeds};

fn answers(view: &View, set: &Expr, values: &Values) -> Result<String> {
    let inputs = [set.clone(), "other".into(), values.within(500..)];
    let answers = (
        view.count(set)?,
        view.count(set.clone() - "other")?,
        view.iter(set)?.collect::<Result<Vec<_>>>()?,
        view.pairwise(&inputs)?,
        view.histogram(&inputs)?,
        view.top_values(values.clone().only("other"), 5)?,
        view.quantile(values, 0.5)?,
        view.sums_by_group(std::slice::from_ref(values), &inputs, Membership::First)?,
    );
    Ok(format!("{answers:?}"))
}

#[test]
fn they_answer_as_keys_do() {
    for_seeds(6, |seed| {
        let mut rng = fastrand::Rng::with_seed(seed);
        let rig = Rig {
            cache_size: [0, 64 << 20][seed as usize % 2],
            threads: 2,
            ..Rig::default()
        };
        let (db, end) = (rig.open()?, [1 << 18, 1 << 24, 1 << 40][seed as usize % 3]);
        let mut items: Vec<_> = (0..60_000)
            .map(|_| (rng.u64(..end), rng.i64(..1_000) % 1_000))
            .collect();
        items.sort_unstable();
        items.dedup_by_key(|item| item.0);
        let mut tx = db.begin()?;
        tx.set_values("values", &items)?;
        tx.store("set", Values::from("values").within(..))?;
        tx.set_many(
            "other",
            &Vec::from_iter(items.iter().step_by(3).map(|it| it.0)),
        )?;

        let (calls, spans) = (
            Arc::new(AtomicUsize::new(0)),
            [0..=end / 4 - 1, end / 4..=end - 1],
        );
        let counted = calls.clone();
        let compute = move |span: std::ops::RangeInclusive<u64>,
                            offsets: &mut Vec<_>,
                            values: &mut Vec<_>| {
            counted.fetch_add(1, Relaxed);
            for (offset, value) in items.iter().filter(|it| span.contains(&it.0)) {
                offsets.push(*offset);
                values.push(*value);
            }
            Ok(())
        };
        let values = tx.computed_values(None, &spans, compute.clone())?;
        let set = tx.computed_offsets(None, &spans, move |span, out| {
            compute(span, out, &mut Vec::new())
        })?;
        let truth = answers(&tx, &"set".into(), &"values".into())?;
        assert!(answers(&tx, &set, &values)? == truth);
        assert_eq!(calls.load(Relaxed) == 4, rig.cache_size > 0);

        tx.store("stored set", set)?;
        tx.store_values("stored values", values)?;
        tx.commit()?;
        let recovered = rig.on(rig.disk.after_power_loss(seed)).open()?.snapshot()?;
        assert!(answers(&recovered, &"stored set".into(), &"stored values".into())? == truth);
        Ok(())
    });
}

#[test]
fn bad_spans_and_answers_are_refused() -> Result<()> {
    let view = Rig::default().open()?.snapshot()?;
    let accepts = |spans: &[_], answer: &'static [u64]| {
        let computed = view.computed_offsets(None, spans, move |_, offsets| {
            offsets.extend(answer);
            Ok(())
        });
        computed.is_ok()
    };
    assert!(accepts(&[0..=u64::MAX], &[1, u64::MAX]));
    assert!(!accepts(&[0..=9], &[]) && !accepts(&[0..=65_535, 0..=65_535], &[]));
    assert!(!accepts(&[0..=65_535], &[65_536]) && !accepts(&[0..=65_535], &[2, 2]));
    Ok(())
}
