//! Amounts as files spell them, and their currencies.

use std::sync::Arc;

use bitshelf_analytics::jiff::Timestamp;
use bitshelf_analytics::{
    DecimalMark, Error, Import, Measure, Merge, MergeSource, Outline, Period, Report, Request,
    Result, Setting,
};

use super::{assert_asks, with};
use crate::shelf::{Shelf, assert_fails};

fn summing(columns: &[&str]) -> Import {
    with(|it| it.sums = columns.iter().map(|it| it.to_string()).collect())
}

/// A log of one day in January, in which each amount has a user of its own.
fn log(day: u8, amounts: &[&str]) -> String {
    let row = |(user, amount)| format!("u{user};2025-01-{day:02};buy;{amount}\n");
    "user;time;event;amount\n".to_owned() + &String::from_iter(amounts.iter().enumerate().map(row))
}

impl Shelf {
    fn sum(&self, event: &str, column: &str) -> Result<String> {
        let measure = Measure::Sum(column.into());
        let totals = self.report(|reports| reports.by(Period::Total).totals(event, &measure))?;
        Ok(totals[0].total.to_string())
    }
}

#[test]
fn amounts_add_up_however_they_are_spelled() {
    for (amounts, total) in [
        (&["kr.50", "kr. 1,50"][..], "51.50"),
        (&[" $ -   ", " $ 1,200.50 ", " $ (0.50)"], "1200.00"),
        (
            &["0.09999999999999432", "33.333333333333336"],
            "33.433333333",
        ),
        (&["1.500", "0.25"], "1.75"),
    ] {
        let shelf = Shelf::new();
        shelf
            .import(&summing(&["amount"]), log(1, amounts))
            .unwrap();
        assert_eq!(shelf.sum("buy", "amount").unwrap(), total);
    }
}

#[test]
fn a_mark_that_may_group_thousands_is_asked_about_once() {
    let (shelf, plain) = (Shelf::new(), summing(&["amount"]));
    let euros = ["1.500 €", "250 €"];
    assert_asks(
        shelf.import(&plain, log(1, &euros)),
        Setting::DecimalMark,
        &["1.500 €"],
    );
    let answered = Import {
        decimal_mark: Some(DecimalMark::Comma),
        ..plain.clone()
    };
    shelf.import(&answered, log(1, &euros)).unwrap();
    shelf
        .import(&plain, log(2, &["2.000 €", "0,50 €"]))
        .unwrap();
    assert_eq!(shelf.sum("buy", "amount").unwrap(), "3750.50");
    // A file that goes against the answer is not read by it.
    assert_asks(
        shelf.import(&plain, log(3, &["1.500 €", "0.50 €"])),
        Setting::DecimalMark,
        &["1.500 €"],
    );
    assert_asks(
        shelf.import(&answered, log(3, &["0.50 €"])),
        Setting::DecimalMark,
        &["0.50 €"],
    );
}

#[test]
fn earlier_files_and_types_settle_the_mark() {
    let (shelf, plain) = (Shelf::new(), summing(&["amount"]));
    shelf.import(&plain, log(1, &["0.5"])).unwrap();
    shelf.import(&plain, log(2, &["1.125"])).unwrap();
    assert_eq!(shelf.sum("buy", "amount").unwrap(), "1.625");

    let shelf = Shelf::new();
    shelf
        .import(
            &plain,
            r#"{"user":"a","ts":"2025-01-01","event":"buy","amount":1.125}"#,
        )
        .unwrap();
    assert_eq!(shelf.sum("buy", "amount").unwrap(), "1.125");
}

#[cfg(feature = "xlsx")]
#[test]
fn the_numbers_of_a_workbook_have_no_mark_to_ask_about() {
    let sheet = "user|day|event|amount\na|@45658|buy|#1.125\nb|@45658|buy|1.500";
    let import = Import {
        decimal_mark: Some(DecimalMark::Comma),
        ..summing(&["amount"])
    };
    let shelf = Shelf::new();
    shelf
        .import(&import, super::workbooks::workbook(&[("Orders", sheet)]))
        .unwrap();
    assert_eq!(shelf.sum("buy", "amount").unwrap(), "1501.125");
}

#[test]
fn currencies_are_not_added_up() {
    let (shelf, header) = (Shelf::new(), "user,time,event,Amount,Quantity,Currency\n");
    let monday =
        "ada,2025-01-06,buy,15.00,1,usd\nbo,2025-01-06,buy,5.00,1,USD\ncy,2025-01-06,buy,,1,eur";
    shelf
        .import(
            &summing(&["Amount", "Quantity"]),
            header.to_owned() + monday,
        )
        .unwrap();
    assert_eq!(shelf.sum("buy", "Amount").unwrap(), "20.00");

    shelf.load(header.to_owned() + "ada,2025-01-07,buy,300.00,2,mxn");
    assert_fails(shelf.sum("buy", "Amount"), &["MXN and USD", "Currency"]);
    assert_eq!(shelf.sum("buy[Currency=mxn]", "Amount").unwrap(), "300.00");
    assert_eq!(shelf.sum("buy", "Quantity").unwrap(), "5");
    shelf.report(|reports| {
        let top = reports.top("buy", &Measure::Sum("Amount".into()), 1);
        assert!(matches!(top, Err(Error::Currencies { .. })));
        let spenders = reports.matching("sum(buy, Amount) > 100");
        assert_fails(spenders.and_then(|it| it.distinct_users("buy")), &["MXN"]);
    });
}

#[test]
fn symbols_are_not_added_up_across_imports() {
    let (shelf, import) = (Shelf::new(), summing(&["amount"]));
    assert_fails(
        shelf.import(&import, log(1, &["$5", "€5"])),
        &["both $ and €"],
    );
    shelf.import(&import, log(1, &["$5"])).unwrap();
    assert_fails(shelf.import(&import, log(2, &["€5"])), &["in $", "in €"]);
}

#[test]
fn a_dry_run_shows_amounts_and_properties_as_they_are_understood() {
    let import = Import {
        dry_run: true,
        properties: vec!["seats".into()],
        ..summing(&["amount"])
    };
    let log =
        "user;time;event;amount;seats\nada;2025-01-01;buy;1.500,5 €; 7.0\nbo;2025-01-01;buy;;NULL";
    let samples = Shelf::new().import(&import, log).unwrap().samples;
    assert_eq!(
        samples[0].amounts,
        [("amount".into(), "1500.5".parse().unwrap())]
    );
    assert_eq!(samples[0].properties, [("seats".into(), "7".into())]);
    assert!(samples[1].amounts.is_empty() && samples[1].properties.is_empty());
}

#[test]
fn a_property_is_one_value_with_and_without_its_fraction() {
    let (shelf, import) = (
        Shelf::new(),
        with(|it| it.properties = vec!["seats".into()]),
    );
    for row in [
        "ada,2025-01-01,e,7",
        "bo,2025-01-02,e,7.0\ncy,2025-01-02,e,7.5",
    ] {
        shelf
            .import(&import, format!("user,time,event,seats\n{row}"))
            .unwrap();
    }
    assert_eq!(
        [shelf.users("e[seats=7]"), shelf.users("e[seats=7.0]")],
        [2, 2]
    );
}

#[test]
fn values_that_look_alike_are_one_or_are_pointed_out() {
    let (shelf, import) = (Shelf::new(), with(|it| it.properties = vec!["city".into()]));
    let log = "user,time,event,city\na,2025-01-01,e,Liège\nb,2025-01-01,e,Lie\u{300}ge\nc,2025-01-01,e,liège";
    assert_eq!(
        shelf.import(&import, log).unwrap().lookalikes,
        [["city=Liège", "city=liège"]]
    );
    assert_eq!(shelf.users("e[city=Lie\u{300}ge]"), 2);
}

#[test]
fn shards_that_each_have_one_currency_are_not_added_up() {
    let sum_over = |logs: [&str; 2], event: &str| {
        let views = logs.map(|log| {
            let shard = Shelf::new();
            shard.import(&summing(&["amount"]), log).unwrap();
            (shard.db.snapshot().unwrap(), shard)
        });
        let [a, b] = [0, 1].map(|at| Outline::of(&views[at].0).unwrap());
        let (whole, measure) = (Arc::new(a.with(b)), Measure::Sum("amount".into()));
        let request = Request::new(Report::Total {
            event: event.into(),
            measure,
        });
        let parts = (views.iter()).map(|(view, _)| request.partial(view, &whole, Timestamp::now()));
        request.sum(parts.collect::<Result<_>>()?)
    };
    let usd = "user,time,event,amount,currency\nada,2025-01-06,buy,15,usd";
    let mxn = "user,time,event,amount,currency\nbo,2025-01-06,buy,300,mxn";
    assert_fails(sum_over([usd, mxn], "buy"), &["MXN and USD"]);
    sum_over([usd, mxn], "buy[currency=usd]").unwrap();
    sum_over([usd, usd], "buy").unwrap();
    assert_fails(
        sum_over([&log(6, &["$5"]), &log(6, &["5 €"])], "buy"),
        &["$", "€"],
    );
}

#[test]
fn symbols_are_not_added_up_across_databases_or_events() {
    let ([office, north, south], import) = ([(); 3].map(|()| Shelf::new()), summing(&["amount"]));
    north.import(&import, log(6, &["$5"])).unwrap();
    south.import(&import, log(7, &["5 €"])).unwrap();
    let tills = [
        MergeSource::open(&north.db, "north"),
        MergeSource::open(&south.db, "south"),
    ];
    assert_fails(
        Merge::default().run(&office.db, tills),
        &["south", "$", "€"],
    );
    north
        .import(&import, log(7, &["5 €"]).replace("buy", "tip"))
        .unwrap();
    assert_fails(north.sum("buy|tip", "amount"), &["$", "€"]);
}
