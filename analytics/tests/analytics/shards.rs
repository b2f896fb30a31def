//! Keys that an application split by user give the reports of the same keys unsplit.

use bitshelf_analytics::jiff::ToSpan;
use bitshelf_analytics::{Entry, Period, Reports, RetentionOptions, Shards, StepOrder, roll_up};

use crate::shelf::{Shelf, assert_fails, day, ids};

/// The events `login` and `pay`, and the same as `s:EVENT:YYYYMMDD:SHARD`.
fn both_ways(rule: &str, split: fn(u64) -> (u64, u64)) -> (Shelf, Shards) {
    let (shelf, mut rng) = (Shelf::new(), fastrand::Rng::with_seed(3));
    let mut tx = shelf.db.begin().unwrap();
    for day in day("2025-01-20").series(1.day()).take(30) {
        // Few users pay, so most shards lack most days of it.
        for (event, users) in [("login", 400), ("pay", 3)] {
            for user in (0..users).map(|_| rng.u64(..1000)) {
                let (shard, bit) = split(user);
                tx.set(format!("{event}:{day}"), user).unwrap();
                tx.set(format!("s:{event}:{}:{shard}", day.strftime("%Y%m%d")), bit)
                    .unwrap();
            }
        }
    }
    tx.set_many("plan:pro", &Vec::from_iter((0..1000).step_by(7)))
        .unwrap();
    tx.commit().unwrap();
    (shelf, rule.parse().unwrap())
}

fn numbers(reports: &Reports, login: &str, pay: &str) -> String {
    let weekly = reports.clone().by(Period::WEEK);
    let options = RetentionOptions {
        returning: Some(pay.into()),
        ..RetentionOptions::default()
    };
    let funnel = reports
        .clone()
        .entry(Entry::Any)
        .funnel(&[login, pay], 3)
        .unwrap();
    let funnel: Vec<_> = funnel
        .iter()
        .map(|step| (step.later_day, step.open))
        .collect();
    format!(
        "{:?}",
        (
            reports.active(pay).unwrap(),
            reports.distinct_users(&format!("{login}|{pay}")).unwrap(),
            weekly.retention(login, &options).unwrap(),
            weekly.lifecycle(login).unwrap(),
            reports.stickiness(login).unwrap(),
            reports.streaks(login).unwrap(),
            funnel,
        )
    )
}

#[test]
fn sharded_keys_give_the_same_numbers_and_the_same_users() {
    let (login, pay) = ("s:login:%Y%m%d:{shard}", "s:pay:%Y%m%d:{shard}");
    for (shelf, rule) in [
        both_ways("mod:12", |user| (user % 12, user / 12)),
        both_ways("range:90", |user| (user / 90, user % 90)),
    ] {
        roll_up(&shelf.db, login).unwrap();
        let view = shelf.db.snapshot().unwrap();
        let plain = Reports::new(&view).unwrap();
        assert_eq!(numbers(&plain, login, pay), numbers(&plain, "login", "pay"));
        assert_fails(plain.clone().only("plan:pro").active(login), &["rule"]);
        assert_fails(plain.user("7", login), &["rule"]);
        assert_fails(plain.funnel(&[login, "pay"], 7), &["sharded"]);

        let ruled = plain.shards(rule);
        let segments = ruled.split_users_of(&[login], "plan").unwrap();
        assert_eq!(segments.len(), 2);
        for (_, reports) in segments {
            assert_eq!(
                numbers(&reports, login, pay),
                numbers(&reports, "login", "pay")
            );
            let users = |login, pay| {
                let lists = [
                    reports.active_users(pay, None),
                    reports.streak_users(login, 4..=9),
                    reports.funnel_users(&[login, pay], 7, 2, StepOrder::LaterDay),
                ];
                let calendars = ["7", "500"].map(|id| reports.user(id, login).unwrap());
                (lists.map(|users| ids(&view, &users.unwrap())), calendars)
            };
            assert_eq!(users(login, pay), users("login", "pay"));
        }

        let names = (0..1000)
            .rev()
            .map(|offset| (format!("u{offset}"), offset.to_string()));
        let mut tx = shelf.db.begin().unwrap();
        tx.hash_set("ids", &names.collect::<Vec<_>>()).unwrap();
        let named = Reports::new(&tx).unwrap().shards(rule).id_map("ids");
        let payers = ids(&view, &ruled.active_users("pay", None).unwrap());
        let expected: Vec<_> = payers.iter().map(|offset| format!("u{offset}")).collect();
        let users = named.active_users(pay, None).unwrap();
        assert_eq!(ids(&tx, &users), expected);
        assert_eq!(
            named.user("u7", login).unwrap(),
            ruled.user("7", "login").unwrap()
        );
        assert_fails(
            named.id_map("idz").user("u7", login),
            &["no key matches idz"],
        );
        tx.hash_remove("ids", &expected[..1]).unwrap();
        assert_fails(
            users.for_each_id(&tx, |_| Ok(())),
            &["has no id for offset"],
        );
        drop(tx);

        let wrong = ruled.clone().shards("mod:3".parse::<Shards>().unwrap());
        assert_fails(wrong.only("plan:pro").active(login), &["does not fit"]);
        let mut tx = shelf.db.begin().unwrap();
        ruled
            .active_users(pay, None)
            .unwrap()
            .store(&mut tx, "payers")
            .unwrap();
        assert_eq!(
            tx.count(bitshelf::Expr::glob("pay:*") ^ "payers").unwrap(),
            0
        );
    }
}
