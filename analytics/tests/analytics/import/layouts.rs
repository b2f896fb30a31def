//! Choosing columns, and choosing the same ones the next day.

use bitshelf_analytics::{DateOrder, EventName, Import, Setting};

use super::{assert_asks, contents, some, with};
use crate::shelf::Shelf;

#[test]
fn a_first_row_is_never_taken_for_the_header() {
    let (shelf, log) = (Shelf::new(), "11,open,1735787000\n12,open,1735787100\n");
    let named = |[user, event, time]: [&str; 3]| {
        with(|it| (it.user, it.event, it.time) = (some(user), Some(event.into()), some(time)))
    };
    for import in [
        Import::default(),
        named(["11", "open", "1735787000"]),
        named(["1", "2", "3"]),
    ] {
        assert_asks(
            shelf.import(&import, log),
            Setting::NoHeader,
            &["not a header"],
        );
    }
    let numbered = Import {
        no_header: true,
        ..named(["1", "2", "3"])
    };
    for separator in [",", "\t", ";", "  ", " "] {
        assert_eq!(
            contents(&numbered, log.replace(',', separator)),
            ["open:2025-01-02=11,12"]
        );
    }
}

#[test]
fn doubtful_names_are_listed() {
    let import = |header: &str| Shelf::new().import(&Import::default(), header);
    assert_asks(
        import("account_id,email,time,event"),
        Setting::User,
        &["account_id", "email"],
    );
    assert_asks(
        import("user,created_at,order_date,event"),
        Setting::Time,
        &["created_at", "order_date"],
    );
    let found = &import("user_id,email,created_at,updated_at,event")
        .unwrap()
        .files[0];
    assert_eq!((&*found.user, &*found.time), ("user_id", "created_at"));
}

#[test]
fn a_day_without_logins_keeps_its_anonymous_ids() {
    let shelf = Shelf::new();
    shelf.load(r#"{"userId":"ada","anonymousId":"d1","ts":"2025-01-06","event":"e"}"#);
    let tuesday = shelf.load(r#"{"anonymousId":"d1","ts":"2025-01-07","event":"e"}"#);
    assert!(tuesday.files[0].is_remembered);
    assert_eq!(shelf.contents(), ["e:2025-01-06=ada", "e:2025-01-07=ada"]);
}

#[test]
fn devices_that_were_taken_for_users_are_not_swapped_for_them() {
    let anonymous = "{\"anonymousId\":\"d1\",\"ts\":\"2025-01-06\",\"event\":\"e\"}\n";
    let both = r#"{"userId":"ada","anonymousId":"d1","ts":"2025-01-07","event":"e"}"#;
    let shelf = Shelf::new();
    shelf.load(anonymous);
    assert_eq!(shelf.contents(), ["e:2025-01-06=d1"]);
    assert_asks(
        shelf.import(&Import::default(), both),
        Setting::User,
        &["anonymousId", "userId"],
    );
    let late = anonymous.repeat(1500) + both;
    assert_asks(
        Shelf::new().import(&Import::default(), &late),
        Setting::User,
        &["line 1501"],
    );
    assert_eq!(
        contents(&with(|it| it.user = some("userId")), late),
        ["e:2025-01-06=ada", "e:2025-01-07=ada"]
    );
}

#[test]
fn the_order_of_dates_is_remembered_while_files_agree() {
    let (shelf, log) = (Shelf::new(), |date: &str| {
        format!("user,date,event\na,{date},e")
    });
    shelf.load(log("28/02/2025"));
    shelf.load(log("01/03/2025"));
    assert_eq!(shelf.contents(), ["e:2025-02-28=a", "e:2025-03-01=a"]);
    let other_kind = "customer,when,action\na,01/03/2025,e";
    assert_asks(
        shelf.import(&Import::default(), other_kind),
        Setting::DateOrder,
        &["01/03/2025"],
    );

    shelf.load(log("03/13/2025"));
    assert_asks(
        shelf.import(&Import::default(), log("02/03/2025")),
        Setting::DateOrder,
        &[],
    );
    shelf
        .import(
            &with(|it| it.date_order = Some(DateOrder::MonthFirst)),
            log("02/03/2025"),
        )
        .unwrap();
    assert_eq!(
        shelf.load(log("04/05/2025")).range.unwrap().0.to_string(),
        "2025-04-05"
    );
}

#[test]
fn chosen_columns_and_zones_are_remembered() {
    let shelf = Shelf::new();
    let chosen = with(|it| (it.user, it.source_zone) = (some("email"), some("+09:00")));
    shelf
        .import(
            &chosen,
            "user_id,email,time,event\n1,a@x,2025-01-02 08:00,e",
        )
        .unwrap();
    shelf.load("user_id,email,time,event,added\n1,a@x,2025-01-03 08:00,e,");
    assert_eq!(shelf.contents(), ["e:2025-01-01=a@x", "e:2025-01-02=a@x"]);
    let lacking = shelf.import(&Import::default(), "user_id,time,event\n1,2025-01-04,e");
    assert_asks(lacking, Setting::User, &["email", "user_id"]);

    // The event of all rows belongs to one file.
    let orders = "customer,paid_at,total\n1,2025-01-01,5";
    shelf
        .import(
            &with(|it| it.event = Some(EventName::Fixed("order".into()))),
            orders,
        )
        .unwrap();
    assert_asks(
        shelf.import(&Import::default(), orders),
        Setting::Event,
        &[],
    );
}

#[test]
fn a_json_field_may_first_occur_late() {
    let early = "{\"user\":\"a\",\"ts\":\"2025-01-01\",\"event\":\"e\"}\n".repeat(30_000);
    let log = early + r#"{"user":"b","ts":"2025-01-01","event":"e","more":{"plan":"pro"}}"#;
    let segment = |name: &str| with(|it| it.segments = vec![name.into()]);
    assert_eq!(
        contents(&segment("more.plan"), &log),
        ["e:2025-01-01=a,b", "more.plan:pro=b"]
    );
    assert_asks(
        Shelf::new().import(&segment("more.plna"), &log),
        Setting::Segment,
        &["more.plna"],
    );

    let nameless = "{\"ts\":\"2025-01-01\",\"event\":\"e\"}\n".repeat(30_000) + &log;
    assert_eq!(
        contents(&with(|it| it.skip_bad_rows = true), nameless),
        ["e:2025-01-01=a,b"]
    );
}

#[test]
fn fields_are_found_inside_text_and_lists_of_pairs() {
    let import = with(|it| it.segments = vec!["more.plan".into()]);
    for log in [
        "user,ts,event,more\na,2025-01-01,e,\"{\"\"plan\"\": \"\"pro\"\"}\"",
        r#"{"user":"a","ts":"2025-01-01","event":"e","more":"{\"plan\":\"pro\"}"}"#,
        r#"{"user":"a","ts":"2025-01-01","event":"e","more.plan":"pro"}"#,
        r#"{"user":"a","ts":"2025-01-01","event":"e","more":[{"value":"pro","key":"plan"},7]}"#,
    ] {
        assert_eq!(
            contents(&import, log),
            ["e:2025-01-01=a", "more.plan:pro=a"],
            "{log}"
        );
    }
}

#[test]
fn a_date_and_a_time_of_day_in_two_columns_are_one_time() {
    let in_tokyo = || with(|it| it.source_zone = some("Asia/Tokyo"));
    let rows = "a,e,2025-01-02,08:30\nb,e,2025-01-02 00:00:00,9 PM\nc,e,2025-01-02,";
    let expected = ["e:2025-01-01=a", "e:2025-01-02=b,c"];
    for header in ["Date,Time", "order_date,Order Time"] {
        assert_eq!(
            contents(&in_tokyo(), format!("user,event,{header}\n{rows}")),
            expected
        );
    }
    let named = Import {
        time: some("Tag+Uhrzeit"),
        ..in_tokyo()
    };
    let shelf = Shelf::new();
    shelf
        .import(&named, format!("user,event,Tag,Uhrzeit\n{rows}"))
        .unwrap();
    assert_eq!(shelf.contents(), expected);
    assert_eq!(
        shelf
            .load("user,event,Tag,Uhrzeit\nd,e,2025-01-02,01:00")
            .files[0]
            .time,
        "Tag+Uhrzeit"
    );
    // A number of seconds is no hour.
    let duration = Shelf::new().import(
        &Import::default(),
        "user,event,date,time\na,e,2025-01-02,12",
    );
    assert_asks(duration, Setting::TimeFormat, &["date+time"]);
}

#[test]
fn a_header_may_state_its_zone() {
    for (header, day) in [
        ("Created date (UTC)", 1),
        ("time_utc", 1),
        ("Time [UTC-6]", 2),
        ("Date (America/Chicago)", 2),
        ("collector_tstamp", 2),
    ] {
        let shelf = Shelf::new();
        shelf.set_zone("America/Chicago");
        shelf.load(format!(
            "user,event,{header},br_features_quicktime\na,e,2025-01-02 03:00,1"
        ));
        assert_eq!(
            shelf.contents(),
            [format!("e:2025-01-0{day}=a")],
            "{header}"
        );
    }
}

#[test]
fn a_row_of_totals_is_no_user() {
    let run = |import: &Import| {
        let table = "user,seats\nada,2\nbo,3\nTotal,5\n".as_bytes();
        import.run_users(
            &Shelf::new().db,
            [bitshelf_analytics::Input::reader("users", table)],
            |_| {},
        )
    };
    assert_asks(
        run(&Import::default()),
        Setting::AllowId,
        &["line 4", "totals"],
    );
    assert_eq!(run(&with(|it| it.skip_bad_rows = true)).unwrap().users, 2);
    assert_eq!(
        run(&with(|it| it.allow_ids = vec!["Total".into()]))
            .unwrap()
            .users,
        3
    );
}

#[test]
fn a_column_and_a_nested_field_can_have_one_name() {
    let shelf = Shelf::new();
    let keeping = |name: &str| with(|it| it.properties = vec![name.into()]);
    shelf
        .import(
            &keeping("country"),
            "user,day,event,country\na,2025-01-01,e,DE",
        )
        .unwrap();
    let json = r#"{"user":"b","day":"2025-01-02","event":"e","props":{"country":"DE"}}"#;
    shelf
        .import(&keeping("country=props.country"), json)
        .unwrap();
    assert_eq!(shelf.users("e[country=DE]"), 2);
}
