//! `SHELF.VALUES`.

use bitshelf_analytics::{Measure, Reports};

use crate::support::Shelf;

#[test]
fn values_are_written_and_summed_up() {
    Shelf::start().client().check(
        r#"SELECT 2 => +OK
        SHELF.VALUES SET v:1 1 70 2 20 3 -5 => :3
        SHELF.VALUES ADD v:2 1 50 1 -20 => [:30 :30]
        SHELF.VALUES GET v:1 3 4 => [:-5 $-1]
        SHELF.SETBITS pro 1 2 3 => :2
        SHELF.VALUES SUM v:* => :115
        SHELF.VALUES SUM v:* WHERE pro => :15
        SHELF.VALUES MIN v:* => :-5
        SHELF.VALUES MAX missing => $-1
        SHELF.VALUES MEAN v:1 WHERE pro => "7.5"
        SHELF.VALUES QUANTILE v:1 0.5 => :20
        SHELF.VALUES TOP v:* 2 => [:1 :100 :2 :20]
        SHELF.COUNT "value(v:*) >= 20" => :2
        SHELF.VALUES CLEAR v:1 1 9 => :1
        RENAME v:1 w => +OK
        SHELF.VALUES SUM w => :15"#,
    );
}

#[test]
fn refusals_change_nothing() {
    Shelf::start().client().check(
        r#"SHELF.VALUES SET v 1 9223372036854775807 2 1 => :2
        SHELF.VALUES ADD v 2 1 1 1 => -ERR the value of offset 1 in v would be...
        SHELF.VALUES SET v 2 5 3 => -ERR wrong number...
        SHELF.VALUES SET v 2 5 3 x => -ERR value is not an integer...
        SHELF.VALUES SUM v UNLESS x => -ERR syntax error
        SHELF.VALUES SUM v => "9223372036854775808"
        SETBIT v 1 1 => -WRONGTYPE...
        GET v => -WRONGTYPE...
        SETBIT b 1 1 => :0
        SHELF.VALUES GET b 1 => -WRONGTYPE..."#,
    );
}

#[test]
fn tracking_takes_properties_and_amounts() {
    let shelf = Shelf::start();
    shelf.client().check(
        r#"SHELF.TRACK buy ada COUNT PROPERTY country DE SUM amount 19.90 => :1
        SHELF.TRACK buy ada SUM amount 0.1 PROPERTY country DE => :0
        SHELF.TRACK buy bo SUM amount 5 => :1
        SHELF.TRACK buy bo SUM amount five => -ERR "five" is not an amount
        SHELF.TRACK buy bo PROPERTY country => -ERR syntax error"#,
    );
    let snapshot = shelf.db.snapshot().unwrap();
    let reports = Reports::new(&snapshot).unwrap();
    let top = reports.top("buy[country=DE]", &Measure::Sum("amount".into()), 9);
    assert_eq!(top.unwrap(), [(b"ada".to_vec(), 20.into())]);
}
