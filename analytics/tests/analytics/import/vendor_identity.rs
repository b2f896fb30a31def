//! Each vendor's rules for which ids are one person.

use bitshelf_analytics::Import;
use serde_json::{Value, json};

use super::{contents, with};
use crate::shelf::Shelf;

const DEVICE: &str = "0194a1b2-0000-4000-8000-000000000001";

fn lines(rows: &[Value]) -> String {
    rows.iter().map(|row| format!("{row}\n")).collect()
}

/// Checks the users of the event `e`, with the rows in one file, and in a file each.
#[track_caller]
fn assert_users(rows: &[Value], users: u64) {
    let (together, apart) = (Shelf::new(), Shelf::new());
    together.load(lines(rows));
    rows.iter()
        .for_each(|row| drop(apart.load(row.to_string())));
    assert_eq!([together.users("e"), apart.users("e")], [users; 2]);
    assert!(together.load(lines(rows)).is_repeat);
}

fn mixpanel(event: &str, id: &str, mut properties: Value) -> Value {
    (properties["time"], properties["distinct_id"]) = (json!(1_735_787_000), json!(id));
    json!({"event": event, "properties": properties})
}

#[test]
fn mixpanel_aliases_are_names_of_one_person() {
    let did = |id| mixpanel("e", id, json!({}));
    let alias = |id, alias: &str| mixpanel("$create_alias", id, json!({"alias": alias}));
    let identify = |device: &str, id| {
        mixpanel(
            "$identify",
            id,
            json!({"$anon_id": device, "$identified_id": id}),
        )
    };
    assert_users(
        &[
            did("u1"),
            alias("u1", "a"),
            alias("u1", "b"),
            did("a"),
            did("b"),
        ],
        1,
    );
    assert_users(
        &[
            did("a"),
            alias("a", "b"),
            alias("b", "c"),
            alias("c", "d"),
            did("c"),
            did("d"),
        ],
        1,
    );
    assert_users(
        &[did("d1"), identify("d1", "u1"), alias("u1", "a"), did("a")],
        1,
    );
    // An alias that belongs to someone already is refused.
    assert_users(
        &[
            identify("d1", "ada"),
            identify("d2", "bo"),
            alias("ada", "bo"),
            did("d1"),
            did("d2"),
        ],
        2,
    );
}

#[test]
fn mixpanel_exports_one_id_for_all_rows_of_a_person() {
    let row = |id, device: &str, user: Option<&str>| {
        mixpanel("e", id, json!({"$device_id": device, "$user_id": user}))
    };
    assert_users(
        &[row(DEVICE, DEVICE, None), row(DEVICE, "d2", Some("ada"))],
        1,
    );
    assert_users(&[row(DEVICE, DEVICE, None), row(DEVICE, "d2", None)], 1);
    assert_users(
        &[
            row("$device:d1", "d1", None),
            row("$device:d1", "d2", Some("ada")),
        ],
        1,
    );
    assert_users(
        &[
            row("ada", "d1", Some("ada")),
            row("ada", "d2", Some("lovelace")),
        ],
        1,
    );
    assert_users(
        &[row("ada", "d1", Some("ada")), row("bo", "d1", Some("bo"))],
        2,
    );
}

#[test]
fn a_segment_alias_unites_users_but_not_through_a_device() {
    let call = |kind: &str, user: &str, device: &str, previous: Option<&str>| json!({"type": kind, "event": "e", "userId": user, "anonymousId": device, "previousId": previous, "timestamp": "2025-01-01"});
    let did = |user, device| call("track", user, device, None);
    assert_users(
        &[
            did("old", "d1"),
            did("new", "d2"),
            call("alias", "new", "d2", Some("old")),
        ],
        1,
    );
    let logins = ["ada", "bo"].map(|user| [call("alias", user, "d", Some("d")), did(user, "d")]);
    assert_users(logins.as_flattened(), 2);
}

fn posthog(event: &str, id: &str, person: Option<&str>, properties: Value) -> Value {
    json!({"event": event, "distinct_id": id, "person_id": person, "timestamp": "2025-01-01", "properties": properties})
}

#[test]
fn posthog_merges_nobody_into_a_generic_id() {
    for id in ["guest", "Anonymous", "0", "\"email\""] {
        let visit = |device: &str| {
            [
                posthog("e", device, None, json!({})),
                posthog("$identify", id, None, json!({"$anon_distinct_id": device})),
            ]
        };
        assert_users(["d1", "d2"].map(visit).as_flattened(), 2);
    }
}

#[test]
fn a_posthog_person_is_one_user_and_a_visitor_can_still_log_in() {
    let did = |id, person, is_user: bool| {
        posthog("e", id, Some(person), json!({"$is_identified": is_user}))
    };
    let rows = lines(&[
        did(DEVICE, "p1", false),
        did("ada", "p1", false),
        did("bo", "p2", false),
    ]);
    assert_eq!(contents(&Import::default(), rows), ["e:2025-01-01=ada,bo"]);
    assert_users(&[did("ada", "p1", true), did(DEVICE, "p1", false)], 1);
    let login = posthog(
        "$identify",
        "ada",
        Some("p1"),
        json!({"$anon_distinct_id": DEVICE}),
    );
    assert_users(
        &[did("ada", "p1", true), did(DEVICE, "p2", false), login],
        1,
    );
}

fn amplitude(user: Option<&str>, device: &str, person: u64) -> Value {
    json!({"event_type": "e", "event_time": "2025-01-01 09:00:00", "user_id": user, "device_id": device, "amplitude_id": person})
}

#[test]
fn an_amplitude_id_is_one_user_and_a_shared_device_merges_none() {
    let (ada, bo) = (Some("ada"), Some("bo"));
    assert_users(&[amplitude(ada, "d1", 1), amplitude(None, "d2", 1)], 1);
    assert_users(&[amplitude(None, "d2", 2), amplitude(ada, "d2", 1)], 1);
    assert_users(
        &[
            amplitude(ada, "d", 1),
            amplitude(bo, "d", 2),
            amplitude(None, "d", 2),
        ],
        2,
    );

    let shelf = Shelf::new();
    shelf.load(lines(&[amplitude(None, "d1", 1), amplitude(None, "d2", 1)]));
    assert_eq!(shelf.users("e"), 1);
    shelf.load(amplitude(ada, "d1", 1).to_string());
    assert_eq!(shelf.users("e"), 1);
    shelf
        .db
        .transaction(|tx| bitshelf_analytics::forget(tx, ["ada"]))
        .unwrap();
    assert_eq!(
        shelf
            .db
            .snapshot()
            .unwrap()
            .offset_of("amplitude_id:1")
            .unwrap(),
        None
    );
}

#[test]
fn a_property_is_found_beside_the_vendors_own_field_of_that_name() {
    let import = with(|it| it.segments = vec!["plan".into(), "country".into()]);
    let mut row = amplitude(Some("ada"), "d", 1);
    (row["plan"], row["country"]) = (json!({}), Value::Null);
    row["user_properties"] = json!({"plan": "pro", "country": "DE"});
    let expected = ["country:DE=ada", "e:2025-01-01=ada", "plan:pro=ada"];
    assert_eq!(contents(&import, row.to_string()), expected);

    let set = json!({"$set": {"plan": "pro"}, "$set_once": {"country": "DE"}});
    for properties in [json!(set.to_string()), set] {
        let rows = [
            posthog("e", "ada", None, json!(null)),
            posthog("$set", "ada", None, properties),
        ];
        assert_eq!(contents(&import, lines(&rows)), expected);
    }
}

#[test]
fn a_visitor_who_logs_in_is_one_user_in_pipelines_and_in_snowplow() {
    let pipeline = "event_name,time,distinct_id,device_id,user_id,insert_id
        e,1735787000,$device:d,d,,1\ne,1735787001,ada,d,ada,2";
    let table = "collector_tstamp,event,user_id,domain_userid,br_features_quicktime
        2025-01-02 03:00:00,e,,d,1\n2025-01-02 03:00:01,e,ada,d,1";
    let enriched = |user| {
        let mut cells = [""; 131];
        (cells[3], cells[124]) = ("2025-01-03 00:00:00.000", "2025-01-02 03:00:00.000");
        (cells[5], cells[12], cells[15]) = ("unstruct", user, "d");
        (cells[30], cells[126]) = ("\"A title", "e");
        cells.join("\t") + "\n"
    };
    let stream = enriched("") + &enriched("ada");
    for (log, preset) in [
        (pipeline, "mixpanel-pipeline"),
        (table, "snowplow"),
        (&stream, "snowplow"),
    ] {
        let shelf = Shelf::new();
        shelf.set_zone("America/Chicago");
        assert_eq!(shelf.load(log).files[0].preset, Some(preset));
        assert_eq!(shelf.contents(), ["e:2025-01-01=ada"]);
    }
}
