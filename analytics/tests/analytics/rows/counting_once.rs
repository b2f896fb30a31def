//! Operations that are each right alone, in the sequences in which a row could count twice or not at all.

use bitshelf_analytics::{
    Copies, Error, EventName, Import, ImportMode, ImportSummary, Input, Measure, Merge,
    MergeSource, Period, Policy, Result, Tracker, User, delete_keys, forget,
};

use crate::shelf::{Shelf, assert_fails, day};

const REPLACE: ImportMode = ImportMode::Replace { force: false };

/// Each row is a user, a time in December 2029 and an amount, and ends with a semicolon.
fn load_as(shelf: &Shelf, mode: ImportMode, files: &[&str]) -> Result<ImportSummary> {
    let import = Import {
        event: Some(EventName::Fixed("buy".into())),
        sums: vec!["amount".into()],
        mode,
        ..Import::default()
    };
    let line = |row: &str| row.trim().replacen(',', ",2029-12-", 1) + "\n";
    let log = |rows: &&str| {
        "user,time,amount\n".to_owned() + &String::from_iter(rows.split_terminator(';').map(line))
    };
    let logs = Vec::from_iter(files.iter().map(log));
    import.run(
        &shelf.db,
        logs.iter().map(|log| Input::reader("log", log.as_bytes())),
        |_| {},
    )
}

fn load(shelf: &Shelf, rows: &str) -> ImportSummary {
    load_as(shelf, ImportMode::Add, &[rows]).unwrap()
}

fn spend(shelf: &Shelf, user: &str, on: &str, amount: i64) {
    let event = User::id(user)
        .did("buy")
        .at(day(on))
        .amount("amount", amount);
    Tracker::new(shelf.db.clone()).track(event).unwrap();
}

/// The users, the count and the sum of all days.
fn try_totals(shelf: &Shelf) -> Result<[i128; 3]> {
    let total = |measure| {
        shelf.report(|it| {
            it.by(Period::Total)
                .from(day("2029-12-01"))
                .totals("buy", &measure)
        })
    };
    let (count, sum) = (
        total(Measure::Count)?[0],
        total(Measure::Sum("amount".into()))?[0],
    );
    Ok([count.users.into(), count.total.units(), sum.total.units()])
}

fn totals(shelf: &Shelf) -> [i128; 3] {
    try_totals(shelf).unwrap()
}

fn delete(shelf: &Shelf, key: &str) {
    shelf
        .db
        .transaction(|tx| delete_keys(tx, &[key.into()]))
        .unwrap();
}

fn keep(shelf: &Shelf, days: u32) {
    let policy = Policy {
        keep_days: Some(days),
        totals: true,
        buckets: None,
    };
    shelf.keep("buy", policy);
}

fn merge(office: &Shelf, till: &Shelf, copies: Option<Copies>) -> Result<()> {
    let merge = Merge {
        copies,
        ..Merge::default()
    };
    merge
        .run(&office.db, [MergeSource::open(&till.db, "till")])
        .map(drop)
}

#[test]
fn appending_a_file_again_after_one_of_its_days_was_replaced() -> Result<()> {
    let (shelf, log) = (Shelf::new(), "ada,01,1; bo,03,2;");
    load(&shelf, log);
    load_as(&shelf, REPLACE, &["bo,03,2;"])?;
    load_as(&shelf, ImportMode::Append, &[log])?;
    assert_eq!(totals(&shelf), [2, 2, 3]);
    Ok(())
}

#[test]
fn bare_dates_are_asked_about_only_where_some_rows_match() -> Result<()> {
    let shelf = Shelf::new();
    load(&shelf, "ada,01,10;");
    load_as(&shelf, ImportMode::Append, &["ada,01,25;"])?;
    assert_eq!(totals(&shelf), [1, 2, 35]);
    let partly = ["ada,01,10; bo,01,5;"];
    assert!(matches!(
        load_as(&shelf, ImportMode::Add, &partly),
        Err(Error::PartlyThere { .. })
    ));
    load_as(&shelf, ImportMode::Append, &partly)?;
    assert_eq!(totals(&shelf), [2, 4, 50]);
    Ok(())
}

#[test]
fn both_files_of_a_deleted_day_load_again() {
    let (shelf, files) = (Shelf::new(), ["ada,02 09:00,10;", "ada,02 15:00,5;"]);
    load(&shelf, "bo,01 09:00,0;");
    files.iter().for_each(|file| _ = load(&shelf, file));
    delete(&shelf, "buy:2029-12-02");
    assert!(files.iter().all(|file| !load(&shelf, file).is_repeat));
    assert_eq!(totals(&shelf), [2, 3, 15]);
}

#[test]
fn overlapping_exports_boundary_seconds_and_late_rows_need_no_flag() -> Result<()> {
    let files = [
        "ada,05 09:00,1; bo,06 09:00,2; bo,06 09:00,2;",
        "bo,06 09:00,2; bo,06 09:00,2; cy,07 00:00,4;",
        "di,07 00:00,8; ed,05 12:00,16;",
    ];
    let (together, in_turn) = (Shelf::new(), Shelf::new());
    assert_eq!(load_as(&together, ImportMode::Add, &files)?.repeated, 2);
    assert_eq!(files.map(|file| load(&in_turn, file).repeated), [0, 2, 0]);
    assert_eq!([&together, &in_turn].map(totals), [[5, 6, 33]; 2]);
    Ok(())
}

#[test]
fn replacing_with_a_file_that_was_cut_in_another_zone_loses_nothing() -> Result<()> {
    let shelf = Shelf::new();
    shelf.set_zone("America/Los_Angeles");
    let second = "cy,06T01:00Z,4; di,06T20:00Z,8;";
    load(&shelf, "ada,05T18:00Z,1; bo,05T20:00Z,2;");
    load(&shelf, second);
    assert!(matches!(
        load_as(&shelf, REPLACE, &[second]),
        Err(Error::ReplacesMore {
            rows: 2,
            users: 2,
            ..
        })
    ));
    assert_eq!(totals(&shelf), [4, 4, 15]);
    let forced = load_as(&shelf, ImportMode::Replace { force: true }, &[second])?;
    assert_eq!(forced.removed.map(|it| (it.rows, it.users)), Some((2, 2)));
    Ok(())
}

#[test]
fn a_redelivered_row_counts_once_even_past_midnight() -> Result<()> {
    let shelf = Shelf::new();
    let row = |time: u32, id: &str| {
        let properties = format!(r#""time":{time},"distinct_id":"ada","$insert_id":"{id}""#);
        format!("{{\"event\":\"buy\",\"properties\":{{{properties}}}}}\n")
    };
    let midnight = 1_890_950_400;
    shelf.import(
        &Import::default(),
        row(midnight - 1, "a").repeat(2) + &row(midnight - 1, "b"),
    )?;
    assert_eq!(
        shelf
            .import(&Import::default(), row(midnight + 1, "a"))?
            .repeated,
        1
    );
    let days = shelf.report(|it| it.totals("buy", &Measure::Count))?;
    assert_eq!((days.len(), days[0].total), (1, 2.into()));
    Ok(())
}

#[test]
fn an_event_remembers_its_columns() -> Result<()> {
    let shelf = Shelf::new();
    load(&shelf, "ada,01 09:00,1;");
    shelf.import(
        &Import::default(),
        "user,time,event,amount\nbo,2029-12-02,buy,2",
    )?;
    assert_eq!(totals(&shelf), [2, 2, 3]);
    Ok(())
}

#[test]
fn a_day_that_was_tracked_without_rows_is_refused() {
    let shelf = Shelf::new();
    shelf.track("buy", "ada", "2029-12-01T08:00Z");
    assert_eq!(load(&shelf, "ada,01 09:00,1;").incomplete, ["buy"]);
    assert_fails(try_totals(&shelf), &["2029-12-01"]);
}

#[test]
fn deleting_the_oldest_day_keeps_its_users_and_totals_in_agreement() {
    let shelf = Shelf::new();
    load(&shelf, "ada,01 09:00,1; bo,09 09:00,2;");
    delete(&shelf, "buy:2029-12-01");
    assert_eq!(totals(&shelf), [2, 2, 3]);
}

#[test]
fn a_late_event_brings_no_dropped_day_back() {
    let shelf = Shelf::new();
    load(&shelf, "ada,14 09:00,1; bo,15 10:00,2; bo,31 10:00,4;");
    keep(&shelf, 10);
    keep(&shelf, 25);
    spend(&shelf, "ada", "2029-12-15", 8);
    assert_fails(
        shelf.report(|it| {
            it.from(day("2029-12-15"))
                .to(day("2029-12-16"))
                .active("buy")
        }),
        &["dropped"],
    );
    assert_eq!(totals(&shelf), [2, 4, 15]);
}

#[test]
fn dropped_days_are_replaced_all_together_or_not_at_all() -> Result<()> {
    let shelf = Shelf::new();
    load(&shelf, "bot,03 09:00,1; ada,04 09:00,2; bo,31 10:00,4;");
    keep(&shelf, 10);
    assert_fails(load_as(&shelf, REPLACE, &["cy,03 09:00,8;"]), &["dropped"]);
    load_as(
        &shelf,
        ImportMode::Replace { force: true },
        &["cy,03 09:00,8; ada,04 09:00,2;"],
    )?;
    assert_eq!(totals(&shelf), [3, 3, 14]);
    Ok(())
}

#[test]
fn a_refund_that_a_till_dropped_before_the_merge_is_never_left_out() -> Result<()> {
    let (office, till) = (Shelf::new(), Shelf::new());
    spend(&till, "ada", "2029-12-01", 100);
    merge(&office, &till, None)?;
    spend(&till, "ada", "2029-12-01", -40);
    keep(&till, 10);
    merge(&office, &till, None)?;
    assert_fails(try_totals(&office), &["2029-12-01"]);
    Ok(())
}

#[test]
fn a_tills_log_and_its_merge_count_once_in_any_order() -> Result<()> {
    let (till, log) = (Shelf::new(), "ada,01 09:00,1; bo,01 10:00,2;");
    load(&till, log);
    for (merges_first, mode) in [
        (true, REPLACE),
        (true, ImportMode::Add),
        (false, ImportMode::Add),
    ] {
        let office = Shelf::new();
        if merges_first {
            merge(&office, &till, None)?;
        }
        load_as(&office, mode, &[log])?;
        merge(&office, &till, None)?;
        assert_eq!(totals(&office), [2, 2, 3]);
    }
    Ok(())
}

#[test]
fn a_till_that_was_rebuilt_in_its_folder_is_asked_about() -> Result<()> {
    let (office, till, rebuilt) = (Shelf::new(), Shelf::new(), Shelf::new());
    load(&till, "ada,01 09:00,1; bot,01 10:00,2;");
    load(&rebuilt, "ada,01 09:00,1;");
    merge(&office, &till, None)?;
    assert!(matches!(
        merge(&office, &rebuilt, None),
        Err(Error::Copied { .. })
    ));
    merge(&office, &rebuilt, Some(Copies::Same))?;
    assert_eq!(totals(&office), [1, 1, 1]);
    Ok(())
}

#[test]
fn a_sources_corrections_replace_what_it_gave() -> Result<()> {
    let (office, till) = (Shelf::new(), Shelf::new());
    for (user, plan) in [("bot", "free"), ("ada", "pro")] {
        let import = Import {
            mode: REPLACE,
            ..Import::default()
        };
        till.import(&import, format!("user,day,event\n{user},2029-12-01,login"))?;
        let users = format!("user,plan\nada,{plan}");
        Import::default().run_users(
            &till.db,
            [Input::reader("users", users.as_bytes())],
            |_| {},
        )?;
        merge(&office, &till, None)?;
    }
    assert_eq!(office.contents(), ["login:2029-12-01=ada", "plan:pro=ada"]);
    Ok(())
}

#[test]
fn a_merged_key_of_values_returns_after_it_was_deleted_and_written_to() -> Result<()> {
    let (office, till) = (Shelf::new(), Shelf::new());
    let add = |shelf: &Shelf, amount| {
        shelf.db.transaction(|tx| {
            let offset = tx.allot(&["ada"])?[0];
            tx.create_values("spent")?;
            tx.use_ids("spent")?;
            tx.add_value("spent", offset, amount)
        })
    };
    add(&till, 100)?;
    merge(&office, &till, None)?;
    delete(&office, "spent");
    add(&office, 1)?;
    merge(&office, &till, None)?;
    assert_eq!(office.db.snapshot()?.value("spent", 0)?, Some(101));
    Ok(())
}

#[test]
fn a_day_whose_bitmap_was_cleared_or_renamed_has_no_totals() -> Result<()> {
    let shelf = Shelf::new();
    load(&shelf, "ada,01 09:00,1; bo,01 10:00,2;");
    shelf.db.clear("buy:2029-12-01", 0)?;
    assert!(matches!(
        try_totals(&shelf),
        Err(Error::WrittenDirectly { .. })
    ));
    load(&shelf, "ada,01 09:00,1; bo,01 10:00,2;");
    assert_eq!(totals(&shelf), [2, 2, 3]);
    shelf
        .db
        .transaction(|tx| tx.rename("buy:2029-12-01", "buy:2029-12-02"))?;
    assert_fails(try_totals(&shelf), &["2029-12-02"]);
    Ok(())
}

#[test]
fn a_forgotten_users_old_rows_are_skipped_and_her_later_ones_are_new() -> Result<()> {
    let shelf = Shelf::new();
    shelf.set_clock("2029-12-10T00:00Z");
    load(&shelf, "ada,01 09:00,1; bo,01 10:00,2;");
    shelf.import(
        &Import {
            count: true,
            ..Import::default()
        },
        "user,day,event\nada,2029-12-01,page/ada",
    )?;
    shelf.db.transaction(|tx| forget(tx, ["ada"]))?;
    assert_eq!(shelf.hidden("*ada*"), []);
    shelf.set_clock("2029-12-12T00:00Z");
    assert_eq!(load(&shelf, "ada,01 09:00,1; ada,11 09:00,4;").forgotten, 1);
    assert_eq!(totals(&shelf), [2, 2, 6]);
    Ok(())
}
