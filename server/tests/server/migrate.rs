//! Migration, from another bitshelf server and from a real Redis.

use std::net::{SocketAddr, TcpListener};
use std::time::SystemTime;

use bitshelf::{Db, Key, Options};
use bitshelf_analytics::{IdMode, Setup};
use bitshelf_server::{
    Config, Error, Migration, MigrationEvent, MigrationReport, MigrationToRedis, Remote,
};

use crate::support::{Client, Redis, Shelf};

fn migrate(url: &str, glob: &str, to: &Shelf) -> (MigrationReport, Vec<String>) {
    let mut left = Vec::new();
    let migration = Migration::connect(url).unwrap().matching(glob);
    let report = migration.run(&to.db, |event| {
        if let MigrationEvent::Left { key, kind } = event {
            left.push(format!("{kind} {key}"));
        }
    });
    left.sort();
    (report.unwrap(), left)
}

fn copies_checks_and_repeats(source: SocketAddr) {
    let (url, shelf) = (format!("redis://{source}"), Shelf::start());
    let (mut from, mut to) = (Client::connect(source), shelf.client());
    let mut rng = fastrand::Rng::with_seed(1);
    let big: Vec<u8> = (0..5_500_000).map(|_| rng.u8(..)).collect();
    from.call(&[
        &b"MSET"[..],
        b"big",
        &big,
        b"\xff\x00",
        b"binary",
        b"empty",
        b"",
    ]);
    from.check("SETBIT zeros 30000000 0 => :0\nSET brief v PXAT 99999999999123 => +OK");
    let many = (0..2500).map(|n| format!("SETBIT day:{n} {n} 1 => :0\n"));
    from.check(&many.collect::<String>());
    from.check("SELECT 4 => +OK\nSET fourth 4 => +OK\nSELECT 0 => +OK");
    to.check("SET big stale EX 1000 => +OK\nSET ours 1 => +OK");
    let changes = from.info("rdb_changes_since_last_save");

    assert_eq!(migrate(&url, "day:1?", &shelf).0.copied, 10);
    let (report, _) = migrate(&url, "*", &shelf);
    assert_eq!((report.copied, report.unchanged), (2495, 10));
    assert_eq!(report.other_databases, [4]);
    assert_eq!(from.info("rdb_changes_since_last_save"), changes);
    for name in [
        &b"big"[..],
        b"\xff\x00",
        b"empty",
        b"zeros",
        b"brief",
        b"day:2499",
    ] {
        for command in [&b"GET"[..], b"PEXPIRETIME"] {
            assert!(to.call(&[command, name]) == from.call(&[command, name]));
        }
    }

    from.check("SETRANGE big 5000000 edit => :5500000\nPERSIST brief => :1");
    let (report, _) = migrate(&url, "*", &shelf);
    assert_eq!((report.copied, report.unchanged), (2, 2503));
    migrate(&format!("{url}/4"), "*", &shelf);
    to.check(
        r#"GETRANGE big 5000000 5000003 => "edit"
        TTL brief => :-1
        MGET ours fourth => ["1" $-1]
        SELECT 4 => +OK
        GET fourth => "4""#,
    );
}

fn copies_hashes(source: SocketAddr) {
    let (url, shelf) = (format!("redis://{source}"), Shelf::start());
    let (mut from, mut to) = (Client::connect(source), shelf.client());
    from.check("FLUSHALL => +OK\nHSET brief f v => :1\nPEXPIREAT brief 99999999999123 => :1");
    let ids = (0..5000).map(|n| format!("HSET ids user:{n} {n} => :1\n"));
    let small = (0..200).map(|n| format!("HSET user:{n} name n{n} \"\\xff\" '' => :2\n"));
    from.check(&ids.chain(small).collect::<String>());
    to.check("SET user:7 stale => +OK");
    assert_eq!(migrate(&url, "*", &shelf).0.copied, 202);

    from.check(
        "HSET ids newcomer 5000 => :1
        HSET user:1 name other => :0
        HDEL user:2 name => :1
        HSET user:2 instead 1 => :1
        PERSIST brief => :1
        DEL user:3 => :1",
    );
    let (report, _) = migrate(&url, "*", &shelf);
    assert_eq!((report.copied, report.unchanged), (4, 197));
    assert_eq!(names(&report.deleted), ["user:3"]);
    to.check(
        r#"HLEN ids => :5001
        HMGET ids user:4999 newcomer => ["4999" "5000"]
        HGET user:1 name => "other"
        HGETALL user:2 => ["\xff" "" "instead" "1"]
        HGET user:7 name => "n7"
        TTL brief => :-1"#,
    );
}

#[test]
fn from_bitshelf() {
    let source = Shelf::start();
    copies_checks_and_repeats(source.address);
    copies_hashes(source.address);
}

#[test]
#[ignore = "needs redis-server"]
fn from_redis() {
    let source = Redis::start(&[]);
    copies_checks_and_repeats(source.address);
    copies_hashes(source.address);
}

#[test]
#[ignore = "needs redis-server"]
fn a_read_only_user_of_an_old_redis_gets_its_keys_and_a_list_of_the_rest() {
    let (source, shelf) = (Redis::start(&[]), Shelf::start());
    source.client().check(
        "ACL SETUSER reader on >pw ~* +@read -pexpiretime => +OK
        HSET h f v => :1
        HSET brief f v g v => :2
        HEXPIRE brief 1000 FIELDS 1 g => [:1]
        LPUSH l v => :1
        SETEX s 1000 v => +OK",
    );
    let url = format!("redis://reader:pw@{}", source.address);
    let (report, left) = migrate(&url, "*", &shelf);
    assert_eq!((report.copied, report.left), (2, 2));
    assert_eq!(left, ["hash with expiring fields brief", "list l"]);
    let ttl: u64 = shelf.client().ask("TTL s")[1..].parse().unwrap();
    assert!((900..=1002).contains(&ttl));
}

#[test]
fn a_key_that_never_holds_still_is_reported() {
    let source = Shelf::start();
    let db = source.db.clone();
    db.set("hot", 0).unwrap();
    // The destination reads its clock for each snapshot, so between any copy and its check.
    let meddling_clock = move || {
        db.set("hot", db.count("hot").unwrap() * 8).unwrap();
        SystemTime::now()
    };
    let shelf = Shelf::with(Options::new().clock(meddling_clock), |config| config);
    let mut changing = Vec::new();
    let migration = Migration::connect(&format!("redis://{}", source.address)).unwrap();
    let report = migration.run(&shelf.db, |event| {
        if let MigrationEvent::Changing { key } = event {
            changing.push(key.to_string());
        }
    });
    assert_eq!((report.unwrap().copied, changing), (0, vec!["hot".into()]));
    assert!(shelf.db.get("hot", 0).unwrap());
}

fn names(keys: &[Key]) -> Vec<String> {
    keys.iter().map(Key::to_string).collect()
}

#[test]
fn what_was_written_here_since_is_replaced_only_on_request() {
    let (source, shelf) = (Shelf::start(), Shelf::start());
    let connect = || Migration::connect(&format!("redis://{}", source.address)).unwrap();
    let (mut from, mut to) = (source.client(), shelf.client());
    from.check("MSET edited 1 behind 1 => +OK");
    connect().run(&shelf.db, |_| {}).unwrap();
    to.check("MSET edited ours added ours => +OK");
    from.check("MSET behind 2 added 2 => +OK");

    let report = connect().run(&shelf.db, |_| {}).unwrap();
    assert_eq!(names(&report.newer), ["added", "edited"]);
    assert_eq!((report.copied, report.changing), (1, 0));
    to.check(r#"MGET added behind edited => ["ours" "2" "ours"]"#);

    let report = connect().overwrite(true).run(&shelf.db, |_| {}).unwrap();
    assert_eq!((report.copied, report.newer.len()), (2, 0));
    to.check(r#"MGET added behind edited => ["2" "2" "1"]"#);
}

#[test]
fn a_copy_is_still_known_as_one_after_compaction_and_backup() {
    let (source, shelf) = (Shelf::start(), Shelf::start());
    let url = format!("redis://{}", source.address);
    let offsets: Vec<u64> = (0..1_000_000).step_by(3).collect();
    source.db.set_many("day", &offsets).unwrap();
    migrate(&url, "*", &shelf);
    shelf.db.compact(|_| {}).unwrap();
    let elsewhere = tempfile::tempdir().unwrap();
    shelf.db.backup(&elsewhere).unwrap();

    source.db.set("day", 1).unwrap();
    let restored = Shelf::serving(Db::open(&elsewhere).unwrap());
    assert_eq!(migrate(&url, "*", &restored).0.copied, 1);
    assert!(restored.db.get("day", 1).unwrap());
}

#[test]
fn pruning_removes_only_untouched_copies_from_the_same_source() {
    let (source, other, shelf) = (Shelf::start(), Shelf::start(), Shelf::start());
    let url = format!("redis://{}", source.address);
    let (mut from, mut to) = (source.client(), shelf.client());
    to.check("SET a:ours 1 => +OK");
    from.check("MSET a:gone 1 a:edited 1 a:stays 1 b:gone 1 => +OK");
    other.client().check("SET a:other 1 => +OK");
    migrate(&url, "*", &shelf);
    migrate(&format!("redis://{}", other.address), "*", &shelf);
    to.check("SET a:edited 2 => +OK");
    from.check("DEL a:gone a:edited b:gone => :3");

    let (report, _) = migrate(&url, "*", &shelf);
    assert_eq!(names(&report.deleted), ["a:gone", "b:gone"]);
    to.check("DBSIZE => :6");

    let pruning = Migration::connect(&url)
        .unwrap()
        .matching("a:*")
        .prune(true);
    let report = pruning.run(&shelf.db, |_| {}).unwrap();
    assert_eq!(names(&report.deleted), ["a:gone"]);
    to.check(r#"KEYS * => ["a:edited" "a:other" "a:ours" "a:stays" "b:gone"]"#);
}

#[test]
fn a_wrong_password_is_named_and_not_shown() {
    let source = Shelf::with(Options::new(), |config| config.password("secret"));
    let connect =
        |credentials| Migration::connect(&format!("redis://{credentials}{}", source.address));
    for (credentials, cause) in [("", "NOAUTH"), (":hunter2@", "WRONGPASS")] {
        let message = connect(credentials).err().unwrap().to_string();
        assert!(message.contains(cause), "{message}");
        assert!(!message.contains("hunter2"));
    }
    assert!(connect(":secret@").is_ok());
}

#[test]
fn another_server_at_the_same_address_prunes_nothing() {
    let (first, shelf) = (Shelf::start(), Shelf::start());
    let (address, url) = (first.address, format!("redis://{}", first.address));
    first.client().check("MSET first 1 both 1 => +OK");
    migrate(&url, "*", &shelf);
    drop(first);

    let dir = tempfile::tempdir().unwrap();
    let second = Shelf::listen(Db::open(&dir).unwrap(), Config::new(address), None);
    second.client().check("MSET second 1 both 1 => +OK");
    let prune = || {
        let pruning = Migration::connect(&url).unwrap().prune(true);
        pruning.run(&shelf.db, |_| {}).unwrap()
    };
    let report = prune();
    assert_eq!(names(&report.unconfirmed), ["first"]);
    assert_eq!((report.deleted.len(), report.unchanged), (0, 1));
    second.client().check("DEL both => :1");
    assert_eq!(names(&prune().deleted), ["both"]);
    shelf.client().check(r#"KEYS * => ["first" "second"]"#);
}

#[test]
#[ignore = "needs redis-server"]
fn a_replica_that_has_not_synced_is_refused() {
    let (source, shelf) = (Redis::start(&[]), Shelf::start());
    let url = format!("redis://{}", source.address);
    source.client().check("SET good 1 => +OK");
    migrate(&url, "*", &shelf);

    let pruning = Migration::connect(&url).unwrap().prune(true);
    let silent_master = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = silent_master.local_addr().unwrap().port();
    (source.client()).check(&format!(
        "FLUSHALL => +OK\nREPLICAOF 127.0.0.1 {port} => +OK"
    ));
    assert!(matches!(
        pruning.run(&shelf.db, |_| {}),
        Err(Error::SourceBehind)
    ));
    assert!(matches!(Migration::connect(&url), Err(Error::SourceBehind)));
    shelf.client().check("EXISTS good => :1");
}

#[test]
fn a_bitshelf_with_ids_or_events_is_refused() {
    let (with_ids, with_direct_events) = (Shelf::start(), Shelf::start());
    with_ids.client().check("SHELF.SETIDS paid ann => :1");
    let direct = Setup {
        ids: Some(IdMode::Direct),
        ..Setup::default()
    };
    (with_direct_events.db.transaction(|tx| direct.apply(tx))).unwrap();
    for source in [with_ids, with_direct_events] {
        let refusal = Migration::connect(&format!("redis://{}", source.address)).err();
        assert!(refusal.unwrap().to_string().contains("bitshelf backup"));
    }
}

#[test]
fn raw_days_are_not_copied_into_an_event_of_mapped_ids() {
    let (source, shelf) = (Shelf::start(), Shelf::start());
    source.client().check("SETBIT visit:2025-01-02 9 1 => :0");
    shelf
        .client()
        .check("SHELF.TRACK visit a AT 2025-01-01 => :1");
    let (report, _) = migrate(&format!("redis://{}", source.address), "*", &shelf);
    assert_eq!((report.copied, report.left), (0, 1));
}

fn goes_back(target: SocketAddr) {
    let (shelf, mut rng) = (Shelf::start(), fastrand::Rng::with_seed(1));
    let (mut ours, mut theirs) = (shelf.client(), Client::connect(target));
    let big: Vec<u8> = (0..2_500_000).map(|_| rng.u8(..)).collect();
    ours.call(&[&b"MSET"[..], b"big", &big, b"empty", b""]);
    let ids = (0..40_000).map(|n| format!("{n}"));
    ours.call(&Vec::from_iter(
        ["HSET".into(), "ids".into()].into_iter().chain(ids),
    ));
    ours.check(&String::from_iter(
        (0..1500).map(|n| format!("SETBIT day:{n} {n} 1 => :0\n")),
    ));
    ours.check(
        "SETBIT zeros 30000000 0 => :0
        PEXPIREAT zeros 99999999999123 => :1
        HSET small f v => :1
        PEXPIREAT small 99999999999123 => :1
        SETBIT wide 4294967296 1 => :0
        SELECT 3 => +OK
        SET third 3 => +OK
        SELECT 0 => +OK",
    );
    theirs.check("HSET small stale 1 => :1\nHSET big f v => :1\nSET own 1 => +OK");
    let run = |overwrite| {
        let redis = Remote::new(&format!("redis://{target}")).unwrap();
        let migration = MigrationToRedis::connect(&redis).unwrap();
        migration
            .overwrite(overwrite)
            .run(&shelf.db, |_| {})
            .unwrap()
    };

    let report = run(false);
    assert_eq!((report.copied, report.unchanged), (1503, 0));
    assert_eq!(report.differing, ["big", "small"].map(Key::new));
    assert_eq!(
        (&report.left[0].0, report.other_databases),
        (&Key::new("wide"), vec![3])
    );
    theirs.check("HGET big f => \"v\"");
    let report = run(true);
    assert_eq!(
        (report.copied, report.unchanged, report.differing.len()),
        (2, 1503, 0)
    );
    let questions = "GET big|GET empty|GET zeros|GET day:1499|HGETALL small|HLEN ids|\
        HGET ids 39998|PEXPIRETIME big|PEXPIRETIME ids|PEXPIRETIME zeros|PEXPIRETIME small|DBSIZE";
    for question in questions.split('|') {
        assert!(ours.ask(question) == theirs.ask(question), "{question}");
    }
}

#[test]
fn keys_go_back_to_another_server() {
    goes_back(Shelf::start().address);
}

#[test]
#[ignore = "needs redis-server"]
fn keys_go_back_to_redis() {
    goes_back(Redis::start(&[]).address);
}

#[test]
#[ignore = "needs redis-server"]
fn a_hyperloglog_stays_in_redis() {
    let (redis, shelf) = (Redis::start(&[]), Shelf::start());
    let many: String = (0..5000).map(|n| format!(" {n}")).collect();
    redis.client().check(&format!(
        "PFADD sparse a => :1\nPFADD dense{many} => :1\nSET text HYLL-is-how-this-begins => +OK"
    ));
    let (report, left) = migrate(&format!("redis://{}", redis.address), "*", &shelf);
    assert_eq!(left, ["HyperLogLog dense", "HyperLogLog sparse"]);
    assert_eq!((report.copied, report.left), (1, 2));
}
