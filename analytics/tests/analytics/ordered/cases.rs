//! Events without times, limits, and what the model seldom draws.

use std::time::Duration;

use bitshelf_analytics::{Error, Import, PathOptions, Result, Window};

use crate::shelf::{Shelf, assert_fails};

fn shelf_of(log: &str) -> Shelf {
    let import = Import {
        properties: vec!["page".into()],
        ..Import::default()
    };
    let shelf = Shelf::new();
    (shelf.import(&import, format!("user,time,event,page\n{log}"))).unwrap();
    shelf
}

fn users(shelf: &Shelf, steps: &[&str], window: impl Into<Window>) -> Result<Vec<u64>> {
    let steps = shelf.report(|reports| reports.exact_funnel(steps, window))?;
    Ok(steps.iter().map(|step| step.users).collect())
}

#[test]
fn rows_of_one_time_serve_as_many_steps_as_they_can() {
    let views =
        ["pay", "home", "docs"].map(|page| format!("ada,2029-01-01T09:00:00Z,view,{page}\n"));
    let shelf = shelf_of(&views.concat());
    let steps = ["view", "view[page=docs,home]", "view[page=docs]", "view"];
    assert_eq!(users(&shelf, &steps, Duration::ZERO).unwrap(), [1, 1, 1, 0]);
    let most = users(&shelf, &["view"; 64], Duration::MAX).unwrap();
    assert_eq!((most[2], most[3]), (1, 0));
    assert_eq!(users(&shelf, &["view"], u32::MAX).unwrap(), [1]);
}

#[test]
fn events_without_times_are_refused_or_named() {
    let shelf = shelf_of("ada,2029-01-01T09:00:00Z,view,home\nada,2029-01-01T09:01:00Z,buy,pay\n");
    shelf.track("days only", "ada", "2029-01-01");
    let with_pages = Import {
        properties: vec!["page".into()],
        ..Import::default()
    };
    (shelf.import(
        &with_pages,
        "user,time,event,page\nada,2029-01-01,bare date,home\n",
    ))
    .unwrap();
    for event in ["days only", "bare date"] {
        let refusal = users(&shelf, &["view", event], 7);
        assert!(matches!(refusal, Err(Error::NoTimes { event: named }) if named == event));
        let among = PathOptions {
            among: Some(event.into()),
            ..PathOptions::default()
        };
        assert_fails(shelf.report(|it| it.paths("view", &among)), &[event]);
    }
    let found = shelf.report(|it| it.paths("view", &PathOptions::default()).unwrap());
    assert_eq!(found.left_out, ["bare date", "days only"]);
    assert_eq!((found.paths.len(), &*found.paths[0].text), (1, "buy"));

    // Its bitmap now has a user whose row is missing.
    shelf
        .db
        .transaction(|tx| tx.set_ids("buy:2029-01-01", &["bo"]))
        .unwrap();
    assert_fails(users(&shelf, &["view", "buy"], 7), &["buy"]);
}

#[test]
fn entrants_by_an_event_without_the_column_have_no_value() {
    let shelf = shelf_of("ada,2029-01-01T09:00:00Z,view,home\nbo,2029-01-01T09:00:00Z,open,\n");
    let entered = shelf.report(|reports| {
        let segments = reports.split_users_of(&["open|view"], "page").unwrap();
        let count =
            |it: bitshelf_analytics::Reports| it.exact_funnel(&["open|view"], 0).unwrap()[0].users;
        Vec::from_iter(segments.into_iter().map(|(name, it)| (name, count(it))))
    });
    assert_eq!(entered, [("home".into(), 1), ("(none)".into(), 1)]);
}

#[test]
fn paths_have_limits() {
    let shelf = shelf_of("ada,2029-01-01T09:00:00Z,view,home\n");
    let paths = |steps, before| {
        let (gap, among) = (Duration::MAX, None);
        shelf.report(|it| {
            it.paths(
                "view",
                &PathOptions {
                    before,
                    steps,
                    gap,
                    among,
                },
            )
        })
    };
    assert_fails(paths(0, false), &["1 to 10 steps"]);
    assert_fails(paths(11, false), &["1 to 10 steps"]);
    for before in [false, true] {
        assert_eq!(paths(10, before).unwrap().paths[0].text, "(end)");
    }
}
