//! One population, written in each vendor's shape and loaded week by week.

use bitshelf_analytics::jiff::Timestamp;
use bitshelf_analytics::{Import, Period, RetentionOptions, alias};
use serde_json::{Value, json};

use super::{contents, gzip, some, with, zip};
use crate::shelf::Shelf;

const WEEK: i64 = 7 * 86_400;
/// 2025-02-24, two weeks before the clocks change in Los Angeles.
const START: i64 = 1_740_355_200;

/// Something that a person did on a device.
#[derive(Clone)]
struct Step {
    second: i64,
    /// Who it really was. The vendor does not know that before the login.
    person: String,
    device: String,
    is_logged_in: bool,
    /// The login itself has none.
    event: Option<&'static str>,
    plan: &'static str,
}

/// People come on one or two devices. Most log in on each at some point, perhaps weeks later.
fn population() -> Vec<Step> {
    let (mut rng, mut steps) = (fastrand::Rng::with_seed(13), Vec::new());
    for number in 0..300 {
        let signs_up = number % 3 > 0;
        for device in 0..if signs_up { rng.usize(1..3) } else { 1 } {
            let (visits, mut second) = (rng.usize(2..9), START + rng.i64(0..2 * WEEK));
            let login = if signs_up {
                rng.usize(1..visits)
            } else {
                usize::MAX
            };
            for visit in 0..visits {
                second += rng.i64(60..WEEK / 2);
                let step = |event| Step {
                    second,
                    person: format!("person-{number}"),
                    device: format!("{number:08x}-0000-4000-8000-{device:012x}"),
                    is_logged_in: visit >= login,
                    event,
                    plan: ["free", "pro"][number % 2],
                };
                steps.extend((visit == login).then(|| step(None)));
                steps.push(step(Some(match visit {
                    _ if visit == login => "signup",
                    _ if visit > login => ["page", "screen", "Order Completed"][rng.usize(..3)],
                    _ => "page",
                })));
            }
        }
    }
    steps.sort_by_key(|step| step.second);
    steps
}

impl Step {
    fn user(&self) -> Option<&str> {
        self.is_logged_in.then_some(&self.person)
    }

    fn id(&self) -> String {
        format!("{}-{}-{:?}", self.device, self.second, self.event)
    }

    fn distinct_id(&self) -> &str {
        self.user().unwrap_or(&self.device)
    }

    fn time(&self, format: &str) -> String {
        Timestamp::from_second(self.second)
            .unwrap()
            .strftime(format)
            .to_string()
    }
}

fn mixpanel(step: &Step) -> Option<Value> {
    let distinct_id = step
        .user()
        .map_or(format!("$device:{}", step.device), str::to_owned);
    Some(json!({"event": step.event?, "properties": {
        "time": step.second, "distinct_id": distinct_id, "$device_id": step.device,
        "$user_id": step.user(), "$insert_id": step.id(), "plan": step.plan,
    }}))
}

/// Projects from before 2023 link ids with an event.
fn mixpanel_original(step: &Step) -> Option<Value> {
    let mut properties =
        json!({"time": step.second, "distinct_id": step.distinct_id(), "plan": step.plan});
    if step.event.is_none() {
        properties["$identified_id"] = json!(step.person);
        properties["$anon_id"] = json!(step.device);
    }
    Some(json!({"event": step.event.unwrap_or("$identify"), "properties": properties}))
}

fn amplitude(step: &Step) -> Option<Value> {
    Some(json!({
        "amplitude_id": step.user().unwrap_or(&step.device), "user_id": step.user(), "device_id": step.device, "event_type": step.event?,
        "event_time": step.time("%F %T.000000"), "server_upload_time": "2025-06-01 00:00:00.000000",
        "event_properties": {}, "user_properties": {"plan": step.plan},
    }))
}

fn posthog(step: &Step) -> Option<Value> {
    let mut properties = json!({"$device_id": step.device, "plan": step.plan});
    if step.event.is_none() {
        properties["$anon_distinct_id"] = json!(step.device);
    }
    Some(json!({
        "uuid": step.id(), "event": step.event.unwrap_or("$identify"), "distinct_id": step.distinct_id(),
        "timestamp": step.time("%F %T"), "created_at": "2025-06-01 00:00:00", "properties": properties,
    }))
}

fn posthog_as_text(step: &Step) -> Option<Value> {
    let mut row = posthog(step)?;
    row["properties"] = json!(row["properties"].to_string());
    Some(row)
}

fn segment(step: &Step) -> Option<Value> {
    let mut row = json!({
        "anonymousId": step.device, "messageId": step.id(), "timestamp": step.time("%FT%T.000Z"),
        "receivedAt": "2025-06-01T00:00:00.000Z", "context": {"traits": {"plan": step.plan}},
    });
    if let Some(user) = step.user() {
        row["userId"] = json!(user);
    }
    match step.event {
        None => row["type"] = json!("identify"),
        Some(call @ ("page" | "screen")) => {
            (row["type"], row["name"]) = (json!(call), json!("Home"))
        }
        Some(event) => (row["type"], row["event"]) = (json!("track"), json!(event)),
    }
    Some(row)
}

fn ga4(step: &Step) -> Option<Value> {
    Some(json!({
        "event_date": "20250601", "event_timestamp": format!("{}000000", step.second),
        "event_name": step.event?, "user_id": step.user(), "user_pseudo_id": step.device,
        "event_params": [
            {"key": "ga_session_id", "value": {"int_value": "7"}},
            {"key": "plan", "value": {"string_value": step.plan, "int_value": null}},
        ],
    }))
}

fn by_week(steps: &[Step], file: impl Fn(&[Step]) -> Vec<u8>) -> (Shelf, Option<&'static str>) {
    let (shelf, mut preset) = (Shelf::new(), None);
    shelf.set_zone("America/Los_Angeles");
    let import = with(|it| it.segments = vec!["plan".into()]);
    for week in steps.chunk_by(|a, b| a.second / WEEK == b.second / WEEK) {
        preset = shelf.import(&import, file(week)).unwrap().files[0].preset;
    }
    (shelf, preset)
}

fn reports(shelf: &Shelf) -> String {
    let counts = ["plan:free", "plan:pro"].map(|plan| shelf.db.count(plan).unwrap());
    shelf.report(|reports| {
        let daily = ["*", "page", "screen", "signup"].map(|event| reports.active(event).unwrap());
        let funnel = reports
            .funnel(&["page", "signup", "Order Completed"], 14)
            .unwrap();
        let weekly = reports.by(Period::WEEK);
        let retention = weekly.retention("*", &RetentionOptions::default()).unwrap();
        let (lifecycle, users) = (
            weekly.lifecycle("*").unwrap(),
            weekly.distinct_users("*").unwrap(),
        );
        assert_eq!(users, 300);
        format!("{counts:?} {daily:?} {funnel:?} {retention:?} {lifecycle:?}")
    })
}

#[test]
fn every_vendor_gives_the_reports_of_the_clean_log() {
    let steps = population();
    let (clean, _) = by_week(&steps, |week| {
        let row = |step: &Step| {
            Some(format!(
                "{},{},{},{}\n",
                step.person, step.second, step.event?, step.plan
            ))
        };
        ("user,time,event,plan\n".to_owned() + &week.iter().filter_map(row).collect::<String>())
            .into()
    });
    let expected = reports(&clean);

    type Shape = fn(&Step) -> Option<Value>;
    let shapes: [(&str, Shape); 7] = [
        ("mixpanel", mixpanel),
        ("mixpanel", mixpanel_original),
        ("amplitude", amplitude),
        ("posthog", posthog),
        ("posthog", posthog_as_text),
        ("segment", segment),
        ("ga4", ga4),
    ];
    for (vendor, shape) in shapes {
        let lines = |steps: &[Step]| {
            String::from_iter(steps.iter().filter_map(shape).map(|row| format!("{row}\n")))
        };
        let (shelf, preset) = by_week(&steps, |week| match vendor {
            "amplitude" => {
                let parts = week.chunks(100).zip(10..);
                let parts = parts.map(|(part, hour)| {
                    (
                        format!("1/1_{hour}#0.json.gz"),
                        gzip(lines(part).as_bytes()),
                    )
                });
                zip(&parts.collect::<Vec<_>>())
            }
            _ => lines(week).into(),
        });
        assert_eq!(preset, Some(vendor));
        assert!(reports(&shelf) == expected, "{vendor}");
    }
}

#[test]
fn amplitude_writes_utc_without_saying_so() {
    let shelf = Shelf::new();
    shelf.set_zone("America/Los_Angeles");
    let log = "amplitude_id,user_id,event_type,event_time\n1,a,e,2025-03-02 03:00:00";
    shelf.load(log);
    shelf
        .import(
            &with(|it| it.preset = some("none")),
            log.replace(",a,", ",b,"),
        )
        .unwrap();
    assert_eq!(shelf.contents(), ["e:2025-03-01=a", "e:2025-03-02=b"]);
}

#[test]
fn older_mixpanel_projects_count_epochs_in_their_own_zone() {
    let log = r#"{"event":"e","properties":{"time":1740884400,"distinct_id":"a"}}"#;
    assert_eq!(contents(&Import::default(), log), ["e:2025-03-02=a"]);
    assert_eq!(
        contents(&with(|it| it.source_zone = some("Asia/Tokyo")), log),
        ["e:2025-03-01=a"]
    );
}

#[test]
fn segment_aliases_join_and_ga4_rows_may_have_no_id() {
    let calls = r#"{"type":"page","anonymousId":"d","timestamp":"2025-01-01T00:00:00Z"}
        {"type":"page","userId":"old","timestamp":"2025-01-02T00:00:00Z"}
        {"type":"alias","previousId":"d","userId":"ada","timestamp":"2025-01-03T00:00:00Z"}
        {"type":"alias","previousId":"old","userId":"ada","timestamp":"2025-01-03T00:00:00Z"}"#;
    assert_eq!(
        contents(&Import::default(), calls),
        ["page:2025-01-01=ada", "page:2025-01-02=ada"]
    );
    let pings =
        "event_name,event_timestamp,user_pseudo_id\ne,1735787000000000,1.2\ne,1735787000000000,";
    let summary = Shelf::new().load(pings);
    assert_eq!((summary.rows, summary.skipped), (1, 1));
}

#[test]
fn access_logs_in_both_formats() {
    let log = r#"192.0.2.1 - - [10/Oct/2025:23:55:36 -0700] "GET /a?q=1 HTTP/1.1" 200 2326
2001:db8::1 - ada l [11/Oct/2025:09:00:00 +0000] "POST /b HTTP/2.0" 404 - "-" "An \"agent\", 1.0"
192.0.2.2 - - [11/Oct/2025:09:00:01 +0000] "\x16\x03" 400 0 "-" "-""#;
    assert_eq!(
        contents(&Import::default(), log),
        ["request:2025-10-11=192.0.2.1,192.0.2.2,2001:db8::1"]
    );
    let pages = with(|it| {
        (it.event, it.filters) = (Some("path".into()), vec!["status!=400".parse().unwrap()])
    });
    assert_eq!(
        contents(&pages, log),
        ["/a:2025-10-11=192.0.2.1", "/b:2025-10-11=2001:db8::1"]
    );
}

#[test]
fn a_mixpanel_device_that_was_stored_as_a_user_still_joins() {
    let shelf = Shelf::new();
    let earlier = |tx: &mut bitshelf::Transaction| tx.set_ids("e:2025-01-01", &["$device:d"]);
    shelf.db.transaction(earlier).unwrap();
    shelf.load(r#"{"event":"e","properties":{"time":1735787000,"distinct_id":"$device:d"}}"#);
    assert_eq!(shelf.users("e"), 1);
    shelf.load(
        r#"{"event":"e","properties":{"time":1735787000,"distinct_id":"a","$device_id":"d"}}"#,
    );
    assert_eq!(shelf.contents(), ["e:2025-01-01=a", "e:2025-01-02=a"]);
}

#[test]
fn a_mixpanel_merge_makes_one_user_of_two_with_all_their_devices() {
    let row = |day: i64, id: &str, device: Option<&str>| {
        let properties =
            json!({"time": 1_735_700_000 + day * 86_400, "distinct_id": id, "$device_id": device});
        format!("{}\n", json!({"event": "e", "properties": properties}))
    };
    let shelf = Shelf::new();
    shelf.load(
        row(0, "ada", Some("phone"))
            + &row(0, "lovelace", Some("laptop"))
            + &row(0, "d", Some("d")),
    );
    shelf.load(row(0, "bo", None) + &row(0, "7", None));
    assert_eq!(shelf.users("e"), 5);
    // As Mixpanel's own libraries send them, they have no time and no `distinct_id`.
    let merges = r#"{"event":"$merge","properties":{"$distinct_ids":["lovelace","ada"]}}
        {"event":"$merge","properties":{"$distinct_ids":[7,"d"],"distinct_id":"","time":1735700000}}
        {"event":"$merge","properties":{"$distinct_ids":["7","lovelace"]}}
        "#;
    let summary = shelf.load(merges.to_owned() + &row(1, "$device:laptop", Some("laptop")));
    assert_eq!((summary.rows, summary.skipped), (4, 0));
    assert_eq!(
        shelf.contents(),
        ["e:2025-01-01=ada,bo", "e:2025-01-02=ada"]
    );

    let table =
        "event,time,distinct_id,$insert_id,$distinct_ids\n$merge,,,,\"[\"\"bo\"\",\"\"d\"\"]\"";
    shelf.load(table);
    assert_eq!(shelf.contents(), ["e:2025-01-01=ada", "e:2025-01-02=ada"]);
    shelf
        .db
        .transaction(|tx| bitshelf_analytics::forget(tx, ["laptop", "7"]))
        .unwrap();
    let view = shelf.db.snapshot().unwrap();
    assert_eq!(
        (
            view.id_count().unwrap(),
            view.offset_of("anonymous:laptop").unwrap()
        ),
        (0, None)
    );
}

#[test]
fn a_merged_user_is_not_named_after_a_device() {
    let log = r#"{"event":"e","properties":{"time":1735700000,"distinct_id":"$device:d"}}
        {"event":"$merge","properties":{"$distinct_ids":["ada","$device:d"]}}"#;
    assert_eq!(contents(&Import::default(), log), ["e:2025-01-01=ada"]);
}

#[test]
fn posthog_ids_are_joined_by_alias_and_by_a_forced_merge() {
    let row = |event: &str, id: &str, properties: Value| {
        let row = json!({"event": event, "distinct_id": id, "timestamp": "2025-01-01", "properties": properties});
        format!("{row}\n")
    };
    let shelf = Shelf::new();
    let visits = |ids: &[&str]| String::from_iter(ids.iter().map(|id| row("e", id, json!({}))));
    shelf.load(
        visits(&["d1", "d2", "ada"]) + &row("$identify", "bo", json!({"$anon_distinct_id": "d2"})),
    );
    let pairs = [("d1", "ada"), ("d2", "ada"), ("later", "ada")];
    let done = shelf.db.transaction(|tx| alias(tx, &pairs)).unwrap();
    assert_eq!((done.joined, done.shared), (2, 1));
    shelf.load(visits(&["later", "d2"]));
    shelf.load("user,anonymous_id,time,event\n,later,2025-01-01,e");
    assert_eq!(shelf.contents(), ["e:2025-01-01=ada,bo"]);
    shelf.load(row("$merge_dangerously", "ada", json!({"alias": "bo"})));
    assert_eq!(shelf.contents(), ["e:2025-01-01=ada"]);
}
