//! What must be refused, and what must never count twice.

use bitshelf_analytics::{
    Decimal, DecimalMark, Error, EventName, Import, ImportMode, Input, Measure, Policy, Result,
    Setting, Time, Tracker, User, delete_keys,
};

use crate::shelf::{Shelf, assert_fails, day};

const HEADER: &str = "user,time,country,amount\n";
const MORNING: &str =
    "ada,2029-12-03 08:00,DE,10.50\nbo,2029-12-03 09:00,AT,2\nada,2029-12-03 11:00,AT,1\n";
const NOON: &str = "ada,2029-12-03 10:30,DE,100\n";
const EVENING: &str = "ada,2029-12-03 20:00,DE,5\nbo,2029-12-03 21:00,,\n";

fn plain() -> Import {
    Import {
        event: Some(EventName::Fixed("buy".into())),
        ..Import::default()
    }
}

fn full() -> Import {
    Import {
        properties: vec!["country".into()],
        count: true,
        sums: vec!["amount".into()],
        ..plain()
    }
}

fn load(shelf: &Shelf, import: &Import, files: &[&str]) -> Result<Vec<String>> {
    let files: Vec<String> = files.iter().map(|rows| format!("{HEADER}{rows}")).collect();
    let inputs = files
        .iter()
        .map(|file| Input::reader("log", file.as_bytes()));
    Ok(import.run(&shelf.db, inputs, |_| {})?.incomplete)
}

/// The count and the sum of all days.
fn totals(shelf: &Shelf, event: &str) -> Result<String> {
    shelf.report(|reports| {
        let reports = reports.by(bitshelf_analytics::Period::Total);
        let total = |measure| Ok::<_, Error>(reports.totals(event, &measure)?[0].total);
        Ok(format!(
            "{} {}",
            total(Measure::Count)?,
            total(Measure::Sum("amount".into()))?
        ))
    })
}

#[test]
fn a_retried_or_overlapping_load_never_counts_twice() -> Result<()> {
    let shelf = Shelf::new();
    load(&shelf, &full(), &[MORNING, MORNING])?;
    load(&shelf, &full(), &[MORNING, EVENING])?;
    load(&shelf, &plain(), &[EVENING])?;
    assert_eq!(totals(&shelf, "buy")?, "5 18.50");

    load(&shelf, &full(), &[&format!("{MORNING}{EVENING}"), NOON])?;
    assert_eq!(totals(&shelf, "buy[country=DE]")?, "3 115.50");

    let corrected = MORNING.replace("10.50", "11.50");
    let replace = |force| Import {
        mode: ImportMode::Replace { force },
        ..full()
    };
    let late = load(&shelf, &replace(false), &[NOON]);
    assert!(matches!(
        late,
        Err(Error::ReplacesMore {
            rows: 5,
            users: 1,
            ..
        })
    ));
    load(&shelf, &replace(true), &[&corrected])?;
    assert_eq!(totals(&shelf, "buy")?, "3 14.50");
    assert!(shelf.hidden("import:*").is_empty());
    Ok(())
}

#[test]
fn a_tracked_event_is_the_row_that_its_log_has() -> Result<()> {
    let shelf = Shelf::new();
    let event = User::id("ada")
        .did("buy")
        .at("2029-12-03T10:30Z".parse::<Time>()?);
    Tracker::new(shelf.db.clone()).track(
        event
            .counted()
            .property("country", "DE")
            .amount("amount", 100),
    )?;
    load(&shelf, &full(), &[NOON])?;
    shelf.track("buy", "ada", "2029-12-03");
    assert_eq!(totals(&shelf, "buy")?, "2 100");
    assert_eq!(totals(&shelf, "buy[country=(none)]")?, "1 0");
    Ok(())
}

#[test]
fn days_without_rows_are_refused_until_their_logs_are_imported_again() -> Result<()> {
    let shelf = Shelf::new();
    load(
        &shelf,
        &Import {
            days_only: true,
            ..plain()
        },
        &[MORNING, EVENING],
    )?;
    assert_fails(totals(&shelf, "buy"), &["does not keep counts"]);
    // The evening has every user of the day, but not every row.
    assert_eq!(load(&shelf, &full(), &[EVENING])?, ["buy"]);
    assert_fails(totals(&shelf, "buy"), &["without counts", "2029-12-03"]);
    assert!(load(&shelf, &full(), &[EVENING, MORNING])?.is_empty());
    assert_eq!(totals(&shelf, "buy")?, "5 18.50");

    let next_day = MORNING.replace("12-03", "12-04");
    let without_country = format!("user,time,place,amount\n{next_day}");
    assert_eq!(shelf.import(&plain(), without_country)?.incomplete, ["buy"]);
    shelf.report(|reports| {
        assert_fails(
            reports.active("buy[country=DE]"),
            &["by country", "2029-12-04"],
        );
        assert_fails(reports.streaks("buy[country=DE]"), &["by country"]);
        assert_eq!(
            reports
                .to(day("2029-12-03"))
                .distinct_users("buy[country=AT]")
                .unwrap(),
            2
        );
    });
    load(&shelf, &plain(), &[&next_day])?;
    assert_eq!(totals(&shelf, "buy")?, "8 32.00");

    let offset = shelf.db.transaction(|tx| tx.allot(&["cy"]))?[0];
    shelf.db.set("buy:2029-12-04", offset)?;
    assert!(matches!(
        totals(&shelf, "buy"),
        Err(Error::WrittenDirectly { .. })
    ));
    Ok(())
}

#[test]
fn filters_combine_and_a_row_counts_once() -> Result<()> {
    let shelf = Shelf::new();
    let properties = vec!["country".into(), "amount".into()];
    load(
        &shelf,
        &Import {
            properties,
            ..full()
        },
        &[MORNING],
    )?;
    assert_eq!(totals(&shelf, "buy[country=AT][amount=2]")?, "1 2.00");
    assert_eq!(totals(&shelf, "buy[country=AT]|buy[amount=2]")?, "2 3.00");
    assert_fails(totals(&shelf, "buy[country=de]"), &["did you mean \"DE\""]);
    assert_eq!(totals(&shelf, "buy[country=DE][country=AT]")?, "0 0.00");
    Ok(())
}

#[test]
fn deleted_and_dropped_days_can_be_imported_again() -> Result<()> {
    let (shelf, later) = (Shelf::new(), MORNING.replace("12-03", "12-30"));
    load(&shelf, &full(), &[MORNING, &later])?;
    shelf
        .db
        .transaction(|tx| delete_keys(tx, &["buy:2029-12-30".into()]))?;
    assert_eq!(totals(&shelf, "buy")?, "3 13.50");
    load(&shelf, &full(), &[&later])?;

    shelf.keep(
        "buy",
        Policy {
            keep_days: Some(10),
            ..Policy::default()
        },
    );
    load(&shelf, &full(), &[MORNING])?;
    assert_eq!(totals(&shelf, "buy")?, "6 27.00");
    shelf.keep("buy", Policy::default());
    load(&shelf, &full(), &[MORNING])?;
    assert_eq!(totals(&shelf, "buy")?, "6 27.00");
    let days = shelf.report(|reports| reports.totals("buy", &Measure::Count))?;
    assert_eq!(
        (days[0].period, days[0].total),
        (day("2029-12-03"), 3.into())
    );

    let all = ["buy:2029-12-03".into(), "buy:2029-12-30".into()];
    shelf.db.transaction(|tx| delete_keys(tx, &all))?;
    assert!(shelf.hidden("rows:*").is_empty());
    Ok(())
}

#[test]
fn joined_ids_add_up_and_a_forgotten_value_is_in_no_name() -> Result<()> {
    let shelf = Shelf::new();
    let log = "user,device,time,country,amount\n,d1,2029-12-03,DE,1\nada,d1,2029-12-03,DE,2\nbo,,2029-12-03,Vatican,4\n";
    shelf.import(
        &Import {
            anonymous: Some("device".into()),
            ..full()
        },
        log,
    )?;
    let top = shelf.report(|reports| reports.top("buy", &Measure::Count, 1))?;
    assert_eq!(top, [(b"ada".to_vec(), 2.into())]);
    shelf
        .db
        .transaction(|tx| bitshelf_analytics::forget(tx, ["bo"]))?;
    assert_eq!(totals(&shelf, "buy")?, "2 3");
    assert!(shelf.hidden("*Vatican*").is_empty());
    Ok(())
}

#[test]
fn amounts_that_could_be_misread_are_refused() {
    let sum = |amounts: &[&str], decimal_mark| {
        let rows: String = amounts
            .iter()
            .map(|it| format!("ada,2029-12-03,DE,\"{it}\"\n"))
            .collect();
        let shelf = Shelf::new();
        load(
            &shelf,
            &Import {
                decimal_mark,
                ..full()
            },
            &[&rows],
        )
        .and_then(|_| totals(&shelf, "buy"))
    };
    assert_eq!(
        sum(&["1,234", "0.1", "0.2", "NULL"], None).unwrap(),
        "4 1234.3"
    );
    assert_eq!(sum(&["1.234,5 €", "-0,25 €"], None).unwrap(), "2 1234.25");
    assert_eq!(
        sum(&["1.234", "0,5"], Some(DecimalMark::Comma)).unwrap(),
        "2 1234.5"
    );
    for doubtful in [&["1,234", "5"][..], &["1.234", "0,5"]] {
        assert_eq!(
            sum(doubtful, None).unwrap_err().setting(),
            Some(Setting::DecimalMark)
        );
    }
    assert_fails(sum(&["0.5", "0,5"], None), &["both a decimal point"]);
    assert_fails(sum(&["$5", "€5"], None), &["both $ and €"]);
    assert_fails(
        sum(&["5", "free"], None),
        &["line 3", "amount", "not an amount"],
    );
    assert_eq!(
        sum(&["90000000000", "0.000000001"], None).unwrap(),
        "2 90000000000.000000001"
    );
}

#[test]
fn a_total_may_be_larger_than_any_amount() -> Result<()> {
    let shelf = Shelf::new();
    let spend = |amount: Decimal| {
        User::id("ada")
            .did("buy")
            .counted()
            .amount("amount", amount)
    };
    let mut tx = shelf.db.begin()?;
    bitshelf_analytics::track_all(&mut tx, &[spend(i64::MAX.into())])?;
    bitshelf_analytics::track_all(&mut tx, &[spend(1.into())])?;
    tx.commit()?;
    assert_eq!(totals(&shelf, "buy")?, format!("2 {}", 1u64 << 63));
    Ok(())
}

#[test]
fn a_property_may_have_very_many_values() {
    let shelf = Shelf::new();
    let rows: String = (0..=10_000)
        .map(|n| format!("ada,2029-12-03,c{n},1\n"))
        .collect();
    load(&shelf, &full(), &[&rows]).unwrap();
    assert_eq!(totals(&shelf, "buy[country=c999*]").unwrap(), "11 11");
}

#[test]
fn a_funnel_step_takes_only_the_rows_that_pass_its_filter() {
    let shelf = Shelf::new();
    let rows = "ada,2029-12-03,DE,\nada,2029-12-04,AT,\nbo,2029-12-03,DE,\nbo,2029-12-04,DE,\n\
                cy,2029-12-03,DE,\ncy,2029-12-03,AT,\ndi,2029-12-03,DE,\n";
    load(&shelf, &full(), &[rows]).unwrap();
    let second = |steps: [&str; 2]| {
        let step = shelf.report(|reports| reports.funnel(&steps, 7))?.remove(1);
        Ok::<_, Error>([step.same_day_or_later, step.later_day])
    };
    assert_eq!(
        second(["buy[country=DE]", "buy[country=AT]"]).unwrap(),
        [2, 1]
    );
    assert_eq!(
        second(["buy[country=AT]", "buy[country=DE]"]).unwrap(),
        [1, 0]
    );
    // One row never serves two steps, whichever way they name it.
    assert_eq!(second(["buy[country=DE]"; 2]).unwrap(), [1, 1]);
    assert_eq!(
        second(["buy[country=DE]", "buy[country=DE,AT]"]).unwrap(),
        [3, 2]
    );
    assert_eq!(second(["buy[country=DE]", "buy"]).unwrap(), [2, 2]);
    assert_fails(second(["buy", "buy[country=FR]"]), &["no row", "FR"]);
    assert_fails(second(["buy", "buy[plan=pro]"]), &["plan"]);
}
