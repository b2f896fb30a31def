//! The HTML page.

use bitshelf_analytics::jiff::ToSpan;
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

#[test]
fn a_change_names_its_baseline_as_it_was() {
    let shelf = Shelf::new();
    // Four weeks with 1.5 users a day and four with 2, and a second event that resumes in the last week.
    let mut log = "user,day,event\na,2025-01-06,rare\na,2025-03-02,rare\n".to_owned();
    for (number, day) in day("2025-01-06").series(1.day()).take(56).enumerate() {
        log += &format!("a,{day},login\n");
        if number % 2 == 0 || number >= 28 {
            log += &format!("b,{day},login\n");
        }
    }
    shelf.import(&Import::default(), log).unwrap();
    let html = shelf.report(|all| Page::default().render(&all)).unwrap();
    assert!(html.contains("Up 33.3% from 1.5 in") && html.contains("▲ from 0"));
}

#[test]
fn a_funnel_by_days_names_the_reading_of_its_worst_step() {
    let shelf = Shelf::new();
    // All four reach b, three of them on the day of a. Only the fourth reaches c.
    let mut log = "user,day,event\n4,2025-01-01,a\n4,2025-01-02,b\n4,2025-01-03,c\n".to_owned();
    for user in 1..=3 {
        log += &format!("{user},2025-01-01,a\n{user},2025-01-01,b\n");
    }
    shelf.import(&Import::default(), log).unwrap();
    let page = Page {
        funnel: ["a", "b", "c"].map(Into::into).into(),
        ..Page::default()
    };
    let html = shelf.report(|all| page.render(&all)).unwrap();
    assert!(html.contains("b <b>Worst step on later days"));
    assert!(html.contains("c <b>Worst step on the same day or later"));
}

#[test]
fn cohorts_add_up_with_the_users_from_before_the_range() {
    let shelf = Shelf::new();
    let log = "user,day,event,amount\nold,2025-01-01,buy,1\nold,2025-01-05,buy,20\n\
               new,2025-01-02,buy,0.04\nnew,2025-01-25,buy,300\n";
    let import = Import {
        sums: vec!["amount".into()],
        ..Import::default()
    };
    shelf.import(&import, log).unwrap();
    let html = shelf.report(|all| Page::default().render(&all.from(day("2025-01-02"))));
    let html = html.unwrap();
    let table = html.split_once("All users").unwrap().1;
    let cells = table
        .split(['<', '>'])
        .skip(2)
        .step_by(2)
        .filter(|text| !text.is_empty());
    assert_eq!(
        Vec::from_iter(cells.take(20)).join("|"),
        "320.04|Seen earlier, or guests|20.00|Thu 2 Jan 2025|1|300.04|0.040|0|0|0|0|0|0|0|0|0|0|0|0|300"
    );
}
