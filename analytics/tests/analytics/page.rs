//! The HTML page.

use bitshelf_analytics::{Decimal, Import, Page, Policy, Tracker, User};

use crate::shelf::{Shelf, assert_fails, day};

#[test]
fn names_stay_text_and_nothing_is_fetched() {
    let name = "</script><img src=x>'";
    let shelf = Shelf::new();
    let log =
        format!("user,day,event,plan\na,2025-01-01,{name},{name}\na,2025-01-02,{name},\"a\"\"b\"");
    shelf
        .import(
            &Import {
                segments: vec!["plan".into()],
                ..Import::default()
            },
            log,
        )
        .unwrap();
    let page = Page {
        title: name.into(),
        audience: Some(name.into()),
        funnel: vec![name.into(); 2],
        split: vec!["plan".into()],
        ..Page::default()
    };
    let html = shelf.report(|reports| page.render(&reports)).unwrap();
    assert!(html.contains("&lt;/script&gt;&lt;img src=x&gt;") && html.contains("a&quot;b"));
    for markup in ["<img", "a\"b", "http:", "https:", "url(", "NaN", "inf%"] {
        assert!(!html.contains(markup), "{markup}");
    }
}

#[test]
fn a_stray_day_in_the_future_is_left_out_and_centuries_are_refused() {
    let shelf = Shelf::new();
    for (event, day) in [
        ("a", "2025-01-01"),
        ("b", "2025-01-02"),
        ("c", "2085-01-01"),
    ] {
        shelf.track(event, "ada", day);
    }
    let render = || shelf.report(|reports| Page::default().render(&reports));
    let html = render().unwrap();
    assert!(html.contains("All events") && !html.contains("2085"));
    for event in ["d", "e", "f", "g"] {
        shelf.track(event, "ada", "1900-01-01");
    }
    assert_fails(render(), &["limited to 240,000"]);
}

#[test]
fn unfinished_periods_are_marked_and_dropped_days_explained() {
    let shelf = Shelf::new();
    shelf.set_clock("2025-01-15T12:00Z");
    for day in ["2025-01-06", "2025-01-14", "2025-01-15"] {
        shelf.track("login", "a", day);
    }
    let render = || {
        shelf
            .report(|reports| Page::default().render(&reports))
            .unwrap()
    };
    let html = render();
    for tip in [
        "Tue 14 Jan 2025\n1 user",
        "Wed 15 Jan 2025 (partial)\n1 user",
        "Week of 13 Jan 2025 (partial)",
    ] {
        assert!(html.contains(tip), "{tip}");
    }
    shelf.wait_until("2025-06-01T12:00Z");
    shelf.keep(
        "login",
        Policy {
            keep_days: Some(30),
            totals: true,
            buckets: None,
        },
    );
    let html = render();
    assert!(html.contains("no longer kept") && html.contains("Week of 6 Jan 2025\n1 user"));
}

#[test]
fn totals_are_shown_by_period_and_by_cohort() {
    let shelf = Shelf::new();
    let purchases = [
        ("a", "2025-01-01", "1200.50"),
        ("b", "2025-01-01", "0.25"),
        ("a", "2025-01-02", "-7"),
    ];
    let events = purchases.map(|(user, date, amount)| {
        let event = User::id(user).did("buy").at(day(date)).counted();
        event.amount("amount", amount.parse::<Decimal>().unwrap())
    });
    Tracker::new(shelf.db.clone()).track_all(events).unwrap();
    let html = shelf
        .report(|reports| Page::default().render(&reports))
        .unwrap();
    for text in [
        "Total amount by cohort",
        "Wed 1 Jan 2025\n2 from 2 users",
        "Wed 1 Jan 2025\n1,200.75 from 2 users",
        "Wed 1 Jan 2025, day 1\n-7.00 from 1 user",
    ] {
        assert!(html.contains(text), "{text}");
    }
}
