//! Imports of rows that outgrow their memory.

use std::collections::BTreeMap;
use std::fmt::Write;

use bitshelf_analytics::{Decimal, IdMode, Import, Measure};

use crate::shelf::Shelf;

/// Small integers and other ids, with one user who has more rows than a slice.
fn user(rng: &mut fastrand::Rng, ids: IdMode) -> String {
    match (rng.u8(..10), rng.u64(..9000), ids) {
        (0..4, ..) => "77".into(),
        (4..7, id, _) => id.to_string(),
        (_, id, IdMode::Direct) => (id << 50).to_string(),
        (_, id, IdMode::Mapped) => format!("user-{id}"),
    }
}

#[test]
fn each_users_totals_are_right_whatever_the_memory() {
    for ids in [IdMode::Mapped, IdMode::Direct] {
        let (mut rng, mut log) = (
            fastrand::Rng::with_seed(5),
            "user,time,event,country,amount\n".to_owned(),
        );
        let mut expected: BTreeMap<(&str, bool), BTreeMap<String, i128>> = BTreeMap::new();
        for _ in 0..120_000 {
            let (user, day, cents) = (
                user(&mut rng, ids),
                1 + rng.u8(..10) / 9,
                rng.i128(-99..9999),
            );
            let (country, amount) = (["DE", "AT", ""][rng.usize(..3)], Decimal::new(cents, 2));
            writeln!(log, "{user},2025-01-0{day},e,{country},{amount}").unwrap();
            for event in ["e"]
                .into_iter()
                .chain((country == "DE").then_some("e[country=DE]"))
            {
                for (is_sum, added) in [(false, 1), (true, cents)] {
                    let totals = expected.entry((event, is_sum)).or_default();
                    *totals.entry(user.clone()).or_default() += added;
                }
            }
        }
        for memory in [1 << 18, 1 << 26] {
            let (shelf, mut import) = (
                Shelf::new(),
                Import {
                    memory,
                    ..super::with_columns()
                },
            );
            (import.properties, import.setup.ids) = (vec!["country".into()], Some(ids));
            shelf.import(&import, &log).unwrap();
            for (&(event, is_sum), expected) in &expected {
                let measure = if is_sum {
                    Measure::Sum("amount".into())
                } else {
                    Measure::Count
                };
                let top = shelf.report(|reports| reports.top(event, &measure, 100_000).unwrap());
                let found = top
                    .into_iter()
                    .map(|(id, total)| (String::from_utf8(id).unwrap(), total.units()));
                assert!(
                    BTreeMap::from_iter(found) == *expected,
                    "{event} {ids} {memory}"
                );
            }
        }
    }
}
