//! Merging databases. `rows/merged.rs` has counts and sums against a model.

use bitshelf::{Db, Options};
use bitshelf_analytics::{
    BucketWidth, Copies, Error, IdMode, Import, ImportMode, Measure, Merge, MergeSource,
    MergeSummary, Period, Policy, RawKeys, Result, RetentionOptions, Setup, Tracker, User, alias,
    delete_keys, forget,
};
use fastrand::Rng;

use crate::shelf::{Shelf, assert_fails, day};

fn merge_as(merge: Merge, office: &Shelf, sources: &[(&str, &Shelf)]) -> Result<MergeSummary> {
    let sources = sources
        .iter()
        .map(|(name, shelf)| MergeSource::open(&shelf.db, name));
    merge.run(&office.db, sources)
}

fn merge(office: &Shelf, sources: &[(&str, &Shelf)]) -> Result<MergeSummary> {
    merge_as(Merge::default(), office, sources)
}

fn buy(shelf: &Shelf, user: &str, on: &str) {
    let event = User::id(user).did("buy").at(day(on)).counted();
    Tracker::new(shelf.db.clone()).track_all([event]).unwrap();
}

fn purchases(shelf: &Shelf) -> Result<String> {
    let totals =
        shelf.report(|reports| reports.by(Period::Total).totals("buy", &Measure::Count))?;
    Ok(totals[0].total.to_string())
}

/// As copying its directory would make it.
fn clone_of(shelf: &Shelf) -> Shelf {
    Shelf::on(shelf.disk.after_kill(), Options::new())
}

fn keep_days(days: u32) -> Policy {
    Policy {
        keep_days: Some(days),
        ..Policy::default()
    }
}

#[test]
fn devices_equal_one_log_of_users_anonymous_ids_and_segments() {
    const HEADER: &str = "user,anonymous_id,time,event,plan,joined\n";
    let import = Import {
        segments: vec!["plan".into(), "joined".into()],
        ..Import::default()
    };
    for seed in 0..6 {
        let (office, one, mut rng) = (Shelf::new(), Shelf::new(), Rng::with_seed(seed));
        let devices = [(); 4].map(|()| Shelf::new());
        let sources = Vec::from_iter(["a", "b", "c", "d"].into_iter().zip(&devices));
        for _ in 0..3 {
            for device in &devices {
                let row = |_| {
                    let (n, day) = (rng.u32(..150), rng.u8(1..29));
                    let who = [format!("u{n},"), format!(",d{n}"), format!("u{n},d{n}")];
                    let (who, event) = (&who[rng.usize(..7) / 3], ["see", "buy"][rng.usize(..2)]);
                    format!(
                        "{who},2029-12-{day:02},{event},p{},2029-01-0{}\n",
                        n % 3,
                        n % 2 + 1
                    )
                };
                let log = HEADER.to_owned() + &(0..60).map(row).collect::<String>();
                device.import(&import, &log).unwrap();
                one.import(&import, &log).unwrap();
            }
            let memory = [64, 1 << 26][seed as usize % 2];
            merge_as(
                Merge {
                    memory,
                    ..Merge::default()
                },
                &office,
                &sources,
            )
            .unwrap();
            assert_eq!(office.contents(), one.contents());
            let [ours, theirs] = [&office, &one].map(|it| it.report(|it| it.events().unwrap()));
            assert_eq!(ours, theirs);
        }
        assert!(office.hidden("scratch:*").is_empty());
    }
}

#[test]
fn users_of_dropped_days_are_not_new_again() {
    let (office, north, south) = (Shelf::new(), Shelf::new(), Shelf::new());
    north.track("login", "ada", "2029-06-01");
    north.track("login", "bo", "2029-06-02");
    north.keep("login", keep_days(30));
    for user in ["cy", "bo", "ada"] {
        south.track("login", user, "2029-12-20");
    }
    south.track("login", "ada", "2029-06-01");
    let summary = merge(&office, &[("north", &north), ("south", &south)]).unwrap();
    assert_eq!((summary.dropped_days, summary.new_ids), (2, 3));
    office.report(|reports| {
        assert_fails(
            reports.clone().from(day("2029-06-01")).active("login"),
            &["dropped"],
        );
        let recent = reports.from(day("2029-12-20"));
        let retention = recent.retention("login", &RetentionOptions::default());
        assert_eq!(retention.unwrap().cohorts[0].size, 1);
    });
}

#[test]
fn rows_that_a_source_dropped_before_they_were_merged_are_never_left_out_unseen() {
    for late_user in ["ada", "bo"] {
        let (office, till) = (Shelf::new(), Shelf::new());
        buy(&till, "ada", "2029-06-01");
        buy(&till, "ada", "2029-12-30");
        merge(&office, &[("till", &till)]).unwrap();
        buy(&till, late_user, "2029-06-01");
        till.keep("buy", keep_days(30));
        merge(&office, &[("till", &till)]).unwrap();
        let since = |first| office.report(|it| it.from(day(first)).totals("buy", &Measure::Count));
        assert!(since("2029-12-01").is_ok());
        assert!(since("2029-06-01").is_err(), "{late_user}");
    }
}

#[test]
fn a_deleted_day_comes_back_and_a_forgotten_user_does_not() {
    let (office, north, south) = (Shelf::new(), Shelf::new(), Shelf::new());
    let sources = [("north", &north), ("south", &south)];
    for (till, user, on) in [
        (&north, "ada", "01"),
        (&north, "ada", "02"),
        (&south, "bo", "02"),
    ] {
        buy(till, user, &format!("2029-12-{on}"));
    }
    merge(&office, &sources).unwrap();
    office
        .db
        .transaction(|tx| delete_keys(tx, &["buy:2029-12-02".into()]))
        .unwrap();
    office.db.transaction(|tx| forget(tx, ["ada"])).unwrap();
    assert_eq!(merge(&office, &sources).unwrap().forgotten_users, 1);
    assert_eq!(office.contents(), ["buy:2029-12-02=bo"]);
    assert_eq!(purchases(&office).unwrap(), "1");

    south.db.transaction(|tx| forget(tx, ["bo"])).unwrap();
    buy(&north, "cy", "2029-12-02");
    assert_eq!(merge(&office, &sources).unwrap().erased_users, 1);
    assert_eq!(office.db.snapshot().unwrap().offset_of("bo").unwrap(), None);
    assert_eq!(purchases(&office).unwrap(), "1");
}

#[test]
fn values_add_up_once_and_follow_joined_ids() {
    let (office, north, south) = (Shelf::new(), Shelf::new(), Shelf::new());
    let spend = |shelf: &Shelf, id: &str, amount| {
        let mut tx = shelf.db.begin().unwrap();
        let offset = tx.allot(&[id]).unwrap()[0];
        tx.create_values("spent").unwrap();
        tx.use_ids("spent").unwrap();
        tx.add_value("spent", offset, amount).unwrap();
        tx.commit().unwrap();
    };
    let spent = || {
        merge(&office, &[("north", &north), ("south", &south)]).unwrap();
        let view = office.db.snapshot().unwrap();
        view.value("spent", view.offset_of("ada").unwrap().unwrap())
            .unwrap()
    };
    spend(&north, "anonymous:d1", 100);
    spend(&north, "ada", 20);
    spend(&south, "ada", 3);
    assert_eq!(spent(), Some(23));
    south
        .db
        .transaction(|tx| alias(tx, &[("d1", "ada")]))
        .unwrap();
    assert_eq!(spent(), Some(123));
    spend(&north, "anonymous:d1", -50);
    assert_eq!(spent(), Some(73));
    office.db.delete("spent").unwrap();
    assert_eq!(spent(), Some(73));
    south
        .db
        .transaction(|tx| tx.clear_values("spent", &[0]))
        .unwrap();
    assert_eq!(spent(), Some(70));
}

#[test]
fn a_backup_is_the_same_source_and_a_cloned_device_is_asked_about() {
    let (office, image) = (Shelf::new(), Shelf::new());
    buy(&image, "bo", "2029-12-01");
    let (north, south) = (clone_of(&image), clone_of(&image));
    for (night, expected) in [("/monday", "2"), ("/tuesday", "3")] {
        buy(&north, "ada", "2029-12-01");
        north.db.backup(night).unwrap();
        let options = Options::new().file_system(std::sync::Arc::new(north.disk.clone()));
        let backup: Db = options.read_only(true).open(night).unwrap();
        Merge::default()
            .run(&office.db, [MergeSource::open(&backup, night)])
            .unwrap();
        assert_eq!(purchases(&office).unwrap(), expected);
    }
    (0..5).for_each(|_| buy(&south, "ada", "2029-12-01"));
    assert_fails(
        merge(&office, &[("south", &south)]),
        &["south", "count twice"],
    );
    let separate = Merge {
        copies: Some(Copies::Separate),
        ..Merge::default()
    };
    merge_as(separate, &office, &[("south", &south)]).unwrap();
    merge(&office, &[("south", &south), ("elsewhere", &north)]).unwrap();
    assert_eq!(purchases(&office).unwrap(), "9");
}

#[test]
fn clones_of_an_image_without_events_need_no_question() {
    let (office, image) = (Shelf::new(), Shelf::new());
    image.set_zone("UTC");
    let (north, south) = (clone_of(&image), clone_of(&image));
    for till in [&north, &south] {
        buy(till, "ada", "2029-12-01");
    }
    merge(&office, &[("north", &north), ("south", &south)]).unwrap();
    assert_eq!(purchases(&office).unwrap(), "2");
}

#[test]
fn rows_that_arrive_by_two_ways_count_once() {
    let (office, region, till) = (Shelf::new(), Shelf::new(), Shelf::new());
    buy(&till, "ada", "2029-12-01");
    merge(&region, &[("till", &till)]).unwrap();
    merge(&office, &[("region", &region)]).unwrap();
    merge(&office, &[("till", &till)]).unwrap();
    merge(&till, &[("office", &office)]).unwrap();
    assert_eq!(purchases(&till).unwrap(), "1");
    let counted = Import {
        count: true,
        ..Import::default()
    };
    let log = "user,time,event\nada,2029-12-01,buy\n";
    assert!(matches!(
        office.import(&counted, log),
        Err(Error::PartlyThere { .. })
    ));
    assert_eq!(purchases(&office).unwrap(), "1");
}

#[test]
fn other_settings_and_raw_offsets_are_refused_by_name_and_nothing_is_written() {
    let [office, good, tokyo, direct, raw] = [(); 5].map(|()| Shelf::new());
    tokyo.set_zone("Asia/Tokyo");
    let ids = Some(IdMode::Direct);
    direct.set_up(Setup { zone: None, ids }).unwrap();
    for shelf in [&good, &tokyo, &direct, &raw] {
        shelf.track("login", "7", "2029-12-01");
    }
    raw.db.set("seats", 12).unwrap();
    for (source, words) in [
        (&tokyo, ["bad", "Asia/Tokyo", "UTC"]),
        (&direct, ["bad", "mapped", "direct"]),
        (&raw, ["bad", "raw offsets", "seats"]),
    ] {
        assert_fails(merge(&office, &[("good", &good), ("bad", source)]), &words);
    }
    assert!(office.contents().is_empty() && office.hidden("*").is_empty());

    for (choice, seats) in [(RawKeys::Skip, 0), (RawKeys::Or, 1)] {
        let merge = Merge {
            raw_keys: Some(choice),
            ..Merge::default()
        };
        let summary = merge_as(merge, &office, &[("raw", &raw)]).unwrap();
        assert_eq!(
            (office.db.count("seats").unwrap(), summary.skipped_keys),
            (seats, 1 - seats)
        );
    }
}

#[test]
fn buckets_come_along_or_their_absence_is_noticed() {
    let (office, north, south) = (Shelf::new(), Shelf::new(), Shelf::new());
    let hourly = Policy {
        buckets: Some(BucketWidth::Hour),
        ..Policy::default()
    };
    north.keep("login", hourly);
    north.track("login", "ada", "2030-01-01T00:10Z");
    south.track("login", "bo", "2030-01-01T00:20Z");
    let by_hour = || office.report(|reports| reports.active_by_bucket("login", BucketWidth::Hour));
    let by_till = || Merge {
        segment: Some("till".into()),
        ..Merge::default()
    };
    merge_as(by_till(), &office, &[("tills/north", &north)]).unwrap();
    assert_eq!(by_hour().unwrap()[0].users, 1);
    merge_as(by_till(), &office, &[("tills/south", &south)]).unwrap();
    assert_fails(by_hour(), &["without their time of day"]);
    assert_eq!(office.contents()[2..], ["till:north=ada", "till:south=bo"]);
    let namesakes = [("a/db", &north), ("b/db", &south)];
    assert_fails(
        merge_as(by_till(), &office, &namesakes),
        &["tell them apart"],
    );
}

#[test]
fn a_value_that_a_source_has_corrected_to_another_is_taken_off() {
    let (office, till) = (Shelf::new(), Shelf::new());
    let import = Import {
        properties: vec!["country".into()],
        count: true,
        mode: ImportMode::Replace { force: false },
        ..Import::default()
    };
    // The till's clock is corrected meanwhile.
    for (country, now) in [("XX", "2030-01-01T01:00Z"), ("DE", "2030-01-01T00:00Z")] {
        till.set_clock(now);
        let log = format!("user,time,event,country\nada,2029-12-01,buy,{country}\n");
        till.import(&import, log).unwrap();
        merge(&office, &[("till", &till)]).unwrap();
    }
    let users = |filter| office.report(|it| it.distinct_users(filter));
    assert_fails(users("buy[country=XX]"), &["XX"]);
    assert_eq!(users("buy[country=DE]").unwrap(), 1);
    assert_eq!(purchases(&office).unwrap(), "1");
}

#[test]
fn users_whom_a_source_has_united_become_one_with_their_devices() {
    let (office, till) = (Shelf::new(), Shelf::new());
    ["ada", "lovelace"]
        .iter()
        .for_each(|user| buy(&till, user, "2029-12-01"));
    let devices = [("phone", "ada"), ("laptop", "lovelace")];
    till.db.transaction(|tx| alias(tx, &devices)).unwrap();
    merge(&office, &[("till", &till)]).unwrap();
    till.db
        .transaction(|tx| tx.unite_ids(&[("ada", "lovelace")]))
        .unwrap();
    assert_eq!(merge(&office, &[("till", &till)]).unwrap().shared_ids, 0);
    assert_eq!(office.contents(), till.contents());
    assert_eq!(purchases(&office).unwrap(), "2");
}

#[test]
fn a_day_that_a_source_drops_and_loads_again_counts_once() {
    let (office, till) = (Shelf::new(), Shelf::new());
    let import = Import {
        count: true,
        mode: ImportMode::Replace { force: false },
        ..Import::default()
    };
    let log = "user,time,event\nada,2029-06-01,buy\nada,2029-12-30,buy\n";
    till.import(&import, log).unwrap();
    for policy in [Policy::default(), keep_days(30)] {
        till.keep("buy", policy);
        merge(&office, &[("till", &till)]).unwrap();

        assert_eq!(purchases(&office).unwrap(), "2");
    }
    till.keep("buy", Policy::default());
    till.import(&import, log).unwrap();
    merge(&office, &[("till", &till)]).unwrap();
    assert_eq!(purchases(&office).unwrap(), "2");
}

#[test]
fn clones_that_arrive_by_two_ways_are_asked_about() {
    let [image, east, west] = [(); 3].map(|()| Shelf::new());
    buy(&image, "bo", "2029-12-01");
    let (north, south) = (clone_of(&image), clone_of(&image));
    buy(&north, "ada", "2029-12-01");
    buy(&south, "cy", "2029-12-01");
    merge(&east, &[("north", &north)]).unwrap();
    merge(&west, &[("south", &south)]).unwrap();
    for [first, second] in [[&east, &west], [&north, &west], [&west, &north]] {
        let office = Shelf::new();
        merge(&office, &[("first", first)]).unwrap();
        assert_fails(
            merge(&office, &[("second", second)]),
            &["second", "past in common"],
        );
        let copies = Some(Copies::Separate);
        let separate = merge_as(
            Merge {
                copies,
                ..Merge::default()
            },
            &office,
            &[("second", second)],
        );
        assert_fails(separate, &["directly into one database"]);
    }
    assert_fails(
        merge(&north, &[("west", &west)]),
        &["west", "past in common"],
    );

    // A device that was put back is asked about once, by the database that merges it.
    let office = Shelf::new();
    merge(&office, &[("east", &east)]).unwrap();
    let (stale, copies) = (Shelf::new(), Some(Copies::Same));
    merge(&stale, &[("north", &north)]).unwrap();
    merge_as(
        Merge {
            copies,
            ..Merge::default()
        },
        &east,
        &[("north", &south)],
    )
    .unwrap();
    merge(&office, &[("east", &east), ("stale", &stale)]).unwrap();
    assert_eq!(purchases(&office).unwrap(), "2");
}

#[test]
fn a_copy_from_before_a_restart_is_not_asked_about_after_a_restore() {
    let [till, stale, east, office] = [(); 4].map(|()| Shelf::new());
    buy(&till, "ada", "2029-12-01");
    let restored = clone_of(&till);
    buy(&till, "bo", "2029-12-01");
    merge(&stale, &[("till", &till)]).unwrap();
    let restarted = clone_of(&till);
    buy(&restarted, "cy", "2029-12-01");
    merge(&east, &[("till", &restarted)]).unwrap();
    buy(&restored, "di", "2029-12-01");
    let same = Merge {
        copies: Some(Copies::Same),
        ..Merge::default()
    };
    merge_as(same, &east, &[("till", &restored)]).unwrap();
    merge(&office, &[("east", &east), ("stale", &stale)]).unwrap();
    assert_eq!(purchases(&office).unwrap(), purchases(&east).unwrap());
}

#[test]
fn sources_that_imported_one_log_are_asked_about() {
    let till_with = |minutes: &[u32]| {
        let row = |minute: &u32| format!("u{},2029-12-01T10:{minute:02}Z,buy\n", minute % 3);
        let log = "user,time,event\n".to_owned() + &String::from_iter(minutes.iter().map(row));
        let till = Shelf::new();
        till.import(&Import::default(), log).unwrap();
        till
    };
    let (early, office) = (till_with(&[1, 2, 3, 4, 10, 20]), Shelf::new());
    let late = till_with(&[10, 20, 30, 40, 50]);
    merge(&office, &[("early", &early)]).unwrap();
    let refused = merge(&office, &[("late", &late)]);
    assert_fails(refused, &["late", "2029-12-01", "count twice"]);
    assert_eq!(purchases(&office).unwrap(), "6");

    // Two rows among others that differ have met by chance.
    merge(&office, &[("other", &till_with(&[1, 5, 6, 7, 20]))]).unwrap();
    let separate = Merge {
        copies: Some(Copies::Separate),
        ..Merge::default()
    };
    merge_as(separate, &office, &[("late", &late)]).unwrap();
    merge(&office, &[("early", &early), ("late", &late)]).unwrap();
    assert_eq!(purchases(&office).unwrap(), "16");
}
