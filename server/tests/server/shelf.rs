//! The `SHELF.` commands, and the upkeep of events.

use std::thread::sleep;
use std::time::Duration;

use bitshelf::Db;
use bitshelf_analytics::Policy;

use crate::support::Shelf;

#[test]
fn expressions_need_no_temporary_keys() {
    Shelf::start().client().check(
        r#"SELECT 2 => +OK
        SHELF.SETBITS day:1 1 1 2 3 3 => :3
        SHELF.SETBITS day:2 1 2 3 4 => :3
        SHELF.SETBITS day:2 0 3 9 => :1
        SHELF.SETBITS day:2 1 7 x => -ERR bit offset is not...
        SHELF.GETBITS day:2 4 7 2 => [:1 :0 :1]
        SHELF.COUNT "day:1 & day:2" => :1
        SHELF.COUNT "day:1 &" => -ERR ...
        SHELF.STORE week any(day:*) => :4
        SHELF.LIST week AFTER 1 LIMIT 2 => [:2 :3]
        SHELF.LIST week REV AFTER 3 => [:2 :1]
        SHELF.LIST week AFTER 18446744073709551615 => []
        SHELF.LIST range(0..20000000) => -ERR one reply lists at most...
        SELECT 0 => +OK
        SHELF.COUNT week => :0"#,
    );
}

#[test]
fn ids_map_to_offsets_and_a_lookup_allots_none() {
    Shelf::start().client().check(
        r#"SHELF.OFFSETS stranger => [$-1]
        SHELF.SETIDS paid ann@example.com bo@example.com => :2
        SHELF.OFFSETS bo@example.com stranger => [:1 $-1]
        SHELF.IDS 0 2 => ["ann@example.com" $-1]
        SHELF.LIST paid IDS => ["ann@example.com" "bo@example.com"]
        SETBIT raw 1 1 => :0
        SHELF.SETIDS raw cy@example.com => -ERR ...
        SHELF.OFFSETS cy@example.com => [$-1]"#,
    );
}

#[test]
fn tracked_events_land_in_day_keys() {
    Shelf::start().client().check(
        r#"SHELF.TRACK login ann AT 2025-01-01T23:30-02:00 => :1
        SHELF.TRACK login ann AT 2025-01-02 => :0
        SHELF.TRACK login bo AT someday => -ERR ...
        SHELF.TRACK login "" => -ERR ...
        SHELF.LIST login:2025-01-02 IDS => ["ann"]
        SHELF.TRACK signup bo => :1
        SHELF.COUNT any(signup:*) => :1
        SELECT 1 => +OK
        SHELF.TRACK login bo => -ERR SHELF.TRACK works in database 0 only..."#,
    );
}

#[test]
fn a_server_drops_due_days_when_it_starts() {
    let dir = tempfile::tempdir().unwrap();
    let db = Db::open(&dir).unwrap();
    let policy = Policy {
        keep_days: Some(30),
        ..Policy::default()
    };
    db.transaction(|tx| policy.apply(tx, "login")).unwrap();
    db.set("login:2020-01-01", 7).unwrap();
    let shelf = Shelf::serving(db);
    let mut client = shelf.client();
    assert!((0..3000).any(|_| {
        sleep(Duration::from_millis(10));
        client.ask("EXISTS login:2020-01-01") == ":0"
    }));
}

#[test]
fn a_stray_write_to_an_events_day_is_the_one_refused() {
    let shelf = Shelf::start();
    let mut client = shelf.client();
    client.check("SHELF.TRACK visit a AT 2025-01-01 => :1\nSETBIT raw 5 1 => :0");
    for stray in [
        "SETBIT visit:2025-01-02 5 1",
        "SETBIT visit@2025-01-02T10:00Z 5 1",
        "SHELF.SETBITS visit:2025-01-02 1 5",
        "BITFIELD visit:2025-01-02 SET u1 5 1",
        "SET visit:2025-01-02 x",
        "MSET first x visit:2025-01-02 x",
        "APPEND visit:2025-01-02 x",
        "SETRANGE visit:2025-01-02 1 x",
        "INCR visit:2025-01-02",
        "BITOP OR visit:2025-01-02 raw",
        "SHELF.STORE visit:2025-01-02 raw",
        "COPY raw visit:2025-01-02",
        "RENAME raw visit:2025-01-02",
    ] {
        let reply = client.ask(stray);
        assert!(reply.contains("holds mapped ids"), "{stray} => {reply}");
    }
    client.check(
        r#"KEYS * => ["raw" "visit:2025-01-01"]
        SETBIT raw 6 1 => :0
        SETBIT visit:2025-01-02 5 1 => -ERR the event "visit" holds mapped ids...
        SETBIT visit:2025-01-01 0 1 => :1
        SETBIT own:2025-01-02 5 1 => :0
        SHELF.SETIDS own:2025-01-03 a => -ERR the event "own" holds raw offsets...
        COPY visit:2025-01-01 visit:2025-01-03 => :1
        SHELF.TRACK visit b AT 2025-01-02 => :1"#,
    );
}

#[test]
fn an_offset_without_an_id_in_a_pipeline_costs_only_itself() {
    Shelf::start().client().check(
        r#"SHELF.SETIDS all a b => :2
        SHELF.SETIDS some a => :1
        SETBIT some 2 1 => -ERR some holds mapped ids, and no id has the offset 2...
        SETBIT some 1 1 => :0
        SETBIT some 1 1 => :1
        BITOP NOT others some => :1
        BITCOUNT others => :0"#,
    );
}

#[test]
fn a_bad_event_in_a_pipeline_costs_only_itself() {
    Shelf::start().client().check(
        r#"SHELF.TRACK login ann AT 2025-01-01 => :1
        SHELF.TRACK login "" AT 2025-01-01 => -ERR ...
        SHELF.TRACK login ann AT 2025-01-01 => :0
        SHELF.TRACK login => -ERR wrong number...
        SHELF.TRACK login bo AT 2025-01-01 => :1"#,
    );
}

#[test]
fn a_user_has_a_calendar_and_streaks() {
    Shelf::start().client().check(
        r#"SHELF.CALENDAR login ann => []
        SHELF.TRACK login ann AT 2025-01-01 => :1
        SHELF.TRACK login ann AT 2025-01-02 => :1
        SHELF.TRACK login ann AT 2025-01-04 => :1
        SHELF.CALENDAR login ann FROM 2025-01-02 => ["2025-01-02" "2025-01-04"]
        SHELF.CALENDAR login bo => []
        SHELF.STREAKS login ann => ["current" :0 "longest" :2 "current_capped" :0 "longest_capped" :0]
        SHELF.STREAKS login ann TO 2025-01-04 => ["current" :1 "longest" :2...
        SHELF.STREAKS login ann TO someday => -ERR ..."#,
    );
}

#[test]
fn counters_change_by_expression() {
    Shelf::start().client().check(
        r#"SHELF.SETBITS today 1 1 3 => :2
        SHELF.COUNTERS streak INCRBY u2 3 today => :2
        SHELF.COUNTERS streak INCRBY u2 1 today => :0
        SHELF.COUNTERS streak INCRBY u2 2 "today & range(0..2)" OVERFLOW WRAP => :1
        BITFIELD streak GET u2 #1 GET u2 #2 GET u2 #3 => [:1 :0 :3]
        SHELF.COUNTERS streak SET u2 0 today => :2"#,
    );
}

#[test]
fn forgetting_reaches_declared_keys_and_names_the_others() {
    Shelf::start().client().check(
        r#"SHELF.TRACK login ann AT 2025-01-01 => :1
        SHELF.TRACK login bo AT 2025-01-01 => :1
        BITFIELD streak SET u6 #0 9 SET u6 #1 7 => [:0 :0]
        SETBIT raw 0 1 => :0
        SHELF.DECLARE streak u6 => +OK
        SHELF.FORGET ann stranger => ["forgotten" :1 "undeclared_keys" :1 "first_undeclared" ["raw"]]
        SHELF.LIST login:2025-01-01 IDS => ["bo"]
        BITFIELD streak GET u6 #0 GET u6 #1 => [:0 :7]"#,
    );
}

#[test]
fn an_alias_joins_an_anonymous_id_to_one_user() {
    Shelf::start().client().check(
        "SHELF.ALIAS device1 ann device2 bo => :2
        SHELF.ALIAS device1 ann device2 cy => :0
        SHELF.ALIAS device3 ann device4 => -ERR wrong number...",
    );
}

#[test]
fn joining_and_forgetting_reach_what_the_same_pipeline_has_written() {
    Shelf::start().client().check(
        r#"SHELF.SETIDS a anonymous:d1 anonymous:d2 bo cy => :4
        SHELF.ALIAS d1 ann => :1
        SHELF.SETIDS b anonymous:d2 anonymous:d3 => :2
        SHELF.ALIAS d2 ann => :1
        SHELF.ALIAS d3 bo => :1
        SHELF.LIST b IDS => ["bo" "ann"]
        MULTI => +OK
        SHELF.SETIDS c ann cy => +QUEUED
        SHELF.FORGET ann => +QUEUED
        EXEC => [:2 ["forgotten" :1 ...
        SHELF.LIST a|b|c IDS => ["bo" "cy"]"#,
    );
}

#[test]
fn a_set_of_an_events_only_day_frees_its_other_days_for_the_next() {
    Shelf::start().client().check(
        r#"SHELF.TRACK login ann AT 2025-01-02 => :1
        SET login:2025-01-02 x => +OK
        SET login:2025-01-01 y => +OK"#,
    );
}

#[test]
fn neighbouring_sets_and_dels_take_effect_in_order() {
    Shelf::start().client().check(
        r#"SHELF.TRACK login ann AT 2025-01-01 => :1
        SET b 1 => +OK
        SET a 2 => +OK
        SET login:2025-01-02 x => -ERR ...
        SET b 3 => +OK
        SET b 4 NX => $-1
        MGET a b login:2025-01-02 => ["2" "3" $-1]
        DEL b => :1
        DEL c => :0
        DEL b => :0
        DEL login:2025-01-01 => :1
        DEL a => :1
        DBSIZE => :0"#,
    );
}

#[test]
fn a_user_of_an_applications_own_layout_is_erased_and_nobody_else() {
    let shelf = Shelf::start();
    let mut client = shelf.client();
    client.check(
        r#"SELECT 2 => +OK
        HSET ids ada 2 bob 3 => :2
        SHELF.SETBITS login:20250101:00 1 1 => :1
        SHELF.SETBITS login:20250101:01 1 1 => :1
        SHELF.SETBITS paying 1 2 3 => :2
        SET revenue 1999 => +OK
        SHELF.FORGET bob IDMAP ids => -ERR name the keys...
        SHELF.FORGET bob IDMAP ids KEYS login:%Y%m%d:{shard} => -ERR say how the shards...
        SHELF.FORGET bob IDMAP ids KEYS login:* SHARDS mod:2 => -ERR no pattern has {shard}...
        SHELF.FORGET bob IDMAP ids KEYS login:*{shard}* SHARDS mod:2 => -ERR the patterns match...
        SHELF.FORGET bob IDMAP ids KEYS login:*:{shard} SHARDS mod:1 => -ERR bit 0 of shard 1...
        SHELF.FORGET bob IDMAP ids KEYS paying KEYS lgoin:* => -ERR no bitmap matches lgoin:*
        SHELF.FORGET bob KEYS paying => -ERR bob is no offset...
        SHELF.FORGET bob eve IDMAP ids KEYS login:%Y%m%d:{shard} KEYS paying SHARDS mod:2 => ["forgotten" :1 "undeclared_keys" :1 "first_undeclared" ["revenue"] "offsets" [:3]]
        HKEYS ids => ["ada"]
        SHELF.LIST paying => [:2]
        BITCOUNT login:20250101:00 => :1
        BITCOUNT login:20250101:01 => :0
        GET revenue => "1999""#,
    );
    assert!(shelf.db.owes_purge().unwrap());
}

#[test]
fn a_flush_leaves_no_row_and_no_dropped_day_of_an_event() {
    let shelf = Shelf::start();
    let mut client = shelf.client();
    let policy = bitshelf_analytics::Policy {
        keep_days: Some(36_500),
        ..Default::default()
    };
    shelf.db.transaction(|tx| policy.apply(tx, "buy")).unwrap();
    client.check(
        "SHELF.TRACK buy ada AT 2025-01-01 SUM amount 5 => :1
        SHELF.TRACK buy bob AT 2025-01-02 SUM amount 7 => :1
        DEL buy:2025-01-01 => :1",
    );
    let holding_users = || {
        let hidden = shelf.db.snapshot().unwrap().keys(bitshelf::Space(128), "*");
        let of_users = hidden
            .map(Result::unwrap)
            .filter(|(_, info)| info.is_mapped());
        Vec::from_iter(of_users.map(|(key, _)| key.to_string()))
    };
    assert!(holding_users().len() >= 2, "{:?}", holding_users());
    client.check("FLUSHALL => +OK\nDBSIZE => :0");
    assert_eq!(holding_users(), [""; 0]);
}
