//! Paths, by looking at the rows beside each row.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use bitshelf_analytics::{PathOptions, Reports};
use fastrand::Rng;

use super::{Row, STEPS, World, length};
use crate::shelf::ids;

pub fn check(world: &World, rng: &mut Rng) {
    let (scope, (event, is_event)) = (world.scope(rng), STEPS[rng.usize(..STEPS.len())]);
    let among = rng.bool().then(|| STEPS[rng.usize(..STEPS.len())]);
    let options = PathOptions {
        before: rng.bool(),
        steps: rng.usize(1..6),
        gap: length(rng),
        among: among.map(|among| among.0.into()),
    };
    let starts = |row: &Row| is_event(row) && scope.holds(row);
    let is_shown = |row: &Row| starts(row) || among.is_none_or(|among| among.1(row));

    // For each path, a user for each time that it was taken.
    let mut truth: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for (user, rows) in world.users_in(scope) {
        let mut rows = Vec::from_iter(rows.iter().copied().filter(is_shown));
        rows.sort_by_key(|row| (row.time, row.event, starts(row)));
        if options.before {
            rows.reverse();
        }
        for start in (0..rows.len()).filter(|index| starts(&rows[*index])) {
            let is_near =
                |[a, b]: &&[Row; 2]| a.time.duration_since(b.time).unsigned_abs() <= options.gap;
            let near = rows[start..].array_windows().take_while(is_near);
            let names = near.map(|[_, row]| row.event).chain(["(end)"]);
            let mut names = Vec::from_iter(names.take(options.steps));
            if options.before {
                names.reverse();
            }
            truth
                .entry(names.join(" > "))
                .or_default()
                .push(user.clone());
        }
    }
    let mut truth = Vec::from_iter(truth.into_iter().map(|(text, mut users)| {
        let times = users.len() as u64;
        users.dedup();
        (text, users, times)
    }));
    truth.sort_by_key(|(_, _, times)| Reverse(*times));

    let view = world.shelf.db.snapshot().unwrap();
    let reports = scope.narrow(Reports::new(&view).unwrap());
    let found = reports.paths(event, &options).unwrap();
    assert_eq!(found.left_out, [""; 0]);
    assert_eq!(
        Vec::from_iter(found.paths.iter().map(|it| (&it.text, it.users, it.times))),
        Vec::from_iter(truth.iter().map(|it| (&it.0, it.1.len() as u64, it.2))),
        "{event} with {options:?} in {scope:?}"
    );
    if let Some((text, users, _)) = rng.choice(&truth) {
        assert!(ids(&view, &reports.path_users(event, &options, text).unwrap()) == *users);
    }
}
