//! Splits by so many values that they share a pass over the rows.

use std::collections::BTreeSet;

use bitshelf::View;
use bitshelf_analytics::{Decimal, Import, Measure, Period, Policy, Reports};
use fastrand::Rng;

use crate::shelf::{Shelf, assert_fails};

struct Sale {
    /// A guest has none.
    user: Option<u64>,
    month: u8,
    page: u8,
    is_ios: bool,
    cents: i128,
}

fn import(shelf: &Shelf, rng: &mut Rng, properties: &str, month: Option<u8>) -> Vec<Sale> {
    let (mut log, mut sales) = ("user,time,event,page,os,amount\n".to_owned(), Vec::new());
    for _ in 0..2000 {
        let sale = Sale {
            user: (rng.u8(..10) > 0).then(|| rng.u64(..300).pow(3)),
            month: month.unwrap_or(rng.u8(10..=12)),
            page: rng.u8(10..30),
            is_ios: rng.bool(),
            cents: rng.i128(-9..999) * [1, 10, 100][rng.usize(..3)],
        };
        let user = sale.user.map(|user| user.to_string()).unwrap_or_default();
        let (day, micros) = (rng.u8(1..=3) * 9, rng.u32(..1_000_000));
        let time = format!("2029-{:02}-{day:02}T10:00:00.{micros:06}Z", sale.month);
        let (os, amount) = (
            ["web", "ios"][sale.is_ios as usize],
            sale.cents as f64 / 100.0,
        );
        log += &format!("{user},{time},buy,p{},{os},{amount}\n", sale.page);
        sales.push(sale);
    }
    let import = Import {
        properties: vec![properties.into()],
        sums: vec!["amount".into()],
        guests: true,
        ..Import::default()
    };
    shelf.import(&import, log).unwrap();
    sales
}

fn check(view: &View, sales: &[Sale]) {
    let reports = Reports::new(view).unwrap().by(Period::Month);
    for (event, only_ios) in [("buy", false), ("buy[os=ios]", true)] {
        let segments = reports.split_users_of(&[event], "page").unwrap();
        assert_eq!(segments.len(), 20);
        for ((name, segment), page) in segments.iter().zip(10..) {
            let counts = segment.totals(event, &Measure::Count).unwrap();
            let sums = segment
                .totals(event, &Measure::Sum("amount".into()))
                .unwrap();
            assert_eq!((counts.len(), sums.len()), (3, 3));
            for ((count, sum), month) in counts.iter().zip(&sums).zip(10..) {
                let is_own = |it: &&Sale| (it.page, it.month) == (page, month);
                let own = sales.iter().filter(is_own);
                let own = Vec::from_iter(own.filter(|it| it.is_ios || !only_ios));
                let users = BTreeSet::from_iter(own.iter().filter_map(|it| it.user));
                let cents = own.iter().map(|it| it.cents).sum();
                assert_eq!(
                    (count.users as usize, count.total.units(), sum.total),
                    (users.len(), own.len() as i128, Decimal::new(cents, 2)),
                    "{event} {name} {month}"
                );
            }
        }
    }
}

#[test]
fn each_value_has_its_own_users_and_totals() {
    let (shelf, mut rng) = (Shelf::new(), Rng::with_seed(1));
    let mut sales = import(&shelf, &mut rng, "page+os", None);
    sales.extend(import(&shelf, &mut rng, "page+os", None));
    check(&shelf.db.snapshot().unwrap(), &sales);
    // With no memory to keep answers, each value reads the rows.
    check(&shelf.db.snapshot().unwrap().with_query_budget(1), &sales);

    let policy = Policy {
        keep_days: Some(45),
        totals: true,
        buckets: None,
    };
    shelf.keep("buy", policy);
    check(&shelf.db.snapshot().unwrap(), &sales);
}

#[test]
fn every_value_is_refused_if_a_day_lacks_the_column() {
    let (shelf, mut rng) = (Shelf::new(), Rng::with_seed(2));
    import(&shelf, &mut rng, "os", Some(11));
    import(&shelf, &mut rng, "page", Some(12));
    shelf.report(|reports| {
        let segments = reports.split_users_of(&["buy"], "page").unwrap();
        assert_eq!(segments.len(), 20);
        for (_, segment) in segments {
            assert_fails(segment.active("buy"), &["page", "2029-11-27"]);
            assert_fails(segment.totals("buy", &Measure::Count), &["page"]);
        }
    });
}
