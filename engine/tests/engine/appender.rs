//! What the model cannot show of an appender: that no bit which it has accepted is silently lost.

use std::panic::{AssertUnwindSafe, catch_unwind};

use bitshelf::{Error, Result};

use crate::model::listed;
use crate::support::Rig;

fn small() -> Rig {
    Rig {
        cache_size: 1 << 20,
        ..Rig::default()
    }
}

#[test]
fn bits_that_outgrow_the_budget_survive_power_loss() -> Result<()> {
    let (rig, mut rng) = (small(), fastrand::Rng::with_seed(1));
    let (db, mut expected) = (
        rig.open()?,
        [(); 3].map(|()| std::collections::BTreeSet::new()),
    );
    let mut tx = db.begin()?;
    let mut appender = tx.appender();
    for _ in 0..50_000 {
        let (key, offset) = (rng.usize(..3), rng.u64(..200_000));
        appender.set(key.to_string(), offset)?;
        expected[key].insert(offset);
    }
    let new = expected.iter().map(|offsets| offsets.len() as u64).sum();
    assert_eq!(appender.finish()?, new);
    tx.commit()?;
    let after = rig.on(rig.disk.after_power_loss(1)).open()?.snapshot()?;
    for (key, offsets) in expected.iter().enumerate() {
        assert!(listed(after.iter(key.to_string())?)?.iter().eq(offsets));
    }
    Ok(())
}

#[test]
fn a_refused_key_or_a_panic_keeps_the_transaction_from_committing() -> Result<()> {
    let db = small().open()?;
    db.transaction(|tx| tx.set_values("amounts", &[(1, 5)]))?;
    let is_refused = |outcome| matches!(outcome, Err(Error::WrongKind { .. }));
    for ending in ["finish", "drop", "fill"] {
        let mut tx = db.begin()?;
        let mut appender = tx.appender();
        appender.set("seen", 1)?;
        appender.set("amounts", 1)?;
        match ending {
            "finish" => assert!(is_refused(appender.finish().map(drop))),
            "drop" => drop(appender),
            _ => {
                assert!(is_refused(
                    (0..10_000).try_for_each(|at| appender.set("seen", at))
                ));
                assert!(is_refused(appender.set("seen", 1)));
                drop(appender);
            }
        }
        assert!(is_refused(tx.commit()));
    }
    let mut tx = db.begin()?;
    let interrupted = catch_unwind(AssertUnwindSafe(|| {
        let mut appender = tx.appender();
        appender.set("seen", 1).unwrap();
        panic!("the caller's");
    }));
    assert!(interrupted.is_err() && matches!(tx.commit(), Err(Error::Panicked { .. })));
    assert_eq!(db.count("seen")?, 0);
    Ok(())
}
